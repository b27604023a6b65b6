"""Support vector classification without a kernel."""

import dataclasses
from typing import Any, Literal

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.base.parameters import Count, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.compute.row_space import RowSpace, is_very_wide
from fenlei.compute.threads import serial_blas
from fenlei.records import require
from fenlei.svm.coordinate import solve_by_coordinates
from fenlei.svm.margins import MarginClassifier
from fenlei.svm.newton import Features, solve_primal
from fenlei.svm.problem import Problem, Solution, warn_unless_converged
from fenlei.table.hyperplanes import Hyperplanes
from fenlei.table.typed import Table, csr_parts

_NARROW = 256  # columns whose Hessian is cheap whatever the table
_WIDEST_HESSIAN = 2048
_FACTORING_PER_ENTRY = 400  # up to here, factoring a Hessian costs no more than a few passes


class LinearSVC(MarginClassifier):
    """The widest linear margin of each class against the rest, with LIBLINEAR's objective.

    >>> LinearSVC().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[3.5]]).tolist()
    ['high']
    """

    C: Positive = 1.0
    loss: Literal["hinge", "squared_hinge"] = "squared_hinge"
    fit_intercept: bool = True
    intercept_scaling: Positive = 1.0
    standardize: bool = True
    tol: Positive = 1e-4
    max_iter: Count = 1000

    hyperplanes_: Hyperplanes = fitted()
    n_iter_: int = fitted()

    def _fit(self, sample: Sample, context: FitContext) -> None:
        recipe, matrix = sample.matrix(np.float64, context.threads, standardize=self.standardize)
        if self.standardize and not self.fit_intercept:  # centring would bring an intercept back
            recipe = dataclasses.replace(recipe, centers=np.zeros_like(recipe.centers))
            matrix = recipe.apply(sample.table, np.float64, context.threads)
        X, costs = matrix.merged(), self.C * sample.weights
        with serial_blas:
            space = self._row_space(X, costs, context.threads)
            solutions = self._solve(space.coordinates if space else X, sample, costs, context)
            weights = np.array([found.coefficients for found in solutions])
            weights = np.ascontiguousarray(space.lifted(weights.T).T) if space else weights
        warn_unless_converged(solutions, type(self).__name__)
        self.hyperplanes_ = Hyperplanes(recipe, weights, np.array([found.intercept for found in solutions]))
        self.n_iter_ = max(found.iterations for found in solutions)

    def _row_space(self, X: Any, costs: np.ndarray, threads: int) -> RowSpace | None:
        """For a very wide table, unless what it blurs could move the objective."""
        if not (isinstance(X, np.ndarray) and is_very_wide(*X.shape)):
            return None
        space = RowSpace(lambda start, stop: X[:, start:stop], X.shape, threads)
        return space if space.is_usable and space.blur * costs.sum() < self.tol else None

    def _solve(self, X: Any, sample: Sample, costs: np.ndarray, context: FitContext) -> list[Solution]:
        count, width = X.shape
        is_dense = isinstance(X, np.ndarray)
        is_full = X.size > count * width / 20  # a sparse matrix counts only the cells that it stores
        is_tall = width <= _WIDEST_HESSIAN and width**3 <= _FACTORING_PER_ENTRY * X.size
        entries = None if is_dense or X.size > count * width / 4 else X.size // count + 1
        by_newton = width <= _NARROW or is_tall or (is_full and width <= min(_WIDEST_HESSIAN, 2 * count))
        parts = () if by_newton else csr_parts(scipy.sparse.csr_array(X), np.float64)
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        options = self.loss == "squared_hinge", self.tol, self.max_iter

        def solve(problem: Problem, context: FitContext) -> Solution:
            if not by_newton:
                return solve_by_coordinates(parts, width, bias, problem, *options, context)
            rows = X if len(problem) == count else X[problem.rows]
            read = rows.__getitem__ if is_dense or entries else lambda part: rows[part].toarray()
            return solve_primal(Features(read, len(problem), width, bias, context, entries=entries), problem, *options)

        return self._hold_contests(
            sample,
            costs,
            lambda problems, context: [solve(problem, context) for problem in problems],
            lambda found, rows, _: X[rows] @ found.coefficients,
            context,
        )

    def _outputs(self, table: Table, threads: int) -> np.ndarray:
        return self.hyperplanes_.outputs(table, threads)

    @property
    def coef_(self) -> np.ndarray:
        return self.hyperplanes_.in_user_units()[0]

    @property
    def intercept_(self) -> np.ndarray:
        return self.hyperplanes_.in_user_units()[1]

    def _validate_fitted(self) -> None:
        planes = self.hyperplanes_
        require(isinstance(planes, Hyperplanes) and len(planes.weights) == self._contest_count, "hyperplanes")
        require(planes.recipe.schema is self.schema_, "schema")
        self._validate_sigmoids()
