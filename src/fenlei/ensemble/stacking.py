"""Stacked generalisation (Wolpert, 1992)."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
lazy from sklearn.calibration import CalibratedClassifierCV

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import fitted
from fenlei.base.sample import Sample
from fenlei.ensemble.members import check_member, opinion, validate_members
from fenlei.ensemble.named import NamedEnsemble, fit_with_own_seed
from fenlei.linear import LogisticRegression
from fenlei.records import require
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table


def _with_probabilities(estimator: Any) -> Any:
    if hasattr(estimator, "predict_proba") or not hasattr(estimator, "decision_function"):
        return estimator
    if isinstance(estimator, Classifier):
        return clone(estimator).set_params(probability=True)
    return CalibratedClassifierCV(estimator, ensemble=False)


class StackingClassifier(NamedEnsemble):
    """A final classifier learns from the members' probabilities for rows that they had not seen."""

    final_estimator: Any = dataclasses.field(default=None, kw_only=False)
    cv: Any = None
    passthrough: bool = False

    final_estimator_: Classifier = fitted()

    def _fit(self, sample: Sample, context: FitContext) -> None:
        # Probabilities share a scale. Standardised, those of rare classes would swell past the penalty's reach.
        final = LogisticRegression(standardize=False) if self.final_estimator is None else self.final_estimator
        kept = self._kept(sample)
        check_member(final, needs_weights=bool((sample.weights != sample.repeats).any()))
        splits = context.plan.asked(5 if self.cv is None else self.cv, sample, context.seed)
        parts = [*((sample.take(train), sample.table.take(held)) for train, held in splits), (sample, None)]

        def fit(task: tuple[Any, tuple[Sample, Table | None]], own: FitContext) -> Any:
            estimator, (train, held) = task
            member = fit_with_own_seed(estimator, train, own)
            return member if held is None else self._said_by(member, held, own.threads)

        done = context.map(fit, list(itertools.product(map(_with_probabilities, kept.values()), parts)))
        *said, self.estimators_ = (done[part :: len(parts)] for part in range(len(parts)))
        self.names_, scored = list(kept), sample.take(np.concatenate([held for _, held in splits]))
        stacked = self._stacked(scored.table, np.vstack([np.hstack(fold) for fold in said]), self._stacked_schema())
        self.final_estimator_ = fit_with_own_seed(final, scored.with_table(stacked), context.child(len(done)))

    def _said_by(self, member: Classifier, table: Table, threads: int) -> np.ndarray:
        """Of two classes, the first's probability adds nothing."""
        return opinion(member, table, threads)[:, int(len(self.present_) == 2) :]

    def _output_width(self) -> int:
        return 1 if len(self.present_) == 2 else len(self.present_)

    def _stacked_schema(self) -> Schema:
        count = len(self.estimators_) * self._output_width()
        added, schema = np.full(count, Kind.NUMBER, np.int8), self.schema_
        if not self.passthrough:
            return Schema(None, added, {}, {}, False)
        return dataclasses.replace(schema, names=None, kinds=np.concatenate([schema.kinds, added]))

    def _stacked(self, table: Table, said: np.ndarray, schema: Schema) -> Table:
        if not self.passthrough:
            return Table(schema, said, None)
        if not schema.is_sparse:
            return Table(schema, np.hstack([table.dense, said]), table.sparse)
        blocks = [block for block in (table.sparse, scipy.sparse.csr_array(said)) if block is not None]
        return Table(schema, table.dense, scipy.sparse.hstack(blocks, format="csr"))

    def _outputs(self, table: Table, threads: int) -> np.ndarray:
        return np.hstack([self._said_by(member, table, threads) for member in self.estimators_])

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        final = self.final_estimator_  # its own schema, by which it keeps what it derives for predicting
        return opinion(final, self._stacked(table, self._outputs(table, threads), final.schema_), threads)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self._is_constant:
            return super().decide(probabilities)
        return self.present_[self.final_estimator_.decide(probabilities[:, self.present_])]

    @available_if(lambda self: self.final_estimator is None or hasattr(self.final_estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return super().predict_proba(X)

    def _validate_fitted(self) -> None:
        super()._validate_fitted()
        schema = self._stacked_schema()
        validate_members([self.final_estimator_], schema, len(self.present_))
        require(
            np.array_equal(self.final_estimator_.schema_.feature_columns, schema.feature_columns), "final estimator"
        )
