"""Lines of delimited text, split into fields."""

import csv
import re
from collections.abc import Iterator

from fenlei.table.files.limits import LONGEST_CELL

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
SPACES = " "
NO_SEPARATOR = "\x1f"  # for a file of one column
_MOST_REREADINGS = 20


def records(lines: list[str], separator: str, may_go_on: bool = False) -> Iterator[tuple[int, list[str] | None]]:
    """Each row, with the position of its first line. If the text `may_go_on`, a last row in open quotes is None."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    start = reread = 0
    while start < len(lines):
        first = start
        rest: Iterator[str] = map(lines.__getitem__, range(start, len(lines)))
        if separator == SPACES:
            rest = (line.replace("\t", " ").strip() for line in rest)
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield start, row
                start = first + reader.line_num
        except csv.Error as error:
            if may_go_on and "end of data" in str(error):
                yield start, None
                return
            if (reread := reread + first + reader.line_num - start) > _MOST_REREADINGS * len(lines):
                raise ValueError(f"its quotes do not pair up, as in {lines[start].strip()[:60]!r}") from None
            yield start, _split(lines[start], separator)
            start += 1


def _split(line: str, separator: str) -> list[str]:
    """One line whose quotes break the rules. A quote counts only where a pair of them encloses a whole field."""
    mark = re.escape(separator)
    field = re.compile(rf'(?: *"((?:[^"]|"")*+)" *| *"((?:[^"\\]|\\.)*+)" *|([^{mark}]*))(?:{mark}|$)')
    return [_unquoted(*found.groups()) for found in field.finditer(line.rstrip("\r\n") + separator) if found[0]]


def _unquoted(doubled: str | None, escaped: str | None, bare: str) -> str:
    """Inside quotes, a quote is doubled; or it follows a backslash, as Spark and MySQL write it."""
    if escaped is not None:
        return re.sub(r'\\(["\\])', r"\1", escaped)
    return bare if doubled is None else doubled.replace('""', '"')
