"""Support vector classification with a kernel."""

from typing import Any, Literal

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.parameters import fitted
from fenlei.base.sample import Sample
from fenlei.records import require, require_array
from fenlei.svm.gram import one_output
from fenlei.svm.machine import KernelMachine
from fenlei.svm.margins import MarginClassifier, contests_of

_ALL_CACHES_BYTES = 1 << 30  # or memory would grow with the cores


class SVC(KernelMachine, MarginClassifier):
    """The widest margin between classes in a kernel's space, at a price of `C` for each unit that a row intrudes.

    >>> SVC().fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "not", "not"]).predict([[1, 0.9]]).tolist()
    ['same']
    """

    multi_class: Literal["ovo", "ovr"] = "ovo"
    decision_function_shape: Literal["ovo", "ovr"] = "ovr"
    break_ties: bool = False

    is_pairwise_: bool = fitted()
    n_support_: np.ndarray = fitted()

    @property
    def _is_pairwise(self) -> bool:
        return self.is_pairwise_

    @property
    def _breaks_ties(self) -> bool:
        return bool(self.break_ties)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        if self.multi_class == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError("decision_function_shape='ovo' needs multi_class='ovo'")
        self.is_pairwise_ = self.multi_class == "ovo" and sample.class_count > 2
        formula, recipe, gram = self._open_kernel(sample, context.threads)
        ranks = context.random().random(len(sample))
        rows = np.sort(np.bincount(sample.y))[-2:].sum() if self.is_pairwise_ else len(sample)
        cache_bytes = min(self.cache_size * 2**20, 4.0 * rows * rows)
        solutions = self._hold_contests(
            sample,
            self.C * sample.weights,
            lambda problems, context: self._solve(gram, problems, ranks, context),
            lambda found, rows, context: gram.expand(one_output(found.coefficients), found.terms, rows, context)[:, 0],
            context,
            most_at_once=int(_ALL_CACHES_BYTES // cache_bytes) + 1,
        )
        support = self._keep(formula, recipe, sample, solutions)
        self.n_support_ = np.bincount(self.present_[sample.y[support]], minlength=len(self.classes_))

    def decision_function(self, X: Any) -> np.ndarray:
        self.require_fitted()
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2 and not self._is_constant:
            outputs = self._outputs(self.read_table(X), self.threads)
            return outputs if self.is_pairwise_ else -outputs
        return super().decision_function(X)

    @property
    def dual_coef_(self) -> np.ndarray:
        """For one-vs-one, LIBSVM's layout: a vector's coefficients against each other class, in order."""
        if not self.is_pairwise_:
            return super().dual_coef_
        entries, counts = self.expansion_.coefficients.tocoo(), self.n_support_[self.present_]
        own = np.repeat(np.arange(len(counts)), counts)[entries.col]
        other = np.array(contests_of(len(counts), True)).sum(axis=1)[entries.row] - own
        packed = np.zeros((len(counts) - 1, counts.sum()))
        packed[other - (other > own), entries.col] = entries.data
        return packed

    def _validate_fitted(self) -> None:
        require(isinstance(self.is_pairwise_, bool) and (len(self.present_) > 2 or not self.is_pairwise_), "model")
        self._validate_expansion(self._contest_count)
        self._validate_sigmoids()
        require_array(self.n_support_, np.int64, (len(self.classes_),), "support vectors")
