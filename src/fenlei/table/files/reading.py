"""`read_table`: any file that holds a table, as a typed frame."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from fenlei.table.files import arff, json_lines, libsvm
from fenlei.table.files.batches import type_batches
from fenlei.table.files.cells import Content
from fenlei.table.files.columns import type_columns
from fenlei.table.files.content import as_utf8, from_start, open_content, text_of
from fenlei.table.files.delimited import Delimited
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.labels import with_one_spelling
from fenlei.table.files.parquet import Parquet, parquet_files
from fenlei.table.files.readings import check_format
from fenlei.table.sources import require_polars_threads
lazy from fenlei.table.files.sheets import read_sheet

_SIGNED_TEXTS = (
    (arff.SIGNATURE, arff.read_arff),
    (json_lines.SIGNATURE, json_lines.read_json_lines),
    (libsvm.SIGNATURE, libsvm.read_libsvm),
)
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)[\s>]", re.IGNORECASE)  # as web programs export an ".xls"
_SIGNATURE_BYTES = 1 << 18


def read_table(
    path: str | os.PathLike[str],
    like: Any = None,
    *,
    formats: Mapping[str, str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    unused: Sequence[str] = (),
) -> FileFrame:
    """Read CSV, TSV, xlsx, Parquet, JSON Lines, ARFF or LIBSVM, compressed or not, as a Polars frame.

    `path` may also be a folder of Parquet files, or `-` for standard input.
    Each column's format is decided from all its cells. A model fitted on the frame stores those formats, and `like`
    reads a later file by them. `formats` overrides both, as in `{"joined": "%d/%m/%Y", "zip": "category"}`.
    A column among `unused` is never a reason to refuse the file.
    """
    with _opened(path, like, formats, sheet, encoding, header, unused) as (content, expectations):
        frame = type_columns(content.whole(), expectations)
    for at, (name, spelling) in enumerate(frame.column_formats.items()):
        if spelling == "label":
            frame.replace_column(at, with_one_spelling(frame.to_series(at), name))
    return frame


def read_batches(path: str | os.PathLike[str], like: Any, **options: Any) -> Iterator[FileFrame]:
    """The model's columns as `read_table` gives them, and the others as they are written, some rows at a time."""
    with _opened(path, like, **options) as (content, expectations):
        yield from type_batches(content, expectations)


@contextlib.contextmanager
def _opened(
    path: str | os.PathLike[str],
    like: Any,
    formats: Mapping[str, str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    unused: Sequence[str] = (),
) -> Iterator[tuple[Content, Expectations]]:
    require_polars_threads()
    if like is not None and not hasattr(like, "schema_"):
        raise ValueError(f"like must be one of fenlei's models, fitted, not this {type(like).__name__}")
    given = {str(column): spelling for column, spelling in (formats or {}).items()}
    expectations = Expectations(like, given, header, unused)
    for spelling in expectations.given.values():
        check_format(spelling)
    parts = parquet_files(Path(path)) if str(path) != "-" and Path(path).is_dir() else []
    try:
        with contextlib.ExitStack() as files:
            if parts:
                yield Parquet(parts, expectations), expectations
            else:
                yield _content(open_content(path, files), expectations, sheet, encoding, files), expectations
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(path) == '-' else path}: {error}") from None


def _content(
    file: IO[bytes],
    expectations: Expectations,
    sheet: str | int | None,
    encoding: str | None,
    files: contextlib.ExitStack,
) -> Content:
    """The content, not the name, says what format a file has."""
    start = from_start(file, _SIGNATURE_BYTES)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_sheet(from_start(file), sheet, expectations)
    if sheet is not None:
        raise ValueError("it is not a spreadsheet, so it has no sheets")
    if start.startswith(b"PAR1") and b"\0" in start:
        return Parquet([file], expectations)
    file = as_utf8(file, encoding, files)
    with text_of(file) as text:
        if not (first := text.read(_SIGNATURE_BYTES)):
            raise ValueError("it is empty")
        if _MARKUP.match(first):
            raise ValueError("it is HTML or XML, whatever its name; open it in a spreadsheet, and save it as xlsx")
        for signature, read in _SIGNED_TEXTS:
            if signature.match(first):
                return read(first + text.read(), expectations)
    return Delimited(file, expectations)
