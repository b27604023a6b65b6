"""What the charts of a classifier's errors show: counts at each threshold, and calibration. None of it is per row."""

import dataclasses
import functools
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix_at_thresholds

from fenlei.selection.metrics import ratio

MOST_CURVES = 30
_CURVE_STEPS = 200
_Z = 1.96


def decision_rule(model: Any, classes: list[Any]) -> tuple[int | None, float | None]:
    """With two classes, the position of the positive one and the probability above which the model predicts it."""
    if len(classes) > 2:
        return None, None
    threshold = getattr(model, "threshold_", getattr(model, "threshold", None))
    return classes.index(getattr(model, "positive_", classes[1])), 0.5 if threshold is None else float(threshold)


@dataclasses.dataclass(eq=False)
class Curve:
    """One class against the rest, as the threshold on its probability falls."""

    label: Any
    prevalence: float
    false_positive_rate: np.ndarray
    recall: np.ndarray
    precision: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid([0, *self.recall], [0, *self.false_positive_rate]))


@dataclasses.dataclass(eq=False)
class Calibration:
    """Rows in bins of the stated probability: how often it came true, with Wilson's 95% interval."""

    stated: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass(eq=False)
class Cuts:
    """The rows whose stated probability is above each threshold, and the others, by whether it came true."""

    thresholds: np.ndarray
    true_above: np.ndarray
    false_above: np.ndarray
    true_below: np.ndarray
    false_below: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.true_above, self.true_above + self.false_above)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.true_above, self.true_above + self.true_below)

    @property
    def below(self) -> np.ndarray:
        return self.true_below + self.false_below

    @property
    def share_above(self) -> np.ndarray:
        above = self.true_above + self.false_above
        return above / (above + self.below)


@dataclasses.dataclass(eq=False)
class Performance:
    """Predictions for rows that the model was not fitted on. Classes are positions in `classes`.

    The *stated* probability is that of the `positive` class or, without one, that of the predicted class.
    """

    classes: list[Any]
    actual: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None  # [rows, classes]; None for a model without
    weights: np.ndarray
    positive: int | None = None
    threshold: float | None = None  # above which the model predicts the positive class

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights))

    @functools.cached_property
    def _counts(self) -> np.ndarray:
        """The weights, scaled to add up to the number of rows."""
        return self.weights / self.weights.mean() if self.is_weighted else np.ones(len(self.weights))

    @functools.cached_property
    def confusion(self) -> np.ndarray:
        """[actual, predicted]."""
        count = len(self.classes)
        return np.bincount(self.actual * np.int64(count) + self.predicted, self._counts, count**2).reshape(count, -1)

    @property
    def totals(self) -> np.ndarray:
        return self.confusion.sum(axis=1)

    @property
    def confusion_shares(self) -> np.ndarray:
        """Of each actual class."""
        return self.confusion / np.where(self.totals > 0, self.totals, 1)[:, None]

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.confusion.diagonal(), self.totals)

    def commonest_errors(self, most: int) -> list[tuple[Any, Any, float]]:
        """(actual class, predicted class, rows)."""
        errors = self.confusion - np.diag(self.confusion.diagonal())
        cells = zip(*np.divmod(np.argsort(-errors, axis=None, kind="stable")[:most], len(errors)), strict=True)
        return [(self.classes[a], self.classes[p], errors[a, p]) for a, p in cells if errors[a, p]]

    def _require_probabilities(self) -> np.ndarray:
        if self.probabilities is None:
            raise ValueError("the model gives no probabilities: fit an SVM with probability=True")
        return self.probabilities

    @functools.cached_property
    def curves(self) -> list[Curve]:
        """For the positive class, or else for the commonest ones. A class needs rows both in it and outside it."""
        probabilities, totals = self._require_probabilities(), self.totals
        labels = np.sort(np.argsort(-totals, kind="stable")[:MOST_CURVES]) if self.positive is None else [self.positive]
        return [self._curve(at, probabilities[:, at]) for at in labels if totals[at] and np.count_nonzero(totals) > 1]

    def _curve(self, label: int, scores: np.ndarray) -> Curve:
        _, false, _, true, _ = confusion_matrix_at_thresholds(self.actual == label, scores, sample_weight=self._counts)
        length = true / true[-1] + false / false[-1]
        ends = np.searchsorted(length, np.linspace(0, 2, _CURVE_STEPS + 1))
        kept = np.union1d(ends, np.maximum(ends - 1, 0))  # with both ends of each long step, which tied scores make
        true, false = true[kept], false[kept]
        precision = true / (true + false)
        return Curve(self.classes[label], precision[-1], false / false[-1], true / true[-1], precision)

    @functools.cached_property
    def _statements(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's stated probability, and its count if that came true."""
        about = self.predicted if self.positive is None else self.positive
        return self._require_probabilities()[np.arange(len(self.actual)), about], self._counts * (self.actual == about)

    @functools.cached_property
    def calibration(self) -> Calibration:
        (stated, true), counts = self._statements, self._counts
        bin_count = int(np.clip(np.sqrt(len(stated)) / 3, 3, 10))
        bins = np.unique_inverse(np.minimum(np.floor(stated * bin_count), bin_count - 1)).inverse_indices
        totals = np.bincount(bins, counts)
        observed, rows = np.bincount(bins, true) / totals, totals**2 / np.bincount(bins, counts**2)
        middle = (rows * observed + _Z**2 / 2) / (rows + _Z**2)
        reach = _Z * np.sqrt(rows * observed * (1 - observed) + _Z**2 / 4) / (rows + _Z**2)
        return Calibration(np.bincount(bins, counts * stated) / totals, observed, middle - reach, middle + reach)

    @functools.cached_property
    def cuts(self) -> Cuts:
        """At each hundredth, and at the model's own threshold."""
        stated, true = self._statements
        thresholds = np.union1d(np.arange(101) / 100, [] if self.threshold is None else [self.threshold])
        passed = np.searchsorted(thresholds, np.minimum(stated, 1))
        sums = np.cumsum([np.bincount(passed, part, len(thresholds)) for part in (true, self._counts - true)], axis=1)
        return Cuts(thresholds, *(sums[:, -1:] - sums), *sums)
