"""What every exact search shares. Dense points may be float32 or float64."""

import math
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_ROWS
from fenlei.neighbors.nearest import nothing_found, take_roots
from fenlei.table.typed import read_only

type Found = tuple[np.ndarray, ...]  # as `nearest.py` describes, like Voters
type Voters = tuple[np.ndarray, ...]

_NO_GROUPS = np.empty(0, np.int64)


def as_doubles(queries: np.ndarray) -> np.ndarray:
    return read_only(queries.astype(np.float64, copy=False))


class Index:
    root: float = 1  # to take of what the search finds
    block = 256

    def _search(self, queries: Any, found: Found, voters: Voters) -> None:
        raise NotImplementedError

    def nearest(
        self, queries: Any, k: int, voters: Voters, class_count: int, context: FitContext, groups: Any = None
    ) -> Found:
        """`groups` is the queries' own, to keep each from finding itself."""
        count = queries.shape[0]
        found = nothing_found(_NO_GROUPS if groups is None else groups, count, k, class_count)

        def part(start: int, stop: int) -> None:
            context.checkpoint()
            self._search(queries[start:stop], tuple(array[start:stop] for array in found), voters)

        if count == 1:
            self._search(queries, found, voters)
        else:
            blocks = -(-count // (self.block * context.threads)) * context.threads
            block = max(-(-count // (blocks * TILE_ROWS)), 4) * TILE_ROWS
            parallel_blocks(part, count, block, context.threads)
        if self.root not in (1, math.inf):
            take_roots(found[0], float(self.root))
        return found
