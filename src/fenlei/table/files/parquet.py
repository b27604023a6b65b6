"""Parquet, whose columns come with their types."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO

import polars as pl

from fenlei.table.files.cells import Cells, Content
from fenlei.table.files.content import size_of
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import DEEPEST_NESTING, check_shape

BATCH_CELLS = 1 << 22
_BATCH_BYTES = 1 << 24  # as they are packed


class Parquet(Content):
    """As in JSON, a struct's fields become columns, and a list becomes its items with spaces between."""

    def __init__(self, file: IO[bytes], expectations: Expectations) -> None:
        self._file = file
        with self._scan() as table:
            self._rows = table.select(pl.len()).collect().item()
            self._names = expectations.name_columns(table.collect_schema().names())
        check_shape(self._rows, len(self._names), size_of(file))

    def whole(self) -> Cells:
        return self._read(0, self._rows)

    def batches(self) -> Iterator[Cells]:
        rows = min(BATCH_CELLS // max(len(self._names), 1), self._rows * _BATCH_BYTES // size_of(self._file)) + 1
        return (self._read(start, rows) for start in range(0, self._rows, rows))

    def _read(self, start: int, rows: int) -> Cells:
        with self._scan() as table:
            frame = table.slice(start, rows).collect()
        frame.columns = self._names
        return Cells(frame, declares_types=True)

    @contextlib.contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        """Anew for each batch, because Polars keeps every page that one scan has touched."""
        self._file.seek(0)
        try:
            with os.fdopen(self._file.fileno(), "rb", closefd=False) as plain:  # Polars copies any other kind of file
                yield flattened(pl.scan_parquet(plain))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(f"it cannot be read as Parquet ({str(error).partition('\n')[0]})") from None


def flattened(table: pl.LazyFrame) -> pl.LazyFrame:
    for _ in range(DEEPEST_NESTING):
        schema = table.collect_schema()
        if not (structs := [name for name, dtype in schema.items() if dtype == pl.Struct]):
            lists = pl.selectors.by_name([name for name, dtype in schema.items() if dtype.is_nested()])
            return table.with_columns(lists.cast(pl.List(pl.String)).list.join(" "))
        table = table.unnest(structs, separator=".")
    raise ValueError(f"it is nested more than {DEEPEST_NESTING} levels deep, which is the limit")
