"""The matrix view, for distances, linear models and networks: all numbers, none missing.

Its dense block holds the number features, a 0/1 mark for each number or category that had missing cells in training,
and the levels of the small categories. Its sparse block holds the levels of the large categories, then the table's
sparse features. A missing number becomes the training mean, and a missing or unseen category is zero in all its levels.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.vectors import DOUBLE_LANES, convert, fma, load, prefetch, splat, store, where
from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.schema import Schema
from fenlei.table.typed import Table, csr_of, csr_parts, empty_csr_parts, read_only

_BLOCK_CELLS = 1 << 18
_STRIP_ROWS = 16
_LANE_NUMBERS = np.arange(DOUBLE_LANES)


@dataclasses.dataclass(eq=False)
class Matrix:
    dense: np.ndarray  # [rows, dense width], C-ordered
    sparse: scipy.sparse.csr_array | None

    def __len__(self) -> int:
        return len(self.dense)

    def merged(self) -> np.ndarray | scipy.sparse.csr_array:
        """Both blocks side by side: an array if there is no sparse block."""
        if self.sparse is None:
            return self.dense
        if not self.dense.shape[1]:
            return self.sparse
        dtype = np.result_type(self.dense.dtype, self.sparse.dtype).type
        parts = empty_csr_parts(len(self), np.count_nonzero(self.dense) + self.sparse.nnz + 1, dtype)
        _merge(read_only(self.dense.astype(dtype, copy=False)), csr_parts(self.sparse, dtype), parts)
        return csr_of(parts, self.dense.shape[1] + self.sparse.shape[1])


@kernel
def _merge(dense: np.ndarray, sparse: tuple[np.ndarray, ...], out: tuple[np.ndarray, ...]) -> None:
    """`out` has room for one entry more than it gets."""
    (bounds, columns, values), count = out, np.uint64(0)
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            columns[count], values[count] = column, dense[row, column]
            count += np.uint64(dense[row, column] != 0)
        for at in range(sparse[0][row], sparse[0][row + 1]):
            columns[count], values[count] = dense.shape[1] + sparse[1][at], sparse[2][at]
            count += np.uint64(1)
        bounds[row + 1] = count


@kernel
def _list_levels(dense: np.ndarray, features: np.ndarray, firsts: np.ndarray, out: tuple[np.ndarray, ...]) -> None:
    """The levels of features[at] are the columns from firsts[at] on."""
    (bounds, columns, values), count = out, np.uint64(0)
    for row in range(len(dense)):
        for at in range(len(features)):
            code = dense[row, np.uint64(features[at])]
            if not np.isnan(code):
                columns[count], values[count] = firsts[at] + np.int64(code), 1
                count += np.uint64(1)
        bounds[row + 1] = count


@kernel
def _sum_powers(dense: np.ndarray, weights: np.ndarray, origins: np.ndarray, sums: np.ndarray) -> None:
    """sums[k, f] += Σ w (x − origin)ᵏ for k = 0, 1, 2 over the cells that are there; sums[3, f] counts the others."""
    width = dense.shape[1]
    narrow = width if width < DOUBLE_LANES else 0
    for top in range(0, 0 if narrow else len(dense), _STRIP_ROWS):
        for wanted in range(0, width, DOUBLE_LANES):
            at = min(wanted, width - DOUBLE_LANES)  # the last vector overlaps the one before
            origin = load(origins, at, DOUBLE_LANES)
            whole = first = second = gaps = splat(0.0, DOUBLE_LANES)
            for row in range(top, min(top + _STRIP_ROWS, len(dense))):
                prefetch(dense, (top + _STRIP_ROWS) * width + wanted * _STRIP_ROWS + (row - top) * DOUBLE_LANES)
                shifted = convert(load(dense, row * width + at, DOUBLE_LANES), np.float64) - origin
                is_there = shifted == shifted
                shifted = where(is_there, shifted, 0.0)
                weighted = shifted * weights[row]
                whole, gaps = where(is_there, whole + weights[row], whole), where(is_there, gaps, gaps + 1.0)
                first, second = first + weighted, fma(weighted, shifted, second)
            is_new = load(_LANE_NUMBERS, 0, DOUBLE_LANES) >= wanted - at
            for power, part in enumerate((whole, first, second, gaps)):
                to = power * width + at
                store(sums, to, load(sums, to, DOUBLE_LANES) + where(is_new, part, 0.0))
    for row in range(len(dense) if narrow else 0):
        for feature in range(narrow):
            missing = np.isnan(dense[row, feature])
            weight = 0.0 if missing else weights[row]
            deviation = 0.0 if missing else dense[row, feature] - origins[feature]
            sums[0, feature] += weight
            sums[1, feature] += weight * deviation
            sums[2, feature] += weight * deviation * deviation
            sums[3, feature] += missing


@kernel
def _fill_origins(dense: np.ndarray, origins: np.ndarray) -> None:
    for row in range(len(dense)):
        gaps = False
        for feature in range(len(origins)):
            origins[feature] = dense[row, feature] if np.isnan(origins[feature]) else origins[feature]
            gaps |= np.isnan(origins[feature])
        if not gaps:
            return
    for feature in range(len(origins)):
        origins[feature] = 0.0 if np.isnan(origins[feature]) else origins[feature]


def origins_of(dense: np.ndarray) -> np.ndarray:
    """Each feature's first cell. Measured from there, an offset costs no precision and a constant has no spread."""
    _fill_origins(dense, origins := np.full(dense.shape[1], np.nan))
    return origins


