"""A forest on a table in shards. A tree needs its rows in one place, so each is grown on a random part of them.

The parts are dealt across all shards, so a table whose files are sorted, by class or by date, does no harm.
"""

from collections.abc import Callable

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.sharded import client_of, collect
from fenlei.base.splits import SplitPlan
from fenlei.cluster.connection import live_workers, results
from fenlei.trees.layout import Trees

MOST_PART_CELLS, FEWEST_PART_ROWS = 1 << 24, 1 << 16


def grow_on_workers(
    grow: Callable[[Sample, list[int]], Trees], sample: Sample, seeds: list[int], context: FitContext
) -> list[Trees]:
    """`grow(a part, some seeds)` for all seeds, in their order. A table that fits in one part is used whole."""
    client, rows = client_of(sample), max(MOST_PART_CELLS // max(sample.table.dense_count, 1), FEWEST_PART_ROWS)
    count = -(-len(sample) // rows)
    parts = SplitPlan().parts(sample, count, seeds[0])[0]
    is_rare = (np.bincount(sample.y) < count)[sample.y]  # too few to go round, so each part has them all
    batches = -(-2 * sum(live_workers(client).values()) // count)
    tasks = []
    for part, own in enumerate(np.array_split(seeds, min(count, len(seeds)))):
        own_rows = collect(sample.take(np.flatnonzero((parts == part) | is_rare)))
        for batch in np.array_split(own, min(batches, len(own))):
            tasks.append(client.submit(grow, own_rows, batch.tolist(), pure=False))
    del own_rows  # a part is freed once no task needs it
    return results(client, tasks, context.checkpoint)
