"""Adding a batch of rows to a histogram with one 64-bit addition for each bin, and no loss.

A batch's sums are far smaller than a tree's, so its cells fit one word each: from the top, the gradient with its sign,
the hessian and the rows, in as many bits as their sums need. One group's sums, uint64[256 bins, GROUP], then stay in
the L1 cache. A CPU also adds a word to the same place again and again much sooner than a vector, as skewed columns ask.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import convert, lane, load, maximum, prefetch, reinterpret, shuffle, splat, store
from fenlei.ensemble.boosting.state import BATCH, CELL, GROUP, LINE, LOOKAHEAD, Coded

RUN = 32  # rows by which a batch grows

_NEAR = 12  # rows between a prefetch from the L2 cache and its use
_STRETCH = 16  # rows between two prefetches for the next batch
_U = np.uint64


@inline
def _bit_length(value: int) -> int:
    return 64 - np.int64(leading_zeros(_U(value)))


@inline
def gather(cells: np.ndarray, order: np.ndarray, count: int, batch: np.ndarray) -> tuple[int, int, int]:
    """Copy the cells of as many rows as can be packed. Returns that number, and the gradient's and hessian's shifts."""
    sums = rising = splat(np.int32(0), CELL)
    size = gradient_shift = hessian_shift = 0
    while size < min(count, BATCH):
        stop = min(size + RUN, count)
        for at in range(_U(size), _U(stop)):
            prefetch(cells, np.int64(order[at + _U(LOOKAHEAD)]) * CELL)
            cell = load(cells, np.int64(order[at]) * CELL, CELL)
            store(batch, np.int64(at) * CELL, cell)
            sums, rising = sums + cell, rising + maximum(cell, 0)
        top = 63 - _bit_length(max(lane(rising, 0), lane(rising, 0) - lane(sums, 0)))
        if _bit_length(lane(sums, 1)) + _bit_length(lane(sums, 2)) > top:
            break
        size, gradient_shift, hessian_shift = stop, top, _bit_length(lane(sums, 2))
    return size, gradient_shift, hessian_shift


@inline
def _pack(batch: np.ndarray, size: int, shifts: tuple[int, int], words: np.ndarray) -> None:
    for at in range(0, size, 4):
        a, b = load(batch, at * CELL, 8), load(batch, at * CELL + 8, 8)
        gradients = convert(shuffle(a, b, (0, 4, 8, 12)), np.int64) << shifts[0]
        hessians = convert(shuffle(a, b, (1, 5, 9, 13)), np.int64) << shifts[1]
        store(words, at, gradients + hessians + convert(shuffle(a, b, (2, 6, 10, 14)), np.int64))


@inline
def _unpack(sums: np.ndarray, at: int, shifts: tuple[int, int], histogram: np.ndarray, to: int) -> None:
    """Move a quad's four words to its line. They are in the order 0 2 1 3, which keeps shuffles within halves."""
    words = load(sums, at, 4)
    store(sums, at, splat(np.int64(0), 4))
    gradients = reinterpret(words, np.int32) >> shifts[0] - 32
    hessians = reinterpret(reinterpret(words & (1 << shifts[0]) - 1, np.uint64) >> shifts[1], np.int32)
    pairs = reinterpret(shuffle(gradients, hessians, (1, 8, 3, 10, 5, 12, 7, 14)), np.int64)
    rows = words & (1 << shifts[1]) - 1
    store(histogram, to, load(histogram, to, 8) + reinterpret(shuffle(pairs, rows, (0, 4, 2, 6)), np.int32))
    store(histogram, to + 8, load(histogram, to + 8, 8) + reinterpret(shuffle(pairs, rows, (1, 5, 3, 7)), np.int32))


@inline
def _bins(coded: Coded, row: int, group: int) -> Any:
    return lane(reinterpret(load(coded.by_row, np.int64(row) * coded.by_row.shape[1] + 2 * group, 2), np.uint64), 0)


@inline
def _add_word(sums: np.ndarray, bins: Any, word: int, slots: int) -> None:
    for slot in range(GROUP):
        if slot & 6 < slots:
            sums[(bins >> _U(8 * slot) & _U(255)) * _U(GROUP) + _U(slot & 4 | (slot & 1) << 1 | slot >> 1 & 1)] += word


@kernel
def add_packed(
    coded: Coded,
    cells: np.ndarray,
    order: np.ndarray,
    sizes: tuple[int, int],
    shifts: tuple[int, int],
    groups: tuple[int, int],
    space: tuple[np.ndarray, ...],
    histogram: np.ndarray,
) -> None:
    """Add a gathered batch, `order[:sizes[0]]`, and meanwhile fetch the rows from there to `sizes[1]` from memory."""
    (batch, words, sums), (size, horizon), width = space, sizes, coded.by_row.shape[1]
    _pack(batch, size, shifts, words)
    fetched, pace = size, -(-_STRETCH // (groups[1] - groups[0]))
    first_word, last_word = 2 * groups[0], min(2 * groups[1], 2 * groups[0] + 16) - 1
    for group in range(groups[0], groups[1]):
        slots = len(coded.by_slot) - group * GROUP
        bins, following = _bins(coded, order[0], group), _bins(coded, order[1], group)
        for start in range(0, size, _STRETCH):
            for at in range(_U(fetched), _U(min(fetched + pace, horizon))):
                prefetch(coded.by_row, np.int64(order[at]) * width + first_word)
                prefetch(coded.by_row, np.int64(order[at]) * width + last_word)
                prefetch(cells, np.int64(order[at]) * CELL)
            fetched += pace
            for at in range(_U(start), _U(min(start + _STRETCH, size))):
                prefetch(coded.by_row, np.int64(order[at + _U(_NEAR)]) * width + 2 * group)
                later = _bins(coded, order[at + _U(2)], group)  # early, so that no address waits behind a store
                _add_word(sums, bins, words[at], slots)
                bins, following = following, later
        first, second = coded.quad_lines[2 * group], coded.quad_lines[2 * group + 1]
        for bin_ in range(second - first):
            _unpack(sums, bin_ * GROUP, shifts, histogram, (first + bin_) * LINE)
            if slots > 4:
                _unpack(sums, bin_ * GROUP + 4, shifts, histogram, (second + bin_) * LINE)
