"""Laying points out for the search of `tile_loops.py`."""

from typing import Any

import numpy as np

from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, pack
from fenlei.compute.vectors import aligned_zeros
from fenlei.neighbors.index import Found, Index, Voters, as_doubles
from fenlei.neighbors.shadows import AXES, cast_shadows, principal_axes
from fenlei.neighbors.tile_loops import MOST_CHUNK_ROWS, Tiles, round_points, search_tiles
from fenlei.neighbors.tree_index import sort_into_leaves
from fenlei.neighbors.tree_loops import LEAF
from fenlei.table.typed import read_only

_CHUNK_CELLS = 1 << 16  # about, to stay in the L2 cache while a block of queries passes
_SORTED_CHUNK_CELLS = 1 << 13  # a smaller chunk has a tighter box, but there are more boxes to test
_FEWEST_SORTED_ROWS = 4096
_CENTRED_ROWS, _CENTRED_CELLS = 32, 1 << 15  # from which the middle of the points is judged
_BLOCK_WORK = 1 << 31  # cells compared between two checkpoints


def _sort_into_chunks(
    points: np.ndarray, centre: np.ndarray, scales: np.ndarray, chunk_rows: int, threads: int
) -> tuple[np.ndarray, ...]:
    """(order, axes, cuts, boxes), as in Tiles. With few points there are no axes, and the boxes rule nothing out."""
    if (count := len(points)) < _FEWEST_SORTED_ROWS:
        boxes = np.zeros((-(-count // chunk_rows), 2, AXES), np.float32)
        return np.arange(count), np.empty((0, AXES)), np.zeros((1, 2)), boxes
    axes, shadows = principal_axes(points, centre, scales), np.empty((count, AXES), np.float32)
    parallel_blocks(
        lambda start, stop: cast_shadows(points[start:stop], centre, scales, axes, shadows[start:stop]),
        count,
        (1 << 17) // len(axes) + 1,
        threads,
    )
    order, cuts = sort_into_leaves(shadows, np.ones(AXES), chunk_rows // LEAF, threads)
    by_chunk = pack(read_only(shadows), order, chunk_rows)
    return order, axes, cuts, np.stack([by_chunk.min(axis=2), by_chunk.max(axis=2)], axis=1)


class TileIndex(Index):
    root = 2

    def __init__(self, points: np.ndarray, scales: np.ndarray, threads: int) -> None:
        points, (count, width) = read_only(points), points.shape
        sample = np.sort(points[:: count // min(_CENTRED_ROWS, _CENTRED_CELLS // width + 3) + 1], axis=0)
        centre = sample[len(sample) // 2].astype(np.float64)
        cells = _CHUNK_CELLS if count < _FEWEST_SORTED_ROWS else _SORTED_CHUNK_CELLS
        chunk_rows = min(2 * LEAF << (cells // (4 * LEAF * width)).bit_length(), MOST_CHUNK_ROWS)
        order, *bounds = _sort_into_chunks(points, centre, scales, chunk_rows, threads)
        panels = aligned_zeros((-(-count // TILE_WIDTH), (width + 1) // 2, TILE_WIDTH), np.int32, np.empty)
        sizes = aligned_zeros((len(panels), 2, TILE_WIDTH), np.float32)

        def fill(start: int, stop: int) -> float:
            some = read_only(points.take(order[start * TILE_WIDTH : stop * TILE_WIDTH], axis=0))
            codes, own_sizes = np.zeros((len(some), width + width % 2), np.int16), np.empty((len(some), 2), np.float32)
            error = round_points(some, centre, scales, codes, own_sizes)
            panels[start:stop], sizes[start:stop] = pack(codes.view(np.int32)), pack(own_sizes)
            return error

        error = max(parallel_blocks(fill, len(panels), (1 << 12) // width + 1, threads))
        self.holds_every_point = bool(np.isfinite(sizes).all())
        sizes[-1, 1, (count - 1) % TILE_WIDTH + 1 :] = np.inf
        # Taken in their own order, each chunk could be nearer than the last, and all their points be listed.
        chunks = np.argsort(np.arange(-(-count // chunk_rows)) * 0.6180339887498949 % 1)
        self._tiles = tuple(Tiles(points, centre, scales, order, panels, sizes, error, chunk_rows, chunks, *bounds))
        self._dtype = points.dtype
        self.block = min(max(_BLOCK_WORK // (points.size + 1) // TILE_ROWS, 16), 64) * TILE_ROWS

    def _search(self, queries: Any, found: Found, voters: Voters) -> None:
        queries = queries if isinstance(queries, np.ndarray) else queries.toarray()
        queries = read_only(queries) if queries.dtype == self._dtype else as_doubles(queries)
        search_tiles(self._tiles, queries, found, voters)
