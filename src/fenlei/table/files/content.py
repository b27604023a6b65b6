"""A file's content as bytes that can be read again, and its text as UTF-8."""

import bz2
import contextlib
import errno
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

lazy import chardet

from fenlei.table.files.limits import check_unpacked
from fenlei.table.files.notes import warn

# Unicode, and the code pages in which Excel on Windows saves CSV.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("gb18030", "big5hkscs"),
    *("cp874", "cp932", "cp949", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
)
_CHUNK = 1 << 18


def _is_workbook(file: IO[bytes]) -> bool:
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(zipfile.ZipFile(file).namelist())


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
    if len(names) != 1:
        raise ValueError(f"it is a zip of {len(names):,} files; unpack it, and give the one that holds the table")
    return archive.open(names[0])


_PACKINGS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
    "zip": (rb"PK\x03\x04", _only_member),
}
_DAMAGE = (EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def scratch_file() -> Any:
    """A nameless file, which moves from memory to disk when it grows."""
    return tempfile.SpooledTemporaryFile(1 << 25)


def size_of(file: IO[bytes]) -> int:
    place, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(place)
    return size


def from_start(file: IO[bytes], size: int = -1) -> bytes:
    file.seek(0)
    return file.read(size)


def open_content(path: str | os.PathLike[str], files: contextlib.ExitStack) -> IO[bytes]:
    """`-` is standard input. `files` closes what is opened here."""
    file = sys.stdin.buffer if str(path) == "-" else files.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if not file.seekable() or file.tell():
        pipe, file = file, files.enter_context(scratch_file())
        shutil.copyfileobj(pipe, file)
    start = from_start(file, 10)
    name = next((name for name, (signature, _) in _PACKINGS.items() if re.match(signature, start)), None)
    if name is None:
        return file
    unpacked, packed_size = files.enter_context(scratch_file()), size_of(file)
    file.seek(0)
    try:
        if name == "zip" and _is_workbook(file):
            return file
        with _PACKINGS[name][1](file) as packed:
            while unpacked.write(packed.read(1 << 22)):
                check_unpacked(unpacked.tell(), packed_size)
    except (OSError, *_DAMAGE) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # such as a full disk; not a seek to nowhere
            raise
        raise ValueError(f"it is a damaged {name} file ({error})") from None
    return unpacked


def as_utf8(file: IO[bytes], encoding: str | None, files: contextlib.ExitStack) -> IO[bytes]:
    part = b"" if encoding else _telling_part(file)
    name = encoding or chardet.detect(part, include_encodings=_ENCODINGS)["encoding"]
    if name is None:
        raise ValueError("it is not a table in a format that fenlei reads")
    if name in ("ascii", "utf-8"):
        return file
    recoded = files.enter_context(scratch_file())
    with text_of(file, name) as text:
        while recoded.write(text.read(_CHUNK).encode()):
            pass
    if not (encoding or name.lower().startswith("utf")):
        example = re.search(r"[\w.]{0,12}[^\0-\x7f][^\s,;|\"]{0,12}", part.decode(name, "ignore"))
        shown = repr(example[0]) if example else "it"
        warn(f"the text is read as {name}; if {shown} looks wrong, give the encoding with --encoding, such as cp1252")
    return recoded


def _telling_part(file: IO[bytes]) -> bytes:
    """The first lines that are more than ASCII, however far down."""
    file.seek(0)
    while part := file.read(_CHUNK // 2) + file.readline(_CHUNK // 4):
        if not part.isascii() or b"\0" in part:
            break
    return part


@contextlib.contextmanager
def text_of(file: Any, encoding: str = "utf-8-sig") -> Iterator[IO[str]]:
    """From the start, with its line ends as they are."""
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding, newline="")
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding!r}") from None
    try:
        yield text
    except UnicodeError as error:
        raise ValueError(f"it is not all {encoding.removesuffix('-sig')}; give its encoding with --encoding") from error
    finally:
        text.detach()