def _power_sums(dense: np.ndarray, weights: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The origins and the sums of `_sum_powers`."""
    origins, weights = origins_of(dense), read_only(weights)

    def block(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((4, dense.shape[1]))
        _sum_powers(dense[start:stop], weights[start:stop], origins, sums)
        return sums

    rows = max(256, _BLOCK_CELLS // max(dense.shape[1], 1))
    return origins, np.sum(parallel_blocks(block, len(dense), rows, threads), axis=0)


def moments(dense: np.ndarray, weights: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's weighted mean and standard deviation, and whether it has missing cells."""
    return _moments_of(*_power_sums(dense, weights, threads))


def _moments_of(origins: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weight, first, second, missing = sums
    if not np.isfinite(second).all():
        raise ValueError("a column's values are too far apart, over 1e150, for its spread to be computed: rescale it")
    weight = np.where(weight == 0, 1, weight)
    shift = first / weight
    return origins + shift, np.sqrt(np.maximum(second / weight - shift * shift, 0)), missing > 0


@dataclasses.dataclass(eq=False)
class ColumnSums:
    """All that a recipe needs of some rows. Those of shards add up."""

    origins: np.ndarray
    powers: np.ndarray
    weight: float
    holding: np.ndarray  # for each term of a text, the weight of the rows that hold it

    @classmethod
    def of(cls, table: Table, weights: np.ndarray, threads: int = 1) -> ColumnSums:
        weight, holding = 0.0, np.empty(0)
        if table.schema.vocabularies and (terms := table.sparse) is not None:
            weight = weights.sum()
            holding = np.bincount(terms.indices, np.repeat(weights, np.diff(terms.indptr)), terms.shape[1])
        return cls(*_power_sums(table.dense, weights, threads), weight, holding)

    def __add__(self, other: ColumnSums) -> ColumnSums:
        origins = np.where(self.powers[0] > 0, self.origins, other.origins)
        (weight, first, second, missing), moved = other.powers, other.origins - origins
        theirs = np.array([weight, first + weight * moved, second + (2 * first + weight * moved) * moved, missing])
        return ColumnSums(origins, self.powers + theirs, self.weight + other.weight, self.holding + other.holding)


@kernel
def _fill_dense(
    dense: np.ndarray,
    numbers: np.ndarray,
    means: np.ndarray,
    centers: np.ndarray,
    inverse_scales: np.ndarray,
    marked: np.ndarray,
    small: np.ndarray,
    level_counts: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(dense)):
        if len(numbers) == dense.shape[1]:  # the same as below, in a form that vectorises
            for at in range(len(numbers)):
                cell = dense[row, at]
                out[row, at] = ((means[at] if np.isnan(cell) else cell) - centers[at]) * inverse_scales[at]
        else:
            for at in range(len(numbers)):
                cell = dense[row, numbers[at]]
                out[row, at] = ((means[at] if np.isnan(cell) else cell) - centers[at]) * inverse_scales[at]
        marks = out[row, len(numbers) :]
        for at in range(len(marked)):
            marks[at] = np.isnan(dense[row, np.uint64(marked[at])])
        levels, first = marks[len(marked) :], 0
        for level in range(len(levels)):
            levels[level] = 0
        for feature in small:
            if not np.isnan(dense[row, feature]):
                levels[np.uint64(first + np.int64(dense[row, feature]))] = 1
            first += level_counts[feature]


class MatrixRecipe(Record):
    """How to make the matrix view: a number x becomes (x − center) / scale. `centers` and `scales` follow `numbers`."""

    schema: Schema
    means: np.ndarray
    centers: np.ndarray
    scales: np.ndarray
    marked: np.ndarray  # the features that get a mark for being missing
    most_dense_levels: int
    term_weights: np.ndarray | None  # text's inverse document frequencies; None leaves the counts as they are

    @classmethod
    def learn(cls, table: Table, weights: np.ndarray, *, threads: int = 1, **options: Any) -> MatrixRecipe:
        """The options are those of `of`."""
        return cls.of(table.schema, ColumnSums.of(table, weights, threads), **options)

    @classmethod
    def of(
        cls, schema: Schema, sums: ColumnSums, *, standardize: bool, center: bool = False, most_dense_levels: int = 64
    ) -> MatrixRecipe:
        """`center` removes the means even without `standardize`, for a model that a shift does not affect."""
        is_number = schema.level_counts == 0
        means, deviations, has_missing = _moments_of(sums.origins, sums.powers)
        means, deviations = means[is_number], deviations[is_number]
        term_weights = None
        if len(holding := sums.holding):
            term_weights = np.log(sums.weight / np.where(holding > 0, holding, sums.weight)) + (holding > 0)
        return cls(
            schema,
            means,
            means if standardize or center else np.zeros_like(means),
            np.where(standardize & (deviations > 0), deviations, 1.0),
            np.flatnonzero(has_missing),
            most_dense_levels,
            term_weights,
        )

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return np.flatnonzero(self.schema.level_counts == 0)

    @functools.cached_property
    def small_categories(self) -> np.ndarray:
        return np.flatnonzero((self.schema.level_counts > 0) & (self.schema.level_counts <= self.most_dense_levels))

    @functools.cached_property
    def large_categories(self) -> np.ndarray:
        return np.flatnonzero(self.schema.level_counts > self.most_dense_levels)

    @functools.cached_property
    def dense_width(self) -> int:
        return len(self.numbers) + len(self.marked) + int(self.schema.level_counts[self.small_categories].sum())

    @functools.cached_property
    def features(self) -> np.ndarray:
        """The table's feature behind each column of the matrix."""
        counts = self.schema.level_counts
        categories = np.concatenate([self.small_categories, self.large_categories])
        sparse = np.arange(len(counts), len(self.schema.feature_columns))
        return np.concatenate([self.numbers, self.marked, np.repeat(categories, counts[categories]), sparse])

    @functools.cached_property
    def width(self) -> int:
        levels = int(self.schema.level_counts.sum())
        return len(self.numbers) + len(self.marked) + levels + len(self.schema.sparse_columns)

    def column_names(self) -> list[str]:
        name = self.schema.feature_name
        categories = [*self.small_categories, *self.large_categories]
        return [
            *map(name, self.numbers),
            *(f"{name(feature)} is missing" for feature in self.marked),
            *(f"{name(feature)} = {level}" for feature in categories for level in self.schema.levels(feature)),
            *map(name, range(len(self.schema.dense_columns), len(self.schema.feature_columns))),
        ]

    @functools.cached_property
    def _dense_steps(self) -> tuple[np.ndarray, ...]:
        steps = self.numbers, self.means, self.centers, 1 / self.scales, self.marked, self.small_categories
        return tuple(map(read_only, (*steps, self.schema.level_counts)))

    def dense_block(self, table: Table, dtype: type[np.floating], threads: int = 1) -> np.ndarray:
        dense = np.empty((len(table), self.dense_width), dtype)
        parallel_blocks(
            lambda start, stop: _fill_dense(table.dense[start:stop], *self._dense_steps, dense[start:stop]),
            len(table),
            _BLOCK_CELLS // max(self.dense_width, 1) + 1,
            threads,
        )
        return dense

    def apply(self, table: Table, dtype: type[np.floating], threads: int = 1) -> Matrix:
        dense = self.dense_block(table, dtype, threads)
        blocks = [self._one_hot(table, dtype)] if len(self.large_categories) else []
        if table.sparse is not None:
            blocks.append(self.weighted_terms(table.sparse).astype(dtype, copy=False))
        return Matrix(dense, scipy.sparse.hstack(blocks, format="csr") if len(blocks) > 1 else next(iter(blocks), None))

    def _one_hot(self, table: Table, dtype: type[np.floating]) -> scipy.sparse.csr_array:
        counts = self.schema.level_counts[self.large_categories]
        parts = empty_csr_parts(len(table), len(table) * len(counts), dtype)
        _list_levels(table.dense, self.large_categories, np.cumsum(counts, dtype=np.int64) - counts, parts)
        return csr_of(parts, int(counts.sum()))

    def weighted_terms(self, sparse: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
        """Text as (1 + ln count) · idf, each cell of text at unit length. Elsewhere a missing entry becomes zero."""
        if self.term_weights is None:
            if not np.isnan(sparse.data).any():
                return sparse
            values = np.nan_to_num(sparse.data)
        else:
            values = (1 + np.log(sparse.data)) * self.term_weights[sparse.indices]
            texts = np.searchsorted(sorted(self.schema.vocabularies), self.schema.sparse_columns[sparse.indices])
            cells = (
                np.repeat(np.arange(sparse.shape[0]), np.diff(sparse.indptr)) * len(self.schema.vocabularies) + texts
            )
            lengths = np.sqrt(np.bincount(cells, values * values))
            values /= np.where(lengths > 0, lengths, 1)[cells]
        return scipy.sparse.csr_array((values, sparse.indices, sparse.indptr), shape=sparse.shape)

    def validate(self) -> None:
        require(isinstance(self.schema, Schema) and self.most_dense_levels >= 0, "matrix recipe")
        for array in (self.means, self.centers, self.scales):
            require_array(array, np.float64, (len(self.numbers),), "matrix recipe")
        require_array(self.marked, np.int64, (None,), "matrix recipe")
        require_indices(self.marked, len(self.schema.dense_columns), "matrix recipe")
        if self.term_weights is not None:
            require_array(self.term_weights, np.float64, (len(self.schema.sparse_columns),), "term weights")
