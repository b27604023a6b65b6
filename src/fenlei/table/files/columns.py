"""Deciding each column's format: from its own cells, else from the model, else from the file's other columns."""

from collections.abc import Sequence

import polars as pl

from fenlei.compute.threads import parallel_map, thread_count
from fenlei.table.files.cells import Cells, Content
from fenlei.table.files.expectations import Expectations, Expected
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.limits import LONGEST_CELL
from fenlei.table.files.notes import format_option
from fenlei.table.files.numbers import COMMA, POINT, WHOLE, without_nan
from fenlei.table.files.readings import STRING_FORMATS, Column, Reading, convention_of, declared_format, is_date_format
from fenlei.table.files.tallies import Tally

_MARKS = {POINT, COMMA}


def type_columns(cells: Cells, expectations: Expectations) -> FileFrame:
    if cells.frame.is_empty():
        raise ValueError("it has no rows of data")
    expected, columns = expectations.of_columns(cells.frame.columns), cells.columns()
    readings = choose_readings(columns, expected, cells, cells)
    for series, column, reading in zip(columns, expected, readings, strict=True):
        if column.is_needed:
            Tally(column).add(series, reading).check()
    return as_frame(expected, readings)


def as_frame(expected: Sequence[Expected], readings: Sequence[Reading]) -> FileFrame:
    named = {column.name: reading for column, reading in zip(expected, readings, strict=True)}
    frame = pl.DataFrame({name: reading.values for name, reading in named.items()})
    return FileFrame.of(frame, {name: reading.format for name, reading in named.items()})


def choose_readings(
    columns: Sequence[pl.Series], expected: Sequence[Expected], cells: Cells, content: Content
) -> list[Reading]:
    """`cells` says what sort of file the columns are from, and `content` is that file."""
    offers = parallel_map(lambda at: _offers(columns[at], expected[at], cells), range(len(columns)), thread_count(None))
    settled = [
        (found[0].convention, convention_of(column.format))
        for column, found in zip(expected, offers, strict=True)
        if len(found) == 1
    ]
    shown = {convention for convention, _ in settled}
    # A file that was saved again in another country has changed its decimal mark in every column.
    has_changed = any(set(pair) == _MARKS for pair in settled)
    last_resorts = [{convention_of(column.format) for column in expected}, {cells.usual_mark or ""}]
    chosen = []
    for series, column, found in zip(columns, expected, offers, strict=True):
        stored = {convention_of(column.format)} - (_MARKS if has_changed else set())
        reading = _choose(found, [stored, shown, *([] if shown & _MARKS else last_resorts)])
        if not column.is_needed and (reading is None or len(reading.strays)):
            reading = Reading("verbatim", series)
        if reading is None:
            raise _ambiguity(column.name, series, found, content)
        chosen.append(reading)
    return chosen


def declared_reading(series: pl.Series, column: Expected, cells: Cells) -> Reading | None:
    """The column as the file itself has typed it; None if its cells must be read as strings."""
    if series.dtype == pl.String:
        if series.estimated_size() > LONGEST_CELL and (series.str.len_bytes() > LONGEST_CELL).any():
            raise ValueError(f"column {column.name!r} has a cell of more than {LONGEST_CELL:,} bytes, the limit")
        stays = column.format is None or (column.format in STRING_FORMATS and not column.is_override)
        is_declared = cells.declares_types or (cells.declares_unused and not column.is_needed)
        return Reading("string", series) if is_declared and stays else None
    if column.is_override and (column.format != "label" or series.dtype == pl.Categorical):
        return None
    if series.dtype.is_float():
        return Reading(cells.float_mark, without_nan(series))
    return Reading(declared_format(series.dtype), series)


def _offers(series: pl.Series, expected: Expected, cells: Cells) -> list[Reading]:
    if declared := declared_reading(series, expected, cells):
        return [declared]
    column = Column(series.cast(pl.String))
    spelling = expected.format or ("string" if expected.name in cells.list_columns else None)
    if expected.is_override and spelling and convention_of(spelling) != WHOLE:
        return [column.read(spelling)]
    found = column.readings(spelling)
    if spelling and is_date_format(spelling) and found[0].format != spelling:
        stored = column.read(spelling)
        # One mistyped date must not swap day and month in all the others.
        if any((stored.values.cast(pl.String) != other.values.cast(pl.String)).any() for other in found):
            return [stored]
    if expected.name in cells.point_columns:
        return [reading for reading in found if reading.convention == POINT] or found
    return found


def _choose(readings: list[Reading], preferences: list[set[str]]) -> Reading | None:
    if len(readings) == 1:
        return readings[0]
    for conventions in preferences:
        if len(preferred := [reading for reading in readings if reading.convention in conventions]) == 1:
            return preferred[0]
    return None


def _ambiguity(name: str, series: pl.Series, readings: list[Reading], content: Content) -> ValueError:
    first, second = readings[:2]
    at = (first.values != second.values).arg_max() or 0
    cell, row = str(series[at]).strip(), 1
    for batch in content.batches():
        place = batch.frame[name].alias("cells").cast(pl.String).str.strip_chars().index_of(cell)
        row += batch.frame.height if place is None else place
        if place is not None:
            break
    return ValueError(
        f"column {name!r} is ambiguous: {cell!r} in row {row} may be {first.values[at]} or {second.values[at]}; "
        f"say which with {format_option(name, first.format)} or {format_option(name, second.format)}"
    )
