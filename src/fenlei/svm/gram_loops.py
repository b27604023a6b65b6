"""Blocks of a kernel matrix, and weighted sums of their rows. A block is float32 [slots, columns padded to STRIP]."""

from typing import Any

import numpy as np

from fenlei.compute.exponentials import LOG2_E, exp2
from fenlei.compute.jit import inline, kernel
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, picked_starts, product_tile, squared_distance_tile
from fenlei.compute.vectors import (
    absolute,
    convert,
    fma,
    load,
    maximum,
    minimum,
    prefetch,
    prefetch_to_write,
    splat,
    store,
    where,
)

type Form = tuple[int, float, float, int]  # shape, gamma, coef0, degree

POLYNOMIAL, RBF, SIGMOID = range(3)
STRIP = 4 * TILE_WIDTH  # eight registers: enough chains of operations to hide their latency

_CHUNK_CELLS = 1 << 15  # of panels, to stay in the L2 cache while every row passes
_SPAN = 2048  # sums, to stay in the L1 cache


@inline
def _shaped(inner: Any, shape: int, gamma: np.float32, coef0: np.float32, degree: int) -> Any:
    """The kernel's values from squared distances (RBF) or from dot products."""
    if shape == RBF:
        return exp2(inner * (-gamma * LOG2_E))
    z = fma(inner, gamma, coef0)
    if shape == SIGMOID:  # near zero the quotient cancels, and the series does not
        square = z * z
        series = z * fma(fma(fma(square, -17 / 315, 2 / 15), square, -1 / 3), square, 1.0)
        return where(absolute(z) < 0.2, series, 1.0 - 2.0 / (exp2(minimum(z * (2 * LOG2_E), 100.0)) + 1.0))
    power = splat(np.float32(1), STRIP)
    for _ in range(degree):
        power = power * z
    return power


