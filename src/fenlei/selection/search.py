"""Cross-validating candidates in turn, for as long as the budget leaves time to refit the best."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.base import clone

from fenlei.base.context import FitContext, Stopped
from fenlei.base.estimator import Classifier
from fenlei.base.sample import Sample
from fenlei.base.splits import Split
from fenlei.selection.budget import Alarm, Budget
from fenlei.selection.candidates import Candidate
from fenlei.selection.estimate import truth_of
from fenlei.selection.metrics import Metric

_PILOT_ROWS = 10_000
_RESERVE = 0.03  # of the budget, for the estimate
_REFIT_MARGIN = 1.2


@dataclasses.dataclass(eq=False)
class Trial:
    """A candidate that was scored on every split."""

    candidate: Candidate
    probabilities: np.ndarray  # for the held-out rows
    score: float
    seconds: float
    refit_seconds: float  # a forecast
    last_model: Classifier | None  # kept for the leader only, in case its refit runs out of time


class Search:
    """All candidates meet the same splits, and share each split's views of the table."""

    def __init__(
        self, sample: Sample, candidates: Sequence[Candidate], metric: Metric, context: FitContext, budget: Budget
    ) -> None:
        self.candidates, self.metric, self.budget = candidates, metric, budget
        self.trials: list[Trial] = []  # the best first
        self._progress = context.progress or (lambda _: None)
        self._context = dataclasses.replace(context, progress=None)
        self._tried = 0
        self.sample, splits = self._affordable_splits(sample)
        if not splits:
            raise ValueError("no rows can be held out to score a model: there are too few rows, groups or times")
        self.splits = [(self.sample.take(train), self.sample.table.take(held)) for train, held in splits]
        self.held_out = np.concatenate([held for _, held in splits])
        groups = None if context.plan.groups is None else context.plan.groups[self.sample.rows[self.held_out]]
        self.truth = truth_of(
            self.sample.y[self.held_out], self.sample.weights[self.held_out], groups, context.random()
        )

    def _affordable_splits(self, sample: Sample) -> tuple[Sample, list[Split]]:
        """Five folds; or, as the first candidate's cost demands, three, one hold-out, and at last fewer rows."""
        plan, seed = self._context.plan, self._context.seed
        if len(sample) <= 2 * _PILOT_ROWS:
            return sample, plan.folds(sample, 5, seed)

        def part(rows: float) -> Sample:
            return sample.take(dataclasses.replace(plan, times=None).holdout(sample, 1 - rows / len(sample), seed)[0])

        def cost(pilot: Sample) -> float:
            started = self.budget.spent
            self._fit(self.candidates[0], pilot, self._until(lambda: False))
            return self.budget.spent - started

        # Two sizes, since on small tables much of the cost is not in the rows.
        small, large = part(_PILOT_ROWS / 4), part(_PILOT_ROWS)
        small_cost, large_cost = cost(small), cost(large)
        per_row = max((large_cost - small_cost) / max(len(large) - len(small), 1), large_cost / len(large) / 4)
        fits = self.budget.left / (large_cost + per_row * (len(sample) - len(large)) + 1e-9)
        if fits >= 20:
            return sample, plan.folds(sample, 5 if fits >= 40 else 3, seed)
        if fits < 1.5:
            sample = part(max(2 * _PILOT_ROWS, len(sample) * fits / 2))
        train, held = plan.holdout(sample, 0.2, seed)
        return sample, [(train, held)] if len(held) else plan.folds(sample, 2, seed)

    def _until(self, is_over: Callable[[], bool]) -> FitContext:
        def check() -> bool:
            self._progress(
                min(max(self.budget.spent / self.budget.seconds, self._tried / (len(self.candidates) + 1)), 1)
            )
            return is_over()

        return dataclasses.replace(self._context, cancellations=(*self._context.cancellations, Alarm(check)))

    @staticmethod
    def _fit(candidate: Candidate, sample: Sample, context: FitContext) -> Classifier:
        return clone(candidate.estimator).fit_sample(sample, context)

    def run(self) -> None:
        for candidate in self.candidates:
            try:
                self.trials.append(self._cross_validate(candidate))
            except Stopped:
                self._context.checkpoint()  # unless it was the caller who stopped us
            self.trials.sort(key=lambda trial: float(self.metric.as_loss(trial.score)))
            for trial in self.trials[1:]:
                trial.last_model = None
            self._tried += 1

    def _cross_validate(self, candidate: Candidate) -> Trial:
        started = self.budget.spent
        fold_seconds: list[float] = []

        def is_over() -> bool:
            """Whether there is no time left to finish, and then refit the leader."""
            if not self.trials:
                return False
            rounds = len(self.splits) // self._context.threads
            forecast = started + rounds * min(fold_seconds, default=0)
            reserved = self.trials[0].refit_seconds + _RESERVE * self.budget.seconds
            return max(self.budget.spent, forecast) + reserved > self.budget.seconds

        def fold(index: int, context: FitContext) -> tuple[Classifier, np.ndarray]:
            context.checkpoint()
            began, (train, held) = self.budget.spent, self.splits[index]
            model = self._fit(candidate, train, context)
            probabilities = model.proba_table(held, context.threads)
            fold_seconds.append(self.budget.spent - began)
            return model, probabilities

        models, parts = zip(*self._until(is_over).map(fold, range(len(self.splits))), strict=True)
        probabilities = np.concatenate(parts)
        refit_seconds = _REFIT_MARGIN * float(np.mean(fold_seconds)) * self._growth
        score = self.metric.score(self.truth, probabilities)
        return Trial(candidate, probabilities, score, self.budget.spent - started, refit_seconds, models[-1])

    @functools.cached_property
    def _growth(self) -> float:
        return len(self.sample) / float(np.mean([len(train) for train, _ in self.splits]))

    def refit(self) -> tuple[Classifier, int]:
        """The leader fitted on all rows or, if the budget ends first, on the last split's; and how many those are."""
        leader = self.trials[0]
        is_first = leader.candidate is self.candidates[0]
        try:
            context = self._until(lambda: not is_first and self.budget.left < -_RESERVE * self.budget.seconds)
            return self._fit(leader.candidate, self.sample, context), len(self.sample)
        except Stopped:
            self._context.checkpoint()
            assert leader.last_model is not None
            return leader.last_model, len(self.splits[-1][0])
