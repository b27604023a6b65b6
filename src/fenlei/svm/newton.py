"""Newton's method on the primal of `problem.py`, where the features are few enough for a Hessian.

    minimise  ½ |w|² + Σ loss(tᵢ − w · zᵢ)

The squared hinge is piecewise quadratic as it stands. The hinge has its corner rounded into a parabola, which is
narrowed until the duality gap is within the tolerance. Only rows on a parabola count in the Hessian, and few enter or
leave from one step to the next, so the Hessian is updated and not rebuilt.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks
from fenlei.svm.newton_loops import add_sparse_scatter, best_step, measure_pulls
from fenlei.svm.problem import Problem, Solution
from fenlei.table.typed import csr_parts

_BLOCK_CELLS = 1 << 18
_MOST_PARTS = 16  # partial sums held at once
_NARROWING = 4.0


@dataclasses.dataclass(eq=False)
class Features:
    """z = (x · basis, bias), where `read(rows)` gives the float64 x [rows, width] of a slice or of positions.

    If `entries` is given, those are sparse matrices with about so many entries in a row.
    """

    read: Callable[[slice | np.ndarray], Any]
    count: int
    width: int
    bias: float
    context: FitContext
    basis: np.ndarray | None = None
    entries: int | None = None

    def __post_init__(self) -> None:
        self._block = max(_BLOCK_CELLS // ((self.entries or self.width) + 1), 512)
        self._lift = None if self.basis is None else scipy.linalg.block_diag(self.basis, 1.0)
        self.size = self.width + 1 if self._lift is None else self._lift.shape[1]

    def unfold(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Weights on z, as weights on x and an intercept."""
        weights = weights if self._lift is None else self._lift @ weights
        return weights[:-1], float(weights[-1] * self.bias)

    def outputs(self, weights: np.ndarray) -> np.ndarray:
        slopes, intercept = self.unfold(weights)

        def part(start: int, stop: int) -> np.ndarray:
            self.context.checkpoint()
            return self.read(slice(start, stop)) @ slopes

        return np.concatenate(parallel_blocks(part, self.count, self._block, self.context.threads)) + intercept

    def combination(self, factors: np.ndarray) -> np.ndarray:
        """Σ factorᵢ zᵢ."""
        rows = np.flatnonzero(factors != 0)
        if len(rows) > self.count / 3:
            sums = self._sum(lambda part: factors[part] @ self.read(part), self.count)
        else:
            sums = self._sum(lambda part: factors[rows[part]] @ self.read(rows[part]), len(rows))
        whole = np.append(sums + np.zeros(self.width), self.bias * factors.sum())
        return whole if self._lift is None else whole @ self._lift

    def scatter(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray | float:
        """Σ factorᵢ (xᵢ, bias) (xᵢ, bias)ᵀ over `rows`."""

        def term(part: slice) -> np.ndarray:
            roots = np.sqrt(factors[rows[part]])
            scaled = np.empty((len(roots), self.width + 1))
            np.multiply(self.read(rows[part]), roots[:, None], out=scaled[:, :-1])
            scaled[:, -1] = self.bias * roots
            return scaled.T @ scaled

        def sparse_term(part: slice) -> np.ndarray:
            scattered = np.zeros((self.width + 1,) * 2)
            add_sparse_scatter(csr_parts(self.read(rows[part]), np.float64), factors[rows[part]], self.bias, scattered)
            return scattered + scattered.T

        return self._sum(sparse_term if self.entries else term, len(rows)) if len(rows) else 0.0

    def in_basis(self, scatter: np.ndarray) -> np.ndarray:
        return scatter if self._lift is None else self._lift.T @ scatter @ self._lift

    def _sum(self, term: Callable[[slice], np.ndarray], count: int) -> np.ndarray | float:
        def part(start: int, stop: int) -> np.ndarray | float:
            total: np.ndarray | float = 0.0
            for first in range(start, stop, self._block):
                self.context.checkpoint()
                total += term(slice(first, min(first + self._block, stop)))
            return total

        totals = parallel_blocks(part, count, max(self._block, -(-count // _MOST_PARTS)), self.context.threads)
        return sum(totals[1:], totals[0])


def solve_primal(features: Features, problem: Problem, squared: bool, tolerance: float, most_steps: int) -> Solution:
    """Stops within `tolerance` of the least objective, relatively. The terms of the solution are the columns of x."""
    costs, residuals = problem.costs, problem.targets.copy()
    box = problem.box
    stiffness = 2.0 if squared else 0.5 / (np.average(np.abs(residuals), weights=costs) or 1.0)
    if squared:
        box = np.where(problem.lower < 0, -np.inf, 0.0), np.where(problem.upper > 0, np.inf, 0.0), problem.epsilon
    weights, scatter = np.zeros(features.size), np.zeros((features.width + 1,) * 2)
    pulls, is_curved, was_curved = np.empty(len(problem)), np.empty(len(problem), bool), np.zeros(len(problem), bool)
    springs, steps, is_settled = stiffness * costs, 0, False
    while True:
        loss, gap = measure_pulls(box, springs, residuals, pulls, is_curved)
        objective = weights @ weights / 2 + loss
        converged = is_settled and (squared or gap <= tolerance * objective)
        if converged or steps == most_steps:
            return Solution(np.arange(features.width), *features.unfold(weights), objective, steps, converged)
        if is_settled:
            # Step as if the same rows stayed on the narrower parabola, which most of them will.
            stiffness, springs = stiffness * _NARROWING, springs * _NARROWING
            pulls[is_curved] *= _NARROWING

        if np.count_nonzero(is_curved != was_curved) > np.count_nonzero(is_curved):
            scatter[:], was_curved[:] = 0.0, False
        scatter += features.scatter(np.flatnonzero(is_curved & ~was_curved), costs)
        scatter -= features.scatter(np.flatnonzero(was_curved & ~is_curved), costs)
        was_curved[:] = is_curved

        descent = features.combination(pulls) - weights
        direction = _newton_direction(stiffness * features.in_basis(scatter), descent)
        if direction.any():
            shifts = features.outputs(direction)
            step = best_step(box, springs, residuals, shifts, weights @ direction, direction @ direction)
            weights += step * direction
            residuals -= step * shifts
        # While the parabola is still too wide, there is no need to find its minimum more closely than it misleads.
        is_settled = not is_settled and descent @ direction <= max(tolerance * objective, 0 if squared else gap / 4)
        steps += 1


def _newton_direction(curvature: np.ndarray, descent: np.ndarray) -> np.ndarray:
    """(I + curvature)⁻¹ · descent. A slight ridge keeps rounding from making huge, collinear columns indefinite."""
    if not np.isfinite(diagonal := curvature.diagonal()).all():
        raise ValueError("the columns are too large to square: standardise them")
    curvature.flat[:: len(descent) + 1] = diagonal * (1 + 1e-11) + 1 + 1e-15 * diagonal.max()
    _, direction, failed = scipy.linalg.lapack.dposv(curvature.T, descent, lower=True, overwrite_a=True)
    if failed:
        raise ValueError("the columns are too large and too alike to solve for: standardise them")
    return direction
