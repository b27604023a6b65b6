"""What voting and stacking share: a list of named classifiers, whose parameters read as `name__parameter`."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Bunch

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import fitted
from fenlei.base.sample import Sample
from fenlei.ensemble.members import check_member, fit_member, validate_members
from fenlei.records import require
from fenlei.table.typed import Table


def fit_with_own_seed(estimator: Any, sample: Sample, context: FitContext) -> Classifier:
    """The user chose this one estimator, so a seed that it has is kept."""
    seeds = (value for name, value in estimator.get_params().items() if name.endswith("random_state"))
    seed = next((int(value) for value in seeds if isinstance(value, int | np.integer)), context.seed)
    return fit_member(estimator, sample, dataclasses.replace(context, seed=seed))


class NamedEnsemble(TransformerMixin, Classifier):
    """An ensemble writes `_outputs` and `_output_width`, besides what every classifier does."""

    estimators: Any = dataclasses.field(default=None, kw_only=False)  # of (name, classifier or "drop")

    estimators_: list[Classifier] = fitted()
    names_: list[str] = fitted()  # of those

    def _pairs(self) -> dict[str, Any]:
        """Empty unless they are well formed, since parameters may hold anything until a fit."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        is_whole = all(isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs)
        return dict(pairs) if is_whole else {}

    def _kept(self, sample: Sample) -> dict[str, Any]:
        pairs, own = self._pairs(), self.get_params(deep=False)
        if not pairs or len(pairs) < len(self.estimators) or any("__" in name or name in own for name in pairs):
            raise ValueError(
                "estimators must be a list of (name, classifier), with names that differ from each other and from "
                "this estimator's parameters, and hold no '__'"
            )
        kept = {name: estimator for name, estimator in pairs.items() if estimator != "drop"}
        if not kept:
            raise ValueError("every one of the estimators is dropped")
        for estimator in kept.values():
            check_member(estimator, needs_weights=bool((sample.weights != sample.repeats).any()))
        return kept

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep)
        for name, estimator in self._pairs().items() if deep else ():
            inner = estimator.get_params() if hasattr(estimator, "get_params") else {}
            parameters |= {name: estimator} | {f"{name}__{key}": value for key, value in inner.items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        self.estimators = parameters.pop("estimators", self.estimators)
        if set(parameters) & set(pairs := self._pairs()):
            self.estimators = [(name, parameters.pop(name, estimator)) for name, estimator in pairs.items()]
        return super().set_params(**parameters)

    @property
    def named_estimators_(self) -> Bunch:
        return Bunch(**dict(zip(self.names_, self.estimators_, strict=True)))

    def _outputs(self, table: Table, threads: int) -> np.ndarray:
        raise NotImplementedError

    def transform(self, X: Any) -> np.ndarray:
        """What the members say about each row."""
        table = self.read_table(X)
        if self._is_constant:
            raise ValueError("only one class had any weight, so no member was fitted")
        return self._outputs(table, self.threads)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Of the columns of `transform`: a member's name, and a number if it says several things."""
        self.require_fitted()
        count, own = self._output_width(), type(self).__name__.lower()
        return np.array(
            [f"{own}_{name}{at if count > 1 else ''}" for name in self.names_ for at in range(count)], object
        )

    def _output_width(self) -> int:
        raise NotImplementedError

    def _validate_fitted(self) -> None:
        validate_members(self.estimators_, self.schema_, len(self.present_))
        require([type(name) for name in self.names_] == [str] * len(self.estimators_), "members")
