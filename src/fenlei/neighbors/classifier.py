"""The nearest-neighbour classifier."""

import dataclasses
import math
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.base import clone

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Between, Count, fitted
from fenlei.base.sample import Sample
from fenlei.compute.threads import parallel_blocks
from fenlei.neighbors.electorate import Electorate
from fenlei.neighbors.learner import MetricLearner
from fenlei.neighbors.mahalanobis import whitening
from fenlei.neighbors.nca import NCA
from fenlei.neighbors.spaces import CosineSpace, GowerSpace, MinkowskiSpace, ProjectedSpace, Space
from fenlei.records import require
from fenlei.table.kept_rows import KeptRows
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.typed import Table

_Minkowski = Literal["minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev"]
_POWERS = {"euclidean": 2.0, "l2": 2.0, "manhattan": 1.0, "cityblock": 1.0, "l1": 1.0, "chebyshev": math.inf}
_OPTIONS = {"mahalanobis": {"V", "VI"}, "learned": {"learner"}}
_MOST_LEFT_OUT = 20_000  # rows that score each k: enough to tell accuracies a quarter of a point apart


def _copy(rows: np.ndarray, threads: int) -> np.ndarray:
    copy = np.empty_like(rows)
    block = (1 << 20) // (rows.shape[1] + 1) + 1
    parallel_blocks(lambda start, stop: np.copyto(copy[start:stop], rows[start:stop]), len(rows), block, threads)
    return copy


class KNeighborsClassifier(Classifier):
    """A row's class is the vote of the training rows nearest to it. Rows tied for the last places share them.

    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"]).predict_proba([[0.4]]).round(2)
    array([[0.67, 0.33]])
    """

    n_neighbors: Count | Literal["auto"] = dataclasses.field(default=5, kw_only=False)
    weights: Literal["uniform", "distance"] = "uniform"
    metric: Literal[_Minkowski, "cosine", "mahalanobis", "gower", "learned"] = "minkowski"
    p: Annotated[float, Between(0, ends="(]")] = 2
    metric_params: dict[str, Any] | None = None
    algorithm: Literal["auto", "brute", "kd_tree"] = "auto"
    standardize: bool = True

    electorate_: Electorate = fitted()
    n_neighbors_: int = fitted()
    loo_scores_: np.ndarray | None = fitted()  # with "auto", the leave-one-out accuracy of k = 1, 2, …

    _fits_one_class = True

    def _fit(self, sample: Sample, context: FitContext) -> None:
        table = sample.table
        rows = KeptRows(
            table.schema, _copy(table.dense, context.threads), None if table.sparse is None else table.sparse.copy()
        )
        space = self._learn_space(sample, context)
        self.electorate_ = Electorate(space, self.algorithm, rows, sample.rows, sample.y, sample.weights)
        self.electorate_.index(context.threads)
        if self.n_neighbors == "auto":
            self.loo_scores_ = self._leave_one_out(sample, context)
            self.n_neighbors_ = int(self.loo_scores_.argmax()) + 1
        else:
            self.loo_scores_, self.n_neighbors_ = None, min(int(self.n_neighbors), len(sample))

    def _learn_space(self, sample: Sample, context: FitContext) -> Space:
        options = self.metric_params or {}
        if unknown := set(options) - _OPTIONS.get(self.metric, set()):
            raise ValueError(f"metric={self.metric!r} takes no {unknown.pop()!r} in metric_params")
        if self.metric == "gower":
            return GowerSpace.learn(sample.table)
        if self.metric == "mahalanobis":
            return ProjectedSpace(whitening(sample, context.threads, **options))
        if self.metric == "learned":
            learner = options.get("learner", NCA(standardize=self.standardize))
            if not isinstance(learner, MetricLearner):
                raise ValueError("the learner in metric_params must be an NCA or an LMNN")
            return ProjectedSpace(clone(learner).fit_sample(sample, context).projection_)
        recipe = MatrixRecipe.learn(sample.table, sample.repeats, standardize=self.standardize, threads=context.threads)
        if self.metric == "cosine":
            return CosineSpace(recipe)
        return MinkowskiSpace(recipe, _POWERS.get(self.metric, float(self.p)))

    def _leave_one_out(self, sample: Sample, context: FitContext) -> np.ndarray:
        """One search for the largest k holds the lists of all the smaller ones. A row's whole group is left out."""
        count, groups = len(sample), context.plan.groups
        groups = np.arange(count) if groups is None else np.unique_inverse(groups[sample.rows]).inverse_indices
        chosen = np.sort(context.random().permutation(count)[:_MOST_LEFT_OUT])
        most = max(min(count - 1, max(30, min(math.isqrt(count), 100))), 1)
        found = self.electorate_.search_among_themselves(chosen, groups, most, context)
        return self.electorate_.accuracy_by_k(found, chosen, self.weights == "distance")

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return self.electorate_.shares(table, self.n_neighbors_, self.weights == "distance", threads)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """(distances, row numbers) of the nearest training rows, the earlier first among equals.

        Without X, those of each training row, itself left out.
        """
        self.require_fitted()
        k, available = self.n_neighbors_ if n_neighbors is None else n_neighbors, self.n_samples_fit_ - (X is None)
        if not (isinstance(k, int | np.integer) and 1 <= k <= available):
            raise ValueError(f"n_neighbors must be a whole number from 1 to {available}, the rows there are, not {k!r}")
        context = FitContext(threads=self.threads)
        if X is None:
            every = np.arange(self.n_samples_fit_)
            found = self.electorate_.search_among_themselves(every, every, int(k), context)
        else:
            found = self.electorate_.search(self.read_table(X), int(k), context)
        numbers = self.electorate_.numbers[found[1]]
        return (found[0], numbers) if return_distance else numbers

    @property
    def n_samples_fit_(self) -> int:
        return len(self.electorate_.rows)

    @property
    def holds_training_rows(self) -> bool:
        return hasattr(self, "electorate_")

    def _validate_fitted(self) -> None:
        require(isinstance(self.electorate_, Electorate) and self.electorate_.rows.schema is self.schema_, "neighbours")
        require(self.electorate_.class_count == len(self.present_), "classes")
        require(isinstance(self.n_neighbors_, int) and 1 <= self.n_neighbors_ <= self.n_samples_fit_, "n_neighbors")
