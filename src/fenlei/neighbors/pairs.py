"""The value and gradient of a loss on all pairs of rows, in memory that grows only with the rows."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, pack
from fenlei.compute.vectors import aligned_zeros
from fenlei.neighbors.pair_loops import add_pulls, fill_distances

# slopes(block, first anchor) turns squared distances into the loss's derivatives, and returns the anchors' loss.
type Slopes = Callable[[np.ndarray, int], float]

_ANCHORS = 12 * TILE_ROWS
_MOST_PARTS = 8  # partial gradients held at once


@dataclasses.dataclass(eq=False)
class Pairs:
    X: Any  # float64, dense or CSR
    labels: np.ndarray  # as `pair_loops.py` describes
    weights: np.ndarray
    context: FitContext
    _projected: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, X: Any, y: np.ndarray, weights: np.ndarray, context: FitContext) -> Pairs:
        """The weights are scaled to a mean of 1."""
        labels = np.pad(y.astype(np.float32), (0, -len(y) % TILE_WIDTH), constant_values=-1)
        return cls(X, labels, weights / weights.mean(), context)

    def project(self, components: np.ndarray) -> np.ndarray:
        """The rows under `components`, less their mean. The latest are kept, since a loss and its penalty both ask."""
        if self._projected is None or not np.array_equal(components, self._projected[0]):
            points = components @ self.X.T  # the quicker way round, where X is wide
            self._projected = components.copy(), (points - points.mean(axis=1, keepdims=True)).T
        return self._projected[1]

    def in_parts[Result](
        self, points: np.ndarray, function: Callable[[Iterator[tuple[np.ndarray, int]]], Result]
    ) -> list[Result]:
        """Call `function` side by side on runs of (block of distances, first anchor)."""
        points = np.ascontiguousarray(points, np.float32)
        panels = pack(points)

        def blocks(start: int, stop: int) -> Iterator[tuple[np.ndarray, int]]:
            room = np.empty((_ANCHORS, len(self.labels)), np.float32)
            for first in range(start, stop, _ANCHORS):
                self.context.checkpoint()
                fill_distances(points, first, panels, room[: stop - first])
                yield room[: stop - first], first

        parts = min(_MOST_PARTS, 2 * (len(points) // 500) or 2 - (len(points) < 300))
        size = -(-len(points) // parts)
        return parallel_blocks(lambda a, b: function(blocks(a, b)), len(points), size, self.context.threads)

    @functools.cached_property
    def _variances(self) -> np.ndarray:
        return np.maximum((self.X * self.X).mean(axis=0) - self.X.mean(axis=0) ** 2, 0)

    def penalty_and_gradient(self, components: np.ndarray) -> tuple[float, np.ndarray]:
        """√rows times the variance of the outputs, which keeps neighbourhoods too wide to be learned by heart.

        What noise can gain by chance grows as √rows. With few rows for the columns their covariance is itself noisy,
        so its diagonal is added, in proportion.
        """
        count, width = self.X.shape
        covariances = self.project(components).T @ self.X
        gradient = (covariances + components * (min(width, count) * self._variances)) * (2 / np.sqrt(count))
        return np.vdot(components, gradient) / 2, gradient

    @functools.cached_property
    def _centred(self) -> tuple[np.ndarray, float]:
        """X less its means, in a unit that float32 holds, and that unit."""
        centred = self.X - self.X.mean(axis=0)
        unit = float(np.abs(centred).max()) or 1.0
        return (centred / unit).astype(np.float32).astype(np.float64), unit

    def loss_and_gradient(self, components: np.ndarray, slopes: Slopes) -> tuple[float, np.ndarray]:
        """With Z = X · componentsᵀ, S the slopes and D the sums of S + Sᵀ, the gradient is 2 Zᵀ(D − S − Sᵀ)X.

        That takes two large products, SZ and SᵀZ. If X is no wider than Z, one is enough: XᵀSᵀX is (XᵀSX)ᵀ.
        """
        points = self.project(components).astype(np.float32, order="C")
        both_ways = not isinstance(self.X, np.ndarray) or self.X.shape[1] > len(components)
        carried, unit = (points, 1.0) if both_ways else self._centred
        count, width = carried.shape
        extended = aligned_zeros((count, (width // TILE_WIDTH + 1) * TILE_WIDTH), np.float32)
        extended[:, :width], extended[:, width] = carried, 1  # so that the products also sum S

        def part(blocks: Iterator[tuple[np.ndarray, int]]) -> tuple[float, np.ndarray]:
            loss, sums = 0.0, aligned_zeros(extended.shape, np.float32)
            for block, first in blocks:
                loss += slopes(block, first)
                add_pulls(block.ravel(), block.shape[1], first, extended, both_ways, sums)
                if not both_ways:
                    sums[:, width] += (np.ones(len(block), np.float32) @ block)[:count]
            return loss, sums

        losses, partial_sums = zip(*self.in_parts(points, part), strict=True)
        sums = partial_sums[0]
        for more in partial_sums[1:]:
            sums += more
        if both_ways:
            return sum(losses), 2 * ((sums[:, width, None] * points - sums[:, :width]).T @ self.X)
        half = carried.T @ (sums[:, width, None] / 2 * carried - sums[:, :width])
        return sum(losses), 2 * unit**2 * components @ (half + half.T)
