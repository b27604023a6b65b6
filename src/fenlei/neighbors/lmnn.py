"""Large-margin nearest neighbours (Weinberger and Saul, 2009)."""

import numpy as np

from fenlei.base.parameters import Count, NonNegative, OpenShare
from fenlei.neighbors.learner import MetricLearner
from fenlei.neighbors.pair_loops import find_targets, lmnn_slopes
from fenlei.neighbors.pairs import Pairs, Slopes


class LMNN(MetricLearner):
    """The linear map that pulls each row's nearest classmates in, and pushes other classes a margin beyond them.

    Those classmates are chosen again, in the metric learned so far, for each of `n_passes`.

    >>> LMNN(1, n_neighbors=1).fit_transform([[0, 5], [0, 1], [1, 4], [1, 2]], [0, 0, 1, 1]).shape
    (4, 1)
    """

    n_neighbors: Count = 3
    push_weight: OpenShare = 0.5
    n_passes: Count = 4
    alpha: NonNegative = 3.0
    max_iter: Count = 60

    def _learn(self, pairs: Pairs, start: np.ndarray) -> np.ndarray:
        for steps in map(len, np.array_split(np.arange(self.max_iter), min(self.n_passes, self.max_iter))):
            start = self._descend(pairs, start, margin_slopes(pairs, start, self.n_neighbors, self.push_weight), steps)
        return start


def margin_slopes(pairs: Pairs, components: np.ndarray, n_neighbors: int, push: float) -> Slopes:
    """The loss whose targets are each row's nearest classmates under `components`."""
    targets = np.full((len(pairs.weights), min(n_neighbors, len(pairs.weights))), -1)
    pairs.in_parts(
        pairs.project(components), lambda blocks: [find_targets(*at, pairs.labels, targets) for at in blocks]
    )
    shape = 2, targets.shape[1]
    return lambda block, first: lmnn_slopes(
        block, first, pairs.labels, pairs.weights, targets, float(push), np.empty(shape, np.float32)
    )
