"""The held-out rows' verdict on a network."""

import numpy as np

from fenlei.compute.exponentials import exp
from fenlei.compute.jit import kernel
from fenlei.compute.vectors import lane, load, splat

# What the logits may be multiplied by. A network grows overconfident long before it stops learning to rank classes.
SOFTENINGS = (0.92 ** np.arange(16)).astype(np.float32)
_COUNT = len(SOFTENINGS)


@kernel
def add_softened_losses(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, smoothing: float, losses: np.ndarray
) -> None:
    """losses[k] += Σ weight · target · −ln softmax(SOFTENINGS[k] · ln p), the target being the smoothed label."""
    softenings, spread = load(SOFTENINGS, 0, _COUNT), smoothing / probabilities.shape[1]
    for row in range(len(labels)):
        summed, truth = splat(np.float32(0), _COUNT), 0.0
        for label in range(probabilities.shape[1]):
            logarithm = np.log(max(probabilities[row, label], 1e-300))
            summed += exp(softenings * logarithm)
            truth += logarithm * (spread + (1 - smoothing) * (label == labels[row]))
        for k in range(_COUNT):
            losses[k] += weights[row] * (np.log(lane(summed, k)) - SOFTENINGS[k] * truth)
