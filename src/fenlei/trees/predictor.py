"""The one predictor of all tree models."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator

import numba
import numpy as np
import scipy.sparse

from fenlei.compute.threads import parallel_blocks
from fenlei.table.typed import Table, read_only
from fenlei.trees.layout import Trees
from fenlei.trees.replay import Replay
from fenlei.trees.steps import HAS_BITSET, MISSING_HALTS, Nodes, lay_out
from fenlei.trees.walk import NARROW_ROW_BYTES, add_values, find_sole_outputs, scatter, trace

_BLOCK_CELLS = 1 << 17
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 64, 4096
_MOST_STREAMED_ROWS = 1 << 16
_PAIRS_WORTH_A_THREAD = 10_000
_MOST_BLOCKS_IN_ONE_ROOM = 64  # erasing sparse cells is much quicker than getting fresh zeros
_ROWS_WORTH_A_REPLAY, _TREES_WORTH_A_REPLAY = 64, 16


class Walker:
    """The layout that the kernels walk, derived from trees and the schema of their tables."""

    def __init__(self, trees: Trees, table: Table) -> None:
        self.schema = table.schema
        column, self.width = trees.feature, table.dense_count
        if table.sparse is not None:  # the sparse features that no node tests share the last column
            is_sparse = column >= self.width
            used, places = np.unique_inverse(column[is_sparse] - self.width)
            column = column.copy()
            column[is_sparse] = self.width + places
            self.places = np.full(table.sparse.shape[1], self.width + len(used), np.int32)
            self.places[used] = self.width + np.arange(len(used))
            self.width += len(used) + 1
        self.nodes = Nodes(
            trees.child_count, trees.missing, trees.route_bounds, trees.route_level, trees.route_branch, trees.cover
        )
        self.steps, levels = np.empty((len(column), 2), np.int64), self.schema.level_counts
        bitsets = lay_out(self.nodes, trees.bounds, column, trees.threshold, trees.first_child, levels, self.steps)
        sole = np.empty(len(column), np.int16)
        find_sole_outputs(trees.value, sole)
        flags = int(np.bitwise_or.reduce(self.steps[:, 1]))
        may_halt = bool(flags >> MISSING_HALTS & 1)
        is_regular = not (may_halt or flags >> HAS_BITSET & 1)
        self.model = self.steps, bitsets, self.nodes, trees.bounds, trees.value, sole, is_regular, may_halt
        self._adders: dict[np.dtype, Callable[..., None]] = {}
        # A copy, because the walker must not keep alive the trees that are its key.
        self._lay_out_replay = functools.partial(Replay.of, dataclasses.replace(trees), column, self.width)

    @functools.cached_property
    def replay(self) -> Replay | None:
        return self._lay_out_replay()

    def adder(self, dtype: np.dtype) -> Callable[..., None]:
        """`add_values` of (cells, out) with its types settled, which takes as long as walking one row."""
        if (add := self._adders.get(dtype)) is None:
            arguments = *self.model, read_only(np.empty((2, 2), dtype)), np.empty((2, 2))
            compiled = add_values.compile(tuple(map(numba.typeof, arguments)))
            add = self._adders[dtype] = functools.partial(compiled, *self.model)
        return add

    def block_rows(self, tree_count: int, dtype: np.dtype) -> int:
        """A block stays in the cache while the trees stream past it, unless a tree is the larger of the two."""
        cached = min(max(_BLOCK_CELLS // max(self.width, 1), _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        if self.width * dtype.itemsize > NARROW_ROW_BYTES:
            return cached
        return max(cached, min(2 * len(self.steps) // max(tree_count, 1), _MOST_STREAMED_ROWS))

    def blocks(self, table: Table, start: int, stop: int, size: int) -> Iterator[tuple[int, np.ndarray]]:
        """The first row and the cells of each block of `size` rows. The next block may overwrite them."""
        room = None if table.sparse is None else np.zeros((min(size, stop - start), self.width))
        for first in range(start, stop, size):
            dense = table.dense[first : min(first + size, stop)]
            if room is None:
                yield first, dense
                continue
            cells = room[: len(dense)]
            cells[:, : table.dense_count] = dense
            scatter(table.sparse_parts, first, self.places, False, cells)
            yield first, read_only(cells)
            scatter(table.sparse_parts, first, self.places, True, cells)

    def cells(self, table: Table, start: int, stop: int) -> np.ndarray:
        return next(self.blocks(table, start, stop, stop - start))[1]


_walkers: weakref.WeakKeyDictionary[Trees, Walker] = weakref.WeakKeyDictionary()


def walker_of(trees: Trees, table: Table) -> Walker:
    walker = _walkers.get(trees)
    if walker is None or walker.schema is not table.schema:
        walker = _walkers[trees] = Walker(trees, table)
    return walker


def add_predictions(trees: Trees, table: Table, out: np.ndarray, threads: int) -> None:
    """Add each tree's value to `out`, a C-ordered float64[rows, width]. The trees must not change afterwards.

    Trees with fewer outputs than that take turns: with one output each, tree t adds to column t mod width.
    """
    walker, rows = walker_of(trees, table), len(out)
    if rows == 1:
        cells = table.dense if table.sparse is None else walker.cells(table, 0, 1)
        walker.adder(cells.dtype)(cells, out)
        return
    if rows * len(trees) + len(table.sparse_parts[1]) // 4 < _PAIRS_WORTH_A_THREAD:
        threads = 1
    blocks = threads * (rows // (walker.block_rows(len(trees), table.dense.dtype) * threads) + 1)
    replay = walker.replay if rows >= _ROWS_WORTH_A_REPLAY and len(trees) >= _TREES_WORTH_A_REPLAY else None
    add = replay.add_values if replay else functools.partial(add_values, *walker.model)
    size = rows // blocks + 1

    def part(start: int, stop: int) -> None:
        for first, cells in walker.blocks(table, start, stop, size):
            add(cells, out[first : first + len(cells)])

    at_once = 1 if table.sparse is None else min(blocks // threads, _MOST_BLOCKS_IN_ONE_ROOM)
    parallel_blocks(part, rows, size * at_once, threads)


def predictions(trees: Trees, table: Table, threads: int) -> np.ndarray:
    """The sum of the trees' values, float64[rows, outputs]."""
    out = np.zeros((len(table), trees.value.shape[1]))
    add_predictions(trees, table, out, threads)
    return out


def decision_paths(tree: Trees, table: Table) -> scipy.sparse.csr_array:
    """[rows, nodes] of one tree: the share of each row that reaches each node."""
    walker, size = walker_of(tree, table), len(tree.feature)
    visited, shares = np.empty(size, np.int64), np.empty(size)
    paths, path_shares = [], []
    for _, block in walker.blocks(table, 0, len(table), _FEWEST_BLOCK_ROWS):
        for cells in block:
            count = trace(walker.steps, walker.nodes, cells, 0, visited, shares)
            paths.append(visited[:count].copy())
            path_shares.append(np.abs(shares[:count]))
    parts = np.concatenate(path_shares), np.concatenate(paths), np.cumsum([0, *map(len, paths)])
    return scipy.sparse.csr_array(parts, shape=(len(table), size)).sorted_indices()
