"""The kernels that send rows down trees.

A *step* is a node as the walk needs it, in 16 bytes. A row goes to `child`, plus one if its cell exceeds the
threshold or its bit is set. A leaf is its own child, with a threshold that nothing exceeds. A category node's threshold
is 2⁵² plus the place of its bitset, so the low bits of threshold + cell are the place of the cell's bit.

Many (row, tree) pairs take a step in turn, with no branch on the data, so that their loads overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.trees.layout import LEAF, SPREAD, STOP

STEP = np.dtype([("threshold", np.float64), ("child", np.uint32), ("test", np.uint32)])

# `test` is the cell's column, above four flags.
_MISSING_GOES_SECOND, _HAS_BITSET, _HAS_ROUTES, _MISSING_HALTS = 1, 2, 4, 8
_BITSET_ORIGIN = 2.0**52
_PAIRS = 512  # walked together
_STEPS_BETWEEN_SWEEPS = 4


class Nodes(NamedTuple):
    """The fields of Trees that the steps leave out."""

    child_count: np.ndarray
    missing: np.ndarray
    route_bounds: np.ndarray
    route_level: np.ndarray
    route_branch: np.ndarray
    cover: np.ndarray


@inline
def find(ascending: np.ndarray, start: int, stop: int, wanted: Any) -> int:
    """The last place in start … stop − 1 that holds at most `wanted`, or `start`. The range must not be empty."""
    length = stop - start
    while length > 1:
        half = length >> 1
        start += half * (ascending[np.uint64(start + half)] <= wanted)
        length -= half
    return start


@kernel
def lay_out(
    nodes: Nodes,
    bounds: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    first_child: np.ndarray,
    bit_bounds: np.ndarray,
    steps: np.ndarray,
    bitsets: np.ndarray,
) -> None:
    """Fill `steps` and the zeroed `bitsets`. Bits 0 and 1 stand for themselves."""
    bitsets[0] = 2
    for tree in range(len(bounds) - 1):
        for node in range(bounds[tree], bounds[tree + 1]):
            step, missing = steps[node], nodes.missing[node]
            if column[node] == LEAF:
                step.threshold, step.child, step.test = np.inf, node, 0
                continue
            step.threshold, step.child = threshold[node], bounds[tree] + first_child[node]
            flags = _MISSING_HALTS if missing < 0 else missing & _MISSING_GOES_SECOND
            first, stop = bit_bounds[node], bit_bounds[node + 1]
            if first < stop:
                step.threshold, flags = _BITSET_ORIGIN + first, flags | _HAS_BITSET
                for byte in range(first >> 3, stop >> 3):
                    bitsets[byte] = 255 * missing
                for route in range(nodes.route_bounds[node], nodes.route_bounds[node + 1]):
                    bit = first + nodes.route_level[route]
                    bitsets[bit >> 3] ^= (nodes.route_branch[route] != missing) << (bit & 7)
            elif nodes.route_bounds[node] < nodes.route_bounds[node + 1]:
                flags |= _HAS_ROUTES
            step.test = column[node] << 4 | flags


@kernel
def find_sole_outputs(value: np.ndarray, sole: np.ndarray) -> None:
    """For each node, the output that is 1 while all others are 0, or −1."""
    for node in range(len(value)):
        filled = place = 0
        for output in range(value.shape[1]):
            filled += value[node, output] != 0
            place += output * (value[node, output] != 0)
        sole[node] = place if filled == 1 and value[node, place] == 1 else -1


@inline
def _branch(nodes: Nodes, node: int, threshold: float, cell: float) -> int | np.int64:
    """The branch that a cell takes at a split, or SPREAD or STOP."""
    missing, first, stop = np.int64(nodes.missing[node]), nodes.route_bounds[node], nodes.route_bounds[node + 1]
    if np.isnan(cell):
        return missing
    if first == stop:
        return np.int64(cell > threshold)
    route = find(nodes.route_level, first, stop, np.int32(cell))
    if nodes.route_level[route] == cell:
        return np.int64(nodes.route_branch[route])
    return STOP if missing == SPREAD else missing


@kernel
def trace(
    steps: np.ndarray, nodes: Nodes, cells: np.ndarray, start: int, visited: np.ndarray, shares: np.ndarray
) -> int:
    """List the nodes that one row reaches from `start`, and its share in each: negative where it goes no further."""
    visited[0], shares[0] = start, 1.0
    done, count = 0, 1
    while done < count:
        node = visited[done]
        step = steps[node]
        first = np.int64(step.child)
        branch = STOP if first == node else _branch(nodes, node, step.threshold, np.float64(cells[step.test >> 4]))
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
def _step_on_numbers(steps: np.ndarray, cells: np.ndarray, origins: np.ndarray, at: np.ndarray, count: int) -> None:
    for pair in range(count):
        step = steps[at[pair]]
        at[pair] = step.child + np.uint32(cells[origins[pair] + (step.test >> np.uint32(4))] > step.threshold)


@inline
def _step_on_anything(
    steps: np.ndarray,
    bitsets: np.ndarray,
    nodes: Nodes,
    cells: np.ndarray,
    origins: np.ndarray,
    at: np.ndarray,
    halted: np.ndarray,
    count: int,
) -> None:
    for pair in range(count):
        step = steps[at[pair]]
        test = np.int64(step.test)
        cell = np.float64(cells[origins[pair] + np.uint32(test >> 4)])
        is_missing = np.int64(np.isnan(cell))
        if test & (_HAS_ROUTES | is_missing * _MISSING_HALTS):
            branch = _branch(nodes, np.int64(at[pair]), step.threshold, cell)
            halted[pair] = branch < 0
            at[pair] = at[pair] if branch < 0 else step.child + branch
        else:
            looks_up = test >> 1 & 1 & ~is_missing
            bit = np.float64(step.threshold + cell).view(np.int64) & (-looks_up & 0xFFFFFFFFFF) | test & is_missing
            at[pair] = step.child + ((cell > step.threshold) | bitsets[np.uint64(bit >> 3)] >> (bit & 7) & 1)


@kernel
def _walk(
    steps: np.ndarray, bitsets: np.ndarray, nodes: Nodes, cells: np.ndarray, plain: bool, work: np.ndarray, count: int
) -> None:
    """Move each pair from its root, in work[0], to its last node, in work[4]. work[1] is where its row starts."""
    at, origins, pairs, halted, ends = work[0], work[1], work[2], work[3], work[4]
    for pair in range(count):
        pairs[pair], halted[pair] = pair, 0
    stride = 1  # stumps are done after one step, and a tree with no split reads no cell
    while count:
        for _ in range(stride if len(cells) else 0):
            if plain:
                _step_on_numbers(steps, cells, origins, at, count)
            else:
                _step_on_anything(steps, bitsets, nodes, cells, origins, at, halted, count)
        for pair in range(count):
            ends[pairs[pair]] = at[pair]
            halted[pair] |= steps[at[pair]].child == at[pair]
        kept = np.uint64(0)
        for pair in range(count):
            at[kept], origins[kept], pairs[kept] = at[pair], origins[pair], pairs[pair]
            kept += np.uint64(halted[pair] == 0)
        count, stride = int(np.int64(kept)), _STEPS_BETWEEN_SWEEPS
        for pair in range(count):
            halted[pair] = 0


@kernel(allocates=True)
def add_values(
    steps: np.ndarray,
    bitsets: np.ndarray,
    nodes: Nodes,
    bounds: np.ndarray,
    value: np.ndarray,
    sole: np.ndarray,
    has_categories: bool,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[row] += each tree's value for table[row], in the order of the trees."""
    (rows, width), outputs, cells = table.shape, value.shape[1], table.reshape(-1)
    has_missing = False
    for at in range(len(cells)):
        has_missing |= np.isnan(cells[at])
    plain = not (has_categories or has_missing)
    work = np.empty((5, _PAIRS), np.uint32)
    visited, shares = np.empty(0, np.int64), np.empty(0)
    together, column = max(1, _PAIRS // max(rows, 1)), 0
    for first_tree in range(0, len(bounds) - 1, together):
        trees, first_column = min(together, len(bounds) - 1 - first_tree), column
        for first_row in range(0, rows, _PAIRS):
            run, column = min(_PAIRS, rows - first_row), first_column
            for tree in range(trees):
                for offset in range(run):
                    pair = np.uint64(tree * run + offset)
                    work[0, pair], work[1, pair] = bounds[first_tree + tree], (first_row + offset) * width
            _walk(steps, bitsets, nodes, cells, plain, work, trees * run)
            for tree in range(trees):
                for offset in range(run):
                    node, row = work[4, np.uint64(tree * run + offset)], np.uint64(first_row + offset)
                    if not plain and steps[node].child != node:
                        size = bounds[first_tree + tree + 1] - bounds[first_tree + tree]
                        if len(visited) < size:
                            visited, shares = np.empty(size, np.int64), np.empty(size)
                        for at in range(trace(steps, nodes, table[row], np.int64(node), visited, shares)):
                            for output in range(outputs if shares[at] < 0 else 0):
                                out[row, column + output] -= shares[at] * value[visited[at], output]
                    elif outputs == 1:
                        out[row, np.uint64(column)] += value[node, 0]
                    elif outputs > 4 and sole[node] >= 0:
                        out[row, np.uint64(column + sole[node])] += 1.0
                    else:
                        for output in range(outputs):
                            out[row, np.uint64(column + output)] += value[node, output]
                column = column + outputs if column + 2 * outputs <= out.shape[1] else 0


@kernel
def scatter(sparse: tuple[np.ndarray, ...], start: int, places: np.ndarray, table: np.ndarray) -> None:
    """Write the sparse rows from `start` on into `table`. A feature whose place is −1 is left out."""
    bounds, features, values = sparse
    for row in range(len(table)):
        for entry in range(bounds[start + row], bounds[start + row + 1]):
            if places[features[entry]] >= 0:
                table[row, places[features[entry]]] = values[entry]
