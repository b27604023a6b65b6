"""The weights' gradients and the optimiser's step, taken together while a block of gradients is in the cache."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.product import PANEL, add_transposed_product, panel_count
from fenlei.compute.vectors import absolute, fma, load, maximum, prefetch, splat, sqrt, store, total, where
from fenlei.neural.layout import INPUTS, OUTPUTS, READS, START, STRIDE, WRITES

ADAM, MOMENTUM, NESTEROV = range(3)
BLOCK = 128  # rows of a panel of weights whose gradients are made at once
_ROWS_AHEAD = 12
_GAIN_RATE = 32.0  # times the weights': an input that tells nothing is turned down before it is learned by heart

# The weights and their first and second moments, in one layout
type State = tuple[np.ndarray, np.ndarray, np.ndarray]
# method, β₁ or the momentum, β₂, ε, the learning rate, the L2 penalty, and the share of a weight that decay keeps
type Rule = tuple[int, float, float, float, float, float, float]


@inline
def _flushed(x: Any) -> Any:
    """What decays for ever would become a denormal number, which is slow."""
    return where(absolute(x) < 1e-18, 0.0, x)


@kernel
def _step(state: State, start: int, gradients: np.ndarray, rows: np.ndarray, rule: Rule, factor: float) -> None:
    """Move `rows` of the panel at `start`, and zero their gradients. With g = gradient + l2 · w and r = rate · factor:

    Adam: m ← β₁ m + (1 − β₁) g;  v ← β₂ v + (1 − β₂) g²;  w ← keep · w − r m / (√v + ε).
    Momentum: m ← β₁ m − r g;  w ← keep · w + m, or with Nesterov's look ahead, keep · w + β₁ m − r g.
    """
    weights, firsts, seconds = state
    method, beta_1, beta_2, epsilon, rate, l2, keep = rule
    for index, row in enumerate(rows):
        at, ahead = start + row * PANEL, start + rows[min(index + _ROWS_AHEAD, len(rows) - 1)] * PANEL
        for line in range(ahead, ahead + PANEL, 16):  # embeddings lie scattered
            prefetch(weights, line)
            prefetch(firsts, line)
            prefetch(seconds, line)
        weight, first = load(weights, at, PANEL), load(firsts, at, PANEL)
        gradient = _flushed(fma(weight, l2, load(gradients, row * PANEL, PANEL)))
        store(gradients, row * PANEL, splat(np.float32(0), PANEL))
        if method == ADAM:
            first = fma(first, beta_1, gradient * (1 - beta_1))
            second = maximum(fma(load(seconds, at, PANEL), beta_2, gradient * (1 - beta_2) * gradient), 1e-30)
            store(seconds, at, second)
            move = first * -(rate * factor) / (sqrt(second) + epsilon)
        else:
            push = gradient * -(rate * factor)
            move = first = fma(first, beta_1, push)
            if method == NESTEROV:
                move = fma(first, beta_1, push)
        store(firsts, at, _flushed(first))
        store(weights, at, _flushed(fma(weight, keep, move)))


@kernel
def update_dense(
    layers: np.ndarray,
    state: State,
    values: np.ndarray,
    deltas: np.ndarray,
    stride: int,
    batch_size: int,
    rule: Rule,
    factors: np.ndarray,
    gradients: np.ndarray,
    counting: np.ndarray,
    pulls: np.ndarray,
    member: int,
    team: int,
) -> None:
    """Step a member's share of the blocks of weights by aᵀ δ, and of the biases by Σ δ.

    factors[layer] scales the rate of its weights. `counting` is 0, 1, 2 …; `gradients` is zeros.
    Unless it is empty, pulls[panel, i] gets Σ weight · gradient over dense input i's weights in that panel.
    """
    unpenalised = (*rule[:5], 0.0, 1.0)
    for index in range(len(layers)):
        layer = layers[index]
        panels = panel_count(layer[OUTPUTS])
        blocks = panels * max(1, (layer[INPUTS] + BLOCK - 1) // BLOCK)
        for block in range(blocks * member // team, blocks * (member + 1) // team):
            first, panel = block // panels * BLOCK, block % panels
            start, delta = layer[START] + panel * layer[STRIDE], deltas[(layer[WRITES] + panel) * stride :]
            count = min(BLOCK, layer[INPUTS] - first)
            read = values[(layer[READS] + first // PANEL) * stride :]
            upcoming = state[0][start + (1 + first) * PANEL :][: count * PANEL]
            add_transposed_product(read, stride, delta, gradients, count, batch_size, upcoming)
            for row in range(count if index == 0 and pulls.size else 0):
                weight = load(state[0], start + (1 + first + row) * PANEL, PANEL)
                pulls[panel, first + row] = total(weight * load(gradients, row * PANEL, PANEL))
            _step(state, start + (1 + first) * PANEL, gradients, counting[:count], rule, factors[index])
            if first == 0:
                summed = splat(np.float32(0), PANEL)
                for row in range(batch_size):
                    summed += load(delta, row * PANEL, PANEL)
                store(gradients, 0, summed)
                _step(state, start, gradients, counting[:1], unpenalised, 1.0)


@kernel
def update_gains(gains: State, pulls: np.ndarray, rule: Rule, gradients: np.ndarray, counting: np.ndarray) -> None:
    """A gain scales all of its input's weights, so its gradient is Σ weight · gradient / gain."""
    for start in range(0, pulls.shape[1], PANEL):
        summed, gain = splat(np.float32(0), PANEL), load(gains[0], start, PANEL)
        for panel in range(len(pulls)):
            summed += load(pulls[panel], start, PANEL)
        store(gradients, 0, where(gain == 0.0, 0.0, summed / gain))
        _step(gains, start, gradients, counting[:1], rule, _GAIN_RATE)


