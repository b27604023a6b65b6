"""The frame that `read_table` returns."""

import functools
from collections.abc import Callable
from typing import Any

import polars as pl


class FileFrame(pl.DataFrame):
    """A Polars frame that remembers how its file spelled each column, so that a model fitted on it can store that."""

    column_formats: dict[str, str] = {}  # noqa: RUF012  replaced, never changed

    @classmethod
    def of(cls, frame: pl.DataFrame, column_formats: dict[str, str]) -> FileFrame:
        remembering = cls(frame)
        remembering.column_formats = column_formats
        return remembering

    def __reduce__(self) -> tuple[Any, ...]:
        return FileFrame.of, (pl.DataFrame(self), self.column_formats)


def _remembering(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: FileFrame, *arguments: Any, **options: Any) -> Any:
        result = method(self, *arguments, **options)
        return FileFrame.of(result, self.column_formats) if isinstance(result, pl.DataFrame) else result

    return call


# Polars' methods return plain frames. These are the ones that choose rows or columns, or add some.
for _name in (
    *("__getitem__", "clone", "drop", "drop_nans", "drop_nulls", "fill_nan", "fill_null", "filter", "gather_every"),
    *("head", "hstack", "join", "limit", "remove", "rename", "reverse", "sample", "select", "slice", "sort", "tail"),
    *("unique", "vstack", "with_columns", "with_row_index"),
):
    setattr(FileFrame, _name, _remembering(getattr(pl.DataFrame, _name)))
