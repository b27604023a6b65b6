"""`read_table`: any file that holds a table, as a typed frame."""

import os
from collections.abc import Mapping
from typing import Any

from fenlei.table.files import arff, json_lines, libsvm
from fenlei.table.files.columns import Cells, type_columns
from fenlei.table.files.content import decode, read_content
from fenlei.table.files.delimited import read_delimited
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.parquet import read_parquet
from fenlei.table.files.readings import check_format
from fenlei.table.files.regular import read_regular
lazy from fenlei.table.files.sheets import read_sheet

_SIGNED_TEXTS = (
    (arff.SIGNATURE, arff.read_arff),
    (json_lines.SIGNATURE, json_lines.read_json_lines),
    (libsvm.SIGNATURE, libsvm.read_libsvm),
)
_SIGNATURE_BYTES = 1 << 18


def read_table(
    path: str | os.PathLike[str],
    like: Any = None,
    *,
    formats: Mapping[str, str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> FileFrame:
    """Read CSV, TSV, xlsx, Parquet, JSON Lines, ARFF or LIBSVM, gzipped or not, as a Polars frame. `-` is stdin.

    Each column's format is decided from all its cells. A model fitted on the frame stores those formats, and `like`
    reads a later file by them. `formats` overrides both, as in `{"joined": "%d/%m/%Y", "zip": "category"}`.
    """
    if like is not None and not hasattr(like, "schema_"):
        raise ValueError(f"like must be one of fenlei's models, fitted, not this {type(like).__name__}")
    expectations = Expectations(like, {str(column): spelling for column, spelling in (formats or {}).items()}, header)
    for spelling in expectations.given.values():
        check_format(spelling)
    try:
        cells = _read_cells(read_content(path), expectations, sheet, encoding)
        if cells.frame.is_empty():
            raise ValueError("it has no rows of data")
        return type_columns(cells, expectations)
    except ValueError as error:
        raise ValueError(f"{'standard input' if str(path) == '-' else path}: {error}") from None


def _read_cells(data: bytes, expectations: Expectations, sheet: str | int | None, encoding: str | None) -> Cells:
    """The content, not the name, says what format a file has."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_sheet(data, sheet, expectations)
    if sheet is not None:
        raise ValueError("it is not a spreadsheet, so it has no sheets")
    if data.startswith(b"PAR1") and b"\0" in data[:_SIGNATURE_BYTES]:
        return read_parquet(data, expectations)
    if not data:
        raise ValueError("it is empty")
    start = data[:_SIGNATURE_BYTES].decode("utf-8-sig", "replace")
    is_signed = any(signature.match(start) for signature, _ in _SIGNED_TEXTS)
    if encoding is None and not is_signed and (cells := read_regular(data, expectations)):
        return cells
    text = decode(data, encoding)
    read = next((read for signature, read in _SIGNED_TEXTS if signature.match(text)), read_delimited)
    return read(text, expectations)
