"""Choosing an exact search for a table's shape. All measure in float64 from differences, which are then scaled."""

import math
from typing import Any, Literal

import numpy as np
import scipy.sparse

from fenlei.compute.tiles import pack
from fenlei.neighbors import tree_loops
from fenlei.neighbors.index import Found, Index, Voters, as_doubles
from fenlei.neighbors.nearest import ranking_width
from fenlei.neighbors.sparse_loops import search_sparse
from fenlei.neighbors.tile_index import TileIndex
from fenlei.neighbors.tree_index import TreeIndex
from fenlei.neighbors.tree_loops import LEAF
from fenlei.table.typed import csr_parts, read_only

type Algorithm = Literal["auto", "brute", "kd_tree"]

_COLUMNS_PER_MEETING = 100  # that tiles compare while a sparse search handles one pair of stored cells
_MOST_CELLS_MADE_DENSE = 1 << 26


class ScanIndex(Index):
    """Any Minkowski distance or, given `caps`, Gower's."""

    block = 96

    def __init__(self, points: np.ndarray, scales: np.ndarray, p: float, caps: np.ndarray | None = None) -> None:
        order = np.random.default_rng(0).permutation(len(points))  # or each row could be nearer than the last
        self.root = p
        self._fixed = pack(read_only(points), order, LEAF), order, scales, p if caps is None else caps
        self._loop = tree_loops.search_leaves if caps is None else tree_loops.search_gower

    def _search(self, queries: np.ndarray, found: Found, voters: Voters) -> None:
        self._loop(*self._fixed, as_doubles(queries), np.empty(LEAF), found, voters)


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
