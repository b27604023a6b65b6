"""Exponentials and logarithms on vectors, to a few units in the last place, and the softmax built on them."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import (
    DOUBLE_LANES,
    fma,
    largest,
    load,
    maximum,
    minimum,
    reinterpret,
    rint,
    store,
    total,
    where,
)

LANES = 2 * DOUBLE_LANES  # two registers, so that one's latency hides behind the other's
LOG2_E = 1.4426950408889634
_CACHED_CELLS = 2048
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_SINGLE_ROUNDER = 1.5 * 2.0**23
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def _power_of_two(rounded: Any, r: Any) -> Any:
    """2ᵏ⁺ʳ on float32 lanes, with |r| ≤ ½ and k in the low bits of `rounded`. 2ʳ is a minimax polynomial."""
    series = fma(fma(fma(r, 0.001326472641, 0.009671512716), r, 0.05550733748), r, 0.2402224208)
    series = fma(fma(series, r, 0.6931469776), r, 1.0)
    return reinterpret(reinterpret(series, np.int32) + (reinterpret(rounded, np.int32) << 23), np.float32)


@inline
def exp2(x: Any) -> Any:
    """2ˣ on float32 lanes, for x < 127."""
    x = maximum(x, -125.0)
    rounded = x + _SINGLE_ROUNDER
    return _power_of_two(rounded, x - (rounded - _SINGLE_ROUNDER))


@inline
def exp(x: Any) -> Any:
    """eˣ on float32 lanes, with x held to ±87. k ln 2 is taken off in two parts, so that a large x keeps its digits."""
    x = minimum(maximum(x, -87.0), 87.0)
    k = rint(x * LOG2_E)
    return _power_of_two(k + _SINGLE_ROUNDER, fma(k, 2.12194440e-4, fma(k, -0.693359375, x)) * LOG2_E)


@inline
def exp64(x: Any) -> Any:
    """eˣ: 0 below −708, and e⁷⁰⁸ above 708. x = k ln 2 + r; eʳ by its Taylor series; 2ᵏ by writing the exponent."""
    held = minimum(maximum(x, -708.0), 708.0)
    rounded = fma(held, LOG2_E, _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LN2_LOW, fma(k, -_LN2_HIGH, held))
    s = r * r
    even = fma(fma(fma(fma(fma(s, 1 / 479001600, 1 / 3628800), s, 1 / 40320), s, 1 / 720), s, 1 / 24), s, 0.5)
    odd = fma(fma(fma(fma(fma(s, 1 / 39916800, 1 / 362880), s, 1 / 5040), s, 1 / 120), s, 1 / 6), s, 1.0)
    power = reinterpret((reinterpret(rounded, np.int64) + 1023) << 52, np.float64)
    return where(x < -708.0, 0.0, (fma(even, s, odd * r) + 1.0) * power)


@inline
def log1p64(x: Any) -> Any:
    """ln(1 + x) for x ≥ 0. 1 + x = 2ᵏ m with m near 1; ln m = 2 artanh((m − 1) / (m + 1)) by its series."""
    bits = reinterpret(x + 1.0, np.uint64)
    k = (bits - _ROOT_HALF_BITS) >> 52
    excess = where(k == 0, x, reinterpret(bits - (k << 52), np.float64) - 1.0)  # a small x keeps all its digits
    z = excess / (excess + 2.0)
    s = z * z
    series = fma(fma(fma(fma(fma(s, 2 / 19, 2 / 17), s, 2 / 15), s, 2 / 13), s, 2 / 11), s, 2 / 9)
    series = fma(fma(fma(fma(series, s, 2 / 7), s, 2 / 5), s, 2 / 3), s, 2.0)
    return fma(reinterpret(k | 0x4330000000000000, np.float64) - 2.0**52, 0.6931471805599453, series * z)


@kernel
def exponentiate(values: np.ndarray) -> None:
    """In place, as `exp64`."""
    whole = values.size - values.size % LANES
    for at in range(0, whole, LANES):
        store(values, at, exp64(load(values, at, LANES)))
    for at in range(whole, values.size):
        store(values, at, exp64(load(values, at, 1)))


@kernel
def softmax_rows(scores: np.ndarray) -> None:
    """Turn each row of scores[rows, classes] into probabilities, in place."""
    classes = scores.shape[1]
    whole, together = classes - classes % LANES, _CACHED_CELLS // classes + 1
    for first in range(0, len(scores), together):
        rows = scores[first : first + together]
        for row in range(len(rows)):
            top = rows[row, 0]
            if whole:
                tops = load(rows, row * classes, LANES)
                for k in range(LANES, whole, LANES):
                    tops = maximum(load(rows, row * classes + k, LANES), tops)
                top = largest(tops)
            for last in range(np.uint64(whole), np.uint64(classes)):
                top = rows[row, last] if rows[row, last] > top else top
            for k in range(classes):
                rows[row, k] -= top
        exponentiate(rows)
        for row in range(len(rows)):
            whole_row = 0.0
            if whole:
                sums = load(rows, row * classes, LANES)
                for k in range(LANES, whole, LANES):
                    sums += load(rows, row * classes + k, LANES)
                whole_row = total(sums)
            for last in range(np.uint64(whole), np.uint64(classes)):
                whole_row += rows[row, last]
            share = 1 / whole_row
            for k in range(classes):
                rows[row, k] *= share
