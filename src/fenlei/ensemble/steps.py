"""The kernels that give the rows their weights for an ensemble's next member."""

import numpy as np

from fenlei.compute.draws import random_below
from fenlei.compute.jit import kernel

LEAST_WEIGHT = 1e-100  # a row that boosting has long got right must not drop out
_LARGEST_RESPONSE = 4.0


@kernel
def count_draws(seeds: np.ndarray, draws: int, counts: np.ndarray) -> None:
    """Add to `counts`, [seeds, rows], how often each row is drawn, with replacement."""
    for member, seed in enumerate(seeds):
        for draw in range(draws):
            counts[member, np.uint64(random_below(~seed, draw, counts.shape[1]))] += 1.0


@kernel
def scale_by_leaf(weights: np.ndarray, leaves: np.ndarray, root: int, y: np.ndarray, factors: np.ndarray) -> None:
    """`factors` is [a tree's nodes, classes]; `leaves` counts nodes from `root`."""
    for row in range(len(weights)):
        weights[row] = max(weights[row] * factors[np.uint64(leaves[row] - root), np.uint32(y[row])], LEAST_WEIGHT)


@kernel
def working_responses(
    probabilities: np.ndarray, y: np.ndarray, label: int, given: np.ndarray, responses: np.ndarray, weights: np.ndarray
) -> None:
    """LogitBoost's z = (y − p) / (p (1 − p)) for one class, held to ±4, and weights w that keep w z = y − p."""
    for row in range(len(y)):
        residual = (y[row] == label) - probabilities[row]
        inverse = max(1 - abs(residual), 1 / _LARGEST_RESPONSE)
        responses[row] = (2 * (y[row] == label) - 1) / inverse
        weights[row] = given[row] * max(abs(residual) * inverse, 1e-16)
