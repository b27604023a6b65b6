"""Exact Shapley values of trees (Lundberg and others, 2020), by quadrature.

A coalition's worth is the mean prediction when the row decides the splits on its members' columns, and the training
rows' shares decide the others. On the path to a leaf of value v, let player j's splits pass the share z_j of the
training rows and the share o_j of the row. With a_j(t) = z_j + t (o_j − z_j), the leaf gives player i

    v ∫₀¹ (o_i − z_i) / a_i(t) · Π_j a_j(t) dt

which is a polynomial, so a few Gauss-Legendre points give it exactly. One walk of the tree carries the product down and
its sum over the leaves up. Where a player splits again, the lower edge takes back what the upper one gave it.
A row that stops at a node goes to one more leaf there, which has the node's value and no training rows.

Every row visits every node, so eight rows go in each vector. Arrays by level are [levels, …, rows].
"""

from typing import NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import aligned_zeros, fma, load, splat, store, where
from fenlei.trees.layout import SPREAD, STOP
from fenlei.trees.steps import CHILD, COLUMN, Nodes, branch_at

LANES = 8
MOST_ROWS = 32  # in one walk
_NO_SHARE = 1e-60  # stands in for z = 0, so that a(t) can divide

LEVEL = np.dtype(
    [
        *((name, np.int64) for name in ("node", "edges", "taken", "player", "earlier")),
        *((name, np.float64) for name in ("cover", "z", "share")),
    ]
)


class Path(NamedTuple):
    """Level 0 is the root, and stands for a player's z = o = 1 before its first split."""

    levels: np.ndarray  # LEVEL. `earlier` is the level of the player's edge above; `share` is that of all training rows
    latest: np.ndarray  # by player: the level of its lowest edge
    branches: np.ndarray  # [levels, rows]: the branch that each row takes, or SPREAD or STOP
    passing: np.ndarray  # o
    inverses: np.ndarray  # [levels, points, rows]: 1 / a
    products: np.ndarray  # Π a, times the point's weight
    sums: np.ndarray  # [levels, outputs, points, rows]: Σ v Π a over the leaves below
    has_sum: np.ndarray  # bool[levels, outputs]. Deep in a forest's tree, most classes have none


def new_path(depth: int, players: int, outputs: int, points: int, rows: int) -> Path:
    levels = depth + 2
    branches, passing = aligned_zeros((2, levels, rows), np.float64)
    inverses, products = aligned_zeros((2, levels, points, rows), np.float64)
    sums, has_sum = aligned_zeros((levels, outputs, points, rows), np.float64), np.zeros((levels, outputs), bool)
    latest = np.zeros(players, np.int64)
    return Path(np.zeros(levels, LEVEL), latest, branches, passing, inverses, products, sums, has_sum)


@inline
def _open_split(path: Path, level: int, steps: np.ndarray, nodes: Nodes, cells: np.ndarray, first_row: int) -> None:
    at, rows = path.levels[level], path.branches.shape[1]
    word, link, missing = steps[at.node, 0], steps[at.node, 1], nodes.missing[at.node]
    at.edges, at.cover = nodes.child_count[at.node] + (missing < 0), 0.0
    for child in range(link & CHILD, (link & CHILD) + nodes.child_count[at.node]):
        at.cover += max(nodes.cover[child], _NO_SHARE)
    own = cells[link >> COLUMN, first_row:]
    if nodes.route_bounds[at.node] < nodes.route_bounds[at.node + 1]:
        for row in range(rows):
            path.branches[level, row] = branch_at(nodes, at.node, word, own[row])
        return
    for row in range(0, rows, LANES):
        cell = load(own, row, LANES)
        side = where(cell > np.int64(word).view(np.float64), splat(1.0, LANES), 0.0)
        store(path.branches[level], row, where(cell != cell, missing, side))


@inline
def _go_down(path: Path, level: int, branch: int, share: float, points: np.ndarray) -> None:
    """Fill `level` from the one above, along a branch that takes `share` of the training rows."""
    at, rows = path.levels[level], path.branches.shape[1]
    at.z, at.share = max(path.levels[at.earlier].z * share, _NO_SHARE), path.levels[level - 1].share * share
    inverses, products = path.inverses[level], path.products[level]
    earlier, above, z = path.inverses[at.earlier], path.products[level - 1], at.z
    for row in range(0, rows, LANES):
        taken = load(path.branches[level - 1], row, LANES)
        follows = where(taken == branch, 1.0, where(taken == SPREAD, splat(share, LANES), 0.0))
        passing = load(path.passing[at.earlier], row, LANES) * follows
        store(path.passing[level], row, passing)
        for point in range(len(points)):
            place, factor = point * rows + row, fma(passing - z, points[point], z)
            store(inverses, place, 1.0 / factor)
            store(products, place, load(above, place, LANES) * (load(earlier, place, LANES) * factor))


