"""Minimal cost-complexity pruning (Breiman and others, 1984): the subtree that minimises impurity + α · leaves."""

import heapq
from collections.abc import Callable

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.trees.layout import LEAF, Trees
from fenlei.trees.predictor import decision_paths
from fenlei.trees.structure import gains, parents

_FOLDS = 5


class WeakestLinks:
    """When each split of one binary tree goes, as α rises.

    Splits go in blocks, at α = the block's gain per split. From the leaves up, a split takes into its own block
    every block below it that would otherwise outlast it.
    """

    def __init__(self, tree: Trees, entropy: bool) -> None:
        self.tree, self.parents = tree, parents(tree)
        gain, first_child = (gains(tree, entropy) / tree.cover[0]).tolist(), tree.first_child.tolist()
        splits, alphas = np.flatnonzero(tree.first_child).tolist(), [0.0] * len(gain)
        heaps: dict[int, list[tuple[float, float, int]]] = {}
        for node in reversed(splits):
            few, blocks = sorted((heaps.pop(first_child[node] + side, []) for side in (0, 1)), key=len)
            for block in few:
                heapq.heappush_max(blocks, block)
            total, count = gain[node], 1
            while blocks and blocks[0][0] > total / count:
                _, more, size = heapq.heappop_max(blocks)
                total, count = total + more, count + size
            alphas[node], heaps[node] = total / count, blocks
            heapq.heappush_max(blocks, (total / count, total, count))
        for node, parent in zip(splits, self.parents[splits].tolist(), strict=True):
            alphas[node] = min(alphas[node], alphas[parent])
        self.alphas = np.array(alphas)
        self.path_alphas, self.path_gains, _ = np.array([(0, 0, 0), *sorted(heaps.get(0, []))], float).T

    def pruned(self, alpha: float) -> Trees:
        tree, stays_split = self.tree, self.alphas > alpha
        kept = stays_split[self.parents]
        kept[0] = True
        routed, is_split = np.repeat(stays_split, tree.route_count), stays_split[kept]
        first_child = (np.cumsum(kept, dtype=np.int32) - 1)[tree.first_child]
        links = (part[kept] * is_split for part in (first_child, tree.child_count, tree.missing, tree.route_count))
        rest = *links, tree.route_level[routed], tree.route_branch[routed], tree.cover[kept], tree.value[kept]
        return Trees(
            np.array([0, len(is_split)]),
            np.where(is_split, tree.feature[kept], LEAF),
            np.where(is_split, tree.threshold[kept], 0),
            *rest,
        )

    def losses(self, sample: Sample, alphas: np.ndarray) -> np.ndarray:
        """The squared error, less a constant, that the tree makes on `sample` when pruned at each ascending α."""
        tree, reach = self.tree, decision_paths(self.tree, sample.table).T
        targets = np.equal.outer(sample.y, np.arange(sample.class_count)) if sample.class_count else sample.y[:, None]
        value, targets = tree.value - tree.value[0], targets - tree.value[0]
        weights, sums = reach @ sample.weights, reach @ (targets * sample.weights[:, None])
        as_leaf = (value * (value * weights[:, None] - 2 * sums)).sum(axis=1)
        # A node is a leaf from its own α up to its parent's. The root's loss is the constant.
        begins, ends = (np.searchsorted(alphas, edge) for edge in (self.alphas, self.alphas[self.parents]))
        steps = np.bincount(begins, as_leaf, len(alphas) + 1) - np.bincount(ends, as_leaf, len(alphas) + 1)
        return steps.cumsum()[:-1]


def cross_validated_alpha(
    links: WeakestLinks, grow: Callable[[Sample, FitContext], WeakestLinks], sample: Sample, context: FitContext
) -> float:
    """Of one α from each step of the path, that with the least held-out squared error; the largest if tied."""
    steps = np.unique(links.path_alphas)
    alphas = np.append(np.sqrt(steps[:-1] * steps[1:]), 2 * steps[-1])
    losses = context.map(
        lambda split, inner: grow(sample.take(split[0]), inner).losses(sample.take(split[1]), alphas),
        context.plan.folds(sample, _FOLDS, context.seed),
    )
    if not losses:
        return 0.0
    total = np.sum(losses, axis=0)
    return float(alphas[total <= total.min() + 1e-9 * np.ptp(total)][-1])
