"""One pass over rows that computes Xᵀ f(X · coefficients): a gradient, a Hessian product or a Hessian's diagonal.

Coefficients are [columns, outputs]: the intercept, the dense columns, then the sparse ones. ROWS rows at a time are
standardised into a float64 *tile* [ROWS, padded dense columns], whose column 0 holds ones, and both products are taken
while the tile is in the cache. So the user's array is read once per pass and never copied.
"""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import DOUBLE_LANES, aligned_zeros, convert, fma, load, prefetch, splat, store, total
from fenlei.linear.losses import ROWS, curve, differentiate

LANES = DOUBLE_LANES
GRADIENT, PRODUCT, DIAGONAL = range(3)
_AHEAD = 512  # cells


@kernel
def fill_tile(dense: tuple[Any, ...], first: int, count: int, tile: np.ndarray) -> None:
    """`dense` is (float32 cells, float64 cells, steps); one of the two has no rows.

    Column j of the tile is (x[j − 1] − steps[0, j]) · steps[1, j] + steps[2, j]. Vectors reach into the neighbouring
    rows, whose cells get a factor of 0.
    """
    singles, doubles, steps = dense
    width, padded, stride, cells = singles.shape[1], tile.shape[1], steps.shape[1], singles.size + doubles.size
    for row in range(count):
        at = (first + row) * width - 1
        if at < 0 or at + padded > cells:
            for column in range(padded):
                tile[row, column] = steps[2, column]
            for column in range(1, width + 1):
                cell = singles[first + row, column - 1] if len(singles) else doubles[first + row, column - 1]
                tile[row, column] = (cell - steps[0, column]) * steps[1, column]
            continue
        for column in range(0, padded, LANES):
            if len(singles):
                prefetch(singles, at + column + 2 * _AHEAD)
                x = convert(load(singles, at + column, LANES), np.float64)
            else:
                prefetch(doubles, at + column + _AHEAD)
                x = load(doubles, at + column, LANES)
            x -= load(steps, column, LANES)
            x = fma(x, load(steps, stride + column, LANES), load(steps, 2 * stride + column, LANES))
            store(tile, row * padded + column, x)


@inline
def _score_four(tile: np.ndarray, row: int, planes: np.ndarray, k: int, both: bool, scores: np.ndarray) -> None:
    """Four rows against output k and, if `both` (a constant), against k + 1."""
    padded = tile.shape[1]
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0, LANES)
    for column in range(0, padded, LANES):
        at = row * padded + column
        x0, x1 = load(tile, at, LANES), load(tile, at + padded, LANES)
        x2, x3 = load(tile, at + 2 * padded, LANES), load(tile, at + 3 * padded, LANES)
        w = load(planes, k * padded + column, LANES)
        a0, a1, a2, a3 = fma(x0, w, a0), fma(x1, w, a1), fma(x2, w, a2), fma(x3, w, a3)
        if both:
            w = load(planes, (k + 1) * padded + column, LANES)
            b0, b1, b2, b3 = fma(x0, w, b0), fma(x1, w, b1), fma(x2, w, b2), fma(x3, w, b3)
    out = scores[k, row:]
    out[0], out[1], out[2], out[3] = total(a0), total(a1), total(a2), total(a3)
    if both:
        out = scores[k + 1, row:]
        out[0], out[1], out[2], out[3] = total(b0), total(b1), total(b2), total(b3)


@inline
def _score_dense(tile: np.ndarray, planes: np.ndarray, scores: np.ndarray) -> None:
    for row in range(0, ROWS, 4):
        for k in range(0, len(planes) - 1, 2):
            _score_four(tile, row, planes, k, True, scores)
        if len(planes) % 2:
            _score_four(tile, row, planes, len(planes) - 1, False, scores)


@inline
def _add_dense(tile: np.ndarray, slopes: np.ndarray, sums: np.ndarray) -> None:
    """sums[k] += Σ slopes[k, row] · tile[row]."""
    padded = tile.shape[1]
    for row in range(0, ROWS, 8):
        for column in range(0, padded, LANES):
            at = row * padded + column
            x0, x1 = load(tile, at, LANES), load(tile, at + padded, LANES)
            x2, x3 = load(tile, at + 2 * padded, LANES), load(tile, at + 3 * padded, LANES)
            x4, x5 = load(tile, at + 4 * padded, LANES), load(tile, at + 5 * padded, LANES)
            x6, x7 = load(tile, at + 6 * padded, LANES), load(tile, at + 7 * padded, LANES)
            for k in range(len(sums)):
                s, to = slopes[k, row:], k * padded + column
                even = fma(x6, s[6], fma(x4, s[4], fma(x2, s[2], fma(x0, s[0], load(sums, to, LANES)))))
                store(sums, to, even + fma(x7, s[7], fma(x5, s[5], fma(x3, s[3], x1 * s[1]))))


