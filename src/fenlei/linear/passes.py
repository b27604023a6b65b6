"""One pass over rows that computes a loss and its gradient, Xᵀ f(X · coefficients), or the Hessian's diagonal.

Coefficients are [columns, outputs]: the intercept, the dense columns, then the sparse ones. ROWS rows at a time are
standardised into a float64 *tile* [ROWS, padded dense columns], whose column 0 holds ones, and both products are taken
while the tile is in the cache. So the user's array is read once per pass and never copied.
"""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import DOUBLE_LANES, aligned_zeros, convert, fma, load, prefetch, splat, store, total
from fenlei.linear.losses import ROWS, differentiate, weigh_curvatures

LANES = DOUBLE_LANES
_ONE, _TWO, _THREE = map(np.uint64, (1, 2, 3))  # unsigned indices need no test for being negative
_AHEAD = 1024  # cells between a prefetch and its use


@kernel
def fill_tile(dense: tuple[Any, ...], first: int, count: int, tile: np.ndarray) -> None:
    """`dense` is (float32 cells, float64 cells, steps); one of the two has no rows.

    Column j of the tile is (x[j − 1] − steps[0, j]) · steps[1, j] + steps[2, j]. Vectors reach into the neighbouring
    rows, whose cells get a factor of 0.
    """
    singles, doubles, steps = dense
    width, padded, stride, cells = singles.shape[1], tile.shape[1], steps.shape[1], singles.size + doubles.size
    whole = count // 4 * 4 if first > 0 and (first + count - 1) * width + padded <= cells else 0
    for top in range(0, whole, 4):
        ahead = (first + top) * width + max(4 * width, _AHEAD)
        for column in range(0, padded, LANES):
            center, scale = load(steps, column, LANES), load(steps, stride + column, LANES)
            shift = load(steps, 2 * stride + column, LANES)
            for row in range(4):
                at = (first + top + row) * width - 1 + column
                if len(singles):
                    prefetch(singles, ahead + 4 * column + row // 2 * 2 * LANES)
                    x = convert(load(singles, at, LANES), np.float64)
                else:
                    prefetch(doubles, ahead + 4 * column + row * LANES)
                    x = load(doubles, at, LANES)
                store(tile, (top + row) * padded + column, fma(x - center, scale, shift))
    for row in range(whole, count):
        line = tile[row]
        for column in range(width):
            cell = singles[first + row, column] if len(singles) else doubles[first + row, column]
            line[column + 1] = (cell - steps[0, column + 1]) * steps[1, column + 1]
        line[0] = 1


@kernel
def fill_columns(dense: tuple[Any, ...], first: int, out: np.ndarray) -> None:
    """All rows of the dense columns from `first` on, standardised as in `fill_tile`."""
    singles, doubles, steps = dense
    centers, scales = steps[0, first + 1 :], steps[1, first + 1 :]
    for row in range(len(singles)):
        cells = singles[row, first:]
        for column in range(out.shape[1]):
            out[row, column] = (cells[column] - centers[column]) * scales[column]
    for row in range(len(doubles)):
        wide_cells = doubles[row, first:]
        for column in range(out.shape[1]):
            out[row, column] = (wide_cells[column] - centers[column]) * scales[column]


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
    """The tile's sparse entries against `lanes` outputs from k on. `own` is scratch, [lanes]."""

    @inline
    def score(sparse: Any, first: int, count: int, planes: Any, k: int, own: np.ndarray, scores: np.ndarray) -> None:
        (bounds, columns, values), outputs = sparse, planes.shape[1]
        for row in range(count):
            at, stop = np.uint64(bounds[first + row]), np.uint64(bounds[first + row + 1])
            even = odd = splat(0.0, lanes)
            while at + _ONE < stop:
                even = fma(load(planes, columns[at] * outputs + k, lanes), values[at], even)
                odd = fma(load(planes, columns[at + _ONE] * outputs + k, lanes), values[at + _ONE], odd)
                at += _TWO
            if at < stop:
                even = fma(load(planes, columns[at] * outputs + k, lanes), values[at], even)
            store(own, 0, even + odd)
            for output in range(lanes):
                scores[np.uint64(k + output), row] += own[output]

    @inline
    def add(sparse: Any, first: int, count: int, squared: bool, slopes: Any, k: int, own: Any, sums: Any) -> None:
        (bounds, columns, values), outputs = sparse, sums.shape[1]
        for row in range(count):
            for output in range(lanes):
                own[output] = slopes[np.uint64(k + output), row]
            slope = load(own, 0, lanes)
            at, stop = np.uint64(bounds[first + row]), np.uint64(bounds[first + row + 1])
            while at + _THREE < stop and not squared:  # a row's columns differ, so all loads may precede the stores
                a, b = columns[at] * outputs + k, columns[at + _ONE] * outputs + k
                c, d = columns[at + _TWO] * outputs + k, columns[at + _THREE] * outputs + k
                sum_a = fma(slope, values[at], load(sums, a, lanes))
                sum_b = fma(slope, values[at + _ONE], load(sums, b, lanes))
                sum_c = fma(slope, values[at + _TWO], load(sums, c, lanes))
                sum_d = fma(slope, values[at + _THREE], load(sums, d, lanes))
                store(sums, a, sum_a)
                store(sums, b, sum_b)
                store(sums, c, sum_c)
                store(sums, d, sum_d)
                at += _TWO + _TWO
            while at < stop:
                a, value = columns[at] * outputs + k, values[at]
                store(sums, a, fma(slope, value * value if squared else value, load(sums, a, lanes)))
                at += _ONE

    return score, add


(_score_1, _add_1), (_score_4, _add_4) = map(_sparse_loops, (1, 4))


@kernel
def _score_sparse(sparse: Any, first: int, count: int, planes: np.ndarray, own: np.ndarray, scores: np.ndarray) -> None:
    for k in range(0, len(scores) - 3, 4):
        _score_4(sparse, first, count, planes, k, own, scores)
    for k in range(len(scores) & ~3, len(scores)):
        _score_1(sparse, first, count, planes, k, own, scores)


@kernel
def _add_sparse(sparse: Any, first: int, count: int, squared: bool, slopes: np.ndarray, own: Any, sums: Any) -> None:
    for k in range(0, len(slopes) - 3, 4):
        _add_4(sparse, first, count, squared, slopes, k, own, sums)
    for k in range(len(slopes) & ~3, len(slopes)):
        _add_1(sparse, first, count, squared, slopes, k, own, sums)


def sweep_scratch(dense_width: int, outputs: int) -> tuple[np.ndarray, ...]:
    wide = aligned_zeros((ROWS + 2 * outputs, (dense_width // LANES + 1) * LANES), np.float64)
    narrow = aligned_zeros((outputs + 3, ROWS), np.float64)
    return wide[:ROWS], wide[ROWS:-outputs], wide[-outputs:], narrow[:-3], narrow[-3:], np.empty(outputs)


@kernel
def sweep(
    is_diagonal: bool,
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
    A gradient returns the loss and writes state[tiles, outputs, ROWS], which the diagonal reads.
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
        if is_diagonal:
            weigh_curvatures(given, state[first // ROWS], scores)
            for at in range(0, tile.size, LANES):
                store(tile, at, load(tile, at, LANES) * load(tile, at, LANES))
        else:
            _score_dense(tile, planes, scores)
            if len(sparse[0]):
                _score_sparse(sparse, first, count, coefficients[width:], own, scores)
            loss += differentiate(kind, dispersion, scores, given, state[first // ROWS])
        _add_dense(tile, scores, dense_sums)
        if len(sparse[0]):
            _add_sparse(sparse, first, count, is_diagonal, scores, own, sums[width:])
    for k in range(outputs):
        for column in range(width):
            sums[column, k] = dense_sums[k, column]
    return loss
