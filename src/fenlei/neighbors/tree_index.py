"""Building and searching the k-d tree of `tree_loops.py`."""

import itertools
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_map
from fenlei.compute.tiles import pack
from fenlei.neighbors import tree_loops
from fenlei.neighbors.index import Found, Index, Voters, as_doubles
from fenlei.neighbors.tree_loops import FAN, LEAF, STACK, middle_of
from fenlei.table.typed import read_only


def sort_into_leaves(points: np.ndarray, scales: np.ndarray, most: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The points' order in a k-d tree that ends at runs of `most` leaves, and its cuts."""
    order, leaves = np.arange(len(points)), -(-len(points) // LEAF)
    cuts, runs = np.zeros((leaves, 2)), [(0, leaves)]
    shared = read_only(points), scales, order, np.empty(len(points)), cuts
    while large := [(low, high) for low, high in runs if high - low > max(leaves // (3 * threads), 256)]:
        parallel_map(lambda run: tree_loops.split_node(*shared, *run), large, threads)
        halves = [half for run in large for half in itertools.pairwise((run[0], middle_of(*run), run[1]))]
        runs = halves + [run for run in runs if run not in large]
    parallel_map(
        lambda run: tree_loops.split_subtree(*shared, *run, most, np.empty((STACK, 2), np.int64)), runs, threads
    )
    return order, cuts


class TreeIndex(Index):
    block = 1024

    def __init__(self, points: np.ndarray, scales: np.ndarray, p: float, threads: int) -> None:
        points, self.root = read_only(points), p
        order, self._cuts = sort_into_leaves(points, scales, 1, threads)
        panels = pack(points, order, LEAF, threads)
        self._fixed = panels, order, *_boxes_around(panels), scales, p
        self._has_scales = bool(np.isfinite(scales).all() and scales.all())

    def nearest(
        self, queries: Any, k: int, voters: Voters, class_count: int, context: FitContext, groups: Any = None
    ) -> Found:
        """Many queries are taken in the order of their leaves, so that each finds the cache as it needs it."""
        if len(queries) <= self.block:
            return super().nearest(queries, k, voters, class_count, context, groups)
        leaves, places = np.zeros((2, len(queries)), np.int64)
        tree_loops.find_leaves(self._cuts, read_only(queries), leaves)
        order = np.argsort(leaves)
        places[order] = np.arange(len(order))
        groups = None if groups is None else groups[order]
        found = super().nearest(queries.take(order, axis=0), k, voters, class_count, context, groups)
        return tuple(part.take(places, axis=0) for part in found)

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        # A missing child is skipped only for being infinitely far, which a NaN would hide.
        if not (self._has_scales and np.isfinite(queries).all()):
            raise ValueError("some distances overflow: rescale the columns")
        scratch = np.empty((STACK, FAN)), np.empty(LEAF)
        tree_loops.search_tree(*self._fixed, as_doubles(queries), *scratch, found, voters)


def _boxes_around(panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes' boxes, level by level from the root, and where each level starts. A missing child's box is empty."""
    levels: list[np.ndarray] = []
    lows = highs = panels
    while not levels or len(lows) > 1:
        nodes, width = -(-len(lows) // FAN), panels.shape[1]
        ends = np.full((nodes * FAN, width, 2), [np.inf, -np.inf])
        tree_loops.measure_ends(lows, highs, ends)
        levels.insert(0, ends.reshape(nodes, FAN, width, 2).transpose(0, 2, 3, 1))
        lows, highs = levels[0][:, :, 0].copy(), levels[0][:, :, 1].copy()
    return np.ascontiguousarray(np.concatenate(levels)), np.cumsum([0, *map(len, levels[:-1])])
