"""The XML inside an xlsx file: what must be checked or mended before the reader sees it."""

import decimal
import io
import re
import zipfile
from collections.abc import Callable

from fenlei.table.files.limits import check_shape, check_unpacked

type Speller = Callable[[float], str | None]

_CELL_COST = 8  # the reader needs this many times the memory for a cell that a frame does
_BUILT_IN_FORMATS = {b"9": b"0%", b"10": b"0.00%", b"20": b"h:mm", b"21": b"h:mm:ss", b"45": b"mm:ss"}
_BUILT_IN_FORMATS |= {b"46": b"[h]:mm:ss", b"47": b"mm:ss.0"}
_LONGEST_DAYS = 10_000  # more is a date from 1927 on, of which only the time is shown
_LITERALS = re.compile(rb"&quot;.*?&quot;|[\\_*].")  # of a number format, in which a % is only shown
_NEWER_ERROR = re.compile(rb"<v>#(SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!</v>")


def mended(data: bytes) -> bytes:
    """The reader would take 25% for 0.25 where a CSV gives 25, and 36:00 for a date. It also refuses newer errors."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()), len(data))
        names, changed = archive.namelist(), {}
        styles = _spellers(b"".join(archive.read(name) for name in names if name.endswith("styles.xml")))
        for name in names:
            if "sheet" in name and name.endswith(".xml"):
                _check_size(xml := archive.read(name), len(data))
                if (better := _NEWER_ERROR.sub(b"<v>#N/A</v>", _as_shown(xml, styles) if styles else xml)) != xml:
                    changed[name] = better
        if not changed:
            return data
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
            for name in names:
                copy.writestr(name, changed.get(name) or archive.read(name))
    return packed.getvalue()


def _check_size(xml: bytes, file_size: int) -> None:
    """The reader allocates the whole rectangle, so one cell in the far corner would take 500 GB."""
    rows = max(map(int, re.findall(rb'<row [^>]*?\br="(\d{1,9})"', xml)), default=0)
    letters = set(re.findall(rb'<c [^>]*?\br="([A-Z]{1,9})[^>/]*>', xml))
    check_shape(rows, max(map(_column_number, letters), default=0), file_size, _CELL_COST)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _attribute(name: bytes, tag: bytes) -> bytes:
    return found[1] if (found := re.search(rb'\s%s="([^"]*)"' % name, tag)) else b""


def _percentage(value: float) -> str:
    digits = f"{decimal.Decimal(repr(value)).scaleb(2):f}"
    return digits + "0" * (digits[-4:-3] == ".") + "%"  # or the point might be taken to mark thousands


def _duration(days: float) -> str:
    minutes, milliseconds = divmod(round(abs(days) * 86_400_000), 60_000)
    return f"{'-' * (days < 0)}{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000")


def _overflowed_clock(days: float) -> str | None:
    return None if 0 <= days < 1 or days >= _LONGEST_DAYS else _duration(days)


_SPELLERS: dict[bytes, Speller] = {
    rb"%": _percentage,
    rb"(?i)\[(h+|m+|s+)\]": _duration,
    rb"(?i)^[hm]+:[ms:.0]+(;@)?$": _overflowed_clock,
}


def _spellers(styles: bytes) -> dict[bytes, Speller]:
    """For each cell style that the reader would get wrong, by its number: how to write a value as text."""
    codes = _BUILT_IN_FORMATS | {
        _attribute(b"numFmtId", tag): _LITERALS.sub(b"", _attribute(b"formatCode", tag))
        for tag in re.findall(rb"<numFmt [^<]*", styles.partition(b"</numFmts>")[0])
    }
    tags = re.findall(rb"<xf\b[^<]*", styles.partition(b"<cellXfs")[2].partition(b"</cellXfs>")[0])
    return {
        b"%d" % at: spell
        for at, tag in enumerate(tags)
        for sign, spell in _SPELLERS.items()
        if re.search(sign, codes.get(_attribute(b"numFmtId", tag), b""))
    }


def _as_shown(xml: bytes, styles: dict[bytes, Speller]) -> bytes:
    """Each number in one of these styles as the text that it shows, with all its digits."""

    def shown(cell: re.Match[bytes]) -> bytes:
        spell = styles.get(_attribute(b"s", cell[1])) if _attribute(b"t", cell[1]) in (b"", b"n") else None
        if not (spell and (text := spell(float(cell[2])))):
            return cell[0]
        return b'%s t="inlineStr"><is><t>%s</t></is>' % (cell[1].replace(b' t="n"', b""), text.encode())

    return re.sub(
        rb'(<c [^<>]*?\bs="[^<>/]*)>(?:<f[^<]*(?:</f>)?)?<v>(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)</v>', shown, xml
    )
