"""Large categories as numbers: each level's mean target, and how common it is.

A tree that may group thousands of levels freely learns their noise. A smoothed mean cannot do that, as long as a
training row's mean comes from other rows alone.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.sharded import map_shards, sharded_table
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
def _add_rows(parts: np.ndarray, groups: np.ndarray, amounts: np.ndarray, sums: np.ndarray) -> None:
    for row, part in enumerate(parts):
        for at in range(amounts.shape[1]):
            sums[groups[row], part, at] += amounts[row, at]


@kernel
def _smooth(sums: np.ndarray, uses: np.ndarray, values: np.ndarray) -> None:
    """Over the parts that each line of `uses` marks: Σ w y / (Σ w + prior) in steps for each output, then the rows."""
    outputs = values.shape[2] - 1
    for key in range(len(sums)):
        for line in range(len(uses)):
            weight = 0.0
            for at in range(-2, outputs):
                summed = 0.0
                for part in range(uses.shape[1]):
                    summed += sums[key, part, at] * uses[line, part]
                if at == -2:
                    weight = summed
                else:
                    mean = np.rint(summed / (weight + _PRIOR_ROWS) * _STEPS_PER_DEVIATION)
                    values[key, line, at] = summed if at == -1 else mean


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
    def learn(cls, sample: Sample, sources: np.ndarray, context: FitContext) -> tuple[CategoryStatistics, Any]:
        """Also returns the sample's table with its statistics added, each row's taken from the other folds."""
        table, tallier = sample.table, _Tallier.of(sample, sources)
        parts, learns_from = context.plan.parts(sample, _FOLDS, context.seed)
        parts, shards = parts.astype(np.uint8), sharded_table(sample)
        if shards:
            by_shard = map_shards(sample, context, tallier.each_source, shards.by_shard(parts))
            merged = [_merged(tallies, learns_from) for tallies in zip(*by_shard, strict=True)]
            keys, values, shard_values = zip(*merged, strict=True)
        else:
            amounts = tallier.amounts(sample)

            def learn_source(source: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
                context.checkpoint()
                keys, groups = _groups(table, source)
                overall, by_part = _smoothed(_sums(amounts, parts, groups, len(keys)), learns_from)
                return keys, overall, _own_values(by_part, parts, groups)

            keys, values, added = zip(*parallel_map(learn_source, list(sources), context.threads), strict=True)
        bounds = np.cumsum([0, *map(len, keys)])
        statistics = cls(table.schema, sources, bounds, np.concatenate(keys), np.concatenate(values))
        schema = statistics.wider_schema
        if not shards:
            return statistics, Table(schema, np.hstack([table.dense, *added]), table.sparse)
        steps = zip(shards.by_shard(parts), zip(*shard_values, strict=True), strict=True)
        return statistics, shards.then([functools.partial(_widened, schema, sources, *step) for step in steps], schema)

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


@dataclasses.dataclass(frozen=True, eq=False)
class _Tallier:
    """Standardises the targets of any rows by the means and deviations of all."""

    sources: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    weight_factor: float

    @classmethod
    def of(cls, sample: Sample, sources: np.ndarray) -> _Tallier:
        if sample.class_count:
            means = (sample.class_totals() / sample.weights.sum())[int(sample.class_count == 2) :]
            variances = means * (1 - means)
        else:
            means = np.average(sample.y[:, None], 0, sample.weights)
            variances = np.average((sample.y[:, None] - means) ** 2, 0, sample.weights)
        return cls(sources, means, np.maximum(np.sqrt(variances), 1e-300), sample.repeats.sum() / sample.weights.sum())

    def amounts(self, sample: Sample) -> np.ndarray:
        """float64[rows, outputs + 2]: the weighted targets, the weight, and 1."""
        targets, weights = sample.y[:, None], sample.weights * self.weight_factor
        if sample.class_count:
            targets = targets == np.arange(sample.class_count == 2, sample.class_count)
        weighted = (targets - self.means) / self.deviations * weights[:, None]
        return np.column_stack([weighted, weights, np.ones(len(sample))])

    def each_source(self, shard: Sample, parts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        amounts, grouped = self.amounts(shard), (_groups(shard.table, source) for source in self.sources)
        return [(keys, _sums(amounts, parts, groups, len(keys))) for keys, groups in grouped]


def _groups(table: Table, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A source's distinct keys, sorted, and each row's position among them."""
    keys = np.empty(len(table), np.int64)
    _keys(table.dense, *source, read_only(table.schema.level_counts), keys)
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.bincount(keys) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[keys]


def _sums(amounts: np.ndarray, parts: np.ndarray, groups: np.ndarray, key_count: int) -> np.ndarray:
    """float64[keys, parts, amounts]. Folds by time have one part more than others."""
    sums = np.zeros((key_count, _FOLDS + 1, amounts.shape[1]))
    _add_rows(read_only(parts), groups, amounts, sums)
    return sums


def _smoothed(sums: np.ndarray, learns_from: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The statistics for later rows, float32[keys, outputs + 1], and for training rows, [keys, parts, outputs + 1]."""
    uses = np.vstack([learns_from, np.ones(len(learns_from), bool)])
    values = np.empty((len(sums), len(uses), sums.shape[2] - 1), np.float32)
    _smooth(sums, uses, values)
    # A later row will count the training rows like it, so a training row must not count itself.
    values[:, :-1, -1] = values[:, -1:, -1] - 1
    return values[:, -1].copy(), values


def _own_values(by_part: np.ndarray, parts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return by_part.reshape(-1, by_part.shape[2]).take(groups * by_part.shape[1] + parts, axis=0)


def _merged(
    tallies: Sequence[tuple[np.ndarray, np.ndarray]], learns_from: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """From one source's keys and sums on each shard: all keys, their values, and those for each shard's own rows."""
    keys = np.unique(np.concatenate([own for own, _ in tallies]))
    places = [np.searchsorted(keys, own) for own, _ in tallies]
    sums = np.zeros((len(keys), *tallies[0][1].shape[1:]))
    for own, (_, own_sums) in zip(places, tallies, strict=True):
        sums[own] += own_sums
    overall, by_part = _smoothed(sums, learns_from)
    return keys, overall, [by_part[own] for own in places]


def _widened(
    schema: Schema, sources: np.ndarray, parts: np.ndarray, values: Sequence[np.ndarray], shard: Table
) -> Table:
    added = (_own_values(own, parts, _groups(shard, source)[1]) for source, own in zip(sources, values, strict=True))
    return Table(schema, np.hstack([shard.dense, *added]), shard.sparse)
