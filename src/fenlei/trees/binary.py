"""Growing binary trees on a sample: the parameters that CART and the forests share, and the kernel's driver."""

import math
import numbers
from typing import Annotated, Any, Literal

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Estimator
from fenlei.base.parameters import Between, Count, NonNegative, OpenShare, Share
from fenlei.base.sample import Sample
from fenlei.table.ranks import Ranks
from fenlei.table.typed import read_only
from fenlei.trees.binary_growth import (
    DONE,
    FULL,
    MOST_TRUSTED_LEVELS,
    PARTED,
    PROGRESS,
    UNPLANTED,
    Batch,
    Draft,
    Growth,
    Rules,
    grow,
)
from fenlei.trees.binary_splits import new_levels
from fenlei.trees.layout import LEAF, Trees
from fenlei.trees.survey import new_survey
from fenlei.trees.tallies import most_bins, new_bench

AtLeastTwo = Annotated[int, Between(2)]

NO_CLASSES, NO_NUMBERS = read_only(np.empty(0, np.int32)), read_only(np.empty(0))
_MOST_RESERVED_VALUES = 1 << 25


def ranks_of(sample: Sample, threads: int) -> Ranks:
    return sample.view("ranks", lambda: Ranks.of(sample.table, threads))


def part_of(size: float, whole: float, rounding: Any = math.floor) -> int:
    """An integer stands for itself, and a float for that share of `whole`."""
    return int(size) if isinstance(size, numbers.Integral) else max(1, rounding(size * whole))


