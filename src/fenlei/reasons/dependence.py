"""Partial dependence (Friedman, 2001): the mean prediction when every row is given the same value in one column."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.display import Displayed
from fenlei.base.estimator import Classifier, Estimator
from fenlei.base.parameters import Count, Natural, check_parameters
from fenlei.reasons.mixing import mixed, outputs, require_predictor, some_rows
from fenlei.reasons.values import user_value
from fenlei.table.cells import Kind
from fenlei.table.schema import column_positions
from fenlei.table.typed import Table


@dataclasses.dataclass(eq=False)
class Dependence(Displayed):
    column: str
    kind: str  # number, boolean, date or category
    values: list[Any]  # rising, or a category's commonest first; then None, if the column has missing cells
    shares: np.ndarray  # of the rows that hold each value or, in a column of numbers, are nearest to it
    classes: list[Any] | None  # None for a regressor
    mean: np.ndarray  # [values, classes or 1]: the mean probability, or a regressor's mean prediction


@dataclasses.dataclass
class Sweep:
    """At most `points` values of a column, each given to at most `rows` rows."""

    points: Count = 20
    rows: Count = 1000
    random_state: Natural = 0

    def dependence(self, model: Estimator, table: Table, column: int, threads: int) -> Dependence:
        """`table` is typed by the model's schema, and `column` is a position in that."""
        check_parameters(self)
        schema, kind = table.schema, table.schema.kind(column)
        if kind >= Kind.TEXT:
            raise ValueError(f"column {schema.name(column)!r} is {kind.name.lower()}, so it has no values to sweep")
        feature = int(np.flatnonzero(schema.feature_columns == column)[0])
        if table.sparse is None or feature < table.dense_count:
            cells = table.dense[:, feature]
        else:
            cells = table.sparse[:, [feature - table.dense_count]].toarray()[:, 0]
        grid, counts = self._grid(cells[~np.isnan(cells)], kind)
        if missing := np.isnan(cells).sum():
            grid, counts = np.append(grid, cells.dtype.type(np.nan)), np.append(counts, missing)
        some = table.take(some_rows(len(table), self.rows, np.random.default_rng(self.random_state)))
        mean = [outputs(model, _with_cell(some, feature, cell), threads).mean(axis=0) for cell in grid]
        values = [user_value(schema, column, cell) for cell in grid]
        classes = model.classes_.tolist() if isinstance(model, Classifier) else None
        return Dependence(schema.name(column), kind.name.lower(), values, counts / len(cells), classes, np.array(mean))

    def _grid(self, cells: np.ndarray, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
        distinct, counts = np.unique(cells, return_counts=True)
        if kind == Kind.CATEGORY:
            commonest = np.argsort(-counts, kind="stable")[: self.points]
            return distinct[commonest], counts[commonest]
        if len(distinct) <= self.points:
            return distinct, counts
        grid = np.unique(np.quantile(cells, (np.arange(self.points) + 0.5) / self.points, method="inverted_cdf"))
        return grid, np.bincount(np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, distinct), counts, len(grid))


def _with_cell(table: Table, feature: int, cell: float) -> Table:
    sparse, rows = table.sparse, len(table)
    if sparse is not None and feature >= table.dense_count:
        parts = np.full(rows, cell), np.full(rows, feature - table.dense_count), np.arange(rows + 1)
        sparse = scipy.sparse.csr_array(parts, sparse.shape)
    filled = Table(table.schema, np.full_like(table.dense, cell), sparse)
    return mixed(table, filled, lambda _, columns: columns == table.schema.feature_columns[feature])


def partial_dependence(
    model: Estimator, X: Any, column: str | int, *, points: int = 20, rows: int = 1000, random_state: int = 0
) -> Dependence:
    """The mean prediction on X as `column`, a name or a position in training, goes through its values in X."""
    require_predictor(model, "partial_dependence")
    schema = model.schema_
    names = [schema.name(position) for position in range(schema.width)]
    [position] = column_positions(names, schema.width, [column], "partial_dependence")
    return Sweep(points, rows, random_state).dependence(model, model.read_table(X), position, model.threads)
