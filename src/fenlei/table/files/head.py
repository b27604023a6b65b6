"""What the first lines of a delimited file say about it."""

import collections
import dataclasses
import itertools
import re
from typing import IO

from fenlei.table.files.content import text_of
from fenlei.table.files.expectations import Expectations, plain_name
from fenlei.table.files.fields import NO_SEPARATOR, SEPARATORS, SPACES, records
from fenlei.table.files.layout import HEAD_ROWS, Row, filled, find_layout, name_columns
from fenlei.table.files.limits import check_shape

_FEWEST_CHARACTERS = 1 << 20  # a row may take many lines
_FEWEST_LINES = 20


@dataclasses.dataclass
class Head:
    separator: str
    names: list[str]
    unnamed: list[str]
    header: Row  # as it is written; empty if there is none
    rows: list[Row]  # the first rows of data
    first_line: int  # how many lines come before those,
    first_byte: int  # and how many bytes

    @property
    def width(self) -> int:
        return len(self.names)


def read_head(file: IO[bytes], expectations: Expectations) -> Head:
    with text_of(file, "utf-8") as text:
        marked = text.readlines(_FEWEST_CHARACTERS)
        marked += itertools.islice(text, max(_FEWEST_LINES - len(marked), 0))
    lines = [marked[0].removeprefix("\ufeff"), *marked[1:]]
    separator = _choose_separator(lines, expectations)
    starts, rows = zip(*_first_rows(lines, separator), strict=True)
    check_shape(0, max(map(len, rows)), 0)
    head: list[Row] = [[cell.strip() for cell in row] for row in rows]
    if lines[0].lstrip('"').startswith("sep="):
        head[0] = []
    layout = find_layout(head, expectations)
    if not (body := [row for row in head[layout.first_row :] if filled(row)]):
        raise ValueError("it has no rows of data")
    width = collections.Counter(map(len, body)).most_common(1)[0][0]
    if layout.header is not None:
        is_one_short = all(len(row) == len(layout.header) + 1 for row in body) and any(row[-1] for row in body)
        if is_one_short and 1 < len({row[0] for row in body}) == len(body):
            layout.header = ["", *layout.header]  # R writes no name above its row names
        width = max(position for position, cell in enumerate(layout.header, 1) if cell or position <= width)
        layout.header = layout.header[:width]
    elif expectations.fits_by_position(width - 1) and not expectations.fits_by_position(width):
        width -= not any(row[-1] for row in body)  # a separator at the end of each line
    first_line = starts[layout.first_row]
    first_byte = len("".join(marked[:first_line]).encode()) if first_line else 3 * (marked[0] != lines[0])
    return Head(
        separator, *name_columns(layout, width, expectations), layout.header or [], body, first_line, first_byte
    )


def _first_rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    return [(start, row or []) for start, row in itertools.islice(records(lines, separator), HEAD_ROWS)]


def _choose_separator(lines: list[str], expectations: Expectations) -> str:
    """The one that gives most rows the same number of fields."""
    if declared := re.fullmatch(r'"?sep=([^\w"\r\n])"?\s*', lines[0]):
        return declared[1]
    has_one_column = expectations.schema and expectations.schema.width == 1
    if has_one_column and plain_name(lines[0].strip().strip('"')) in expectations.known_names:
        return NO_SEPARATOR

    def agreement(separator: str) -> float:
        try:
            widths = [len(row) for _, row in _first_rows(lines, separator) if "".join(row).strip()]
        except ValueError:
            return 0
        counts = collections.Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / max(len(widths), 1)

    shares = {separator: agreement(separator) for separator in SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    spaced = agreement(SPACES) if shares[best] < 0.9 else 0
    if spaced > max(shares[best], 0.6) and (shares[best] < 0.5 or spaced == 1):
        return SPACES
    return best if shares[best] > 0.3 else NO_SEPARATOR
