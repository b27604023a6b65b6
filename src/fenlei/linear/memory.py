"""Learning batch by batch. The rows seen so far are remembered as a quadratic that stands in for their loss."""

import dataclasses

import numpy as np

from fenlei.linear.objective import Objective
from fenlei.linear.solver import Solution
from fenlei.linear.sums import Sums, Totals
from fenlei.records import Record, require, require_array

_LARGEST_AFTER_FIT = 128  # coefficients whose whole Hessian a model keeps, in case batches follow
_LARGEST = 512
_FIRST_CURVATURE = 0.1  # keeps a first batch with one class, or with no penalty, from sending coefficients far away


class LossMemory(Record):
    """loss(W) ≈ gradient · (W − at) + ½ (W − at) · curvature · (W − at), plus a constant."""

    at: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray  # [coefficients, coefficients], or only the diagonal [coefficients]

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> LossMemory:
        diagonal = np.full(shape[0] * shape[1], _FIRST_CURVATURE)
        return cls(np.zeros(shape), np.zeros(shape), np.diag(diagonal) if len(diagonal) <= _LARGEST else diagonal)

    @classmethod
    def after(cls, objective: Objective, solution: Solution) -> LossMemory:
        at, sums, curvature = solution.point.at, objective.sums, solution.hessian
        gradient = solution.point.gradient.copy()
        gradient[1:] -= objective.l2 * at[1:]
        is_batch = isinstance(sums, WithMemory)
        if not (sums.memory.curvature.ndim == 2 if isinstance(sums, WithMemory) else at.size <= _LARGEST_AFTER_FIT):
            curvature = sums.diagonal(at).ravel()
        elif curvature is None or is_batch:
            curvature = sums.hessian(at, np.arange(len(at))).reshape(at.size, at.size)
        return cls(at, gradient, curvature)

    def times(self, direction: np.ndarray) -> np.ndarray:
        multiply = np.matmul if self.curvature.ndim == 2 else np.multiply
        return multiply(self.curvature, direction.ravel()).reshape(direction.shape)

    def over(self, columns: np.ndarray) -> np.ndarray:
        """[columns, outputs, columns, outputs]."""
        places = np.arange(self.at.size).reshape(self.at.shape)[columns].ravel()
        square = self.curvature[np.ix_(places, places)] if self.curvature.ndim == 2 else np.diag(self.curvature[places])
        return square.reshape((len(columns), self.at.shape[1]) * 2)

    def validate(self) -> None:
        require_array(self.at, np.float64, (None, None), "memory")
        require_array(self.gradient, np.float64, self.at.shape, "memory")
        require(isinstance(self.curvature, np.ndarray) and self.curvature.ndim in (1, 2), "memory")
        require_array(self.curvature, np.float64, (self.at.size,) * self.curvature.ndim, "memory")


@dataclasses.dataclass(eq=False)
class WithMemory(Sums):
    """The sums of a batch, and of all rows before it."""

    batch: Sums
    memory: LossMemory

    def totals(self) -> Totals:
        return self.batch.totals()

    def gradient(self, at: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = self.batch.gradient(at)
        moved = at - self.memory.at
        turned = self.memory.times(moved)
        return loss + float(np.vdot(moved, self.memory.gradient + turned / 2)), gradient + self.memory.gradient + turned

    def hessian(self, at: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.batch.hessian(at, columns) + self.memory.over(columns)

    def blocks(self, at: np.ndarray, columns: np.ndarray, floors: np.ndarray) -> np.ndarray:
        blocks, curvature, count = self.batch.blocks(at, columns, floors), self.memory.curvature, len(floors)
        if curvature.ndim == 2:
            return blocks + np.einsum("ikjk->kij", self.memory.over(columns))[:count]
        return blocks + curvature.reshape(at.shape)[columns].T[:count, :, None] * np.eye(len(columns))

    def diagonal(self, at: np.ndarray) -> np.ndarray:
        curvature = self.memory.curvature
        return self.batch.diagonal(at) + (curvature.diagonal() if curvature.ndim == 2 else curvature).reshape(at.shape)
