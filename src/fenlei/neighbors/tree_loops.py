"""A k-d tree whose leaves are panels of LEAF points, [leaves, width, LEAF].

It is built by binary cuts, and searched FAN children at a time. The run of leaves low:high is cut at `middle_of` it,
which no other run is, so cuts[middle] holds its (column, value). Every aligned run of FAN leaves, or of FAN such runs,
is then a node, and boxes[node, column] is (its children's least, their greatest). A distance is the sum of
|difference · scale|ᵖ, or their maximum for p = ∞. Boxes are measured by the same operations in the same order as
points, so that rounding cannot put a point nearer than its box.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from fenlei.compute.draws import random_below
from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import (
    _lanewise,
    _llvm,
    absolute,
    bits,
    convert,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from fenlei.neighbors.nearest import offer

LEAF = 32
FAN = 16
STACK = 64

_CHILDREN = np.arange(FAN)
_SAMPLES = 12  # points from which a node judges its widest column


@inline
def middle_of(low: int, high: int) -> int:
    """The left part is the largest power of two that leaves something on the right."""
    left = 1
    while 2 * left < high - low:
        left *= 2
    return low + left


@inline
def _partition(keys: np.ndarray, order: np.ndarray, start: int, stop: int, pivot: float) -> Any:
    """Move the keys below `pivot` to the front, without a branch, and return where they end."""
    end = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[at], order[at]
        keys[at], order[at] = keys[end], order[end]
        keys[end], order[end] = key, row
        end += np.uint64(key < pivot)
    return np.int64(end)


@kernel
def split_node(
    points: np.ndarray, scales: np.ndarray, order: np.ndarray, keys: np.ndarray, cuts: np.ndarray, low: int, high: int
) -> None:
    """Reorder a node's part of `order` along its widest column."""
    middle = middle_of(low, high)
    start, wanted, stop = low * LEAF, middle * LEAF, min(high * LEAF, len(order))
    widest, spread = 0, -1.0
    for column in range(points.shape[1]):
        least, greatest = np.inf, -np.inf
        for at in range(start, stop, max((stop - start) // (_SAMPLES if high - low < 16 else 8 * _SAMPLES), 1)):
            least, greatest = min(least, points[order[at], column]), max(greatest, points[order[at], column])
        if (greatest - least) * scales[column] > spread:
            widest, spread = column, (greatest - least) * scales[column]
    for at in range(np.uint64(start), np.uint64(stop)):
        keys[at] = points[np.uint64(order[at]), widest]
    draws = 0
    while start < wanted < stop:
        a = keys[start + random_below(low, draws, stop - start)]
        b = keys[start + random_below(low, draws + 1, stop - start)]
        c = keys[start + random_below(low, draws + 2, stop - start)]
        pivot, draws = max(min(a, b), min(max(a, b), c)), draws + 3
        cuts[middle, 0], cuts[middle, 1] = widest, pivot
        end = _partition(keys, order, start, stop, pivot)
        if end == start:  # the pivot is the least: set aside all its equals
            end = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
            if end >= wanted or end == start:
                break
        start, stop = (end, stop) if end <= wanted else (start, end)


@kernel
def split_subtree(
    points: np.ndarray,
    scales: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    cuts: np.ndarray,
    low: int,
    high: int,
    most: int,
    stack: np.ndarray,
) -> None:
    """Down to runs of `most` leaves."""
    stack[0, 0], stack[0, 1], depth = low, high, 1
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        while high - low > most:
            split_node(points, scales, order, keys, cuts, low, high)
            stack[depth, 0], stack[depth, 1] = middle_of(low, high), high
            high, depth = stack[depth, 0], depth + 1


@kernel
def find_leaves(cuts: np.ndarray, queries: np.ndarray, leaves: np.ndarray) -> None:
    """The leaf that each query falls in. `leaves` starts at zero."""
    step = middle_of(0, len(cuts))
    while step:
        for query in range(len(queries)):
            middle = leaves[query] + step
            if middle < len(cuts):
                leaves[query] += step * (queries[query, int(cuts[middle, 0])] >= cuts[middle, 1])
        step //= 2


@kernel
def measure_ends(lows: np.ndarray, highs: np.ndarray, ends: np.ndarray) -> None:
    """ends[i, column] = (least of lows[i, column], greatest of highs[i, column]), whose lengths FAN divides."""
    for i in range(len(lows)):
        for column in range(lows.shape[1]):
            least, greatest = load(lows[i, column], 0, FAN), load(highs[i, column], 0, FAN)
            for at in range(FAN, lows.shape[2], FAN):
                least = minimum(least, load(lows[i, column], at, FAN))
                greatest = maximum(greatest, load(highs[i, column], at, FAN))
            ends[i, column, 0], ends[i, column, 1] = smallest(least), largest(greatest)


@intrinsic
def _power(_: Any, base: Any, exponent: Any) -> Any:
    return _lanewise((base, exponent), _llvm("pow"))


@inline
def _accumulate(totals: Any, differences: Any, p: float) -> Any:
    if p == 2:
        return totals + differences * differences
    if p == 1:
        return totals + absolute(differences)
    if p == np.inf:
        return maximum(totals, absolute(differences))
    if p != np.floor(p) or p > 64:
        return totals + _power(absolute(differences), p)
    product = absolute(differences)
    for _ in range(1, int(p)):
        product *= absolute(differences)
    return totals + product


@inline
def _leaf_distances(panels: np.ndarray, leaf: int, query: np.ndarray, scales: np.ndarray, p: float) -> Any:
    totals = splat(0.0, LEAF)
    for column in range(len(query)):
        cells = convert(load(panels, (leaf * len(query) + column) * LEAF, LEAF), np.float64)
        totals = _accumulate(totals, (cells - query[column]) * scales[column], p)
    return totals


@inline
def _box_distances(boxes: np.ndarray, node: int, query: np.ndarray, scales: np.ndarray, p: float) -> Any:
    totals = splat(0.0, FAN)
    for column in range(len(query)):
        at, cell = (node * len(query) + column) * 2 * FAN, query[column]
        outside = maximum(maximum(load(boxes, at, FAN) - cell, cell - load(boxes, at + FAN, FAN)), 0.0)
        totals = _accumulate(totals, outside * scales[column], p)
    return totals


@inline
def _offer_leaf(
    totals: Any, last: float, order: np.ndarray, leaf: int, query: int, cells: np.ndarray, found: Any, voters: Any
) -> float:
    mask = bits(totals <= last)
    if mask:
        store(cells, 0, totals)
    while mask:
        at = trailing_zeros(mask)
        mask &= mask - 1
        if cells[at] <= last and leaf * LEAF + at < len(order):
            last = offer(found, voters, query, order[leaf * LEAF + at], cells[at])
    return last


@kernel
def search_tree(
    panels: np.ndarray,
    order: np.ndarray,
    boxes: np.ndarray,
    level_starts: np.ndarray,
    scales: np.ndarray,
    p: float,
    queries: np.ndarray,
    pending: np.ndarray,
    cells: np.ndarray,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Nearest child first. `pending` is room for each level's distances to the children not yet visited.

    Euclidean distance gets loops of its own, free of the tests for the other powers.
    """
    for query in range(len(queries)):
        point, last, level, node, is_new = queries[query], np.inf, 0, 0, True
        while level >= 0:
            if not is_new:
                bounds = load(pending, level * FAN, FAN)
            elif p == 2:
                bounds = _box_distances(boxes, level_starts[level] + node, point, scales, 2.0)
            else:
                bounds = _box_distances(boxes, level_starts[level] + node, point, scales, p)
            least, is_new = smallest(bounds), False
            if not (least <= last and least < np.inf):
                level, node = level - 1, node // FAN
                continue
            child = trailing_zeros(bits(bounds == least))
            store(pending, level * FAN, where(load(_CHILDREN, 0, FAN) == child, np.inf, bounds))
            child += node * FAN
            if level + 1 < len(level_starts):
                level, node, is_new = level + 1, child, True
                continue
            if p == 2:
                totals = _leaf_distances(panels, child, point, scales, 2.0)
            else:
                totals = _leaf_distances(panels, child, point, scales, p)
            last = _offer_leaf(totals, last, order, child, query, cells, found, voters)


@kernel
def search_leaves(
    panels: np.ndarray,
    order: np.ndarray,
    scales: np.ndarray,
    p: float,
    queries: np.ndarray,
    cells: np.ndarray,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Every leaf, for tables too wide for boxes to rule any out."""
    for leaf in range(len(panels)):
        for query in range(len(queries)):
            totals = _leaf_distances(panels, leaf, queries[query], scales, p)
            _offer_leaf(totals, found[0][query, -1], order, leaf, query, cells, found, voters)


@kernel
def search_gower(
    panels: np.ndarray,
    order: np.ndarray,
    scales: np.ndarray,
    caps: np.ndarray,
    queries: np.ndarray,
    cells: np.ndarray,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """The mean of min(|difference| · scale, cap) over the columns that both rows have, or 1 if there are none."""
    width = queries.shape[1]
    for leaf in range(len(panels)):
        for query in range(len(queries)):
            for part in range(0, LEAF, 8):
                totals = counts = splat(0.0, 8)
                for column in range(width):
                    differences = load(panels, (leaf * width + column) * LEAF + part, 8) - queries[query, column]
                    is_shared = differences == differences
                    totals += where(is_shared, minimum(absolute(differences) * scales[column], caps[column]), 0.0)
                    counts += where(is_shared, splat(1.0, 8), 0.0)
                store(cells, part, where(counts > 0, totals / counts, 1.0))
            _offer_leaf(load(cells, 0, LEAF), found[0][query, -1], order, leaf, query, cells, found, voters)
