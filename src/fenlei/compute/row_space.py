"""The rows of a very wide matrix, in coordinates of their own.

Under an L2 penalty the best weights are a combination of the rows. So with X Xᵀ = L Lᵀ, the same problem can be solved
on L, which is at most square, and its solution z carried back as w = Xᵀ L⁻ᵀ z.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.linalg import lapack, solve_triangular

from fenlei.compute.threads import parallel_blocks

_MOST_ROWS = 1000  # past this, X Xᵀ costs more than the passes that it saves
_FEWEST_COLUMNS, _COLUMNS_PER_ROW = 1000, 4
_BLOCK_CELLS = 1 << 17
_MOST_PARTS = 8
_RESOLUTION = 1e-12  # of X Xᵀ, relative to its largest cell


def is_very_wide(rows: int, columns: int) -> bool:
    return rows <= _MOST_ROWS and columns >= max(_FEWEST_COLUMNS, _COLUMNS_PER_ROW * rows)


class RowSpace:
    """`read(start, stop)` gives those columns of X in float64, so that X is never whole. BLAS must be serial."""

    def __init__(self, read: Callable[[int, int], np.ndarray], shape: tuple[int, int], threads: int) -> None:
        self._read, (rows, self._width), self._threads = read, shape, threads
        self._block = max(_BLOCK_CELLS // rows, 256)

        def part(start: int, stop: int) -> np.ndarray:
            gram = np.zeros((rows, rows))
            for first in range(start, stop, self._block):
                columns = read(first, min(first + self._block, stop))
                gram += columns @ columns.T
            return gram

        with np.errstate(over="ignore", invalid="ignore"):
            gram = np.sum(parallel_blocks(part, self._width, -(-self._width // _MOST_PARTS), threads), axis=0)
        self.blur = _RESOLUTION * float(gram.diagonal().max())  # the squared length of a row that may be lost
        factor, order, rank, _ = lapack.dpstrf(gram, self.blur, lower=True)
        self.is_usable = bool(rank and np.isfinite(gram).all())
        self._factor, self._order = np.tril(factor[:, :rank]), order - 1
        self.coordinates = self._factor[np.argsort(self._order)]

    def lifted(self, weights: np.ndarray) -> np.ndarray:
        """From weights [coordinates, outputs] to weights [columns, outputs]."""
        rank, by_row = len(weights), np.zeros((len(self._order), weights.shape[1]))
        by_row[self._order[:rank]] = solve_triangular(self._factor[:rank], weights, trans="T", lower=True)
        parts = parallel_blocks(lambda *span: self._read(*span).T @ by_row, self._width, self._block, self._threads)
        return np.concatenate(parts)
