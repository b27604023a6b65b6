"""Support vector regression."""

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Regressor
from fenlei.base.parameters import NonNegative, Positive
from fenlei.base.progress import shown
from fenlei.base.sample import Sample
from fenlei.compute.threads import serial_blas
from fenlei.svm.machine import KernelMachine
from fenlei.svm.problem import Problem
from fenlei.table.typed import Table


class SVR(Regressor, KernelMachine):
    """The flattest function in a kernel's space that misses each target by at most `epsilon`, or pays `C` a unit more.

    >>> SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
    array([7.])
    """

    C: Positive = 1.0
    epsilon: NonNegative = 0.1

    def _fit(self, sample: Sample, context: FitContext) -> None:
        formula, recipe, gram = self._open_kernel(sample, context.threads)
        costs = self.C * sample.weights
        problem = Problem(np.arange(len(sample)), sample.y, -costs, costs, float(self.epsilon))
        with serial_blas, shown(context, "SVR", bool(self.verbose)) as context:
            solutions = self._solve(gram, [problem], context.random().random(len(sample)), context)
        self._keep(formula, recipe, sample, solutions)

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        return self._outputs(table, threads)[:, 0]

    def _validate_fitted(self) -> None:
        self._validate_expansion(1)

    @property
    def n_support_(self) -> np.ndarray:
        return np.array([len(self.support_)])
