"""A kernel matrix that is never held whole: it computes the blocks that it is asked for."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_ROWS, pack
from fenlei.compute.vectors import aligned_zeros
from fenlei.svm import gram_loops
from fenlei.svm.gram_loops import RBF, STRIP, Form, add_columns, add_rows
from fenlei.svm.layout import Points
from fenlei.table.typed import csr_parts

# fill(rows, block, slots, threads) sets block[slots[i], :] to the kernel of rows[i] with each column.
type Fill = Callable[[np.ndarray, np.ndarray, np.ndarray, int], None]
type Terms = tuple[np.ndarray, np.ndarray, np.ndarray]  # CSR by output: int64 bounds, int64 rows, float64 factors

_BLOCK_CELLS = 1 << 19
_THREAD_WORK = 1 << 19  # in cached cells read: less than this is not worth waking a thread for


def padded(count: int) -> int:
    return -(-count // STRIP) * STRIP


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
        """float32 [rows, columns padded to STRIP]."""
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

        size = min(_BLOCK_CELLS // (len(rows) + 1) + 1, 1024)
        if len(rows) * len(columns) * self.cell_cost > _THREAD_WORK:
            size = min(size, -(-len(columns) // context.threads))
        parallel_blocks(part, len(columns), padded(size), context.threads)
        return outputs


class Columns:
    """Points laid out as the columns of a formula's kernel matrix, to be met by the rows of any matrix."""

    def __init__(self, form: Form, points: Points, picks: np.ndarray) -> None:
        self._form, self._count, self._work = form, len(picks), len(picks) * points.cell_cost
        self._panels = pack(points.dense, picks.take(np.arange(padded(len(picks))), mode="clip"))
        if points.thin_width:
            self._strips = aligned_zeros((padded(len(picks)) // STRIP, points.thin_width + 1, STRIP), np.float32)
            gram_loops.spread_thin(points.thin, picks, self._strips)
        if points.rare is not None:
            rare = points.rare[picks]
            owners = np.repeat(np.arange(len(picks)), np.diff(rare.indptr))
            squares = np.square(rare.data, dtype=np.float64)
            self._norms = np.bincount(owners, squares, padded(len(picks))).astype(np.float64)
            self._postings = csr_parts(rare.tocsc(), np.float32)

    def fill(self, left: Points, rows: np.ndarray, block: np.ndarray, slots: np.ndarray, threads: int) -> None:
        as_distances, has_rare, work = self._form[0] == RBF, left.rare is not None, len(rows) * self._work

        def some_rows(start: int, stop: int) -> None:
            fixed = self._postings, self._norms, as_distances, np.zeros(len(self._norms)), block
            gram_loops.fill_rare_share(left.rare_parts, rows[start:stop], *fixed, slots[start:stop])

        def some_strips(first: int, stop: int) -> None:
            if left.thin_width:
                fixed = left.thin, rows, self._strips
                gram_loops.fill_thin_share(*fixed, first, stop, as_distances, has_rare, block, slots)
            adds = has_rare or left.thin_width > 0
            gram_loops.fill_block(left.dense, rows, self._panels, first, stop, self._form, adds, block, slots)

        if has_rare:
            share_out(some_rows, len(rows), work, threads)
        share_out(some_strips, padded(self._count) // STRIP, work, threads)

    def weighted_sums(self, left: Points, terms: Terms, threads: int) -> np.ndarray:
        """As `Gram.expand`, for each row of `left`, with terms that are these columns."""
        sums = np.empty((len(left), len(terms[0]) - 1))

        def part(start: int, stop: int) -> None:
            block = np.empty((stop - start, padded(self._count)), np.float32)
            self.fill(left, np.arange(start, stop), block, np.arange(stop - start), 1)
            add_columns(block, *terms, sums[start:stop])

        rows = min(_BLOCK_CELLS // (self._count + 1), max(-(-len(left) // (4 * threads)), 32))
        parallel_blocks(part, len(left), max(rows, TILE_ROWS), threads)
        return sums


@dataclasses.dataclass(eq=False)
class FormulaGram(Gram):
    form: Form
    left: Points
    right: Points

    def __post_init__(self) -> None:
        self.cell_cost = self.left.cell_cost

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
