"""Weka's ARFF, dense and sparse."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from fenlei.table.files.cells import Cells
from fenlei.table.files.dates import parse_dates
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import check_shape

SIGNATURE = re.compile(r"(\s*+%[^\r\n]*+)*+\s*+@relation\b", re.IGNORECASE)

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^,\s%][^,\s]*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*({_QUOTED}|[^\s%]*)", re.IGNORECASE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATES = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    "'": "",
}


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])


def _values(text: str) -> list[str | None]:
    return [None if token == "?" else _unquoted(token) for token in _TOKEN.findall(text) if token[0] != "%"]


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
        if found is None or kind not in ("nominal", "numeric", "real", "integer", "string", "date"):
            raise ValueError(f"line {number} is not an attribute of a type that fenlei reads: {line[:60]!r}")
        pattern = re.sub("|".join(_JAVA_DATES), lambda part: _JAVA_DATES[part[0]], _unquoted(found[3]))
        return cls(_unquoted(found[1]), kind, _values(found[2][1:-1]), pattern or "%Y-%m-%d")

    @property
    def zero(self) -> str | None:
        """What a sparse row means by leaving this attribute out."""
        return next(iter(self.levels), None) if self.type == "nominal" else None if self.type == "string" else "0"

    def typed(self, cells: pl.Series) -> pl.Series:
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
    numbered = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
    lines = ((number, line) for number, line in numbered if line and line[0] != "%")
    attributes = []
    next(lines, None)
    for number, line in lines:
        if line.lower().startswith("@data"):
            break
        attributes.append(_Attribute.read(line, number))
    rows = list(lines)
    check_shape(len(rows), len(attributes), len(text))
    columns = [
        attribute.typed(pl.repeat(attribute.zero, len(rows), dtype=pl.String, eager=True).scatter(*given))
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
