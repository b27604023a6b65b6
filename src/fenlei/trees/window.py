"""A rough first look at a number in a large node, whose exact tallies would not fit the cache.

More rows never lower a side's impurity. So no cut in a rough bin, or at its edges, gains more than the node's impurity
less those of the bins before it and of the bins after it. Only the *window* from the first bin whose ceiling reaches
the best gain to the last needs exact bins. The search finds the same split as without it.
"""

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import load, maximum, minimum, store, where
from fenlei.table.ranks import MISSING_KEY
from fenlei.trees.binary_splits import Node, best_cut, impurity
from fenlei.trees.tallies import Bench, bin_keys, bin_shift, tally, tally_rows

FEWEST_KEYS = 4096  # with fewer, or fewer rows, the exact search is as quick
_ROWS_PER_BIN, _MOST_SUMS = 16, 8192
_LANES = 8


@inline
def _side_impurity(node: Node, side: np.ndarray) -> float:
    weight = 0.0
    for label in range(node.classes):
        weight += side[label]
    return impurity(side, node.classes, weight, node.entropy) if weight > node.tolerance else 0.0


@kernel
def narrow_keys(
    bench: Bench,
    node: Node,
    sides: np.ndarray,
    repeats: np.ndarray,
    rows: np.ndarray,
    soft: bool,
    least: int,
    most: int,
    floor: float,
) -> tuple[int, int]:
    """Give all keys before the window one key, and all after it another. `sides` is scratch for two rows of sums.

    Returns the new least and greatest key, which are equal if no cut can gain `floor`.
    """
    entries, limit = len(rows), min(len(rows) // _ROWS_PER_BIN, _MOST_SUMS // node.width + 2)
    bins, left, right = bin_keys(bench, entries, least, most, limit), sides, sides[node.width :]
    tally(bench, soft, False, entries, bins, node.width)
    if node.least_count > 1:
        tally_rows(bench, repeats, rows, False, entries, bins, node.rows)
    first, last = bins, -1
    for start in range(1 + (least == MISSING_KEY)):  # with the missing cells on the left, and then on the right
        floor = max(floor, best_cut(node, bench.totals, bench.sums, bench.counts, left, start, bins, floor)[0])
        for label in range(node.classes):
            left[label], right[label] = 0.0, bench.totals[label]
        for at in range(start, bins):
            for label in range(node.classes):
                right[label] -= bench.sums[np.uint64(at * node.width + label)]
            ceiling = node.impurity - _side_impurity(node, left) - _side_impurity(node, right)
            if ceiling >= floor - 1000 * node.tolerance:
                first, last = min(first, at), max(last, at)
            for label in range(node.classes):
                left[label] += bench.sums[np.uint64(at * node.width + label)]
    if last < 0:
        return most, most
    shift = bin_shift(entries, least, most, limit)
    low, high = max(least + (first - 1 << shift), least, 1), min(least + (last << shift) + 1, most)
    for entry in range(0, entries, _LANES):
        some = load(bench.keys, entry, _LANES)
        store(bench.keys, entry, where(some == MISSING_KEY, some, minimum(maximum(some, low), high)))
    return MISSING_KEY if least == MISSING_KEY else low, high
