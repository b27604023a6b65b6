"""CART (Breiman, Friedman, Olshen and Stone, 1984): binary trees on exact thresholds and subsets of categories."""

from typing import Any, Literal

import numpy as np
import scipy.special
from sklearn.base import clone
from sklearn.utils import Bunch

from fenlei.base.context import FitContext
from fenlei.base.estimator import Regressor
from fenlei.base.parameters import NonNegative, fitted
from fenlei.base.sample import Sample
from fenlei.table.typed import Table
from fenlei.trees.binary import NO_NUMBERS, BinaryTreeParameters, Grower, ranks_of
from fenlei.trees.binary_growth import Rules
from fenlei.trees.cost_complexity import WeakestLinks, cross_validated_alpha
from fenlei.trees.layout import Trees
from fenlei.trees.predictor import predictions
from fenlei.trees.single import SingleTree, SingleTreeClassifier


class _Cart(BinaryTreeParameters, SingleTree):
    splitter: Literal["best", "random"] = "best"
    ccp_alpha: NonNegative | Literal["cv"] = 0.0

    ccp_alpha_: float = fitted()

    def rules_for(self, sample: Sample) -> Rules:
        return self.growth_rules(sample, entropy=self._uses_entropy, random_splits=self.splitter == "random")

    def _unpruned(self, sample: Sample, context: FitContext, rules: Rules) -> Trees:
        grower = Grower(sample, ranks_of(sample, context.threads), rules, sample.class_count)
        grower.grow(sample.weights, context.seed, context, NO_NUMBERS if sample.class_count else sample.y)
        return Trees.joined([grower.trees()])

    def _links(self, sample: Sample, context: FitContext) -> WeakestLinks:
        return WeakestLinks(self._unpruned(sample, context, self.rules_for(sample)), self._uses_entropy)

    def _grow(self, sample: Sample, context: FitContext) -> Trees:
        if not self.ccp_alpha:
            self.ccp_alpha_ = 0.0
            return self._unpruned(sample, context, self.rules_for(sample))
        links = self._links(sample, context)
        alpha = cross_validated_alpha(links, self._links, sample, context) if self.ccp_alpha == "cv" else self.ccp_alpha
        self.ccp_alpha_ = float(alpha)
        return links.pruned(self.ccp_alpha_)

    def _stump(self, sample: Sample) -> tuple[Trees, float]:
        rules = self.rules_for(sample)._replace(max_depth=1, random_splits=False, min_decrease=0.0)
        return self._unpruned(sample, FitContext(), rules._replace(max_features=sample.table.feature_count)), 0.0

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """`ccp_alphas`, the strengths at which pruning takes more of the tree, and the `impurities` that result."""
        whole = clone(self).set_params(ccp_alpha=0.0)
        sample = whole.read_sample(X, y, sample_weight)
        tree = whole.fit_sample(sample, whole.new_context()).tree_
        if not sample.class_count:
            at_root = np.average(np.square(sample.y - tree.value[0, 0]), weights=sample.weights)
        elif self._uses_entropy:
            at_root = scipy.special.entr(tree.value[0]).sum() / np.log(2)
        else:
            at_root = 1 - np.square(tree.value[0]).sum()
        links = WeakestLinks(tree, self._uses_entropy)
        impurities = at_root - links.path_gains.sum() + links.path_gains.cumsum()
        return Bunch(ccp_alphas=links.path_alphas, impurities=impurities.clip(0))


class DecisionTreeClassifier(_Cart, SingleTreeClassifier):
    """A CART classification tree. `ccp_alpha="cv"` chooses the strength of pruning by cross-validation."""

    criterion: Literal["gini", "entropy", "log_loss"] = "gini"


class DecisionTreeRegressor(_Cart, Regressor):
    """A CART regression tree. `ccp_alpha="cv"` chooses the strength of pruning by cross-validation."""

    criterion: Literal["squared_error"] = "squared_error"

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        return predictions(self.tree_, table, threads)[:, 0]
