"""A fitted kernel model: weighted sums of the kernels of some training rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.records import Record, require, require_array
from fenlei.svm.gram import Columns, FormulaGram, GivenGram, Gram, Terms
from fenlei.svm.gram_loops import POLYNOMIAL, RBF, SIGMOID, Form
from fenlei.svm.layout import Layout, Points
from fenlei.table.hyperplanes import Hyperplanes
from fenlei.table.kept_rows import KeptRows
from fenlei.table.matrix import Matrix, MatrixRecipe
from fenlei.table.typed import Table

_SHAPES = {"linear": POLYNOMIAL, "poly": POLYNOMIAL, "rbf": RBF, "sigmoid": SIGMOID}
MOST_DEGREE = 1000
_FEW_ROWS = 16


class KernelFormula(Record):
    name: str  # one of _SHAPES, "precomputed" or "callable"
    gamma: float
    coef0: float
    degree: int

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.name in _SHAPES else np.float64

    @property
    def form(self) -> Form:
        terms = (1.0, 0.0, 1) if self.name == "linear" else (self.gamma, self.coef0, self.degree)
        return _SHAPES[self.name], *terms

    def validate(self) -> None:
        require(self.name in (*_SHAPES, "precomputed"), "kernel")
        require([type(self.gamma), type(self.coef0), type(self.degree)] == [float, float, int], "kernel")
        require(0 <= self.degree <= MOST_DEGREE, "kernel")


def callable_gram(function: Callable[..., Any], left: Matrix, right: Matrix) -> Gram:
    known, new = left.merged(), right.merged()
    return GivenGram(lambda columns, rows: function(new[columns], known[rows]))


def precomputed_gram(table: Table, positions: np.ndarray) -> Gram:
    """Row i of the Gram is column `positions[i]` of the user's table."""
    values = table.dense if table.sparse is None else table.sparse
    return GivenGram(lambda columns, rows: values[np.ix_(columns, positions[rows])])


class Expansion(Record):
    """Output o for x is Σᵢ coefficients[o, i] · K(support vector i, x) + intercepts[o]."""

    formula: KernelFormula
    recipe: MatrixRecipe | None  # None for a precomputed kernel, which keeps no rows either
    vectors: KeptRows | None
    support: np.ndarray  # their numbers in the user's table
    coefficients: scipy.sparse.csr_array
    intercepts: np.ndarray

    @functools.cached_property
    def _matrix(self) -> Matrix:
        assert self.recipe is not None and self.vectors is not None
        return self.recipe.apply(self.vectors.table, self.formula.dtype)

    @functools.cached_property
    def _layout(self) -> Layout:
        return Layout(self._matrix, self.formula.form)

    @functools.cached_property
    def _points(self) -> Points:
        return self._layout.arrange(self._matrix)

    @functools.cached_property
    def _columns(self) -> Columns:
        return Columns(self.formula.form, self._points, np.arange(len(self.support)))

    @functools.cached_property
    def _terms(self) -> Terms:
        matrix = self.coefficients
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    @functools.cached_property
    def hyperplanes(self) -> Hyperplanes:
        if self.formula.name != "linear" or self.recipe is None:
            raise AttributeError("only a model with the linear kernel has weights and a margin")
        weights = self.coefficients @ self._matrix.merged()
        weights = weights.toarray() if scipy.sparse.issparse(weights) else weights
        return Hyperplanes(self.recipe, np.ascontiguousarray(weights), self.intercepts)

    def outputs(self, table: Table, function: Callable[..., Any], threads: int) -> np.ndarray:
        if self.formula.name == "linear":
            return self.hyperplanes.outputs(table, threads)
        sums = self._sums(table, function, threads)
        if not np.isfinite(sums).all():
            raise ValueError(f"row {np.argmin(np.isfinite(sums).all(axis=1))} is so large that the kernel overflows")
        sums += self.intercepts
        return sums

    def _sums(self, table: Table, function: Callable[..., Any], threads: int) -> np.ndarray:
        if self.recipe is None:
            gram = precomputed_gram(table, self.support)
        elif self.formula.name == "callable":
            gram = callable_gram(function, self._matrix, self.recipe.apply(table, np.float64, threads))
        else:
            points = self._layout.arrange(self.recipe.apply(table, np.float32, threads))
            # New rows are summed fastest as the columns, but that layout is wasted on a few, and slow if sparse.
            if len(table) <= _FEW_ROWS or points.rare is not None:
                return self._columns.weighted_sums(points, self._terms, threads)
            gram = FormulaGram(self.formula.form, self._points, points)
        vectors, rows = np.arange(len(self.support)), np.arange(len(table))
        return gram.expand(self._terms, vectors, rows, FitContext(threads=threads))

    def validate(self) -> None:
        require(isinstance(self.formula, KernelFormula), "kernel")
        require_array(self.support, np.int64, (None,), "support vectors")
        require_array(self.intercepts, np.float64, (None,), "intercepts")
        require(isinstance(self.coefficients, scipy.sparse.csr_array), "dual coefficients")
        require(self.coefficients.shape == (len(self.intercepts), len(self.support)), "dual coefficients")
        require(self.coefficients.dtype == np.float64, "dual coefficients")
        if self.formula.name == "precomputed":
            require(self.recipe is None, "precomputed kernel")
            return
        if not (isinstance(self.recipe, MatrixRecipe) and isinstance(self.vectors, KeptRows)):
            raise ValueError("invalid support vectors")
        require(self.vectors.schema is self.recipe.schema and len(self.vectors) == len(self.support), "support vectors")
