"""A table as a network's inputs: dense columns, and sparse ones whose rows of weights are embeddings."""

import dataclasses
import functools

import numpy as np

from fenlei.base.sample import Sample
from fenlei.compute.threads import parallel_map
from fenlei.neural.embedding import add_knot_entries, clip_smoothly
from fenlei.neural.forward import Inputs
from fenlei.records import Record, require, require_array
from fenlei.table.matrix import Matrix, MatrixRecipe
from fenlei.table.typed import Table, csr_parts, read_only

_QUANTILE_ROWS = 10_000
_MOST_DENSE_LEVELS = 8
_MOST_EMBEDDED_NUMBERS = 64
_MOST_KNOTS = 32
_ROWS_PER_KNOT = 1000
_NO_SPARSE = read_only(np.empty(0, np.int64)), read_only(np.empty(0, np.int32)), read_only(np.empty(0, np.float32))


class NetworkInputs(Record):
    """The plain network's: the matrix view as it is."""

    recipe: MatrixRecipe

    @classmethod
    def learn(cls, sample: Sample, standardize: bool, threads: int) -> tuple[NetworkInputs, Inputs]:
        recipe, matrix = sample.matrix(np.float32, threads, standardize=standardize)
        return cls(recipe), _parts(matrix)

    @property
    def sparse_width(self) -> int:
        return self.recipe.width - self.recipe.dense_width

    def apply(self, table: Table, threads: int = 1) -> Inputs:
        return _parts(self.recipe.apply(table, np.float32, threads))

    def validate(self) -> None:
        require(isinstance(self.recipe, MatrixRecipe), "network inputs")


