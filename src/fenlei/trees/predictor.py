"""The one predictor of all tree models."""

import dataclasses
import functools
import weakref

import numpy as np
import scipy.sparse

from fenlei.compute.threads import parallel_blocks
from fenlei.table.typed import Table, read_only
from fenlei.trees.layout import Trees
from fenlei.trees.replay import Replay
from fenlei.trees.walk import STEP, Nodes, add_values, find_sole_outputs, lay_out, scatter, trace

_BLOCK_CELLS = 1 << 17
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 64, 4096
_PAIRS_WORTH_A_THREAD = 10_000
_ROWS_WORTH_A_REPLAY, _TREES_WORTH_A_REPLAY = 64, 16
_MOST_BITS_PER_ROUTE = 512  # past this a node's routes are searched, so that memory follows the model's size


class _Walker:
    """The layout that the kernels walk, derived from trees and the schema of their tables."""

    def __init__(self, trees: Trees, table: Table) -> None:
        self.schema = table.schema
        column, self.width = trees.feature, table.dense_count
        if table.sparse is not None:  # only the sparse features that some node tests get a column
            is_sparse = column >= self.width
            used, places = np.unique_inverse(column[is_sparse] - self.width)
            column = column.copy()
            column[is_sparse] = self.width + places
            self.places = np.full(table.sparse.shape[1], -1, np.int32)
            self.places[used] = self.width + np.arange(len(used))
            self.width += len(used)
        self.nodes = Nodes(
            trees.child_count, trees.missing, trees.route_bounds, trees.route_level, trees.route_branch, trees.cover
        )
        bit_bounds = self._bit_bounds(trees)
        self.steps, bitsets = np.empty(len(column), STEP), np.zeros(bit_bounds[-1] // 8, np.uint8)
        lay_out(self.nodes, trees.bounds, column, trees.threshold, trees.first_child, bit_bounds, self.steps, bitsets)
        sole = np.empty(len(column), np.int32)
        find_sole_outputs(trees.value, sole)
        self.model = self.steps, bitsets, self.nodes, trees.bounds, trees.value, sole, len(trees.route_level) > 0
        # A copy, because the walker must not keep alive the trees that are its key.
        self._lay_out_replay = functools.partial(Replay.of, dataclasses.replace(trees), column, self.width)

    @functools.cached_property
    def replay(self) -> Replay | None:
        return self._lay_out_replay()

    def _bit_bounds(self, trees: Trees) -> np.ndarray:
        """Where each node's bitset starts: whole bytes, after one that is reserved."""
        binary = np.flatnonzero((trees.route_count > 0) & (trees.child_count == 2) & (trees.missing >= 0))
        wanted = (self.schema.level_counts[trees.feature[binary]] + 7) & -8
        bits = np.zeros(len(trees.feature) + 1, np.int64)
        bits[0] = 8
        bits[binary + 1] = np.where(wanted / _MOST_BITS_PER_ROUTE <= trees.route_count[binary], wanted, 0)
        return bits.cumsum()

    def cells(self, table: Table, start: int, stop: int) -> np.ndarray:
        if table.sparse is None:
            return table.dense[start:stop]
        cells = np.zeros((stop - start, self.width))
        cells[:, : table.dense_count] = table.dense[start:stop]
        scatter(table.sparse_parts, start, self.places, cells)
        return read_only(cells)


_walkers: weakref.WeakKeyDictionary[Trees, _Walker] = weakref.WeakKeyDictionary()


def _walker(trees: Trees, table: Table) -> _Walker:
    walker = _walkers.get(trees)
    if walker is None or walker.schema is not table.schema:
        walker = _walkers[trees] = _Walker(trees, table)
    return walker


def add_predictions(trees: Trees, table: Table, out: np.ndarray, threads: int) -> None:
    """Add each tree's value to `out`, float64[rows, width]. The trees must not change after their first prediction.

    Trees with fewer outputs than that take turns: with one output each, tree t adds to column t mod width.
    """
    walker, rows = _walker(trees, table), len(table)
    if rows == 1:
        add_values(*walker.model, walker.cells(table, 0, 1), out)
        return
    if rows * len(trees) < _PAIRS_WORTH_A_THREAD:
        threads = 1
    most_rows = min(max(_BLOCK_CELLS // max(walker.width, 1), _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
    blocks = threads * (rows // (most_rows * threads) + 1)
    replay = walker.replay if rows >= _ROWS_WORTH_A_REPLAY and len(trees) >= _TREES_WORTH_A_REPLAY else None
    add = replay.add_values if replay else functools.partial(add_values, *walker.model)
    parallel_blocks(
        lambda start, stop: add(walker.cells(table, start, stop), out[start:stop]),
        rows,
        rows // blocks + 1,
        threads,
    )


def predictions(trees: Trees, table: Table, threads: int) -> np.ndarray:
    """The sum of the trees' values, float64[rows, outputs]."""
    out = np.zeros((len(table), trees.value.shape[1]))
    add_predictions(trees, table, out, threads)
    return out


def decision_paths(tree: Trees, table: Table) -> scipy.sparse.csr_array:
    """[rows, nodes] of one tree: the share of each row that reaches each node."""
    walker, size = _walker(tree, table), len(tree.feature)
    visited, shares = np.empty(size, np.int64), np.empty(size)
    paths, path_shares = [], []
    for start in range(0, len(table), _FEWEST_BLOCK_ROWS):
        for cells in walker.cells(table, start, min(start + _FEWEST_BLOCK_ROWS, len(table))):
            count = trace(walker.steps, walker.nodes, cells, 0, visited, shares)
            paths.append(visited[:count].copy())
            path_shares.append(np.abs(shares[:count]))
    parts = np.concatenate(path_shares), np.concatenate(paths), np.cumsum([0, *map(len, paths)])
    return scipy.sparse.csr_array(parts, shape=(len(table), size)).sorted_indices()
