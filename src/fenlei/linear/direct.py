"""Newton steps from the Hessian itself: by Cholesky, or under L1 by coordinate descent on the columns that matter.

Where a Hessian costs several gradients, it is kept for some steps and corrected by BFGS in between.
"""

import math

import numpy as np
lazy from scipy.linalg import lapack

from fenlei.compute.jit import kernel
from fenlei.linear.objective import Objective, Point, require_finite

_FEWEST_NEWCOMERS = 64
_MOST_DESCENT_CELLS = 2e8
_MOST_CANCELLED = 1e-4  # leaves twelve digits


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """A factor for `lapack.dpotrs`. Where rounding makes the matrix indefinite, its diagonal is raised a little."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
    damping = 1e-15
    while failed:
        require_finite(matrix)
        damping *= 100
        raised = matrix + np.diag(damping * np.abs(matrix.diagonal()) + (matrix.diagonal() <= 0))
        factor, failed = lapack.dpotrf(raised.T, lower=True, clean=False, overwrite_a=True)
    return factor


@kernel
def _descend(hessian: np.ndarray, slopes: np.ndarray, l1: np.ndarray, at: np.ndarray, sweeps: int) -> None:
    """Move `at` to the minimum of a quadratic plus Σ l1 |at|. `slopes`, the quadratic's gradient, follows it."""
    whole, enough = 0.0, min(max(1e-7 * len(at) ** 2, 1e-5), 0.03)  # dear sweeps stop sooner
    for done in range(1, sweeps + 1):
        gained = 0.0
        for j in range(len(at)):
            line = hessian[j]
            if line[j] <= 0:
                continue
            pull = at[j] * line[j] - slopes[j]
            target = math.copysign(max(abs(pull) - l1[j], 0.0), pull) / line[j] + 0.0
            change = target - at[j]
            if change != 0:
                at[j] = target
                gained += line[j] * change * change
                for other in range(len(at)):
                    slopes[other] += change * line[other]
        whole = whole + gained
        if gained * done <= enough * whole:
            return


