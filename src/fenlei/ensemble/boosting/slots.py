"""Laying a table's features out as slots, and reading trees over slots back as trees over features."""

import dataclasses

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.compute.transpose import transpose_into
from fenlei.compute.vectors import aligned_zeros
from fenlei.ensemble.boosting.state import CATEGORY, CELL, GROUP, LINE, NUMBER, UNUSED, Coded
from fenlei.table.bins import Binning
from fenlei.table.typed import Table
from fenlei.trees.layout import LEAF, Trees


def _padded(features: np.ndarray) -> np.ndarray:
    return np.concatenate([features, np.full(-len(features) % GROUP, -1)])


@dataclasses.dataclass(eq=False)
class Slots:
    binning: Binning
    features: np.ndarray  # of each slot; −1 where it is unused
    coded: Coded

    @classmethod
    def of(cls, table: Table, binning: Binning, usable: np.ndarray, threads: int) -> Slots:
        """Features with similar numbers of bins share a group, since a group has as many lines as its longest needs."""
        bin_counts = binning.bin_counts
        ordered = np.flatnonzero(usable)
        ordered = ordered[np.lexsort((-bin_counts[ordered], binning.is_category[ordered]))]
        dense, sparse = ordered[ordered < table.dense_count], ordered[ordered >= table.dense_count]
        features = np.concatenate([_padded(dense), _padded(sparse)])
        first_sparse = len(_padded(dense))
        slot_bins = np.where(features >= 0, bin_counts[features], 1).astype(np.int32)
        lines = slot_bins.reshape(-1, GROUP).max(axis=1, initial=1)
        quad_lines = np.concatenate([[0], np.cumsum(np.repeat(lines, 2), dtype=np.int64)])

        by_slot = binning.dense_bins(table.dense, dense, threads)
        by_row = aligned_zeros((len(table), first_sparse), np.uint8)
        transpose_into(by_slot, by_row, threads)

        zero_bins = np.zeros(len(features), np.uint8)
        entries = scipy.sparse.csr_array((0, 0), dtype=np.uint8)
        if len(sparse):
            entries, zero_bins[first_sparse : first_sparse + len(sparse)] = binning.sparse_bins(table, sparse)
        entry_slots, columns = first_sparse + entries.indices, entries.tocsc()
        coded = Coded(
            by_row.view(np.uint32),
            by_slot,
            (entries.indptr if len(sparse) else np.empty(0)).astype(np.int64),
            ((quad_lines[entry_slots >> 2] + entries.data) * LINE + (entry_slots & 3) * CELL).astype(np.uint32),
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.int32),
            columns.data,
            quad_lines,
            np.where(features < 0, UNUSED, np.where(binning.is_category[features], CATEGORY, NUMBER)).astype(np.uint8),
            slot_bins,
            zero_bins,
            np.zeros(len(features), np.float32),
        )
        return cls(binning, features, coded)

    def directed(self, directions: np.ndarray) -> Coded:
        """With the monotonic constraints, given by feature."""
        return self.coded._replace(directions=directions[self.features].astype(np.float32))

    def trees(self, grown: np.ndarray) -> tuple[Trees, np.ndarray]:
        """From NODE[trees, most nodes], the trees in the common layout, and the gain of each node's split."""
        sizes = 1 + 2 * np.count_nonzero(grown["first_child"], axis=1)
        used = np.arange(grown.shape[1]) < sizes[:, None]
        first_child, split = grown["first_child"][used], grown["split"]
        is_split = first_child > 0
        feature = np.full(len(first_child), LEAF, np.int32)
        feature[is_split] = self.features[split["slot"][used][is_split]]
        cuts, first_cut = np.append(self.binning.cuts, np.inf), self.binning.bounds[feature]
        cut_count = np.where(is_split, self.binning.bounds[feature + 1] - first_cut, 0)
        is_category = is_split & self.binning.is_category[feature]
        last_left = split["bin"][used]
        threshold = cuts[np.where(is_split & ~is_category & (last_left <= cut_count), first_cut + last_left - 1, -1)]
        missing = np.where(is_split, 1 - split["missing_left"][used], 0).astype(np.int32)

        # Only the levels that part from the missing cells need a route.
        right_bins = split["right_bins"].reshape(-1, 32)[np.flatnonzero(used)[is_category]]
        most_bins = 1 + cut_count[is_category].max(initial=0)
        parting = np.unpackbits(right_bins, axis=1, count=most_bins, bitorder="little") != missing[is_category, None]
        nodes, bins = np.nonzero(parting)
        nodes = np.flatnonzero(is_category)[nodes]

        bounds = np.concatenate([[0], np.cumsum(sizes)])
        cover, value = grown["total"][..., 2][used].astype(np.float64), grown["value"][used]
        _average_upwards(np.where(is_split, np.repeat(bounds[:-1], sizes) + first_child, 0), cover, value)
        trees = Trees(
            bounds,
            feature,
            np.where(is_split & ~is_category, threshold, 0),
            first_child,
            2 * is_split.astype(np.int32),
            missing,
            np.bincount(nodes, minlength=len(feature)).astype(np.int32),
            cuts[first_cut[nodes] + bins - 1].astype(np.int32),
            1 - missing[nodes],
            cover,
            value[:, None],
        )
        return trees, np.where(is_split, split["gain"][used], 0)


@kernel
def _average_upwards(first_child: np.ndarray, cover: np.ndarray, value: np.ndarray) -> None:
    """Give each split the mean value of the rows below it."""
    for node in range(len(value) - 1, -1, -1):
        left = first_child[node]
        if left:
            value[node] = (cover[left] * value[left] + cover[left + 1] * value[left + 1]) / cover[node]
