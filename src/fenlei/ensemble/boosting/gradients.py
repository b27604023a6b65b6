"""From scores to gradients, from gradients to cells, and the loss on held-out rows."""

from typing import Any

import numpy as np

from fenlei.compute.draws import random_bits
from fenlei.compute.exponentials import exp
from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import (
    absolute,
    convert,
    load,
    maximum,
    minimum,
    reinterpret,
    rint,
    shuffle,
    splat,
    store,
    total,
    where,
)
from fenlei.ensemble.boosting.state import BLOCK, CELL, Rows

BINOMIAL, MULTINOMIAL, SQUARED, POISSON, QUANTILE, HUBER = range(6)
_LANES = 8
_COUNTING = np.arange(_LANES, dtype=np.int32)
# Keeps e⁻ˣ, and its products, clear of the subnormal floats that slow a CPU down.
_WIDEST_LOGIT = 40.0
_NOISE_STEP = -0x61C88647  # 2³² over the golden ratio, as an int32


@inline
def _scores(scores: np.ndarray, at: int) -> Any:
    return convert(load(scores, at, _LANES), np.float32)


@inline
def _softmax(rows: Rows, at: int) -> Any:
    """Leave e^(score − largest score) in place of each output's gradient, and return 1 / their sum."""
    outputs, length = rows.scores.shape
    largest = _scores(rows.scores, at)
    for output in range(1, outputs):
        largest = maximum(largest, _scores(rows.scores, output * length + at))
    summed = splat(np.float32(0), _LANES)
    for output in range(outputs):
        power = exp(maximum(_scores(rows.scores, output * length + at) - largest, -_WIDEST_LOGIT))
        store(rows.gradients, 2 * output * length + at, power)
        summed += power
    return 1 / summed


@inline
def _derivatives(settings: Any, score: Any, y: Any) -> tuple[Any, Any]:
    """The gradient and hessian of one output's loss, in the score. Losses without a useful hessian take 1."""
    one = splat(np.float32(1), _LANES)
    if settings.loss == BINOMIAL:
        odds = exp(maximum(0 - absolute(score), -_WIDEST_LOGIT))
        likely = 1 / (1 + odds)
        unlikely = odds * likely
        p, q = where(score > 0, likely, unlikely), where(score > 0, unlikely, likely)
        return where(y > 0, 0 - q, p), likely * unlikely
    if settings.loss == POISSON:
        mean = exp(maximum(score, -_WIDEST_LOGIT))
        return mean - y, mean
    if settings.loss == QUANTILE:
        slope = where(score < y, one * -settings.loss_parameter, where(score > y, one - settings.loss_parameter, 0))
        return slope * settings.gradient_size, one
    if settings.loss == HUBER:
        return minimum(maximum(score - y, -settings.gradient_size), settings.gradient_size), one
    return score - y, one


@kernel
def update_gradients(rows: Rows, settings: Any, first_block: int, stop_block: int) -> None:
    """Fill `rows.gradients` and `rows.magnitudes`. The multinomial hessian is p (1 − p) · K / (K − 1)."""
    outputs, length = rows.scores.shape
    for block in range(first_block, stop_block):
        for at in range(block * BLOCK, (block + 1) * BLOCK, _LANES):
            y = load(rows.y, at, _LANES)
            weight = where(load(_COUNTING, 0, _LANES) + at < settings.learned_rows, load(rows.weights, at, _LANES), 0)
            if settings.loss == MULTINOMIAL:
                inverse_sum = _softmax(rows, at)
                for output in range(outputs):
                    p = load(rows.gradients, 2 * output * length + at, _LANES) * inverse_sum
                    hessian = p * maximum(1 - p, 1e-7) * (outputs / (outputs - 1))
                    store(rows.gradients, 2 * output * length + at, where(y == output, p - 1, p) * weight)
                    store(rows.gradients, (2 * output + 1) * length + at, hessian * weight)
            else:
                gradient, hessian = _derivatives(settings, _scores(rows.scores, at), y)
                store(rows.gradients, at, gradient * weight)
                store(rows.gradients, length + at, hessian * weight)
        for part in range(2 * outputs):
            summed = splat(np.float32(0), _LANES)
            for at in range(block * BLOCK, (block + 1) * BLOCK, _LANES):
                size = absolute(load(rows.gradients, part * length + at, _LANES))
                summed += size if settings.is_coarse else size * convert(load(rows.repeats, at, _LANES), np.float32)
            rows.magnitudes[part >> 1, block, part & 1] = total(summed)


