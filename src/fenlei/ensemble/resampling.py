"""What forests and bagging share: drawing rows for each member, adding members, and out-of-bag estimates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Count, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.ensemble.steps import count_draws
from fenlei.records import require_array
from fenlei.table.typed import Table
from fenlei.trees.binary import part_of


class RowDraws:
    """How often each row is in a member's sample. A row's chance follows its weight; its count is then its weight."""

    def __init__(self, sample: Sample, bootstrap: bool | str, max_samples: float | None) -> None:
        self._sample, self._replaces = sample, bool(bootstrap)
        rows = sample.repeats.sum() if bootstrap else len(sample)
        self._groups = [np.arange(len(sample))]
        if bootstrap == "balanced":
            self._groups = [np.flatnonzero(sample.y == label) for label in range(sample.class_count)]
            rows = np.bincount(sample.y, sample.repeats).min() * sample.class_count
        self.size = -(-part_of(max_samples or 1.0, rows) // len(self._groups))
        if not bootstrap and self.size > rows:
            raise ValueError(f"max_samples asks for {self.size} rows without replacement, but there are {rows}")
        self._is_uniform = len(self._groups) == 1 and np.ptp(sample.weights) == 0 and self.size <= 16 * len(sample)

    def weights(self, seeds: np.ndarray) -> np.ndarray:
        """float64[seeds, rows]."""
        weights = self._sample.weights
        if not self._replaces and self.size == len(weights):
            return np.tile(weights, (len(seeds), 1))
        counts = np.zeros((len(seeds), len(weights)))
        if self._replaces and self._is_uniform:
            count_draws(seeds, self.size, counts)
            return counts
        for own, random in zip(counts, map(np.random.default_rng, seeds), strict=True):
            for rows in self._groups:
                if self._replaces:
                    own[rows] = random.multinomial(self.size, weights[rows] / weights[rows].sum())
                else:
                    chosen = random.choice(rows, self.size, replace=False)
                    own[chosen] = weights[chosen]
        return counts


class ResamplingClassifier(Classifier):
    """An ensemble writes `_add_members` and `_member_proba`."""

    if TYPE_CHECKING:  # each ensemble declares it, in its own place among the positional parameters
        n_estimators: int = 0
    bootstrap: bool | Literal["balanced"] = True
    max_samples: Count | Positive | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False

    seeds_: np.ndarray = fitted()  # one for each member, from which its rows can be drawn again
    oob_decision_function_: np.ndarray = fitted()
    oob_score_: float = fitted()

    def _add_members(self, sample: Sample, draws: RowDraws, seeds: list[int], keep: bool, context: FitContext) -> None:
        """Fit a member for each seed, after those that there are if `keep`."""
        raise NotImplementedError

    def _member_proba(self, index: int, table: Table, threads: int) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        goes_on = self.warm_start and self.__sklearn_is_fitted__()
        self.fit_sample(self.read_sample(X, y, sample_weight, like=self if goes_on else None), self.new_context())
        if hasattr(self, "oob_decision_function_"):  # the sample knows nothing of last rows that have no weight
            lacking = len(np.asarray(y)) - len(self.oob_decision_function_)
            self.oob_decision_function_ = np.pad(
                self.oob_decision_function_, [(0, lacking), (0, 0)], constant_values=np.nan
            )
        return self

    def _fit_whole(self, sample: Sample, context: FitContext) -> None:
        goes_on = self.warm_start and hasattr(self, "seeds_") and sample.table.schema is self.schema_
        if goes_on and not np.array_equal(np.flatnonzero(self.class_weighted(sample).class_totals()), self.present_):
            raise ValueError("warm_start needs rows of the same classes as the first fit had")
        for name in ("oob_decision_function_", "oob_score_", *["seeds_"] * (not goes_on)):
            self.__dict__.pop(name, None)
        super()._fit_whole(sample, context)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        kept = len(vars(self).get("seeds_", ()))
        if self.n_estimators < kept:
            raise ValueError(f"with warm_start, n_estimators cannot fall from {kept} to {self.n_estimators}")
        draws = RowDraws(sample, self.bootstrap, self.max_samples)
        if self.oob_score and not self.bootstrap and draws.size == len(sample):
            raise ValueError("oob_score needs rows that a member leaves out: set bootstrap or max_samples")
        seeds = context.random().integers(2**62, size=self.n_estimators)
        seeds[:kept] = vars(self).get("seeds_", ())
        if self.n_estimators > kept:
            self._add_members(sample, draws, seeds[kept:].tolist(), kept > 0, context)
        self.seeds_ = seeds
        if self.oob_score:
            self._score_out_of_bag(sample, draws, context)

    def _score_out_of_bag(self, sample: Sample, draws: RowDraws, context: FitContext) -> None:
        """A row that no member left out, or that has no weight, gets NaN and is not scored."""
        sums = np.zeros((len(sample), sample.class_count))
        for index, seed in enumerate(self.seeds_.tolist()):
            context.checkpoint()
            if len(rows := np.flatnonzero(draws.weights(np.array([seed]))[0] == 0)):
                sums[rows] += self._member_proba(index, sample.table.take(rows), context.threads)
        scored = sample.take(np.flatnonzero(judged := sums.any(axis=1)))
        probabilities = sums[judged] / sums[judged].sum(axis=1, keepdims=True)
        self.oob_decision_function_ = np.full((sample.rows.max() + 1, len(self.classes_)), np.nan)
        self.oob_decision_function_[scored.rows] = self.over_all_classes(probabilities)
        guesses, classes = probabilities.argmax(axis=1), self.classes_[self.present_]
        if not len(scored):
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = float(self.oob_score(classes[scored.y], classes[guesses]))
        else:
            self.oob_score_ = float(np.average(guesses == scored.y, weights=scored.repeats))

    def _validate_seeds(self, members: int) -> None:
        require_array(self.seeds_, np.int64, (members,), "members")
