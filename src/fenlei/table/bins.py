"""The coded view by bins: each feature as one byte, for learners that split on histograms.

Bin 0 is missing. A number x is in bin 1 + (how many of the feature's edges lie below x). A category's commonest levels
have a bin each, and any others count as missing.
"""

import dataclasses

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.transpose import transposed
from fenlei.table.typed import Table, csr_parts, read_only

MOST_BINS = 255  # besides the one for missing
_MOST_CELLS_TO_SORT = 1 << 22
_BLOCK_CELLS = 1 << 17
_FEWEST_BINS = 32
_RUN = 512


@dataclasses.dataclass(eq=False)
class Binning:
    """Feature f owns `cuts[bounds[f]:bounds[f + 1]]`: a number's float64 edges, or a category's levels in bin order."""

    cuts: np.ndarray
    bounds: np.ndarray
    is_category: np.ndarray  # bool[features]

    @property
    def bin_counts(self) -> np.ndarray:
        """Bin 0 included."""
        return np.diff(self.bounds) + np.where(self.is_category, 1, 2)

    def dense_bins(self, dense: np.ndarray, features: np.ndarray, threads: int) -> np.ndarray:
        """uint8[len(features), rows]."""
        bins = np.empty((len(features), len(dense)), np.uint8)
        parts = features, self.cuts, self.bounds, self.is_category
        parallel_blocks(
            lambda start, stop: _bin_dense(dense, start, stop, *parts, bins),
            len(dense),
            max(_RUN, _BLOCK_CELLS // max(len(features), 1)),
            threads,
        )
        return bins

    def sparse_bins(self, table: Table, features: np.ndarray) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """The bins of the stored entries, as [rows, len(features)], and the bin of zero in each feature."""
        assert table.sparse is not None
        chosen = table.sparse[:, features - table.dense_count]
        _, columns, values = csr_parts(chosen, np.float64)
        bins, zero_bins = np.empty(len(values), np.uint8), np.empty(len(features), np.uint8)
        _bin_entries(read_only(features[columns]), values, self.cuts, self.bounds, bins)
        _bin_entries(read_only(features), read_only(np.zeros(len(features))), self.cuts, self.bounds, zero_bins)
        return scipy.sparse.csr_array((bins, chosen.indices, chosen.indptr), shape=chosen.shape), zero_bins


@kernel(allocates=True)
def _bin_dense(
    dense: np.ndarray,
    start: int,
    stop: int,
    features: np.ndarray,
    cuts: np.ndarray,
    bounds: np.ndarray,
    is_category: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Searches a run of rows in step, each level of the search for all of them at once."""
    values, below = np.empty(_RUN), np.empty(_RUN, np.int32)
    for run in range(start, stop, _RUN):
        size = min(_RUN, stop - run)
        for slot, feature in enumerate(features):
            own, out = cuts[bounds[feature] : bounds[feature + 1]], bins[slot, run : run + size]
            for at in range(size):
                values[at], below[at] = dense[np.uint64(run + at), np.uint64(feature)], 0
            count = len(own) + 1
            while count > 1:
                half = count >> 1
                for at in range(size):
                    below[at] += half * (own[np.uint32(below[at] + half - 1)] < values[at])
                count -= half
            if is_category[feature]:
                for at in range(size):
                    out[at] = (below[at] + 1) * (own[np.uint32(min(below[at], len(own) - 1))] == values[at])
            else:
                for at in range(size):
                    out[at] = (below[at] + 1) * (values[at] == values[at])


@kernel
def _bin_entries(
    features: np.ndarray, values: np.ndarray, cuts: np.ndarray, bounds: np.ndarray, out: np.ndarray
) -> None:
    for at, feature in enumerate(features):
        below = 0
        for cut in cuts[bounds[feature] : bounds[feature + 1]]:  # few, and vectorised
            below += cut < values[at]
        out[at] = 0 if np.isnan(values[at]) else below + 1


@kernel(allocates=True)
def _edges(ordered: np.ndarray, zeros: int, most_bins: int, bin_rows: float) -> np.ndarray:
    """Edges that give bins of about equal size, from sorted values, NaN last, and a count of further zeros.

    A value with a whole bin's share gets a bin to itself, and the other values share the other bins.
    """
    values, sizes = np.empty(len(ordered) + 1), np.zeros(len(ordered) + 1, np.int64)
    distinct = total = 0
    for at in range(len(ordered) + 1):
        value = ordered[at] if at < len(ordered) else np.nan
        if zeros and not value < 0:
            values[distinct], sizes[distinct] = 0.0, zeros
            distinct, total, zeros = distinct + 1, total + zeros, 0
        if np.isnan(value):
            break
        if not distinct or value != values[distinct - 1]:
            values[distinct] = value
            distinct += 1
        sizes[distinct - 1] += 1
        total += 1
    commonest = 0
    for size in sizes[:distinct]:
        commonest = max(commonest, size)
    most_bins = min(most_bins, max(_FEWEST_BINS, 2 + int((total - commonest) / bin_rows)))
    large = total / most_bins if distinct > most_bins else 0.0
    free_bins, left = most_bins, total
    for at in range(distinct):
        if sizes[at] >= large:
            free_bins, left = free_bins - 1, left - sizes[at]
    edges = np.empty(most_bins - 1)
    found = filled = 0
    for at in range(distinct - 1):
        filled += sizes[at] * (sizes[at] < large)
        share = left / max(free_bins, 1)
        ends = sizes[at] >= large or filled >= share or (sizes[at + 1] >= large and 2 * filled >= share)
        if ends and found < len(edges):
            middle = values[at] / 2 + values[at + 1] / 2
            edges[found] = middle if values[at] <= middle < values[at + 1] else values[at]
            found += 1
            free_bins, left, filled = free_bins - (filled > 0), left - filled, 0
    return edges[:found]


def _sorted_by_column(sparse: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each column's bounds among the stored values, which rise within it. Turning rows to columns keeps their order."""
    order = np.argsort(sparse.data)
    parts = sparse.data[order], sparse.indices[order], np.arange(len(order) + 1)
    by_column = scipy.sparse.csr_array(parts, shape=(len(order), sparse.shape[1])).tocsc()
    return by_column.indptr.astype(np.int64), by_column.data


@kernel(allocates=True)
def _sparse_edges(
    bounds: np.ndarray, ordered: np.ndarray, rows: int, most_bins: int, bin_rows: float, counts: np.ndarray
) -> np.ndarray:
    """The edges of one column after another. `counts` gets how many each has."""
    edges, found = np.empty(len(ordered)), 0
    for column in range(len(counts)):
        values = ordered[bounds[column] : bounds[column + 1]]
        if len(values) >= bin_rows:
            for edge in _edges(values, rows - len(values), most_bins, bin_rows):
                edges[found], found = edge, found + 1
                counts[column] += 1
    return edges[:found]


def _rows_to_sort(repeats: np.ndarray, most: int) -> np.ndarray:
    """Each row as often as it is repeated or, if those are too many, one from each of equally long stretches."""
    total = repeats.sum()
    if total <= most:
        return np.repeat(np.arange(len(repeats)), repeats.astype(np.int64))
    offsets = np.arange(most) + np.random.default_rng(0).random(most)
    return np.searchsorted(np.cumsum(repeats)[:-1], offsets * (total / most), side="right")


def learn_binning(table: Table, repeats: np.ndarray, most_bins: int, threads: int, leaf_rows: int = 1) -> Binning:
    """From some of the first `len(repeats)` rows. The table may be in shards.

    Bins much smaller than a leaf of `leaf_rows` cost time and add nothing, so a feature with few rows outside its
    commonest value gets fewer, and a sparse feature with too few entries to fill a leaf gets no edges at all.
    """
    rows = _rows_to_sort(repeats, int(np.clip(_MOST_CELLS_TO_SORT // max(table.dense_count, 1), 1 << 13, 1 << 17)))
    bin_rows = leaf_rows * len(rows) / repeats.sum()
    is_category = np.zeros(table.feature_count, bool)
    is_category[: table.dense_count] = table.schema.level_counts > 0

    table = table.gather(rows) if hasattr(table, "gather") else table.take(rows)
    by_feature = transposed(table.dense, threads)

    def dense_cuts(start: int, stop: int) -> list[np.ndarray]:
        block = by_feature[start:stop]
        block.sort()
        return [
            _commonest(values) if is_category[feature] else _edges(values, 0, most_bins, bin_rows)
            for feature, values in enumerate(block, start)
        ]

    width = max(1, _BLOCK_CELLS // len(rows))
    cuts = [own for block in parallel_blocks(dense_cuts, table.dense_count, width, threads) for own in block]
    counts = np.zeros(table.feature_count, np.int64)
    counts[: table.dense_count] = list(map(len, cuts))
    if table.sparse is not None:
        bounds, ordered = _sorted_by_column(table.sparse)
        cuts.append(_sparse_edges(bounds, ordered, len(rows), most_bins, bin_rows, counts[table.dense_count :]))
    return Binning(np.concatenate([np.empty(0), *cuts]), np.concatenate([[0], np.cumsum(counts)]), is_category)


def _commonest(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=1)
    return np.sort(np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, MOST_BINS)])