def enlarged(array: np.ndarray, used: int, length: int) -> np.ndarray:
    larger = np.empty((length, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


class BinaryTreeParameters(Estimator):
    """The limits on a binary tree, as scikit-learn names them."""

    max_depth: Count | None = None
    min_samples_split: AtLeastTwo | Share = 2
    min_samples_leaf: Count | OpenShare = 1
    min_weight_fraction_leaf: Annotated[float, Between(0, 0.5, "[]")] = 0.0
    max_features: Count | Share | Literal["sqrt", "log2"] | None = None
    max_leaf_nodes: AtLeastTwo | None = None
    min_impurity_decrease: NonNegative = 0.0

    def growth_rules(self, sample: Sample, *, entropy: bool, random_splits: bool, bin_limit: int = 0) -> Rules:
        rows, features = float(sample.repeats.sum()), sample.table.feature_count
        if isinstance(self.max_features, str):
            tried = int((math.sqrt if self.max_features == "sqrt" else math.log2)(max(features, 2)))
        else:
            tried = part_of(self.max_features or 1.0, features)
        return Rules(
            entropy,
            random_splits,
            bin_limit,
            int(min(self.max_depth or math.inf, len(sample))),
            int(self.max_leaf_nodes) if self.max_leaf_nodes and self.max_leaf_nodes < len(sample) else 0,
            min(tried, max(features, 1)),
            float(part_of(self.min_samples_split, rows, math.ceil)),
            float(part_of(self.min_samples_leaf, rows, math.ceil)),
            float(self.min_weight_fraction_leaf),
            float(self.min_impurity_decrease),
        )


class Grower:
    """Grows one tree after another on the same rows, for one thread. Without `classes`, the targets are numbers."""

    def __init__(
        self, sample: Sample, ranks: Ranks, rules: Rules, classes: int, trees: int = 1, note_leaves: bool = False
    ) -> None:
        rows, outputs = len(sample), max(classes, 1)
        self._keys, self._rules, self._bounds = ranks.keys, rules, [0]
        self._classes = read_only(sample.y) if classes else NO_CLASSES
        counts_rows = rules.min_leaf_count > 1 or rules.min_split_count > 2
        counts_rows |= not rules.bin_limit and sample.table.schema.level_counts.max(initial=0) > MOST_TRUSTED_LEVELS
        self._repeats = read_only(sample.repeats) if counts_rows else NO_NUMBERS
        self._scratch = new_bench(ranks, max(classes, 2)), new_levels(ranks, max(classes, 2))
        row_list, spilled_rows = np.empty((2, rows + 1), np.uint32)
        levels = most_bins(ranks) if ranks.keys.is_category.any() else 0
        self._growth = Growth(
            np.zeros(1, PROGRESS),
            np.empty(rows + 2, PARTED),
            row_list,
            spilled_rows,
            np.empty(ranks.feature_count, np.int64),
            np.zeros((ranks.feature_count, 2), np.int64),
            np.empty(levels, np.int64),
            np.empty(ranks.most_keys, np.uint8),
            np.empty(rows * note_leaves, np.uint32),
            new_survey(ranks, max(classes, 2)),
        )
        self._progress = self._growth.progress[0]
        self._progress["root"] = UNPLANTED
        # Pages that are never written cost nothing, so reserve what the trees can need at most.
        nodes = min(2 * trees * min(rows, 2 ** min(rules.max_depth, 32)), _MOST_RESERVED_VALUES // (outputs + 4)) + 1
        feature, first_child, missing, route_count = np.empty((4, nodes), np.int32)
        threshold, cover = np.empty((2, nodes))
        routes = np.empty(levels and levels + 4 * nodes, np.int32)
        value = np.empty((nodes, outputs))
        self.draft = Draft(feature, threshold, first_child, missing, route_count, cover, value, routes)

    @property
    def leaves(self) -> np.ndarray:
        """With `note_leaves`, the node of the draft in which the latest tree has each row."""
        return self._growth.last_nodes

    def grow(self, weights: np.ndarray, seed: int, context: FitContext, targets: np.ndarray = NO_NUMBERS) -> slice:
        """Add a tree on the rows that have weight. Returns its nodes in the draft."""
        self.grow_batch(weights[None], np.array([seed], np.int64), context, targets)
        return slice(*self._bounds[-2:])

    def grow_batch(
        self, weights: np.ndarray, seeds: np.ndarray, context: FitContext, targets: np.ndarray = NO_NUMBERS
    ) -> None:
        """Add a tree for each row of `weights`."""
        batch = Batch(self._classes, read_only(targets), self._repeats, read_only(weights), seeds, np.empty_like(seeds))
        while (state := grow(self._growth, self.draft, *self._scratch, self._keys, batch, self._rules)) != DONE:
            context.checkpoint()
            if state == FULL:
                self._make_room()
        self._bounds += batch.ends.tolist()

    def clear(self) -> None:
        """Let the next trees overwrite those so far."""
        self._bounds, self._progress["nodes"], self._progress["routes"] = [0], 0, 0

    def _make_room(self) -> None:
        nodes, routes = int(self._progress["nodes"]), int(self._progress["routes"])
        *by_node, levels = self.draft
        if nodes == len(self.draft.feature):
            self.draft = Draft._make([*(enlarged(array, nodes, 2 * nodes) for array in by_node), levels])
        else:
            self.draft = self.draft._replace(route_level=enlarged(levels, routes, 2 * len(levels)))

    def trees(self) -> Trees:
        """All trees so far. Their arrays are views of the draft, which `Trees.joined` copies to their own size."""
        nodes = self._bounds[-1]
        feature, threshold, first_child, missing, route_count, cover, value = (part[:nodes] for part in self.draft[:-1])
        routed = np.flatnonzero(route_count)
        owners = np.repeat(routed, route_count[routed])
        routes = owners << 32 | self.draft.route_level[: len(owners)]
        is_split = first_child > 0  # under a limit on the leaves, some nodes found a split and got no children
        if self._rules.max_leaves:
            routes = routes[is_split[owners]]
            feature, threshold = np.where(is_split, feature, LEAF), np.where(is_split, threshold, 0)
            missing, route_count = missing * is_split, route_count * is_split
        routes.sort()
        links = first_child, is_split * np.int32(2), missing, route_count
        branches = 1 - missing[routes >> 32]
        return Trees(
            np.array(self._bounds), feature, threshold, *links, routes.astype(np.int32), branches, cover, value
        )
