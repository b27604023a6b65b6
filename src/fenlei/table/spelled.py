"""Numbers and dates that a frame holds as strings, such as `$1,200.50`, read by the same rules as a file's."""

import contextlib
import re

lazy import polars as pl

from fenlei.table.cells import Kind, to_number
from fenlei.table.files.notes import warn
from fenlei.table.series import as_numbers
from fenlei.table.sources import require_polars_threads
lazy from fenlei.table.files.numbers import POINT, WHOLE
lazy from fenlei.table.files.readings import Column, convention_of, is_date_format, is_number_format, unit_of

_FEW_LEVELS = 10  # which lose nothing as a category
_GLANCE = 50
_AS_PYTHON_SPELLS = ("number", "decimal-point", "%Y-%m-%d")
_CODE = re.compile(r"-?\d+(\.0)?|nan|None|<NA>")  # what `astype(str)` makes of whole numbers, to mark them as codes
_MAY_BE_SPELLED = re.compile(r"(?=.*\d).{,40}")


def find_spelling(cells: list[str], name: str) -> tuple[str, Kind] | None:
    """The format that reads all of a column's distinct cells, and the kind that they then have."""
    some = cells[:: len(cells) // _GLANCE + 1]
    if len(cells) <= _FEW_LEVELS or 2 * sum(bool(_MAY_BE_SPELLED.fullmatch(cell)) for cell in some) <= len(some):
        return None
    if all(map(_CODE.fullmatch, cells)):
        return None
    require_polars_threads()
    readings = Column(pl.Series("cells", sorted(cells), pl.String)).readings(None)
    first, *others = [reading for reading in readings if reading.convention == POINT] or readings
    if not (is_number_format(first.format) or is_date_format(first.format)):
        return None
    if others or len(first.strays):
        doubt = f"they may be {first.format} or {others[0].format}" if others else f"{first.strays[0]!r} is none"
        kind = "numbers" if is_number_format(first.format) else "dates"
        warn(f"column {name!r} seems to hold {kind}, but {doubt}, so they stay strings: convert the column", name)
        return None
    return first.format, Kind.DATE if first.values.dtype in (pl.Date, pl.Datetime) else Kind.NUMBER


def read_spelled(cells: list[object], spelling: str, kind: int) -> dict[object, float]:
    """The number for each string among the cells that is in the format, or that marks a missing cell."""
    if not (strings := [cell for cell in cells if isinstance(cell, str)]):
        return {}
    if len(strings) == 1 and spelling in _AS_PYTHON_SPELLS:  # one row need not wait for Polars
        with contextlib.suppress(ValueError):
            return {strings[0]: to_number(strings[0], kind)}
    require_polars_threads()
    if convention_of(spelling) == WHOLE:  # training showed no decimal mark, and a frame's is the point
        spelling = f"{POINT} {unit_of(spelling)}".strip()
    reading = Column(pl.Series("cells", strings, pl.String)).read(spelling)
    values, strays = reading.values, set(reading.strays)
    numbers = as_numbers(values.cast(pl.Duration("ns")) if values.dtype == pl.Time else values).tolist()
    return {cell: number for cell, number in zip(strings, numbers, strict=True) if cell not in strays}
