"""Delimited text, line by line, whatever rules it breaks."""

import collections
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from fenlei.table.files.fields import records
from fenlei.table.files.head import Head
from fenlei.table.files.notes import warn

_BATCH_CELLS = 1 << 18
_MOST_NOTES_BELOW = 10
_MOST_MISFITS = 0.02  # as a share of the lines


class _Misfit(NamedTuple):
    line: int  # counted from 1
    fields: int
    text: str


class LineReader:
    """A line with too few or too many fields keeps its place as a row, but none of its cells can be trusted."""

    def __init__(self, head: Head) -> None:
        self.head = head
        self.lines_read = head.first_line
        self.unfinished = ""  # a row whose quotes were still open at the end of the last block
        self._waiting = 0  # empty rows that count only if a whole row follows, or they prove to be no notes
        self._blank = 0  # rows of nothing but separators, which count only if a whole row follows
        self._misfit_count = 0
        self._first_misfit: _Misfit | None = None
        self._last_misfits: collections.deque[_Misfit] = collections.deque(maxlen=_MOST_NOTES_BELOW)

    def read(self, lines: list[str], may_go_on: bool) -> Iterator[pl.DataFrame]:
        names = self.head.names
        for rows in itertools.batched(self._rows(lines, may_go_on), _BATCH_CELLS // len(names) + 1, strict=False):
            yield pl.DataFrame(dict(zip(names, zip(*rows, strict=True), strict=True)), dict.fromkeys(names, pl.String))

    def _rows(self, lines: list[str], may_go_on: bool) -> Iterator[list[str]]:
        width, end = self.head.width, len(lines)
        for line, row in records(lines, self.head.separator, may_go_on):
            if row is None:
                end = line
            elif not any(map(str.strip, row)):
                self._waiting += width == 1
                self._blank += 1 < width <= len(row)
            elif len(row) < width or any(map(str.strip, row[width:])):
                self._last_misfits.append(_Misfit(self.lines_read + line + 1, len(row), lines[line].strip()[:60]))
                self._first_misfit = self._first_misfit or self._last_misfits[-1]
                self._misfit_count += 1
                self._waiting += 1
            else:
                if self._waiting or self._blank:
                    yield from itertools.repeat([""] * width, self._release())
                yield row[:width]
        self.unfinished = "".join(lines[end:])
        self.lines_read += end

    def _release(self) -> int:
        waiting, self._waiting, self._blank = self._waiting + self._blank, 0, 0
        self._last_misfits.clear()
        return waiting

    def waiting_rows(self) -> Iterator[pl.DataFrame]:
        if count := self._release():
            yield pl.DataFrame(schema=dict.fromkeys(self.head.names, pl.String)).clear(count)

    def finish(self) -> Iterator[pl.DataFrame]:
        notes = list(itertools.takewhile(lambda misfit: misfit.fields == 1, reversed(self._last_misfits)))
        for note in reversed(notes):
            warn(f"line {note.line} ({note.text!r}) is below the table and is left out")
        self._waiting, self._blank = self._waiting - len(notes) if self._last_misfits else 0, 0
        if (first := self._first_misfit) and (count := self._misfit_count - len(notes)):
            problem = f"line {first.line} has {first.fields} field(s) where the table has {self.head.width}"
            if count > _MOST_MISFITS * (self.lines_read - self.head.first_line):
                raise ValueError(f"{problem}: {first.text!r}")
            warn(f"{problem}; {count:,} such line(s) read as wholly missing")
        yield from self.waiting_rows()
