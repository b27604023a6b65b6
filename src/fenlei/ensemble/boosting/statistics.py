"""Large categories as numbers: each level's mean target, and how common it is.

A tree that may group thousands of levels freely learns their noise. A smoothed mean cannot do that, as long as a
training row's mean comes from other rows alone.
"""

import dataclasses
import functools
import itertools

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks, parallel_map
from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.bins import MOST_BINS
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table, read_only

_MOST_PLAIN_LEVELS = 32
_ROWS_PER_PLAIN_LEVEL = 100  # with this many, a category may have as many levels as there are bins
_FOLDS = 8
_PRIOR_ROWS = 2.0
_STEPS_PER_DEVIATION = 12  # finer means would tell a tree which fold a row is in
_MOST_MEANS = 96  # over all pairs
_ALONE = -1


@kernel
def _keys(dense: np.ndarray, first: int, second: int, level_counts: np.ndarray, out: np.ndarray) -> None:
    """One number for each combination of levels, a missing cell counting as a level."""
    for row in range(len(dense)):
        key = 0
        for feature in (first, second):
            if feature != _ALONE:
                cell = dense[row, feature]
                key = key * (level_counts[feature] + 1) + (0 if np.isnan(cell) else int(cell) + 1)
        out[row] = key


@kernel
def _add_rows(rows: np.ndarray, groups: np.ndarray, amounts: np.ndarray, sums: np.ndarray) -> None:
    for row in rows:
        for at in range(amounts.shape[1]):
            sums[groups[row], at] += amounts[row, at]


