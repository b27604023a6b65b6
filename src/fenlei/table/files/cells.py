"""What the reader of each file format hands over."""

import dataclasses
from collections.abc import Iterator

import polars as pl

from fenlei.table.files.numbers import POINT


class Content:
    """A file's table, which can be read more than once."""

    def whole(self) -> Cells:
        raise NotImplementedError

    def batches(self) -> Iterator[Cells]:
        """Its rows in order, in parts that have one schema and, if the format allows, a bounded size."""
        yield self.whole()


@dataclasses.dataclass
class Cells(Content):
    """Rows of a file, with the columns named but not yet typed."""

    frame: pl.DataFrame
    usual_mark: str | None = POINT  # the decimal mark that this sort of file has, unless it shows another
    declares_types: bool = False  # whether a string is known to be no more than a string
    float_mark: str = POINT  # of the columns that are floats already
    point_columns: frozenset[str] = frozenset()  # strings made from the file's own numbers, so that 1.234 is no 1234
    list_columns: frozenset[str] = frozenset()  # strings made from lists, so that 101 205 is no 101205
    declares_unused: bool = False  # `declares_types`, but only for the columns that are carried along

    def whole(self) -> Cells:
        return self

    def columns(self) -> list[pl.Series]:
        """All under one name, since Polars would take a name such as * or ^a$ for a pattern."""
        return [series.alias("cells") for series in self.frame.get_columns()]
