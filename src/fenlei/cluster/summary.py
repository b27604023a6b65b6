"""What `infer_schema` needs to know of a table in shards, so that it decides as it would on the whole table."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from fenlei.cluster.shards import Shards
from fenlei.table.cells import Kind
from fenlei.table.series import as_numbers
from fenlei.table.sources import Source, open_source
from fenlei.table.text import looks_like_text

_MOST_TEXT_CHARACTERS = 1 << 26  # of a column; several times what a vocabulary is learned from


@dataclasses.dataclass
class _ShardSummary:
    kinds: np.ndarray
    formats: dict[str, str]
    has_number: np.ndarray
    cells: dict[int, tuple[int, list[Any]]]  # by column: its filled rows, and its distinct cells


def _summarise(frame: Any, categorical: Collection[int], share: float) -> _ShardSummary:
    source = open_source(frame)
    summary = _ShardSummary(source.declared_kinds, source.formats, np.ones(source.width, bool), {})
    for column, kind in enumerate(source.declared_kinds.tolist()):
        if kind == Kind.NUMBER:
            summary.has_number[column] = not np.isnan(as_numbers(source.column(column))).all()
        if kind < 0 or kind == Kind.CATEGORY or column in categorical:
            codes, distinct = source.factorized(column)
            filled, strings = int((codes >= 0).sum()), [cell for cell in distinct if isinstance(cell, str)]
            step = int(sum(map(len, strings)) / (share * _MOST_TEXT_CHARACTERS)) + 1
            if step > 1 and kind < 0 and column not in categorical and looks_like_text(strings, filled):
                filled, distinct = filled // step, sorted(strings)[::step]
            summary.cells[column] = filled, distinct
    return summary


class Summary(Source):
    """Stands in for the table. A number column is one cell, which is missing if all of the column is."""

    def __init__(self, shards: Shards, categorical: Collection[int]) -> None:
        super().__init__(None, (len(shards), shards.width), shards.reader.labels)
        self._names = shards.names
        shares = [size / len(shards) for size in shards.sizes]
        self._parts = shards.map(lambda frame, share: _summarise(frame, categorical, share), shares)
        self.data = np.where(np.any([part.has_number for part in self._parts], axis=0), 0.0, np.nan)[None]

    @functools.cached_property
    def declared_kinds(self) -> np.ndarray:
        for column, kinds in enumerate(np.transpose([part.kinds for part in self._parts])):
            if np.ptp(kinds):
                raise ValueError(f"the column {self._names[column]!r} has different types in different partitions")
        return self._parts[0].kinds

    @property
    def formats(self) -> dict[str, str]:
        return self._parts[0].formats

    def factorized(self, position: int) -> tuple[np.ndarray, list[Any]]:
        parts: Sequence[tuple[int, list[Any]]] = [part.cells[position] for part in self._parts]
        distinct = list(dict.fromkeys(cell for _, cells in parts for cell in cells))
        return np.broadcast_to(0, sum(filled for filled, _ in parts)), distinct
