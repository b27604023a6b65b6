"""Typing a file of any length for a model, in bounded memory, to the same values as columns.py gives at once.

A format is ruled out by single cells. So a first pass keeps only such witnesses, columns.py chooses the formats from
them, and a second pass applies those formats.
"""

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from fenlei.compute.threads import parallel_map, thread_count
from fenlei.table.files.cells import Cells, Content
from fenlei.table.files.columns import as_frame, choose_readings, declared_reading
from fenlei.table.files.expectations import Expectations, Expected
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.notes import FileWarning
from fenlei.table.files.readings import Column, Reading
from fenlei.table.files.tallies import Tally

_MOST_WITNESSES = 2000  # for one column


@dataclasses.dataclass
class _Typist:
    """Follows one column through both passes."""

    expected: Expected
    witnesses: pl.Series
    tally: Tally
    holds_integers: bool  # for a column that is only carried along: whether it loses nothing as integers
    format: str = ""

    def survey(self, series: pl.Series, cells: Cells) -> None:
        if declared_reading(series, self.expected, cells):
            self.witnesses, self.holds_integers = series.head(1), False
            return
        strings, spelling = series.cast(pl.String), self.expected.format if self.expected.is_needed else None
        self.witnesses = pl.concat([self.witnesses, Column(strings).witnesses(spelling)])
        if len(self.witnesses) > _MOST_WITNESSES:
            self.witnesses = Column(self.witnesses).witnesses(spelling)
        if self.holds_integers:
            written = Column(strings).read("verbatim").values
            self.holds_integers = written.cast(pl.Int64, strict=False).cast(pl.String).equals(written)

    def read(self, series: pl.Series, cells: Cells) -> Reading:
        reading = declared_reading(series, self.expected, cells)
        if self.expected.is_needed:
            reading = reading or Column(series.cast(pl.String)).read(self.format)
            self.tally.add(series, reading)
            return reading
        reading = reading or Column(series).read("verbatim")
        return Reading("number", reading.values.cast(pl.Int64)) if self.holds_integers else reading


def type_batches(content: Content, expectations: Expectations) -> Iterator[FileFrame]:
    with warnings.catch_warnings(category=FileWarning, action="ignore"):  # the second pass gives them
        typists = _survey(content, expectations)
    for cells in content.batches():
        yield as_frame([typist.expected for typist in typists], _each(_Typist.read, typists, cells))
    for typist in typists:
        typist.tally.check()


def _survey(content: Content, expectations: Expectations) -> list[_Typist]:
    typists: list[_Typist] = []
    for cells in content.batches():
        if cells.frame.is_empty():
            continue
        typists = typists or [
            _Typist(column, pl.Series(dtype=pl.String), Tally(column), column.may_be_integers)
            for column in expectations.of_columns(cells.frame.columns)
        ]
        _each(_Typist.survey, typists, cells)
    if not typists:
        raise ValueError("it has no rows of data")
    witnesses, expected = [typist.witnesses.alias("cells") for typist in typists], [t.expected for t in typists]
    for typist, reading in zip(typists, choose_readings(witnesses, expected, cells, content), strict=True):
        typist.format = reading.format
    return typists


def _each[Result](
    step: Callable[[_Typist, pl.Series, Cells], Result], typists: Sequence[_Typist], cells: Cells
) -> list[Result]:
    pairs = list(zip(typists, cells.columns(), strict=True))
    return parallel_map(lambda pair: step(*pair, cells), pairs, thread_count(None))
