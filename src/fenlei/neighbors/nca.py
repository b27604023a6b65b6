"""Neighbourhood components analysis (Goldberger and others, 2004)."""

import numpy as np

from fenlei.neighbors.learner import MetricLearner
from fenlei.neighbors.pair_loops import nca_slopes
from fenlei.neighbors.pairs import Pairs


class NCA(MetricLearner):
    """The linear map under which a row that picks a neighbour at random, favouring near ones, picks its own class.

    >>> NCA(1).fit_transform([[0, 5], [0, 1], [1, 4], [1, 2]], [0, 0, 1, 1]).shape
    (4, 1)
    """

    def _learn(self, pairs: Pairs, start: np.ndarray) -> np.ndarray:
        return self._descend(
            pairs, start, lambda block, first: nca_slopes(block, first, pairs.labels, pairs.weights), self.max_iter
        )
