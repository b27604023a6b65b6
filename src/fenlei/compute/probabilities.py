"""From a booster's scores to probabilities."""

import numpy as np

from fenlei.compute.exponentials import softmax_rows
from fenlei.compute.jit import kernel


@kernel
def _both_classes(log_odds: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(log_odds)):
        odds, likelier = np.exp(-abs(log_odds[row, 0])), int(log_odds[row, 0] > 0)
        out[row, likelier], out[row, 1 - likelier] = 1 / (1 + odds), odds / (1 + odds)


def softmax(scores: np.ndarray) -> np.ndarray:
    """By row. A single column holds the log odds of the second of two classes."""
    if scores.shape[1] == 1:
        _both_classes(scores, out := np.empty((len(scores), 2)))
    else:
        softmax_rows(out := np.array(scores, np.float64, order="C"))
    return out
