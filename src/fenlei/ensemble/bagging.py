"""Bagging (Breiman, 1996), random subspaces (Ho, 1998), and both at once."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Count, Share, fitted
from fenlei.base.sample import Sample
from fenlei.ensemble.members import check_member, fit_member, opinion, validate_members
from fenlei.ensemble.resampling import ResamplingClassifier, RowDraws
from fenlei.table.cells import Kind
from fenlei.table.typed import Table
from fenlei.trees.binary import part_of
from fenlei.trees.cart import DecisionTreeClassifier


class BaggingClassifier(ResamplingClassifier):
    """The mean opinion of copies of any classifier, each fitted on a draw of the rows and of the columns."""

    estimator: Any = dataclasses.field(default=None, kw_only=False)
    n_estimators: Count = dataclasses.field(default=10, kw_only=False)
    max_features: Count | Share = 1.0
    bootstrap_features: bool = False

    estimators_: list[Classifier] = fitted()

    def _add_members(self, sample: Sample, draws: RowDraws, seeds: list[int], keep: bool, context: FitContext) -> None:
        estimator = DecisionTreeClassifier() if self.estimator is None else self.estimator
        check_member(estimator, needs_weights=not self.bootstrap and bool((sample.weights != sample.repeats).any()))
        schema = sample.table.schema
        columns = np.flatnonzero(schema.kinds != Kind.IGNORED)
        if (wanted := part_of(self.max_features, len(columns))) > len(columns):
            raise ValueError(f"max_features is {wanted}, but X has {len(columns)} columns")

        def fit(seed: int, inner: FitContext) -> Classifier:
            drawn = sample.reweighted(draws.weights(np.array([seed]))[0])
            if self.bootstrap:  # views depend on the repeats, so these need their own
                drawn = dataclasses.replace(drawn, repeats=drawn.weights).with_table(drawn.table)
            if wanted < len(columns) or self.bootstrap_features:
                chosen = np.random.default_rng([seed, 1]).choice(columns, wanted, replace=self.bootstrap_features)
                drawn = drawn.with_table(drawn.table.narrowed(schema.keeping(chosen)))
            return fit_member(estimator, drawn, dataclasses.replace(inner, seed=seed))

        self.estimators_ = (self.estimators_ if keep else []) + context.map(fit, seeds)

    def _member_proba(self, index: int, table: Table, threads: int) -> np.ndarray:
        return opinion(self.estimators_[index], table, threads)

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        sums = np.zeros((len(table), len(self.present_)))
        for member in self.estimators_:
            sums += opinion(member, table, threads)
        return sums / sums.sum(axis=1, keepdims=True)

    def _validate_fitted(self) -> None:
        validate_members(self.estimators_, self.schema_, len(self.present_))
        self._validate_seeds(len(self.estimators_))

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The positions of each member's columns."""
        return [np.flatnonzero(member.schema_.kinds != Kind.IGNORED) for member in self.estimators_]
