"""CSV and its relatives, line by line. regular.py is the fast way for files that keep to the rules."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator

import polars as pl

from fenlei.table.files.columns import Cells
from fenlei.table.files.expectations import Expectations, plain_name
from fenlei.table.files.layout import HEAD_ROWS, Layout, Row, filled, find_layout, name_columns, trim
from fenlei.table.files.limits import LONGEST_CELL, check_shape
from fenlei.table.files.notes import warn
from fenlei.table.files.numbers import POINT

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
_SPACES = " "
_NONE = "\x1f"  # for a file of one column
_BATCH_CELLS = 1 << 20
_MOST_NOTES_BELOW = 10
_MOST_MISFITS = 0.02  # as a share of the lines


def _split(line: str, separator: str) -> list[str]:
    """One line whose quotes break the rules. A quote counts only where a pair of them encloses a whole field."""
    mark = re.escape(separator)
    field = re.compile(rf' *"((?:[^"]|"")*+)" *(?:{mark}|$)|([^{mark}]*)(?:{mark}|$)')
    line = line.rstrip("\r\n") + separator
    return [found[2] if found[1] is None else found[1].replace('""', '"') for found in field.finditer(line) if found[0]]


def _records(lines: list[str], separator: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the position of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    while start < len(lines):
        first = start
        rest: Iterator[str] = map(lines.__getitem__, range(start, len(lines)))
        if separator == _SPACES:
            rest = (line.replace("\t", " ").strip() for line in rest)
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield start, row
                start = first + reader.line_num
        except csv.Error:
            yield start, _split(lines[start], separator)
            start += 1


def _choose_separator(lines: list[str], expectations: Expectations) -> str:
    """The one that gives most rows the same number of fields."""
    if declared := re.fullmatch(r'"?sep=([^\w"\r\n])"?\s*', lines[0]):
        return declared[1]

    def agreement(separator: str) -> float:
        widths = [
            len(row) for _, row in itertools.islice(_records(lines, separator), HEAD_ROWS) if "".join(row).strip()
        ]
        counts = collections.Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / max(len(widths), 1)

    shares = {separator: agreement(separator) for separator in SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if (
        expectations.schema
        and expectations.schema.width == 1
        and plain_name(lines[0].strip().strip('"')) in expectations.known_names
    ):
        return _NONE
    spaced = agreement(_SPACES) if shares[best] < 0.9 else 0
    if spaced > max(shares[best], 0.6) and (shares[best] < 0.5 or spaced == 1):
        return _SPACES
    return best if shares[best] > 0.3 else _NONE


@dataclasses.dataclass
class Head:
    """What a file's first lines say about it."""

    separator: str
    layout: Layout
    rows: list[Row]  # of data
    first_line: int
    width: int

    @classmethod
    def read(cls, lines: list[str], expectations: Expectations) -> Head:
        if not lines:
            raise ValueError("it is empty")
        separator = _choose_separator(lines, expectations)
        records = list(itertools.islice(_records(lines, separator), HEAD_ROWS))
        check_shape(0, max(len(row) for _, row in records), 0)
        rows: list[Row] = [[cell.strip() for cell in row] for _, row in records]
        if lines[0].lstrip('"').startswith("sep="):
            rows[0] = []
        layout = find_layout(rows, expectations)
        if not (body := [row for row in rows[layout.first_row :] if filled(row)]):
            raise ValueError("it has no rows of data")
        width = collections.Counter(map(len, body)).most_common(1)[0][0]
        if layout.header is not None:
            is_one_short = all(len(row) == len(layout.header) + 1 for row in body) and any(row[-1] for row in body)
            if is_one_short and 1 < len({row[0] for row in body}) == len(body):
                layout.header = ["", *layout.header]  # R writes no name above its row names
            width = max(position for position, cell in enumerate(layout.header, 1) if cell or position <= width)
            layout.header = layout.header[:width]
        return cls(separator, layout, body, records[layout.first_row][0], width)

    def cells(self, frame: pl.DataFrame, unnamed: list[str]) -> Cells:
        return Cells(trim(frame, unnamed), POINT if self.separator in (",", _SPACES) else None)


def read_delimited(text: str, expectations: Expectations) -> Cells:
    lines = io.StringIO(text, newline="").readlines()
    head = Head.read(lines, expectations)
    names, unnamed = name_columns(head.layout, head.width, expectations)
    check_shape(len(lines), head.width, len(text))
    schema = dict.fromkeys(names, pl.String)
    batches = itertools.batched(_full_rows(lines, head), _BATCH_CELLS // head.width + 1, strict=False)
    frames = [pl.DataFrame(dict(zip(names, zip(*batch, strict=True), strict=True)), schema) for batch in batches]
    return head.cells(pl.concat([pl.DataFrame(schema=schema), *frames]), unnamed)


def _full_rows(lines: list[str], head: Head) -> Iterator[list[str]]:
    """The rows of data. One with too few or too many fields keeps its place, but none of its cells can be trusted."""
    last = next(line for line in reversed(range(len(lines))) if lines[line].strip())
    misfits: list[tuple[int, int]] = []  # their lines, and how many fields they have
    waiting = 0  # misfits since the last whole row
    for line, row in _records(lines, head.separator, head.first_line):
        if not any(map(str.strip, row)):
            if head.width == 1 and line <= last:
                yield [""]
        elif len(row) < head.width or any(map(str.strip, row[head.width :])):
            misfits.append((line, len(row)))
            waiting += 1
        else:
            yield from [[""] * head.width] * waiting
            yield row[: head.width]
            waiting = 0
    while waiting and misfits[-1][1] == 1 and last - misfits[-1][0] < _MOST_NOTES_BELOW:
        line, waiting = misfits.pop()[0], waiting - 1
        warn(f"line {line + 1} ({lines[line].strip()[:60]!r}) is below the table and is left out")
    if misfits:
        line, count = misfits[0]
        problem = f"line {line + 1} has {count} field(s) where the table has {head.width}"
        if len(misfits) > _MOST_MISFITS * (last + 1 - head.first_line):
            raise ValueError(f"{problem}: {lines[line].strip()[:60]!r}")
        warn(f"{problem}; {len(misfits):,} such line(s) read as wholly missing")
        yield from [[""] * head.width] * waiting
