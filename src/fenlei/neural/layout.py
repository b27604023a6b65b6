"""How the kernels hold a network: all in the panels of compute/product.py, whose width depends on the CPU.

The weights are one flat float32 array. Each panel of a layer holds a row of biases, a row for each dense input, in the
first layer a row for each sparse input, and zeros up to a whole number of PANEL rows. A batch's values are another flat
array: the panels of the dense inputs, then those of each layer's outputs. `layers` is int64[layers, 6], with the
columns named below.
"""

import numpy as np

from fenlei.compute.product import PANEL, panel_count
from fenlei.compute.vectors import aligned_zeros

INPUTS = 0  # the dense ones
OUTPUTS = 1
START = 2  # in the weights
STRIDE = 3  # of the weights' panels
READS = 4  # the first panel of its inputs, among a batch's values
WRITES = 5  # the first panel of its outputs


def lay_out(coefs: list[np.ndarray], dense_width: int) -> np.ndarray:
    layers = np.empty((len(coefs), 6), np.int64)
    start = reads = 0
    for layer, (rows, outputs) in enumerate(coef.shape for coef in coefs):
        inputs, stride = rows if layer else dense_width, (1 + panel_count(rows) * PANEL) * PANEL
        layers[layer] = inputs, outputs, start, stride, reads, reads + panel_count(inputs)
        start += stride * panel_count(outputs)
        reads += panel_count(inputs)
    return layers


def _panels(layer: list[int], weights: np.ndarray) -> np.ndarray:
    """A view of one layer as [panels, rows, PANEL]."""
    panels = panel_count(layer[OUTPUTS])
    return weights[layer[START] : layer[START] + panels * layer[STRIDE]].reshape(panels, -1, PANEL)


def pack(layers: np.ndarray, coefs: list[np.ndarray], intercepts: list[np.ndarray]) -> np.ndarray:
    last = layers[-1].tolist()
    weights = aligned_zeros(last[START] + panel_count(last[OUTPUTS]) * last[STRIDE], np.float32)
    for layer, coef, intercept in zip(layers.tolist(), coefs, intercepts, strict=True):
        for panel, first in zip(_panels(layer, weights), range(0, len(intercept), PANEL), strict=True):
            width = min(PANEL, len(intercept) - first)
            panel[0, :width] = intercept[first : first + width]
            panel[1 : 1 + len(coef), :width] = coef[:, first : first + width]
    return weights


def with_gains(layers: np.ndarray, weights: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """A copy of the weights with the dense inputs' gains, if there are any, multiplied into the first layer."""
    weights, count = weights.copy(), min(len(gains), layers[0, INPUTS])
    _panels(layers[0].tolist(), weights)[:, 1 : 1 + count] *= gains[:count, None]
    return weights


def unpack(layers: np.ndarray, weights: np.ndarray, sparse_width: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    coefs, intercepts = [], []
    for index, layer in enumerate(layers.tolist()):
        rows = 1 + layer[INPUTS] + (0 if index else sparse_width)
        matrix = _panels(layer, weights)[:, :rows].transpose(1, 0, 2).reshape(rows, -1)[:, : layer[OUTPUTS]]
        coefs.append(matrix[1:].copy())
        intercepts.append(matrix[0].copy())
    return coefs, intercepts
