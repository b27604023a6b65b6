"""Each column goes where its share of a kernel costs least. With s the share of rows that use it:

- *dense* columns are compared cell by cell, at a cost that does not depend on s;
- *thin* ones, such as the levels of a category, are skipped where a row is zero, at a cost of s;
- *rare* ones of a sparse matrix are visited only where both rows have them, at a far higher cost of s².
"""

import dataclasses
import functools

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.compute.vectors import fma, lane, splat
from fenlei.svm.gram_loops import RBF, Form
from fenlei.table.matrix import Matrix
from fenlei.table.typed import csr_of, csr_parts, empty_csr_parts, read_only

_DENSE, _THIN, _RARE = range(3)

_THIN_COST = 2.5  # of a cell that is not zero, where a dense one costs 1
_RARE_SHARE = 0.06
_LEAST_SAVING = 16  # in dense columns: about what it costs to have any thin ones
_SAMPLE_ROWS, _SAMPLE_CELLS = 256, 1 << 19
_MOST_THIN_EXPONENT = 4.0  # of γx². Thin distances come from |x|² + |y|² − 2xy, which cancels where x is large

_NO_CELLS = csr_parts(scipy.sparse.csr_array((0, 0)), np.float32)


@dataclasses.dataclass(eq=False)
class Points:
    dense: np.ndarray
    thin: tuple[np.ndarray, ...]  # CSR's bounds, columns and values, then each row's squared norm
    thin_width: int
    rare: scipy.sparse.csr_array | None

    def __len__(self) -> int:
        return len(self.dense)

    @functools.cached_property
    def rare_parts(self) -> tuple[np.ndarray, ...]:
        return csr_parts(self.rare, np.float32)

    @functools.cached_property
    def cell_cost(self) -> float:
        """Of one kernel value, where reading a cached one costs 1."""
        thin, rare = self.thin[0][-1], 0 if self.rare is None else self.rare.nnz
        return 3 + (self.dense.shape[1] + (_THIN_COST * thin + 3 * rare) / (len(self) + 1)) / 12


@kernel
def _deal_cells(
    given: np.ndarray,
    sparse: tuple[np.ndarray, ...],
    plan: tuple[np.ndarray, ...],
    dense: np.ndarray,
    thin: tuple[np.ndarray, ...],
    rare: tuple[np.ndarray, ...],
) -> None:
    """`plan` is the given dense columns that stay and go thin, the latter's origins, and each sparse one's new home."""
    (bounds, columns, values), (staying, leaving, origins, kinds, places) = sparse, plan
    thin_count = rare_count = 0
    for row in range(len(dense)):
        for at in range(len(staying)):
            dense[row, at] = given[row, np.uint64(staying[at])]
        for at in range(len(leaving)):
            cell = given[row, np.uint64(leaving[at])] - origins[at]
            thin[1][np.uint64(thin_count)], thin[2][np.uint64(thin_count)] = at, cell
            thin_count += cell != 0
        for at in range(bounds[row] if len(kinds) else 0, bounds[row + 1] if len(kinds) else 0):
            column, cell = np.uint32(columns[at]), values[at]
            if kinds[column] == _DENSE:
                dense[row, places[column]] = cell
            thin[1][np.uint64(thin_count)], thin[2][np.uint64(thin_count)] = places[column], cell
            rare[1][np.uint64(rare_count)], rare[2][np.uint64(rare_count)] = column, cell
            thin_count += kinds[column] == _THIN
            rare_count += kinds[column] == _RARE
        thin[0][row + 1], rare[0][row + 1] = thin_count, rare_count
        norm = splat(np.float32(0), 1)  # summed as a dot product is, so that equal rows are at no distance at all
        for at in range(thin[0][row], thin_count):
            norm = fma(thin[2][at], thin[2][at], norm)
        thin[3][row] = lane(norm, 0)


@kernel
def _count_departures(dense: np.ndarray, step: int, elects: bool, origins: np.ndarray, counts: np.ndarray) -> None:
    """Of every `step`-th row, the cells that are not their column's origin. Both arrays start at zero.

    If it `elects`, the origin is the value that most of those cells hold, where there is one (Boyer and Moore, 1991).
    """
    for row in range(0, len(dense) if elects else 0, step):
        for column in range(len(origins)):
            cell, origin, lead = dense[row, column], origins[column], counts[column]
            origin = cell if lead == 0 else origin
            origins[column], counts[column] = origin, lead + np.float32(1 if cell == origin else -1)
    for column in range(len(origins)):
        counts[column] = 0
    for row in range(0, len(dense), step):
        for column in range(len(origins)):
            counts[column] += np.float32(dense[row, column] != origins[column])


class Layout:
    """Chosen for one float32 matrix, and applied to any with the same columns."""

    def __init__(self, matrix: Matrix, form: Form) -> None:
        dense, sparse, (count, width) = matrix.dense, matrix.sparse, matrix.dense.shape
        gamma = form[1] if form[0] == RBF else 0.0
        largest = np.sqrt(_MOST_THIN_EXPONENT / gamma) if gamma else np.inf
        step, (origins, counts) = (
            count // min(_SAMPLE_ROWS, _SAMPLE_CELLS // (width + 1) + 32) + 1,
            np.zeros((2, width), np.float32),
        )
        _count_departures(read_only(dense), step, gamma > 0, origins, counts)  # distances allow any origin
        shares = counts / max(-(-count // step), 1)
        if sparse is not None:
            shares = np.append(shares, np.bincount(sparse.indices, minlength=sparse.shape[1]) / max(count, 1))
        kinds = np.where(shares < 1 / _THIN_COST, np.int8(_THIN), np.int8(_DENSE))
        kinds[width:][shares[width:] < _RARE_SHARE] = _RARE

        def is_worthwhile() -> bool:
            return (1 - _THIN_COST * shares[kinds == _THIN]).sum() > _LEAST_SAVING + (kinds != _RARE).sum() / 4

        if is_worthwhile():
            highs, lows = dense.max(axis=0, initial=-np.inf), dense.min(axis=0, initial=np.inf)
            too_large = np.flatnonzero(np.maximum(highs - origins, origins - lows) > largest)
            if sparse is not None:
                too_large = np.append(too_large, width + sparse.indices[np.abs(sparse.data) > largest])
            kinds[too_large[kinds[too_large] == _THIN]] = _DENSE
        if not is_worthwhile():
            kinds[kinds == _THIN] = _DENSE
        homes = [np.flatnonzero(kinds == kind) for kind in (_DENSE, _THIN)]
        places = np.zeros(len(kinds), np.int32)
        for columns in homes:
            places[columns] = np.arange(len(columns))
        staying, leaving = (columns[columns < width] for columns in homes)
        self._plan = staying, leaving, origins[leaving], kinds[width:], places[width:]
        self._dense_width, self._thin_width = map(len, homes)

    def arrange(self, matrix: Matrix) -> Points:
        count, sparse = len(matrix), matrix.sparse
        cells = 0 if sparse is None else sparse.nnz
        thin = *empty_csr_parts(count, count * len(self._plan[1]) + cells + 1, np.float32), np.empty(count, np.float32)
        if sparse is None and not self._thin_width:
            return Points(matrix.dense, thin, 0, None)
        dense, rare = np.zeros((count, self._dense_width), np.float32), empty_csr_parts(count, cells + 1, np.float32)
        parts = _NO_CELLS if sparse is None else csr_parts(sparse, np.float32)
        _deal_cells(read_only(matrix.dense), parts, self._plan, dense, thin, rare)
        rest = None if sparse is None else csr_of(rare, sparse.shape[1])
        return Points(dense, thin, self._thin_width, rest)
