"""Cells of the typed view, as the user would write them."""

import datetime
import math
from typing import Any

import numpy as np

from fenlei.table.cells import Kind, to_name
from fenlei.table.schema import Schema
from fenlei.table.sources import Source
from fenlei.table.typed import Table

_EPOCH = datetime.datetime(1970, 1, 1)
_MOST_CHARACTERS = 60


def user_value(schema: Schema, column: int, cell: float) -> Any:
    """A level's name, a date, a boolean or a number; None if it is missing."""
    if math.isnan(cell):
        return None
    match schema.kind(column):
        case Kind.CATEGORY:
            return schema.categories[column].levels[int(cell)]
        case Kind.DATE:
            return _EPOCH + datetime.timedelta(seconds=float(cell))
        case Kind.BOOLEAN if cell in (0, 1):
            return bool(cell)
    return float(str(cell))  # through its shortest spelling, so that a float32 0.1 stays 0.1


def spelled(value: Any) -> str:
    """On one short line."""
    text = " ".join(to_name(value).split())
    if isinstance(value, datetime.datetime):
        return text.removesuffix(" 00:00:00")
    return text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"


class Cells:
    """A copy of some columns of a user's table. Text and categories, unseen ones too, are as the user gave them."""

    def __init__(self, source: Source, table: Table, columns: np.ndarray) -> None:
        self._schema, self._columns = table.schema, columns.tolist()
        schema, self._dense = table.schema, table.dense.copy()
        self._sparse = table.sparse.copy() if table.sparse is not None and schema.is_sparse else None
        self._features = {column: feature for feature, column in enumerate(schema.dense_columns.tolist())}
        places = {name: place for place, name in enumerate(source.names or [])} if schema.names else {}
        self._given = {
            column: source.factorized(places.get(schema.name(column), column))
            for column in [*schema.categories, *schema.vocabularies]
        }

    def value(self, row: int, place: int) -> Any:
        """`place` is a position among the columns. None if the cell is missing."""
        column = self._columns[place]
        if column in self._given:
            codes, distinct = self._given[column]
            return distinct[codes[row]] if codes[row] >= 0 and to_name(distinct[codes[row]]) else None
        if self._sparse is None:
            return user_value(self._schema, column, self._dense[row, self._features[column]])
        return user_value(self._schema, column, self._sparse[row, np.searchsorted(self._schema.sparse_columns, column)])