@kernel
def fill_block(
    left: np.ndarray,
    picks: np.ndarray,
    panels: np.ndarray,
    first: int,
    stop: int,
    form: Form,
    adds: bool,
    block: np.ndarray,
    slots: np.ndarray,
) -> None:
    """block[slots[i], c] = K(left[picks[i]], c) for the columns of the strips first:stop.

    With `adds`, the block comes in holding the other features' share of each dot product or squared distance.
    """
    shape, gamma, coef0, degree = form[0], np.float32(form[1]), np.float32(form[2]), form[3]
    depth, pitch = left.shape[1], block.shape[1]
    chunk = min(_CHUNK_CELLS // ((depth + 1) * STRIP) + 1, _SPAN // 2 // STRIP)
    for strip in range(first, stop, chunk):
        begin, end = strip * STRIP, min(strip + chunk, stop) * STRIP
        for top in range(0, len(picks), TILE_ROWS):
            starts = picked_starts(picks, top, len(picks), depth)
            count = min(TILE_ROWS, len(picks) - top)
            for panel in range(begin // TILE_WIDTH, end // TILE_WIDTH):
                if shape == RBF:
                    sums = squared_distance_tile(left, starts, 1, panels, panel * depth * TILE_WIDTH, TILE_WIDTH, depth)
                else:
                    sums = product_tile(left, starts, 1, panels, panel * depth * TILE_WIDTH, TILE_WIDTH, depth)
                for row in range(TILE_ROWS):
                    if row < count:
                        at = slots[top + row] * pitch + panel * TILE_WIDTH
                        store(block, at, sums[row] + load(block, at, TILE_WIDTH) if adds else sums[row])
            for row in range(top, top + count):
                for at in range(slots[row] * pitch + begin, slots[row] * pitch + end, STRIP):
                    store(block, at, _shaped(load(block, at, STRIP), shape, gamma, coef0, degree))


@kernel
def spread_thin(thin: tuple[np.ndarray, ...], picks: np.ndarray, strips: np.ndarray) -> None:
    """Write the rows `picks` as the columns of zeroed strips [strips, thin width + 1, STRIP], their norms last."""
    bounds, features, values, norms = thin
    for index in range(len(picks)):
        strip, column = strips[index // STRIP], index % STRIP
        for at in range(bounds[picks[index]], bounds[picks[index] + 1]):
            strip[features[at], column] = values[at]
        strip[-1, column] = norms[picks[index]]


@kernel
def fill_thin_share(
    left: tuple[np.ndarray, ...],
    picks: np.ndarray,
    strips: np.ndarray,
    first: int,
    stop: int,
    as_distances: bool,
    adds: bool,
    block: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Dot products or squared distances with the columns of strips[first:stop], as `spread_thin` wrote them."""
    bounds, features, values, norms = left
    for strip in range(first, stop):
        columns = strips[strip]
        for index in range(len(picks)):
            row, share = picks[index], splat(np.float32(0), STRIP)
            ahead = slots[min(index + 4, len(picks) - 1)] * block.shape[1] + strip * STRIP
            for line in range(0, STRIP, 16):  # the CPU does not foresee writes that jump from row to row
                prefetch_to_write(block, ahead + line)
            for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                share = fma(load(columns, features[at] * STRIP, STRIP), values[at], share)
            if as_distances:  # an overflow stays NaN here, and is a kernel value of zero in the end
                share = maximum(0.0, fma(share, -2.0, load(columns[-1], 0, STRIP) + norms[row]))
            to = slots[index] * block.shape[1] + strip * STRIP
            store(block, to, share + load(block, to, STRIP) if adds else share)


@kernel
def fill_rare_share(
    left: tuple[np.ndarray, ...],
    picks: np.ndarray,
    postings: tuple[np.ndarray, ...],
    squared_norms: np.ndarray,
    as_distances: bool,
    dots: np.ndarray,
    block: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Dot products or squared distances. `left` is CSR; `postings` is the columns' CSC; `dots` is zeroed scratch."""
    bounds, features, values = left
    posting_bounds, posting_columns, posting_values = postings
    for index in range(len(picks)):
        norm = 0.0
        for at in range(bounds[picks[index]], bounds[picks[index] + 1]):
            soon = posting_bounds[features[min(at + 3, len(features) - 1)]]
            prefetch(posting_bounds, features[min(at + 8, len(features) - 1)])
            prefetch(posting_columns, soon)
            prefetch(posting_values, soon)
            value = np.float64(values[at])
            norm += value * value
            for posting in range(np.uint64(posting_bounds[features[at]]), np.uint64(posting_bounds[features[at] + 1])):
                dots[np.uint32(posting_columns[posting])] += value * posting_values[posting]
        for column in range(0, block.shape[1], TILE_WIDTH):
            share = load(dots, column, TILE_WIDTH)
            if as_distances:
                share = maximum(0.0, load(squared_norms, column, TILE_WIDTH) + norm - 2.0 * share)
            store(block[slots[index]], column, convert(share, np.float32))
            store(dots, column, splat(0.0, TILE_WIDTH))


@kernel
def add_rows(
    block: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
    first: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    """sums[o, first:stop] += Σ factors[i] · block[slots[i], first:stop] over i in bounds[o]:bounds[o + 1]."""
    pitch = block.shape[1]
    for begin in range(first, stop, _SPAN):
        for output in range(len(sums)):
            for group in range(bounds[output], bounds[output + 1], 8):
                for column in range(begin, min(begin + _SPAN, stop), TILE_WIDTH):
                    running = load(sums, output * pitch + column, TILE_WIDTH)
                    for at in range(np.uint64(group), np.uint64(min(group + 8, bounds[output + 1]))):
                        values = load(block, slots[at] * pitch + column, TILE_WIDTH)
                        running = fma(convert(values, np.float64), factors[at], running)
                    store(sums, output * pitch + column, running)


@kernel(reorder=True)
def add_columns(
    block: np.ndarray, bounds: np.ndarray, columns: np.ndarray, factors: np.ndarray, sums: np.ndarray
) -> None:
    """sums[row, o] = Σ factors[i] · block[row, columns[i]] over i in bounds[o]:bounds[o + 1]."""
    for row in range(len(block)):
        for output in range(sums.shape[1]):
            total = 0.0
            for at in range(np.uint64(bounds[output]), np.uint64(bounds[output + 1])):
                total += factors[at] * block[row, np.uint64(columns[at])]
            sums[row, output] = total
