"""The one solver: a step from a model of the objective, then a search along it."""

import dataclasses
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fenlei.linear.conjugate import ConjugateSteps
from fenlei.linear.descent import GradientSteps
from fenlei.linear.direct import DirectSteps
from fenlei.linear.objective import Objective, Point, require_finite

Method = Literal["auto", "newton-cholesky", "newton-cg", "gd"]

LARGEST_HESSIAN = 2048  # coefficients
_PASSES_PER_HESSIAN = 25  # up to here a Hessian is cheaper than the products that would replace it
_PASSES_PER_L1_HESSIAN = 150  # products do much worse under L1


class Steps(Protocol):
    def propose(self, point: Point) -> tuple[np.ndarray, float, float]:
        """A step, the gain that its slope promises, and by how many times that may fall short of what is left to gain."""

    def move(self, point: Point, step: np.ndarray) -> np.ndarray:
        """Where a step, or a part of it, leads."""

    def learn(self, before: Point, after: Point, length: float) -> None: ...


@dataclasses.dataclass(frozen=True)
class Settings:
    method: Method
    tolerance: float
    most_steps: int | None


class Solution(NamedTuple):
    point: Point
    last_step: np.ndarray
    steps: int
    converged: bool
    hessian: np.ndarray | None  # the loss's, near the point, if the method had it whole


def minimise(objective: Objective, point: Point, settings: Settings, hessian: np.ndarray | None = None) -> Solution:
    """Ends with a step that gains under tolerance / 100 of the objective. `hessian` is the loss's at `point`, if known.

    Without a penalty the coefficients themselves are read, so the last step is under `tolerance` standard errors.
    """
    require_finite(point.value)
    direct, conjugate = DirectSteps(objective, hessian), ConjugateSteps(objective)
    descent = GradientSteps(objective) if settings.method == "gd" else None
    is_exact = not objective.is_penalised and _is_direct(objective, direct.columns(point), settings.method)
    rows = objective.sums.totals().rows
    share = settings.tolerance**2 / rows if is_exact else settings.tolerance / 100
    floor, last_step = abs(point.value) / 100, np.zeros_like(point.at)  # separable rows drive the loss to zero
    most_steps = settings.most_steps or (10_000 if descent else 100)
    for count in range(1, most_steps + 1):
        steps: Steps = descent or (
            direct if _is_direct(objective, direct.columns(point), settings.method) else conjugate
        )
        step, gain, doubt = steps.propose(point)
        require_finite(gain)
        is_last = gain * doubt <= share * max(abs(point.value), floor) if gain > 0 else True
        after, length = _search(objective, steps, point, step, gain, 3 if is_last else 40)
        if after is not None:
            if not is_last:
                steps.learn(point, after, length)
            point, last_step = after, step
        if is_last or after is None:  # a step that leads down fails only where rounding hides its gain
            return Solution(point, last_step, count, True, direct.whole_hessian)
    return Solution(point, last_step, most_steps, False, direct.whole_hessian)


def _is_direct(objective: Objective, columns: np.ndarray, method: Method) -> bool:
    if method != "auto":
        return method == "newton-cholesky"
    size, costs = len(columns) * objective.outputs, objective.costs
    if size > LARGEST_HESSIAN or not objective.is_penalised:
        return size <= LARGEST_HESSIAN
    dense_count = int(np.searchsorted(columns, objective.dense_width + 1))
    cycles = costs.hessian(dense_count, len(columns) - dense_count) + costs.factoring(size)
    return cycles <= (_PASSES_PER_L1_HESSIAN if objective.l1 else _PASSES_PER_HESSIAN) * costs.one_pass


def _search(
    objective: Objective, steps: Steps, point: Point, step: np.ndarray, gain: float, tries: int
) -> tuple[Point | None, float]:
    """Shorten the step, by a parabola through what is known, until it gains a little of what its slope promises."""
    length = 1.0
    for _ in range(tries if gain > 0 else 0):
        after = objective.point(steps.move(point, length * step))
        rise = after.value - point.value
        if rise <= -1e-4 * length * gain + (1e-13 * abs(point.value) if length == 1 else 0):
            return after, length
        best = length * gain / (2 * (rise + length * gain))
        length *= min(best, 0.5) if best > 0.1 else 0.1
    return None, 0.0
