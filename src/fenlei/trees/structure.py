"""What can be read off trees without their data: parents, depths, gains and importances."""

import numpy as np
import scipy.special

from fenlei.records import require
from fenlei.table.schema import Schema
from fenlei.trees.layout import LEAF, Trees


def validate_trees(trees: object, schema: Schema, outputs: int) -> None:
    require(isinstance(trees, Trees) and len(trees), "trees")
    assert isinstance(trees, Trees)
    trees.validate_for(schema.level_counts, len(schema.feature_columns), outputs)


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that begin at `starts`, one after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def parents(trees: Trees) -> np.ndarray:
    """A root is its own parent."""
    nodes = np.arange(len(trees.feature))
    children = runs(np.repeat(trees.bounds[:-1], np.diff(trees.bounds)) + trees.first_child, trees.child_count)
    nodes[children] = np.repeat(nodes, trees.child_count)
    return nodes


def depths(trees: Trees) -> np.ndarray:
    above = parents(trees)
    depth = (above != np.arange(len(above))).astype(np.int64)
    while depth[above].any():  # each pass doubles the reach of `above`
        depth, above = depth + depth[above], above[above]
    return depth


def gains(trees: Trees, entropy: bool) -> np.ndarray:
    """How much each split lowers the impurity, times its weight: in bits, or else Gini or squared error."""
    above, value = parents(trees), trees.value.astype(float, copy=False)
    if entropy:
        distance = scipy.special.rel_entr(value, np.maximum(value[above], 1e-300)).sum(axis=1) / np.log(2)
    else:
        distance = np.square(value - value[above]).sum(axis=1)
    return np.bincount(above, trees.cover * distance, len(above)).clip(0)


def importances(trees: Trees, schema: Schema, entropy: bool, tree_weights: np.ndarray | None = None) -> np.ndarray:
    """Each column's share of the gains. Given `tree_weights`, each tree's gains are first scaled to add up to those."""
    gain, is_split = gains(trees, entropy), trees.feature != LEAF
    if tree_weights is not None:
        totals = np.add.reduceat(gain, trees.bounds[:-1])
        gain *= np.repeat(tree_weights / np.where(totals > 0, totals, 1), np.diff(trees.bounds))
    by_column = schema.sum_by_column(np.bincount(trees.feature[is_split], gain[is_split], len(schema.feature_columns)))
    return by_column / (by_column.sum() or 1)
