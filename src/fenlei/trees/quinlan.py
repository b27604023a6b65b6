"""Quinlan's trees, with one branch for each level of a category: ID3 (1986) and C4.5, release 8 (1996)."""

import dataclasses
import math
from statistics import NormalDist
from typing import Annotated

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.parameters import Between, Count
from fenlei.base.sample import Sample
from fenlei.table.ranks import Keys
from fenlei.table.typed import read_only
from fenlei.trees.binary import NO_NUMBERS, enlarged, ranks_of
from fenlei.trees.binary_growth import DONE, FULL
from fenlei.trees.layout import LEAF, SPREAD, STOP, Trees
from fenlei.trees.multiway_growth import NODE, NONE, PILE, VISIT, Walk, grow_multiway
from fenlei.trees.multiway_splits import RATING, Method, Ratings
from fenlei.trees.single import SingleTreeClassifier
from fenlei.trees.survey import new_survey
from fenlei.trees.tallies import Targets, most_bins, new_bench

_FIRST_NODES, _FIRST_VISITS = 1024, 64


def _start(sample: Sample, bins: int) -> Walk:
    rows = len(sample)
    nodes, visits, pile = np.zeros(_FIRST_NODES, NODE), np.zeros(_FIRST_VISITS, VISIT), np.empty(4 * rows, PILE)
    nodes["feature"][0], nodes["child"][0] = LEAF, NONE
    visits["stop"][0] = visits["top"][0] = rows
    pile["row"][:rows], pile["weight"][:rows] = np.arange(rows), sample.weights
    totals, counts = np.empty((_FIRST_NODES, sample.class_count)), np.ones(2, np.int64)
    return Walk(counts, nodes, totals, visits, pile, np.empty(rows, np.uint32), np.empty(bins + 1, np.int64))


def _with_room(walk: Walk) -> Walk:
    nodes, visits = walk.counts.tolist()
    if nodes + 2 > len(walk.nodes):
        return walk._replace(
            nodes=enlarged(walk.nodes, nodes, 2 * nodes), totals=enlarged(walk.totals, nodes, 2 * nodes)
        )
    if visits == len(walk.visits):
        return walk._replace(visits=enlarged(walk.visits, visits, 2 * visits))
    return walk._replace(pile=enlarged(walk.pile, len(walk.pile), 2 * len(walk.pile)))


def _laid_out(walk: Walk, keys: Keys, missing: int) -> Trees:
    """The nodes that pruning left, breadth first."""
    features, children, siblings = (
        walk.nodes[name][: walk.counts[0]].tolist() for name in ("feature", "child", "sibling")
    )
    order, ends = [0], []
    for node in order:
        child = NONE if features[node] == LEAF else children[node]
        while child != NONE:
            order.append(child)
            child = siblings[child]
        ends.append(len(order))
    nodes, totals, child_count = walk.nodes[order], walk.totals[order], np.diff(ends, prepend=1).astype(np.int32)
    feature, is_split, cover = nodes["feature"].copy(), child_count > 0, totals.sum(axis=1)
    first_child = (np.array(ends, np.int32) - child_count) * is_split
    is_category = np.isin(feature, np.flatnonzero(keys.is_category))
    routed = np.flatnonzero(np.repeat(is_category, child_count)) + 1
    route_count = child_count * is_category
    levels = keys.values[np.repeat(keys.value_bounds[feature], route_count) + nodes["key"][routed]]
    return Trees(
        np.array([0, len(order)]),
        feature,
        np.where(is_split, nodes["threshold"], 0),
        *(first_child, child_count, is_split * np.int32(missing), route_count),
        levels.astype(np.int32),
        (routed - np.repeat(first_child, route_count)).astype(np.int32),
        cover,
        totals / cover[:, None],
    )


class _QuinlanTree(SingleTreeClassifier):
    max_depth: Count | None = None

    def _method(self, sample: Sample) -> Method:
        return Method(False, int(min(self.max_depth or math.inf, len(sample))), 0.0, math.inf, 0.0, 0.0, False, True)

    def _build(self, sample: Sample, context: FitContext, method: Method) -> tuple[Trees, Ratings]:
        ranks = ranks_of(sample, context.threads)
        walk, bench = _start(sample, most_bins(ranks)), new_bench(ranks, sample.class_count)
        known, left = np.empty((2, sample.class_count + 4))
        ratings = Ratings(np.zeros(ranks.feature_count, RATING), known, left, new_survey(ranks, sample.class_count))
        targets = Targets(read_only(sample.y), NO_NUMBERS, np.empty(len(sample)), NO_NUMBERS)
        while (state := grow_multiway(walk, bench, ratings, ranks.keys, targets, method)) != DONE:
            context.checkpoint()
            if state == FULL:
                walk = _with_room(walk)
        return _laid_out(walk, ranks.keys, SPREAD if method.is_c45 else STOP), ratings

    def _grow(self, sample: Sample, context: FitContext) -> Trees:
        return self._build(sample, context, self._method(sample))[0]

    def _stump(self, sample: Sample) -> tuple[Trees, float]:
        stump, ratings = self._build(
            sample, FitContext(), self._method(sample)._replace(max_depth=1, takes_any_test=True)
        )
        return stump, float(ratings.by_feature["correction"][stump.feature[0]])


class ID3Classifier(_QuinlanTree):
    """An unpruned tree by information gain. A row whose tested cell is missing stops at that node.

    A test must send `min_weight_fraction_leaf` of all the weight down at least two of its branches.
    """

    min_weight_fraction_leaf: Annotated[float, Between(0, 0.5, "[]")] = 0.0

    def _method(self, sample: Sample) -> Method:
        least_weight = float(self.min_weight_fraction_leaf * sample.weights.sum())
        return super()._method(sample)._replace(least_weight=least_weight)


class C45Classifier(_QuinlanTree):
    """A tree by gain ratio, with missing values as fractional rows and error-based pruning, as Weka's J48 builds it.

    A lower `confidence` prunes more. A test must send `min_samples_leaf` rows down at least two of its branches.
    """

    prune: bool = True
    confidence: Annotated[float, Between(0, 0.5, "(]")] = 0.25
    subtree_raising: bool = True
    min_samples_leaf: Count = 2

    def _method(self, sample: Sample) -> Method:
        levels = sample.table.schema.level_counts
        many_levels = 0.3 * float(sample.repeats.sum())
        if len(levels) == sample.table.feature_count and (levels >= many_levels).all():
            many_levels = math.inf
        return (
            super()
            ._method(sample)
            ._replace(
                is_c45=True,
                least_weight=float(self.min_samples_leaf),
                many_levels=many_levels,
                confidence=float(self.confidence * self.prune),
                deviations=-NormalDist().inv_cdf(self.confidence),
                raises=bool(self.prune and self.subtree_raising),
                takes_any_test=False,
            )
        )

    def _in_rows(self, sample: Sample) -> Sample:
        """The limits and the pruning count rows, so weights that are not counts are scaled to average 1."""
        return dataclasses.replace(sample, weights=sample.weights * (sample.repeats.sum() / sample.weights.sum()))

    def _grow(self, sample: Sample, context: FitContext) -> Trees:
        return super()._grow(self._in_rows(sample), context)

    def _as_in_fit(self, sample: Sample) -> Sample:
        return self._in_rows(super()._as_in_fit(sample))