@inline
def fixed_point_scale(magnitudes: np.ndarray) -> float:
    """The largest power of two that keeps the sum of the magnitudes under 2³⁰."""
    summed = 1e-18
    for magnitude in magnitudes:
        summed += magnitude
    # Sums often are powers of two. The margin keeps their last bit from deciding the scale.
    return 2.0 ** np.floor(29.97 - np.log2(summed))


@kernel
def fill_cells(
    rows: Rows,
    settings: Any,
    output: int,
    scales: tuple[float, float],
    seed: int,
    start: int,
    stop: int,
    cells: np.ndarray,
) -> None:
    """Round one repeat's gradient and hessian, then multiply by the repeats, so that a weight equals repeated rows.

    A coarse fit instead adds noise, uniform on ±½ and keyed on the row, so that small values are right on average.
    """
    length = rows.scores.shape[1]
    salt = np.int32(np.int64(random_bits(seed, -1) >> np.uint64(32)) + settings.first_row * _NOISE_STEP)
    for at in range(start, stop, _LANES):
        repeats = load(rows.repeats, at, _LANES)
        gradient = load(rows.gradients, 2 * output * length + at, _LANES) * scales[0]
        hessian = load(rows.gradients, (2 * output + 1) * length + at, _LANES) * scales[1]
        if settings.is_coarse:
            noise = convert((load(_COUNTING, 0, _LANES) + at) * _NOISE_STEP + salt, np.float32) * 0.9999 * 2.0**-32
            g, h = convert(rint(gradient + noise), np.int32), convert(rint(hessian + noise), np.int32)
        else:
            g, h = convert(rint(gradient), np.int32) * repeats, convert(rint(hessian), np.int32) * repeats
        pairs = reinterpret(shuffle(g, h, (0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15)), np.int64)
        counts = reinterpret(convert(reinterpret(repeats, np.uint32), np.uint64), np.int64)
        packed = shuffle(pairs, counts, (0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15))
        store(cells, at * CELL, reinterpret(packed, np.int32))


@kernel
def held_out_loss(rows: Rows, settings: Any, start: int, stop: int) -> float:
    """The weighted sum of the loss over some rows, up to terms that do not depend on the scores."""
    summed = 0.0
    for row in range(start, stop):
        score, y = rows.scores[0, row], rows.y[row]
        if settings.loss == BINOMIAL:
            wrong = -score if y else score
            loss = max(wrong, 0.0) + np.log(1 + np.exp(np.float32(-abs(score))))
        elif settings.loss == MULTINOMIAL:
            for other in rows.scores[:, row]:
                score = max(score, other)
            powers = 0.0
            for other in rows.scores[:, row]:
                powers += np.exp(np.float32(other - score))
            loss = np.log(powers) + score - rows.scores[int(y), row]
        elif settings.loss == POISSON:
            loss = np.exp(score) - y * score
        elif settings.loss == QUANTILE:
            loss = (y - score) * (settings.loss_parameter - (y < score))
        elif settings.loss == HUBER:  # its threshold moves from round to round, so rounds compare on absolute error
            loss = abs(y - score)
        else:
            loss = (y - score) ** 2 / 2
        summed += loss * rows.weights[row] * (1 if settings.is_coarse else rows.repeats[row])
    return summed
