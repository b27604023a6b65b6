"""Keeping each leaf's rows together in `order`, in rising row number."""

from typing import Any

import numpy as np

from fenlei.compute.draws import random_bits
from fenlei.compute.jit import inline, kernel
from fenlei.compute.masks import chosen_first
from fenlei.compute.vectors import load, splat, store
from fenlei.ensemble.boosting.state import CATEGORY, CELL, Coded


@inline
def _append(order: np.ndarray, at: int, spare: np.ndarray, count: int) -> None:
    tail = order[at:]
    for index in range(count):
        tail[index] = spare[index]


@kernel
def sample_rows(
    settings: Any,
    seed: int,
    start: int,
    stop: int,
    cells: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    total: np.ndarray,
) -> int:
    """List rows `start` … `stop − 1`, the sampled ones first. Returns how many those are, and sums their cells."""
    learned = sampled = max(0, min(stop, settings.learned_rows) - start)
    for at in range(stop - start):
        order[at] = start + at
    if settings.row_share < 1:
        limit, sampled = np.uint64(settings.row_share * 2.0**32), 0
        for at in range(learned):
            order[np.uint64(sampled)] = spare[np.uint64(at - sampled)] = start + at
            sampled += random_bits(seed, settings.first_row + start + at) >> np.uint64(32) < limit
        _append(order, sampled, spare, learned - sampled)
    summed = splat(np.int32(0), CELL)
    for row in order[:sampled]:
        summed += load(cells, np.int64(row) * CELL, CELL)
    store(total, 0, summed)
    return sampled


@inline
def _divide(column: np.ndarray, sides: np.ndarray, order: np.ndarray, spare: np.ndarray, start: int, stop: int) -> Any:
    """Rows are written to both sides, and each side advances by those that are its own: no branch to mispredict."""
    own, right, whole = order[start:stop], np.uint64(0), np.uint64((stop - start) & -8)
    for at in range(np.uint64(0), whole, np.uint64(8)):
        mask = count = np.uint64(0)
        for lane in range(np.uint64(8)):
            side = np.uint64(sides[column[own[at + lane]]])
            mask, count = mask | side << lane, count + side
        rows = load(own, at, 8)
        store(spare, right, chosen_first(rows, np.int64(mask)))
        store(own, at - right, chosen_first(rows, 255 - np.int64(mask)))
        right += count
    for at in range(whole, np.uint64(len(own))):
        row = own[at]
        side = sides[column[row]]
        own[at - right] = spare[right] = row
        right += side
    middle = stop - np.int64(right)
    _append(order, middle, spare, np.int64(right))
    return middle


@kernel
def divide_rows(
    coded: Coded,
    split: Any,
    ranges: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    spread: np.ndarray,
    sides: np.ndarray,
) -> tuple[int, int]:
    """Put a leaf's left rows before its right ones, in both of its `ranges`, and return where the right ones start."""
    slot, last_left = split.slot, split.bin
    if coded.kinds[slot] == CATEGORY:
        for bin_ in range(coded.bin_counts[slot]):
            sides[bin_] = split.right_bins[bin_ >> 3] >> (bin_ & 7) & 1
    else:
        for bin_ in range(len(sides)):
            sides[bin_] = bin_ > last_left
    sides[0] = not split.missing_left
    if slot < len(coded.by_slot):
        column = coded.by_slot[slot]
    else:
        column, sparse_slot = spread, slot - coded.by_row.shape[1] * 4
        for part in (0, 2):
            for row in order[ranges[part] : ranges[part + 1]]:
                column[row] = coded.zero_bins[slot]
        for at in range(coded.column_bounds[sparse_slot], coded.column_bounds[sparse_slot + 1]):
            column[coded.column_rows[at]] = coded.column_bins[at]
    sampled_middle = _divide(column, sides, order, spare, ranges[0], ranges[1])
    return sampled_middle, _divide(column, sides, order, spare, ranges[2], ranges[3])
