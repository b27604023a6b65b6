"""Batch prediction for small binary trees: every split is tried on 128 rows at once, as bytes.

Each row carries the number of its leaf so far. Replaying a tree's splits from the root down, the rows of leaf `old` for
which (plane & mask) > limit move to leaf `new`. A *plane* is an int8 for each row, looked up from a feature's bin. For
a number it is the bin's rank, with missing lowest or highest. For a category its bits are the answers of seven splits.
"""

import dataclasses
from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import REGISTER_BYTES, aligned_zeros, load, splat, store, where
from fenlei.table.bins import MOST_BINS, Binning
from fenlei.trees.layout import LEAF, Trees

_MOST_LEAVES = 128
_RUN = 4 * REGISTER_BYTES
_BITS = 7


@dataclasses.dataclass(eq=False)
class Replay:
    binning: Binning
    columns: np.ndarray  # those that some split tests
    plane_slots: np.ndarray  # int64[planes]: each one's position in `columns`
    plane_tables: np.ndarray  # int8[planes, 256]: by bin
    split_bounds: np.ndarray  # int64[trees + 1]
    split_planes: np.ndarray  # int32[splits]
    split_bytes: np.ndarray  # int8[splits, 4]: mask, limit, old, new
    leaf_values: np.ndarray  # float64[leaves]: tree t's start at split_bounds[t] + t

    @classmethod
    def of(cls, trees: Trees, column: np.ndarray, width: int) -> Replay | None:
        """`column` is where each node's cell is, in rows of `width` cells. None if the trees do not suit."""
        splits = np.flatnonzero(trees.feature != LEAF)
        is_small = trees.value.shape[1] == 1 and np.diff(trees.bounds).max() < 2 * _MOST_LEAVES
        if not (is_small and len(splits) and ((trees.child_count == 2) & (trees.missing >= 0))[splits].all()):
            return None
        tested, missing, routes = column[splits].astype(np.int64), trees.missing[splits], trees.route_count[splits]
        numbers, categories = np.flatnonzero(routes == 0), np.flatnonzero(routes)
        is_category = np.bincount(tested[categories], minlength=width) > 0
        route_splits = np.repeat(np.arange(len(splits)), routes)
        owners = np.concatenate([tested[numbers], tested[route_splits]])
        values = np.concatenate([trees.threshold[splits[numbers]], trees.route_level])
        cuts, bounds, bins = _number_cuts(owners, values, width)
        if bins.max() >= MOST_BINS or is_category[tested[numbers]].any():
            return None

        # A plane is known by its column, and by where missing goes or by which seven splits it answers.
        turns = np.zeros(len(splits), np.int64)
        by_column = categories[np.argsort(tested[categories], kind="stable")]
        turns[by_column] = np.arange(len(by_column)) - np.searchsorted(tested[by_column], tested[by_column])
        keys, planes = np.unique_inverse(np.where(routes, turns // _BITS, missing) * width + tested)
        masks, limits = np.where(routes, 1 << turns % _BITS, -1), np.zeros(len(splits), np.int64)
        limits[numbers] = bins[: len(numbers)] - 128
        tables = np.tile(np.arange(-128, 128, dtype=np.int8), (len(keys), 1))
        tables[keys >= width, 0] = 127
        by_default = np.bincount(planes[categories], (masks * missing)[categories], len(keys))
        tables[is_category[keys % width]] = by_default[is_category[keys % width], None]
        parting = (masks[route_splits] * (trees.route_branch != missing[route_splits])).astype(np.int8)
        np.bitwise_xor.at(tables, (planes[route_splits], bins[len(numbers) :]), parting)

        leaves, values = np.zeros(len(column), np.int64), np.zeros(len(splits) + len(trees))
        split_bounds = np.searchsorted(splits, trees.bounds)
        _number_leaves(trees.bounds, trees.first_child, trees.child_count, trees.value[:, 0].copy(), leaves, values)
        second = np.repeat(trees.bounds[:-1], np.diff(split_bounds)) + trees.first_child[splits] + 1
        split_bytes = np.column_stack([masks, limits, leaves[splits], leaves[second]]).astype(np.int8)
        columns, slots = np.unique_inverse(keys % width)
        binning = Binning(cuts, bounds, is_category)
        return cls(binning, columns, slots, tables, split_bounds, planes.astype(np.int32), split_bytes, values)

    def add_values(self, cells: np.ndarray, out: np.ndarray) -> None:
        """out[row, t mod width] += the value of tree t, in the order of the trees."""
        bins = self.binning.dense_bins(cells, self.columns, threads=1)
        splits = self.split_bounds, self.split_planes, self.split_bytes
        scratch = aligned_zeros((len(self.plane_slots), _RUN), np.int8), np.zeros(_RUN, np.int8)
        sums = np.array(out.T, order="C")
        _replay(bins, self.plane_slots, self.plane_tables, *splits, self.leaf_values, *scratch, sums)
        out[:] = sums.T


def _number_cuts(owners: np.ndarray, values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each owner's distinct values in rising order, their bounds, and the place of each value among them, from 1."""
    order = np.lexsort((values, owners))
    owners, values = owners[order], values[order]
    is_new = np.concatenate([[True], (owners[1:] != owners[:-1]) | (values[1:] != values[:-1])])
    bounds = np.searchsorted(owners[is_new], np.arange(width + 1))
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(is_new) - bounds[owners]
    return values[is_new], bounds, places


@kernel
def _number_leaves(
    bounds: np.ndarray,
    first_child: np.ndarray,
    child_count: np.ndarray,
    value: np.ndarray,
    leaves: np.ndarray,
    out: np.ndarray,
) -> None:
    """A first child keeps its parent's number, and a second takes the next."""
    first_leaf = 0
    for tree in range(len(bounds) - 1):
        count = 1
        for node in range(bounds[tree], bounds[tree + 1]):
            if child_count[node]:
                child = bounds[tree] + first_child[node]
                leaves[child], leaves[child + 1] = leaves[node], count
                count += 1
            else:
                out[first_leaf + leaves[node]] = value[node]
        first_leaf += count


@inline
def _move(leaf: Any, planes: np.ndarray, at: int, split: np.ndarray) -> Any:
    return where((leaf == split[2]) & ((load(planes, at, REGISTER_BYTES) & split[0]) > split[1]), split[3], leaf)


@kernel
def _replay(
    bins: np.ndarray,
    plane_slots: np.ndarray,
    plane_tables: np.ndarray,
    split_bounds: np.ndarray,
    split_planes: np.ndarray,
    split_bytes: np.ndarray,
    leaf_values: np.ndarray,
    planes: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums` is float64[outputs, rows]. `planes`, int8[planes, _RUN], and `leaves`, int8[_RUN], are scratch."""
    for start in range(0, sums.shape[1], _RUN):
        size = min(_RUN, sums.shape[1] - start)
        for plane in range(len(planes)):
            table, own = plane_tables[plane], bins[plane_slots[plane], start:]
            for at in range(size):
                planes[plane, at] = table[own[at]]
        for tree in range(len(split_bounds) - 1):
            a = b = c = d = splat(np.int8(0), REGISTER_BYTES)
            for index in range(np.uint64(split_bounds[tree]), np.uint64(split_bounds[tree + 1])):
                at, split = split_planes[index] * _RUN, split_bytes[index]
                a, b = _move(a, planes, at, split), _move(b, planes, at + REGISTER_BYTES, split)
                c = _move(c, planes, at + 2 * REGISTER_BYTES, split)
                d = _move(d, planes, at + 3 * REGISTER_BYTES, split)
            store(leaves, 0, a)
            store(leaves, REGISTER_BYTES, b)
            store(leaves, 2 * REGISTER_BYTES, c)
            store(leaves, 3 * REGISTER_BYTES, d)
            values, own_sums = leaf_values[split_bounds[tree] + tree :], sums[tree % len(sums), start:]
            for at in range(size):
                own_sums[at] += values[np.uint8(leaves[at])]
