"""Findings: what a user should know about a table, in plain words, with what was done about it."""

import re
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np

from fenlei.table.cells import Kind
from fenlei.table.typed import Table

_ID_NAME = re.compile(r"\b(id|uuid|guid|key|idx)\b|(\b(no|nr|num|number|code|index|ref)|编号|序号|編號|番号)\W*$")
_UNNAMED = re.compile(r"column_1|unnamed: 0", re.IGNORECASE)
_TIME_NAME = re.compile(r"time|date|day|week|month|year|hour|epoch|step|\bage\b|\bts?\b")
_FEWEST_ROWS = 10  # in fewer, any column may be unique by chance
_NEARLY_UNIQUE = 0.9


class Finding(TypedDict):
    kind: str
    columns: list[str]
    message: str


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def is_id_name(name: str) -> bool:
    """`customer_id`, `PassengerId`, `Order no.`; but not `paid`."""
    return bool(_ID_NAME.search(_words(name)))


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
    return bool(counts_rows and not _TIME_NAME.search(_words(name)))


def id_columns(names: Sequence[str]) -> list[Finding]:
    message = "{!r} identifies rows, so it is not used as a feature."
    return [Finding(kind="id", columns=[name], message=message.format(name)) for name in names]


def unlabelled_rows(count: int, target: str | None) -> list[Finding]:
    message = "1 row has no label and is left out." if count == 1 else f"{count:,} rows have no label and are left out."
    return [Finding(kind="unlabelled", columns=[target] if target else [], message=message)] if count else []


def short_budget(used_rows: int, rows: int) -> list[Finding]:
    message = f"The budget allowed a fit on {used_rows:,} of the {rows:,} rows; a larger one would use them all."
    return [Finding(kind="budget", columns=[], message=message)] if used_rows < rows else []


def unseen_categories(table: Table) -> list[Finding]:
    message = "{:,} cell(s) of {!r} hold a category not seen in training, and are treated as missing."
    return [
        Finding(kind="unseen", columns=[name], message=message.format(count, name))
        for name, count in table.unseen.items()
    ]


def unknown_labels(labels: Sequence[object], target: str | None) -> list[Finding]:
    message = f"Rows labelled {', '.join(repr(str(label)) for label in labels)} count as errors: training had none."
    return [Finding(kind="unknown_label", columns=[target] if target else [], message=message)] if labels else []
