"""A file's bytes, and those bytes as text."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

lazy import chardet

from fenlei.table.files.limits import check_unpacked, most_unpacked
from fenlei.table.files.notes import warn

# Unicode, and the code pages in which Excel on Windows saves CSV.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5hkscs"),
    *("cp874", "cp932", "cp949", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
)


def scratch_file() -> Any:
    """A nameless file, which moves from memory to disk when it grows."""
    return tempfile.SpooledTemporaryFile(1 << 25)


def read_content(path: str | os.PathLike[str]) -> bytes:
    """`-` is standard input."""
    data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.tell() <= most_unpacked(len(data)) and unpacked.write(file.read(1 << 22)):
                pass
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"it is a damaged gzip file ({error})") from None
    check_unpacked(unpacked.tell(), len(data))
    return unpacked.getvalue()


def decode(data: bytes, encoding: str | None) -> str:
    name = encoding or chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise ValueError("it is not a table in a format that fenlei reads")
    try:
        text = data.decode(name).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{error}; give the right one with --encoding") from None
    if not (encoding or name.lower().startswith("utf") or text.isascii()):
        warn(f"the text is read as {name}; if it looks wrong, give its encoding with --encoding")
    return text
