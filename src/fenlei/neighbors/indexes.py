"""Exact searches, one for each shape of table. All measure in float64 from differences, which are then scaled.

Dense points may be float32 or float64.
"""

import itertools
import math
from typing import Any, Literal

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks, parallel_map
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, pack
from fenlei.compute.vectors import aligned_zeros
from fenlei.neighbors import tree_loops
from fenlei.neighbors.nearest import nothing_found, ranking_width, take_roots
from fenlei.neighbors.shadows import AXES, cast_shadows, principal_axes
from fenlei.neighbors.sparse_loops import search_sparse
from fenlei.neighbors.tile_loops import MOST_CHUNK_ROWS, Tiles, round_points, search_tiles
from fenlei.neighbors.tree_loops import FAN, LEAF, STACK, middle_of
from fenlei.table.typed import csr_parts, read_only

type Algorithm = Literal["auto", "brute", "kd_tree"]
type Found = tuple[np.ndarray, ...]  # as `nearest.py` describes, like Voters
type Voters = tuple[np.ndarray, ...]

_CHUNK_CELLS = 1 << 16  # about, to stay in the L2 cache while a block of queries passes
_SORTED_CHUNK_CELLS = 1 << 13  # a smaller chunk has a tighter box, but there are more boxes to test
_FEWEST_SORTED_ROWS = 4096
_CENTRED_ROWS, _CENTRED_CELLS = 32, 1 << 15  # from which the middle of the points is judged
_BLOCK_WORK = 1 << 31  # cells compared between two checkpoints
_COLUMNS_PER_MEETING = 100  # that tiles compare while a sparse search handles one pair of stored cells
_MOST_CELLS_MADE_DENSE = 1 << 26
_NO_GROUPS = np.empty(0, np.int64)


def _as_doubles(queries: np.ndarray) -> np.ndarray:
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


