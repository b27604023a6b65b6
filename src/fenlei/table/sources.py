"""A user's table, whichever library holds it."""

import collections
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
lazy import polars as pl

from fenlei.table.cells import Kind
from fenlei.table.series import Series, as_series, declared_kind, enum_codes, factorize, is_from

_MANY_COLUMNS = 32  # from here on, pandas hands over a block faster than its columns one by one

_forks_with_polars: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks_with_polars.extend({"polars"} & sys.modules.keys()))


def require_polars_threads() -> None:
    if _forks_with_polars:
        raise RuntimeError("Polars would hang in this forked process: start it with 'spawn' or 'forkserver' instead")


def float_type(dtype: np.dtype) -> type[np.floating]:
    """The narrower float that loses nothing."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


class Source:
    """A two-dimensional array. Subclasses read other kinds of table the same way."""

    def __init__(self, data: Any, shape: tuple[int, ...], labels: Sequence[Any] | None = None) -> None:
        self.data = data
        self.row_count, self.width = shape
        self.labels = labels
        self._factorized: dict[int, tuple[np.ndarray, list[Any]]] = {}
        self.names = None if labels is None else [str(label) for label in labels]
        if self.names and len(set(self.names)) < self.width:
            raise ValueError(f"two columns are named {collections.Counter(self.names).most_common(1)[0][0]!r}")
        if not self.row_count:
            raise ValueError("the table has no rows")
        if not self.width:
            raise ValueError(f"the table has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")

    @functools.cached_property
    def declared_kinds(self) -> np.ndarray:
        """Each column's kind, or −1 where its dtype does not settle it."""
        return np.repeat(_kind_codes([self.data.dtype]), self.width)

    @property
    def formats(self) -> dict[str, str]:
        """How the file spelled each column, if the table came from `read_table`."""
        return dict(self.data.column_formats) if hasattr(type(self.data), "column_formats") else {}

    def column(self, position: int) -> Series:
        return self.data[:, position]

    def factorized(self, position: int) -> tuple[np.ndarray, list[Any]]:
        """`factorize` of a column, remembered because inferring the schema and encoding both need it."""
        if position not in self._factorized:
            try:
                self._factorized[position] = factorize(self.column(position))
            except TypeError as error:
                name = repr(self.names[position]) if self.names else position
                raise TypeError(f"in column {name}, each argument must be a string, a date or a number") from error
        return self._factorized[position]

    def coded(self, expected: Mapping[int, list[str]]) -> dict[int, tuple[np.ndarray, list[Any]]]:
        """`factorized` of the columns that are `expected` to hold certain levels, but some cells may be in no row."""
        unread = {position: levels for position, levels in expected.items() if position not in self._factorized}
        quick = self._coded_quickly(unread) if unread else {}
        return {position: quick.get(position) or self.factorized(position) for position in expected}

    def _coded_quickly(self, expected: Mapping[int, list[str]]) -> dict[int, tuple[np.ndarray, list[Any]]]:
        """Those columns that need no search for their distinct cells."""
        return {}

    def numbers(self, positions: np.ndarray) -> Any:
        """Columns whose dtypes are numbers or booleans, as floats; None if they must be read one by one."""
        if self.data.dtype.kind not in "biuf":
            return None
        return self._chosen(positions).astype(float_type(self.data.dtype), copy=False)

    def rows(self, count: int) -> list[Sequence[Any]]:
        """The first `count` rows, as Python values."""
        return [list(row) for row in self.data[:count]]

    def _chosen(self, positions: np.ndarray) -> Any:
        return self.data if self._is_all(positions) else self.data[:, positions]

    def _is_all(self, positions: np.ndarray) -> bool:
        return len(positions) == self.width and bool((positions[1:] > positions[:-1]).all())


def _kind_codes(dtypes: Sequence[Any]) -> np.ndarray:
    # By identity, since the hash of a category's dtype reads all its levels.
    kinds = {key: declared_kind(dtype) for key, dtype in dict(zip(map(id, dtypes), dtypes, strict=True)).items()}
    return np.array([-1 if (kind := kinds[id(dtype)]) is None else kind for dtype in dtypes], np.int8)


class SparseSource(Source):
    def column(self, position: int) -> Series:
        return self.data[:, [position]].toarray().ravel()

    def rows(self, count: int) -> list[Sequence[Any]]:
        return self.data[:count].toarray().tolist()


class _PandasSource(Source):
    @functools.cached_property
    def declared_kinds(self) -> np.ndarray:
        return _kind_codes(self.data.dtypes.tolist())

    def column(self, position: int) -> Series:
        return self._columns[position] if self.width < 4 * _MANY_COLUMNS else self.data.iloc[:, position]

    @functools.cached_property
    def _columns(self) -> list[Series]:
        return [column for _, column in self.data.items()]

    def _coded_quickly(self, expected: Mapping[int, list[str]]) -> dict[int, tuple[np.ndarray, list[Any]]]:
        arrays = {at: self.column(at).array for at in expected if self.declared_kinds[at] == Kind.CATEGORY}
        return {
            at: (array.codes, array.categories.to_numpy(object).tolist())
            for at, array in arrays.items()
            if len(array.categories) <= self.row_count
        }

    def numbers(self, positions: np.ndarray) -> Any:
        if not self._is_all(positions) and len(positions) < _MANY_COLUMNS:
            return None
        chosen = self.data if self._is_all(positions) else self.data.take(positions, axis=1)
        dtypes = set(chosen.dtypes.tolist())
        if any(dtype.kind == "m" for dtype in dtypes):
            return None
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return chosen.to_numpy(float_type(np.result_type(*dtypes)))
        return chosen.to_numpy(np.float64, na_value=np.nan)

    def rows(self, count: int) -> list[Sequence[Any]]:
        # Much the quicker way with categories, but it would cast a row of mere numbers to one dtype.
        if min(count, self.row_count) == 1 and (row := self.data.iloc[0]).dtype == object:
            return [[float(cell) if isinstance(cell, np.floating) else cell for cell in row.tolist()]]
        return (self.data.iloc[:count] if count < self.row_count else self.data).to_numpy(object).tolist()


