"""The exact coded view, for trees: each cell as the rank of its value among its feature's values."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fenlei.compute.jit import inline, kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.transpose import transpose_into
from fenlei.table.typed import Table

MISSING_KEY = 0
_BLOCK_CELLS = 1 << 17
_CACHED_BYTES = 1 << 19
_MAGNITUDE = 2**63 - 1
_KEY_TYPES = (np.uint8, np.uint16, np.uint32)


class Keys(NamedTuple):
    """A cell's key is 0 if it is missing, and otherwise 1 for its feature's least value, 2 for the next, and so on.

    The dense keys are in the narrowest of three arrays that holds them, and the other two are empty. It holds them
    as [features, rows] and then, unless they fit the cache anyway, again as [rows, features].
    """

    narrow: np.ndarray
    medium: np.ndarray
    wide: np.ndarray
    row_count: int
    is_category: np.ndarray  # bool[dense features]
    entry_bounds: np.ndarray  # the stored cells of the sparse features, by feature and then by row
    entry_rows: np.ndarray
    entry_keys: np.ndarray
    zero_keys: np.ndarray  # the key of all other cells of each sparse feature
    row_bounds: np.ndarray  # the same stored cells, by row
    row_features: np.ndarray
    value_bounds: np.ndarray  # key k of feature f stands for values[value_bounds[f] + k]
    values: np.ndarray


@dataclasses.dataclass(eq=False)
class Ranks:
    keys: Keys
    row_count: int
    feature_count: int
    most_keys: int  # of any one feature

    @classmethod
    def of(cls, table: Table, threads: int) -> Ranks:
        blocks = parallel_blocks(
            lambda start, stop: _rank_dense(table.dense[:, start:stop]),
            table.dense_count,
            _BLOCK_CELLS // len(table) + 1,
            threads,
        )
        dense = _both_ways([block[0] for block in blocks], (table.dense_count, len(table)), threads)
        counts, values = np.concatenate([block[1] for block in blocks]), [block[2] for block in blocks]
        if table.sparse is None:
            entries = np.zeros(1, np.int64), *np.empty((3, 0), np.int32)
        else:
            entries, sparse_counts, sparse_values = _rank_sparse(table.sparse)
            counts, values = np.concatenate([counts, sparse_counts]), [*values, sparse_values]
        narrow, medium, wide = (dense if dense.dtype == kind else np.empty(0, kind) for kind in _KEY_TYPES)
        bounds = np.concatenate([[0], counts.cumsum()])
        is_category, all_values = table.schema.level_counts > 0, np.concatenate([[], *values])
        by_row = table.sparse_parts[:2]
        keys = Keys._make([narrow, medium, wide, len(table), is_category, *entries, *by_row, bounds, all_values])
        return cls(keys, len(table), len(counts), int(counts.max(initial=1)))


def _both_ways(blocks: list[np.ndarray], shape: tuple[int, int], threads: int) -> np.ndarray:
    dtype, size = np.result_type(*{block.dtype for block in blocks}), shape[0] * shape[1]
    keys = np.empty(size * (1 + (size * dtype.itemsize > _CACHED_BYTES)), dtype)
    by_feature = np.concatenate(blocks, out=keys[:size].reshape(shape))
    if len(keys) > size:
        transpose_into(by_feature, keys[size:].reshape(shape[::-1]), threads)
    return keys


class _Ranked(NamedTuple):
    """By feature of a block."""

    keys: np.ndarray
    counts: np.ndarray
    values: np.ndarray  # the first `count` stand for the keys


@inline
def _rank_by_table(cells: np.ndarray, table: np.ndarray, keys: np.ndarray, values: np.ndarray) -> int:
    """Rank whole numbers that lie close together, without sorting. Returns the count of keys, or 0 for other cells."""
    least, most = np.inf, -np.inf
    for cell in cells:
        if np.floor(cell) < cell:
            return 0
        least, most = cell if cell < least else least, cell if cell > most else most
    if not 0 <= most - least < len(table) - 1:
        return 0
    span, count = int(most - least) + 2, 1
    for place in range(span):
        table[place] = 0
    for row in range(len(cells)):
        keys[row] = MISSING_KEY if np.isnan(cells[row]) else int(cells[row] - least) + 1
        table[keys[row]] = 1
    table[MISSING_KEY] = MISSING_KEY
    for place in range(1, span):
        if table[place]:
            table[place], values[count] = count, least + (place - 1)
            count += 1
    for row in range(len(cells)):
        keys[row] = table[keys[row]]
    return count


@kernel
def _rank_or_tag(cells: np.ndarray, table: np.ndarray, ranked: _Ranked, tags: np.ndarray, row_mask: int) -> int:
    """Rank the features that need no sorting. Each other takes the next row of `tags`; returns how many those are.

    A tag is a cell's bits, turned so that they sort as the cell does, with the lowest replaced by its row: such
    integers sort several times as fast as an argsort runs. Missing cells become −∞.
    """
    tagged = 0
    for feature in range(len(cells)):
        own = cells[feature]
        ranked.counts[feature] = _rank_by_table(own, table, ranked.keys[feature], ranked.values[feature])
        if not ranked.counts[feature]:
            for row in range(len(own)):
                own[row] = -np.inf if np.isnan(own[row]) else own[row] + 0.0  # the sum turns −0 into 0
                bits = np.float64(own[row]).view(np.int64)
                tags[tagged, row] = (bits ^ bits >> 63 & _MAGNITUDE) & ~row_mask | row
            tagged += 1
    return tagged


@kernel
def _rank_by_order(cells: np.ndarray, features: np.ndarray, orders: np.ndarray, row_mask: int, ranked: _Ranked) -> None:
    """A feature's count stays 0 if its order does not sort its cells, as when they differ only in their lowest bits."""
    for at in range(len(features)):
        own, keys, values = cells[features[at]], ranked.keys[features[at]], ranked.values[features[at]]
        key, last, is_sorted = 0, -np.inf, True
        for tag in orders[at]:
            row = np.uint64(tag & row_mask)
            key += own[row] != last
            is_sorted &= own[row] >= last
            keys[row], last = key, own[row]
            values[np.uint64(key)] = last
        ranked.counts[features[at]] = (key + 1) * is_sorted


