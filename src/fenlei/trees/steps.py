"""Steps: the nodes of trees as the walk needs them, in 16 bytes each, as int64[nodes, 2].

A step is a *word* and a *link*. The link holds the first child's number, then flags, then the column of the cell.
A leaf is its own child. The word is one of:

    a number's threshold, as float64; +∞ at a leaf
    for a category of up to 64 levels, a bit for each level that does not go where a missing cell goes
    for a larger one with up to four such levels, those levels in 16 bits each
    for any other, where such bits start in the bitsets, above a mask for the level

A node with few routes keeps fewer bits than its category has levels. A set bit then only says to search the routes.
"""

from typing import NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.search import find
from fenlei.trees.layout import LEAF, SPREAD, STOP

# Places of bits in a link. FIRST_IS_LEAF + 1 says the same of the second child.
MISSING_GOES_SECOND, IS_CATEGORY, HAS_LIST, HAS_BITSET, IS_UNSURE, MISSING_HALTS, FIRST_IS_LEAF = range(31, 38)
COLUMN = 39
CHILD = 2**31 - 1
INFINITE_WORD = int(np.float64(np.inf).view(np.int64))
_WORD_LEVELS, _LISTED_ROUTES, _LISTED_LEVELS = 64, 4, 0xFFFF
_BITS_PER_ROUTE = 128  # at least; so that memory follows the model's size, and few levels share a bit
_RESERVED_BYTES = 2  # one of zeros and one of ones


class Nodes(NamedTuple):
    """The fields of Trees that the steps leave out."""

    child_count: np.ndarray
    missing: np.ndarray
    route_bounds: np.ndarray
    route_level: np.ndarray
    route_branch: np.ndarray
    cover: np.ndarray


@inline
def _bit_count(levels: int, routes: int) -> int:
    """The size of a node's bitset, a power of two; 0 if it needs none."""
    if not routes or levels <= _WORD_LEVELS or (routes <= _LISTED_ROUTES and levels <= _LISTED_LEVELS):
        return 0
    count = _WORD_LEVELS
    while count < min(levels, _BITS_PER_ROUTE * routes):
        count *= 2
    return count


@kernel(allocates=True)
def lay_out(
    nodes: Nodes,
    bounds: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    first_child: np.ndarray,
    level_counts: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """Fill `steps`, and return the bitsets."""
    used = _RESERVED_BYTES
    for node in range(len(column)):
        routes = nodes.route_bounds[node + 1] - nodes.route_bounds[node]
        if routes:
            used += _bit_count(level_counts[column[node]] + 0, routes) >> 3
    bitsets, used = np.empty(used, np.uint8), _RESERVED_BYTES
    for byte in range(len(bitsets)):
        bitsets[byte] = 255 * (byte == 1)
    for tree in range(len(bounds) - 1):
        for node in range(bounds[tree], bounds[tree + 1]):
            if column[node] == LEAF:
                steps[node, 0], steps[node, 1] = INFINITE_WORD, node | 1 << FIRST_IS_LEAF
                continue
            child, missing = bounds[tree] + first_child[node], nodes.missing[node]
            first, stop = nodes.route_bounds[node], nodes.route_bounds[node + 1]
            word = int(np.float64(threshold[node]).view(np.int64))
            link = child | np.int64(column[node]) << COLUMN | (first < stop) << IS_CATEGORY
            link |= (missing == 1) << MISSING_GOES_SECOND | (not 0 <= missing <= 1) << MISSING_HALTS
            for side in range(min(nodes.child_count[node], 2)):
                link |= (column[child + side] == LEAF) << FIRST_IS_LEAF + side
            if first < stop and (nodes.child_count[node] != 2 or missing < 0):
                word, link = 1 << 32, link | 1 << HAS_BITSET | 1 << IS_UNSURE
            elif first < stop and level_counts[column[node]] <= _WORD_LEVELS:
                word = 0
                for route in range(first, stop):
                    word |= (nodes.route_branch[route] != missing) << np.int64(nodes.route_level[route])
            elif first < stop and not _bit_count(level_counts[column[node]] + 0, stop - first):
                word, link = -1, link | 1 << HAS_LIST
                for route in range(first, stop):
                    if nodes.route_branch[route] != missing:
                        word = word << 16 | nodes.route_level[route]
            elif first < stop:
                count = _bit_count(level_counts[column[node]] + 0, stop - first)
                word = used << 32 | count - 1
                link |= 1 << HAS_BITSET | (count < level_counts[column[node]]) << IS_UNSURE
                for route in range(first, stop):
                    bit = nodes.route_level[route] & count - 1
                    bitsets[used + (bit >> 3)] |= (nodes.route_branch[route] != missing) << (bit & 7)
                used += count >> 3
            steps[node, 0], steps[node, 1] = word, link
    return bitsets


@inline
def branch_at(nodes: Nodes, node: int, word: int, cell: float) -> int | np.int64:
    """The branch that a cell takes at a split, or SPREAD or STOP."""
    missing, first, stop = np.int64(nodes.missing[node]), nodes.route_bounds[node], nodes.route_bounds[node + 1]
    if np.isnan(cell):
        return missing
    if first == stop:
        return np.int64(cell > np.int64(word).view(np.float64))
    route = find(nodes.route_level, first, stop, np.int32(cell))
    if nodes.route_level[route] == cell:
        return np.int64(nodes.route_branch[route])
    return STOP if missing == SPREAD else missing
