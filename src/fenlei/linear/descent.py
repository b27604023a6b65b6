"""Gradient descent. Each coefficient has a rate of its own, and Barzilai and Borwein's rule scales them all."""

import numpy as np

from fenlei.linear.objective import Objective, Point


class GradientSteps:
    whole_hessian = None

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._rates = np.empty(0)

    def propose(self, point: Point) -> tuple[np.ndarray, float, float]:
        if not self._rates.size:
            self._rates = 1 / self.objective.diagonal(point.at).mean(axis=1, keepdims=True)
        target = point.at - self._rates * point.gradient
        limits = self._rates[1:] * self.objective.l1
        target[1:] -= np.clip(target[1:], -limits, limits)
        return target - point.at, self.objective.gain(point, target - point.at), 1e4

    def move(self, point: Point, step: np.ndarray) -> np.ndarray:
        return point.at + step

    def learn(self, before: Point, after: Point, length: float) -> None:
        moved = after.at - before.at
        turned = np.where(moved == 0, 0, after.gradient - before.gradient)
        if (along := np.vdot(moved, turned)) > 0:
            self._rates = self._rates * along / np.vdot(turned, self._rates * turned)
