"""The sums of sums.py, over rows that are in this process's memory."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.compute.threads import parallel_map
from fenlei.compute.vectors import aligned_zeros
from fenlei.linear.costs import pass_cycles
from fenlei.linear.families import Family
from fenlei.linear.grams import DEPTH, WIDTH, add_grams, assemble, choose_entries
from fenlei.linear.losses import BINOMIAL, DISPERSION, GAUSSIAN, MULTINOMIAL, ROWS
from fenlei.linear.passes import fill_columns, sweep, sweep_scratch
from fenlei.linear.sums import Totals
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.typed import Table, csr_parts, read_only

_BLOCK_CYCLES = 300_000  # about what it costs to wake a thread
_MOST_BLOCKS = 32
_MOST_GRAM_CELLS = 1 << 25  # in all blocks together
_MOST_TALLIED = 1 << 20
_NO_OFFSETS = read_only(np.empty(0))


def _padded(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


class Design:
    """The matrix view as the kernels take it. A table of numbers with none missing is used where it lies."""

    def __init__(self, recipe: MatrixRecipe, table: Table, threads: int) -> None:
        self.recipe, self.dense_width = recipe, recipe.dense_width
        steps = np.zeros((3, _padded(self.dense_width + 1)))
        steps[2, 0], own = 1, slice(1, self.dense_width + 1)
        if table.sparse is None and len(recipe.numbers) == table.dense_count and not len(recipe.marked):
            cells, self.sparse = table.dense, table.sparse_parts
            steps[0, own], steps[1, own] = recipe.centers, 1 / recipe.scales
        else:
            matrix = recipe.apply(table, np.float64, threads)
            cells, steps[1, own] = matrix.dense, 1
            self.sparse = table.sparse_parts if matrix.sparse is None else csr_parts(matrix.sparse, np.float64)
        typed = (cells if cells.dtype == dtype else cells[:0].astype(dtype) for dtype in (np.float32, np.float64))
        self.dense = (*map(read_only, typed), steps)
        lengths = np.diff(self.sparse[0]).astype(np.float64)
        self.entries, self.entry_pairs = len(self.sparse[2]), float(np.square(lengths).sum())

    def columns(self, start: int, stop: int) -> np.ndarray:
        """Some of the dense ones, in float64."""
        fill_columns(self.dense, start, columns := np.empty((max(map(len, self.dense[:2])), stop - start)))
        return columns


@dataclasses.dataclass(eq=False)
class Shard:
    design: Design
    sample: Sample
    offsets: np.ndarray | None
    context: FitContext

    def under(self, family: Family) -> ShardSums:
        return ShardSums(self, family)

    def take(self, positions: np.ndarray) -> Shard:
        sample, offsets = self.sample.take(positions), None if self.offsets is None else self.offsets[positions]
        return Shard(Design(self.design.recipe, sample.table, self.context.threads), sample, offsets, self.context)

    def thinned(self, stride: int) -> Shard:
        return self.take(np.arange(0, len(self.sample), stride))

    @functools.cached_property
    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """Counts and their weights, with equal counts joined where that is quick."""
        y, weights = self.sample.y, self.sample.weights
        if y.max() > min(_MOST_TALLIED, 8 * len(y)) or ((whole := y.astype(np.intp)) != y).any():
            return y, weights
        by_count = np.bincount(whole, weights)
        return np.flatnonzero(by_count).astype(np.float64), by_count[by_count > 0]


class ShardSums:
    """A gradient leaves each row's curvature behind, for the second derivatives at the same point."""

    def __init__(self, shard: Shard, family: Family) -> None:
        self.shard, self.family, self.design = shard, family, shard.design
        y, self._weights = shard.sample.y, shard.sample.weights
        if family.excluded:
            self._weights = np.where(np.isin(y, family.excluded), 0.0, self._weights)
        self._y = (y == family.positive if family.kind == BINOMIAL else y).astype(np.float64, copy=False)
        offsets = _NO_OFFSETS if shard.offsets is None else shard.offsets
        self._response = family.kind, family.dispersion, *map(read_only, (self._weights, self._y, offsets))
        self._state = np.empty((-(-len(y) // ROWS), family.outputs, ROWS))
        self._state_at: np.ndarray | None = None
        self._shape = self.design.recipe.width + 1, family.outputs
        cycles = pass_cycles(len(y), self.design.dense_width, self.design.entries, family.outputs)
        self._spans = self._cut(cycles / max(_BLOCK_CYCLES, 8 * self._shape[0] * family.outputs))
        self._scratch = [sweep_scratch(self.design.dense_width, family.outputs) for _ in self._spans]
        self._least_loss = float(family.least_losses(shard.tally[0]) @ shard.tally[1]) if family.is_for_counts else 0.0

    def _cut(self, most: float) -> list[tuple[int, int]]:
        """Blocks of rows, a power of two of them. They, and so the sums, do not depend on the threads."""
        count, blocks = len(self._y), 1 << max(int(min(most, _MOST_BLOCKS)).bit_length() - 1, 0)
        size = -(-count // (blocks * ROWS)) * ROWS
        return [(start, min(start + size, count)) for start in range(0, count, size)]

    @functools.cached_property
    def _totals(self) -> Totals:
        sample, offsets, weights, family = self.shard.sample, self.shard.offsets, self._weights, self.family
        weight = exposure = float(weights.sum())
        if family.kind == MULTINOMIAL:
            targets = np.bincount(sample.y, weights, family.outputs)
        else:
            targets = np.array([weights @ self._y])
        if offsets is not None and family.kind == GAUSSIAN:
            targets -= weights @ offsets
        elif offsets is not None:
            exposure = float(weights @ np.exp(offsets))
        observations = float(sample.repeats @ (weights > 0) if family.excluded else sample.repeats.sum())
        return Totals(
            len(sample), observations, weight, targets, exposure, self.design.entries, self.design.entry_pairs
        )

    def totals(self) -> Totals:
        return self._totals

    def _sweep(
        self, is_diagonal: bool, coefficients: np.ndarray, response: tuple[Any, ...]
    ) -> tuple[float, np.ndarray]:
        context, design = self.shard.context, self.design
        data = design.dense, design.sparse, response, self._state

        def block(index: int) -> tuple[float, np.ndarray]:
            context.checkpoint()
            sums = np.empty(self._shape)
            return sweep(is_diagonal, *self._spans[index], coefficients, self._scratch[index], sums, *data), sums

        (loss, sums), *others = parallel_map(block, range(len(self._spans)), context.threads)
        for other in others:
            loss += other[0]
            sums += other[1]
        return loss, sums

    def _require_state(self, at: np.ndarray) -> None:
        if self._state_at is None or not (at is self._state_at or np.array_equal(at, self._state_at)):
            self.gradient(at)

    def gradient(self, at: np.ndarray) -> tuple[float, np.ndarray]:
        self._state_at = None
        loss, gradient = self._sweep(False, at, self._response)
        self._state_at = at
        return loss - self._least_loss, gradient

    def diagonal(self, at: np.ndarray) -> np.ndarray:
        self._require_state(at)
        return self._sweep(True, at, self._response)[1]

    def _chosen_entries(self, columns: np.ndarray, dense_count: int) -> tuple[np.ndarray, ...]:
        if dense_count == len(columns):
            return tuple(np.empty(0, part.dtype) for part in self.design.sparse)
        bounds, _, values = sparse = self.design.sparse
        places = np.full(self._shape[0], -1, np.int32)
        places[columns] = np.arange(len(columns))
        chosen = np.empty_like(bounds), np.empty(len(values) + 1, np.int32), np.empty(len(values) + 1)
        choose_entries(sparse, places[self.design.dense_width + 1 :], chosen)
        return chosen

    def _grams(self, at: np.ndarray, columns: np.ndarray, pairs: np.ndarray, floors: np.ndarray) -> np.ndarray:
        self._require_state(at)
        context, design = self.shard.context, self.design
        picks = columns[: np.searchsorted(columns, design.dense_width + 1)]
        sparse = self._chosen_entries(columns, len(picks))
        shape = len(pairs), len(columns), _padded(len(columns))
        cells = shape[0] * shape[1] * shape[2]
        cycles = len(pairs) * (len(self._y) * (_padded(len(picks)) ** 2 / 20 + 10) + 10 * len(sparse[2]))
        stride = ROWS * DEPTH * max(1, int(1e8 * len(self._y) / cycles) // (ROWS * DEPTH))

        def block(span: tuple[int, int]) -> np.ndarray:
            tile = aligned_zeros((DEPTH, design.dense[2].shape[1]), np.float64)
            scratch = tile, *aligned_zeros((3, DEPTH, _padded(len(picks))), np.float64)
            grams = aligned_zeros(shape, np.float64)
            for start in range(*span, stride):
                context.checkpoint()
                rows = start, min(start + stride, span[1])
                add_grams(
                    *rows, design.dense, picks, sparse, self._response[2], self._state, pairs, floors, scratch, grams
                )
            return grams

        spans = self._cut(min(cycles / max(2 * _BLOCK_CYCLES, 32 * cells), max(2, _MOST_GRAM_CELLS / cells)))
        grams, *others = parallel_map(block, spans, context.threads)
        for other in others:
            grams += other
        return grams

    def hessian(self, at: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pairs = np.array([*itertools.combinations_with_replacement(range(self.family.outputs), 2)])
        hessian = np.empty((len(columns), self.family.outputs) * 2)
        assemble(self._grams(at, columns, pairs, np.zeros(len(pairs))), pairs, hessian)
        return hessian

    def blocks(self, at: np.ndarray, columns: np.ndarray, floors: np.ndarray) -> np.ndarray:
        count = len(floors)
        pairs = np.arange(count).repeat(2).reshape(count, 2)
        grams, blocks = self._grams(at, columns, pairs, floors), np.empty((count, len(columns), 1, len(columns), 1))
        for k in range(count):
            assemble(grams[k:], pairs[:1], blocks[k])
        return blocks[:, :, 0, :, 0]

    def saturated_log_likelihood(self) -> float:
        counts, weights = self.shard.tally
        return float(self.family.log_constants(counts) @ weights) - self._least_loss

    def dispersion_slopes(self, at: np.ndarray) -> tuple[float, float, np.ndarray]:
        self._state_at = None
        first, cross = self._sweep(False, at, (DISPERSION, *self._response[1:]))
        second = self._state.ravel()[: len(self._y)] @ self._weights
        counts, weights = self.shard.tally
        constants = self.family.log_constant_slopes(counts) @ weights
        return first - constants[0], second - constants[1], cross
