"""Adding up cells by bin. state.py draws the layout."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import load, prefetch, splat, store
from fenlei.ensemble.boosting.state import BATCH, CELL, GROUP, LINE, LOOKAHEAD, Coded

_MOST_BINS_TO_PAIR = 128


@inline
def _add(histogram: np.ndarray, at: int, cell: Any) -> None:
    store(histogram, at, load(histogram, at, CELL) + cell)


@inline
def _add_to_quad(lines: np.ndarray, bins: int, cell: Any, slots: int) -> None:
    _add(lines, (bins & 255) * LINE, cell)
    _add(lines, (bins >> 8 & 255) * LINE + CELL, cell)
    if slots > 2:
        _add(lines, (bins >> 16 & 255) * LINE + 2 * CELL, cell)
        _add(lines, (bins >> 24) * LINE + 3 * CELL, cell)


@inline
def group_span(quad_lines: np.ndarray, groups: tuple[int, int]) -> range:
    """The offset of each line of some groups."""
    return range(quad_lines[2 * groups[0]] * LINE, quad_lines[2 * groups[1]] * LINE, LINE)


@inline
def cell_offset(quad_lines: np.ndarray, slot: int, bin_: int) -> int:
    return (quad_lines[slot >> 2] + bin_) * LINE + (slot & 3) * CELL


@kernel
def build_histogram(
    coded: Coded,
    cells: np.ndarray,
    order: np.ndarray,
    count: int,
    groups: tuple[int, int],
    batch_space: tuple[np.ndarray, np.ndarray],
    histogram: np.ndarray,
) -> None:
    """Sum the cells of the rows `order[:count]` into some groups, which must be all if any slot is sparse.

    A batch of rows is first copied out, then added a quad at a time, so that the lines in use fit in L1. Short quads
    go in pairs, which gives an addition time to finish before the next row reaches the same cell. A long quad's
    bins are read two rows early, so that no address has to wait behind the stores of the row before.
    """
    for at in group_span(coded.quad_lines, groups):
        store(histogram, at, splat(np.int32(0), LINE))
    (first_group, stop_group), (batch_cells, batch_bins) = groups, batch_space
    width, stride = coded.by_row.shape[1], batch_bins.shape[1] * 2
    dense_stop = min(stop_group, width // 2)
    for batch in range(0, count, BATCH):
        size = min(BATCH, count - batch)
        for at in range(size):
            ahead, row = np.int64(order[np.uint64(batch + at + LOOKAHEAD)]), np.int64(order[np.uint64(batch + at)])
            prefetch(coded.by_row, ahead * width + 2 * first_group)
            prefetch(coded.by_row, ahead * width + 2 * dense_stop - 1)
            prefetch(cells, ahead * CELL)
            store(batch_cells, at * CELL, load(cells, row * CELL, CELL))
            for group in range(first_group, dense_stop):
                store(batch_bins, group * stride + 2 * at, load(coded.by_row, row * width + 2 * group, 2))
        for group in range(first_group, dense_stop):
            words, slots = batch_bins[group], len(coded.by_slot) - group * GROUP
            first, second = coded.quad_lines[2 * group] * LINE, coded.quad_lines[2 * group + 1] * LINE
            if slots > 4 and coded.bin_counts[group * GROUP + 4] <= _MOST_BINS_TO_PAIR:
                for at in range(size):
                    cell = load(batch_cells, at * CELL, CELL)
                    _add_to_quad(histogram[first:], words[at, 0], cell, 4)
                    _add_to_quad(histogram[second:], words[at, 1], cell, slots - 4)
                continue
            for quad in range(1 + (slots > 4)):
                lines = histogram[second if quad else first :]
                bins, following = words[0, quad], words[1, quad]
                for at in range(size):
                    later = words[at + 2, quad]
                    _add_to_quad(lines, bins, load(batch_cells, at * CELL, CELL), 4)
                    bins, following = following, later
    if len(coded.entry_bounds):
        for row in order[:count]:
            cell = load(cells, np.int64(row) * CELL, CELL)
            for offset in coded.entry_cells[coded.entry_bounds[row] : coded.entry_bounds[row + 1]]:
                _add(histogram, offset, cell)


@kernel
def finish_histogram(
    coded: Coded, partials: np.ndarray, total: np.ndarray, groups: tuple[int, int], histogram: np.ndarray
) -> None:
    """Add up the shards' histograms, if any, and give each sparse slot's zero bin what its entries leave of `total`."""
    if len(partials):
        for at in group_span(coded.quad_lines, groups):
            line = load(partials, at, LINE)
            for shard in range(1, len(partials)):
                line += load(partials, shard * partials.shape[1] + at, LINE)
            store(histogram, at, line)
    for slot in range(max(groups[0] * GROUP, coded.by_row.shape[1] * 4), groups[1] * GROUP):
        rest = load(total, 0, CELL)
        for bin_ in range(coded.bin_counts[slot]):
            rest -= load(histogram, cell_offset(coded.quad_lines, slot, bin_), CELL)
        _add(histogram, cell_offset(coded.quad_lines, slot, coded.zero_bins[slot]), rest)


@inline
def subtract_histogram(quad_lines: np.ndarray, groups: tuple[int, int], part: Any, whole: Any) -> None:
    for at in group_span(quad_lines, groups):
        store(whole, at, load(whole, at, LINE) - load(part, at, LINE))
