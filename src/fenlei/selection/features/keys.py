"""Each dense feature as a digit, which is 0 for a missing cell, and a group of features as one number: its key."""

import math
from collections.abc import Sequence

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.search import find
from fenlei.table.schema import Schema


@kernel
def _find_digits(dense: np.ndarray, spans: np.ndarray, edges: np.ndarray, digits: np.ndarray) -> None:
    """digits[i, row] = 1 + a category's level, or 1 + how many of a number's sorted edges lie below the cell.

    spans[i] holds the feature, its count of levels, and where its edges start and stop.
    """
    for at in range(len(spans)):
        feature, levels, start, stop = spans[at, 0], spans[at, 1], spans[at, 2], spans[at, 3]
        for row in range(len(dense)):
            cell = dense[row, feature]
            if np.isnan(cell):
                digits[at, row] = 0
            elif levels or start == stop:
                digits[at, row] = 1 + (int(cell) if levels else 0)
            else:
                place = find(edges, start, stop, cell)
                digits[at, row] = 1 + place - start + (edges[place] < cell)


class Keys:
    def __init__(self, schema: Schema, cuts: dict[int, np.ndarray]) -> None:
        """`cuts` holds the features that groups may have: a number with its edges, and a category with none."""
        features, lengths = np.array(list(cuts), np.int64), np.array([*map(len, cuts.values())], np.int64)
        levels, stops = schema.level_counts[features], lengths.cumsum()
        self._spans = np.column_stack([features, levels, stops - lengths, stops])
        self._edges = np.concatenate([np.empty(0), *cuts.values()])
        self._places = {feature: at for at, feature in enumerate(cuts)}
        self._radices = dict(zip(cuts, (levels + lengths + 2).tolist(), strict=True))

    def count(self, group: Sequence[int]) -> int:
        return math.prod(self._radices[feature] for feature in group)

    def digits(self, dense: np.ndarray) -> np.ndarray:
        """int64[features, rows]."""
        digits = np.empty((len(self._spans), len(dense)), np.int64)
        _find_digits(dense, self._spans, self._edges, digits)
        return digits

    def place_values(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """int64[groups, features], whose product with the digits is the keys."""
        values = np.zeros((len(groups), len(self._spans)), np.int64)
        for own, group in zip(values, groups, strict=True):
            own[[self._places[feature] for feature in group]] = [
                self.count(group[at + 1 :]) for at in range(len(group))
            ]
        return values
