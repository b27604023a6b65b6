"""A kernel matrix that is never held whole: it computes the blocks that it is asked for."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_WIDTH, pack
from fenlei.svm.gram_loops import RBF, add_rows, fill_block, fill_sparse_share
from fenlei.table.matrix import Matrix
from fenlei.table.typed import csr_parts

# fill(rows, block, slots, threads) sets block[slots[i], :] to the kernel of rows[i] with each column.
type Fill = Callable[[np.ndarray, np.ndarray, np.ndarray, int], None]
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


@dataclasses.dataclass(eq=False)
class FormulaGram(Gram):
    form: tuple[int, float, float, int]  # shape, gamma, coef0, degree
    left: Matrix
    right: Matrix

    def __post_init__(self) -> None:
        sparse = self.left.sparse
        self._left_parts = None if sparse is None else csr_parts(sparse, np.float32)
        self.cell_cost = (
            3 + self.left.dense.shape[1] / 12 + (0 if sparse is None else sparse.nnz / (len(self.left) + 1) / 4)
        )

    def against(self, columns: np.ndarray) -> Fill:
        panels = pack(self.right.dense, columns)
        fill_sparse = None if self.right.sparse is None else self._sparse_against(self.right.sparse[columns])

        def fill(rows: np.ndarray, block: np.ndarray, slots: np.ndarray, threads: int) -> None:
            work = len(rows) * len(columns) * self.cell_cost
            if fill_sparse:
                fill_sparse(rows, block, slots, threads)
            share_out(
                lambda first, stop: fill_block(
                    self.left.dense, rows, panels, first, stop, self.form, bool(fill_sparse), block, slots
                ),
                len(panels),
                work,
                threads,
            )

        return fill

    def _sparse_against(self, columns: scipy.sparse.csr_array) -> Fill:
        count = columns.shape[0]
        owners = np.repeat(np.arange(count), np.diff(columns.indptr))
        norms = np.bincount(owners, np.square(columns.data, dtype=np.float64), padded(count)).astype(np.float64)
        postings = csr_parts(columns.tocsc(), np.float32)

        def fill(rows: np.ndarray, block: np.ndarray, slots: np.ndarray, threads: int) -> None:
            def part(start: int, stop: int) -> None:
                picks, dots, as_distances = rows[start:stop], np.zeros(len(norms)), self.form[0] == RBF
                fill_sparse_share(
                    self._left_parts, picks, postings, norms, as_distances, dots, block, slots[start:stop]
                )

            share_out(part, len(rows), len(rows) * count * self.cell_cost, threads)

        return fill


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
