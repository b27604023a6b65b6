"""The best two-way split of one node, as CART defines it.

With L and R the weights by class on the two sides, T = L + R, and l, r and t their sums, a split gains

    Gini:     Σ L² / l + Σ R² / r − Σ T² / t,   which for two classes is 2 (L₁ t − T₁ l)² / (l r t)
    entropy:  h(T) − h(L) − h(R),   where h(T) = t log t − Σ T log T

A category's levels are put in order, and then cut like a number's values. For two classes the best subset is among
the cuts in the order of one class's share (Breiman and others, 1984).
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.draws import random_below, random_fraction
from fenlei.compute.jit import inline
from fenlei.compute.search import find
from fenlei.compute.vectors import fma, load, splat, store, total, where
from fenlei.table.ranks import MISSING_KEY, Ranks
from fenlei.trees.tallies import Bench, most_bins, x_log_x

MOST_LEVELS_FOR_ALL_SUBSETS = 8
_MOST_CLASS_ORDERS = 32
_SHORT_LIST = 24
_QUICKER_THAN_A_SEARCH = 48  # entries


class Node(NamedTuple):
    classes: int
    width: int
    weight: float
    rows: float  # their count, where a limit needs it
    impurity: float  # times the weight
    tolerance: float  # gains this close are tied
    least_weight: float  # on each side
    least_count: float
    entropy: bool


class Levels(NamedTuple):
    """Scratch space for a category: the bins that hold rows, and their tallies in some order."""

    filled: np.ndarray
    order: np.ndarray  # a sort key above bit 32, and the bin below it
    spare: np.ndarray
    digits: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    left: np.ndarray  # the running sums of any scan, with room for those of the other side


def new_levels(ranks: Ranks, class_count: int) -> Levels:
    size, width = most_bins(ranks) if ranks.keys.is_category.any() else 0, class_count + 4
    filled, order, spare = np.empty((3, size), np.int64)
    return Levels(
        filled, order, spare, np.empty(257, np.int64), np.empty(size * width), np.empty(size), np.empty(2 * width)
    )


@inline
def impurity(totals: np.ndarray, classes: int, weight: float, entropy: bool) -> float:
    parts = 0.0
    for label in range(classes):
        parts += x_log_x(totals[label]) if entropy else totals[label] * (weight - totals[label])
    return x_log_x(weight) - parts if entropy else parts / weight


@inline
def best_cut(
    node: Node,
    totals: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    left: np.ndarray,
    first: int,
    stop: int,
    floor: float,
) -> tuple[float, int, float]:
    """Send bins `first` … cut left and all others right. Returns the best (gain, cut, l) above `floor`, or cut −1."""
    last, cut, cut_weight = stop - 1, -1, 0.0
    lowest = first
    if node.least_count > 1:
        count, lowest, last = 0.0, stop, first
        for at in range(first, stop - 1):
            count += counts[at]
            lowest = min(lowest, at) if count >= node.least_count else lowest
            last = at + 1 if node.rows - count >= node.least_count else last
    if node.width == 2 and not node.entropy:
        weight = second = 0.0
        scale, share = 2 * node.weight, totals[1] / node.weight
        for at in range(first, last):
            weight += sums[np.uint64(2 * at)] + sums[np.uint64(2 * at + 1)]
            second += sums[np.uint64(2 * at + 1)]
            excess, rest = second - share * weight, node.weight - weight
            above, below = scale * excess * excess, weight * rest
            if above > floor * below and at >= lowest and min(weight, rest) >= node.least_weight:
                floor, cut, cut_weight = above / below + node.tolerance, at, weight
        return floor - node.tolerance, cut, cut_weight
    for label in range(0, node.width, 4):
        store(left, label, splat(0.0, 4))
    for at in range(first, last):
        if node.entropy:
            weight = parts = 0.0
            for label in range(node.classes):
                left[label] += sums[np.uint64(at * node.width + label)]
                weight += left[label]
                parts += x_log_x(left[label]) + x_log_x(totals[label] - left[label])
            gain = node.impurity + parts - x_log_x(weight) - x_log_x(node.weight - weight)
        else:
            weights = left_squares = right_squares = splat(0.0, 4)
            for label in range(0, node.width, 4):
                on_left = load(left, label, 4) + load(sums, at * node.width + label, 4)
                on_right = load(totals, label, 4) - on_left
                store(left, label, on_left)
                weights = weights + on_left
                left_squares = fma(on_left, on_left, left_squares)
                right_squares = fma(on_right, on_right, right_squares)
            weight = total(weights)
            rest = node.weight - weight
            gain = total(left_squares * rest + right_squares * weight) / (weight * rest) + node.impurity - node.weight
        if gain > floor and at >= lowest and min(weight, node.weight - weight) >= node.least_weight:
            floor, cut, cut_weight = gain + node.tolerance, at, weight
    return floor - node.tolerance, cut, cut_weight


@inline
def bin_at_random(bench: Bench, values: np.ndarray, entries: int, least: int, most: int, fraction: float) -> float:
    """Three bins: missing, up to a threshold `fraction` of the way through the node's values, and above it."""
    if least == MISSING_KEY:
        least = most
        for entry in range(entries):
            least = min(least, bench.keys[entry] if bench.keys[entry] else most)
    threshold = max(values[least], values[least] * (1 - fraction) + values[most] * fraction)
    threshold = threshold if threshold < values[most] else values[least]
    if entries <= _QUICKER_THAN_A_SEARCH:  # whose loads wait for each other
        for entry in range(entries):
            key = bench.keys[entry]
            bench.bins[entry] = (key > MISSING_KEY) + (values[np.uint32(key)] > threshold)
        return threshold
    last, one = find(values, least, most + 1, threshold), splat(np.int32(1), 8)
    for entry in range(0, entries, 8):
        some = load(bench.keys, entry, 8)
        store(bench.bins, entry, where(some > MISSING_KEY, one, 0) + where(some > last, one, 0))
    return threshold


