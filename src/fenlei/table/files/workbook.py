"""The XML inside an xlsx file: what must be checked or mended before the reader sees it."""

import decimal
import io
import re
import zipfile

from fenlei.table.files.limits import check_shape, check_unpacked

_CELL_COST = 8  # the reader needs this many times the memory for a cell that a frame does
_BUILT_IN_PERCENTAGES = {b"9", b"10"}
_LITERALS = re.compile(rb"&quot;.*?&quot;|[\\_*].")  # of a number format, in which a % is only shown
_NEWER_ERROR = re.compile(rb"<v>#(SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!</v>")


def mended(data: bytes) -> bytes:
    """The reader ignores styles, so it would take 25% for 0.25 where a CSV gives 25. It also refuses newer errors."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()), len(data))
        names, changed = archive.namelist(), {}
        styles = [style for name in names if name.endswith("styles.xml") for style in _percentages(archive.read(name))]
        for name in names:
            if "sheet" in name and name.endswith(".xml"):
                _check_size(xml := archive.read(name), len(data))
                if (better := _NEWER_ERROR.sub(b"<v>#N/A</v>", _with_signs(xml, styles) if styles else xml)) != xml:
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


def _percentages(styles: bytes) -> list[bytes]:
    """The numbers of the cell styles that show a hundred times the value, and a percent sign."""
    codes = {
        _attribute(b"numFmtId", tag): _attribute(b"formatCode", tag)
        for tag in re.findall(rb"<numFmt [^<]*", styles.partition(b"</numFmts>")[0])
    }
    formats = _BUILT_IN_PERCENTAGES | {number for number, code in codes.items() if b"%" in _LITERALS.sub(b"", code)}
    tags = re.findall(rb"<xf\b[^<]*", styles.partition(b"<cellXfs")[2].partition(b"</cellXfs>")[0])
    return [b"%d" % at for at, tag in enumerate(tags) if _attribute(b"numFmtId", tag) in formats]


def _with_signs(xml: bytes, styles: list[bytes]) -> bytes:
    """Each number in one of these styles as the text that it shows, with all its digits."""

    def shown(cell: re.Match[bytes]) -> bytes:
        if _attribute(b"s", cell[1]) not in wanted or _attribute(b"t", cell[1]) not in (b"", b"n"):
            return cell[0]
        digits = f"{decimal.Decimal(repr(float(cell[2]))).scaleb(2):f}".encode()
        digits += b"0" * (digits[-4:-3] == b".")  # or the point might be taken to mark thousands
        return b'%s t="inlineStr"><is><t>%s%%</t></is>' % (cell[1].replace(b' t="n"', b""), digits)

    wanted = set(styles)
    return re.sub(
        rb'(<c [^<>]*?\bs="[^<>/]*)>(?:<f[^<]*(?:</f>)?)?<v>(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)</v>', shown, xml
    )
