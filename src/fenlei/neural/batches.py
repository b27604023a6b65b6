"""Training on a run of batches, by a team of threads inside one kernel.

The team shares out a batch's rows for the forward and backward passes, and then its weights for the step. No sum is
ever split between threads, so the result is the same for any team.
"""

import numpy as np

from fenlei.compute.barrier import meet
from fenlei.compute.jit import kernel
from fenlei.compute.product import PANEL
from fenlei.neural.backward import backward
from fenlei.neural.forward import Inputs, forward
from fenlei.neural.layout import OUTPUTS, WRITES
from fenlei.neural.optimiser import State, update_dense, update_gains, update_sparse
from fenlei.neural.softmax import log_loss

RATE, KEEP, DROPOUT = range(3)  # the columns of a schedule, which has a row for each batch
_ROWS_AT_ONCE = 256  # their values stay in the second-level cache


@kernel
def train_batches(
    barrier: np.ndarray,
    member: int,
    layers: np.ndarray,
    activation: int,
    state: State,
    inputs: Inputs,
    epoch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    edges: np.ndarray,
    schedule: np.ndarray,
    method: tuple[int, float, float, float],
    alpha: float,
    smoothing: float,
    factors: np.ndarray,
    seed: int,
    shared: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    stride: int,
    gains: State,
    own: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """`epoch` holds the rows in order, with their labels, weights and losses; batch b is edges[b] … edges[b + 1]."""
    order, labels, row_weights, losses = epoch
    values, slopes, deltas, pulls = shared
    transposed, gradients, counting, moving, marks = own
    team, logits = len(barrier) - 1, layers[-1, WRITES] * stride
    for batch in range(len(schedule)):
        first, size, now = edges[batch], edges[batch + 1] - edges[batch], schedule[batch]
        end = first + size * (member + 1) // team
        for start in range(first + size * member // team, end, _ROWS_AT_ONCE):
            stop, at = min(start + _ROWS_AT_ONCE, end), (start - first) * PANEL
            rows = order[start:stop]
            forward(
                layers,
                activation,
                state[0],
                gains[0],
                inputs,
                rows,
                values[at:],
                slopes[at:],
                stride,
                now[DROPOUT],
                seed,
                start,
            )
            log_loss(
                layers[-1, OUTPUTS],
                values[logits + at :],
                deltas[logits + at :],
                stride,
                labels[start:stop],
                row_weights[start:stop],
                smoothing,
                size,
                losses[start:stop],
            )
            backward(layers, state[0], slopes[at:], deltas[at:], stride, len(rows), transposed)
        if not meet(barrier, member):
            return
        rule = (*method, now[RATE], alpha / size, now[KEEP])
        update_dense(
            layers, state, values, deltas, stride, size, rule, factors, gradients, counting, pulls, member, team
        )
        if len(inputs[1]):
            rows, factor = order[first : first + size], factors[0]
            update_sparse(
                layers[0], state, inputs[1:], rows, deltas, stride, rule, factor, gradients, moving, marks, member, team
            )
        if not meet(barrier, member):
            return
        update_gains(gains, pulls, rule, gradients, counting)  # each member keeps its own copy