class DirectSteps:
    def __init__(self, objective: Objective, hessian: np.ndarray | None) -> None:
        self.objective = objective
        self._columns = self._held_columns = np.arange(len(objective.free))
        self._columns_for: Point | None = None
        self._leaves_some_out = False
        self._hessian = hessian  # of the loss, over `_held_columns`
        self._age, self._gain, self._is_slow = 0, math.inf, False
        self._damping = 0.0  # under L1, no coefficient on its own moves further than 1 / damping

    @property
    def whole_hessian(self) -> np.ndarray | None:
        return self._hessian if len(self._held_columns) == len(self.objective.free) else None

    def columns(self, point: Point) -> np.ndarray:
        """Under L1: those in use, and as many again of those that most want to be."""
        if self.objective.l1 and point is not self._columns_for and len(point.at) > _FEWEST_NEWCOMERS:
            chosen = point.at.any(axis=1)
            chosen[0] = True
            pulls = np.abs(point.gradient).max(axis=1)
            eager = np.flatnonzero(~chosen & (pulls > self.objective.l1))
            room = max(_FEWEST_NEWCOMERS, int(chosen.sum()))
            self._leaves_some_out = len(eager) > room
            chosen[eager[np.argpartition(-pulls[eager], room)[:room]] if self._leaves_some_out else eager] = True
            is_held = self._hessian is not None and chosen[self._held_columns].sum() == chosen.sum()
            self._columns = self._held_columns if is_held and not self._is_due else np.flatnonzero(chosen)
            self._columns_for = point
        return self._columns

    @property
    def _is_fixed(self) -> bool:
        return self.objective.is_quadratic and not self.objective.is_penalised  # a penalised fit may hold a rough one

    @property
    def _is_due(self) -> bool:
        """Whether a new Hessian is worth its cost."""
        if self._is_fixed:
            return False
        costs, columns = self.objective.costs, self._held_columns
        dense_count = int(np.searchsorted(columns, costs.dense_width + 1))
        cycles = costs.hessian(dense_count, len(columns) - dense_count)
        step = costs.one_pass + costs.factoring(len(columns) * costs.outputs)
        if cycles < (step + 400_000 if self.objective.is_penalised else step + 100_000):
            return self._age > 0
        return self._is_slow and (self._age * step >= cycles / 3 or not self.objective.is_penalised)

    def drop_stale(self) -> bool:
        """Whether the latest step came from the Hessian of an earlier point. If so, the next will not."""
        is_stale = self._age > 0 and not self.objective.is_quadratic
        self._hessian = None if is_stale else self._hessian
        return is_stale

    def propose(self, point: Point) -> tuple[np.ndarray, float, float]:
        objective, columns, outputs = self.objective, self.columns(point), self.objective.outputs
        size = len(columns) * outputs
        is_same = columns is self._held_columns or np.array_equal(columns, self._held_columns)
        if self._hessian is None or not is_same or self._is_due:
            self._hessian = objective.sums.hessian(point.at, columns).reshape(size, size)
            self._held_columns, self._age = columns, 0
        matrix = self._hessian.copy()
        diagonal = matrix.ravel()[:: size + 1]
        diagonal[outputs:] += objective.l2
        if outputs > 1 and not objective.l1:
            # Adding one number to all outputs changes no probability. A curvature there keeps each column's sum at 0.
            own = np.arange(len(columns))
            means = diagonal.reshape(-1, outputs).mean(axis=1) / outputs
            matrix.reshape((len(columns), outputs) * 2)[own, :, own, :] += means[:, None, None]
        if len(objective.fixed):
            is_fixed = ~objective.free[columns].repeat(outputs)
            matrix[is_fixed] = matrix[:, is_fixed] = 0
            diagonal[is_fixed] = 1
        if objective.l1:
            l1, at = np.full(size, objective.l1), point.at[columns]
            l1[:outputs] = 0
            if self._damping:
                diagonal += self._damping * np.abs(objective.steepest(point)[columns].ravel())
            sweeps = int(_MOST_DESCENT_CELLS / size / size) + 20
            _descend(matrix, point.gradient[columns].ravel(), l1, at.ravel(), sweeps)
            step = np.zeros_like(point.at)
            step[columns] = at - point.at[columns]
        else:
            self._factor, self._diagonal = cholesky(matrix), diagonal
            step = lapack.dpotrs(self._factor, -point.gradient.ravel(), lower=True)[0].reshape(point.at.shape)
        return step, objective.gain(point, step), 1000 if self._leaves_some_out else 10 if self._age else 1

    def lands_exactly(self, point: Point, gain: float) -> bool:
        """Whether, on a quadratic, neither the latest step nor the loss after it has lost many digits to rounding."""
        if point.loss - gain / 2 < _MOST_CANCELLED * point.loss or not self._diagonal.all():
            return False
        return lapack.dpocon(self._factor / np.sqrt(self._diagonal)[:, None], 1.0, uplo="L")[0] > _MOST_CANCELLED

    def move(self, point: Point, step: np.ndarray) -> np.ndarray:
        return point.at + step

    def learn(self, before: Point, after: Point, length: float) -> None:
        gain = before.value - after.value
        self._is_slow = length < 1 or gain > (0.03 if self.objective.is_penalised else 0.2) * self._gain
        self._age, self._gain = self._age + 1, gain
        self._damping = self._damping / 1.5 if length == 1 else 1 / float(np.abs(after.at - before.at).max() or 1)
        if self._is_due or self._hessian is None or self._is_fixed:
            return
        moved = (after.at - before.at)[self._held_columns]
        turned = (after.gradient - before.gradient)[self._held_columns]
        turned[1:] -= self.objective.l2 * moved[1:]
        moved, turned = moved.ravel(), turned.ravel()
        expected = self._hessian @ moved
        if (found := turned @ moved) > 0 and (assumed := expected @ moved) > 0:
            pair = np.array([turned, expected])
            self._hessian = self._hessian + (pair.T / [found, -assumed]) @ pair
