"""Preparing a sample for boosting: its statistics, bins and targets, with any held-out rows after its own."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.sharded import settle, sharded_table
from fenlei.ensemble.boosting.booster import Booster, LocalBooster
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.statistics import CategoryStatistics
from fenlei.ensemble.boosting.targets import Recipe, Run, Targets
from fenlei.table.bins import Binning, learn_binning
from fenlei.table.stacking import stacked
from fenlei.table.typed import Table
lazy from fenlei.ensemble.boosting.sharded import BoostedShard, ShardedBooster

_MOST_BINS_HELD_TWICE = 1 << 28  # on a cluster


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """All that a fit decides before it knows which rows it will hold out."""

    loss: Loss
    recipe: Recipe
    most_bins: int
    sources: np.ndarray  # of the category statistics
    directions: np.ndarray  # by column
    baseline: np.ndarray
    rounds_so_far: int = 0
    add_scores_so_far: Callable[[Table, np.ndarray], None] | None = None

    def start(
        self, sample: Sample, held: Sample | None, context: FitContext
    ) -> tuple[Booster, CategoryStatistics | None]:
        statistics = None
        if len(self.sources):
            statistics, widened = CategoryStatistics.learn(sample, self.sources, context)
            sample = sample.with_table(widened)
        schema = sample.table.schema
        directions = np.pad(self.directions, (0, schema.width - len(self.directions)))[schema.feature_columns]
        run = Run.of(sample, held, self.loss, self.recipe, self.baseline, directions, self.rounds_so_far, context.seed)
        if sharded_table(sample):
            return self._start_on_shards(sample, held, statistics, run, context), statistics

        table = sample.table
        if held is not None:
            table = stacked(
                [table, statistics.apply(held.table, context.threads) if statistics else held.table], schema
            )

        def slots() -> Slots:
            return self._slots(table, self._binning(table, sample, context), context.threads)

        shared = slots() if held else sample.view(("boosting slots", self.most_bins, self.recipe.fewest_rows), slots)
        return LocalBooster(shared, run, Targets.of(sample, held), self._scores(table), context), statistics

    def _start_on_shards(
        self, sample: Sample, held: Sample | None, statistics: CategoryStatistics | None, run: Run, context: FitContext
    ) -> Booster:
        if self.loss.needs_line_search:
            raise ValueError("on a cluster the loss must be squared or Poisson: the others sort all rows' residuals")
        binning = self._binning(sample.table, sample, context)

        is_large = len(sample) * sample.table.dense_count > _MOST_BINS_HELD_TWICE

        def build(is_held: bool, shard: Sample) -> BoostedShard:
            table = statistics.apply(shard.table, 1) if statistics and is_held else shard.table
            targets = Targets(shard.y, shard.weights, shard.repeats, 0 if is_held else len(shard))
            return BoostedShard(
                self._slots(table, binning, 1), run, targets, self._scores(table), shard.rows[0], is_large
            )

        parts = [(part, functools.partial(build, part is held)) for part in (sample, held) if part]
        one_row = sample.table.gather(np.arange(1))  # type: ignore[attr-defined]
        return ShardedBooster(self._slots(one_row, binning, 1), run, settle(context, *parts), context)

    def _binning(self, table: Table, sample: Sample, context: FitContext) -> Binning:
        return learn_binning(table, sample.repeats, self.most_bins, context.threads, self.recipe.fewest_rows)

    def _slots(self, table: Table, binning: Binning, threads: int) -> Slots:
        # A dense feature with one value may still be missing at times.
        usable = (binning.bin_counts > 2) | (np.arange(table.feature_count) < table.dense_count)
        usable[table.dense_count :] |= _has_missing_entries(table)
        usable[self.sources[self.sources[:, 1] < 0, 0]] = False
        return Slots.of(table, binning, usable, threads)

    def _scores(self, table: Table) -> np.ndarray:
        if not self.add_scores_so_far:
            return self.baseline[:, None]
        by_row = np.tile(self.baseline, (len(table), 1))
        self.add_scores_so_far(table, by_row)
        return by_row.T


def _has_missing_entries(table: Table) -> np.ndarray:
    if table.sparse is None:
        return np.empty(0, bool)
    return np.bincount(table.sparse.indices[np.isnan(table.sparse.data)], minlength=table.sparse.shape[1]) > 0
