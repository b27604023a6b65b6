"""LogitBoost: additive logistic regression by Newton steps (Friedman, Hastie and Tibshirani, 2000)."""

import dataclasses

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.parameters import Count, fitted
from fenlei.base.sample import Sample
from fenlei.compute.probabilities import softmax
from fenlei.ensemble.additive import OVERSHOOTING_RATE, AdditiveClassifier
from fenlei.ensemble.steps import working_responses
from fenlei.records import require
from fenlei.table.typed import Table, read_only
from fenlei.trees.binary import BinaryTreeParameters, Grower, ranks_of
from fenlei.trees.layout import Trees
from fenlei.trees.predictor import add_predictions
from fenlei.trees.structure import importances, validate_trees


class LogitBoostClassifier(AdditiveClassifier, BinaryTreeParameters):
    """Each round fits a weighted regression tree, by default a stump, to each class's working response."""

    max_depth: Count | None = 1

    trees_: Trees = fitted()  # by round and then by class; for two classes, just the second's

    @property
    def _width(self) -> int:
        return 1 if len(self.present_) == 2 else len(self.present_)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        classes, width, y, given = sample.class_count, self._width, read_only(sample.y), read_only(sample.weights)
        step = self.learning_rate * (1 if classes == 2 else (classes - 1) / classes)
        rules = self.growth_rules(sample, entropy=False, random_splits=False)
        grower = Grower(sample, ranks_of(sample, context.threads), rules, 0, self.n_estimators * width, True)
        scores, (responses, weights) = np.zeros((width, len(sample))), np.empty((2, len(sample)))
        for done in range(self.n_estimators):
            probabilities = np.ascontiguousarray(softmax(scores.T).T)
            for column, label in enumerate(range(classes - width, classes)):
                context.checkpoint(done / self.n_estimators)
                working_responses(probabilities[label], y, label, given, responses, weights)
                grower.grow(weights, context.seed ^ (done * width + column) << 24, context, responses)
                scores[column] += step * grower.draft.value[:, 0].take(grower.leaves)
        trees = Trees.joined([grower.trees()])
        self.trees_ = dataclasses.replace(trees, value=step * trees.value)
        if self.learning_rate >= OVERSHOOTING_RATE:
            self.trees_ = self.trees_.sliced(0, width * self._best_round_count(sample, context.threads))

    def _round_count(self) -> int:
        return len(self.trees_) // self._width

    def _scores(self, table: Table, threads: int, only: int | None = None) -> np.ndarray:
        width = self._width
        scores = np.zeros((len(table), width))
        trees = self.trees_ if only is None else self.trees_.sliced(only * width, (only + 1) * width)
        add_predictions(trees, table, scores, threads)
        return scores

    def _validate_fitted(self) -> None:
        validate_trees(self.trees_, self.schema_, 1)
        require(len(self.trees_) % self._width == 0, "trees")

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the weighted squared error that the splits remove."""
        self.require_fitted()
        return importances(self.trees_, self.schema_, entropy=False)
