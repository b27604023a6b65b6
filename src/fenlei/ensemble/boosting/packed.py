"""Adding a batch of rows to a histogram with one 64-bit addition for each bin, and no loss.

A batch's sums are far smaller than a tree's, so its cells fit one word each: from the top, the gradient with its sign,
the hessian and the rows, in as many bits as their sums need. One group's sums, int64[GROUP, 256 bins], then stay in
the L1 cache. A CPU also adds a word to the same place again and again much sooner than a vector, as skewed columns ask.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import (
    aligned_zeros,
    convert,
    lane,
    load,
    maximum,
    prefetch,
    reinterpret,
    shuffle,
    splat,
    store,
)
from fenlei.ensemble.boosting.state import CELL, GROUP, LINE, LOOKAHEAD, Coded

RUN = 32  # rows by which a batch grows

_BATCH = 4096
_PITCH = 264  # a little more than a slot's 256 bins, so that equal bins of two slots fall in different cache sets
_STRIPE = 4  # groups whose bins are copied out together
_CACHED_BYTES = 1 << 21  # a table this small needs no fetching ahead
_U = np.uint64


def batch_space() -> tuple[np.ndarray, ...]:
    """A batch's cells, its words, a stripe of its bins, and the sums, which are zero between uses."""
    words, bins = aligned_zeros(_BATCH + 4, np.int64), aligned_zeros((_BATCH + 2) * _STRIPE, np.uint64)
    return aligned_zeros(_BATCH * CELL, np.int32), words, bins, aligned_zeros(GROUP * _PITCH, np.int64)


@inline
def _bit_length(value: int) -> int:
    return 64 - int(np.int64(leading_zeros(_U(value))))


@inline
def gather(cells: np.ndarray, order: np.ndarray, count: int, batch: np.ndarray) -> tuple[int, int, int]:
    """Copy the cells of as many rows as can be packed. Returns that number, and the gradient's and hessian's shifts."""
    sums = rising = splat(np.int32(0), CELL)
    size = gradient_shift = hessian_shift = 0
    while size < min(count, _BATCH):
        stop = min(size + RUN, count)
        for at in range(_U(size), _U(stop)):
            prefetch(cells, np.int64(order[at + _U(LOOKAHEAD)]) * CELL)
            cell = load(cells, np.int64(order[at]) * CELL, CELL)
            store(batch, np.int64(at) * CELL, cell)
            sums, rising = sums + cell, rising + maximum(cell, 0)
        top = 63 - _bit_length(max(lane(rising, 0), lane(rising, 0) - lane(sums, 0)) | 1)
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
def _add_line(words: Any, shifts: tuple[int, int], histogram: np.ndarray, at: int) -> None:
    """A quad's four words come in the order 0 2 1 3, which keeps each shuffle within a half of the vector."""
    gradients = reinterpret(words, np.int32) >> shifts[0] - 32
    hessians = reinterpret(reinterpret(words & (1 << shifts[0]) - 1, np.uint64) >> shifts[1], np.int32)
    pairs = reinterpret(shuffle(gradients, hessians, (1, 8, 3, 10, 5, 12, 7, 14)), np.int64)
    rows = words & (1 << shifts[1]) - 1
    store(histogram, at, load(histogram, at, 8) + reinterpret(shuffle(pairs, rows, (0, 4, 2, 6)), np.int32))
    store(histogram, at + 8, load(histogram, at + 8, 8) + reinterpret(shuffle(pairs, rows, (1, 5, 3, 7)), np.int32))


