"""Scoring candidates on their held-out predictions, and choosing a blend of them.

Every choice is made several times. Version 0 uses all held-out rows, and gives the model. Each later version leaves one
part of them out, and predicts that part: together those predictions show how the whole procedure does on new rows,
whatever luck it picks up from trying many candidates.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from fenlei.selection.blend import with_doubt
from fenlei.selection.calibration import Calibration, Calibrator
from fenlei.selection.decisions import stakes_for
from fenlei.selection.metrics import METRICS, Truth

KEPT_OF_A_FAMILY = 4  # only its best can join a blend, so that the others' models can be freed
_STEPS = 24
_MOST_MEMBERS = 8
_LEAST_GAIN = 3e-4  # of the loss: a member that adds less is not worth its time at prediction
_MOST_ROWS_TO_BLEND_ON = 40_000
_FINAL_FLOOR = 1e-12
_DOUBTED_ROWS = 0.1


@dataclasses.dataclass(eq=False)
class Standing:
    """How one candidate did. The last four have an entry for each version."""

    family: str
    predict_seconds: float  # for 1,000 rows
    probabilities: np.ndarray  # float32[held-out rows, classes], not calibrated
    calibrations: list[Calibration]
    given: np.ndarray  # float32[versions, held-out rows]: the calibrated probability of each row's class
    losses: np.ndarray  # the log loss
    penalties: np.ndarray  # the search's metric, lower being better


@dataclasses.dataclass(eq=False)
class Choice:
    weights: dict[int, float]  # by position among the standings
    calibration: Calibration
    stakes: np.ndarray
    probabilities: np.ndarray  # for all held-out rows


def mean_loss(given: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return -np.einsum("...r,r->...", np.log(np.maximum(given, 1e-30)), shares)


def greedy_weights(given: np.ndarray, shares: np.ndarray, costs: np.ndarray, most_cost: float) -> np.ndarray:
    """Caruana's selection: add whichever candidate lowers the log loss of the mean most, the same one again if need be.

    `given` is [candidates, rows], `shares` sums to 1, and the members' `costs` stay within `most_cost`.
    """
    counts, total = np.zeros(len(given)), np.zeros(given.shape[1], given.dtype)
    best, least = counts, np.inf
    for step in range(1, _STEPS + 1):
        losses = mean_loss((total + given) / step, shares).astype(np.float64)
        is_new = counts == 0
        losses[is_new] *= 1 + _LEAST_GAIN
        is_barred = (costs + costs[~is_new].sum() > most_cost) | (np.count_nonzero(counts) >= _MOST_MEMBERS)
        losses[is_new & is_barred] = np.inf
        chosen = int(losses.argmin() if np.isfinite(losses).any() else costs.argmin())
        counts, total = counts + (np.arange(len(given)) == chosen), total + given[chosen]
        if losses[chosen] <= least:
            best, least = counts, losses[chosen]
    return best / best.sum()


def eligible(standings: Sequence[Standing], version: int, most_seconds: float) -> list[int]:
    """The best few of each family, the best first; those that predict too slowly only if all do."""
    quick = [at for at, standing in enumerate(standings) if standing.predict_seconds <= most_seconds]
    if not quick:
        return [int(np.argmin([standing.predict_seconds for standing in standings]))]
    seen: collections.Counter[str] = collections.Counter()
    kept = []
    for at in sorted(quick, key=lambda at: (standings[at].penalties[version], standings[at].losses[version])):
        seen[standings[at].family] += 1
        kept += [at] * (seen[standings[at].family] <= KEPT_OF_A_FAMILY)
    return kept


@dataclasses.dataclass(eq=False)
class Judge:
    truth: Truth
    parts: list[np.ndarray]  # of the held-out rows; none if they are too few to divide
    priors: np.ndarray
    metric: str
    stakes: np.ndarray | None  # the user's
    most_predict_seconds: float

    def __post_init__(self) -> None:
        self._weights = np.tile(self.truth.weights / self.truth.weights.mean(), (1 + len(self.parts), 1))
        for weights, part in zip(self._weights[1:], self.parts, strict=True):
            weights[part] = 0
        self.doubt = _DOUBTED_ROWS / max(len(self.truth.y), 100)

    def standing(self, family: str, probabilities: np.ndarray, floor: float, predict_seconds: float) -> Standing:
        calibrator = Calibrator(probabilities, self.truth.y, self.priors, floor)
        calibrations, by_version = zip(*map(calibrator.fit, self._weights), strict=True)
        given = np.array(by_version, np.float32)
        losses = np.array([mean_loss(own, w / w.sum()) for own, w in zip(given, self._weights, strict=True)])
        penalties = losses
        if self.metric != "log_loss":
            penalties = np.array([self._penalty(c.apply(probabilities), at) for at, c in enumerate(calibrations)])
        return Standing(family, predict_seconds, probabilities, list(calibrations), given, losses, penalties)

    def stakes_of(self, probabilities: np.ndarray, version: int) -> np.ndarray:
        if self.stakes is not None:
            return self.stakes
        return stakes_for(self.metric, dataclasses.replace(self.truth, weights=self._weights[version]), probabilities)

    def _penalty(self, probabilities: np.ndarray, version: int) -> float:
        metric, rows = METRICS[self.metric], np.flatnonzero(self._weights[version])
        leaning = probabilities * self.stakes_of(probabilities, version) if metric.of_decisions else probabilities
        return float(metric.as_loss(metric.score(self.truth.take(rows), leaning[rows])))

    def blend_weights(self, standings: Sequence[Standing], version: int = 0) -> dict[int, float]:
        pool, rows = eligible(standings, version, self.most_predict_seconds), np.flatnonzero(self._weights[version])
        rows = rows[:: len(rows) // _MOST_ROWS_TO_BLEND_ON + 1]
        given = np.array([standings[at].given[version, rows] for at in pool])
        shares = (self._weights[version, rows] / self._weights[version, rows].sum()).astype(np.float32)
        costs = np.array([standings[at].predict_seconds for at in pool])
        weights = greedy_weights(given, shares, costs, self.most_predict_seconds)
        return {at: float(weight) for at, weight in zip(pool, weights, strict=True) if weight}

    def choose(self, standings: Sequence[Standing], version: int = 0) -> Choice:
        """The blend with the least log loss, the steadiest guide; or one candidate, if the metric prefers it."""
        choice = self._completed(standings, self.blend_weights(standings, version), version)
        leader = eligible(standings, version, self.most_predict_seconds)[0]
        if self.metric != "log_loss" and standings[leader].penalties[version] < self._penalty(
            choice.probabilities, version
        ):
            return self._completed(standings, {leader: 1.0}, version)
        return choice

    def _completed(self, standings: Sequence[Standing], weights: dict[int, float], version: int) -> Choice:
        mean = np.sum(
            [w * standings[at].calibrations[version].apply(standings[at].probabilities) for at, w in weights.items()], 0
        )
        calibration, _ = Calibrator(mean, self.truth.y, self.priors, _FINAL_FLOOR).fit(self._weights[version])
        probabilities = with_doubt(calibration.apply(mean), self.doubt)
        return Choice(weights, calibration, self.stakes_of(probabilities, version), probabilities)

    def nested(self, standings: Sequence[Standing], whole: Choice) -> tuple[np.ndarray, np.ndarray]:
        """Each held-out row's probabilities and class, from choices that were made without its label."""
        probabilities, predicted = whole.probabilities.copy(), (whole.probabilities * whole.stakes).argmax(axis=1)
        for version, part in enumerate(self.parts, 1):
            choice = self.choose(standings, version)
            probabilities[part] = choice.probabilities[part]
            predicted[part] = (probabilities[part] * choice.stakes).argmax(axis=1)
        return probabilities, predicted
