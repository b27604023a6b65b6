"""Cells of the typed view, as the user would write them."""

import datetime
import math
from typing import Any

from fenlei.table.cells import Kind
from fenlei.table.schema import Schema

_EPOCH = datetime.datetime(1970, 1, 1)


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
