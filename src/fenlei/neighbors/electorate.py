"""The fitted state of a nearest-neighbour classifier: rows that can be searched, and the votes that they cast."""

import functools

import numpy as np

from fenlei.base.context import FitContext
from fenlei.neighbors.index import Found, Index, Voters
from fenlei.neighbors.indexes import Algorithm
from fenlei.neighbors.nearest import score_every_k, take_votes
from fenlei.neighbors.spaces import Space
from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.kept_rows import KeptRows
from fenlei.table.typed import Table, first_infinity, read_only

_BLOCK_CELLS = 1 << 23  # of queries' points, lists and votes held at once


@functools.cache
def _plain_context(threads: int) -> FitContext:
    return FitContext(threads=threads)


class Electorate(Record):
    space: Space
    algorithm: Algorithm
    rows: KeptRows
    numbers: np.ndarray  # of the rows in the user's table
    classes: np.ndarray
    weights: np.ndarray

    @functools.cached_property
    def _built(self) -> list[Index]:
        return []

    def index(self, threads: int) -> Index:
        """Built once, on the threads of whoever first needs it."""
        if not self._built:
            self._built.append(self.space.index(self.space.points(self.rows.table, threads), self.algorithm, threads))
        return self._built[0]

    @functools.cached_property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    @functools.cached_property
    def _voters(self) -> Voters:
        return read_only(self.classes), read_only(self.weights), read_only(self.numbers)

    def search(self, table: Table, k: int, context: FitContext) -> Found:
        points = self.space.points(table, context.threads)
        found = self.index(context.threads).nearest(points, k, self._voters, self.class_count, context)
        if first_infinity(read_only(found[0])) >= 0:
            raise ValueError("some distances overflow: rescale the columns, or lower p")
        return found

    def search_among_themselves(self, chosen: np.ndarray, groups: np.ndarray, k: int, context: FitContext) -> Found:
        """The neighbours of some training rows, outside their own group. A list with too few ends in NO_ROW."""
        points = self.space.points(self.rows.table.take(chosen), context.threads)
        voters = *self._voters[:2], read_only(groups)
        return self.index(context.threads).nearest(points, k, voters, self.class_count, context, groups[chosen])

    def accuracy_by_k(self, found: Found, chosen: np.ndarray, by_distance: bool) -> np.ndarray:
        """Of the training rows `chosen`, given their neighbours: weighted, for k = 1, 2, …"""
        scores = np.zeros(found[0].shape[1])
        score_every_k(found, self._voters, chosen, by_distance, np.empty((2, self.class_count)), scores)
        return scores / self.weights[chosen].sum()

    def shares(self, table: Table, k: int, by_distance: bool, threads: int) -> np.ndarray:
        context, block = _plain_context(threads), _BLOCK_CELLS // (table.dense_count + 2 * k + self.class_count) + 1
        if len(table) <= block:
            shares = np.zeros((len(table), self.class_count))
            take_votes(self.search(table, k, context), self._voters, by_distance, shares)
            return shares
        parts = (table.take(slice(start, start + block)) for start in range(0, len(table), block))
        return np.concatenate([self.shares(part, k, by_distance, threads) for part in parts])

    def validate(self) -> None:
        require(isinstance(self.space, Space.__value__) and isinstance(self.rows, KeptRows), "neighbours")
        require(self.space.schema is self.rows.schema and len(self.rows), "neighbours")
        for array, dtype in ((self.numbers, np.int64), (self.classes, np.int32), (self.weights, np.float64)):
            require_array(array, dtype, (len(self.rows),), "neighbours")
        require_indices(self.classes, len(self.rows), "neighbours")
        require((self.weights > 0).all(), "neighbours")
