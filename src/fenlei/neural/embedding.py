"""The kernels that clip a table's numbers and place them among their knots."""

import numpy as np

from fenlei.compute.jit import inline, kernel


@inline
def clipped(x: np.float32) -> np.float32:
    """x / √(1 + (x / 3)²): close to x near zero, and never beyond ±3."""
    x = min(max(x, np.float32(-1e9)), np.float32(1e9))
    return x / np.sqrt(np.float32(1) + x * x * np.float32(1 / 9))


@kernel
def clip_smoothly(matrix: np.ndarray, columns: int) -> None:
    """In place, on the first `columns` columns."""
    for row in range(len(matrix)):
        for column in range(columns):
            matrix[row, column] = clipped(matrix[row, column])


@kernel
def add_knot_entries(
    dense: np.ndarray,
    knots: np.ndarray,
    knot_bounds: np.ndarray,
    first_column: int,
    sparse: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Copy the CSR parts `sparse` to `out`, adding to each row the knots on either side of each of its numbers.

    Number j has the rising knots knot_bounds[j] … knot_bounds[j + 1]: none, or at least two. Knot k is sparse column
    first_column + k. The two entries add up to 1, the nearer knot's being the larger.
    """
    bounds, columns, entries = out
    count = bounds[0] = 0
    for row in range(len(dense)):
        if len(sparse[0]):
            for at in range(sparse[0][row], sparse[0][row + 1]):
                columns[count], entries[count] = sparse[1][at], sparse[2][at]
                count += 1
        for number in range(len(knot_bounds) - 1):
            low, x = knot_bounds[number], dense[row, number]
            gaps = knot_bounds[number + 1] - low - 1
            if gaps < 1:
                continue
            while gaps > 1:
                low += gaps // 2 * (knots[np.uint64(low + gaps // 2)] <= x)
                gaps -= gaps // 2
            share = min(max((x - knots[low]) / (knots[low + 1] - knots[low]), 0.0), 1.0)
            columns[count], entries[count] = first_column + low, 1 - share
            count += share < 1
            columns[count], entries[count] = first_column + low + 1, share
            count += share > 0
        bounds[row + 1] = count