class TabularInputs(NetworkInputs):
    """Numbers are scaled by their quartiles and clipped smoothly, and each gets the embedding between its two knots."""

    sparse_scales: np.ndarray | None  # float64[sparse columns of the recipe], for a user's sparse matrix
    knots: np.ndarray  # float32, of all the numbers, after clipping
    knot_bounds: np.ndarray  # int64[numbers + 1]

    @classmethod
    def learn(cls, sample: Sample, standardize: bool, threads: int) -> tuple[NetworkInputs, Inputs]:
        def build() -> tuple[NetworkInputs, Inputs]:
            table = sample.table
            recipe = MatrixRecipe.learn(
                table, sample.repeats, standardize=False, most_dense_levels=_MOST_DENSE_LEVELS, threads=threads
            )
            some = table
            if len(table) > _QUANTILE_ROWS:
                some = table.take(np.sort(np.random.default_rng(0).choice(len(table), _QUANTILE_ROWS, replace=False)))
            if standardize:
                recipe = _scaled_robustly(recipe, table, some, threads)
            scales = _sparse_scales(recipe, table) if standardize and table.schema.is_sparse else None
            encoder = cls(recipe, scales, *_learn_knots(recipe, some, len(table)))
            return encoder, encoder.apply(table, threads)

        return sample.view(("tabular inputs", standardize), build)

    @property
    def sparse_width(self) -> int:
        return self.recipe.width - self.recipe.dense_width + len(self.knots)

    @functools.cached_property
    def _knot_entries(self) -> int:
        return 2 * int(np.count_nonzero(np.diff(self.knot_bounds)))

    def apply(self, table: Table, threads: int = 1) -> Inputs:
        dense, bounds, columns, entries = _parts(self.recipe.apply(table, np.float32, threads))
        clip_smoothly(dense, len(self.recipe.numbers))
        if self.sparse_scales is not None:
            entries = (entries / self.sparse_scales[columns]).astype(np.float32)
            clip_smoothly(entries[None], len(entries))
            entries = read_only(entries)
        if len(self.knots):
            room = len(entries) + len(dense) * self._knot_entries
            out = np.empty(len(dense) + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
            first = self.sparse_width - len(self.knots)
            add_knot_entries(dense, self.knots, self.knot_bounds, first, (bounds, columns, entries), out)
            bounds, columns, entries = read_only(out[0]), read_only(out[1]), read_only(out[2])
        return dense, bounds, columns, entries

    def validate(self) -> None:
        super().validate()
        require_array(self.knots, np.float32, (None,), "knots")
        require_array(self.knot_bounds, np.int64, (len(self.recipe.numbers) + 1,), "knots")
        bounds = self.knot_bounds
        require(bounds[0] == 0 and bounds[-1] == len(self.knots) and (bounds[:-1] <= bounds[1:]).all(), "knots")
        require(np.isfinite(self.knots).all() and (np.diff(bounds) != 1).all(), "knots")
        if self.sparse_scales is not None:
            require_array(self.sparse_scales, np.float64, (self.sparse_width - len(self.knots),), "sparse scales")


def _parts(matrix: Matrix) -> Inputs:
    return matrix.dense, *(_NO_SPARSE if matrix.sparse is None else csr_parts(matrix.sparse, np.float32))


def _scaled_robustly(recipe: MatrixRecipe, table: Table, some: Table, threads: int) -> MatrixRecipe:
    """Centred on the median and divided by the interquartile range.

    A column that mostly holds one value has no such range, and is divided by the mean distance of its other values.
    """
    if not len(recipe.numbers):
        return recipe

    def center_and_scale(numbers: np.ndarray) -> np.ndarray:
        ordered = np.ascontiguousarray(some.dense[:, numbers].T)
        ordered.sort(axis=1)
        last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
        places = np.rint(last[:, None] * [0.25, 0.5, 0.75]).astype(np.intp)
        lower, medians, upper = np.take_along_axis(ordered, places, axis=1).T.astype(np.float64)
        scales = upper - lower
        flat = np.flatnonzero(scales == 0)
        distances = np.nan_to_num(np.abs(ordered[flat] - medians[flat, None]))
        scales[flat] = distances.sum(axis=1) / np.maximum(np.count_nonzero(distances, axis=1), 1)
        return np.array([medians, scales])

    groups = np.array_split(recipe.numbers, 1 + len(recipe.numbers) // 64)
    medians, scales = np.hstack(parallel_map(center_and_scale, groups, threads))
    medians = np.where(np.isnan(medians), recipe.means, medians)
    if not (scales > 0).all():  # constant in `some`, but perhaps not in all rows
        ranges = np.fmax.reduce(table.dense).astype(np.float64) - np.fmin.reduce(table.dense)
        scales = np.where(scales > 0, scales, ranges[recipe.numbers] / 2)
    return dataclasses.replace(recipe, means=medians, centers=medians, scales=np.where(scales > 0, scales, 1.0))


def _sparse_scales(recipe: MatrixRecipe, table: Table) -> np.ndarray:
    """The mean size of each sparse column's entries."""
    scales = np.ones(recipe.width - recipe.dense_width)
    if (sparse := table.sparse) is not None:
        sizes, width = np.nan_to_num(np.abs(sparse.data, dtype=np.float64)), sparse.shape[1]
        sums, counts = np.bincount(sparse.indices, sizes, width), np.bincount(sparse.indices, sizes > 0, width)
        np.divide(sums, counts, out=scales[-width:], where=counts > 0)
    return scales


def _learn_knots(recipe: MatrixRecipe, some: Table, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of each number, in which no one value counts for more than a knot's share of the rows."""
    count, numbers = min(_MOST_KNOTS, row_count // _ROWS_PER_KNOT), len(recipe.numbers)
    knots = [np.empty(0, np.float32)] * numbers
    if count > 2 and numbers <= _MOST_EMBEDDED_NUMBERS:
        dense = recipe.apply(some, np.float32).dense
        clip_smoothly(dense, numbers)
        for number in range(numbers):
            values, repeats = np.unique_counts(dense[:, number])
            if len(values) > 2:
                ranks = np.cumsum(np.minimum(repeats, len(dense) // count))
                knots[number] = values[np.unique(np.searchsorted(ranks, np.linspace(0, ranks[-1], count)))]
    return np.concatenate([np.empty(0, np.float32), *knots]), np.cumsum([0, *map(len, knots)])
