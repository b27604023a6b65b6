"""Samples whose table is in shards on a cluster. Labels and weights stay here; a worker gets those of its shards."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.cluster.connection import Future, results
from fenlei.cluster.residents import Residents
from fenlei.cluster.table import Recipe, ShardedTable
from fenlei.table.stacking import stacked
from fenlei.table.typed import Table


def sharded_table(sample: Sample) -> ShardedTable | None:
    table: object = sample.table
    return table if isinstance(table, ShardedTable) else None


@dataclasses.dataclass(frozen=True)
class _RowNumbers:
    """Stands for `np.arange(count)`, in no memory."""

    count: int

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        return positions

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.arange(self.count, dtype=dtype)


def lean_sample(table: Any, y: np.ndarray, classes: np.ndarray | None) -> Sample:
    """An unweighted sample that holds nothing for a row but its label."""
    ones = np.broadcast_to(1.0, len(y))
    rows: Any = _RowNumbers(len(y))
    labels = y if classes is None else y.astype(np.min_scalar_type(-len(classes)))
    return Sample(table, labels, ones, ones, rows, classes)


@dataclasses.dataclass(frozen=True, eq=False)
class _Labelled:
    """The step from a shard's table to its sample, whose `rows` are positions in the whole sample."""

    first_row: int
    y: np.ndarray
    weights: np.ndarray  # one value if all are alike
    repeats: np.ndarray
    classes: np.ndarray | None

    def __call__(self, table: Table) -> Sample:
        weights, repeats = (np.broadcast_to(part, len(table)).copy() for part in (self.weights, self.repeats))
        y = self.y.astype(np.float64 if self.classes is None else np.int32)
        return Sample(table, y, weights, repeats, self.first_row + np.arange(len(table)), self.classes)


def _shard_samples(sample: Sample) -> tuple[list[Any], list[Recipe], list[int]]:
    """The sources, the recipes for their samples, and their sizes. A table that is here makes one shard."""
    table = sharded_table(sample)
    sources, recipes, sizes = (
        (table.sources, table.recipes, table.sizes) if table else ([sample.table], [Recipe(())], [len(sample)])
    )
    labelled, start = [], 0
    for recipe, size in zip(recipes, sizes, strict=True):
        own = slice(start, start + size)
        weights, repeats = (
            part[own] if np.ptp(part[own]) else part[own][:1] for part in (sample.weights, sample.repeats)
        )
        labelled.append(recipe.then(_Labelled(start, sample.y[own], weights, repeats, sample.classes)))
        start += size
    return sources, labelled, sizes


def client_of(sample: Sample) -> Any:
    return sample.table.client  # type: ignore[attr-defined]


def map_shards(
    sample: Sample, context: FitContext, function: Callable[..., Any], *by_shard: Sequence[Any]
) -> list[Any]:
    """`function(a shard's sample, *its arguments)` on each shard."""
    sources, recipes, _ = _shard_samples(sample)
    client = client_of(sample)
    tasks = client.map(
        lambda recipe, source, *rest: function(recipe(source), *rest), recipes, sources, *by_shard, pure=False
    )
    return results(client, tasks, context.checkpoint)


def settle(context: FitContext, *parts: tuple[Sample, Callable[[Sample], Any]]) -> Residents:
    """For each (sample, build), keep `build(a shard's sample)` on the workers. The first sample must be in shards."""
    sources, recipes, sizes = [], [], []
    for sample, build in parts:
        own_sources, own_recipes, own_sizes = _shard_samples(sample)
        sources += own_sources
        recipes += [recipe.then(build) for recipe in own_recipes]
        sizes += own_sizes
    return Residents(client_of(parts[0][0]), sources, recipes, sizes, context.checkpoint)


def collect(sample: Sample) -> Future:
    """The whole of a sample in shards, on one worker."""
    sources, recipes, _ = _shard_samples(sample)
    client = client_of(sample)
    parts = client.map(Recipe.__call__, recipes, sources, pure=False)
    return client.submit(_joined, np.asarray(sample.rows), *parts, pure=False)


def _joined(rows: np.ndarray, *parts: Sample) -> Sample:
    by_row = (np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "weights", "repeats"))
    y, weights, repeats = by_row
    table = stacked([part.table for part in parts], parts[0].table.schema)
    return Sample(table, y, weights, repeats, rows, parts[0].classes)
