"""Deciding each column's format: from its own cells, else from the model, else from the file's other columns."""

import dataclasses

import polars as pl

from fenlei.compute.threads import parallel_map, thread_count
from fenlei.table.files.dates import DATE_SHAPE
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.limits import LONGEST_CELL
from fenlei.table.files.notes import warn
from fenlei.table.files.numbers import COMMA, POINT, WHOLE
from fenlei.table.files.readings import (
    STRING_FORMATS,
    Column,
    Reading,
    convention_of,
    declared_format,
    is_date_format,
    is_number_format,
    unit_of,
)

_MARKS = {POINT, COMMA}


@dataclasses.dataclass
class Cells:
    """A file's table, with its columns named but not yet typed."""

    frame: pl.DataFrame
    usual_mark: str | None = POINT  # the decimal mark that this sort of file has, unless it shows another
    declares_types: bool = False  # whether a string is known to be no more than a string
    float_mark: str = POINT  # of the columns that are floats already


def type_columns(cells: Cells, expectations: Expectations) -> FileFrame:
    names = cells.frame.columns
    expected, overrides = expectations.formats(names), expectations.overrides(names)

    # Polars would take a name such as * or ^a$ for a pattern.
    columns = {series.name: series.alias("cells") for series in cells.frame}

    def offer(name: str) -> list[Reading]:
        if columns[name].dtype == pl.String and (columns[name].str.len_bytes() > LONGEST_CELL).any():
            raise ValueError(f"column {name!r} has a cell of more than {LONGEST_CELL:,} bytes, which is the limit")
        return _offers(columns[name], expected[name], name in overrides, cells)

    offers = dict(zip(names, parallel_map(offer, names, thread_count(None)), strict=True))
    settled = {name: found[0].convention for name, found in offers.items() if len(found) == 1}
    shown = set(settled.values())
    # A file that was saved again in another country has changed its decimal mark in every column.
    has_changed = any({mark, convention_of(expected[name])} == _MARKS for name, mark in settled.items())
    last_resorts = [{convention_of(spelling) for spelling in expected.values()}, {cells.usual_mark or ""}]
    chosen = {}
    for name, series in columns.items():
        found = offers[name]
        stored = set() if has_changed else {convention_of(expected[name])}
        reading = _choose(found, [stored, shown, *([] if shown & _MARKS else last_resorts)])
        if reading is None and expectations.model is not None and name not in expectations.stored:
            reading = Reading("verbatim", series)  # the model does not need this column
        if reading is None:
            raise _ambiguity(name, series, found)
        _check(name, series, reading, expected[name], name in overrides)
        chosen[name] = reading
    frame = pl.DataFrame({name: reading.values for name, reading in chosen.items()})
    return FileFrame.of(frame, {name: reading.format for name, reading in chosen.items()})


def _offers(series: pl.Series, expected: str | None, is_override: bool, cells: Cells) -> list[Reading]:
    if series.dtype != pl.String:
        if not is_override or (expected == "label" and series.dtype != pl.Categorical):
            if series.dtype.is_float():
                return [Reading(cells.float_mark, series.fill_nan(None))]
            return [Reading(declared_format(series.dtype), series)]
        series = series.cast(pl.String)
    if cells.declares_types and (expected is None or (expected in STRING_FORMATS and not is_override)):
        return [Reading("string", series)]
    column = Column(series)
    if is_override and expected and convention_of(expected) != WHOLE:
        return [column.read(expected)]
    found = column.readings(expected)
    if expected and is_date_format(expected) and found[0].format != expected:
        stored = column.read(expected)
        # One mistyped date must not swap day and month in all the others.
        if any((stored.values.cast(pl.String) != other.values.cast(pl.String)).any() for other in found):
            return [stored]
    return found


def _choose(readings: list[Reading], preferences: list[set[str]]) -> Reading | None:
    if len(readings) == 1:
        return readings[0]
    for conventions in preferences:
        if len(preferred := [reading for reading in readings if reading.convention in conventions]) == 1:
            return preferred[0]
    return None


def _option(name: str, spelling: str) -> str:
    return f"--format {f'{name}={spelling}'!r}"


def _ambiguity(name: str, series: pl.Series, readings: list[Reading]) -> ValueError:
    first, second = readings[:2]
    row = (first.values != second.values).arg_max() or 0
    return ValueError(
        f"column {name!r} is ambiguous: {series[row]!r} in row {row + 1} may be {first.values[row]} or "
        f"{second.values[row]}; say which with {_option(name, first.format)} or "
        f"{_option(name, second.format)}"
    )


def _check(name: str, series: pl.Series, reading: Reading, expected: str | None, is_override: bool) -> None:
    """Refuse a reading that may be wrong, and warn of one that loses cells or departs from training."""
    spelling = reading.format
    if len(reading.strays):
        stray = reading.strays[0]
        row = series.cast(pl.String).index_of(stray) or 0
        kind = "number" if is_number_format(spelling) else "date" if is_date_format(spelling) else "boolean"
        problem = f"column {name!r} holds {stray!r} in row {row + 1}, which is not a {kind} in its format ({spelling})"
        is_other_format = reading.mixes_marks or (kind == "date" and _has_other_dates(reading))
        if (is_other_format or not reading.has_few_strays) and not (is_override and reading.values.count()):
            raise ValueError(f"{problem}; correct the file, or give the format with {_option(name, 'FORMAT')}")
        warn(f"{problem}; {len(reading.strays):,} such cell(s) read as missing", name)
    if expected and not is_override and series.dtype == pl.String and reading.values.count():
        units = [unit_of(expected), unit_of(spelling)]
        if units[0] != units[1] and units[1] == "%":
            raise ValueError(f"column {name!r} holds percentages, which it did not in training")
        if units[0] != units[1] or (is_date_format(expected) and spelling != expected):
            warn(f"column {name!r} is read as {spelling}, but in training it was {expected}", name)


def _has_other_dates(reading: Reading) -> bool:
    """Whether a stray is a real date in another format, unlike 0000-00-00."""
    shaped = reading.strays.filter(reading.strays.str.contains(DATE_SHAPE))
    return bool(len(shaped)) and any(is_date_format(other.format) for other in Column(shaped).readings(None))
