"""Metrics of predicted probabilities, each computed on many resamples at once.

Rows are dealt into blocks, and a resample is how often it draws each block: `draws` is float64[blocks, resamples].
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from fenlei.compute.jit import kernel

_LEAST_PROBABILITY = 1e-15


@dataclasses.dataclass(eq=False)
class Truth:
    """The rows that are scored."""

    y: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray  # int64, numbered from 0 without gaps

    def mean(self, by_row: np.ndarray, draws: np.ndarray) -> np.ndarray:
        totals, weights = (np.bincount(self.blocks, values) for values in (by_row * self.weights, self.weights))
        return _ratio(np.einsum("b,br->r", totals, draws), np.einsum("b,br->r", weights, draws))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)


def log_loss(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    given = probabilities[np.arange(len(truth.y)), truth.y]
    return truth.mean(-np.log(np.maximum(given, _LEAST_PROBABILITY)), draws)


def accuracy(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return truth.mean(probabilities.argmax(axis=1) == truth.y, draws)


@kernel
def _count_pairs(
    scores: np.ndarray, signed: np.ndarray, blocks: np.ndarray, draws: np.ndarray, sums: np.ndarray
) -> None:
    """Rows come in rising order of score, and a negative row's weight is negated. For each resample r, sums[:, r] is:
    the weight of the pairs in which the positive scores higher, ties counting half; of the positives; of the negatives.
    """
    start = 0
    while start < len(scores):
        stop = start + 1
        while stop < len(scores) and scores[stop] == scores[start]:
            stop += 1
        for step in range(3 if stop > start + 1 else 1):  # half of the tied negatives, the positives, the other half
            for row in range(start, stop):
                weight, drawn = signed[row], draws[blocks[row]]
                if weight < 0 and step != 1:
                    weight *= 0.5 if stop > start + 1 else 1.0
                    for resample in range(len(drawn)):
                        sums[2, resample] -= weight * drawn[resample]
                elif weight > 0 and (step == 1 or stop == start + 1):
                    for resample in range(len(drawn)):
                        sums[0, resample] += weight * drawn[resample] * sums[2, resample]
                        sums[1, resample] += weight * drawn[resample]
        start = stop


def roc_auc(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """With more than two classes, the mean over the classes in the resample of each against the rest."""
    total, counted = np.zeros((2, draws.shape[1]))
    for label in [1] if probabilities.shape[1] == 2 else np.unique(truth.y):
        order = np.argsort(probabilities[:, label])
        signed = np.where(truth.y == label, truth.weights, -truth.weights)
        sums = np.zeros((3, draws.shape[1]))
        _count_pairs(probabilities[order, label], signed[order], truth.blocks[order], draws, sums)
        areas = _ratio(sums[0], sums[1] * sums[2])
        total += np.nan_to_num(areas)
        counted += ~np.isnan(areas)
    return _ratio(total, counted)


@dataclasses.dataclass(frozen=True)
class Metric:
    resampled: Callable[[Truth, np.ndarray, np.ndarray], np.ndarray]
    is_share: bool  # from 0 to 1, and higher is better; otherwise a loss

    def score(self, truth: Truth, probabilities: np.ndarray) -> float:
        """On the rows as they are."""
        return float(self.resampled(truth, probabilities, np.ones((truth.blocks.max() + 1, 1)))[0])

    def as_loss(self, scores: np.ndarray | float) -> np.ndarray:
        """Lower is better, and a score that is undefined is the worst."""
        return np.nan_to_num(np.negative(scores) if self.is_share else scores, nan=np.inf)


METRICS = {"log_loss": Metric(log_loss, False), "accuracy": Metric(accuracy, True), "roc_auc": Metric(roc_auc, True)}
