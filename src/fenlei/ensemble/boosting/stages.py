"""The steps of `run_rounds` and `grow_tree` one at a time, for a driver whose rows are in shards on other machines."""

from typing import Any

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.vectors import load
from fenlei.ensemble.boosting.grower import can_split, leaf_seed, plant_root, split_leaf
from fenlei.ensemble.boosting.histogram import finish_histogram
from fenlei.ensemble.boosting.rounds import exact_sums, fill_root, newton_step, tree_seed
from fenlei.ensemble.boosting.splitting import find_split, tree_units
from fenlei.ensemble.boosting.state import CELL, Coded, Rows, Scratch

type Scales = tuple[float, float]


@kernel
def start_shard(
    rows: Rows, settings: Any, scales: Scales, tree: int, cells: np.ndarray, scratch: Scratch, total: np.ndarray
) -> None:
    output, own_rows = tree % len(rows.scores), (np.int64(0), settings.all_rows)
    fill_root(rows, settings, output, scales, tree_seed(settings, tree), own_rows, cells, scratch, total)


@kernel
def start_tree(scratch: Scratch, total: np.ndarray) -> None:
    plant_root(scratch, load(total, 0, CELL))


@kernel
def search(
    coded: Coded, settings: Any, scales: Scales, tree: int, scratch: Scratch, leaf: int, histogram: np.ndarray
) -> None:
    """Set a leaf's split and its gain, which stays 0 if there is none."""
    node, groups = scratch.nodes[scratch.leaf_nodes[leaf]], (np.int64(0), len(coded.quad_lines) // 2)
    finish_histogram(coded, histogram.reshape(1, -1)[:0], node.total[:], groups, histogram)
    if can_split(node, settings):
        seed, units = leaf_seed(tree_seed(settings, tree), scratch, leaf), tree_units(settings, scales)
        find_split(coded, settings, units, seed, histogram, groups, node, scratch.sorting, node.split)
        scratch.leaf_gains[leaf] = node.split.gain if node.split.rank > -np.inf else 0


@kernel
def split(coded: Coded, settings: Any, scales: Scales, scratch: Scratch, leaf: int, new_leaf: int) -> bool:
    """Returns whether the larger child may be split in its turn."""
    split_leaf(coded, scratch, tree_units(settings, scales), leaf, new_leaf)
    scratch.leaf_gains[leaf] = scratch.leaf_gains[new_leaf] = 0
    return can_split(scratch.nodes[scratch.leaf_nodes[leaf]], settings)


@kernel
def sum_leaves(
    rows: Rows, settings: Any, scales: Scales, output: int, order: np.ndarray, ranges: np.ndarray, sums: np.ndarray
) -> None:
    for leaf in range(len(sums)):
        own = order[ranges[leaf, 0] : ranges[leaf, 1]]
        sums[leaf, 0], sums[leaf, 1] = exact_sums(rows, output, settings.is_coarse, scales, own)


@kernel
def finish_tree(settings: Any, scales: Scales, scratch: Scratch, sums: np.ndarray) -> None:
    for leaf in range(len(sums)):
        node = scratch.nodes[scratch.leaf_nodes[leaf]]
        node.value = newton_step(settings, scales, node, (sums[leaf, 0], sums[leaf, 1]))
    for at in range(2 * len(sums) - 1):
        scratch.nodes[at].split.gain *= tree_units(settings, scales).gain


@kernel
def add_values(values: np.ndarray, order: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
    for leaf, value in enumerate(values):
        for part in (0, 2):
            for row in order[ranges[leaf, part] : ranges[leaf, part + 1]]:
                scores[row] += value
