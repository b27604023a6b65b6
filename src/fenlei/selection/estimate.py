"""Scores with 95% intervals, by the bootstrap."""

from collections.abc import Collection, Sequence

import numpy as np

from fenlei.selection.metrics import METRICS, Metric, Truth

type Estimate = dict[str, dict[str, float | None]]  # metric → value, low, high and baseline; None where undefined

_RESAMPLES = 400
_MOST_BLOCKS = 500


def truth_of(y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, random: np.random.Generator) -> Truth:
    """Rows of one group are drawn together, since they do not vary apart."""
    units = np.arange(len(y)) if groups is None else np.unique_inverse(groups).inverse_indices
    return Truth(y, weights, random.permutation(units.max() + 1)[units] % _MOST_BLOCKS)


def _draws(truth: Truth, random: np.random.Generator) -> np.ndarray:
    count = truth.blocks.max() + 1
    return np.array(random.multinomial(count, np.full(count, 1 / count), _RESAMPLES).T, np.float64, order="C")


def estimate_of_one(
    truth: Truth, probabilities: np.ndarray, random: np.random.Generator, names: Collection[str] = METRICS
) -> Estimate:
    """For a model that was chosen without these rows."""
    draws = _draws(truth, random)
    return {
        name: _summary(metric, truth, probabilities, metric.resampled(truth, probabilities, draws), 0.0)
        for name, metric in METRICS.items()
        if name in names
    }


def estimate_of_best(truth: Truth, ranked: Sequence[np.ndarray], by: Metric, random: np.random.Generator) -> Estimate:
    """For the first of these candidates' probabilities, which these same rows ranked first, partly by luck.

    This is bootstrap bias correction: each resample picks its own winner, which is scored on the rows that the resample
    left out. The value is the first candidate's, less what it scores on those rows above the resamples' winners.
    """
    draws = _draws(truth, random)
    winners = np.argmin([by.as_loss(by.resampled(truth, candidate, draws)) for candidate in ranked], axis=0)
    left_out = (draws == 0).astype(np.float64)
    estimate = {}
    for name, metric in METRICS.items():
        first = metric.resampled(truth, ranked[0], left_out)
        scores = first.copy()
        for winner in set(winners.tolist()) - {0}:
            won = winners == winner
            scores[won] = metric.resampled(truth, ranked[winner], np.ascontiguousarray(left_out[:, won]))
        luck = (first - scores)[~np.isnan(scores)]
        estimate[name] = _summary(metric, truth, ranked[0], scores, float(luck.mean()) if len(luck) else 0.0)
    return estimate


def _summary(
    metric: Metric, truth: Truth, probabilities: np.ndarray, scores: np.ndarray, luck: float
) -> dict[str, float | None]:
    value = metric.score(truth, probabilities) - luck
    if np.isnan(value):
        return dict.fromkeys(("value", "low", "high", "baseline"))
    value = float(np.clip(value, 0, 1 if metric.is_share else np.inf))
    scores = scores[~np.isnan(scores)]
    low, high = np.quantile(scores, [0.025, 0.975]) if len(scores) else (value, value)
    if metric.is_share:  # resampling finds no error among rows that show none, but n rows allow a rate of 3/n
        margin = min(3 / len(truth.y), 1)
        low, high = min(low, 1 - margin), max(high, margin)
    priors = np.bincount(truth.y, truth.weights, probabilities.shape[1]) / truth.weights.sum()
    baseline = (
        0.5 if metric is METRICS["roc_auc"] else metric.score(truth, np.broadcast_to(priors, probabilities.shape))
    )
    return {"value": value, "low": float(min(low, value)), "high": float(max(high, value)), "baseline": baseline}
