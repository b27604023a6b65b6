"""From the last layer's logits to probabilities, the loss and its deltas, in the layout of layout.py.

A single output stands for class 1. The padding beside it, whose logit is always 0, then serves as class 0.
"""

import numpy as np

from fenlei.compute.exponentials import exp
from fenlei.compute.jit import inline, kernel
from fenlei.compute.product import PANEL, panel_count
from fenlei.compute.vectors import absolute, bits, largest, load, maximum, splat, store, total, where

_LANES = np.arange(PANEL, dtype=np.int32)


@inline
def _exponentiate(
    outputs: int, logits: np.ndarray, stride: int, floor: float, out: np.ndarray
) -> tuple[np.float32, np.float32]:
    """out = exp(max(z − top, floor)) for one row. Returns the top logit, and the sum over the classes."""
    lanes, classes = load(_LANES, 0, PANEL), max(outputs, 2)
    tops = splat(np.float32(-np.inf), PANEL)
    for panel in range(panel_count(outputs)):
        tops = maximum(tops, where(lanes < classes - panel * PANEL, load(logits, panel * stride, PANEL), tops))
    top, sums = largest(tops), splat(np.float32(0), PANEL)
    for panel in range(panel_count(outputs)):
        shares = exp(maximum(load(logits, panel * stride, PANEL) - top, floor))
        store(out, panel * stride, shares)
        sums += where(lanes < classes - panel * PANEL, shares, 0.0)
    return top, total(sums)


@kernel
def write_probabilities(outputs: int, logits: np.ndarray, stride: int, out: np.ndarray) -> int:
    """Overwrites the logits. Returns the first row in which one is not finite, or −1."""
    for row in range(len(out)):
        own = logits[row * PANEL :]
        for panel in range(panel_count(outputs)):
            if bits(absolute(load(own, panel * stride, PANEL)) < np.inf) != (1 << PANEL) - 1:
                return row
        if outputs == 1:
            odds = np.exp(-np.float64(abs(own[0])))
            out[row, np.int64(own[0] > 0)], out[row, np.int64(own[0] <= 0)] = 1 / (1 + odds), odds / (1 + odds)
        else:
            _exponentiate(outputs, own, stride, -80.0, own)
    for row in range(len(out) if outputs > 1 else 0):  # apart, so that one row's sum need not wait for its exponentials
        shares, summed = out[row], 0.0
        for label in range(outputs):
            shares[label] = logits[np.uint64(label // PANEL * stride + row * PANEL + label % PANEL)]
            summed += shares[label]
        for label in range(outputs):
            shares[label] *= 1 / summed
    return -1


@kernel
def log_loss(
    outputs: int,
    logits: np.ndarray,
    deltas: np.ndarray,
    stride: int,
    labels: np.ndarray,
    weights: np.ndarray,
    smoothing: float,
    batch_size: int,
    losses: np.ndarray,
) -> None:
    """losses = −weight · ln softmax(z)[label], and deltas = weight · (softmax(z) − target) / batch_size.

    The target is the label, less the share `smoothing`, which is spread over all classes.
    """
    lanes, spread = load(_LANES, 0, PANEL), smoothing / max(outputs, 2)
    for row in range(len(labels)):
        at, label = row * PANEL, 1 - labels[row] if outputs == 1 else labels[row]
        top, summed = _exponentiate(outputs, logits[at:], stride, -25.0, deltas[at:])  # no denormal deltas
        losses[row] = weights[row] * (np.log(summed) + (top - logits[at + label // PANEL * stride + label % PANEL]))
        for panel in range(panel_count(outputs)):
            shares = load(deltas, at + panel * stride, PANEL) * (np.float32(1) / summed)
            errors = where(lanes == label - panel * PANEL, shares - (1 - smoothing), shares) - spread
            errors *= weights[row] / batch_size
            store(deltas, at + panel * stride, where(lanes < outputs - panel * PANEL, errors, 0.0))
