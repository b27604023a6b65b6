"""The backward pass, in the layout of layout.py. A delta is ∂loss/∂z, at the place of its value."""

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.product import DEPTH, PANEL, add_product, panel_count, transpose
from fenlei.compute.vectors import load, splat, store
from fenlei.neural.layout import INPUTS, OUTPUTS, READS, START, STRIDE, WRITES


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
                add_product(read, stride, scratch, sums, rows, depth, sums[stride:][: rows * PANEL])
                for at in range(0, rows * PANEL if first + depth == layer[OUTPUTS] else 0, PANEL):
                    store(sums, at, load(sums, at, PANEL) * load(slopes, place + at, PANEL))
