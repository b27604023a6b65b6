"""The loss and the backward pass, in the layout of layout.py. A delta is ∂loss/∂z, at the place of its value."""

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.product import DEPTH, PANEL, add_product, panel_count, transpose
from fenlei.compute.vectors import exp, largest, load, maximum, splat, store, total, where
from fenlei.neural.layout import INPUTS, OUTPUTS, READS, START, STRIDE, WRITES

_LANES = np.arange(PANEL, dtype=np.int32)


@kernel
def log_loss(
    outputs: int,
    logits: np.ndarray,
    deltas: np.ndarray,
    stride: int,
    labels: np.ndarray,
    weights: np.ndarray,
    batch_size: int,
    losses: np.ndarray,
) -> None:
    """losses = −weight · ln softmax(z)[label], and deltas = weight · (softmax(z) − onehot(label)) / batch_size.

    A single output stands for class 1. The padding beside it, whose logit is always 0, then serves as class 0.
    """
    lanes, classes, panels = load(_LANES, 0, PANEL), max(outputs, 2), panel_count(outputs)
    for row in range(len(labels)):
        at, label = row * PANEL, 1 - labels[row] if outputs == 1 else labels[row]
        tops = splat(np.float32(-np.inf), PANEL)
        for panel in range(panels):
            tops = maximum(tops, where(lanes < classes - panel * PANEL, load(logits, at + panel * stride, PANEL), tops))
        top, summed = largest(tops), np.float32(0)
        for panel in range(panels):
            shares = exp(maximum(load(logits, at + panel * stride, PANEL) - top, -25.0))  # no denormal deltas
            store(deltas, at + panel * stride, shares)
            summed += total(where(lanes < classes - panel * PANEL, shares, 0.0))
        losses[row] = weights[row] * (np.log(summed) + (top - logits[at + label // PANEL * stride + label % PANEL]))
        for panel in range(panels):
            shares = load(deltas, at + panel * stride, PANEL) * (np.float32(1) / summed)
            errors = where(lanes == label - panel * PANEL, shares - 1.0, shares) * (weights[row] / batch_size)
            store(deltas, at + panel * stride, where(lanes < outputs - panel * PANEL, errors, 0.0))


@kernel
def backward(
    layers: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    deltas: np.ndarray,
    stride: int,
    rows: int,
    scratch: np.ndarray,
) -> None:
    """δ′ = (δ Wᵀ) · slope, from the last layer's deltas back to the first's. `scratch` holds DEPTH rows of a panel."""
    zeros = splat(np.float32(0), PANEL)
    for index in range(len(layers) - 1, 0, -1):
        layer = layers[index]
        for first in range(0, layer[OUTPUTS], DEPTH):
            depth = min(DEPTH, layer[OUTPUTS] - first)
            read = deltas[(layer[WRITES] + first // PANEL) * stride :]
            for panel in range(panel_count(layer[INPUTS])):
                place = (layer[READS] + panel) * stride
                sums = deltas[place:]
                for row in range(rows if first == 0 else 0):
                    store(sums, row * PANEL, zeros)
                own = weights[layer[START] + first // PANEL * layer[STRIDE] + (1 + panel * PANEL) * PANEL :]
                transpose(own, layer[STRIDE], panel_count(depth), scratch)
                add_product(read, stride, scratch, sums, rows, depth)
                for at in range(0, rows * PANEL if first + depth == layer[OUTPUTS] else 0, PANEL):
                    store(sums, at, load(sums, at, PANEL) * load(slopes, place + at, PANEL))
