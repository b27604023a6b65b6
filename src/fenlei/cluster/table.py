"""The typed view of a table in shards."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fenlei.cluster.connection import Client, results
from fenlei.cluster.shards import Shards
from fenlei.table.encoding import encode
from fenlei.table.schema import Schema
from fenlei.table.stacking import stacked
from fenlei.table.typed import Table

type Step = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """How a worker makes something of a shard's source. It can always do so again, so no loss of a worker is final."""

    steps: tuple[Step, ...]

    def __call__(self, source: Any) -> Any:
        return functools.reduce(lambda made, step: step(made), self.steps, source)

    def then(self, step: Step) -> Recipe:
        return Recipe((*self.steps, step))


def _take(kept: np.ndarray, table: Table) -> Table:
    return table if kept.all() else table.take(np.flatnonzero(kept))


@dataclasses.dataclass(frozen=True, eq=False)
class ShardedTable:
    """Answers what a Table does without its cells. Shard s is `recipes[s](sources[s])`, a Table of `sizes[s]` rows."""

    schema: Schema
    client: Client
    sources: list[Any]
    recipes: list[Recipe]
    sizes: list[int]

    @classmethod
    def of(cls, schema: Schema, shards: Shards) -> ShardedTable:
        recipe = Recipe((shards.reader, functools.partial(encode, schema)))
        return cls(schema, shards.client, shards.sources, [recipe] * len(shards.sizes), shards.sizes)

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def dense_count(self) -> int:
        return len(self.schema.dense_columns)

    @property
    def feature_count(self) -> int:
        return len(self.schema.feature_columns)

    def by_shard(self, by_row: np.ndarray) -> list[np.ndarray]:
        return np.split(by_row, np.cumsum(self.sizes[:-1], dtype=np.int64))

    def then(self, steps: Iterable[Step], schema: Schema) -> ShardedTable:
        """Each shard after a step of its own, which keeps its rows."""
        recipes = [recipe.then(step) for recipe, step in zip(self.recipes, steps, strict=True)]
        return dataclasses.replace(self, schema=schema, recipes=recipes)

    def take(self, rows: np.ndarray) -> ShardedTable:
        """`rows` must rise."""
        is_kept = np.zeros(len(self), bool)
        is_kept[rows] = True
        kept = {at: own for at, own in enumerate(self.by_shard(is_kept)) if own.any()}
        recipes = [self.recipes[at].then(functools.partial(_take, own)) for at, own in kept.items()]
        sizes = [int(own.sum()) for own in kept.values()]
        return ShardedTable(self.schema, self.client, [self.sources[at] for at in kept], recipes, sizes)

    def narrowed(self, schema: Schema) -> ShardedTable:
        return self.then([functools.partial(Table.narrowed, schema=schema)] * len(self.sizes), schema)

    def gather(self, rows: np.ndarray) -> Table:
        """Some rows, in any order, here."""
        distinct, places = np.unique_inverse(rows)
        chosen = self.take(distinct)
        tasks = self.client.map(Recipe.__call__, chosen.recipes, chosen.sources, pure=False)
        return stacked(results(self.client, tasks), self.schema).take(places)
