"""The forward pass, in the layout of layout.py."""

from typing import Any

import numpy as np

from fenlei.compute.draws import random_bits
from fenlei.compute.exponentials import exp
from fenlei.compute.jit import inline, kernel
from fenlei.compute.product import DEPTH, PANEL, add_product, panel_count
from fenlei.compute.vectors import fma, load, maximum, minimum, prefetch, splat, store, where
from fenlei.neural.layout import INPUTS, OUTPUTS, READS, START, STRIDE, WRITES
from fenlei.neural.softmax import write_probabilities

ACTIVATIONS = ("identity", "relu", "logistic", "tanh", "silu")
_IDENTITY, _RELU, _LOGISTIC, _TANH, _SILU = range(5)
_ROWS_AT_ONCE = 48  # in prediction
_ROWS_AHEAD = 4
# One draw times an odd number for each lane gives draws whose high bits are nearly independent in pairs.
_LANE_MULTIPLIERS = np.random.RandomState(0).randint(2**32, size=PANEL, dtype=np.uint32) | np.uint32(1)

# dense float32[rows, columns], then the sparse inputs as CSR parts, whose bounds are empty if there are none
type Inputs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@inline
def _activate(activation: int, z: Any) -> tuple[Any, Any]:
    """The activation's value and slope."""
    one = splat(np.float32(1), PANEL)
    if activation == _IDENTITY:
        return z, one
    if activation == _RELU:
        return where(z <= 0.0, 0.0, z), where(z <= 0.0, 0.0, one)
    # Held to ±20, so that slopes never become denormal numbers, which are slow.
    logistic = one / (exp(minimum(maximum(z * (-2.0 if activation == _TANH else -1.0), -20.0), 20.0)) + 1.0)
    slope = logistic * (one - logistic)
    if activation == _LOGISTIC:
        return logistic, slope
    if activation == _TANH:
        return fma(logistic, 2.0, -1.0), slope * 4.0
    return z * logistic, fma(z, slope, logistic)


@inline
def _gather(dense: np.ndarray, rows: np.ndarray, values: np.ndarray, stride: int) -> None:
    width = dense.shape[1]
    whole = width // PANEL
    for row in range(len(rows)):
        source, ahead = rows[row] * width, rows[min(row + _ROWS_AHEAD, len(rows) - 1)] * width
        for panel in range(whole):
            prefetch(dense, ahead + panel * PANEL)
            store(values, panel * stride + row * PANEL, load(dense, source + panel * PANEL, PANEL))
        prefetch(dense, ahead + width - 1)
        if source + (whole + 1) * PANEL <= dense.size:  # what comes along from the next row is never used
            store(values, whole * stride + row * PANEL, load(dense, source + whole * PANEL, PANEL))
        else:
            for column in range(width - whole * PANEL):
                values[whole * stride + row * PANEL + column] = dense[rows[row], whole * PANEL + column]


@inline
def _add_sparse(inputs: Inputs, rows: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    _, bounds, columns, entries = inputs
    for row in range(len(rows)):
        # Two sums, so that each addition need not wait for the last.
        even, odd = load(sums, row * PANEL, PANEL), splat(np.float32(0), PANEL)
        start, stop = bounds[rows[row]], bounds[rows[row] + 1]
        for at in range(start, stop - 1, 2):
            even = fma(load(table, columns[np.uint64(at)] * PANEL, PANEL), entries[np.uint64(at)], even)
            odd = fma(load(table, columns[np.uint64(at + 1)] * PANEL, PANEL), entries[np.uint64(at + 1)], odd)
        if (stop - start) & 1:
            even = fma(load(table, columns[stop - 1] * PANEL, PANEL), entries[stop - 1], even)
        store(sums, row * PANEL, even + odd)


@kernel
def forward(
    layers: np.ndarray,
    activation: int,
    weights: np.ndarray,
    gains: np.ndarray,
    inputs: Inputs,
    rows: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    stride: int,
    dropout: float,
    seed: int,
    first_draw: int,
) -> None:
    """Fill `values` for `rows` of the inputs: a = f(a′ W + b) · mask / (1 − dropout), and logits in the last layer.

    `gains` multiply the dense inputs, and `slopes` gets each ∂a/∂z at the place of its a. Either may be empty.
    """
    _gather(inputs[0], rows, values, stride)
    for panel in range(len(gains) // PANEL):
        for at in range(panel * stride, panel * stride + len(rows) * PANEL, PANEL):
            store(values, at, load(values, at, PANEL) * load(gains, panel * PANEL, PANEL))
    multipliers = load(_LANE_MULTIPLIERS, 0, PANEL)
    threshold, boost = np.uint32(dropout * 2.0**32), splat(np.float32(1 / (1 - dropout)), PANEL)
    for index in range(len(layers)):
        layer = layers[index]
        depth = layer[INPUTS]
        for first in range(0, max(depth, 1), DEPTH):
            read = values[(layer[READS] + first // PANEL) * stride :]
            for panel in range(panel_count(layer[OUTPUTS])):
                own, place = weights[layer[START] + panel * layer[STRIDE] :], layer[WRITES] + panel
                sums = values[place * stride :]
                if first == 0:
                    for row in range(len(rows)):
                        store(sums, row * PANEL, load(own, 0, PANEL))
                    if index == 0 and len(inputs[1]):
                        _add_sparse(inputs, rows, own[(1 + depth) * PANEL :], sums)
                run, block = min(DEPTH, depth - first), own[(1 + first) * PANEL :]
                upcoming = sums[stride:][: len(rows) * PANEL]
                add_product(read, stride, block, sums, len(rows), run, upcoming)
                if first + DEPTH < depth or index == len(layers) - 1:
                    continue
                for row in range(len(rows)):
                    value, slope = _activate(activation, load(sums, row * PANEL, PANEL))
                    if threshold:
                        draw = np.uint32(random_bits(seed, ((first_draw + row) << 20) + place))
                        mask = where(multipliers * draw >= threshold, boost, 0.0)
                        value, slope = value * mask, slope * mask
                    store(sums, row * PANEL, value)
                    if len(slopes):
                        store(slopes, place * stride + row * PANEL, slope)


@kernel(allocates=True)
def predict(
    layers: np.ndarray,
    activation: int,
    weights: np.ndarray,
    dense: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> int:
    """out[i] = the probabilities of rows[i]. Returns the first i whose logits are not finite, or −1."""
    last = layers[-1]
    stride = (min(len(rows), _ROWS_AT_ONCE) | 1) * PANEL
    values = np.empty((last[WRITES] + panel_count(last[OUTPUTS])) * stride + PANEL, np.float32)
    values = values[-np.int64(values.ctypes.data // 4) % PANEL :]
    inputs, none, zero = (dense, bounds, columns, entries), values[:0], np.int64(0)
    for first in range(0, len(out), _ROWS_AT_ONCE):
        some = rows[first : first + _ROWS_AT_ONCE]
        forward(layers, activation, weights, none, inputs, some, values, none, stride, 0.0, zero, zero)
        row = write_probabilities(
            last[OUTPUTS], values[last[WRITES] * stride :], stride, out[first : first + len(some)]
        )
        if row >= 0:
            return first + row
    return -1
