"""CSV and its relatives, a block at a time. Polars reads each regular block, and any other is read line by line."""

import io
import os
from collections.abc import Iterator
from typing import IO

import polars as pl

from fenlei.table.files.cells import Cells, Content
from fenlei.table.files.content import size_of, text_of
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.fields import SPACES
from fenlei.table.files.head import read_head
from fenlei.table.files.irregular import LineReader
from fenlei.table.files.layout import without_empty_columns, without_repeated_headers, without_totals
from fenlei.table.files.limits import LONGEST_CELL, check_shape
from fenlei.table.files.numbers import POINT
from fenlei.table.files.regular import Floats, count, plain_floats, read_regular

BLOCK_BYTES = 1 << 24
_USUAL_LINE = 1 << 16  # bytes, at most
_MOST_LINES_IN_QUOTES = 1000  # a block that still ends in quotes after these is read line by line
_LONGEST_OPEN_ROW = 4 * LONGEST_CELL


class _NotPlainError(Exception):
    """A block does not let Polars parse the floats."""


class Delimited(Content):
    def __init__(self, file: IO[bytes], expectations: Expectations) -> None:
        self._file, self._expectations = file, expectations
        self._head = read_head(file, expectations)
        self._usual_mark = POINT if self._head.separator in (",", SPACES) else None

    def whole(self) -> Cells:
        try:
            return self._whole(plain_floats(self._head, self._expectations))
        except _NotPlainError:
            return self._whole(Floats())

    def _whole(self, floats: Floats) -> Cells:
        frame = pl.concat(list(self._frames(floats)) or [pl.DataFrame(schema=self._head.names)])
        return Cells(without_empty_columns(frame, self._head.unnamed), self._usual_mark, float_mark=floats.mark)

    def batches(self) -> Iterator[Cells]:
        return (Cells(frame, self._usual_mark) for frame in self._frames(Floats()))

    def _frames(self, floats: Floats) -> Iterator[pl.DataFrame]:
        return without_totals(without_repeated_headers(self._blocks(floats), self._head.header))

    def _blocks(self, floats: Floats) -> Iterator[pl.DataFrame]:
        head, size = self._head, size_of(self._file)
        reader = LineReader(head)
        self._file.seek(head.first_byte)
        while block := reader.unfinished.encode() + _next_block(self._file):
            line_count = count(block, "\n")
            check_shape(reader.lines_read + (line_count or count(block, "\r")), head.width, size)
            if not reader.unfinished and (frame := read_regular(block, head, floats)) is not None:
                if frame.height:
                    yield from (empty.cast(frame.schema) for empty in reader.waiting_rows())
                    yield frame
                reader.lines_read += line_count + (not block.endswith(b"\n"))
            elif floats.names:
                raise _NotPlainError
            else:
                with text_of(io.BytesIO(block), "utf-8") as text:
                    lines = text.readlines()
                yield from reader.read(lines, self._file.tell() < size and len(reader.unfinished) < _LONGEST_OPEN_ROW)
        yield from reader.finish()


def _next_block(file: IO[bytes]) -> bytes:
    """Whole lines; and whole rows, if the quotes keep to the rules."""
    start = file.tell()
    file.seek(BLOCK_BYTES, os.SEEK_CUR)
    overhang = file.readline(_USUAL_LINE)  # measured first, since adding it to the block would copy the block
    file.seek(start)
    block = file.read(BLOCK_BYTES + overhang.find(b"\n") + 1)
    if b"\n" not in block and (end := block.rfind(b"\r", 0, -1) + 1):
        file.seek(end - len(block), os.SEEK_CUR)
        return block[:end]
    parts = [block if block.endswith(b"\n") else block + file.readline()]
    quotes = count(parts[0], '"') if b'"' in parts[0] else 0
    while quotes % 2 and len(parts) < _MOST_LINES_IN_QUOTES:
        parts.append(file.readline())
        quotes += parts[-1].count(b'"')
    return b"".join(parts)
