"""The one layout of all tree models."""

import functools
from collections.abc import Sequence

import numpy as np

from fenlei.records import Record, require, require_array, require_indices

LEAF = -1
SPREAD = -1  # a missing value goes down every branch, in proportion to the children's cover
STOP = -2  # a missing value gets the node's own value


class Trees(Record):
    """Any number of trees. Tree t is nodes `bounds[t]` … `bounds[t + 1] − 1` of the node arrays, its root first.

    A node's children are consecutive, and come after it. A number goes to the first child if it is at most the
    threshold, and otherwise to the second. A category node lists routes, sorted by level; a level without one goes
    where a missing value goes, except that it stops at a node where a missing value spreads.
    The routes of all nodes follow each other in node order.
    """

    bounds: np.ndarray  # int64[trees + 1]
    feature: np.ndarray  # int32[nodes], or LEAF
    threshold: np.ndarray  # float64[nodes]
    first_child: np.ndarray  # int32[nodes], counted from the tree's root; 0 at a leaf
    child_count: np.ndarray  # int32[nodes]; 0 at a leaf
    missing: np.ndarray  # int32[nodes]: the branch that a missing value takes, or SPREAD or STOP
    route_count: np.ndarray  # int32[nodes]; above 0 just at the category nodes
    route_level: np.ndarray  # int32[routes]
    route_branch: np.ndarray  # int32[routes]
    cover: np.ndarray  # float64[nodes]: the weight of the training rows that reached the node
    value: np.ndarray  # float64[nodes, outputs], or float32 in a forest

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @functools.cached_property
    def route_bounds(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.route_count, dtype=np.int64)])

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Trees:
        states = [part.__getstate__() for part in parts]
        arrays = {name: np.concatenate([state[name] for state in states]) for name in states[0]}
        arrays["bounds"] = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
        return cls(**arrays)

    def sliced(self, start: int, stop: int) -> Trees:
        """Trees `start` … `stop − 1`."""
        nodes = slice(self.bounds[start], self.bounds[stop])
        routes = slice(self.route_bounds[nodes.start], self.route_bounds[nodes.stop])
        arrays = {name: array[routes if name in _BY_ROUTE else nodes] for name, array in self.__getstate__().items()}
        return Trees(**arrays | {"bounds": self.bounds[start : stop + 1] - nodes.start})

    def validate(self) -> None:
        require_array(self.bounds, np.int64, (None,), "trees")
        sizes = np.diff(self.bounds)
        require(self.bounds[0] == 0 and (sizes > 0).all(), "trees")
        nodes = int(self.bounds[-1])
        for array in (self.feature, self.first_child, self.child_count, self.missing, self.route_count):
            require_array(array, np.int32, (nodes,), "tree nodes")
        for array in (self.threshold, self.cover):
            require_array(array, np.float64, (nodes,), "tree nodes")
        dtype = np.float32 if getattr(self.value, "dtype", None) == np.float32 else np.float64
        require_array(self.value, dtype, (nodes, None), "tree values")
        is_split, is_category = self.feature != LEAF, self.route_count > 0
        require((self.route_count >= 0).all() and not is_category[~is_split].any(), "category routes")
        for array in (self.route_level, self.route_branch):
            require_array(array, np.int32, (int(self.route_bounds[-1]),), "category routes")
        branches = np.where(is_split, np.where(is_category, np.maximum(self.child_count, 1), 2), 0)
        require((self.child_count == branches).all() and branches.sum() == nodes - len(self), "tree branches")
        require(((self.missing >= STOP) & (self.missing < branches))[is_split].all(), "tree branches")
        require(
            ((self.route_branch >= 0) & (self.route_branch < np.repeat(branches, self.route_count))).all(), "routes"
        )
        require((self.route_level >= 0).all(), "category routes")
        first = (np.repeat(self.bounds[:-1], sizes) + self.first_child)[is_split]
        stop = first + branches[is_split]
        require((first > np.flatnonzero(is_split)).all(), "tree branches")
        require((stop <= np.repeat(self.bounds[1:], sizes)[is_split]).all(), "tree branches")
        parents = np.cumsum(np.bincount(first, minlength=nodes + 1) - np.bincount(stop, minlength=nodes + 1))
        require(parents.max() <= 1, "tree branches")

    def validate_for(self, level_counts: np.ndarray, feature_count: int, outputs: int) -> None:
        """The checks that need to know the table: `level_counts` of its dense features, and all its features."""
        require_indices(self.feature, feature_count, "tree features", lowest=LEAF)
        require(self.value.shape[1] == outputs, "tree values")
        features = np.repeat(self.feature, self.route_count)
        require_indices(features, len(level_counts), "category routes")
        require((self.route_level < level_counts[features]).all(), "category routes")


_BY_ROUTE = ("route_level", "route_branch")
