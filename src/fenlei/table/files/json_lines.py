"""JSON Lines, or one JSON array of objects. Nested objects become columns such as `address.city`."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from fenlei.table.files.cells import Cells
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import DEEPEST_NESTING, TOO_DEEP, check_shape

_BETWEEN = re.compile(r"(?:[\s,]++|(?:#|//|```)[^\r\n]*+)*+")  # comments, too
SIGNATURE = re.compile(_BETWEEN.pattern + r'(\[\s*+)?\{\s*+["}]')

_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON allows these, as in an emoji cut in two; UTF-8 does not
_CELL_COST = 2


class _Float(str):
    """A JSON number with a fraction, as it is written."""

    __slots__ = ()


class _List(str):
    """A JSON list's items, with spaces between."""

    __slots__ = ()


def _objects(text: str) -> Iterator[dict[str, Any]]:
    # Numbers stay as they are written, to be typed with the rest of their column.
    decoder = json.JSONDecoder(parse_float=_Float, parse_int=str, parse_constant=str)
    at = 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict):
                raise ValueError(f"line {text.count('\n', 0, at) + 1} holds something other than JSON objects")
            yield item
        at = end


def _encodable(text: str) -> str:
    return text if text.isascii() else _HALF_CHARACTER.sub("\ufffd", text)


def _flat(value: Any, name: str, depth: int) -> Iterator[tuple[str, str]]:
    if depth > DEEPEST_NESTING:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, f"{name}.{key}" if name else key, depth + 1)
    elif isinstance(value, list):
        yield name, _List(" ".join(cell for item in value for _, cell in _flat(item, name, depth + 1)))
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)
    else:
        yield name, ""


def _spread_null_objects(columns: dict[str, dict[int, str]], expectations: Expectations) -> None:
    """A null in place of an object is no column of its own: it makes that object's fields missing."""
    nulls = {name for name, cells in columns.items() if not any(cells.values())}
    for name in [*columns, *expectations.stored] if nulls else ():
        for parent in nulls.intersection(name[: dot.start()] for dot in re.finditer(r"\.", name)):
            columns.pop(parent, None)
            if name not in nulls:
                columns.setdefault(name, {})


def read_json_lines(text: str, expectations: Expectations) -> Cells:
    columns: dict[str, dict[int, str]] = {}
    count = 0
    for count, item in enumerate(_objects(text), 1):
        for name, cell in _flat(item, "", 0):
            columns.setdefault(_encodable(name), {})[count - 1] = _encodable(cell)
    _spread_null_objects(columns, expectations)
    check_shape(count, len(columns), len(text), _CELL_COST)
    blank = pl.repeat(None, count, dtype=pl.String, eager=True)
    series = [
        blank.clone().scatter(pl.Series(list(cells), dtype=pl.UInt32), pl.Series(list(cells.values()), dtype=pl.String))
        for cells in columns.values()
    ]
    names = expectations.name_columns(list(columns))
    types = {name: set(map(type, cells.values())) for name, cells in zip(names, columns.values(), strict=True)}
    floats, lists = (frozenset(name for name in names if kind in types[name]) for kind in (_Float, _List))
    return Cells(pl.DataFrame(dict(zip(names, series, strict=True))), point_columns=floats, list_columns=lists)
