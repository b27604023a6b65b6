"""Which rows are held out: repeated folds for a small table, five folds for most, one split for a large one."""

import dataclasses

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.splits import Split
from fenlei.selection.costs import Shape

_FOLDS = 5
_MOST_ROUNDS_OF_FOLDS = 3
_ROWS_TO_SCORE_AT_LEAST = 3000  # over the rounds of folds
_ALWAYS_FOLDED_ROWS, _NEVER_FOLDED_ROWS = 3000, 150_000
_ROWS_TO_HOLD_OUT = 20_000


@dataclasses.dataclass(eq=False)
class Layout:
    splits: list[Split]  # with times, the latest first
    rounds: int  # of folds, each dealt anew
    is_timed: bool
    sample: Sample

    def __post_init__(self) -> None:
        self.held = np.unique(np.concatenate([held for _, held in self.splits]))
        self.places = [np.searchsorted(self.held, held) for _, held in self.splits]  # of each split's rows, in `held`
        train, held = self.splits[0]
        self.shape = dataclasses.replace(Shape.of(self.sample), rows=len(train), held_rows=len(held))

    @classmethod
    def choose(cls, sample: Sample, context: FitContext, fits: float) -> Layout:
        """`fits` is how often the most promising candidate could be fitted in the time there is."""
        plan, rows, splits = context.plan, len(sample), []
        rounds = 1
        if rows > _NEVER_FOLDED_ROWS or (rows > _ALWAYS_FOLDED_ROWS and fits < 1.2 * _FOLDS):
            split = plan.holdout(sample, float(np.clip(_ROWS_TO_HOLD_OUT / rows, 0.01, 0.15)), context.seed)
            splits = [split] if len(split[1]) else []
        elif plan.times is None:
            rounds = int(np.clip(min(_ROWS_TO_SCORE_AT_LEAST / rows, fits / (15 * _FOLDS)), 1, _MOST_ROUNDS_OF_FOLDS))
        splits = splits or [split for at in range(rounds) for split in plan.folds(sample, _FOLDS, context.seed + at)]
        if not splits:
            raise ValueError("no rows can be held out to score a model: there are too few rows, groups or times")
        return cls(splits[::-1], rounds, plan.times is not None, sample)

    @property
    def covers_all_rows(self) -> bool:
        """Whether the splits' models have, between them, learned from every row."""
        return len(self.splits) > 1 and not self.is_timed

    def pooled(self, by_split: list[np.ndarray]) -> np.ndarray:
        """Each held-out row's probabilities: the mean over the rounds."""
        pooled = np.zeros((len(self.held), by_split[0].shape[1]), np.float32)
        for places, probabilities in zip(self.places, by_split, strict=True):
            pooled[places] += probabilities
        return pooled / pooled.sum(axis=1, keepdims=True)

    def parts(self, context: FitContext) -> list[np.ndarray]:
        """The held-out rows, divided so that choices can be scored on rows that they were not made on."""
        held = self.sample.take(self.held)
        count = 5 if len(held) < 5000 else 3
        return [part for _, part in dataclasses.replace(context.plan, times=None).folds(held, count, context.seed)]

    def sentence(self, kept_together: str | None) -> str:
        if len(self.splits) == 1:
            words = f"one hold-out of {'the latest ' * self.is_timed}{len(self.held):,} rows"
        elif self.is_timed:
            words = f"{len(self.splits)} folds, each scored on rows later than those it learned from"
        else:
            words = f"{len(self.splits) // self.rounds}-fold cross-validation"
            words += f", repeated {self.rounds} times" * (self.rounds > 1)
        return f"{words}, with {kept_together} kept together" if kept_together else words
