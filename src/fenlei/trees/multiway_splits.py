"""Choosing a node's test as ID3 and C4.5 do: one branch for each level, or two around a threshold.

A test's gain is the entropy that it removes from the rows whose cell is known, over the weight of all the node's rows.
Its split information is the entropy of its branches' weights, with the unknown rows as one more branch.
"""

from typing import NamedTuple

import numpy as np

from fenlei.compute.jit import inline
from fenlei.compute.search import find
from fenlei.compute.vectors import splat, store
from fenlei.table.ranks import MISSING_KEY, Keys
from fenlei.trees.binary_splits import Node, best_cut, impurity
from fenlei.trees.layout import LEAF
from fenlei.trees.survey import Survey, take_survey
from fenlei.trees.tallies import (
    Bench,
    bin_keys,
    gather,
    key_range,
    keys_around,
    midpoint,
    tally,
    width_for,
    x_log_x,
)

SLIGHT = 1e-6  # weights and gain ratios this close are equal, as in Weka's J48
RATING = np.dtype([*((name, np.float64) for name in ("gain", "ratio", "threshold", "correction")), ("cut", np.int64)])


class Method(NamedTuple):
    is_c45: bool  # otherwise ID3
    max_depth: int
    least_weight: float  # in two branches at least
    many_levels: float  # a category with this many levels stays out of the average gain
    confidence: float  # 0 for no pruning
    deviations: float  # the normal quantile of 1 − confidence
    raises: bool
    takes_any_test: bool  # even one without gain


class Ratings(NamedTuple):
    by_feature: np.ndarray  # RATING; a gain of −∞ marks a feature with no test
    known: np.ndarray  # by the node's class
    left: np.ndarray
    survey: Survey


@inline
def _weight_in(bench: Bench, at: int, width: int) -> float:
    weight = 0.0
    for label in range(width):
        weight += bench.sums[np.uint64(at * width + label)]
    return weight


@inline
def _rate_levels(bench: Bench, node: Node, first: int, bins: int) -> tuple[float, float]:
    """The entropy removed, and Σ w log w over the branches."""
    gain, spread, large = node.impurity, 0.0, 0
    for at in range(first, bins):
        weight = _weight_in(bench, at, node.width)
        if weight > 0:
            gain -= impurity(bench.sums[at * node.width :], node.classes, weight, node.entropy)
            spread += x_log_x(weight)
            large += weight >= node.least_weight
    return gain if large >= 2 else -np.inf, spread


@inline
def _count_cuts(bench: Bench, node: Node, first: int, bins: int) -> int:
    count, left = 0, 0.0
    for at in range(first, bins - 1):
        weight = _weight_in(bench, at, node.width)
        left += weight
        count += (weight > 0) & (min(left, node.weight - left) >= node.least_weight)
    return count


@inline
def _least_for_threshold(method: Method, known: float, class_count: int) -> float:
    """The weight that each side needs."""
    return max(method.least_weight, min(0.1 * known / class_count, 25.0) if class_count else 0.0)


