"""Whether rows that share a cell also share their residuals, beyond chance.

With G = Σ g, Q = Σ g² and R = Σ g⁴ over the residuals g of a cell, G² − Q sums the products of different rows. By
chance its mean is 0 and its variance 2 (Q² − R), however few rows the cell has. The evidence is the sum over cells and
outputs of (G² − Q) / (Q + λ), in standard deviations. Residuals are float32[outputs, rows], of mean square 1.
"""

import numpy as np

from fenlei.compute.jit import kernel

_SMOOTHING = 2.0  # λ


@kernel
def evidence(cells: np.ndarray, residuals: np.ndarray, sums: np.ndarray) -> float:
    """`sums` is scratch: zeros of [cells, 3], which are zeros again afterwards."""
    total = variance = 0.0
    for output in range(len(residuals)):
        for row in range(len(cells)):
            square = residuals[output, row] ** 2
            sums[cells[row], 0] += residuals[output, row]
            sums[cells[row], 1] += square
            sums[cells[row], 2] += square * square
        for at in range(min(len(cells), len(sums))):  # by cell or by row, whichever are fewer
            cell = at if len(sums) <= len(cells) else cells[at]
            weight = 1 / (sums[cell, 1] + _SMOOTHING)
            total += (sums[cell, 0] ** 2 - sums[cell, 1]) * weight
            variance += 2 * (sums[cell, 1] ** 2 - sums[cell, 2]) * weight * weight
            sums[cell, 0] = sums[cell, 1] = sums[cell, 2] = 0
    return total / np.sqrt(variance + 1)


@kernel
def count_below(values: np.ndarray, edges: np.ndarray, cells: np.ndarray) -> None:
    """cells[i] = how many of the few `edges` lie below values[i]."""
    for row in range(len(values)):
        cells[row] = 0
    for edge in edges:
        for row in range(len(values)):
            cells[row] += edge < values[row]
