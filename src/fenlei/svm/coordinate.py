"""Coordinate descent on the dual of a linear classifier (Hsieh and others, 2008), for wide or sparse tables.

    maximise  Σ αᵢ − ½ |w|² − ½ Σ ridgeᵢ αᵢ²   with  w = Σ αᵢ tᵢ zᵢ  and  0 ≤ αᵢ ≤ capᵢ

The hinge has cap C and no ridge; the squared hinge has no cap and a ridge of 1 / 2C. z is a row of a CSR matrix
followed by the bias.

Every row shares the bias, so each step would shift all the outputs, and has to be short. Instead the bias's weight
follows only a share of each step, and of what it still lacks after each pass: the method of multipliers. `offsets` is
that weight and its aim, Σ αᵢ tᵢ · bias.
"""

import numpy as np

from fenlei.base.context import FitContext
from fenlei.svm.coordinate_loops import sweep
from fenlei.svm.problem import Problem, Solution

_BIAS_SHARE = 0.05  # of a step's curvature


def solve_by_coordinates(
    parts: tuple[np.ndarray, ...],
    width: int,
    bias: float,
    problem: Problem,
    squared: bool,
    tolerance: float,
    most_passes: int,
    context: FitContext,
) -> Solution:
    """Stops when the duality gap is within `tolerance` of the objective, or after the work of `most_passes` passes."""
    count = len(problem)
    state = np.zeros(count), np.full(count, -1.0), np.zeros(width), np.zeros(2)
    mean_norm = parts[2] @ parts[2] / (len(parts[0]) - 1)
    damping = min(_BIAS_SHARE * mean_norm / (bias**2 or 1) + 10 / count, 1.0)
    fixed = parts, bias, damping, problem.rows, problem.targets, problem.costs, squared
    random = context.random()
    order, margin, objective, visits, unchecked, converged = np.arange(count), np.inf, 0.0, 0, 0, False
    while not converged and visits < most_passes * count:
        context.checkpoint()
        kept, gained, gap, margin = sweep(*fixed, order, int(random.integers(2**62)), margin / 2, True, *state)
        objective, visits, unchecked = objective + gained, visits + len(order) + 1, unchecked + len(order) + 1
        order = order[:kept]
        if gap <= tolerance * objective or unchecked > 10 * count:  # a dropped row may have come to matter
            order, unchecked = np.arange(count), 0
            kept, _, gap, worst = sweep(*fixed, order, 0, margin / 2, False, *state)
            order, margin, converged = order[:kept], max(margin, worst), gap <= tolerance * objective
    weights, offsets = state[2:]
    return Solution(np.arange(width), weights, offsets[0] * bias, objective, -(-visits // count), converged)
