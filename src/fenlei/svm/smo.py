"""The exact solver for the problem of `problem.py`.

Each round picks a working set small enough for its own kernel matrix to stay in the CPU's cache, computes the rows of
the kernel that it lacks in one batch, runs SMO on the set, and brings the whole gradient up to date in one pass.
"""

import dataclasses
import math

import numpy as np

from fenlei.base.context import FitContext
from fenlei.compute.tiles import TILE_WIDTH
from fenlei.svm.gram import Gram, one_output, padded, require_finite, share_out
from fenlei.svm.gram_loops import add_rows
from fenlei.svm.problem import Problem, Solution
from fenlei.svm.smo_loops import (
    NEVER_CACHED,
    choose_working_set,
    conclude,
    gather_square,
    measure_slopes,
    reserve_slots,
    solve_working_set,
)

_FIRST_SET, _LARGEST_SET = 32, 256
_STEPS_PER_MEMBER = 20
_THINNEST_MARGIN = 1e-6  # squared, relative to the kernel's diagonal: float32 kernel values resolve no finer


def reachable(tolerance: float, targets: np.ndarray) -> float:
    """No finer than float64 can tell."""
    return max(float(tolerance), 1e-13 * float(np.abs(targets).max(initial=0)))


class _RowCache:
    """Rows of a problem's kernel matrix, in a bounded number of slots."""

    def __init__(self, gram: Gram, problem: Problem, cache_bytes: float) -> None:
        capacity = int(min(len(problem), max(cache_bytes // (4 * padded(len(problem))), _FIRST_SET)))
        self.rows = np.empty((capacity, padded(len(problem))), np.float32)
        self.slot_of = np.full(len(problem), NEVER_CACHED)
        self._holders = np.full(capacity, -1)
        self._hand = -1
        self._problem, self._fill = problem, gram.against(problem.rows)

    def fetch(self, working: np.ndarray, beta: np.ndarray, threads: int) -> int:
        """Returns how many rows had to be computed a second time."""
        missing = np.empty_like(working)
        count, evicted, self._hand = reserve_slots(
            self._problem.box, beta, working, self.slot_of, self._holders, self._hand, missing
        )
        if count:
            self._fill(self._problem.rows[missing[:count]], self.rows, self.slot_of[missing[:count]], threads)
        return evicted

    def add_to(self, gradient: np.ndarray, slots: np.ndarray, factors: np.ndarray, threads: int) -> None:
        bounds, sums = np.array([0, len(slots)]), gradient[None]
        share_out(
            lambda first, stop: add_rows(
                self.rows, bounds, slots, factors, first * TILE_WIDTH, stop * TILE_WIDTH, sums
            ),
            len(gradient) // TILE_WIDTH,
            len(slots) * len(gradient),
            threads,
        )


@dataclasses.dataclass(eq=False)
class Smo:
    """One run of the solver."""

    gram: Gram
    context: FitContext
    tolerance: float
    cache_bytes: float
    shrinking: bool
    most_steps: int

    def solve(self, problem: Problem) -> Solution:
        self._steps, self._done = 0, 0.0
        self._is_hard = bool(np.isinf(problem.costs).any())
        self._first_gap = float(np.ptp(problem.targets))
        self.tolerance = reachable(self.tolerance, problem.targets)
        self._square = np.zeros((_LARGEST_SET, _LARGEST_SET), np.float32)
        self._scratch = np.empty((6, _LARGEST_SET))
        beta = np.zeros(len(problem))
        gradient, best, least = self._optimise(problem, beta, problem.targets, self.tolerance)
        intercept, objective = conclude(problem.box, problem.targets, beta, gradient, best, least)
        support = np.flatnonzero(beta)
        converged = best - least <= self.tolerance
        return Solution(problem.rows[support], beta[support], intercept, objective, self._steps, converged)

    def _optimise(
        self, problem: Problem, beta: np.ndarray, start: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, float, float]:
        """Improve `beta` in place from the gradient `start`. Returns the gradient, the best gain and the least loss."""
        count, threads = len(problem), self.context.threads
        whole = np.zeros(padded(count))
        gradient, slopes = whole[:count], np.empty((2, count))
        gradient[:] = start
        cache, working, size = None, np.empty(0, np.int64), _FIRST_SET
        changed_members, decreases = np.empty(_LARGEST_SET, np.int64), np.empty(_LARGEST_SET)
        spent, changed = 0.0, 1
        while True:
            best, least, free = measure_slopes(problem.box, beta, gradient, slopes)
            if best - least <= tolerance or self._steps >= self.most_steps or not changed:
                return gradient, best, least
            self._report(best - least)

            # Shrinking costs the cache and a later pass over what was dropped: wait until that much has been spent.
            if self.shrinking and not self._is_hard and spent > 2 * (free + _LARGEST_SET) * self.gram.cell_cost:
                is_live = (slopes[0] >= least) | (slopes[1] >= -best)
                if count > _LARGEST_SET and np.count_nonzero(is_live) < count / 2:
                    cache, spent = None, 0.0
                    self._optimise_part(problem, beta, gradient, is_live, max(tolerance, (best - least) / 50))
                    continue

            cache = cache or _RowCache(self.gram, problem, self.cache_bytes)
            if count <= min(_LARGEST_SET, len(cache.rows)):
                working, goal = np.arange(count), tolerance
            else:
                chosen = np.empty(min(size, len(cache.rows)), np.int64)
                working = chosen[: choose_working_set(problem.box, beta, slopes, (least, -best), working, chosen)]
                size, goal = min(2 * size, _LARGEST_SET), max(tolerance / 2, (best - least) / 10)
            spent += len(working) + cache.fetch(working, beta, threads) * self.gram.cell_cost
            allowed = min(_STEPS_PER_MEMBER * _LARGEST_SET, self.most_steps - self._steps)
            gather_square(cache.rows, cache.slot_of[working], working, self._square)
            room = self._square, self._scratch, changed_members, decreases
            steps, changed = solve_working_set(problem.box, beta, gradient, working, goal, allowed, *room)
            self._steps += steps
            cache.add_to(whole, cache.slot_of[changed_members[:changed]], decreases[:changed], threads)
            # An infinite kernel value either reaches the gradient or forbids every step.
            require_finite(gradient.sum() if changed else cache.rows[cache.slot_of[working]])
            if self._is_hard and changed:
                self._stretch(problem, beta, gradient, np.abs(cache.rows[cache.slot_of[working], working]).mean())

    def _optimise_part(
        self, problem: Problem, beta: np.ndarray, gradient: np.ndarray, is_live: np.ndarray, tolerance: float
    ) -> None:
        live, dropped = np.flatnonzero(is_live), np.flatnonzero(~is_live)
        part = beta[live]
        gradient[live] = self._optimise(problem.take(live), part, gradient[live], tolerance)[0]
        changes = part - beta[live]
        beta[live] = part
        moved = np.flatnonzero(changes)
        terms, rows = one_output(changes[moved]), problem.rows[live[moved]]
        gradient[dropped] -= self.gram.expand(terms, rows, problem.rows[dropped], self.context)[:, 0]

    def _stretch(self, problem: Problem, beta: np.ndarray, gradient: np.ndarray, diagonal: float) -> None:
        """Give an unbounded β its best length, which SMO alone approaches slowly, and refuse classes that overlap.

        2β / Σ|β| joins a point in one class's convex hull to one in the other's, so no margin is wider than it is long.
        """
        outputs = problem.targets - gradient
        length, squared_norm = np.abs(beta).sum(), (beta * outputs).sum()
        if not 4 * squared_norm / length**2 > _THINNEST_MARGIN * diagonal:
            raise ValueError(
                "C=inf asks for a hard margin, but the classes are not separable with this kernel, "
                "or only by a margin too thin to compute: give C a finite value"
            )
        if (factor := length / squared_norm) > 1.1:
            beta *= factor
            gradient[:] = problem.targets - factor * outputs

    def _report(self, gap: float) -> None:
        if self._first_gap > self.tolerance:
            self._done = max(self._done, math.log(self._first_gap / gap) / math.log(self._first_gap / self.tolerance))
        self.context.checkpoint(self._done)