@inline
def list_levels(bench: Bench, levels: Levels, bins: int, width: int) -> int:
    """Fill `levels.filled`, and return their count."""
    count = 0
    for at in range(bins):
        weight = 0.0
        for label in range(width):
            weight += bench.sums[np.uint64(at * width + label)]
        levels.filled[np.uint64(count)] = at
        count += weight > 0
    return count


@inline
def order_count(node: Node, count: int) -> int:
    """How many orders of `count` levels a thorough search tries: each class's, or one that starts with each subset."""
    if node.classes == 2:
        return 1
    return (1 << count - 1) - 1 if count <= MOST_LEVELS_FOR_ALL_SUBSETS else min(node.classes, _MOST_CLASS_ORDERS)


@inline
def _sort(levels: Levels, count: int, key_bits: int) -> None:
    """Sort `levels.order` by the top `key_bits` of its 32-bit keys, keeping ties in order."""
    order, digits = levels.order, levels.digits
    if count <= _SHORT_LIST:
        for at in range(count):
            levels.spare[at] = order[at]
        for at in range(count):
            lesser = 0
            for other in range(count):
                lesser += levels.spare[other] < levels.spare[at]
            order[np.uint64(lesser)] = levels.spare[at]
        return
    for shift in range(63 - key_bits, 63, 8):
        for digit in range(len(digits)):
            digits[digit] = 0
        for at in range(count):
            levels.spare[at] = order[at]
            digits[(order[at] >> shift & 255) + 1] += 1
        for digit in range(1, len(digits)):
            digits[digit] += digits[digit - 1]
        for at in range(count):
            digit = levels.spare[at] >> shift & 255
            order[np.uint64(digits[digit])] = levels.spare[at]
            digits[digit] += 1


@inline
def order_levels(bench: Bench, levels: Levels, node: Node, count: int, attempt: int, rules: Any, seed: int) -> None:
    """Put the levels, and copies of their tallies, in order number `attempt`, or in a forest in a random one."""
    by_subset = node.classes > 2 and count <= MOST_LEVELS_FOR_ALL_SUBSETS and not rules.bin_limit
    label = attempt * node.classes // min(node.classes, _MOST_CLASS_ORDERS)
    if rules.bin_limit:
        label = int(random_below(seed, count, node.classes))
    for at in range(count):
        first = levels.filled[at] * node.width
        if rules.random_splits:
            share = random_fraction(seed, at)
        elif by_subset:
            share = 1.0 * ((attempt + 1) >> at & 1)
        else:
            weight = 0.0
            for other in range(node.classes):
                weight += bench.sums[np.uint64(first + other)]
            share = bench.sums[np.uint64(first + label)] / weight
        # The odd scale keeps simple fractions off the steps, where rounding would decide ties.
        levels.order[at] = int(share * 2147483629.7315) << 32 | levels.filled[at]
    _sort(levels, count, 8 if rules.bin_limit else 32)
    for at in range(count):
        source = levels.order[at] & 0x7FFFFFFF
        levels.counts[at] = bench.counts[source]
        for other in range(0, node.width, 2):
            store(levels.sums, at * node.width + other, load(bench.sums, source * node.width + other, 2))