@inline
def _unpack(sums: np.ndarray, shifts: tuple[int, int], lines: np.ndarray) -> None:
    """Move the sums of a quad's slots to its lines, two bins at a time."""
    for bin_ in range(0, len(lines) // LINE, 2):
        a, b = load(sums, bin_, 2), load(sums, _PITCH + bin_, 2)
        c, d = load(sums, 2 * _PITCH + bin_, 2), load(sums, 3 * _PITCH + bin_, 2)
        for slot in range(4):
            store(sums, slot * _PITCH + bin_, splat(np.int64(0), 2))
        left, right = shuffle(a, b, (0, 1, 2, 3)), shuffle(c, d, (0, 1, 2, 3))
        _add_line(shuffle(left, right, (0, 4, 2, 6)), shifts, lines, bin_ * LINE)
        if (bin_ + 1) * LINE < len(lines):
            _add_line(shuffle(left, right, (1, 5, 3, 7)), shifts, lines, (bin_ + 1) * LINE)


@inline
def _copy_bins(table: np.ndarray, order: np.ndarray, size: int, first: int, count: int, bins: np.ndarray) -> None:
    """bins[at · _STRIPE + g] = the eight bytes of group first + g in row order[at], for g < count."""
    width = table.shape[1]
    for at in range(size):
        prefetch(table, np.int64(order[_U(at + LOOKAHEAD)]) * width + first + count - 1)
        start = np.int64(order[at]) * width + first
        if start + _STRIPE <= table.size:  # a short stripe runs on into the next row
            store(bins, at * _STRIPE, load(table, start, _STRIPE))
        else:
            for group in range(count):
                store(bins, at * _STRIPE + group, load(table, start + group, 1))


@inline
def _add_words(bins: np.ndarray, words: np.ndarray, slots: int, sums: np.ndarray, upcoming: tuple[Any, ...]) -> None:
    """`slots` is a constant. Bins are read a row early, so that no address waits behind a store.

    For every four rows, `pace` upcoming ones are fetched: spread out like this, memory's delay hides behind the sums.
    """
    (table, column, cells, rows, pace), following, fetched = upcoming, bins[0], 0
    for start in range(0, len(words), 4):
        for _ in range(pace):
            row, fetched = np.int64(rows[_U(min(fetched, len(rows) - 1))]), fetched + 1
            prefetch(table, row * table.shape[1] + column)
            prefetch(cells, row * CELL)
        for step in range(4):
            at = _U(start + step)
            own, following, word = following, bins[(at + _U(1)) * _U(_STRIPE)], words[at]
            for slot in range(slots):
                sums[_U(slot * _PITCH) + (own >> _U(8 * slot) & _U(255))] += word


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
    """Add a gathered batch, `order[:sizes[0]]`, and meanwhile fetch its next stripe, or the rows up to `sizes[1]`."""
    (batch, words, bins, sums), (size, horizon), table = space, sizes, coded.by_row.view(np.uint64)
    _pack(batch, size, shifts, words)
    store(words, size, splat(np.int64(0), 4))
    words, is_large = words[: size + 3 & -4], table.size * 8 + len(table) * 4 * CELL > _CACHED_BYTES
    for first in range(groups[0], groups[1], _STRIPE):
        count = min(_STRIPE, groups[1] - first)
        _copy_bins(table, order, size, first, count, bins)
        is_last, pace = first + count == groups[1], is_large * -(-4 // count)
        column = min((groups[0] if is_last else first + count) + _STRIPE, groups[1]) - 1
        for place in range(count):
            start = min(size * is_last + place * pace * len(words) // 4, horizon - 1)
            upcoming = table, column, cells, order[start:horizon], pace
            slots = len(coded.by_slot) - (first + place) * GROUP
            if slots > 6:
                _add_words(bins[place:], words, 8, sums, upcoming)
            elif slots > 4:
                _add_words(bins[place:], words, 6, sums, upcoming)
            else:
                _add_words(bins[place:], words, 4, sums, upcoming)
            for quad in range(1 + (slots > 4)):
                bounds = coded.quad_lines[2 * (first + place) + quad :]
                _unpack(sums[4 * quad * _PITCH :], shifts, histogram[bounds[0] * LINE : bounds[1] * LINE])
