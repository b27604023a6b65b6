"""The one predictor of all tree models."""

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.table.typed import Table
from fenlei.trees.layout import LEAF, SPREAD, STOP, Trees

_BLOCK_ROWS = 1024


@inline
def _find(sorted_values: np.ndarray, start: int, stop: int, wanted: int) -> int:
    """Where `wanted` is in `sorted_values[start:stop]`, or −1."""
    end = stop
    while start < stop:
        middle = (start + stop) >> 1
        if sorted_values[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start if start < end and sorted_values[start] == wanted else -1


@inline
def _cell(dense: np.ndarray, sparse: tuple[np.ndarray, ...], row: int, feature: int) -> float:
    if feature < dense.shape[1]:
        return np.float64(dense[row, feature])
    bounds, columns, values = sparse
    at = _find(columns, bounds[row], bounds[row + 1], feature - dense.shape[1])
    return values[at] if at >= 0 else 0.0


@kernel(allocates=True)
def _add_values(
    nodes: tuple[np.ndarray, ...],
    dense: np.ndarray,
    sparse: tuple[np.ndarray, ...],
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    bounds, feature, threshold, first_child, child_count, missing, route_bounds, level, branches, cover, value = nodes
    outputs = value.shape[1]
    for row in range(start, stop):
        for tree in range(len(bounds) - 1):
            root, column = bounds[tree], tree * outputs % out.shape[1]
            pending = [(root, 1.0)]
            while pending:
                node, share = pending.pop()
                branch = STOP
                while feature[node] != LEAF:
                    cell, branch = _cell(dense, sparse, row, feature[node]), missing[node]
                    if route_bounds[node] < route_bounds[node + 1] and not np.isnan(cell):
                        at = _find(level, route_bounds[node], route_bounds[node + 1], int(cell))
                        branch = branches[at] if at >= 0 else branch
                    elif not np.isnan(cell):
                        branch = int(cell > threshold[node])
                    if branch < 0:
                        break
                    node = root + first_child[node] + branch
                if branch == SPREAD:
                    first = root + first_child[node]
                    total = cover[first : first + child_count[node]].sum()
                    for child in range(first, first + child_count[node]):
                        pending.append((child, share * cover[child] / total))
                else:
                    for output in range(outputs):
                        out[row, column + output] += share * value[node, output]


def add_predictions(trees: Trees, table: Table, out: np.ndarray, threads: int) -> None:
    """Add each tree's value to `out`, float64[rows, width].

    Trees with fewer outputs than that take turns: with one output each, tree t adds to column t mod width.
    """
    nodes = (
        *(trees.bounds, trees.feature, trees.threshold, trees.first_child, trees.child_count, trees.missing),
        *(trees.route_bounds, trees.route_level, trees.route_branch, trees.cover, trees.value),
    )
    parallel_blocks(
        lambda start, stop: _add_values(nodes, table.dense, table.sparse_parts, start, stop, out),
        len(table),
        _BLOCK_ROWS,
        threads,
    )