def _sparse_loops(lanes: int) -> tuple[Any, Any]:
    """One row's entries against `lanes` outputs from k on."""

    @inline
    def score(columns: np.ndarray, values: np.ndarray, planes: np.ndarray, k: int, out: np.ndarray) -> None:
        outputs, last = planes.shape[1], len(values) - 1
        even = odd = splat(0.0, lanes)
        for half in range(len(values) // 2):
            even = fma(load(planes, columns[2 * half] * outputs + k, lanes), values[2 * half], even)
            odd = fma(load(planes, columns[2 * half + 1] * outputs + k, lanes), values[2 * half + 1], odd)
        if len(values) % 2:
            even = fma(load(planes, columns[last] * outputs + k, lanes), values[last], even)
        store(out, k, load(out, k, lanes) + (even + odd))

    @inline
    def add(columns: np.ndarray, values: np.ndarray, squared: bool, own: np.ndarray, k: int, sums: np.ndarray) -> None:
        outputs, slope = sums.shape[1], load(own, k, lanes)
        for at in range(len(values)):
            to = columns[at] * outputs + k
            store(sums, to, fma(slope, values[at] * values[at] if squared else values[at], load(sums, to, lanes)))

    return score, add


(_score_1, _add_1), (_score_2, _add_2), (_score_4, _add_4) = map(_sparse_loops, (1, 2, 4))


@kernel
def _score_sparse(
    sparse: tuple[Any, ...], rows: range, planes: np.ndarray, own: np.ndarray, scores: np.ndarray
) -> None:
    bounds, outputs = sparse[0], len(own)
    for row in rows:
        columns, values = sparse[1][bounds[row] : bounds[row + 1]], sparse[2][bounds[row] : bounds[row + 1]]
        for k in range(outputs):
            own[k] = scores[k, row % ROWS]
        for k in range(0, outputs - 3, 4):
            _score_4(columns, values, planes, k, own)
        if outputs & 2:
            _score_2(columns, values, planes, outputs & ~3, own)
        if outputs & 1:
            _score_1(columns, values, planes, outputs - 1, own)
        for k in range(outputs):
            scores[k, row % ROWS] = own[k]


@kernel
def _add_sparse(
    sparse: tuple[Any, ...], rows: range, squared: bool, slopes: np.ndarray, own: np.ndarray, sums: np.ndarray
) -> None:
    bounds, outputs = sparse[0], len(own)
    for row in rows:
        columns, values = sparse[1][bounds[row] : bounds[row + 1]], sparse[2][bounds[row] : bounds[row + 1]]
        for k in range(outputs):
            own[k] = slopes[k, row % ROWS]
        for k in range(0, outputs - 3, 4):
            _add_4(columns, values, squared, own, k, sums)
        if outputs & 2:
            _add_2(columns, values, squared, own, outputs & ~3, sums)
        if outputs & 1:
            _add_1(columns, values, squared, own, outputs - 1, sums)


def sweep_scratch(dense_width: int, outputs: int) -> tuple[np.ndarray, ...]:
    wide = aligned_zeros((ROWS + 2 * outputs, (dense_width // LANES + 1) * LANES), np.float64)
    narrow = aligned_zeros((outputs + 3, ROWS), np.float64)
    return wide[:ROWS], wide[ROWS:-outputs], wide[-outputs:], narrow[:-3], narrow[-3:], np.empty(outputs)


@kernel
def sweep(
    mode: int,
    start: int,
    stop: int,
    coefficients: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    sums: np.ndarray,
    dense: tuple[Any, ...],
    sparse: tuple[Any, ...],
    response: tuple[Any, ...],
    state: np.ndarray,
) -> float:
    """Sets `sums`, shaped as the coefficients, from rows start … stop − 1; `start` is a multiple of ROWS.

    `response` is (family, dispersion, weights, y, offsets); the offsets, and `sparse`, may be empty.
    GRADIENT returns the loss and writes state[tiles, outputs, ROWS], which the other two modes read.
    """
    kind, dispersion, weights, y, offsets = response
    outputs, width = sums.shape[1], dense[0].shape[1] + 1
    tile, planes, dense_sums, scores, given, own = scratch
    for k in range(outputs):
        for column in range(width):
            planes[k, column], dense_sums[k, column] = coefficients[column, k], 0.0
    cells = sums.flat
    for at in range(sums.size):
        cells[at] = 0.0
    loss = 0.0
    for first in range(start, stop, ROWS):
        count = min(ROWS, stop - first)
        fill_tile(dense, first, count, tile)
        for at in range(count * tile.shape[1], tile.size, LANES):
            store(tile, at, splat(0.0, LANES))
        if count == ROWS and not len(offsets):
            store(given, 0, load(weights, first, ROWS))
            store(given, ROWS, load(y, first, ROWS))
        else:
            store(given, 0, splat(0.0, ROWS))
            for row in range(count):
                given[0, row], given[1, row] = weights[first + row], y[first + row]
                given[2, row] = offsets[first + row] if len(offsets) else 0.0
        if mode == DIAGONAL:
            for at in range(0, tile.size, LANES):
                store(tile, at, load(tile, at, LANES) * load(tile, at, LANES))
        else:
            _score_dense(tile, planes, scores)
            if len(sparse[0]):
                _score_sparse(sparse, range(first, first + count), coefficients[width:], own, scores)
        if mode == GRADIENT:
            loss += differentiate(kind, dispersion, scores, given, state[first // ROWS])
        else:
            curve(mode == DIAGONAL, scores, given, state[first // ROWS])
        _add_dense(tile, scores, dense_sums)
        if len(sparse[0]):
            _add_sparse(sparse, range(first, first + count), mode == DIAGONAL, scores, own, sums[width:])
    for k in range(outputs):
        for column in range(width):
            sums[column, k] = dense_sums[k, column]
    return loss