def _split(points: np.ndarray, scales: np.ndarray, most: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The points' order in a k-d tree that ends at runs of `most` leaves, and its cuts."""
    order, leaves = np.arange(len(points)), -(-len(points) // LEAF)
    cuts, runs = np.zeros((leaves, 2)), [(0, leaves)]
    shared = read_only(points), scales, order, np.empty(len(points)), cuts
    while large := [(low, high) for low, high in runs if high - low > max(leaves // (3 * threads), 256)]:
        parallel_map(lambda run: tree_loops.split_node(*shared, *run), large, threads)
        halves = [half for run in large for half in itertools.pairwise((run[0], middle_of(*run), run[1]))]
        runs = halves + [run for run in runs if run not in large]
    parallel_map(
        lambda run: tree_loops.split_subtree(*shared, *run, most, np.empty((STACK, 2), np.int64)), runs, threads
    )
    return order, cuts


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
    order, cuts = _split(shadows, np.ones(AXES), chunk_rows // LEAF, threads)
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
        search_tiles(
            self._tiles, read_only(queries) if queries.dtype == self._dtype else _as_doubles(queries), found, voters
        )


class TreeIndex(Index):
    block = 1024

    def __init__(self, points: np.ndarray, scales: np.ndarray, p: float, threads: int) -> None:
        points, self.root = read_only(points), p
        order, self._cuts = _split(points, scales, 1, threads)
        panels = pack(points, order, LEAF, threads)
        self._fixed = panels, order, *_boxes_around(panels), scales, p
        self._has_scales = bool(np.isfinite(scales).all() and scales.all())

    def nearest(
        self, queries: Any, k: int, voters: Voters, class_count: int, context: FitContext, groups: Any = None
    ) -> Found:
        """Many queries are taken in the order of their leaves, so that each finds the cache as it needs it."""
        if len(queries) <= self.block:
            return super().nearest(queries, k, voters, class_count, context, groups)
        leaves, places = np.zeros((2, len(queries)), np.int64)
        tree_loops.find_leaves(self._cuts, read_only(queries), leaves)
        order = np.argsort(leaves)
        places[order] = np.arange(len(order))
        groups = None if groups is None else groups[order]
        found = super().nearest(queries.take(order, axis=0), k, voters, class_count, context, groups)
        return tuple(part.take(places, axis=0) for part in found)

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        # A missing child is skipped only for being infinitely far, which a NaN would hide.
        if not (self._has_scales and np.isfinite(queries).all()):
            raise ValueError("some distances overflow: rescale the columns")
        scratch = np.empty((STACK, FAN)), np.empty(LEAF)
        tree_loops.search_tree(*self._fixed, _as_doubles(queries), *scratch, found, voters)


def _boxes_around(panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes' boxes, level by level from the root, and where each level starts. A missing child's box is empty."""
    levels: list[np.ndarray] = []
    lows = highs = panels
    while not levels or len(lows) > 1:
        nodes, width = -(-len(lows) // FAN), panels.shape[1]
        ends = np.full((nodes * FAN, width, 2), [np.inf, -np.inf])
        tree_loops.measure_ends(lows, highs, ends)
        levels.insert(0, ends.reshape(nodes, FAN, width, 2).transpose(0, 2, 3, 1))
        lows, highs = levels[0][:, :, 0].copy(), levels[0][:, :, 1].copy()
    return np.ascontiguousarray(np.concatenate(levels)), np.cumsum([0, *map(len, levels[:-1])])


class ScanIndex(Index):
    """Any Minkowski distance or, given `caps`, Gower's."""

    block = 96

    def __init__(self, points: np.ndarray, scales: np.ndarray, p: float, caps: np.ndarray | None = None) -> None:
        self.root, self._order = p, np.random.default_rng(0).permutation(len(points))  # for the reason in TileIndex
        self._fixed = pack(read_only(points), self._order, LEAF), self._order, scales, p if caps is None else caps
        self._loop = tree_loops.search_leaves if caps is None else tree_loops.search_gower

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        self._loop(*self._fixed, _as_doubles(queries), np.empty(LEAF), found, voters)


class SparseIndex(Index):
    def __init__(self, points: scipy.sparse.csr_array, scales: np.ndarray, p: float) -> None:
        postings = points.tocsc().astype(np.float64, copy=False)
        postings.data *= np.repeat(scales, np.diff(postings.indptr))
        norms = np.zeros(points.shape[0])
        if math.isfinite(p):
            norms += np.bincount(postings.indices, np.abs(postings.data) ** p, len(norms))
        self.root, self._count = p, len(norms)
        self._fixed = csr_parts(points, np.float64), csr_parts(postings, np.float64), norms, scales, p

    def _search(self, queries: scipy.sparse.csr_array, found: Found, voters: Voters) -> None:
        ranking = np.empty(ranking_width(found[0].shape[1]))
        search_sparse(*self._fixed, csr_parts(queries, np.float64), np.zeros(self._count), ranking, found, voters)


def _is_quicker_dense(points: scipy.sparse.csr_array) -> bool:
    """As when numbers stand beside one large category. Two rows meet in a column as often as its share squared."""
    count, width = points.shape
    shares = np.bincount(points.indices) / count
    return count * width <= _MOST_CELLS_MADE_DENSE and width < _COLUMNS_PER_MEETING * (1 + np.square(shares).sum())


def build_index(points: Any, scales: np.ndarray, p: float, algorithm: Algorithm, threads: int) -> Index:
    """For the distance (Σ |(x − q) · scale|ᵖ)^(1/p). A tree wins when there are enough rows to split each column."""
    count, width = points.shape
    has_tiles = p == 2 and 0 < width < 1 << 20
    if scipy.sparse.issparse(points):
        is_full = has_tiles and _is_quicker_dense(points)
        if is_full and (index := TileIndex(points.toarray(), scales, threads)).holds_every_point:
            return index
        return SparseIndex(points, scales, p)
    widest_tree = math.log2(count) / 2 + 2 if has_tiles else math.log2(count) - 2
    if algorithm == "kd_tree" or (algorithm == "auto" and width < widest_tree):
        return TreeIndex(points, scales, p, threads)
    if has_tiles and (index := TileIndex(points, scales, threads)).holds_every_point:
        return index
    return ScanIndex(points, scales, p)
