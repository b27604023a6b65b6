"""Counts and target statistics of large categories, and of combinations of columns such as day × airport."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.statistics import CategoryStatistics, choose_sources, large_categories
from fenlei.records import require, require_array
from fenlei.selection.features.keys import Keys
from fenlei.selection.features.screen import Proposal, Screen
from fenlei.selection.features.step import Derived, Step
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_MOST_COLUMNS = 14
_MOST_ADDED = 12
_MOST_ADDED_MEANS = 60
_LARGEST_GROUP = 4
_FEWEST_CELLS = 100
_MOST_VALUES = 40  # a number with more is cut into quantiles
_QUANTILES = 12
_CELL_BITS = 17
_MOST_KEYS = 2**52  # which float64 holds exactly


def _is_discrete(table: Table, feature: int, rows: np.ndarray) -> bool:
    return bool(table.schema.level_counts[feature]) or len(np.unique(table.dense[rows, feature])) <= _MOST_VALUES


def _cuts(table: Table, feature: int, rows: np.ndarray) -> np.ndarray:
    if table.schema.level_counts[feature]:
        return np.empty(0)
    values = table.dense[rows, feature].astype(np.float64)
    values = np.sort(values[~np.isnan(values)])
    distinct = np.unique(values)
    if len(distinct) <= _MOST_VALUES:
        return distinct[:-1]
    return np.unique(values[np.arange(1, _QUANTILES) * len(values) // _QUANTILES])


def _key_finder(schema: Schema, cuts: dict[int, np.ndarray], groups: list[list[int]]) -> Callable[[Table], np.ndarray]:
    """Its result is float64[rows, groups]."""
    keys = Keys(schema, cuts)
    place_values = keys.place_values(groups).T
    return lambda table: (keys.digits(table.dense).T @ place_values).astype(np.float64)


class GroupStatistics(Step):
    groups: list[list[int]]  # of dense features
    cuts: dict[int, np.ndarray]  # for each of those features: a number's edges, and none for a category
    statistics: CategoryStatistics  # of a table with each group's key as a column

    @classmethod
    def of_large_categories(cls, sample: Sample, context: FitContext) -> Derived:
        """In place of the large categories themselves, for learners that cannot bear thousands of levels."""
        schema, outputs = sample.table.schema, sample.class_count if sample.class_count > 2 else 1
        sources = choose_sources(schema, len(sample), outputs, with_pairs=True)[: _MOST_ADDED_MEANS // outputs + 1]
        groups = [[feature for feature in source if feature >= 0] for source in sources.tolist()]
        retired = np.intersect1d(large_categories(schema, len(sample)), sources[:, 0]).astype(np.int64)
        cuts = {feature: np.empty(0) for group in groups for feature in group}
        return cls._learn(sample, groups, cuts, schema.dense_columns[retired], context)

    @classmethod
    def of_combinations(cls, sample: Sample, screen: Screen, context: FitContext) -> Derived:
        """Pairs of columns that the screen finds, each grown by further columns for as long as that helps.

        A pair has two columns of levels or few values, and many cells. Trees find any other by themselves, and better.
        """
        table, features = sample.table, screen.features[:_MOST_COLUMNS].tolist()
        some = screen.rows[:5000]
        cuts = {feature: _cuts(table, feature, some) for feature in features}
        keys = Keys(table.schema, cuts)
        digits = keys.digits(table.take(screen.rows).dense)

        def cells_of(group: Proposal) -> np.ndarray:
            terms = (value * own for value, own in zip(keys.place_values([group])[0], digits, strict=True) if value)
            hashes = functools.reduce(np.add, terms).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            return (hashes >> np.uint64(64 - _CELL_BITS)).astype(np.int32)

        def extensions(group: Proposal) -> Iterator[Proposal]:
            larger = (tuple(sorted([*group, feature])) for feature in features if feature not in group)
            return (found for found in larger if len(found) <= _LARGEST_GROUP and keys.count(found) < _MOST_KEYS)

        most = min(_MOST_ADDED, _MOST_ADDED_MEANS // sample.class_count)
        discrete = [feature for feature in sorted(features) if _is_discrete(table, feature, some)]
        pairs = [pair for pair in itertools.combinations(discrete, 2) if keys.count(pair) >= _FEWEST_CELLS]
        shape = len(screen.rows), 1 << _CELL_BITS
        groups = [list(group) for group in screen.choose(pairs, cells_of, shape, most, context, extensions)]
        cuts = {feature: cuts[feature] for group in groups for feature in group}
        return cls._learn(sample, groups, cuts, np.arange(0), context)

    @classmethod
    def _learn(
        cls,
        sample: Sample,
        groups: list[list[int]],
        cuts: dict[int, np.ndarray],
        retired: np.ndarray,
        context: FitContext,
    ) -> Derived:
        if not groups:
            return None
        table, count = sample.table, len(groups)
        key_schema = Schema(None, np.full(count, Kind.NUMBER, np.int8), {}, {}, False)
        keys = Table(key_schema, _key_finder(table.schema, cuts, groups)(table), None)
        alone = np.column_stack([np.arange(count), np.full(count, -1)])
        statistics, out_of_fold = CategoryStatistics.learn(sample.with_table(keys), alone, context)
        step = cls(table.schema, retired, groups, cuts, statistics)
        return step, step.widened(table, out_of_fold.dense[:, count:])

    @functools.cached_property
    def level_counts(self) -> list[int]:
        return [0] * (self.statistics.wider_schema.width - len(self.groups))

    @functools.cached_property
    def _find_keys(self) -> Callable[[Table], np.ndarray]:
        return _key_finder(self.schema, self.cuts, self.groups)

    def _columns(self, table: Table, threads: int) -> np.ndarray:
        keys = Table(self.statistics.schema, self._find_keys(table), None)
        return self.statistics.apply(keys, threads).dense[:, len(self.groups) :]

    def _validate(self) -> None:
        require(isinstance(self.statistics, CategoryStatistics), "group statistics")
        require(self.statistics.schema.kinds.tolist() == [Kind.NUMBER] * len(self.groups), "group statistics")
        require(all(group and set(group) <= set(self.cuts) for group in self.groups), "group statistics")
        for feature, cuts in self.cuts.items():
            require(type(feature) is int and 0 <= feature < len(self.schema.dense_columns), "group statistics")
            require_array(cuts, np.float64, (None,), "group statistics")