@inline
def _rate(
    bench: Bench,
    ratings: Ratings,
    keys: Keys,
    method: Method,
    rows: np.ndarray,
    feature: int,
    classes: int,
    weight: float,
    class_count: int,
) -> None:
    """`class_count` is that of the whole sample, or 0 to leave out release 8's two guards against weak thresholds."""
    rating, width, is_sparse = ratings.by_feature[feature], width_for(classes), feature >= len(keys.is_category)
    rating.gain, rating.threshold, rating.correction = -np.inf, 0.0, 0.0
    entries = gather(bench, keys, feature, rows)
    least, most = key_range(bench, entries)
    if least == most:
        return
    bins, first = bin_keys(bench, entries, least, most, 0), int(least == MISSING_KEY)
    tally(bench, False, is_sparse, entries, bins, width)
    known = 0.0
    store(ratings.known, classes, splat(0.0, 4))
    for label in range(classes):
        ratings.known[label] = bench.totals[label] - first * bench.sums[label]
        known += ratings.known[label]
    is_number = is_sparse or not keys.is_category[feature]
    least_weight = _least_for_threshold(method, known, class_count) if is_number else method.least_weight
    tolerance = min(weight * SLIGHT, 0.1) if method.is_c45 else weight * 1e-11
    entropy = impurity(ratings.known, classes, known, True)
    node = Node(classes, width, known, 0.0, entropy, tolerance, max(least_weight - SLIGHT, weight * 1e-13), 0.0, True)
    if is_number:
        floor = -weight if method.takes_any_test else tolerance
        gain, cut, left = best_cut(node, ratings.known, bench.sums, bench.counts, ratings.left, first, bins, floor)
        if cut < 0:
            return
        if class_count:
            rating.correction = np.log2(_count_cuts(bench, node, first, bins)) / weight
        gain, spread = gain - rating.correction * weight, x_log_x(left) + x_log_x(known - left)
        if gain < weight * SLIGHT and not method.takes_any_test:
            return
        values = keys.values[keys.value_bounds[feature] : keys.value_bounds[feature + 1]]
        low, high = keys_around(bench, entries, cut)
        rating.threshold = midpoint(values[low], values[high])
        slack = (values[high] - values[low]) * 1e-7  # so that 0.3 counts as halfway from 0.2 to 0.4
        rating.cut = find(values, low, high, rating.threshold + slack)
        if method.is_c45:  # a threshold is a value that occurs in training
            rating.threshold = values[rating.cut]
    else:
        gain, spread = _rate_levels(bench, node, first, bins)
    information = x_log_x(weight) - spread - x_log_x(weight - known)
    rating.gain, rating.ratio = gain / weight, gain / information if information > SLIGHT else 0.0


@inline
def _best_ratio(ratings: np.ndarray, features: np.ndarray, keys: Keys, method: Method) -> int:
    """The feature with the best gain ratio among those of at least average gain."""
    total, count = 0.0, 0
    for feature in features:
        levels = keys.value_bounds[feature + 1] - keys.value_bounds[feature] - 1
        is_category = feature < len(keys.is_category) and keys.is_category[feature]
        if ratings[feature].gain > -np.inf and not (is_category and levels >= method.many_levels):
            total, count = total + ratings[feature].gain, count + 1
    best, ratio = LEAF, 0.0
    for feature in features[: len(features) if count else 0]:
        if ratings[feature].gain >= total / count - 1e-3 and ratings[feature].ratio > ratio + SLIGHT:
            best, ratio = feature, ratings[feature].ratio
    return best


@inline
def _best_gain(ratings: np.ndarray, features: np.ndarray, floor: float) -> int:
    best = LEAF
    for feature in features:
        if ratings[feature].gain > floor:
            best, floor = feature, ratings[feature].gain + 1e-11
    return best


@inline
def choose_test(
    bench: Bench, ratings: Ratings, keys: Keys, method: Method, rows: np.ndarray, classes: int, weight: float
) -> int:
    """The feature to test, or LEAF. Unpruned, C4.5 also takes a threshold that its guards refuse, if it is perfect."""
    class_count = (len(ratings.known) - 4) * method.is_c45
    survey = ratings.survey
    if len(keys.zero_keys):
        take_survey(survey, bench, keys, rows, classes, weight, np.False_, np.True_)
    features = survey.listed[: survey.length[0]]
    while True:
        floor = -np.inf  # C4.5 needs every gain, for their average
        for feature in features:
            stored, rating = survey.stored[feature], ratings.by_feature[feature]
            if survey.ceilings[feature] < floor or stored + SLIGHT < _least_for_threshold(
                method, weight - stored, class_count
            ):
                rating.gain = -np.inf
                continue
            _rate(bench, ratings, keys, method, rows, feature, classes, weight, class_count)
            floor = max(floor, (rating.gain - 1e-9) * weight) if method.takes_any_test else floor
        if method.takes_any_test:
            return _best_gain(ratings.by_feature, features, -np.inf)
        if not class_count:
            perfect = impurity(bench.totals, classes, weight, method.is_c45) / weight
            return _best_gain(ratings.by_feature, features, perfect * (1 - SLIGHT))
        best, class_count = _best_ratio(ratings.by_feature, features, keys, method), 0
        if best != LEAF or method.confidence:
            return best
