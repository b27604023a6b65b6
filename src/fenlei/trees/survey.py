"""A survey of the sparse features in one node, so that a search can pass over most of them.

A feature's zeros all go one way, so the other side of any split is some of its stored cells. With W the weight of
those cells, t the node's, and p its shares by class, no split gains more than

    Gini:     Σ w |e − p|² · t / (t − W),   where e is the row's class as a unit vector
    entropy:  Σ w (−log₂ pₑ + (1 − pₑ) log₂ e) + W² log₂ e / t

Both sums run over the stored cells, so one pass over the node's rows gives them for all features.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fenlei.compute.exponentials import LOG2_E
from fenlei.compute.jit import kernel
from fenlei.compute.vectors import bits, load, splat, store
from fenlei.table.ranks import Keys, Ranks
from fenlei.trees.tallies import Bench

_LANES = 32
_ROUNDING = 1 + 1e-9


class Survey(NamedTuple):
    listed: np.ndarray  # the dense features, then in order the sparse ones that have a stored cell in the node
    length: np.ndarray  # int64[1]: of that list
    stored: np.ndarray  # by feature: W, or ∞ for a dense one
    ceilings: np.ndarray  # by feature: the most that it can gain
    sums: np.ndarray  # [sparse features, 2]; zero between uses, like `is_present`
    is_present: np.ndarray
    by_class: np.ndarray  # a row's term in the sum
    pair: np.ndarray


def new_survey(ranks: Ranks, class_count: int) -> Survey:
    count, sparse_count = ranks.feature_count, len(ranks.keys.zero_keys)
    scratch = np.zeros((sparse_count, 2)), np.zeros(sparse_count + _LANES, np.uint8), np.empty(class_count), np.empty(2)
    return Survey._make([np.arange(count), np.array([count]), *np.full((2, count), np.inf), *scratch])


@kernel
def take_survey(
    survey: Survey, bench: Bench, keys: Keys, rows: np.ndarray, classes: int, weight: float, soft: bool, entropy: bool
) -> None:
    """Of the node that is loaded on the bench. `soft` is for a number target."""
    count = dense_count = len(keys.is_category)
    squares = 0.0
    for label in range(classes):
        squares += (bench.totals[label] / weight) ** 2
    for label in range(classes):
        share = bench.totals[label] / weight
        survey.by_class[label] = (1 - share) * LOG2_E - np.log2(share) if entropy else 1 - 2 * share + squares
    for place in range(len(rows)):
        if soft:
            term = 2 * (bench.shares[place] - bench.totals[1] / weight) ** 2
        else:
            term = survey.by_class[bench.labels[place]]
        survey.pair[0], survey.pair[1] = bench.weights[place], bench.weights[place] * term
        pair = load(survey.pair, 0, 2)
        for entry in range(np.uint64(keys.row_bounds[rows[place]]), np.uint64(keys.row_bounds[rows[place] + 1])):
            column = np.uint32(keys.row_features[entry])
            store(survey.sums, 2 * column, load(survey.sums, 2 * column, 2) + pair)
            survey.is_present[column] = 1
    for earlier in survey.listed[dense_count : survey.length[0]]:
        survey.stored[earlier] = 0.0
    for first in range(0, len(survey.sums), _LANES):
        present = bits(load(survey.is_present, first, _LANES) != 0)
        store(survey.is_present, first, splat(np.uint8(0), _LANES))
        while present:
            sparse = np.uint64(first + trailing_zeros(present))
            stored, terms, feature = survey.sums[sparse, 0], survey.sums[sparse, 1], sparse + np.uint64(dense_count)
            store(survey.sums, 2 * sparse, splat(0.0, 2))
            if entropy:
                ceiling = terms + stored * stored * (LOG2_E / weight)
            else:
                ceiling = terms * weight / (weight - stored) if stored < 0.999 * weight else np.inf
            survey.listed[np.uint64(count)] = feature
            survey.stored[feature], survey.ceilings[feature] = stored * _ROUNDING, ceiling * _ROUNDING
            count, present = count + 1, present & (present - 1)
    survey.length[0] = count
