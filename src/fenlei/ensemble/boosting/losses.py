"""The losses: where each starts, and the leaf values of those that take no Newton step."""

import dataclasses

import numpy as np

from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.gradients import BINOMIAL, HUBER, MULTINOMIAL, POISSON, QUANTILE, SQUARED


def weighted_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The middle of the values that minimise the pinball loss."""
    order = np.argsort(values)
    reached = np.cumsum(weights[order], dtype=np.float64)
    ends = np.searchsorted(reached[:-1], level * reached[-1] * np.array([1 - 1e-9, 1 + 1e-9]))
    return float(values[order[ends]].mean())


@dataclasses.dataclass(frozen=True)
class Loss:
    code: int
    level: float = 0.5  # the quantile to fit or, for Huber's loss, the share of residuals that count as small

    @property
    def needs_line_search(self) -> bool:
        return self.code in (QUANTILE, HUBER)

    @property
    def is_additive(self) -> bool:
        """Whether a score is in the target's own units."""
        return self.code in (SQUARED, QUANTILE, HUBER)

    def baseline(self, y: np.ndarray, weights: np.ndarray, class_count: int) -> np.ndarray:
        """The best constant score for each output."""
        if self.code in (BINOMIAL, MULTINOMIAL):
            totals = np.bincount(y, weights, class_count)
            logs = np.log(np.maximum(totals / totals.sum(), 1e-12))
            return np.diff(logs) if self.code == BINOMIAL else logs
        if self.needs_line_search:
            return np.array([weighted_quantile(y, weights, self.level if self.code == QUANTILE else 0.5)])
        mean = y[0] + np.average(y - y[0], weights=weights)
        return np.array([np.log(max(mean, 1e-12)) if self.code == POISSON else mean])

    def typical_size(self, sample: Sample, baseline: np.ndarray) -> float:
        """A rough scale for the loss, which makes a tolerance independent of the target's units."""
        if not self.is_additive:
            return 1.0
        return float(np.abs(sample.y - baseline).mean()) ** (2 if self.code == SQUARED else 1)

    def gradient_size(self, residuals: np.ndarray, weights: np.ndarray) -> float:
        """Huber's threshold; or the scale that makes a quantile's gradient about as large as its steps."""
        if self.code == HUBER:
            # Where most residuals are exactly zero, a threshold of zero would hide the others.
            return weighted_quantile(np.abs(residuals), weights, self.level) or float(np.abs(residuals).max())
        return float(np.float32(np.average(np.abs(residuals), weights=weights) / (2 * self.level * (1 - self.level))))

    def line_search(self, residuals: np.ndarray, weights: np.ndarray, gradient_size: float) -> float:
        """A leaf's best step. Huber's is one step of its iteration from the median, as in Friedman (2001)."""
        if self.code == QUANTILE:
            return weighted_quantile(residuals, weights, self.level)
        median = weighted_quantile(residuals, weights, 0.5)
        return median + float(np.average(np.clip(residuals - median, -gradient_size, gradient_size), weights=weights))
