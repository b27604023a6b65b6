"""Random forests (Breiman, 2001) and extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

import dataclasses
import threading
from typing import Any, ClassVar, Literal

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.parameters import Count, NonNegative, Share, fitted
from fenlei.base.sample import Sample
from fenlei.base.sharded import sharded_table
from fenlei.base.targets import class_factors
from fenlei.ensemble.members import tree_models
from fenlei.ensemble.resampling import ResamplingClassifier, RowDraws
from fenlei.ensemble.sharded_forest import grow_on_workers
from fenlei.table.typed import Table
from fenlei.trees.binary import BinaryTreeParameters, Grower, ranks_of
from fenlei.trees.cart import DecisionTreeClassifier
from fenlei.trees.collector import Collector
from fenlei.trees.cost_complexity import WeakestLinks
from fenlei.trees.layout import Trees
from fenlei.trees.predictor import predictions
from fenlei.trees.structure import importances, validate_trees

_BIN_LIMIT = 256
_BATCH_ROWS = 1 << 17  # over all the trees of a batch


class _Forest(ResamplingClassifier, BinaryTreeParameters):
    n_estimators: Count = dataclasses.field(default=100, kw_only=False)
    criterion: Literal["gini", "entropy", "log_loss"] = "gini"
    max_features: Count | Share | Literal["sqrt", "log2"] | None = "sqrt"
    ccp_alpha: NonNegative = 0.0
    class_weight: Literal["balanced", "balanced_subsample"] | dict[Any, float] | None = None  # type: ignore[assignment]

    trees_: Trees = fitted()

    fits_shards: ClassVar[bool] = True
    _random_splits: ClassVar[bool] = False

    def class_weighted(self, sample: Sample) -> Sample:
        return sample if self.class_weight == "balanced_subsample" else super().class_weighted(sample)

    def _add_members(self, sample: Sample, draws: RowDraws, seeds: list[int], keep: bool, context: FitContext) -> None:
        if not sharded_table(sample):
            grown = self._grow(sample, draws, seeds, context)
        elif self.oob_score:
            raise ValueError("oob_score needs the table in memory")
        else:
            grown = Trees.joined(grow_on_workers(self._grow_part, sample, seeds, context))
        self.trees_ = Trees.joined([self.trees_, grown]) if keep else grown

    def _grow_part(self, part: Sample, seeds: list[int]) -> Trees:
        return self._grow(part, RowDraws(part, self.bootstrap, self.max_samples), seeds, FitContext())

    def _grow(self, sample: Sample, draws: RowDraws, seeds: list[int], context: FitContext) -> Trees:
        ranks, entropy = ranks_of(sample, context.threads), self.criterion != "gini"
        rules = self.growth_rules(sample, entropy=entropy, random_splits=self._random_splits, bin_limit=_BIN_LIMIT)

        count = max(len(seeds) * len(sample) // _BATCH_ROWS, 1)
        batches = np.array_split(seeds, min(-(-count // context.threads) * context.threads, len(seeds)))
        collector, own = Collector(len(seeds)), threading.local()

        def grow(index: int, inner: FitContext) -> None:
            if not hasattr(own, "grower"):
                own.grower = Grower(sample, ranks, rules, sample.class_count, len(batches[0]))
            own.grower.clear()
            own.grower.grow_batch(self._tree_weights(sample, draws.weights(batches[index])), batches[index], inner)
            trees = own.grower.trees()
            if self.ccp_alpha:
                links = (WeakestLinks(trees.sliced(at, at + 1), entropy) for at in range(len(trees)))
                trees = Trees.joined([tree.pruned(self.ccp_alpha) for tree in links])
            collector.add(index, dataclasses.replace(trees, value=trees.value.astype(np.float32)))

        context.map(grow, range(len(batches)))
        return collector.trees()

    def _tree_weights(self, sample: Sample, weights: np.ndarray) -> np.ndarray:
        if self.class_weight != "balanced_subsample":
            return weights
        totals = (np.bincount(sample.y, of_tree, sample.class_count) for of_tree in weights)
        return weights * np.array([class_factors("balanced", self.classes_, total) for total in totals])[:, sample.y]

    def _member_proba(self, index: int, table: Table, threads: int) -> np.ndarray:
        return predictions(self.trees_.sliced(index, index + 1), table, threads)

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        sums = predictions(self.trees_, table, threads)
        sums /= np.add.reduce(sums, axis=1, keepdims=True)  # the leaves' shares are rounded to float32
        return sums

    def _validate_fitted(self) -> None:
        validate_trees(self.trees_, self.schema_, len(self.present_))
        self._validate_seeds(len(self.trees_))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree's splits remove, averaged over the trees."""
        self.require_fitted()
        return importances(self.trees_, self.schema_, self.criterion != "gini", np.ones(len(self.trees_)))

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """Each tree as a model of its own, made anew on each use."""
        self.require_fitted()
        return tree_models(self, DecisionTreeClassifier(criterion=self.criterion), self.trees_)


class RandomForestClassifier(_Forest):
    """Trees on bootstrap samples, each split the best among a random few features."""


class ExtraTreesClassifier(_Forest):
    """Trees on all the rows, each split the best among one random threshold for each of a random few features."""

    bootstrap: bool | Literal["balanced"] = False

    _random_splits: ClassVar[bool] = True
