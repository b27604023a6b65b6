"""What AdaBoost and LogitBoost share: class scores that add up round by round, and their softmax."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Count, Positive
from fenlei.base.sample import Sample
from fenlei.compute.probabilities import softmax
from fenlei.table.typed import Table

OVERSHOOTING_RATE = 2.0  # from here on a step lands further from its minimum than it started


class AdditiveClassifier(Classifier):
    """A booster writes `_round_count` and `_scores`."""

    n_estimators: Count = 50
    learning_rate: Positive = 1.0

    def _round_count(self) -> int:
        raise NotImplementedError

    def _scores(self, table: Table, threads: int, only: int | None = None) -> np.ndarray:
        """What all rounds, or `only` one, add to the input of `softmax`: one column for two classes."""
        raise NotImplementedError

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return softmax(self._scores(table, threads))

    def _stages(self, table: Table, threads: int) -> Iterator[np.ndarray]:
        scores: Any = 0.0
        for index in range(self._round_count()):
            scores = scores + self._scores(table, threads, index)
            yield scores

    def _best_round_count(self, sample: Sample, threads: int) -> int:
        """The rounds that make the fewest training errors, for a learning rate at which boosting diverges."""
        stages = self._stages(sample.table, threads)
        return (
            int(np.argmin([sample.weights[softmax(scores).argmax(axis=1) != sample.y].sum() for scores in stages])) + 1
        )

    def _decision(self, scores: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            return scores[:, 0] / 2
        return self.decision_scores(scores if scores.shape[1] == 1 else scores - scores.mean(axis=1, keepdims=True))

    def decision_function(self, X: Any) -> np.ndarray:
        """F(x): half the log-odds for two classes, and for more a score for each, whose softmax is its probability."""
        table = self.read_table(X)
        if self._is_constant:
            return self.constant_scores(len(table))
        return self._decision(self._scores(table, self.threads))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        table = self.read_table(X)
        if self._is_constant:
            return iter([self.decision_function(X)])
        return map(self._decision, self._stages(table, self.threads))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        table = self.read_table(X)
        if self._is_constant:
            return iter([self.proba_table(table, 1)])
        return (self.over_all_classes(softmax(scores)) for scores in self._stages(table, self.threads))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self.classes_[stage.argmax(axis=1)] for stage in self.staged_predict_proba(X))
