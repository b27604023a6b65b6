"""From decision values to probabilities: a sigmoid for each binary problem, then their combination."""

import numpy as np
from scipy.special import expit, log_expit, softmax

_BLOCK_CELLS = 1 << 20
_LEAST = 1e-7


def fit_sigmoid(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and offset of Platt's sigmoid, by Newton's method. `weights` count rows.

    The labels are softened by one imagined row of each class, so that separable scores leave the slope finite.
    """
    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    design = np.stack([scores, np.ones(len(scores))])
    flat = np.array([0.0, np.log((positives + 1) / (negatives + 1))])

    def loss(line: np.ndarray) -> float:
        logits = line @ design
        return weights @ ((1 - targets) * logits - log_expit(logits))

    line, least = flat, loss(flat)
    for _ in range(100):
        fitted = expit(line @ design)
        descent = design @ (weights * (targets - fitted))
        step = np.linalg.lstsq((design * (weights * fitted * (1 - fitted))) @ design.T, descent, rcond=1e-12)[0]
        while (reached := loss(line + step)) > least and step @ descent > 1e-10:
            step /= 2
        line, least = line + step, reached
        if step @ descent <= 1e-10:
            break
    # A model that ranks held-out rows backwards has learned nothing, and must not be turned upside down.
    return line if line[0] > 0 else flat


def against_the_rest_probabilities(logits: np.ndarray) -> np.ndarray:
    return softmax(log_expit(np.hstack([-logits, logits]) if logits.shape[1] == 1 else logits), axis=1)


def coupled_probabilities(logits: np.ndarray, class_count: int) -> np.ndarray:
    """The second method of Wu, Lin and Weng (2004): minimise Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² subject to Σ p = 1.

    rᵢⱼ is the chance of class i given i or j, and `logits` has a column for each pair i < j.
    """
    first, second = np.triu_indices(class_count, 1)
    classes, rows = np.arange(class_count), _BLOCK_CELLS // class_count**2 + 1
    probabilities = np.empty((len(logits), class_count))
    for start in range(0, len(logits), rows):
        chances = np.clip(expit(logits[start : start + rows]), _LEAST, 1 - _LEAST)
        pairs = np.zeros((len(chances), class_count, class_count))
        pairs[:, first, second], pairs[:, second, first] = chances, 1 - chances
        system = -pairs * pairs.mT
        system[:, classes, classes] = np.square(pairs).sum(axis=1)
        # Adding (Σ p)² changes nothing under the constraint, and makes the system regular.
        probabilities[start : start + rows] = np.linalg.solve(system + 1, np.ones(class_count)).clip(0)
    return probabilities / probabilities.sum(axis=1, keepdims=True)
