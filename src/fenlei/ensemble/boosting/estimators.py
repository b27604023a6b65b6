"""Gradient boosting: a sum of small trees, each fitted to the gradient of the loss left by those before it."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Regressor
from fenlei.base.parameters import OpenShare
from fenlei.base.sample import Sample
from fenlei.compute.probabilities import softmax
from fenlei.ensemble.boosting.gradients import BINOMIAL, HUBER, MULTINOMIAL, POISSON, QUANTILE, SQUARED
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.model import GradientBoosting
from fenlei.table.typed import Table


class GradientBoostingClassifier(GradientBoosting, Classifier):
    """Boosted trees on the log loss. By default it finds its own number of rounds; see docs/boosting.md.

    >>> model = GradientBoostingClassifier(n_estimators=20).fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[0], [10]]).tolist()
    ['low', 'high']
    """

    loss: Literal["log_loss"] = "log_loss"

    def _loss(self, class_count: int) -> Loss:
        if class_count > 2 and self.monotonic_cst is not None:
            raise ValueError("monotonic_cst needs a target with two classes")
        return Loss(MULTINOMIAL if class_count > 2 else BINOMIAL)

    def _fit_whole(self, sample: Sample, context: FitContext) -> None:
        earlier = self.present_ if self._continues else None
        if earlier is not None and not np.array_equal(
            earlier, np.flatnonzero(self.class_weighted(sample).class_totals())
        ):
            raise ValueError("to continue a fit, y must hold the same classes as before")
        super()._fit_whole(sample, context)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        if sample.validation is not None:
            sample.validation = self.present_only(self.class_weighted(sample.validation))
        super()._fit(sample, context)

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return softmax(self.scores_table(table, threads))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second of two classes; with more, each class's score."""
        table = self.read_table(X)
        if self._is_constant:
            certain = np.where(self.proba_table(table, 1) > 0, np.inf, -np.inf)
            return certain[:, 1] if len(self.classes_) == 2 else certain
        return self.decision_scores(self.scores_table(table, self.threads))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        return map(self.decision_scores, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return (self.over_all_classes(softmax(scores)) for scores in self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self.classes_[probabilities.argmax(axis=1)] for probabilities in self.staged_predict_proba(X))


class GradientBoostingRegressor(GradientBoosting, Regressor):
    """Boosted trees for a number. `alpha` is the quantile to fit, or the share of residuals that Huber's loss squares.

    >>> model = GradientBoostingRegressor(n_estimators=200).fit([[1], [2], [8], [9]], [10, 10, 30, 30])
    >>> model.predict([[0], [10]]).round().tolist()
    [10.0, 30.0]
    """

    loss: Literal["squared_error", "absolute_error", "huber", "quantile", "poisson"] = "squared_error"
    alpha: OpenShare = 0.9
    quantile: OpenShare | None = None  # another name for `alpha` under the quantile loss

    def _loss(self, class_count: int) -> Loss:
        return {
            "squared_error": Loss(SQUARED),
            "absolute_error": Loss(QUANTILE, 0.5),
            "huber": Loss(HUBER, self.alpha),
            "quantile": Loss(QUANTILE, self.quantile or self.alpha),
            "poisson": Loss(POISSON),
        }[self.loss]

    def _fit(self, sample: Sample, context: FitContext) -> None:
        if self.loss == "poisson" and (sample.y.min() < 0 or not sample.y.any()):
            raise ValueError("the Poisson loss needs a y that is never negative and not all zero")
        super()._fit(sample, context)

    def _from_scores(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores[:, 0]) if self.loss == "poisson" else scores[:, 0]

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        return self._from_scores(self.scores_table(table, threads))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._from_scores, self._staged_scores(X))
