"""Growing one tree, best leaf first. Every member of a crew runs this and comes to the same tree."""

from typing import Any

import numpy as np

from fenlei.compute.barrier import meet
from fenlei.compute.draws import random_bits
from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import load, splat, store
from fenlei.ensemble.boosting.histogram import build_histogram, finish_histogram, subtract_histogram
from fenlei.ensemble.boosting.partition import divide_rows
from fenlei.ensemble.boosting.splitting import Units, find_split, step_and_score
from fenlei.ensemble.boosting.state import CELL, LINE, Coded, Crew, Scratch


@inline
def crew_meets(barrier: np.ndarray, crew: Crew, member: int) -> bool:
    """A crew is either one thread or the whole team."""
    return len(crew.totals) == 1 or meet(barrier, member)


@inline
def can_split(node: Any, settings: Any) -> bool:
    return bool(node.total[2] >= 2 * settings.fewest_rows and node.depth < settings.most_depth)


@inline
def plant_root(scratch: Scratch, total: Any) -> None:
    root = scratch.nodes[0]
    store(root.total, 0, total)
    root.first_child, root.depth, root.low, root.high, scratch.leaf_nodes[0] = 0, 0, -np.inf, np.inf, 0


@inline
def leaf_seed(tree_seed: int, scratch: Scratch, leaf: int) -> np.int64:
    return np.int64(random_bits(tree_seed, scratch.leaf_nodes[leaf]))


@inline
def _make_children(nodes: np.ndarray, parent: Any, first: int, direction: float, units: Units) -> None:
    left, right = nodes[first], nodes[first + 1]
    parent.first_child = first
    store(left.total, 0, load(parent.split.left, 0, CELL))
    store(right.total, 0, load(parent.total, 0, CELL) - load(left.total, 0, CELL))
    for child in (left, right):
        child.first_child, child.depth, child.low, child.high = 0, parent.depth + 1, parent.low, parent.high
    if direction:
        middle = step_and_score(left.total[0], left.total[1], parent, units)[0] / 2
        middle += step_and_score(right.total[0], right.total[1], parent, units)[0] / 2
        lower, upper = (left, right) if direction > 0 else (right, left)
        lower.high = upper.low = middle


@inline
def split_leaf(coded: Coded, scratch: Scratch, units: Units, leaf: int, new_leaf: int) -> None:
    """The larger child keeps the leaf's number, and so its histogram; the smaller one becomes `new_leaf`."""
    parent, first, ranges = scratch.nodes[scratch.leaf_nodes[leaf]], 2 * new_leaf - 1, scratch.ranges
    _make_children(scratch.nodes, parent, first, coded.directions[parent.split.slot], units)
    middles = divide_rows(
        coded, parent.split, ranges[leaf], scratch.order, scratch.spare, scratch.column, scratch.sides
    )
    left_is_smaller = scratch.nodes[first].total[2] < scratch.nodes[first + 1].total[2]
    left, right = (new_leaf, leaf) if left_is_smaller else (leaf, new_leaf)
    scratch.leaf_nodes[left], scratch.leaf_nodes[right] = first, first + 1
    for part in range(2):
        start, stop = ranges[leaf, 2 * part], ranges[leaf, 2 * part + 1]
        ranges[left, 2 * part], ranges[left, 2 * part + 1] = start, middles[part]
        ranges[right, 2 * part], ranges[right, 2 * part + 1] = middles[part], stop


@kernel
def grow_tree(
    coded: Coded, settings: Any, units: Units, seed: int, barrier: np.ndarray, crew: Crew, member: int, scratch: Scratch
) -> int:
    """Grow `scratch.nodes` from the root's rows in `scratch.ranges[0]`. Returns its leaves; 0 if the crew gave up."""
    nodes, gains, shards = scratch.nodes, scratch.leaf_gains, len(crew.partials)
    groups = crew.groups[member], crew.groups[member + 1]
    built = (np.int64(0), crew.groups[-1]) if shards else groups
    cells, kept = crew.cells[member * (not shards)], len(crew.histograms) - 2

    if shards and not crew_meets(barrier, crew, member):
        return 0
    total = splat(np.int32(0), CELL)
    for shard in range(0 if shards else member, shards if shards else member + 1):
        total += load(crew.totals, shard * LINE, CELL)
    plant_root(scratch, total)

    leaves, leaf = 1, 0
    while leaves < settings.most_leaves:
        # The newest leaf's histogram is built. Its sibling's is the parent's less that, if the parent's was kept.
        fresh, proposals = (leaves - 1, leaf), crew.proposals[leaves & 1]
        places = min(fresh[0], kept), leaf if leaf < kept else kept + 1
        children = min(leaves, 2) * can_split(nodes[scratch.leaf_nodes[leaf]], settings)
        for child in range(children):
            node, histogram = nodes[scratch.leaf_nodes[fresh[child]]], crew.histograms[places[child]]
            if child and leaf < kept:
                subtract_histogram(coded.quad_lines, groups, crew.histograms[places[0]], histogram)
            else:
                if child and shards and not crew_meets(barrier, crew, member):
                    return 0
                start, stop = scratch.ranges[fresh[child], 0], scratch.ranges[fresh[child], 1]
                target = crew.partials[member] if shards else histogram
                build_histogram(coded, cells, scratch.order[start:], stop - start, built, scratch.batch, target)
                if shards and not crew_meets(barrier, crew, member):
                    return 0
                finish_histogram(coded, crew.partials, node.total[:], groups, histogram)
            best = proposals[member, child]
            best.rank = -np.inf
            if can_split(node, settings):
                own_seed = leaf_seed(seed, scratch, fresh[child])
                find_split(coded, settings, units, own_seed, histogram, groups, node, scratch.sorting, best)
        if not crew_meets(barrier, crew, member):
            return 0

        gains[fresh[0]] = gains[fresh[1]] = 0
        for child in range(children):
            rank = -np.inf
            for proposal in proposals[:, child]:
                if proposal.rank > rank:
                    rank, gains[fresh[child]] = proposal.rank, proposal.gain
                    nodes[scratch.leaf_nodes[fresh[child]]].split = proposal
        leaf = 0
        for other in range(1, leaves):
            leaf = other if gains[other] > gains[leaf] else leaf
        if not gains[leaf] > 0:
            break
        split_leaf(coded, scratch, units, leaf, leaves)
        leaves += 1
    return leaves
