"""A regular CSV file, which Polars can read straight from its bytes to the same result as delimited.py."""

import dataclasses
import io
import itertools
import re

import numpy as np
import polars as pl

from fenlei.table.files.columns import Cells
from fenlei.table.files.delimited import SEPARATORS, Head
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.layout import HEAD_ROWS, name_columns
from fenlei.table.files.limits import check_shape
from fenlei.table.files.numbers import COMMA, CONVENTIONS, POINT

_CACHED_BYTES = 1 << 18
_IRREGULAR = re.compile('[\0\x1b\ufffd]|\r[^\n]|[,;|\t] +"')
_MARKS = {POINT: r"\.", COMMA: ","}


def read_regular(data: bytes, expectations: Expectations) -> Cells | None:
    """None unless the file is UTF-8, with as many fields in each line as in the others, and quotes by the rules."""
    lines = [line.decode("utf-8-sig", "replace") for line in itertools.islice(io.BytesIO(data), 2 * HEAD_ROWS)]
    if _IRREGULAR.search("".join(lines)):
        return None
    head = Head.read(lines, expectations)
    if head.separator not in SEPARATORS or any(len(row) != head.width for row in head.rows):
        return None
    names, unnamed = name_columns(head.layout, head.width, expectations)
    if head.width > 100:  # Polars fills a short line with nulls, however many that takes
        check_shape(_count(data, "\n"), head.width, len(data))
    mark = POINT
    if not (floats := _plain_floats(head, names, expectations, mark)) and head.separator != ",":
        floats = _plain_floats(head, names, expectations, mark := COMMA)
    frame = _read(data, head, names, floats, mark) if floats else None
    if frame is None:
        frame = _read(data, head, names, set(), POINT)
    if frame is None or not _keeps_the_rules(data, head, frame):
        return None
    if frame.to_series(-1).has_nulls():
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    return dataclasses.replace(head.cells(frame, unnamed), float_mark=mark)


def _plain_floats(head: Head, names: list[str], expectations: Expectations, mark: str) -> set[str]:
    """The columns that Polars may parse as it reads. It fails on any cell that would need more thought."""
    is_plain = re.compile(rf"(-?[0-9]*{_MARKS[mark]}?[0-9]+([eE][-+]?[0-9]+)?)?").fullmatch
    proves_mark = re.compile(rf"(?!-?[1-9][0-9]{{0,2}}.[0-9]{{3}}$).*{_MARKS[mark]}").match  # unlike 16.100
    expected, overrides = expectations.formats(names), expectations.overrides(names)
    return {
        name
        for name, cells in zip(names, zip(*head.rows, strict=True), strict=True)
        if name not in overrides and expected[name] in (None, *CONVENTIONS)
        if any(map(proves_mark, cells)) and all(map(is_plain, cells))
    }


def _read(data: bytes, head: Head, names: list[str], floats: set[str], mark: str) -> pl.DataFrame | None:
    schema = {name: pl.Float64 if name in floats else pl.String for name in names}
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=head.separator,
            skip_lines=head.first_line,
            schema=schema,
            decimal_comma=mark == COMMA,
        )
    except pl.exceptions.PolarsError:
        return None
    if mark == POINT:
        return frame
    # Polars would take the point of 1.200 for a decimal mark as well, so each point must turn up in a string.
    points = _count(data, ".") - sum(line.count(b".") for line in itertools.islice(io.BytesIO(data), head.first_line))
    strings = [at for at, name in enumerate(names) if name not in floats]
    for at in sorted(strings, key=lambda at: not any("." in row[at] for row in head.rows)):
        if points:
            points -= int(frame.to_series(at).alias("cells").str.count_matches(".", literal=True).sum())
    return None if points else frame


def _keeps_the_rules(data: bytes, head: Head, frame: pl.DataFrame) -> bool:
    """Polars drops a quote in the middle of a quoted field, and fills up a short line, without a word."""
    line, separator = pl.first(), pl.escape_regex(head.separator)
    lines = pl.scan_lines(data).slice(head.first_line)
    if b'"' in data and lines.select(line.str.contains(f'[^"{separator}]"[^"{separator}]').any()).collect().item():
        return False
    if not (open_ended := frame.to_series(-1).null_count()):
        return True
    return lines.select((line.str.ends_with(head.separator) | (line == "")).sum()).collect().item() == open_ended


def _count(data: bytes, character: str) -> int:
    """Ten times as fast as `bytes.count`."""
    values = np.frombuffer(data, np.uint8)
    parts = (values[start : start + _CACHED_BYTES] for start in range(0, len(values), _CACHED_BYTES))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)
