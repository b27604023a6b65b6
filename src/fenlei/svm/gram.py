"""A kernel matrix that is never held whole: it computes the blocks that it is asked for."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, pack
from fenlei.svm.gram_loops import RBF, add_columns, add_rows, fill_block, fill_sparse_share
from fenlei.table.matrix import Matrix
from fenlei.table.typed import csr_parts

# fill(rows, block, slots, threads) sets block[slots[i], :] to the kernel of rows[i] with each column.
type Fill = Callable[[np.ndarray, np.ndarray, np.ndarray, int], None]
type Form = tuple[int, float, float, int]  # shape, gamma, coef0, degree
type Terms = tuple[np.ndarray, np.ndarray, np.ndarray]  # CSR by output: int64 bounds, int64 rows, float64 factors

_BLOCK_CELLS = 1 << 19
_THREAD_WORK = 1 << 19  # in cached cells read: less than this is not worth waking a thread for


def padded(count: int) -> int:
    return -(-count // TILE_WIDTH) * TILE_WIDTH


def share_out(function: Callable[[int, int], object], count: int, work: float, threads: int) -> None:
    """Split `range(count)` evenly among as many threads as the work can keep busy."""
    parts = int(min(threads, work / _THREAD_WORK + 1))
    parallel_blocks(function, count, -(-count // parts), parts)


def require_finite(values: np.ndarray | float) -> None:
    if not np.isfinite(values).all():
        raise ValueError("the kernel's values overflow: standardise the columns, or lower gamma or degree")


def one_output(factors: np.ndarray) -> Terms:
    return np.array([0, len(factors)]), np.arange(len(factors)), factors


class Gram:
    """K[row, column], between two sets of points that are the same in training."""

    cell_cost: float = 4  # of computing a cell, where reading a cached one costs 1

    def against(self, columns: np.ndarray) -> Fill:
        """Lay out these columns once, to compute any rows against them."""
        raise NotImplementedError

    def block(self, rows: np.ndarray, columns: np.ndarray, threads: int = 1) -> np.ndarray:
        """float32 [rows, columns padded to a tile]."""
        block = np.empty((len(rows), padded(len(columns))), np.float32)
        self.against(columns)(rows, block, np.arange(len(rows)), threads)
        return block

    def expand(self, terms: Terms, rows: np.ndarray, columns: np.ndarray, context: FitContext) -> np.ndarray:
        """float64 [columns, outputs]: Σ factor · K[rows[i], column] over each output's terms."""
        outputs = np.empty((len(columns), len(terms[0]) - 1))

        def part(start: int, stop: int) -> None:
            context.checkpoint()
            block = self.block(rows, columns[start:stop])
            sums = np.zeros((outputs.shape[1], block.shape[1]))
            add_rows(block, *terms, 0, block.shape[1], sums)
            outputs[start:stop] = sums[:, : stop - start].T

        parallel_blocks(
            part, len(columns), min(max(padded(_BLOCK_CELLS // (len(rows) + 1)), 64), 1024), context.threads
        )
        return outputs


class Columns:
    """Points laid out as the columns of a formula's kernel matrix, to be met by the rows of any matrix."""

    def __init__(self, form: Form, points: Matrix, picks: np.ndarray) -> None:
        self._form, self._count = form, len(picks)
        self._panels, self._postings = pack(points.dense, picks), None
        self._work = len(picks) * _cell_cost(points)
        if points.sparse is not None:
            sparse = points.sparse[picks]
            owners = np.repeat(np.arange(len(picks)), np.diff(sparse.indptr))
            squares = np.square(sparse.data, dtype=np.float64)
            self._norms = np.bincount(owners, squares, padded(len(picks))).astype(np.float64)
            self._postings = csr_parts(sparse.tocsc(), np.float32)

    def fill(self, left: Matrix, rows: np.ndarray, block: np.ndarray, slots: np.ndarray, threads: int) -> None:
        if left.sparse is not None:
            parts, as_distances = csr_parts(left.sparse, np.float32), self._form[0] == RBF

            def part(start: int, stop: int) -> None:
                fixed = self._postings, self._norms, as_distances, np.zeros(len(self._norms)), block
                fill_sparse_share(parts, rows[start:stop], *fixed, slots[start:stop])

            share_out(part, len(rows), len(rows) * self._work, threads)
        share_out(
            lambda first, stop: fill_block(
                left.dense, rows, self._panels, first, stop, self._form, left.sparse is not None, block, slots
            ),
            len(self._panels),
            len(rows) * self._work,
            threads,
        )

    def weighted_sums(self, left: Matrix, terms: Terms, threads: int) -> np.ndarray:
        """As `Gram.expand`, for each row of `left`, with terms that are these columns."""
        sums = np.empty((len(left), len(terms[0]) - 1))

        def part(start: int, stop: int) -> None:
            block = np.empty((stop - start, padded(self._count)), np.float32)
            self.fill(left, np.arange(start, stop), block, np.arange(stop - start), 1)
            add_columns(block, *terms, sums[start:stop])

        parallel_blocks(part, len(left), min(max(_BLOCK_CELLS // (self._count + 1), TILE_ROWS), 64), threads)
        return sums


def _cell_cost(points: Matrix) -> float:
    return 3 + points.dense.shape[1] / 12 + (0 if points.sparse is None else points.sparse.nnz / (len(points) + 1) / 4)


@dataclasses.dataclass(eq=False)
class FormulaGram(Gram):
    form: Form
    left: Matrix
    right: Matrix

    def __post_init__(self) -> None:
        self.cell_cost = _cell_cost(self.left)

    def against(self, columns: np.ndarray) -> Fill:
        return functools.partial(Columns(self.form, self.right, columns).fill, self.left)


@dataclasses.dataclass(eq=False)
class GivenGram(Gram):
    """A precomputed or callable kernel. `values(columns, rows)` gives [columns, rows], the way round that users do."""

    values: Callable[[np.ndarray, np.ndarray], Any]

    def against(self, columns: np.ndarray) -> Fill:
        def fill(rows: np.ndarray, block: np.ndarray, slots: np.ndarray, threads: int) -> None:
            if not len(rows):
                return
            values = self.values(columns, rows)
            values = values.toarray() if scipy.sparse.issparse(values) else np.asarray(values)
            if values.shape != (len(columns), len(rows)):
                raise ValueError(f"kernel(A, B) must have the shape {len(columns), len(rows)}, not {values.shape}")
            if not np.isfinite(values).all():
                raise ValueError("the kernel holds a missing value (NaN) or infinity")
            block[slots, : len(columns)] = values.T
            block[slots, len(columns) :] = 0

        return fill
