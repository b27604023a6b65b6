"""In text, a few common terms take most of a sparse product's work. Moved to the dense block, they take little."""

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.table.matrix import Matrix
from fenlei.table.typed import csr_parts

_COMMON_SHARE = 0.08  # of rows; a sparse product's work falls as its square


@kernel
def _move(parts: tuple[np.ndarray, ...], places: np.ndarray, dense: np.ndarray, rest: tuple[np.ndarray, ...]) -> None:
    (bounds, columns, values), (rest_bounds, rest_columns, rest_values), kept = parts, rest, 0
    for row in range(len(dense)):
        for at in range(bounds[row], bounds[row + 1]):
            if places[columns[at]] >= 0:
                dense[row, places[columns[at]]] = values[at]
            else:
                rest_columns[kept], rest_values[kept] = columns[at], values[at]
                kept += 1
        rest_bounds[row + 1] = kept


class CommonColumns:
    """Those of one float32 matrix, to be moved in any matrix with the same columns."""

    def __init__(self, matrix: Matrix) -> None:
        sparse, first = matrix.sparse, matrix.dense.shape[1]
        counts = np.empty(0) if sparse is None else np.bincount(sparse.indices, minlength=sparse.shape[1])
        common = np.flatnonzero(counts > _COMMON_SHARE * len(matrix))
        self._places, self._width = np.full(len(counts), -1, np.int32), first + len(common)
        self._places[common] = np.arange(first, self._width)

    def made_dense(self, matrix: Matrix) -> Matrix:
        if (sparse := matrix.sparse) is None or self._width == matrix.dense.shape[1]:
            return matrix
        dense = np.zeros((len(matrix), self._width), np.float32)
        dense[:, : matrix.dense.shape[1]] = matrix.dense
        rest = np.zeros_like(sparse.indptr), np.empty_like(sparse.indices), np.empty(sparse.nnz, np.float32)
        _move(csr_parts(sparse, np.float32), self._places, dense, rest)
        return Matrix(dense, scipy.sparse.csr_array(rest[::-1], shape=sparse.shape))