@inline
def _open_leaf(path: Path, level: int, value: np.ndarray, count: int, baseline: np.ndarray) -> None:
    for output in range(len(value)):
        amount = np.float64(value[output])
        path.has_sum[level, output] = amount != 0
        baseline[output] += amount * path.levels[level].share
        for place in range(0, count * path.branches.shape[1] if amount else 0, LANES):
            store(path.sums[level, output], place, load(path.products[level], place, LANES) * amount)


@inline
def _go_up(path: Path, level: int, count: int, shapley: np.ndarray, first_row: int) -> None:
    """Pay the edge into `level` to its player's `shapley`, [outputs, rows]. Add the level's sums to its parent's."""
    at, rows = path.levels[level], path.branches.shape[1]
    inverses, earlier = path.inverses[level], path.inverses[at.earlier]
    for output in range(path.has_sum.shape[1]):
        if not path.has_sum[level, output]:
            continue
        sums, above = path.sums[level, output], path.sums[level - 1, output]
        adds, path.has_sum[level - 1, output] = path.has_sum[level - 1, output], True
        for row in range(0, rows, LANES):
            gives = load(path.passing[level], row, LANES) - at.z
            takes = load(path.passing[at.earlier], row, LANES) - path.levels[at.earlier].z
            paid = load(shapley[output], first_row + row, LANES)
            for place in range(row, count * rows, rows):
                below = load(sums, place, LANES)
                paid = fma(below, gives * load(inverses, place, LANES) - takes * load(earlier, place, LANES), paid)
                store(above, place, below + load(above, place, LANES) if adds else below)
            store(shapley[output], first_row + row, paid)


@kernel
def add_tree_shap(
    steps: np.ndarray,
    nodes: Nodes,
    roots: np.ndarray,
    value: np.ndarray,
    players: np.ndarray,
    rule_bounds: np.ndarray,
    rules: np.ndarray,
    path: Path,
    cells: np.ndarray,
    first_row: int,
    baseline: np.ndarray,
    shapley: np.ndarray,
) -> None:
    """Add to `shapley`, [players, width, rows], for one walk's rows of `cells`, [columns, rows]; and to `baseline`.

    `players` is by node. Tree t has the points and weights `rules[:, rule_bounds[t, 0]:rule_bounds[t, 1]]`.
    Trees with fewer outputs than `width` take turns, as in prediction.
    """
    rows, outputs = path.branches.shape[1], value.shape[1]
    for tree in range(len(roots)):
        first, count = rule_bounds[tree, 0], rule_bounds[tree, 1] - rule_bounds[tree, 0]
        points, column = rules[0][first : first + count], tree * outputs % len(baseline)
        for row in range(rows):
            path.passing[0, row] = 1.0
            for point in range(count):
                path.inverses[0, point, row], path.products[0, point, row] = 1.0, rules[1, first + point]
        level, node, is_new, stops = 0, roots[tree], True, False
        path.levels[0].z = path.levels[0].share = 1.0
        while level >= 0:
            at = path.levels[level]
            if is_new:
                at.node, at.taken, at.edges = node, 0, 0
                if stops or not nodes.child_count[node]:
                    _open_leaf(path, level, value[node], count, baseline[column:])
                else:
                    _open_split(path, level, steps, nodes, cells, first_row)
                    for output in range(outputs):
                        path.has_sum[level, output] = False
            is_new = at.taken < at.edges
            if is_new:
                stops, below = at.taken == nodes.child_count[at.node], path.levels[level + 1]
                node = at.node if stops else (steps[at.node, 1] & CHILD) + at.taken
                level, below.player = level + 1, players[at.node]
                below.earlier, path.latest[below.player] = path.latest[below.player], level
                share = 0.0 if stops else max(nodes.cover[node], _NO_SHARE) / at.cover
                _go_down(path, level, STOP if stops else at.taken, share, points)
                at.taken += 1
            else:
                if level:
                    _go_up(path, level, count, shapley[at.player][column:], first_row)
                    path.latest[at.player] = at.earlier
                level -= 1
