"""Small problems that share rows, such as the contests among many classes: one block of the kernel serves them all."""

import math
from collections.abc import Sequence

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.svm.gram import Gram
from fenlei.svm.problem import Problem, Solution
from fenlei.svm.smo import reachable
from fenlei.svm.smo_loops import LANES, conclude, gather_square, measure_slopes, solve_working_set

MOST_ROWS = 512  # of all the problems together
_MOST_STEPS = 20_000  # nothing can interrupt them


@kernel
def _solve(
    box: tuple[np.ndarray, np.ndarray, float],
    targets: np.ndarray,
    places: np.ndarray,
    block: np.ndarray,
    limits: tuple[float, int],
    room: tuple[np.ndarray, ...],
    beta: np.ndarray,
) -> tuple[float, float, int, bool]:
    """From β = 0, for the rows `places` of `block`. Returns the intercept, objective, steps and convergence."""
    square, scratch, changed, decreases, every, gradient, slopes = room
    (tolerance, most_steps), count = limits, len(places)
    gather_square(block, places, places, square)
    steps, moved = solve_working_set(
        box, beta, targets, every[:count], tolerance, most_steps, square, scratch, changed, decreases
    )
    for at in range(count):
        gradient[at] = targets[at]
    for index in range(moved):
        row, decrease = square[changed[index]], decreases[index]
        for at in range(count):
            gradient[at] += decrease * row[at]
    best, least, _ = measure_slopes(box, beta, gradient, slopes)
    intercept, objective = conclude(box, targets, beta, gradient, best, least)
    return intercept, objective, steps, best - least <= tolerance


def solve_small(
    gram: Gram, problems: Sequence[Problem], tolerance: float, most_steps: int, threads: int
) -> list[Solution | None]:
    """None for each that is left to the general solver."""
    rows = np.unique(np.concatenate([problem.rows for problem in problems])) if len(problems) > 1 else problems[0].rows
    if not 0 < len(rows) <= MOST_ROWS or not np.isfinite(block := gram.block(rows, rows, threads)).all():
        return [None] * len(problems)
    size = -(-max(map(len, problems)) // LANES) * LANES
    lists = np.empty(size, np.int64), np.empty(size), np.arange(size), np.empty(size), np.empty((2, size))
    room = np.zeros((size, size), np.float32), np.empty((6, size)), *lists
    limits = reachable(tolerance, problems[0].targets), min(most_steps, _MOST_STEPS)

    def solve(problem: Problem) -> Solution | None:
        beta, places = np.zeros(len(problem)), rows.searchsorted(problem.rows)
        intercept, objective, steps, converged = _solve(problem.box, problem.targets, places, block, limits, room, beta)
        if not ((converged or steps >= most_steps) and math.isfinite(objective)):
            return None
        (support,) = beta.nonzero()
        return Solution(problem.rows[support], beta[support], intercept, objective, steps, converged)

    return [*map(solve, problems)]