class _PolarsSource(Source):
    @functools.cached_property
    def declared_kinds(self) -> np.ndarray:
        return _kind_codes(self._dtypes)

    @functools.cached_property
    def _dtypes(self) -> list[Any]:
        known: dict[Any, Any] = {}  # Polars makes a new object for each column
        return [known.setdefault(type(dtype), dtype) if dtype.is_float() else dtype for dtype in self.data.dtypes]

    def column(self, position: int) -> Series:
        return self.data.to_series(position)

    def _coded_quickly(self, expected: Mapping[int, list[str]]) -> dict[int, tuple[np.ndarray, list[Any]]]:
        dtypes = {at: self._dtypes[at] for at, levels in expected.items() if len(levels) <= self.row_count}
        coded = {
            at: (enum_codes(self.column(at)), dtype.categories.to_list())
            for at, dtype in dtypes.items()
            if isinstance(dtype, pl.Enum)
        }
        if strings := [at for at, dtype in dtypes.items() if isinstance(dtype, pl.String | pl.Categorical)]:
            cast = self.data.select(pl.nth(at).cast(pl.Enum(expected[at]), strict=False) for at in strings)
            for at, known in zip(strings, cast, strict=True):
                if known.null_count() == self.column(at).null_count():  # or some cell is none of the levels
                    coded[at] = enum_codes(known), expected[at]
        return coded

    def numbers(self, positions: np.ndarray) -> Any:
        if not self._is_all(positions) and len(positions) < _MANY_COLUMNS:
            return None
        chosen, dtypes = self._chosen(positions), {self._dtypes[at] for at in positions.tolist()}
        if any(dtype.is_temporal() for dtype in dtypes):
            return None
        return (chosen if dtypes in ({pl.Float32()}, {pl.Float64()}) else chosen.cast(pl.Float64)).to_numpy()

    def rows(self, count: int) -> list[Sequence[Any]]:
        return self.data.head(count).rows()


class _ForkedPolarsSource(_PolarsSource):
    """Polars' threads do not survive a fork, and it would wait for them for ever. These calls need none."""

    def column(self, position: int) -> Series:
        return self.data.to_series(position).to_numpy()

    _coded_quickly = Source._coded_quickly

    def numbers(self, positions: np.ndarray) -> None:
        return None


class _RowsSource(Source):
    """Lists of Python values, a list to a row."""

    @functools.cached_property
    def declared_kinds(self) -> np.ndarray:
        return np.full(self.width, -1, np.int8)

    def column(self, position: int) -> Series:
        return np.fromiter((row[position] for row in self.data), object, self.row_count)

    def numbers(self, positions: np.ndarray) -> None:
        return None

    def rows(self, count: int) -> list[Sequence[Any]]:
        return self.data[:count]


def _from_mappings(mappings: Sequence[Mapping[Any, Any]]) -> Source:
    labels = list({label: None for mapping in mappings for label in mapping})
    return _RowsSource([[row.get(label) for label in labels] for row in mappings], (len(mappings), len(labels)), labels)


def _from_columns(columns: Mapping[Any, Any]) -> Source:
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("the columns differ in length")
    rows = list(zip(*columns.values(), strict=True))
    return _RowsSource(rows, (len(rows), len(columns)), list(columns))


def _from_sparse(matrix: Any) -> Source:
    matrix = matrix if type(matrix) is scipy.sparse.csr_array else scipy.sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return SparseSource(matrix, matrix.shape)


def open_source(data: Any) -> Source:
    """Arrays, sparse matrices, pandas, Polars and Arrow tables; a dict for one row; dicts as rows; lists as columns."""
    if isinstance(data, Source):
        return data
    if isinstance(data, Mapping):
        first = next(iter(data.values()), None)
        is_row = isinstance(first, str | bytes) or not hasattr(first, "__len__")
        return _from_mappings([data]) if is_row else _from_columns(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _from_mappings(data)
    if is_from("narwhals", "DataFrame", data) or is_from("narwhals", "LazyFrame", data):
        return open_source(data.to_native())
    if is_from("pandas", "DataFrame", data):
        return _PandasSource(data, data.shape, data.columns.tolist())
    if is_from("polars", "LazyFrame", data):
        data = data.collect()
    elif is_from("pyarrow", "Table", data) or is_from("pyarrow", "RecordBatch", data):
        data = pl.DataFrame(data)
    if is_from("polars", "DataFrame", data):
        return (_ForkedPolarsSource if _forks_with_polars else _PolarsSource)(data, data.shape, data.columns)
    is_sparse = scipy.sparse.issparse(data)
    if hasattr(data, "columns"):  # as an array it would lose its names, and be matched by position
        raise TypeError(
            f"a {type(data).__module__}.{type(data).__name__} cannot be read: convert it to pandas or Polars"
        )
    data = data if is_sparse else as_series(data)
    if len(data.shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {data.shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    return _from_sparse(data) if is_sparse else Source(data, data.shape)