@kernel
def update_sparse(
    layer: np.ndarray,
    state: State,
    sparse: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    deltas: np.ndarray,
    stride: int,
    rule: Rule,
    factor: float,
    gradients: np.ndarray,
    moving: np.ndarray,
    marks: np.ndarray,
    member: int,
    team: int,
) -> None:
    """The same for the first layer's sparse inputs, of which those in `moving` are stepped.

    Given `marks`, a zero for each sparse input, `moving` is overwritten with just those that the batch holds.
    """
    bounds, columns, entries = sparse
    if len(marks):
        count = 0
        for row in rows:
            for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                column = np.uint32(columns[at])
                moving[np.uint64(count)] = column
                count += 1 - marks[column]
                marks[column] = 1
        moving = moving[:count]
        for column in moving:
            marks[column] = 0
    panels = panel_count(layer[OUTPUTS])
    for panel in range(panels * member // team, panels * (member + 1) // team):
        for row in range(len(rows)):
            delta = load(deltas, (layer[WRITES] + panel) * stride + row * PANEL, PANEL)
            for at in range(np.uint64(bounds[rows[row]]), np.uint64(bounds[rows[row] + 1])):
                to = columns[at] * PANEL
                store(gradients, to, fma(delta, entries[at], load(gradients, to, PANEL)))
        _step(
            state, layer[START] + panel * layer[STRIDE] + (1 + layer[INPUTS]) * PANEL, gradients, moving, rule, factor
        )


@kernel(reorder=True)
def sum_of_squares(layers: np.ndarray, weights: np.ndarray) -> float:
    """Of the weights, without the biases."""
    summed = 0.0
    for layer in layers:
        for panel in range(panel_count(layer[OUTPUTS])):
            start = layer[START] + panel * layer[STRIDE]
            for at in range(np.uint64(start + PANEL), np.uint64(start + layer[STRIDE])):
                summed += np.float64(weights[at]) ** 2
    return summed
