"""A vote among different classifiers."""

from typing import Any, Literal

import numpy as np
from sklearn.utils.metaestimators import available_if

from fenlei.base.context import FitContext
from fenlei.base.parameters import fitted
from fenlei.base.sample import Sample
from fenlei.ensemble.members import opinion
from fenlei.ensemble.named import NamedEnsemble, fit_with_own_seed
from fenlei.records import require_array
from fenlei.table.typed import Table


class VotingClassifier(NamedEnsemble):
    """The class with the most weighted votes ("hard"), or with the highest weighted mean probability ("soft")."""

    voting: Literal["hard", "soft"] = "hard"
    weights: Any = None
    flatten_transform: bool = True

    weights_: np.ndarray = fitted()

    def _fit(self, sample: Sample, context: FitContext) -> None:
        kept = self._kept(sample)
        weights = np.ones(len(self.estimators)) if self.weights is None else np.array(self.weights, np.float64)
        if weights.shape != (len(self.estimators),):
            raise ValueError(f"weights must have one number for each of the {len(self.estimators)} estimators")
        weights = weights[[name in kept for name, _ in self.estimators]]
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("weights must be finite and not negative, and not all zero")
        if self.voting == "soft" and (mute := [name for name in kept if not hasattr(kept[name], "predict_proba")]):
            raise ValueError(f"voting='soft' needs probabilities, and {mute[0]!r} has no predict_proba")
        self.estimators_ = context.map(
            lambda estimator, own: fit_with_own_seed(estimator, sample, own), [*kept.values()]
        )
        self.names_, self.weights_ = list(kept), weights

    def _opinions(self, table: Table, threads: int) -> list[np.ndarray]:
        return [opinion(member, table, threads, as_vote=self.voting == "hard") for member in self.estimators_]

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        total = np.zeros((len(table), len(self.present_)))
        for weight, said in zip(self.weights_, self._opinions(table, threads), strict=True):
            total += weight * said
        return total / self.weights_.sum()

    @available_if(lambda self: self.voting == "soft")
    def predict_proba(self, X: Any) -> np.ndarray:
        return super().predict_proba(X)

    def _outputs(self, table: Table, threads: int) -> np.ndarray:
        """Each member's class, as a position in `classes_`, or its probabilities."""
        said = np.array([self.over_all_classes(one) for one in self._opinions(table, threads)])
        if self.voting == "hard":
            return said.argmax(axis=2).T
        return np.hstack(list(said)) if self.flatten_transform else said

    def _output_width(self) -> int:
        return 1 if self.voting == "hard" else len(self.classes_)

    def _validate_fitted(self) -> None:
        super()._validate_fitted()
        require_array(self.weights_, np.float64, (len(self.estimators_),), "weights")
