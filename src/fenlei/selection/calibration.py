"""Calibration: q ∝ (p + floor)^power · prior^tilt.

A power above 1 sharpens, and one below softens. With two parameters for any number of classes it cannot overfit much,
and it keeps the order of the rows where there are two classes.
"""

import dataclasses

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.records import Record, require, require_array

_IDENTITY = np.array([1.0, 0.0])
_LEAST_POWER = 0.01
_PULL = np.array([1.0, 0.1])  # towards the identity, which keeps the power finite where no row is wrong
_LEAST_GAIN = 1.0  # in the log likelihood of all rows
_MOST_STEPS = 30


class Calibration(Record):
    floor: float
    power: float
    offsets: np.ndarray  # float64[classes]: tilt · ln prior

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        logits = self.power * np.log(probabilities + self.floor) + self.offsets
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def validate(self) -> None:
        require_array(self.offsets, np.float64, (None,), "calibration")
        require(0 < self.floor < 1 and 0 < self.power < 1e6 and (np.abs(self.offsets) < 1e9).all(), "calibration")


@kernel
def _sum_derivatives(
    logs: np.ndarray,
    log_priors: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    power: float,
    tilt: float,
    given: np.ndarray,
    sums: np.ndarray,
) -> None:
    """sums += the weighted log loss, its gradient in (power, tilt), and the three entries of its Hessian.

    `given` gets each row's calibrated probability of its own class.
    """
    for row in range(len(y)):
        largest = -np.inf
        for label in range(len(log_priors)):
            largest = max(largest, power * logs[row, label] + tilt * log_priors[label])
        total = a = b = aa = ab = bb = 0.0
        for label in range(len(log_priors)):
            log, log_prior = logs[row, label], log_priors[label]
            logit = power * log + tilt * log_prior - largest
            if logit > -25:
                odds = np.exp(logit) if logit < 0 else 1.0
                total, a, b = total + odds, a + odds * log, b + odds * log_prior
                aa, ab, bb = aa + odds * log * log, ab + odds * log * log_prior, bb + odds * log_prior * log_prior
        a, b, weight = a / total, b / total, weights[row]
        loss = np.log(total) + largest - power * logs[row, y[row]] - tilt * log_priors[y[row]]
        given[row] = np.exp(-loss)
        sums[0] += weight * loss
        sums[1] += weight * (a - logs[row, y[row]])
        sums[2] += weight * (b - log_priors[y[row]])
        sums[3] += weight * (aa / total - a * a)
        sums[4] += weight * (ab / total - a * b)
        sums[5] += weight * (bb / total - b * b)


@dataclasses.dataclass(eq=False)
class Calibrator:
    """Fits calibrations of the same held-out probabilities under several weightings, each starting from the last."""

    probabilities: np.ndarray
    y: np.ndarray
    priors: np.ndarray
    floor: float

    def __post_init__(self) -> None:
        self._logs = np.log(np.add(self.probabilities, self.floor, dtype=np.float32, order="C"))
        self._log_priors, self._start = np.log(self.priors), _IDENTITY
        own = self.probabilities[np.arange(len(self.y)), self.y].astype(np.float64)
        self._plain = (own + self.floor) / (1 + self.floor * len(self.priors))

    def _at(self, point: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        given, sums, away = np.empty(len(self.y)), np.zeros(6), point - _IDENTITY
        _sum_derivatives(self._logs, self._log_priors, self.y, weights, point[0], point[1], given, sums)
        return sums + np.array([_PULL @ away**2 / 2, *(_PULL * away), _PULL[0], 0, _PULL[1]]), given

    def fit(self, weights: np.ndarray) -> tuple[Calibration, np.ndarray]:
        """By Newton's method. Also returns each row's probability of its own class. A row weighs 1 on average."""
        point = self._start
        sums, given = self._at(point, weights)
        for _ in range(_MOST_STEPS):
            step = -np.linalg.solve(sums[[[3, 4], [4, 5]]], sums[1:3])
            if point[0] + step[0] < _LEAST_POWER:
                step[0] = _LEAST_POWER - point[0]
                step[1] = -(sums[2] + sums[4] * step[0]) / sums[5]
            while (promise := -step @ sums[1:3]) > 0.02 and (found := self._at(point + step, weights))[0][0] > sums[0]:
                step /= 3
            if not promise > 0.02:
                break
            point, (sums, given) = point + step, found
        self._start = point
        if sums[0] + _LEAST_GAIN > -np.einsum("r,r", weights, np.log(self._plain)):
            point, given = _IDENTITY, self._plain
        return Calibration(self.floor, float(point[0]), point[1] * self._log_priors), given