def _rank_dense(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The keys as [features, rows], each feature's count of keys, and the values of all, one feature after another."""
    (rows, width), cells = block.shape, np.array(block.T, np.float64, order="C")
    ranked = _Ranked(np.empty(cells.shape, np.uint32), np.empty(width, np.int64), np.full((width, rows + 1), -np.inf))
    tags, row_mask = np.empty(cells.shape, np.int64), (1 << rows.bit_length()) - 1
    tags = tags[: _rank_or_tag(cells, np.empty(4 * rows + 256, np.uint32), ranked, tags, row_mask)]
    tags.sort()
    _rank_by_order(cells, np.flatnonzero(ranked.counts == 0), tags, row_mask, ranked)
    if len(unsorted := np.flatnonzero(ranked.counts == 0)):
        _rank_by_order(cells, unsorted, cells[unsorted].argsort(), row_mask, ranked)
    keys = ranked.keys.astype(np.min_scalar_type(int(ranked.counts.max(initial=1)) - 1), copy=False)
    return keys, ranked.counts, ranked.values[np.arange(rows + 1) < ranked.counts[:, None]]


def _rank_sparse(sparse: scipy.sparse.csr_array) -> tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]:
    """Rank all (feature, value) pairs at once, with a missing cell and a zero added to each feature."""
    by_feature, features = sparse.tocsc(), np.arange(sparse.shape[1])
    owners = np.concatenate([features, features, np.repeat(features, np.diff(by_feature.indptr))])
    cells = np.concatenate([np.repeat([-np.inf, 0.0], len(features)), np.fmax(by_feature.data, -np.inf)])
    distinct, value_ranks = np.unique_inverse(cells)
    pairs, places = np.unique_inverse(owners * len(distinct) + value_ranks)
    starts = places[: len(features)]
    _, zero_keys, keys = np.split((places - starts[owners]).astype(np.int32), [len(features), 2 * len(features)])
    entries = by_feature.indptr.astype(np.int64), by_feature.indices.astype(np.int32), keys, zero_keys
    return entries, np.diff(starts, append=len(pairs)), distinct[pairs % len(distinct)]
