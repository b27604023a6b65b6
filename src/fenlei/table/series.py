"""One column of NumPy, pandas or Polars, read the same way."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import polars as pl

from fenlei.table.cells import Kind, as_seconds, is_missing

type Series = Any

_NUMPY_KINDS = {"b": Kind.BOOLEAN, "M": Kind.DATE} | dict.fromkeys("iufm", Kind.NUMBER)


def is_from(library: str, class_name: str, value: object) -> bool:
    """`isinstance`, without importing a library that the program does not use."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], class_name, ()))


def as_series(values: Any) -> Series:
    """A pandas or Polars series as it is, Arrow data through Polars, and anything else as an array."""
    if isinstance(values, np.ndarray):
        return np.array(values.tolist(), object) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if is_from("pandas", "Series", values) or is_from("polars", "Series", values):
        return values
    if is_from("pyarrow", "Array", values) or is_from("pyarrow", "ChunkedArray", values):
        return pl.Series(values)
    array = np.asarray(values)
    # NumPy would turn the 1 of [1, "a"] into "1".
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        cells = np.array(values, dtype=object)
        return array if all(isinstance(cell, str) for cell in cells.flat) else cells
    return array


def declared_kind(dtype: Any) -> Kind | None:
    """The kind that a dtype settles. For strings and objects, only the cells can tell."""
    if is_from("polars", "DataType", dtype):
        if isinstance(dtype, pl.Categorical | pl.Enum):
            return Kind.CATEGORY
        if dtype in (pl.Date, pl.Datetime):
            return Kind.DATE
        if dtype == pl.Boolean:
            return Kind.BOOLEAN
        return Kind.NUMBER if dtype.is_numeric() or dtype == pl.Duration else None
    if dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return Kind.CATEGORY if dtype.kind == "O" and dtype.name == "category" else _NUMPY_KINDS.get(dtype.kind)


def as_numbers(series: Series) -> np.ndarray:
    """A series whose dtype is a number, boolean or date, as float64 with NaN for missing."""
    if is_from("polars", "Series", series):
        is_direct = series.dtype.is_temporal() or series.dtype.is_float()
        series = series.to_numpy() if is_direct else series.cast(pl.Float64).to_numpy()
    elif not isinstance(series, np.ndarray) and isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        series = series.to_numpy()
    elif not isinstance(series, np.ndarray):
        if series.dtype.kind not in "Mm":
            return series.to_numpy(np.float64, na_value=np.nan)
        series = series.to_numpy(f"{series.dtype.kind}8[us]", na_value=np.dtype(series.dtype.kind).type("NaT", "us"))
    return as_seconds(series) if series.dtype.kind in "Mm" else series.astype(np.float64, copy=False)


def factorize(series: Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct cells, or −1 if it is missing; and those cells, in no fixed order."""
    codes, distinct = _factorize(series)
    if {str, int}.issuperset(map(type, distinct)):
        return codes, distinct
    return _keeping(codes, distinct, ~np.fromiter(map(is_missing, distinct), bool, len(distinct)))


def _keeping(codes: np.ndarray, distinct: Sequence[Any], kept: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if kept.all():
        return codes, list(distinct)
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes], list(itertools.compress(distinct, kept))


def _keeping_used(codes: np.ndarray, cells: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    codes, is_used = codes.astype(np.intp, copy=False), np.zeros(len(cells) + 1, bool)
    is_used[codes] = True
    return _keeping(codes, cells, is_used[:-1])


def enum_codes(enum: pl.Series) -> np.ndarray:
    """−1 where a cell is missing."""
    codes = enum.to_physical()
    return (codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def _factorize(series: Series) -> tuple[np.ndarray, list[Any]]:
    if is_from("pandas", "Series", series) and series.dtype.name == "category":
        return _keeping_used(series.array.codes, series.dtype.categories.to_numpy(object).tolist())
    if is_from("pandas", "Series", series):
        codes, distinct = series.array.factorize()
        return codes, distinct.tolist()
    if is_from("polars", "Series", series) and isinstance(series.dtype, pl.String | pl.Categorical | pl.Enum):
        enum = series.dtype
        if not isinstance(enum, pl.Enum):
            series = series.cast(enum := pl.Enum(series.unique().drop_nulls().cast(pl.String)))
        return _keeping_used(enum_codes(series), enum.categories.to_list())
    if is_from("polars", "Series", series) and series.dtype.is_numeric():
        series = series if series.null_count() and not series.dtype.is_float() else series.to_numpy()
    is_whole = isinstance(series, np.ndarray) and series.dtype.kind in "iu"
    if is_whole and 0 <= series.min() <= (most := int(series.max())) <= len(series):
        return _keeping_used(series, range(most + 1))
    if isinstance(series, np.ndarray) and series.dtype.kind in "biufMm":
        values = np.unique(series)
        return np.searchsorted(values, series), list(values) if series.dtype.kind in "fMm" else values.tolist()
    positions: dict[Any, int] = {}
    cells = series.tolist() if isinstance(series, np.ndarray) else series.to_list()
    return np.array([positions.setdefault(cell, len(positions)) for cell in cells], np.intp), list(positions)
