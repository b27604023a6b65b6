"""A k-d tree whose leaves are panels of LEAF points, float64 [leaves, width, LEAF].

The node over leaves low:high splits at middle = (low + high) // 2, which no other node does, so it is stored there:
boxes[middle, column] is (left's least, right's least, left's greatest, right's greatest). A distance is the sum of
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
    lane,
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
STACK = 64

_SAMPLES = 12  # points from which a node judges its widest column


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
    points: np.ndarray, scales: np.ndarray, order: np.ndarray, keys: np.ndarray, low: int, high: int
) -> None:
    """Reorder a node's part of `order` about the median of its widest column."""
    start, wanted, stop = low * LEAF, (low + high) // 2 * LEAF, min(high * LEAF, len(order))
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
        end = _partition(keys, order, start, stop, pivot)
        if end == start:  # the pivot is the least: set aside all its equals
            end = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
            if end >= wanted or end == start:
                break
        start, stop = (end, stop) if end <= wanted else (start, end)


@kernel
def split_subtree(
    points: np.ndarray, scales: np.ndarray, order: np.ndarray, keys: np.ndarray, low: int, high: int, stack: np.ndarray
) -> None:
    stack[0, 0], stack[0, 1], depth = low, high, 1
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        while high - low > 1:
            split_node(points, scales, order, keys, low, high)
            stack[depth, 0], stack[depth, 1] = (low + high) // 2, high
            high, depth = (low + high) // 2, depth + 1


@kernel
def measure_boxes(panels: np.ndarray, nodes: np.ndarray, boxes: np.ndarray) -> None:
    """`nodes` is scratch for (low, high) of every node, listed parents first and then measured in reverse."""
    nodes[0, 0], nodes[0, 1], count = 0, len(panels), 1
    for node in range(2 * len(panels) - 1):
        low, high = nodes[node, 0], nodes[node, 1]
        if high - low > 1:
            nodes[count, 0], nodes[count + 1, 1] = low, high
            nodes[count, 1] = nodes[count + 1, 0] = (low + high) // 2
            count += 2
    for node in range(count - 1, 0, -1):
        low, high, side = nodes[node, 0], nodes[node, 1], 1 - node % 2
        for column in range(panels.shape[1]):
            if high - low == 1:
                cells = load(panels, (low * panels.shape[1] + column) * LEAF, LEAF)
                least, greatest = smallest(cells), largest(cells)
            else:
                box = boxes[(low + high) // 2, column]
                least, greatest = min(box[0], box[1]), max(box[2], box[3])
            boxes[low if side else high, column, side] = least
            boxes[low if side else high, column, 2 + side] = greatest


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
    scales: np.ndarray,
    p: float,
    queries: np.ndarray,
    stack: np.ndarray,
    cells: np.ndarray,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Nearer child first. `stack` is float64 scratch for (low, high, distance of the box)."""
    width = queries.shape[1]
    for query in range(len(queries)):
        stack[0, 0], stack[0, 1], stack[0, 2], depth, last = 0, len(panels), 0.0, 1, np.inf
        while depth:
            depth -= 1
            low, high, bound = int(stack[depth, 0]), int(stack[depth, 1]), stack[depth, 2]
            while bound <= last and high - low > 1:
                middle, bounds = (low + high) >> 1, splat(0.0, 2)
                for column in range(width):
                    at, cell = (middle * width + column) * 4, queries[query, column]
                    outside = maximum(maximum(load(boxes, at, 2) - cell, cell - load(boxes, at + 2, 2)), 0.0)
                    bounds = _accumulate(bounds, outside * scales[column], p)
                left, right = lane(bounds, 0), lane(bounds, 1)
                goes_left = left <= right
                stack[depth, 0], stack[depth, 1] = middle if goes_left else low, high if goes_left else middle
                stack[depth, 2], bound, depth = max(left, right), min(left, right), depth + 1
                low, high = low if goes_left else middle, middle if goes_left else high
            if bound <= last:
                totals = splat(0.0, LEAF)
                for column in range(width):
                    differences = load(panels, (low * width + column) * LEAF, LEAF) - queries[query, column]
                    totals = _accumulate(totals, differences * scales[column], p)
                last = _offer_leaf(totals, last, order, low, query, cells, found, voters)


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
    width = queries.shape[1]
    for leaf in range(len(panels)):
        for query in range(len(queries)):
            totals = splat(0.0, LEAF)
            for column in range(width):
                differences = load(panels, (leaf * width + column) * LEAF, LEAF) - queries[query, column]
                totals = _accumulate(totals, differences * scales[column], p)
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
