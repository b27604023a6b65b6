"""The kernels that send rows down trees.

Up to 128 (row, tree) pairs are under way, each in a *slot*. A pass fetches every slot's step, then every slot's cell,
then decides eight slots at a time. Short loops with no branch on the data let the loads overlap. A pair that reaches
its leaf hands its slot to the next.
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.masks import chosen_first, count_ones
from fenlei.compute.vectors import bits, convert, load, prefetch, reinterpret, shuffle, splat, store, where
from fenlei.trees.layout import SPREAD, STOP
from fenlei.trees.steps import (
    CHILD,
    COLUMN,
    FIRST_IS_LEAF,
    HAS_BITSET,
    HAS_LIST,
    INFINITE_WORD,
    IS_CATEGORY,
    IS_UNSURE,
    MISSING_GOES_SECOND,
    MISSING_HALTS,
    Nodes,
    branch_at,
)

NARROW_ROW_BYTES = 256  # such rows are fetched ahead, whole
_ROWS_AHEAD = 32
_SLOTS = 128
_DEEP_TREE = 500  # nodes
_ROOM = _SLOTS + 8
_GROUP_PAIRS = 2048  # trees are walked together until they make this many pairs
_NODES_PER_PAIR_WORTH_A_PREFETCH = 16
_LEVEL_IN_LOW_BITS = 2.0**52  # adding this to a whole number puts it there
_LANE_NUMBERS = np.arange(8, dtype=np.int32)


class Slots(NamedTuple):
    nodes: np.ndarray  # int32
    origins: np.ndarray  # where the pair's row starts among the cells
    pairs: np.ndarray
    listed: np.ndarray  # the slots whose step needs more than its word, and later those at a leaf
    steps: np.ndarray  # int64, two to a slot
    cells: np.ndarray  # float64


@kernel
def find_sole_outputs(value: np.ndarray, sole: np.ndarray) -> None:
    """For each node, the output that is 1 while all others are 0, or −1. As int16."""
    for node in range(len(value)):
        filled = place = 0
        for output in range(value.shape[1]):
            filled += value[node, output] != 0
            place += output * (value[node, output] != 0)
        sole[node] = place if filled == 1 and value[node, place] == 1 and place < 2**15 else -1


@kernel
def trace(
    steps: np.ndarray, nodes: Nodes, cells: np.ndarray, start: int, visited: np.ndarray, shares: np.ndarray
) -> int:
    """List the nodes that one row reaches from `start`, and its share in each: negative where it goes no further."""
    visited[0], shares[0] = start, 1.0
    done, count = 0, 1
    while done < count:
        node = visited[done]
        word, link = steps[node, 0], steps[node, 1]
        first = link & CHILD
        branch = STOP if first == node else branch_at(nodes, node, word, np.float64(cells[link >> COLUMN]))
        if branch == STOP:
            shares[done] = -shares[done]
        elif branch == SPREAD:
            total = 0.0
            for child in range(first, first + nodes.child_count[node]):
                total += nodes.cover[child]
            for child in range(first, first + nodes.child_count[node]):
                visited[count], shares[count] = child, shares[done] * nodes.cover[child] / total
                count += 1
        else:
            visited[count], shares[count] = first + branch, shares[done]
            count += 1
        done += 1
    return count


@inline
def _settle_irregular(slots: Slots, count: int, bitsets: np.ndarray, nodes: Nodes) -> None:
    """Replace each step that has a bitset, or that halts at a missing cell, by a plain one with the same outcome."""
    listed = np.uint64(0)
    for slot in range(count):
        slots.listed[listed] = slot
        listed += np.uint64(slots.steps[np.uint64(2 * slot + 1)] & (1 << HAS_BITSET | 1 << MISSING_HALTS) != 0)
    for at in range(listed):
        own = np.uint32(slots.listed[at])
        at_word, at_link = np.uint64(2 * own), np.uint64(2 * own + 1)
        word, link, cell = slots.steps[at_word], slots.steps[at_link], slots.cells[own]
        is_missing = np.int64(np.isnan(cell))
        level = np.float64(cell + _LEVEL_IN_LOW_BITS).view(np.int64) & word & 0xFFFFFFFF
        bit = (word >> 32 << 3) + level & -(link >> HAS_BITSET & 1 & ~is_missing)
        is_set = np.int64(bitsets[np.uint64(bit >> 3)]) >> (bit & 7) & 1
        if link & (is_set << IS_UNSURE | is_missing << MISSING_HALTS):
            node = slots.nodes[own] + 0
            branch = branch_at(nodes, node, word, cell)
            slots.steps[at_word] = INFINITE_WORD
            slots.steps[at_link] = node | 1 << FIRST_IS_LEAF if branch < 0 else (link & CHILD) + branch
        elif link & 1 << HAS_BITSET:
            slots.steps[at_word] = -is_set


@inline
def _decide(slots: Slots, first: int) -> tuple[Any, int]:
    """The next node of eight slots, and a bit for each that is a leaf."""
    low, high, cell = load(slots.steps, 2 * first, 8), load(slots.steps, 2 * first + 8, 8), load(slots.cells, first, 8)
    word, link = shuffle(low, high, (0, 2, 4, 6, 8, 10, 12, 14)), shuffle(low, high, (1, 3, 5, 7, 9, 11, 13, 15))
    if_missing = link >> MISSING_GOES_SECOND
    level = reinterpret(cell + _LEVEL_IN_LOW_BITS, np.int64) & 0xFFFF
    differs, has_list = word >> (level & 63), link & 1 << HAS_LIST != 0
    if bits(has_list):
        twice = level | level << 16
        matches = reinterpret(word, np.int16) == reinterpret(twice | twice << 32, np.int16)
        is_listed = reinterpret(where(matches, splat(np.int16(1), 32), 0), np.int64) != 0
        differs = where(has_list, where(is_listed, splat(1, 8), 0), differs)
    if_category = differs ^ if_missing
    if_number = where(cell > reinterpret(word, np.float64), splat(1, 8), 0)
    second = where(cell != cell, if_missing, where(link & 1 << IS_CATEGORY != 0, if_category, if_number)) & 1
    return convert((link & CHILD) + second, np.int32), bits(link >> second & 1 << FIRST_IS_LEAF != 0)


@inline
def _advance(
    steps: np.ndarray, bitsets: np.ndarray, nodes: Nodes, is_regular: bool, table: np.ndarray, slots: Slots, count: int
) -> None:
    """Take each slot one node further, and list a mask for each eight of them, of those that are at a leaf."""
    cells, lanes = table.flat, load(_LANE_NUMBERS, 0, 8)
    whole = (count + 7) & -8  # the slots after `count` hold nodes and origins that are stale but valid
    for slot in range(whole):
        store(slots.steps, 2 * slot, load(steps, 2 * np.int64(slots.nodes[slot]), 2))
    for slot in range(whole if table.shape[1] else 0):
        slots.cells[slot] = cells[np.uint64(slots.origins[slot] + (slots.steps[np.uint64(2 * slot + 1)] >> COLUMN))]
    if not is_regular:
        _settle_irregular(slots, count, bitsets, nodes)
    for first in range(0, count, 8):
        following, slots.listed[np.uint64(first >> 3)] = _decide(slots, first)
        store(slots.nodes, first, where(lanes < count - first, following, 0))


@kernel
def _walk(
    steps: np.ndarray,
    bitsets: np.ndarray,
    nodes: Nodes,
    is_regular: bool,
    stride: int,
    roots: np.ndarray,
    table: np.ndarray,
    slots: Slots,
    ends: np.ndarray,
) -> None:
    """ends[0, tree · rows + row] = the node at which the pair ends. The rest of `ends` is scratch.

    Slots are handed on after every `stride` steps.
    """
    (rows, width), lanes = table.shape, load(_LANE_NUMBERS, 0, 8)
    ended_pairs, ended_nodes, per_line = ends[1], ends[2], 64 // table.itemsize
    tree = row = count = ended = 0
    while ended < len(roots) * rows:
        while count <= _SLOTS - 8 and tree < len(roots):
            store(slots.nodes, count, splat(np.int32(roots[tree]), 8))
            store(slots.origins, count, where(lanes < rows - row, (lanes + row) * width, 0))
            store(slots.pairs, count, lanes + (tree * rows + row))
            count += min(8, rows - row)
            for cell in range(0, 8 * width if row and width * table.itemsize <= NARROW_ROW_BYTES else 0, per_line):
                prefetch(table, (row + _ROWS_AHEAD) * width + cell)
            tree, row = (tree, row + 8) if row + 8 < rows else (tree + 1, 0)
        for _ in range(stride):
            _advance(steps, bitsets, nodes, is_regular, table, slots, count)
        kept = 0
        for first in range(0, count, 8):
            used, at_leaf = (1 << min(count - first, 8)) - 1, np.int64(slots.listed[np.uint64(first >> 3)])
            going, at_leaf = used & ~at_leaf, used & at_leaf
            pairs, reached, origins = (
                load(slots.pairs, first, 8),
                load(slots.nodes, first, 8),
                load(slots.origins, first, 8),
            )
            store(ended_pairs, ended, chosen_first(pairs, at_leaf))
            store(ended_nodes, ended, chosen_first(reached, at_leaf))
            store(slots.origins, kept, chosen_first(origins, going))
            store(slots.pairs, kept, chosen_first(pairs, going))
            store(slots.nodes, kept, chosen_first(reached, going))
            kept, ended = kept + count_ones(going), ended + count_ones(at_leaf)
        count = kept
    for at in range(ended):
        ends[0, np.uint32(ended_pairs[at])] = ended_nodes[at]


@kernel(allocates=True)
def add_values(
    steps: np.ndarray,
    bitsets: np.ndarray,
    nodes: Nodes,
    bounds: np.ndarray,
    value: np.ndarray,
    sole: np.ndarray,
    is_regular: bool,
    may_halt: bool,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[row] += each tree's value for table[row], in the order of the trees."""
    rows, outputs, column = len(table), value.shape[1], 0
    together = min(max(1, _GROUP_PAIRS // max(rows, 1)), max(len(bounds) - 1, 1))
    lists, ends = np.zeros((4, _ROOM), np.int32), np.empty((3, together * rows + 8), np.int32)
    slots = Slots(lists[0], lists[1], lists[2], lists[3], np.empty(2 * _ROOM, np.int64), np.empty(_ROOM))
    visited, shares = np.empty(0, np.int64), np.empty(0)
    for first_tree in range(0, len(bounds) - 1, together):
        roots = bounds[first_tree : min(first_tree + together, len(bounds) - 1)]
        first, stop = roots[0], bounds[first_tree + len(roots)]
        if rows > 8 and stop - first < _NODES_PER_PAIR_WORTH_A_PREFETCH * rows * len(roots):
            for line in range(first, stop, 4):  # memory streams much faster than it jumps
                prefetch(steps, 2 * line)
            for line in range(first, stop if outputs > 1 else first, 32):
                prefetch(sole, line)
        _walk(
            steps,
            bitsets,
            nodes,
            is_regular,
            3 if stop - first > _DEEP_TREE * len(roots) else 1,
            roots,
            table,
            slots,
            ends,
        )
        for tree in range(len(roots)):
            for row in range(rows):
                node = np.uint32(ends[0, np.uint64(tree * rows + row)])
                if may_halt and nodes.child_count[node]:
                    if len(visited) < stop - first:
                        visited, shares = np.empty(stop - first, np.int64), np.empty(stop - first)
                    for at in range(trace(steps, nodes, table[row], np.int64(node), visited, shares)):
                        for output in range(outputs if shares[at] < 0 else 0):
                            out[row, column + output] -= shares[at] * value[visited[at], output]
                elif outputs == 1:
                    out[row, np.uint64(column)] += value[node, 0]
                elif sole[node] >= 0:
                    out[row, np.uint64(column + sole[node])] += 1.0
                else:
                    for output in range(outputs):
                        out[row, np.uint64(column + output)] += value[node, output]
            column = column + outputs if column + 2 * outputs <= out.shape[1] else 0


@kernel
def scatter(sparse: tuple[np.ndarray, ...], start: int, places: np.ndarray, erases: bool, table: np.ndarray) -> None:
    """Write the sparse rows from `start` on into `table`, each feature in the column `places` gives; or erase them."""
    bounds, features, values = sparse
    for row in range(len(table)):
        for entry in range(np.uint64(bounds[start + row]), np.uint64(bounds[start + row + 1])):
            table[row, np.uint32(places[np.uint32(features[entry])])] = 0.0 if erases else values[entry]
