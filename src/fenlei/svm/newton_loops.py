"""The row-by-row parts of `newton.py`.

With residual r = t − f(x), a row's excess e is r moved ε towards zero, and its pull is minus the slope of its loss:
β = stiffness · C · e, held between the row's bounds. `box` is (lower, upper, ε).
"""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel


@inline
def _pull(residual: float, spring: float, lower: float, upper: float, epsilon: float) -> tuple[float, float, bool]:
    """The excess, the pull, and whether the loss is curved here."""
    excess = residual - min(max(residual, -epsilon), epsilon)
    pull = spring * excess
    return excess, min(max(pull, lower), upper), (pull > lower) & (pull < upper) & (excess != 0)


@kernel(reorder=True)
def measure_pulls(
    box: tuple[Any, ...], springs: np.ndarray, residuals: np.ndarray, pulls: np.ndarray, is_curved: np.ndarray
) -> tuple[float, float]:
    """Returns the smoothed loss, and the duality gap that the smoothing leaves."""
    lower, upper, epsilon = box
    loss = gap = 0.0
    for row in range(len(residuals)):
        excess, pull, curved = _pull(residuals[row], springs[row], lower[row], upper[row], epsilon)
        pulls[row], is_curved[row] = pull, curved
        loss += pull * (excess - pull / (2 * springs[row]))
        gap += max(upper[row] * excess, lower[row] * excess) - pull * excess
    return loss, gap


@kernel
def add_sparse_scatter(parts: tuple[np.ndarray, ...], factors: np.ndarray, bias: float, half: np.ndarray) -> None:
    """half + halfᵀ grows by Σ factor · z zᵀ, where z is a row of the CSR `parts` followed by the bias."""
    bounds, columns, values = parts
    for row in range(len(factors)):
        half[-1, -1] += factors[row] * bias * bias / 2
        for first in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            line, weighted = half[np.uint32(columns[first])], factors[row] * values[first]
            line[-1] += weighted * bias
            line[np.uint32(columns[first])] += weighted * values[first] / 2
            for second in range(np.uint64(bounds[row]), first):
                line[np.uint32(columns[second])] += weighted * values[second]


@kernel(reorder=True)
def best_step(
    box: tuple[Any, ...], springs: np.ndarray, residuals: np.ndarray, shifts: np.ndarray, along: float, length: float
) -> float:
    """The step a ≥ 0 that minimises a · along + ½ a² · length + Σ loss(r − a · shift), by Newton in a bracket."""
    lower, upper, epsilon = box
    low, high, step = 0.0, np.inf, 1.0
    for _ in range(40):
        slope, curvature = along + step * length, length
        for row in range(len(residuals)):
            shift = shifts[row]
            _, pull, curved = _pull(residuals[row] - step * shift, springs[row], lower[row], upper[row], epsilon)
            slope -= pull * shift
            curvature += curved * springs[row] * shift * shift
        if slope < 0:
            low = step
        else:
            high = step
        after = step - slope / curvature
        if abs(after - step) <= 1e-3 * step:
            return after
        step = after if low < after < high else (low + high) / 2
    return low
