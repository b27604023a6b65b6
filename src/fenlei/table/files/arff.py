"""Weka's ARFF, dense and sparse."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from fenlei.table.files.cells import Cells
from fenlei.table.files.dates import ISO, parse_dates
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import check_shape

SIGNATURE = re.compile(r"(\s*+%[^\r\n]*+)*+\s*+@relation\b", re.IGNORECASE)

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_UNCOMMENTED = re.compile(rf"(?:{_QUOTED}|\\.|[^%])*+")
_TOKEN = re.compile(rf"{_QUOTED}|[^,\s]+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*({_QUOTED}|\S*)", re.IGNORECASE)
_NUMERIC = ("numeric", "real", "integer")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATES = {  # the fields of SimpleDateFormat
    "yy": "%y",
    "y+": "%Y",
    "MM?": "%m",
    "M+": "%B",
    "d+": "%d",
    "D+": "%j",
    "E+": "%A",
    "H+": "%H",
    "h+": "%I",
    "a+": "%p",
    "m+": "%M",
    "s+": "%S",
    r"\.S+": "%.f",
    "Z+|X+": "%#z",
}


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 8)) if found[1] else _ESCAPES.get(found[2], found[2])


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", _unescaped, token[1:-1])


def _uncommented(line: str) -> str:
    return (_UNCOMMENTED.findall(line)[0] if "%" in line else line).strip()


def _values(text: str) -> list[str | None]:
    return [None if token == "?" else _unquoted(token) for token in _TOKEN.findall(text)]


def _date_pattern(java: str) -> str:
    def translated(part: re.Match[str]) -> str:
        if part[0][0] == "'":
            return part[0][1:-1] or "'"
        for field, directive in _JAVA_DATES.items():
            if re.fullmatch(field, part[0]):
                return directive
        raise ValueError(f"the date pattern {java!r} holds {part[0]!r}, which fenlei does not read")

    return re.sub(r"'[^']*'|\.S+|([A-Za-z])\1*", translated, java) or ISO


@dataclasses.dataclass
class _Attribute:
    name: str
    type: str
    levels: list[str | None]
    date_pattern: str

    @classmethod
    def read(cls, line: str, number: int) -> _Attribute:
        found = _ATTRIBUTE.match(line)
        kind = "" if found is None else "nominal" if found[2][0] == "{" else found[2].lower()
        if found is None or kind not in ("nominal", *_NUMERIC, "string", "date"):
            raise ValueError(f"line {number} is not an attribute of a type that fenlei reads: {line[:60]!r}")
        pattern = _date_pattern(_unquoted(found[3])) if kind == "date" else ""
        return cls(_unquoted(found[1]), kind, _values(found[2][1:-1]), pattern)

    def column(self, height: int, rows: np.ndarray, cells: pl.Series) -> pl.Series:
        """A sparse row leaves out zeros: 0, the first level, or the start of 1970."""
        zero = next(iter(self.levels), None) if self.type == "nominal" else "0" if self.type in _NUMERIC else None
        values = self._typed(pl.repeat(zero, height, dtype=pl.String, eager=True).scatter(rows, cells))
        if self.type == "date":
            return pl.zeros(height, pl.Int64, eager=True).cast(values.dtype).scatter(rows, values[rows])
        return values

    def _typed(self, cells: pl.Series) -> pl.Series:
        if self.type == "string":
            return cells
        if self.type == "nominal":
            values, strays = cells.cast(pl.Categorical), cells.filter(~cells.is_in(self.levels))
        elif self.type == "date":
            values, strays = parse_dates(cells, self.date_pattern)
        else:
            values = cells.cast(pl.Float64, strict=False)
            strays = cells.filter(values.is_null()).drop_nulls()
        if len(strays):
            row = (cells.index_of(strays[0]) or 0) + 1
            raise ValueError(f"{strays[0]!r} in row {row} is not a value of the {self.type} attribute {self.name!r}")
        return values


def read_arff(text: str, expectations: Expectations) -> Cells:
    numbered = enumerate(map(_uncommented, re.split(r"\r\n?|\n", text)), 1)
    lines = ((number, line) for number, line in numbered if line)
    attributes = []
    next(lines, None)
    for number, line in lines:
        if line.lower().startswith("@data"):
            break
        attributes.append(_Attribute.read(line, number))
    rows = list(lines)
    check_shape(len(rows), len(attributes), len(text))
    columns = [
        attribute.column(len(rows), *given)
        for attribute, given in zip(attributes, _columns(rows, len(attributes)), strict=True)
    ]
    names = expectations.name_columns([attribute.name for attribute in attributes])
    return Cells(pl.DataFrame(dict(zip(names, columns, strict=True))), declares_types=True)


def _columns(rows: list[tuple[int, str]], width: int) -> Iterator[tuple[np.ndarray, pl.Series]]:
    """For each attribute, the rows that give it a value, and those values."""
    columns: list[tuple[list[int], list[str | None]]] = [([], []) for _ in range(width)]
    for row, (number, line) in enumerate(rows):
        if line[0] == "{":
            values = _values(line[1:].rpartition("}")[0])
            indices = [int(index) if index and index.isdecimal() else width for index in values[::2]]
            is_whole = "}" in line and len(values) % 2 == 0 and max(indices, default=-1) < width
            values = values[1::2]
        else:
            values, indices = _values(line), list(range(width))
            is_whole = len(values) == width
        if not is_whole:
            raise ValueError(f"line {number} does not match the {width} attributes: {line[:60]!r}")
        for index, value in zip(indices, values, strict=True):
            columns[index][0].append(row)
            columns[index][1].append(value)
    return ((np.array(places, np.int64), pl.Series(cells, dtype=pl.String)) for places, cells in columns)
