"""Scores with 95% intervals, by the bootstrap."""

from collections.abc import Collection

import numpy as np

from fenlei.selection.metrics import METRICS, Metric, Truth

type Estimate = dict[str, dict[str, float | None]]  # metric → value, low, high and baseline; None where undefined

_MOST_RESAMPLES, _FEWEST_RESAMPLES = 400, 64
_MOST_WORK = 40_000_000  # resampled probabilities
_MOST_BLOCKS = 500

# An interval's reach to the (worse, better) side. Folds learn from each other's rows, so their errors are not
# independent as the bootstrap assumes; and each lacks rows that the final model has, which errs to the worse side.
INDEPENDENT, CROSS_VALIDATED = (1.0, 1.0), (1.2, 1.45)


def truth_of(
    y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, random: np.random.Generator, positive: int = 1
) -> Truth:
    """Rows of one group are drawn together, since they do not vary apart."""
    units = np.arange(len(y)) if groups is None else np.unique_inverse(groups).inverse_indices
    return Truth(y, weights, random.permutation(units.max() + 1)[units] % _MOST_BLOCKS, positive)


def estimate_of_one(
    truth: Truth,
    probabilities: np.ndarray,
    random: np.random.Generator,
    names: Collection[str] = METRICS,
    *,
    predicted: np.ndarray | None = None,
    reach: tuple[float, float] = INDEPENDENT,
    work: int = _MOST_WORK,
) -> Estimate:
    """For predictions that were made without these rows' labels. `predicted` is for a model with a threshold."""
    blocks, class_count = truth.blocks.max() + 1, probabilities.shape[1]
    ranked_cells = len(truth.y) * len(truth.labels(class_count))
    resamples = int(np.clip(work // ranked_cells, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
    draws = np.ones((blocks, 1 + resamples))  # the first is the rows as they are
    draws[:, 1:] = random.multinomial(blocks, np.full(blocks, 1 / blocks), resamples).T
    votes = probabilities if predicted is None else predicted[:, None] == np.arange(class_count)
    estimate = {}
    for name in names:
        metric = METRICS[name]
        scores = metric.resampled(truth, votes if metric.of_decisions else probabilities, draws)
        estimate[name] = _summary(metric, float(scores[0]), scores[1:], reach, truth, class_count)
    return estimate


def _summary(
    metric: Metric, value: float, scores: np.ndarray, reach: tuple[float, float], truth: Truth, class_count: int
) -> dict[str, float | None]:
    if np.isnan(value):
        return dict.fromkeys(("value", "low", "high", "baseline"))
    scores = np.append(scores[~np.isnan(scores)], value)
    if len(scores) > _MOST_RESAMPLES / 2:
        below, above = np.maximum([-1, 1] * (np.quantile(scores, [0.025, 0.975]) - value), 0)
    else:  # too few for their tails to be known; but then the rows are many, and the scores normal
        below = above = 1.96 * scores.std()
    down, up = reach if metric.is_share else reach[::-1]
    low, high = max(value - down * below, 0), value + up * above
    # Resampling finds no error among rows that show none, but n rows allow a rate of 3/n.
    margin = min(3 / len(truth.y), 1)
    low, high = (min(low, 1 - margin), min(max(high, margin), 1)) if metric.is_share else (low, max(high, margin))
    bounds: dict[str, float | None] = {"value": value, "low": float(min(low, value)), "high": float(max(high, value))}
    return bounds | {"baseline": _baseline(metric, truth, class_count)}


def _baseline(metric: Metric, truth: Truth, class_count: int) -> float:
    """The score of always guessing the priors, which is that of one row for each class with that class's weight."""
    priors = np.bincount(truth.y, truth.weights, class_count) / truth.weights.sum()
    present = np.flatnonzero(priors)
    summed = Truth(present, priors[present], np.zeros(len(present), np.int64), truth.positive)
    return metric.score(summed, np.tile(priors, (len(present), 1)))
