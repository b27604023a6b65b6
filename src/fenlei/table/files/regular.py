"""A block of regular CSV, which Polars can read straight from its bytes to the same result as irregular.py."""

import dataclasses
import re

import numpy as np
import polars as pl

from fenlei.table.files.expectations import Expectations
from fenlei.table.files.fields import SEPARATORS
from fenlei.table.files.head import Head
from fenlei.table.files.layout import is_blank
from fenlei.table.files.numbers import COMMA, CONVENTIONS, EITHER_MARK, POINT

_CACHED_BYTES = 1 << 18
_MARKS = {POINT: r"\.", COMMA: ","}


@dataclasses.dataclass(frozen=True)
class Floats:
    """The columns that Polars parses as it reads. It fails on any cell that would need more thought."""

    names: frozenset[str] = frozenset()
    mark: str = POINT


def plain_floats(head: Head, expectations: Expectations) -> Floats:
    if any(len(row) != head.width for row in head.rows):
        return Floats()
    expected = expectations.of_columns(head.names)
    free = {
        column.name: cells
        for column, cells in zip(expected, zip(*head.rows, strict=True), strict=True)
        if not column.is_override and column.format in (None, *CONVENTIONS)
    }
    for mark in (POINT,) if head.separator == "," else (POINT, COMMA):
        is_plain = re.compile(rf"(-?[0-9]*{_MARKS[mark]}?[0-9]+([eE][-+]?[0-9]+)?|NaN|nan|NA)?").fullmatch
        proves_mark = re.compile(rf"(?!{EITHER_MARK}).*{_MARKS[mark]}").match
        if names := [
            name for name, cells in free.items() if any(map(proves_mark, cells)) and all(map(is_plain, cells))
        ]:
            return Floats(frozenset(names), mark)
    return Floats()


def read_regular(block: bytes, head: Head, floats: Floats) -> pl.DataFrame | None:
    """None unless each line has all its fields, and the quotes and line ends keep to the rules."""
    if head.separator not in SEPARATORS or head.width == 1:
        return None
    if block.endswith((b"\n\n", b"\n\r\n")):
        block = block.rstrip(b"\r\n")
    values = np.frombuffer(block, np.uint8)
    if b"\r" in block and (values.take(_places(values, "\r") + 1, mode="clip") != ord("\n")).any():
        return None
    quotes = _places(values, '"') if b'"' in block else np.empty(0, np.intp)
    if not _enclose_whole_fields(quotes, values, head.separator):
        return None
    try:
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=head.separator,
            schema={name: pl.Float64 if name in floats.names else pl.String for name in head.names},
            decimal_comma=floats.mark == COMMA,
            null_values=dict.fromkeys(floats.names, "NA") if floats.names and b"NA" in block else None,  # as R writes
        )
    except pl.exceptions.PolarsError, OSError:
        return None
    if floats.mark == COMMA and _has_points_in_floats(block, frame, head):
        return None
    last = frame.to_series(-1).alias("cells")
    if not (last.has_nulls() or (last.dtype == pl.String and (last.str.strip_chars() == "").any())):
        return frame
    # Polars fills up a short line without a word.
    if _separators_outside(quotes, block, head.separator) != frame.height * (head.width - 1):
        return None
    # Whether empty rows at the end of a block count depends on what follows.
    return frame if frame.is_empty() or not is_blank(frame.row(-1)) else None


def _places(values: np.ndarray, character: str) -> np.ndarray:
    return np.flatnonzero(values == ord(character))


def _enclose_whole_fields(quotes: np.ndarray, values: np.ndarray, separator: str) -> bool:
    """Polars drops any other quote, or joins lines at it. At either end of the block, a quote is its own neighbour."""
    is_border = np.isin(np.arange(256), list(f'{separator}"\r\n'.encode()))
    before, after = values.take(quotes[::2] - 1, mode="clip"), values.take(quotes[1::2] + 1, mode="clip")
    return bool(len(quotes) % 2 == 0 and is_border[before].all() and is_border[after].all())


def _separators_outside(quotes: np.ndarray, block: bytes, separator: str) -> int:
    if not len(quotes):
        return count(block, separator)
    places = _places(np.frombuffer(block, np.uint8), separator)
    before = places.searchsorted(quotes)
    return len(places) - int((before[1::2] - before[::2]).sum())


def _has_points_in_floats(block: bytes, frame: pl.DataFrame, head: Head) -> bool:
    """Polars would take the point of 1.200 for a decimal mark as well, so each point must turn up in a string."""
    points = count(block, ".")
    strings = [at for at, dtype in enumerate(frame.dtypes) if dtype == pl.String]
    for at in sorted(strings, key=lambda at: not any("." in row[at] for row in head.rows)):
        if points:
            points -= int(frame.to_series(at).alias("cells").str.count_matches(".", literal=True).sum())
    return points > 0


def count(data: bytes, character: str) -> int:
    """Ten times as fast as `bytes.count`."""
    values = np.frombuffer(data, np.uint8)
    parts = (values[start : start + _CACHED_BYTES] for start in range(0, len(values), _CACHED_BYTES))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)
