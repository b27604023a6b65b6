"""The one solver: a step from a model of the objective, then a search along it."""

import dataclasses
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fenlei.linear.descent import GradientSteps
from fenlei.linear.direct import DirectSteps
from fenlei.linear.lbfgs import LimitedMemorySteps
from fenlei.linear.objective import Objective, Point, require_finite

Method = Literal["auto", "newton-cholesky", "lbfgs", "gd"]

LARGEST_HESSIAN = 2048  # coefficients
_PASSES_PER_HESSIAN = 1.5  # up to here Newton's fewer steps repay their cost
_PASSES_PER_L1_HESSIAN = 100  # L-BFGS does much worse under L1
_CYCLES_OF_NO_CONCERN = 500_000
_MOST_STEPS = 10_000


class Steps(Protocol):
    @property
    def whole_hessian(self) -> np.ndarray | None: ...

    def propose(self, point: Point) -> tuple[np.ndarray, float, float]:
        """A step, the gain that its slope promises, and by how many times that may understate what is left."""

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


def minimise(objective: Objective, point: Point, settings: Settings, gram: np.ndarray | None = None) -> Solution:
    """Ends within about tolerance / 20 of the least objective, relatively.

    Without a penalty the coefficients themselves are read, so Newton's last step is under `tolerance` standard errors.
    `gram` is the first output's Hessian at `point`, or nearly; with several outputs, `point` is then the null model.
    """
    require_finite(point.value)
    direct = DirectSteps(objective, gram if objective.outputs == 1 else None)
    steps: Steps = GradientSteps(objective) if settings.method == "gd" else direct
    is_exact = not objective.is_penalised and _is_direct(objective, direct.columns(point), settings.method)
    rows = objective.sums.totals().rows
    share = settings.tolerance**2 / rows if is_exact else settings.tolerance / 20
    floor, last_step = abs(point.value) / 100, np.zeros_like(point.at)  # separable rows drive the loss to zero
    most_steps = settings.most_steps or _MOST_STEPS
    for count in range(1, most_steps + 1):
        if steps is direct and not _is_direct(objective, direct.columns(point), settings.method):
            steps = LimitedMemorySteps(objective, gram)
        step, gain, doubt = steps.propose(point)
        require_finite(gain)
        is_last = gain * doubt <= share * max(abs(point.value), floor) if gain > 0 else True
        if is_last and is_exact and direct.drop_stale():  # standard errors and separation are read off a true step
            continue
        if is_exact and objective.is_quadratic and (is_last or direct.lands_exactly(point, gain)):
            loss = point.loss - gain / 2  # what is left is rounding, and needs no pass to check
            least = Point(point.at + step, loss, loss, np.zeros_like(step))
            return Solution(least, step, count, True, direct.whole_hessian)
        after, length = _search(objective, steps, point, step, gain, 3 if is_last else 40)
        if after is not None:
            if not is_last:
                steps.learn(point, after, length)
            point, last_step = after, step
        if is_last or after is None:  # a step that leads down fails only where rounding hides its gain
            return Solution(point, last_step, count, True, steps.whole_hessian)
    return Solution(point, last_step, most_steps, False, steps.whole_hessian)


def _is_direct(objective: Objective, columns: np.ndarray, method: Method) -> bool:
    if method != "auto":
        return method == "newton-cholesky"
    size, costs = len(columns) * objective.outputs, objective.costs
    if size > LARGEST_HESSIAN or not objective.is_penalised:
        return size <= LARGEST_HESSIAN
    dense_count = int(np.searchsorted(columns, objective.dense_width + 1))
    cycles = costs.hessian(dense_count, len(columns) - dense_count) + costs.factoring(size)
    return (
        cycles
        <= (_PASSES_PER_L1_HESSIAN if objective.l1 else _PASSES_PER_HESSIAN) * costs.one_pass + _CYCLES_OF_NO_CONCERN
    )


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
