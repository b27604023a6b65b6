"""What `infer_schema` needs to know of a table in shards, so that it decides as it would on the whole table."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fenlei.cluster.shards import Shards
from fenlei.table.cells import Kind
from fenlei.table.series import as_numbers
from fenlei.table.sources import Source, open_source
from fenlei.table.text import looks_like_text

# Text and ids are thinned out to this much of a column: several times what a vocabulary is learned from.
_MOST_CHARACTERS, _MOST_STRINGS = 1 << 26, 1 << 20
_ID_SHARE = 0.99


@dataclasses.dataclass
class _ShardSummary:
    kinds: np.ndarray
    formats: dict[str, str]
    with_numbers: set[Any]  # the labels of the number columns that are not wholly missing
    cells: dict[Any, tuple[int, list[Any]]]  # by label: the column's filled rows, and its distinct cells


def _summarise(categorical: set[Any], frame: Any, share: float) -> _ShardSummary:
    source = open_source(frame)
    summary = _ShardSummary(source.declared_kinds, source.formats, set(), {})
    for column, (label, kind) in enumerate(zip(source.labels or (), source.declared_kinds.tolist(), strict=True)):
        if kind < 0 or kind == Kind.CATEGORY or label in categorical:
            codes, distinct = source.factorized(column)
            filled, strings = int((codes >= 0).sum()), [cell for cell in distinct if isinstance(cell, str)]
            step = int(max(sum(map(len, strings)) / _MOST_CHARACTERS, len(strings) / _MOST_STRINGS) / share) + 1
            if step > 1 and kind < 0 and (len(strings) > _ID_SHARE * filled or looks_like_text(strings, filled)):
                filled, distinct = filled // step, sorted(strings)[::step]
            summary.cells[label] = filled, distinct
        elif kind != Kind.NUMBER or not np.isnan(as_numbers(source.column(column))).all():
            summary.with_numbers.add(label)
    return summary


class Summary(Source):
    """Stands in for the table. A number column is one cell, which is missing if all of the column is."""

    def __init__(self, shards: Shards, given: Mapping[int, Kind]) -> None:
        self._labels = labels = shards.reader.labels
        super().__init__(None, (len(shards), shards.width), labels)
        categorical = {labels[column] for column, kind in given.items() if kind == Kind.CATEGORY}
        ignored = {labels[column] for column, kind in given.items() if kind == Kind.IGNORED}
        summarise = functools.partial(_summarise, categorical)
        shares = [size / len(shards) for size in shards.sizes]
        self._parts = shards.part(slice(1)).map(summarise, shares[:1])
        # The first shard settles most number columns, so the others need not be read for those.
        if unsettled := [
            label for label in labels if label not in self._parts[0].with_numbers and label not in ignored
        ]:
            self._parts += shards.part(slice(1, None)).keeping(unsettled).map(summarise, shares[1:])
        with_numbers = set().union(*(part.with_numbers for part in self._parts))
        self.data = np.array([[0.0 if label in with_numbers else np.nan for label in labels]])

    @functools.cached_property
    def declared_kinds(self) -> np.ndarray:
        return self._parts[0].kinds

    @property
    def formats(self) -> dict[str, str]:
        return self._parts[0].formats

    def factorized(self, position: int) -> tuple[np.ndarray, list[Any]]:
        label = self._labels[position]
        if not all(label in part.cells for part in self._parts):
            raise ValueError(f"the column {label!r} has different types in different partitions")
        parts = [part.cells[label] for part in self._parts]
        distinct = list(dict.fromkeys(cell for _, cells in parts for cell in cells))
        return np.broadcast_to(0, sum(filled for filled, _ in parts)), distinct
