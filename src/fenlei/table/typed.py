"""The typed view: a table as numbers and category codes. The other views are made from it."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.table.schema import Schema


def read_only(array: np.ndarray) -> np.ndarray:
    """A C-ordered view that cannot be written, so that a kernel compiles once and cannot change a user's data."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


@kernel
def first_infinity(cells: np.ndarray) -> int:
    values, found = cells.flat, False
    for at in range(cells.size):  # no early exit, so that it vectorises
        found |= abs(values[at]) == np.inf
    for at in range(cells.size if found else 0):
        if abs(values[at]) == np.inf:
            return at
    return -1


@kernel
def has_missing(cells: np.ndarray) -> bool:
    values, found = cells.flat, False
    for at in range(cells.size):
        found |= values[at] != values[at]
    return found


def csr_parts(matrix: scipy.sparse.csr_array, dtype: type[np.floating]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(int64 row bounds, int32 columns, values): the one layout in which kernels take a sparse matrix."""
    parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, dtype)
    bounds, columns, values = (read_only(part.astype(wanted, copy=False)) for part, wanted in parts)
    return bounds, columns, values


def empty_csr_parts(rows: int, room: int, dtype: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a kernel to fill with up to `room` entries."""
    return np.zeros(rows + 1, np.int64), np.empty(room, np.int32), np.empty(room, dtype)


def csr_of(parts: tuple[np.ndarray, ...], width: int) -> scipy.sparse.csr_array:
    bounds, columns, values = parts
    count = int(bounds[-1])
    bounds = bounds.astype(np.int32) if count < 2**31 else bounds  # or SciPy would widen the columns to match
    return scipy.sparse.csr_array((values[:count], columns[:count], bounds), shape=(len(bounds) - 1, width))


class Table:
    """Features 0 … dense_count − 1 are `dense`, and the rest `sparse`. NaN is missing, and nothing is infinite."""

    def __init__(
        self,
        schema: Schema,
        dense: np.ndarray,
        sparse: scipy.sparse.csr_array | None,
        unseen: dict[str, int] | None = None,
    ) -> None:
        self.schema = schema
        self.dense = read_only(dense)  # float32 or float64 [rows, dense features]; a category is its level's position
        self.sparse = sparse  # [rows, sparse features] with sorted indices; None if there are none
        self.unseen = unseen or {}  # by column, how many cells held a category that the schema lacks

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def dense_count(self) -> int:
        return self.dense.shape[1]

    @property
    def feature_count(self) -> int:
        return len(self.schema.feature_columns)

    @functools.cached_property
    def sparse_parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`csr_parts` of the sparse features, in float64. Without any, the bounds are empty too."""
        return _NO_SPARSE_PARTS if self.sparse is None else csr_parts(self.sparse, np.float64)

    def take(self, rows: np.ndarray | slice) -> Table:
        dense = self.dense[rows] if isinstance(rows, slice) else self.dense.take(rows, axis=0)
        return Table(self.schema, dense, None if self.sparse is None else self.sparse[rows])

    def narrowed(self, schema: Schema) -> Table:
        """The same rows under a schema made by `Schema.keeping`."""
        dense = self.dense[:, np.isin(self.schema.dense_columns, schema.dense_columns)]
        if self.sparse is None or not len(schema.sparse_columns):
            return Table(schema, dense, None)
        kept = np.flatnonzero(np.isin(self.schema.sparse_columns, schema.sparse_columns))
        return Table(schema, dense, self.sparse[:, kept])


_NO_SPARSE_PARTS: Any = tuple(read_only(np.empty(0, dtype)) for dtype in (np.int64, np.int32, np.float64))
