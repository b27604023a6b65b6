"""Refusing a reading that may be wrong, and warning of one that loses cells or departs from training."""

from typing import Self

import polars as pl

from fenlei.table.files.dates import DATE_SHAPE
from fenlei.table.files.expectations import Expected
from fenlei.table.files.notes import format_option, warn
from fenlei.table.files.numbers import CONVENTIONS, parse_numbers
from fenlei.table.files.readings import (
    MOST_STRAY_SPELLINGS,
    NO_STRINGS,
    Column,
    Reading,
    are_few,
    is_date_format,
    is_number_format,
    unit_of,
)


class Tally:
    """How one format has fitted a column, over any number of batches."""

    def __init__(self, expected: Expected) -> None:
        self._expected = expected
        self._format = ""
        self._is_parsed = False
        self._rows = self._values = self._strays = 0
        self._spellings = NO_STRINGS
        self._first_stray = ""  # with its row
        self._first_of_other_format = ""

    def add(self, series: pl.Series, reading: Reading) -> Self:
        def place(cell: str) -> str:
            return f"{cell[:60]!r} in row {self._rows + (series.cast(pl.String).index_of(cell) or 0) + 1}"

        self._format, self._is_parsed = reading.format, series.dtype == pl.String
        if len(reading.strays):
            spellings = reading.strays.unique(maintain_order=True)
            self._spellings = pl.concat([self._spellings, spellings]).unique().head(MOST_STRAY_SPELLINGS + 1)
            self._first_stray = self._first_stray or place(spellings[0])
            if not self._first_of_other_format and len(others := _of_other_format(spellings, reading.format)):
                self._first_of_other_format = place(others[0])
        self._rows += len(series)
        self._values += reading.values.count()
        self._strays += len(reading.strays)
        return self

    def check(self) -> None:
        if self._strays:
            self._check_strays()
        name, stored = self._expected.name, self._expected.format
        if not stored or self._expected.is_override or not self._values:
            return
        units = [unit_of(stored), unit_of(self._format)]
        if units.count("%") == 1:
            now, then = ("holds", "did not") if units[1] == "%" else ("holds no", "did")
            raise ValueError(
                f"column {name!r} {now} percentages, which it {then} in training; if 45% and 45 are the same there, "
                f"say so with {format_option(name, self._format)}"
            )
        if self._is_parsed and (units[0] != units[1] or (is_date_format(stored) and self._format != stored)):
            warn(f"column {name!r} is read as {self._format}, but in training it was {stored}", name)

    def _check_strays(self) -> None:
        name, spelling = self._expected.name, self._format
        kind = "number" if is_number_format(spelling) else "date" if is_date_format(spelling) else "boolean"
        stray = self._first_of_other_format or self._first_stray
        problem = f"column {name!r} holds {stray}, which is not a {kind} in its format ({spelling})"
        are_harmless = are_few(self._strays, len(self._spellings), self._values, self._values)
        if (self._first_of_other_format or not are_harmless) and not (self._expected.is_override and self._values):
            raise ValueError(f"{problem}; correct the file, or give the format with {format_option(name, 'FORMAT')}")
        warn(f"{problem}; {self._strays:,} such cell(s) read as missing", name)


def _of_other_format(strays: pl.Series, spelling: str) -> pl.Series:
    """Those that are real numbers or dates, unlike "refused" and 0000-00-00."""
    if is_number_format(spelling):
        values = [parse_numbers(strays, convention, unit_of(spelling))[0] for convention in CONVENTIONS]
    elif is_date_format(spelling) and len(strays := strays.filter(strays.str.strip_chars().str.contains(DATE_SHAPE))):
        values = [reading.values for reading in Column(strays).dates()]
    else:
        values = []
    return pl.concat([strays.clear(), *(strays.filter(read.is_not_null()) for read in values)])
