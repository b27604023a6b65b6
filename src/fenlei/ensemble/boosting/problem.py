"""Preparing a sample for boosting: its statistics, bins and targets, with any held-out rows after its own."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.booster import Booster, Recipe, Targets
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.statistics import CategoryStatistics
from fenlei.table.bins import learn_binning
from fenlei.table.typed import Table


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
        statistics, table = None, sample.table
        if len(self.sources):
            statistics, table = CategoryStatistics.learn(sample, self.sources, context)
        y, weights, repeats = sample.y, sample.weights, sample.repeats
        if held is not None:
            table = _stacked(table, statistics.apply(held.table, context.threads) if statistics else held.table)
            y, weights, repeats = map(np.concatenate, ((y, held.y), (weights, held.weights), (repeats, held.repeats)))

        def slots() -> Slots:
            binning = learn_binning(table, sample.repeats, self.most_bins, context.threads, self.recipe.fewest_rows)
            # A dense feature with one value may still be missing at times.
            usable = (binning.bin_counts > 2) | (np.arange(table.feature_count) < table.dense_count)
            usable[table.dense_count :] |= _has_missing_entries(table)
            usable[self.sources[self.sources[:, 1] < 0, 0]] = False
            return Slots.of(table, binning, usable, context.threads)

        key = "boosting slots", self.most_bins, self.recipe.fewest_rows
        shared = sample.view(key, slots) if table is sample.table else slots()
        scores = self.baseline[:, None]
        if self.add_scores_so_far:
            by_row = np.tile(self.baseline, (len(table), 1))
            self.add_scores_so_far(table, by_row)
            scores = by_row.T
        directions = np.pad(self.directions, (0, table.schema.width - len(self.directions)))[
            table.schema.feature_columns
        ]
        targets = Targets(y, weights, repeats, len(sample))
        return Booster(
            shared, directions, targets, scores, self.loss, self.recipe, context, self.rounds_so_far
        ), statistics


def _stacked(top: Table, bottom: Table) -> Table:
    sparse = None if top.sparse is None else scipy.sparse.vstack([top.sparse, bottom.sparse], format="csr")
    return Table(top.schema, np.concatenate([top.dense, bottom.dense]), sparse)


def _has_missing_entries(table: Table) -> np.ndarray:
    if table.sparse is None:
        return np.empty(0, bool)
    return np.bincount(table.sparse.indices[np.isnan(table.sparse.data)], minlength=table.sparse.shape[1]) > 0