@kernel
def _look_up(
    dense: np.ndarray,
    level_counts: np.ndarray,
    sources: np.ndarray,
    bounds: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each row's features, then each source's statistics, which are zero for a key that training did not see."""
    width = values.shape[1]
    for row in range(len(dense)):
        for feature in range(dense.shape[1]):
            out[row, feature] = dense[row, feature]
    for source in range(len(sources)):
        _keys(dense, sources[source, 0], sources[source, 1], level_counts, wanted)
        for row in range(len(dense)):
            at, count = bounds[source], bounds[source + 1] - bounds[source]
            while count > 1:
                half = count >> 1
                at += half * (keys[np.uint64(at + half)] <= wanted[row])
                count -= half
            for part in range(width):
                out[row, dense.shape[1] + source * width + part] = values[at, part] * (keys[at] == wanted[row])


def large_categories(schema: Schema, rows: float) -> list[int]:
    """The dense features with too many levels for a tree to group freely."""
    most_levels = np.clip(rows // _ROWS_PER_PLAIN_LEVEL, _MOST_PLAIN_LEVELS, MOST_BINS)
    return np.flatnonzero(schema.level_counts > most_levels).tolist()


def choose_sources(schema: Schema, rows: float, outputs: int, with_pairs: bool) -> np.ndarray:
    """The large categories, then pairs of categories with a large one among them, as int64[sources, 2]."""
    counts, large = schema.level_counts, [] if schema.is_sparse else large_categories(schema, rows)
    sources = [(feature, _ALONE) for feature in large]
    if with_pairs and large:
        largest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_MEANS)].tolist()
        pairs = [pair for pair in itertools.combinations(largest, 2) if pair[0] in large]
        sources += pairs[: _MOST_MEANS // outputs]
    return np.array(sources, np.int64).reshape(-1, 2)


class CategoryStatistics(Record):
    """Source s, a category or a pair, owns `keys[bounds[s]:bounds[s + 1]]`, which are sorted, and their `values`."""

    schema: Schema
    sources: np.ndarray  # int64[sources, 2]: dense features, the second −1 for a category alone
    bounds: np.ndarray
    keys: np.ndarray
    values: np.ndarray  # float32[keys, outputs + 1]: each output's smoothed, standardised mean, then the rows

    @classmethod
    def learn(cls, sample: Sample, sources: np.ndarray, context: FitContext) -> tuple[CategoryStatistics, Table]:
        """Also returns the sample's table with its statistics added, each row's taken from the other folds."""
        table, weights = sample.table, sample.weights * (sample.repeats.sum() / sample.weights.sum())
        targets = sample.y[:, None] == np.arange(sample.class_count == 2, sample.class_count)
        targets = targets if sample.class_count else sample.y[:, None]
        targets = targets - np.average(targets, 0, weights)
        targets /= np.maximum(np.sqrt(np.average(targets**2, 0, weights)), 1e-300)
        amounts = np.column_stack([targets * weights[:, None], weights, np.ones(len(table))])
        width, folds = amounts.shape[1] - 1, context.plan.folds(sample, _FOLDS, context.seed)
        added = np.zeros((len(sources), len(table), width), np.float32)

        def summarise(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
            sums = np.zeros((count, width + 1))
            _add_rows(rows, groups, amounts, sums)
            sums[:, :-2] = np.rint(sums[:, :-2] / (sums[:, -2:-1] + _PRIOR_ROWS) * _STEPS_PER_DEVIATION)
            return np.delete(sums, -2, 1).astype(np.float32)

        def learn_source(source: int) -> tuple[np.ndarray, np.ndarray]:
            context.checkpoint()
            row_keys = np.empty(len(table), np.int64)
            _keys(table.dense, *sources[source], read_only(table.schema.level_counts), row_keys)
            keys, groups = _number_keys(row_keys)
            overall = summarise(np.arange(len(table)), groups, len(keys))
            for train, held in folds:
                added[source, held] = summarise(train, groups, len(keys)).take(groups[held], axis=0)
            # A later row will count the training rows like it, so a training row must not count itself.
            added[source, :, -1] = overall[groups, -1] - 1
            return keys, overall

        keys, values = zip(*parallel_map(learn_source, range(len(sources)), context.threads), strict=True)
        bounds = np.cumsum([0, *map(len, keys)])
        statistics = cls(table.schema, sources, bounds, np.concatenate(keys), np.concatenate(values))
        return statistics, Table(statistics.wider_schema, np.hstack([table.dense, *added]), table.sparse)

    @functools.cached_property
    def wider_schema(self) -> Schema:
        """The schema with a number column at its end for each statistic."""
        added = np.full(len(self.sources) * self.values.shape[1], Kind.NUMBER, np.int8)
        return dataclasses.replace(self.schema, names=None, kinds=np.concatenate([self.schema.kinds, added]))

    def apply(self, table: Table, threads: int) -> Table:
        dense = np.empty((len(table), len(self.wider_schema.dense_columns)))
        parts = tuple(map(read_only, (self.schema.level_counts, self.sources, self.bounds, self.keys, self.values)))

        def block(start: int, stop: int) -> None:
            _look_up(table.dense[start:stop], *parts, np.empty(stop - start, np.int64), dense[start:stop])

        parallel_blocks(block, len(table), 2048, threads)
        return Table(self.wider_schema, dense, table.sparse)

    def credit_columns(self, by_wider_column: np.ndarray) -> np.ndarray:
        """Hand the amounts of the statistics to the user's columns behind them, half each for a pair."""
        width = self.schema.width
        halves = by_wider_column[width:].reshape(len(self.sources), -1).sum(axis=1) / 2
        columns = self.schema.dense_columns[np.where(self.sources == _ALONE, self.sources[:, :1], self.sources)]
        return by_wider_column[:width] + np.bincount(columns.ravel(), np.repeat(halves, 2), width)

    def validate(self) -> None:
        require(isinstance(self.schema, Schema) and not self.schema.is_sparse, "category statistics")
        require_array(self.sources, np.int64, (None, 2), "category statistics")
        require_indices(self.sources, len(self.schema.dense_columns), "category statistics", lowest=_ALONE)
        require_array(self.bounds, np.int64, (len(self.sources) + 1,), "category statistics")
        require(self.bounds[0] == 0 and (self.bounds[1:] > self.bounds[:-1]).all(), "category statistics")
        require_array(self.keys, np.int64, (self.bounds[-1],), "category statistics")
        require_array(self.values, np.float32, (len(self.keys), None), "category statistics")


def _number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, sorted, and each key's position among them."""
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.bincount(keys) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[keys]
