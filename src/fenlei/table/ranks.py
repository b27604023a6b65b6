"""The exact coded view, for trees: each cell as the rank of its value among its feature's values."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.transpose import transpose_into
from fenlei.table.typed import Table

MISSING_KEY = 0
_BLOCK_CELLS = 1 << 17
_CACHED_BYTES = 1 << 19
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
        dense = _both_ways([keys for keys, _ in blocks], (table.dense_count, len(table)), threads)
        values = [feature for _, block in blocks for feature in block]
        counts = np.array([len(feature) for feature in values], np.int64)
        if table.sparse is None:
            entries = np.zeros(1, np.int64), *np.empty((3, 0), np.int32)
        else:
            entries, sparse_counts, sparse_values = _rank_sparse(table.sparse)
            counts, values = np.concatenate([counts, sparse_counts]), [*values, sparse_values]
        narrow, medium, wide = (dense if dense.dtype == kind else np.empty(0, kind) for kind in _KEY_TYPES)
        bounds = np.concatenate([[0], counts.cumsum()])
        is_category, all_values = table.schema.level_counts > 0, np.concatenate([[], *values])
        keys = Keys._make([narrow, medium, wide, len(table), is_category, *entries, bounds, all_values])
        return cls(keys, len(table), len(counts), int(counts.max(initial=1)))


def _both_ways(blocks: list[np.ndarray], shape: tuple[int, int], threads: int) -> np.ndarray:
    dtype, size = np.result_type(*{block.dtype for block in blocks}), shape[0] * shape[1]
    keys = np.empty(size * (1 + (size * dtype.itemsize > _CACHED_BYTES)), dtype)
    by_feature = np.concatenate(blocks, out=keys[:size].reshape(shape))
    if len(keys) > size:
        transpose_into(by_feature, keys[size:].reshape(shape[::-1]), threads)
    return keys


@kernel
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
def _rank_by_order(cells: np.ndarray, order: np.ndarray, keys: np.ndarray, values: np.ndarray) -> int:
    """`order` sorts the cells, of which the missing ones are −∞."""
    key, last = 0, -np.inf
    for row in order:
        key += cells[row] != last
        keys[row], last = key, cells[row]
        values[key] = last
    return key + 1


def _rank_dense(block: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    columns = np.array(block.T, np.float64, order="C")
    keys, values = np.empty(columns.shape, np.uint32), []
    table, distinct = np.empty(4 * len(block) + 256, np.uint32), np.full(len(block) + 1, -np.inf)
    for cells, column_keys in zip(columns, keys, strict=True):
        if not (count := _rank_by_table(cells, table, column_keys, distinct)):
            np.fmax(cells, -np.inf, out=cells)  # NaN would also take NumPy off its vector sort
            count = _rank_by_order(cells, cells.argsort(), column_keys, distinct)
        values.append(distinct[:count].copy())
    return keys.astype(np.min_scalar_type(max(map(len, values), default=1) - 1), copy=False), values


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
