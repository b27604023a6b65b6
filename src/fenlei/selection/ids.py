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
_LONGEST_SERIAL, _MOST_SERIAL_LETTERS = 32, 12  # the second, different ones in a whole column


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
            # The schema may have levels that only other rows hold, such as those without a label.
            codes = table.dense[:, feature]
            counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
            if _is_nearly_unique(int(np.count_nonzero(counts)), int(counts.sum()), len(table)):
                yield column
            continue
        is_named_number = schema.kinds[column] == Kind.NUMBER and schema.names
        if is_named_number and _numbers_rows(table.dense[:, feature], schema.name(column), column):
            yield column
    yield from (column for column in schema.vocabularies if _holds_serials(table, column))


def _holds_serials(table: Table, column: int) -> bool:
    """Strings such as `ORD 000123`, which pass for text: short, with digits, and few letters or the name of an id."""
    vocabulary, some = table.schema.vocabularies[column], table.take(slice(None, None, len(table) // 1000 + 1))
    if some.sparse is None:
        return False
    counts = some.sparse[:, np.flatnonzero(table.schema.sparse_columns == column)]
    counts = counts[np.flatnonzero(np.diff(counts.indptr))]
    letters, digits = (
        [
            at
            for at, term in enumerate(vocabulary.characters.terms, len(vocabulary.words.terms))
            if len(term) == 1 and test(term)
        ]
        for test in (str.isalpha, str.isdigit)
    )
    filled, hashes = counts.shape[0], counts @ np.random.default_rng(0).random(counts.shape[1])
    return bool(
        (len(letters) <= _MOST_SERIAL_LETTERS or is_id_name(table.schema.name(column)))
        and _is_nearly_unique(len(np.unique(hashes)), filled, len(some))
        and np.count_nonzero(counts[:, digits].sum(axis=1)) >= _NEARLY_UNIQUE * filled
        and counts[:, letters + digits].sum() <= _LONGEST_SERIAL * filled
    )


def _is_nearly_unique(distinct: int, filled: int, rows: int) -> bool:
    return filled >= max(_FEWEST_ROWS, rows / 2) and distinct >= _NEARLY_UNIQUE * filled


def _have_merged(values: np.ndarray) -> bool:
    """Past 2⁵³, a run of whole numbers becomes a few floats that are next to each other. Hashes stay far apart."""
    distinct = np.unique(np.abs(values))
    if not len(distinct) or distinct[0] <= 2**53:
        return False
    return bool(np.count_nonzero(np.diff(distinct) <= 2 * np.spacing(distinct[1:])) >= (len(distinct) - 1) / 2)


def _numbers_rows(values: np.ndarray, name: str, position: int) -> bool:
    """A measurement can be unique too, so whole numbers need a second sign: their name, or that they count the rows."""
    some = values[:: len(values) // 1000 + 1]
    some = some[~np.isnan(some)]
    if is_id_name(name) and _have_merged(some):
        return True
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
