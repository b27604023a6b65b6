"""From scores to probabilities."""

from typing import Any

import numpy as np

from fenlei.compute.exponentials import exp64, softmax_rows
from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import absolute, load, shuffle, store, where


@inline
def _shares(log_odds: Any) -> tuple[Any, Any]:
    odds = exp64(0.0 - absolute(log_odds))
    likelier = 1.0 / (1.0 + odds)
    return where(log_odds > 0.0, odds * likelier, likelier), where(log_odds > 0.0, likelier, odds * likelier)


@kernel
def _both_classes(log_odds: np.ndarray, out: np.ndarray) -> None:
    """out[rows, 2] from the log odds [rows, 1] of the second class."""
    whole = len(log_odds) & -8
    for at in range(0, whole, 8):
        first, second = _shares(load(log_odds, at, 8))
        store(out, 2 * at, shuffle(first, second, (0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15)))
    for at in range(whole, len(log_odds)):
        first_alone, second_alone = _shares(load(log_odds, at, 1))
        store(out, 2 * at, shuffle(first_alone, second_alone, (0, 1)))


def softmax(scores: np.ndarray) -> np.ndarray:
    """By row. A single column holds the log odds of the second of two classes."""
    if scores.shape[1] == 1:
        _both_classes(np.ascontiguousarray(scores, np.float64), out := np.empty((len(scores), 2)))
    else:
        softmax_rows(out := np.array(scores, np.float64, order="C"))
    return out
