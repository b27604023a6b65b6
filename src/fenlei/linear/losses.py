"""Each family's loss and its first two derivatives in the score η, on ROWS rows at a time."""

from typing import Any

import numpy as np

from fenlei.compute.exponentials import exp64, log1p64
from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import absolute, load, maximum, splat, store, total, where

ROWS = 16

GAUSSIAN, BINOMIAL, MULTINOMIAL, POISSON, NEGATIVE_BINOMIAL = range(5)
EXPECTED_NEGATIVE_BINOMIAL = 5  # with the curvature that is expected over y
DISPERSION = 6  # the negative binomial's derivative in ln a, its derivative in η, and its derivative in ln a again


@inline
def _binomial(score: Any, y: Any) -> tuple[Any, Any, Any]:
    """ln(1 + eᶻ), where z is the score against the truth."""
    sign = 1.0 - 2.0 * y
    against, odds = score * sign, exp64(0.0 - absolute(score))
    likelier = 1.0 / (1.0 + odds)
    other = odds * likelier
    return maximum(against, 0.0) + log1p64(odds), sign * where(against > 0.0, likelier, other), likelier * other


@inline
def _counts(kind: int, a: float, score: Any, y: Any) -> tuple[Any, Any, Any]:
    """With μ = exp η: μ − y η for Poisson, and (y + 1/a) ln(1 + a μ) − y η for the variance μ + a μ²."""
    mean = exp64(score)
    if kind == POISSON:
        return mean - y * score, mean - y, mean
    shrink, log, spread = 1.0 / (1.0 + a * mean), log1p64(a * mean), 1.0 + a * y
    expected = mean * shrink
    if kind == DISPERSION:
        cross = a * expected * (y - mean) * shrink
        return spread * expected - log * (1 / a), cross, log * (1 / a) - expected + cross
    curvature = expected * spread * shrink if kind == NEGATIVE_BINOMIAL else expected
    return spread * log * (1 / a) - y * score, (mean - y) * shrink, curvature


@inline
def _multinomial(scores: np.ndarray, y: Any, weights: Any, shares: np.ndarray) -> float:
    """ln Σ exp ηₖ − η[y]."""
    top = truth = load(scores, 0, ROWS)
    for k in range(1, len(scores)):
        score = load(scores, k * ROWS, ROWS)
        top, truth = maximum(top, score), where(y == k, score, truth)
    whole = splat(0.0, ROWS)
    for k in range(len(scores)):
        odds = exp64(maximum(load(scores, k * ROWS, ROWS) - top, -200.0))  # products of shares stay normal numbers
        store(shares, k * ROWS, odds)
        whole += odds
    inverse = 1.0 / whole
    for k in range(len(scores)):
        share = load(shares, k * ROWS, ROWS) * inverse
        store(shares, k * ROWS, share)
        store(scores, k * ROWS, weights * where(y == k, share - 1.0, share))
    return total(weights * (log1p64(whole - 1.0) + (top - truth)))


@kernel
def differentiate(kind: int, a: float, scores: np.ndarray, given: np.ndarray, state: np.ndarray) -> float:
    """Returns the weighted loss, and turns scores[outputs, ROWS] into its slopes. given[3, ROWS] is (w, y, offset).

    state[outputs, ROWS] becomes the curvatures without their weights or, for several outputs, the probabilities.
    """
    weights, y = load(given, 0, ROWS), load(given, ROWS, ROWS)
    if kind == MULTINOMIAL:
        return _multinomial(scores, y, weights, state)
    score = where(weights > 0.0, load(scores, 0, ROWS) + load(given, 2 * ROWS, ROWS), 0.0)
    if kind == GAUSSIAN:
        loss, slope, curvature = 0.5 * (score - y) * (score - y), score - y, splat(1.0, ROWS)
    elif kind == BINOMIAL:
        loss, slope, curvature = _binomial(score, y)
    else:
        loss, slope, curvature = _counts(kind, a, score, y)
    store(scores, 0, weights * slope)
    store(state, 0, curvature)
    return total(weights * loss)


@inline
def weigh_curvatures(given: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """out[outputs, ROWS] = the diagonal of each row's weighted Hessian in η."""
    for k in range(len(out)):
        own = load(state, k * ROWS, ROWS)
        store(out, k * ROWS, load(given, 0, ROWS) * (own * (1.0 - own) if len(out) > 1 else own))
