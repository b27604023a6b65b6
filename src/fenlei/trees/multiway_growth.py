"""The kernel that grows and prunes ID3 and C4.5 trees, in one depth-first walk with its own stack.

A visit to a node owns a range of a pile of weighted rows. It sorts the range by branch, missing cells first, and
visits each branch in turn: in place, or on a copy on top of the pile if C4.5 adds a fraction of each missing row.

After its branches, C4.5 keeps whichever has the fewest pessimistic errors: the subtree, a leaf, or its largest branch
raised to take all the node's rows. Weighing that branch is a TRY visit, and adopting it a REDO.
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.table.ranks import MISSING_KEY, Keys
from fenlei.trees.binary_growth import CELLS_BETWEEN_PAUSES, DONE, FULL, PAUSED
from fenlei.trees.layout import LEAF
from fenlei.trees.multiway_splits import SLIGHT, Method, Ratings, choose_test
from fenlei.trees.tallies import Bench, Targets, bin_keys, gather_all, key_range, load_classes, note_places

NONE = -1
_GROW, _REDO, _TRY = range(3)
_ENTERING, _BRANCHING, _DECIDING = range(3)
_ALLOWANCE = 0.1 + SLIGHT  # the errors that a simpler tree may add

# A node's children are a list, in the order of `key`: a level's key, or 1 and 2 for the two sides of `cut`.
NODE = np.dtype([*((name, np.int32) for name in ("feature", "cut", "key", "child", "sibling")), ("threshold", "f8")])
PILE = np.dtype([("row", np.uint32), ("key", np.int32), ("weight", np.float64)])
VISIT = np.dtype(
    [
        *((name, np.int64) for name in ("node", "purpose", "stage", "start", "stop", "top")),
        *((name, np.int64) for name in ("first_known", "cursor", "last_child", "largest_child")),
        *((name, np.float64) for name in ("known", "largest", "as_leaf", "as_tree", "as_raised")),
        *((name, np.float64) for name in ("wrong_as_leaf", "wrong_as_tree")),  # on the training rows, before pruning
    ]
)


class Walk(NamedTuple):
    counts: np.ndarray  # of nodes, and of open visits
    nodes: np.ndarray
    totals: np.ndarray  # [nodes, classes]
    visits: np.ndarray
    pile: np.ndarray
    spare_rows: np.ndarray
    starts: np.ndarray  # by bin


@inline
def pessimistic_errors(weight: float, wrong: float, method: Method) -> float:
    """The upper confidence limit on a leaf's errors: exact for none, Wilson's from one on, and linear between."""
    errors, z = max(wrong, 1.0), method.deviations
    added = max(weight - errors, 0.0)
    if errors + 0.5 < weight:
        rate = (errors + 0.5) / weight
        spread = np.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        added = weight * (rate + z * z / (2 * weight) + z * spread) / (1 + z * z / weight) - errors
    if wrong < 1:
        for_none = weight * (1 - method.confidence ** (1 / weight))
        added = for_none + wrong * (added - for_none)
    return wrong + added


@inline
def _sort_by_branch(walk: Walk, bench: Bench, keys: Keys, visit: Any, rows: np.ndarray) -> None:
    node = walk.nodes[visit.node]
    is_number = node.feature >= len(keys.is_category) or not keys.is_category[node.feature]
    gather_all(bench, keys, node.feature + 0, rows)
    for place in range(len(rows)):
        key = bench.keys[place]
        bench.keys[place] = np.int32(key != MISSING_KEY) + np.int32(key > node.cut) if is_number else key
    least, most = key_range(bench, len(rows))
    bins = bin_keys(bench, len(rows), least, most, 0)
    for at in range(bins + 1):
        walk.starts[at] = 0
    visit.known = 0.0
    for place in range(len(rows)):
        walk.starts[np.uint64(bench.bins[place] + 1)] += 1
        visit.known += bench.weights[place] * (bench.keys[place] != MISSING_KEY)
    visit.first_known = visit.cursor = visit.start + walk.starts[1] * (least == MISSING_KEY)
    for at in range(bins):
        walk.starts[at + 1] += walk.starts[at]
    for place in range(len(rows)):
        to = walk.pile[np.uint64(visit.start + walk.starts[np.uint32(bench.bins[place])])]
        to.row, to.key, to.weight = rows[place], bench.keys[place], bench.weights[place]
        walk.starts[np.uint32(bench.bins[place])] += 1


@inline
def _enter(
    walk: Walk, bench: Bench, ratings: Ratings, keys: Keys, targets: Targets, method: Method, visit: Any
) -> bool:
    """Weigh the rows and, when growing, choose a test. Returns whether the node has branches."""
    rows = walk.spare_rows[: visit.stop - visit.start]
    for place in range(len(rows)):
        entry = walk.pile[np.uint64(visit.start + place)]
        rows[place], targets.weights[entry.row] = entry.row, entry.weight
    totals = walk.totals[walk.counts[0] if visit.purpose == _TRY else visit.node]
    classes, weight = load_classes(bench, targets, rows, totals)
    note_places(bench, keys, rows)
    visit.wrong_as_leaf = weight
    for total in totals:
        visit.wrong_as_leaf = min(visit.wrong_as_leaf, weight - total)
    visit.as_leaf = pessimistic_errors(weight, visit.wrong_as_leaf, method) if method.confidence else 0.0
    if visit.node == NONE:
        return False
    node = walk.nodes[visit.node]
    if visit.purpose == _GROW:
        if classes > 1 and weight > 2 * method.least_weight - SLIGHT and walk.counts[1] <= method.max_depth:
            node.feature = choose_test(bench, ratings, keys, method, rows, classes, weight)
        if node.feature != LEAF:
            node.cut, node.threshold = ratings.by_feature[node.feature].cut, ratings.by_feature[node.feature].threshold
        visit.wrong_as_tree = visit.wrong_as_leaf if node.feature == LEAF else 0.0
    if node.feature == LEAF:
        return False
    _sort_by_branch(walk, bench, keys, visit, rows)
    visit.stage, visit.last_child, visit.largest, visit.as_tree = _BRANCHING, NONE, 0.0, 0.0
    return True


@inline
def _open(walk: Walk, node: int, purpose: int, start: int, stop: int, top: int) -> None:
    visit = walk.visits[walk.counts[1]]
    visit.node, visit.purpose, visit.stage, visit.wrong_as_tree = node, purpose, _ENTERING, 0.0
    visit.start, visit.stop, visit.top = start, stop, top
    walk.counts[1] += 1


@inline
def _child_for(walk: Walk, visit: Any, key: int) -> int:
    """The child with this key, which is added as a leaf if there is none, unless the visit is only a trial."""
    nodes = walk.nodes
    following = nodes[visit.node].child if visit.last_child == NONE else nodes[visit.last_child].sibling
    while following != NONE and nodes[following].key <= key:
        visit.last_child, following = following, nodes[following].sibling
    if visit.last_child != NONE and nodes[visit.last_child].key == key:
        return visit.last_child
    if visit.purpose == _TRY:
        return NONE
    child = walk.counts[0]
    walk.counts[0] += 1
    nodes[child].feature, nodes[child].key, nodes[child].child, nodes[child].sibling = LEAF, key, NONE, following
    if visit.last_child == NONE:
        nodes[visit.node].child = child
    else:
        nodes[visit.last_child].sibling = child
    visit.last_child = child
    return child


@inline
def _open_next_branch(walk: Walk, visit: Any, spreads: bool) -> None:
    pile, start, stop, top, weight = walk.pile, visit.cursor, visit.cursor, visit.top, 0.0
    while stop < visit.stop and pile[stop].key == pile[start].key:
        weight += pile[stop].weight
        stop += 1
    child, visit.cursor = _child_for(walk, visit, pile[start].key + 0), stop
    if weight > visit.largest - SLIGHT:
        visit.largest, visit.largest_child = weight, child
    if spreads and visit.first_known > visit.start:
        for at in range(start, stop):
            pile[top].row, pile[top].weight = pile[at].row, pile[at].weight
            top += 1
        for at in range(visit.start, visit.first_known):
            pile[top].row, pile[top].weight = pile[at].row, pile[at].weight * weight / visit.known
            top += pile[top].weight > 0
        start, stop = visit.top, top
    _open(walk, child, visit.purpose, start, stop, top)


@inline
def _close(walk: Walk, visit: Any, errors: float) -> None:
    walk.counts[1] -= 1
    if walk.counts[1]:
        parent = walk.visits[walk.counts[1] - 1]
        parent.wrong_as_tree += visit.wrong_as_tree
        if parent.stage == _DECIDING:
            parent.as_raised = errors
        else:
            parent.as_tree += errors


@kernel
def grow_multiway(walk: Walk, bench: Bench, ratings: Ratings, keys: Keys, targets: Targets, method: Method) -> int:
    """Go on until the tree is DONE, an array of `walk` is FULL, or it is time to let Python in."""
    cells = 0
    while walk.counts[1]:
        visit = walk.visits[walk.counts[1] - 1]
        size, node = visit.stop - visit.start, walk.nodes[visit.node]
        if (
            walk.counts[0] + 2 > len(walk.nodes)
            or walk.counts[1] == len(walk.visits)
            or visit.top + size > len(walk.pile)
        ):
            return FULL
        if cells > CELLS_BETWEEN_PAUSES // 4:
            return PAUSED
        if visit.stage == _ENTERING:
            cells += size * (len(ratings.by_feature) if visit.purpose == _GROW else 1)
            if not _enter(walk, bench, ratings, keys, targets, method, visit):
                _close(walk, visit, visit.as_leaf)
        elif visit.cursor < visit.stop:
            _open_next_branch(walk, visit, method.is_c45 and not method.takes_any_test)
        elif visit.purpose == _TRY or method.takes_any_test:
            _close(walk, visit, visit.as_tree)
        elif visit.purpose == _GROW and visit.wrong_as_tree >= visit.wrong_as_leaf - 1e-3:
            node.feature = LEAF
            _close(walk, visit, visit.as_leaf)
        elif visit.stage == _BRANCHING:
            visit.stage, visit.as_raised = _DECIDING, np.inf
            if method.raises and walk.nodes[visit.largest_child].feature != LEAF:
                _open(walk, visit.largest_child, _TRY, visit.start, visit.stop, visit.top)
        elif method.confidence and visit.as_leaf < min(visit.as_tree, visit.as_raised) + _ALLOWANCE:
            node.feature = LEAF
            _close(walk, visit, visit.as_leaf)
        elif visit.as_raised < visit.as_tree + _ALLOWANCE:
            raised = walk.nodes[visit.largest_child]
            node.feature, node.cut, node.threshold, node.child = (
                raised.feature,
                raised.cut,
                raised.threshold,
                raised.child,
            )
            visit.purpose, visit.stage = _REDO, _ENTERING
        else:
            _close(walk, visit, visit.as_tree)
    return DONE
