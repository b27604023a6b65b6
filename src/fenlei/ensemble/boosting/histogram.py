"""Adding up cells by bin. state.py draws the layout."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import load, shuffle, splat, store
from fenlei.ensemble.boosting.packed import RUN, add_packed, gather
from fenlei.ensemble.boosting.state import CELL, LINE, Coded

_ROWS_PER_LINE_TO_PACK = 2


@inline
def _add(histogram: np.ndarray, at: int, cell: Any) -> None:
    store(histogram, at, load(histogram, at, CELL) + cell)


@inline
def _add_cells(coded: Coded, batch: np.ndarray, rows: np.ndarray, groups: tuple[int, int], histogram: Any) -> None:
    """For a batch that is too short to repay packing, or too heavy for it."""
    for quad in range(2 * groups[0], min(2 * groups[1], (len(coded.by_slot) + 3) // 4)):
        lines = histogram[coded.quad_lines[quad] * LINE :]
        for at in range(len(rows)):
            bins, cell = coded.by_row[rows[at], np.uint64(quad)], load(batch, at * CELL, CELL)
            for slot in range(4):
                _add(lines, (bins >> 8 * slot & 255) * LINE + slot * CELL, cell)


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
    batch_space: tuple[np.ndarray, ...],
    histogram: np.ndarray,
) -> None:
    """Sum the cells of the rows `order[:count]` into some groups, which must be all if any slot is sparse."""
    for at in group_span(coded.quad_lines, groups):
        store(histogram, at, splat(np.int32(0), LINE))
    dense = groups[0], min(groups[1], coded.by_row.shape[1] // 2)
    done, quads = 0, 2 * (dense[1] - dense[0])
    while done < count and quads > 0:
        rest = order[done:]
        size, gradient_shift, hessian_shift = gather(cells, rest, count - done, batch_space[0])
        if size * quads > _ROWS_PER_LINE_TO_PACK * (coded.quad_lines[2 * dense[1]] - coded.quad_lines[2 * dense[0]]):
            sizes, shifts = (size, min(2 * size, count - done)), (gradient_shift, hessian_shift)
            add_packed(coded, cells, rest, sizes, shifts, dense, batch_space, histogram)
        else:
            size = size or min(RUN, count - done)
            _add_cells(coded, batch_space[0], rest[:size], dense, histogram)
        done += size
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
    whole = load(total, 0, CELL)
    for quad in range(max(2 * groups[0], coded.by_row.shape[1]), 2 * groups[1]):
        rest = shuffle(whole, whole, (0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3))
        first, zero_bins = coded.quad_lines[quad], coded.zero_bins[4 * quad :]
        for line in range(first, coded.quad_lines[quad + 1]):
            rest -= load(histogram, line * LINE, LINE)
        _add(histogram, (first + zero_bins[0]) * LINE, shuffle(rest, rest, (0, 1, 2, 3)))
        _add(histogram, (first + zero_bins[1]) * LINE + CELL, shuffle(rest, rest, (4, 5, 6, 7)))
        _add(histogram, (first + zero_bins[2]) * LINE + 2 * CELL, shuffle(rest, rest, (8, 9, 10, 11)))
        _add(histogram, (first + zero_bins[3]) * LINE + 3 * CELL, shuffle(rest, rest, (12, 13, 14, 15)))


@inline
def subtract_histogram(quad_lines: np.ndarray, groups: tuple[int, int], part: Any, whole: Any) -> None:
    for at in group_span(quad_lines, groups):
        store(whole, at, load(whole, at, LINE) - load(part, at, LINE))
