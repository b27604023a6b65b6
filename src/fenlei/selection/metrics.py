"""Metrics of predicted probabilities, each computed on many resamples at once.

Rows are dealt into blocks, and a resample is how often it draws each block: `draws` is float64[blocks, resamples].
F1, ROC AUC and average precision are the positive class's or, with more than two, the mean over the classes.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.sparse

from fenlei.compute.jit import inline, kernel

_LEAST_PROBABILITY = 1e-15


@dataclasses.dataclass(eq=False)
class Truth:
    """The rows that are scored."""

    y: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray  # int64, numbered from 0 without gaps
    positive: int = 1  # of two classes

    def take(self, rows: np.ndarray) -> Truth:
        return Truth(self.y[rows], self.weights[rows], np.zeros(len(rows), np.int64), self.positive)

    def labels(self, class_count: int) -> np.ndarray:
        """The classes that a metric of one class against the rest is averaged over."""
        return np.array([self.positive]) if class_count == 2 else np.unique(self.y)

    def class_totals(self, classes: np.ndarray, weights: np.ndarray, count: int, draws: np.ndarray) -> np.ndarray:
        """[classes, resamples]."""
        return scipy.sparse.csr_array((weights, (classes, self.blocks)), (count, len(draws))) @ draws

    def mean(self, by_row: np.ndarray, draws: np.ndarray) -> np.ndarray:
        totals, weights = (np.bincount(self.blocks, values) for values in (by_row * self.weights, self.weights))
        return ratio(np.einsum("b,br->r", totals, draws), np.einsum("b,br->r", weights, draws))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)


def log_loss(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    given = probabilities[np.arange(len(truth.y)), truth.y]
    return truth.mean(-np.log(np.maximum(given, _LEAST_PROBABILITY)), draws)


def accuracy(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return truth.mean(probabilities.argmax(axis=1) == truth.y, draws)


def _mean_of_defined(by_class: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(by_class, axis=0), np.sum(~np.isnan(by_class), axis=0))


def _hits_and_rows(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_right, count = probabilities.argmax(axis=1) == truth.y, probabilities.shape[1]
    hits, rows = (truth.class_totals(truth.y, truth.weights * kept, count, draws) for kept in (is_right, 1))
    return hits, rows


def balanced_accuracy(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return _mean_of_defined(ratio(*_hits_and_rows(truth, probabilities, draws)))


def f1(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    hits, rows = _hits_and_rows(truth, probabilities, draws)
    guesses = truth.class_totals(probabilities.argmax(axis=1), truth.weights, len(hits), draws)
    return _mean_of_defined(ratio(2 * hits, rows + guesses)[truth.labels(len(hits))])


@kernel
def _count_pairs(
    scores: np.ndarray, signed: np.ndarray, blocks: np.ndarray, draws: np.ndarray, sums: np.ndarray
) -> None:
    """Rows come in falling order of score, and a negative row's weight is negated. For each resample r, sums[:, r] is:

    the weight of the positives; of the negatives; of the pairs in which the positive scores higher, ties counting half;
    the sum of the precision at each positive; and the first two as they were before the current run of tied scores.
    """
    positives, negatives, pairs, precisions, earlier_positives, earlier_negatives = (
        sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    )  # fmt: skip
    for row in range(len(scores)):
        side, drawn = positives if signed[row] > 0 else negatives, draws[blocks[row]]
        for resample in range(len(drawn)):
            side[resample] += abs(signed[row]) * drawn[resample]
        # A run of negatives alone adds nothing that cannot wait.
        is_last = row + 1 == len(scores)
        if is_last or (scores[row + 1] != scores[row] and _has_positive_near(scores, signed, row)):
            for resample in range(len(drawn)):
                above, below = positives[resample], negatives[resample]
                pairs[resample] += (below - earlier_negatives[resample]) * (above + earlier_positives[resample]) / 2
                precisions[resample] += (above - earlier_positives[resample]) * above / (above + below + 1e-300)
                earlier_positives[resample], earlier_negatives[resample] = above, below


@inline
def _has_positive_near(scores: np.ndarray, signed: np.ndarray, row: int) -> bool:
    """False only if this row and the next are negatives that tie with no other row."""
    is_tied = (row > 0 and scores[row - 1] == scores[row]) or (
        row + 2 < len(scores) and scores[row + 2] == scores[row + 1]
    )
    return is_tied or signed[row] > 0 or signed[row + 1] > 0


def _rankings(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """[the sums of `_count_pairs`, classes, resamples]."""
    labels = truth.labels(probabilities.shape[1])
    sums = np.zeros((len(labels), 6, draws.shape[1]))
    for label, own in zip(labels, sums, strict=True):
        order = np.argsort(-(scores := probabilities[:, label].astype(np.float64)))
        signed = np.where(truth.y == label, truth.weights, -truth.weights)
        _count_pairs(scores[order], signed[order], truth.blocks[order], draws, own)
    return sums.swapaxes(0, 1)


def roc_auc(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    positives, negatives, pairs, *_ = _rankings(truth, probabilities, draws)
    return _mean_of_defined(ratio(pairs, positives * negatives))


def average_precision(truth: Truth, probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    positives, _, _, precisions, *_ = _rankings(truth, probabilities, draws)
    return _mean_of_defined(ratio(precisions, positives))


@dataclasses.dataclass(frozen=True)
class Metric:
    title: str
    resampled: Callable[[Truth, np.ndarray, np.ndarray], np.ndarray]
    is_share: bool  # from 0 to 1, and higher is better; otherwise a loss
    of_decisions: bool = False  # it looks only at which class comes first

    def score(self, truth: Truth, probabilities: np.ndarray) -> float:
        """On the rows as they are."""
        return float(self.resampled(truth, probabilities, np.ones((truth.blocks.max() + 1, 1)))[0])

    def as_loss(self, scores: np.ndarray | float) -> np.ndarray:
        """Lower is better, and a score that is undefined is the worst."""
        return np.nan_to_num(np.negative(scores) if self.is_share else scores, nan=np.inf)


METRICS = {
    "log_loss": Metric("Log loss", log_loss, is_share=False),
    "accuracy": Metric("Accuracy", accuracy, is_share=True, of_decisions=True),
    "balanced_accuracy": Metric("Balanced accuracy", balanced_accuracy, is_share=True, of_decisions=True),
    "f1": Metric("F1", f1, is_share=True, of_decisions=True),
    "roc_auc": Metric("ROC AUC", roc_auc, is_share=True),
    "average_precision": Metric("Average precision", average_precision, is_share=True),
}
