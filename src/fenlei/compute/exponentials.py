"""Exponentials and logarithms on float64 vectors, to a few units in the last place, and the softmax built on them."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import DOUBLE_LANES, fma, load, maximum, minimum, reinterpret, store, where

LANES = 2 * DOUBLE_LANES  # two registers, so that one's latency hides behind the other's
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def exp64(x: Any) -> Any:
    """eˣ: 0 below −708, and e⁷⁰⁸ above 708. x = k ln 2 + r; eʳ by its Taylor series; 2ᵏ by writing the exponent."""
    held = minimum(maximum(x, -708.0), 708.0)
    rounded = fma(held, 1.4426950408889634, _ROUNDER)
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
def softmax_rows(scores: np.ndarray) -> None:
    """Turn each row of scores[rows, classes] into probabilities, in place."""
    rows, classes = scores.shape
    for row in range(rows):
        top = scores[row, 0]
        for k in range(classes):
            top = scores[row, k] if scores[row, k] > top else top
        for k in range(classes):
            scores[row, k] -= top
    whole = scores.size - scores.size % LANES
    for at in range(0, whole, LANES):
        store(scores, at, exp64(load(scores, at, LANES)))
    for at in range(whole, scores.size):
        store(scores, at, exp64(load(scores, at, 1)))
    for row in range(rows):
        whole_row = 0.0
        for k in range(classes):
            whole_row += scores[row, k]
        share = 1 / whole_row
        for k in range(classes):
            scores[row, k] *= share
