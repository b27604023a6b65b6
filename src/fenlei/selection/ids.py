"""Columns that name rows rather than measure them."""

import re
from collections.abc import Iterator

import numpy as np

from fenlei.table.cells import Kind
from fenlei.table.typed import Table

_ID_NAME = re.compile(
    r"\b(id|uuid|guid|key|idx|index level \d)\b|(\b(no|nr|num|number|code|index|ref)|编号|序号|編號|番号)\W*$"
)
_UNNAMED = re.compile(r"column_1|unnamed: 0", re.IGNORECASE)
_TIME_NAME = re.compile(r"time|date|day|week|month|year|hour|epoch|step|\bage\b|\bts?\b")
_FEWEST_ROWS = 10  # in fewer, any column may be unique by chance
_NEARLY_UNIQUE = 0.9


def words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def is_id_name(name: str) -> bool:
    """`customer_id`, `PassengerId`, `Order no.`; but not `paid`."""
    return bool(_ID_NAME.search(words_of(name)))


def find_id_columns(table: Table) -> Iterator[int]:
    """Columns that are unique or nearly so, and that name rows rather than measure them."""
    schema = table.schema
    for feature, column in enumerate(schema.dense_columns.tolist()):
        if schema.kinds[column] == Kind.CATEGORY:
            filled = int(np.count_nonzero(~np.isnan(table.dense[:, feature])))
            if _is_nearly_unique(schema.level_counts[feature], filled, len(table)):
                yield column
            continue
        is_named_number = schema.kinds[column] == Kind.NUMBER and schema.names
        if is_named_number and _numbers_rows(table.dense[:, feature], schema.name(column), column):
            yield column


def _is_nearly_unique(distinct: int, filled: int, rows: int) -> bool:
    return filled >= max(_FEWEST_ROWS, rows / 2) and distinct >= _NEARLY_UNIQUE * filled


def _numbers_rows(values: np.ndarray, name: str, position: int) -> bool:
    """A measurement can be unique too, so whole numbers need a second sign: their name, or that they count the rows."""
    some = values[:: len(values) // 1000 + 1]
    some = some[~np.isnan(some)]
    if (some % 1).any() or len(np.unique(some)) < _NEARLY_UNIQUE * len(some):
        return False
    filled = values[~np.isnan(values)]
    distinct = np.unique(filled)
    if not _is_nearly_unique(len(distinct), len(filled), len(values)):
        return False
    if is_id_name(name) or (position == 0 and _UNNAMED.fullmatch(name)):
        return True
    counts_rows = len(distinct) == len(filled) == distinct[-1] - distinct[0] + 1
    return bool(counts_rows and not _TIME_NAME.search(words_of(name)))
