"""Newton steps by preconditioned conjugate gradients, which need only the Hessian's products.

Under L1 a step keeps to the orthant that it starts in: a coefficient that would change its sign stops at zero.
"""

import functools
from collections.abc import Callable

import numpy as np

from fenlei.linear.objective import Objective, Point

_MOST_PRODUCTS = 250
_PASSES_PER_PRECONDITIONER = 12
_FORCING = 0.05  # the share of the squared residual that a step leaves


class ConjugateSteps:
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._damping = 0.1 if objective.l1 else 0.0  # a share of the diagonal, which keeps steps near their orthant

    @functools.cached_property
    def _block_width(self) -> int:
        """How many of the first columns are preconditioned by each output's own Hessian, and not by its diagonal."""
        costs = self.objective.costs
        dense_count = costs.dense_width + 1
        for sparse_count in () if self.objective.l1 else (costs.width - costs.dense_width, 0):
            cycles = costs.gram(dense_count, sparse_count) + 6 * costs.factoring(dense_count + sparse_count)
            if dense_count + sparse_count > 1 and costs.outputs * cycles <= _PASSES_PER_PRECONDITIONER * costs.one_pass:
                return dense_count + sparse_count
        return 0

    def _preconditioner(self, at: np.ndarray, diagonal: np.ndarray | None) -> Callable[[np.ndarray], np.ndarray]:
        objective, width = self.objective, self._block_width
        if width:
            blocks, own = objective.sums.blocks(at, np.arange(width), objective.outputs), np.arange(width)
            blocks[:, own[1:], own[1:]] += objective.l2
            blocks[:, own, own] *= 1 + 1e-9
            blocks[:, own, own] += blocks[:, own, own] < 1e-300
            inverses = np.linalg.inv(blocks)

        def apply(residual: np.ndarray) -> np.ndarray:
            result = np.empty_like(residual) if diagonal is None else residual / diagonal
            if width:
                result[:width] = np.matvec(inverses, residual[:width].T).T
            if objective.outputs > 1 and not objective.l1:  # at the optimum, each column sums to 0 over the outputs
                result -= (result @ np.full(objective.outputs, 1 / objective.outputs))[:, None]
            result[objective.fixed] = 0
            return result

        return apply

    def propose(self, point: Point) -> tuple[np.ndarray, float, float]:
        objective = self.objective
        diagonal = objective.diagonal(point.at) if self._block_width < len(point.at) else None
        precondition, residual = self._preconditioner(point.at, diagonal), -objective.steepest(point)
        ridge = np.full_like(point.at, objective.l2)
        ridge[0] = 0
        step = np.zeros_like(point.at)
        if objective.l1 and diagonal is not None:
            ridge += self._damping * diagonal
            # Left to the others, a coefficient that is about to reach zero would spoil their step when it stops there.
            is_resting = np.where(point.at == 0, residual == 0, (point.at + residual / diagonal) * point.at <= 0)
            is_resting[0] = False
            step[is_resting], diagonal[is_resting] = -point.at[is_resting], np.inf
        direction = precondition(residual)
        left = first = float(np.vdot(residual, direction))
        for _ in range(_MOST_PRODUCTS):
            if left <= _FORCING * first:
                break
            turned = objective.sums.product(point.at, direction)
            turned += ridge * direction
            turned[objective.fixed] = 0
            if not (curvature := float(np.vdot(direction, turned))) > 0:
                break
            step += left / curvature * direction
            residual -= left / curvature * turned
            preconditioned = precondition(residual)
            before, left = left, float(np.vdot(residual, preconditioned))
            direction = preconditioned + left / before * direction
        if objective.l1:
            step[1:][((point.at == 0) & (step * point.gradient > 0))[1:]] = 0
        return step, -float(np.vdot(objective.steepest(point), step)), 1

    def move(self, point: Point, step: np.ndarray) -> np.ndarray:
        at = point.at + step
        if self.objective.l1:
            at[1:][at[1:] * point.at[1:] < 0] = 0
        return at

    def learn(self, before: Point, after: Point, length: float) -> None:
        self._damping *= 0.3 if length == 1 else 4
