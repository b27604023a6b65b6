"""Parquet, whose columns come with their types: one file, or a folder of them as Spark and Hive write it."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl

from fenlei.table.files.cells import Cells, Content
from fenlei.table.files.content import size_of
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import DEEPEST_NESTING, TOO_DEEP, check_shape

type Part = Path | IO[bytes]

BATCH_CELLS = 1 << 22
_BATCH_BYTES = 1 << 24  # as they are packed


class Parquet(Content):
    def __init__(self, parts: Sequence[Part], expectations: Expectations) -> None:
        self._parts = parts
        self._dtypes, self._lengths = survey(parts)
        self._names = expectations.name_columns(list(self._dtypes))
        self._size = sum(part.stat().st_size if isinstance(part, Path) else size_of(part) for part in parts)
        check_shape(sum(self._lengths), len(self._names), self._size)
        lists = list_columns(parts[0])
        self._lists = frozenset(name for name, key in zip(self._names, self._dtypes, strict=True) if key in lists)

    def whole(self) -> Cells:
        frames = [self._read(part, 0, length) for part, length in zip(self._parts, self._lengths, strict=True)]
        return self._cells(pl.concat(frames))

    def batches(self) -> Iterator[Cells]:
        rows = min(BATCH_CELLS // max(len(self._names), 1), sum(self._lengths) * _BATCH_BYTES // self._size) + 1
        for part, length in zip(self._parts, self._lengths, strict=True):
            for start in range(0, length, rows):
                yield self._cells(self._read(part, start, rows))

    def _cells(self, frame: pl.DataFrame) -> Cells:
        """Strings are read as a CSV's are, since many a Parquet file is a CSV that was converted with no types."""
        return Cells(frame, list_columns=self._lists, declares_unused=True)

    def _read(self, part: Part, start: int, rows: int) -> pl.DataFrame:
        """With a scan of its own, because Polars keeps every page that one scan has touched."""
        with _naming_damage(part):
            frame = scan(part).slice(start, rows).collect()
            dtypes = zip(self._names, self._dtypes.items(), strict=True)
            return pl.DataFrame({name: frame[written].cast(dtype) for name, (written, dtype) in dtypes})


def parquet_files(path: Path) -> list[Path]:
    """In the order of their names. Spark and Hive keep their unfinished work under names that start with _ or a dot."""
    if path.is_file():
        return [path.resolve()]
    found = (file for file in path.rglob("*") if file.suffix.lower() in (".parquet", ".pq") and file.is_file())
    files = sorted(file for file in found if not any(part[0] in "._" for part in file.relative_to(path).parts))
    if not files:
        raise ValueError(f"{path} is not a folder with Parquet files in it")
    return [file.absolute() for file in files]


def survey(parts: Sequence[Part]) -> tuple[dict[str, pl.DataType], list[int]]:
    """The dtype of each column over all the parts, and each part's number of rows."""
    schemas, lengths = [], []
    for part in parts:
        with _naming_damage(part):
            table = scan(part)
            schemas.append(table.collect_schema())
            lengths.append(table.select(pl.len()).collect().item())
        if odd := sorted(set(schemas[0]) ^ set(schemas[-1])):
            raise ValueError(f"only one of {parts[0]} and {part} has the column {odd[0]!r}")
    with _naming_damage(parts[0]):  # a column of whole numbers in one file may hold fractions in the next
        return dict(pl.concat([schema.to_frame() for schema in schemas], how="diagonal_relaxed").schema), lengths


def scan(part: Part) -> pl.LazyFrame:
    """A struct's fields become columns, as do a path's `key=value`. A list becomes its items with spaces between."""
    table = _unnested(part)
    return table.with_columns(
        _plain(pl.nth(at), dtype).alias(name)
        for at, (name, dtype) in enumerate(table.collect_schema().items())
        if dtype.is_nested() or dtype == pl.Datetime
    )


def list_columns(part: Part) -> frozenset[str]:
    """Those that `scan` turns into strings."""
    return frozenset(name for name, dtype in _unnested(part).collect_schema().items() if dtype.is_nested())


def _unnested(part: Part) -> pl.LazyFrame:
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # or it panics at a zone such as +05:30
    if isinstance(part, Path):
        table = pl.scan_parquet(part, hive_partitioning=True, glob=False)
    else:
        part.seek(0)
        table = pl.scan_parquet(os.fdopen(part.fileno(), "rb", closefd=False))  # Polars copies any other kind of file
    for _ in range(DEEPEST_NESTING):
        schema = table.collect_schema()
        if not (structs := [name for name, dtype in schema.items() if dtype == pl.Struct]):
            return table
        table = table.unnest(pl.selectors.by_name(structs), separator=".")
    raise ValueError(TOO_DEEP)


def _plain(cells: pl.Expr, dtype: Any) -> pl.Expr:
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return cells.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))  # Polars can do nothing in such a zone
    return _as_text(cells, dtype) if dtype.is_nested() else cells


def _as_text(cells: pl.Expr, dtype: Any, depth: int = 0) -> pl.Expr:
    if depth > DEEPEST_NESTING:
        raise ValueError(TOO_DEEP)
    if isinstance(dtype, pl.List | pl.Array):
        return cells.cast(pl.List(dtype.inner)).list.eval(_as_text(pl.element(), dtype.inner, depth + 1)).list.join(" ")
    if isinstance(dtype, pl.Struct):
        fields = (_as_text(cells.struct[at], field.dtype, depth + 1) for at, field in enumerate(dtype.fields))
        return pl.concat_str(fields, separator=" ", ignore_nulls=True)
    if isinstance(dtype, pl.Map):
        entries = pl.List(pl.Struct({"key": dtype.key, "value": dtype.value}))
        return _as_text(cells.cast(entries), entries, depth)
    return _plain(cells, dtype).cast(pl.String)


@contextlib.contextmanager
def _naming_damage(part: Part) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        name = part if isinstance(part, Path) else "it"
        raise ValueError(f"{name} cannot be read as Parquet ({str(error).partition('\n')[0]})") from None
