"""Exact searches, one for each shape of table. All measure in float64 from differences, which are then scaled."""

import math
from typing import Any, Literal

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.compute.threads import parallel_blocks, parallel_map
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, pack
from fenlei.neighbors import tree_loops
from fenlei.neighbors.nearest import NO_ROW
from fenlei.neighbors.sparse_loops import search_sparse
from fenlei.neighbors.tile_loops import round_points, search_tiles
from fenlei.neighbors.tree_loops import LEAF, STACK
from fenlei.table.typed import csr_parts, read_only

type Algorithm = Literal["auto", "brute", "kd_tree"]
type Found = tuple[np.ndarray, ...]  # as `nearest.py` describes, like Voters
type Voters = tuple[np.ndarray, ...]

_CHUNK_CELLS = 1 << 15  # of panels, to stay in the L2 cache while a block of queries passes
_BLOCK_WORK = 1 << 31  # cells compared between two checkpoints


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
        found = (
            np.full((count, k), np.inf),
            np.full((count, k), NO_ROW),
            np.zeros((count, class_count + 1)),
            np.full(count, -1) if groups is None else groups,
        )

        def part(start: int, stop: int) -> None:
            context.checkpoint()
            some = queries if stop - start == count else queries[start:stop]
            self._search(some, tuple(array[start:stop] for array in found), voters)

        block = min(self.block, max(-(-count // (context.threads * TILE_ROWS)), 4) * TILE_ROWS)
        parallel_blocks(part, count, block, context.threads)
        if self.root not in (1, math.inf):
            found[0][:] **= 1 / self.root
        return found


class TileIndex(Index):
    root = 2

    def __init__(self, points: np.ndarray, scales: np.ndarray, threads: int) -> None:
        self._points, self._scales = read_only(points), scales
        self._centre = np.median(points[:: len(points) // 32 + 1], axis=0)
        codes, sizes = self._rounded(self._points, threads)
        self._panels, self._sizes = pack(codes, threads=threads), pack(sizes[: len(points)])
        self._chunk = min(_CHUNK_CELLS // (codes.shape[1] * TILE_WIDTH + 1) + 1, 32)
        # In a table sorted by some column, each row would otherwise be nearer than the last, and all be measured.
        starts = np.arange(0, len(self._panels), self._chunk)
        self._chunk_starts = starts[np.argsort(np.arange(len(starts)) * 0.6180339887498949 % 1)]
        self.block = min(max(_BLOCK_WORK // (points.size + 1) // TILE_ROWS, 16), 40) * TILE_ROWS

    def _rounded(self, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        count, width = points.shape
        codes, sizes = np.zeros((count, width + width % 2), np.int16), np.zeros((count + TILE_ROWS, 2), np.float32)
        parallel_blocks(
            lambda a, b: round_points(points[a:b], self._centre, self._scales, codes[a:b], sizes[a:b]),
            count,
            (1 << 18) // (width + 1) + 1,
            threads,
        )
        return codes.view(np.int32), sizes

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        queries = read_only(queries)
        limits = np.full(len(queries) + TILE_ROWS, np.inf, np.float32)
        limits[len(queries) :] = -np.inf
        fixed = self._points, self._scales, self._panels, self._sizes, self._chunk_starts, self._chunk
        search_tiles(*fixed, queries, *self._rounded(queries, 1), limits, np.empty(TILE_ROWS, np.int64), found, voters)


class TreeIndex(Index):
    block = 1024

    def __init__(self, points: np.ndarray, scales: np.ndarray, p: float, threads: int) -> None:
        points = read_only(points)
        self.root, self._p, self._scales, self._order = p, p, scales, np.arange(len(points))
        leaves = -(-len(points) // LEAF)
        shared, nodes = (points, scales, self._order, np.empty(len(points))), [(0, leaves)]
        while len(nodes) < threads and leaves > 256 * len(nodes):
            parallel_map(lambda node: tree_loops.split_node(*shared, *node), nodes, threads)
            nodes = [half for low, high in nodes for half in ((low, (low + high) // 2), ((low + high) // 2, high))]
        parallel_map(
            lambda node: tree_loops.split_subtree(*shared, *node, np.empty((STACK, 2), np.int64)), nodes, threads
        )
        self._panels = pack(points, self._order, LEAF, threads)
        self._boxes = np.empty((leaves, points.shape[1], 4))
        tree_loops.measure_boxes(self._panels, np.empty((2 * leaves, 2), np.int64), self._boxes)

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        fixed = self._panels, self._order, self._boxes, self._scales, self._p
        tree_loops.search_tree(*fixed, read_only(queries), np.empty((STACK, 3)), np.empty(LEAF), found, voters)


class ScanIndex(Index):
    """Any Minkowski distance or, given `caps`, Gower's."""

    block = 96

    def __init__(self, points: np.ndarray, scales: np.ndarray, p: float, caps: np.ndarray | None = None) -> None:
        self.root, self._order = p, np.random.default_rng(0).permutation(len(points))  # for the reason in TileIndex
        self._fixed = pack(read_only(points), self._order, LEAF), self._order, scales, p if caps is None else caps
        self._loop = tree_loops.search_leaves if caps is None else tree_loops.search_gower

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        self._loop(*self._fixed, read_only(queries), np.empty(LEAF), found, voters)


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
        search_sparse(*self._fixed, csr_parts(queries, np.float64), np.zeros(self._count), found, voters)


def build_index(points: Any, scales: np.ndarray, p: float, algorithm: Algorithm, threads: int) -> Index:
    """For the distance (Σ |(x − q) · scale|ᵖ)^(1/p). A tree wins when there are enough rows to split each column."""
    if scipy.sparse.issparse(points):
        return SparseIndex(points, scales, p)
    count, width = points.shape
    has_tiles = p == 2 and 0 < width < 1 << 20
    if algorithm == "kd_tree" or (
        algorithm == "auto" and math.log2(count) > (width + 7 if has_tiles else width / 2 + 6)
    ):
        return TreeIndex(points, scales, p, threads)
    return TileIndex(points, scales, threads) if has_tiles else ScanIndex(points, scales, p)
