"""A column of labels of which some may be missing."""

from typing import Any

import numpy as np

from fenlei.base.targets import one_per_row
from fenlei.table.series import factorize

MOST_CLASSES = 1000


def name_of(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return None if name is None or name == "" else str(name)


def describe(column: Any, argument: str = "y", role: str = "target") -> str:
    return argument if name_of(column) is None else f"the {role} {name_of(column)!r}"


def distinct_labels(y: Any, row_count: int) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct labels, or −1 if it has none; and those labels."""
    codes, labels = factorize(one_per_row(y, row_count, "y"))
    if not labels:
        raise ValueError(f"{describe(y)} has no labels: every one is missing (NaN or empty)")
    return codes, labels


def check_class_count(y: Any, labels: list[Any], labelled_rows: int) -> None:
    count = len(labels)
    if count == 1:
        raise ValueError(f"{describe(y)} has only one class, {str(labels[0])!r}; a classifier needs at least two")
    if count > max(10, labelled_rows / 2) or count == labelled_rows > 4:
        raise ValueError(
            f"{describe(y)} has {count:,} classes in {labelled_rows:,} rows, nearly a class per row: "
            "it looks like an id or a continuous number"
        )
    if count > MOST_CLASSES:
        raise ValueError(f"{describe(y)} has {count:,} classes, and the limit is {MOST_CLASSES:,}")
