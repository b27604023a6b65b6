"""What the solver minimises:  loss(W) + l1 · Σ |w| + ½ l2 · Σ w²,  where the intercepts are not penalised."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from fenlei.linear.costs import Costs
from fenlei.linear.sums import Sums


class Point(NamedTuple):
    at: np.ndarray
    loss: float
    value: float  # with the penalty
    gradient: np.ndarray  # of the loss and the L2 penalty


@dataclasses.dataclass(eq=False)
class Objective:
    sums: Sums
    l1: float
    l2: float
    free: np.ndarray  # bool[1 + columns]; the others stay at zero
    dense_width: int
    outputs: int
    is_quadratic: bool = False  # and so its Hessian is the same everywhere

    @property
    def is_penalised(self) -> bool:
        return self.l1 + self.l2 > 0

    @functools.cached_property
    def costs(self) -> Costs:
        return Costs(self.sums.totals(), self.dense_width, len(self.free) - 1, self.outputs)

    @functools.cached_property
    def fixed(self) -> np.ndarray:
        return np.flatnonzero(~self.free)

    def l1_term(self, at: np.ndarray) -> float:
        return self.l1 * float(np.abs(at[1:]).sum()) if self.l1 else 0.0

    def point(self, at: np.ndarray) -> Point:
        loss, gradient = self.sums.gradient(at)
        value = loss + self.l1_term(at)
        if self.l2:
            value += self.l2 / 2 * float(np.vdot(at[1:], at[1:]))
            gradient[1:] += self.l2 * at[1:]
        if len(self.fixed):
            gradient[self.fixed] = 0
        return Point(at, loss, value, gradient)

    def gain(self, point: Point, step: np.ndarray) -> float:
        """What a step would gain if the smooth part kept its slope."""
        smooth = -float(np.vdot(point.gradient, step))
        return smooth + self.l1_term(point.at) - self.l1_term(point.at + step) if self.l1 else smooth

    def steepest(self, point: Point) -> np.ndarray:
        """The subgradient of least length."""
        if not self.l1:
            return point.gradient
        pull = np.where(point.at == 0, np.clip(-point.gradient, -self.l1, self.l1), np.copysign(self.l1, point.at))
        pull[0] = 0
        return point.gradient + pull

    def diagonal(self, at: np.ndarray) -> np.ndarray:
        """The smooth part's, with 1 for a column that is zero throughout."""
        diagonal = self.sums.diagonal(at)
        require_finite(diagonal)
        diagonal[1:] += self.l2
        diagonal[diagonal < 1e-300] = 1
        return diagonal


def require_finite(sums: np.ndarray | float) -> None:
    if not (math.isfinite(sums) if isinstance(sums, float) else np.isfinite(sums).all()):
        raise ValueError("the values of X, y or the offsets are too large to fit: rescale them")
