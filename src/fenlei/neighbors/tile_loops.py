"""Exact Euclidean search by tiles of 16-bit integers, which only decide what is worth measuring in float64.

A point x, centred and scaled, is rounded to step · n with whole n, which moves it by at most error · |x|. Its score
for a query q is ½|x|² − x · q of the rounded forms, which orders points as their distance does. By the triangle
inequality, the k-th best score so far sets a limit on the score of any true neighbour. Points under the limit go on the
query's shortlist, and those still under it at the end are measured. The limit also rules out whole chunks
(`shadows.py`), and its margin is far wider than the shadows' rounding.

`codes` is int16 [points, even width], and `sizes` float32 [points, 2]: the step, and half the rounded squared norm.
`shortlists` is (scores [queries, room], points [queries, room], lengths, limits, rankings).
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fenlei.compute.jit import inline, kernel
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, paired_product_tile, picked_starts
from fenlei.compute.vectors import bits, convert, fma, lane, load, minimum, prefetch, smallest, splat, store, where
from fenlei.neighbors.nearest import clear_ranking, offer, rank, ranking_width
from fenlei.neighbors.shadows import AXES, cast_shadows, squared_gap
from fenlei.neighbors.tree_loops import LEAF, find_leaves

MOST_CHUNK_ROWS = 256  # for their scores to stay in the L1 cache

_LENGTH = 32000.0  # of each stretch of n, so that no product overflows
_MOST_STRETCHES, _SHORTEST_STRETCH = 8, 512  # in pairs of columns. With more, a wide point gets a finer step
_SHORTEST, _LONGEST = 1e-15, 1e15  # lengths whose squares float32 holds
_ROUNDING = 2e-6  # generous for float32's part in the test, relative to the squared lengths


class Tiles(NamedTuple):
    points: np.ndarray
    centre: np.ndarray
    scales: np.ndarray
    order: np.ndarray  # of the points in the panels
    panels: np.ndarray  # their codes, as int32, packed
    sizes: np.ndarray  # packed too
    error: float
    chunk_rows: int
    chunks: np.ndarray  # in the order of their visits
    axes: np.ndarray
    cuts: np.ndarray  # of the shadows' k-d tree
    boxes: np.ndarray


@inline
def _stretch(depth: int) -> int:
    return max(-(-depth // _MOST_STRETCHES), _SHORTEST_STRETCH)


@kernel(reorder=True)
def round_points(
    points: np.ndarray, centre: np.ndarray, scales: np.ndarray, codes: np.ndarray, sizes: np.ndarray
) -> float:
    """Returns the largest error. A point too long to round gets an infinite norm. As a query, it then has no limit."""
    width, error = points.shape[1], 0.0
    stretch = 2 * _stretch(codes.shape[1] // 2)
    for row in range(len(points)):
        squared = largest = 0.0
        for first in range(0, width, stretch):
            part = 0.0
            for at in range(np.uint64(first), np.uint64(min(first + stretch, width))):
                cell = (points[row, at] - centre[at]) * scales[at]
                part += cell * cell
            squared, largest = squared + part, max(largest, part)
        step = np.float32(min(max(np.sqrt(largest), _SHORTEST), _LONGEST) / _LENGTH)
        inverse = 1 / np.float64(step) if squared < _LONGEST**2 else 0.0
        whole = moved = 0.0
        for column in range(width):
            exact = (points[row, column] - centre[column]) * scales[column] * inverse
            code = np.rint(exact)
            codes[row, column] = np.int32(code)
            whole, moved = whole + code * code, moved + (exact - code) * (exact - code)
        sizes[row, 0] = step
        sizes[row, 1] = whole * step * step / 2 if inverse else np.inf
        error = max(error, float(moved * step * step) / max(squared, _SHORTEST**2)) if inverse else error
    return max(1.01 * np.sqrt(error), 1 / _LENGTH)  # any less, and the shortest points' limit would underflow


@kernel(reorder=True)
def _squared_distance(a: np.ndarray, b: np.ndarray, scales: np.ndarray) -> float:
    total = 0.0
    for at in range(len(a)):
        difference = (np.float64(a[at]) - b[at]) * scales[at]
        total += difference * difference
    return total


@inline
def _limit(score: float, half_norm: float, error: float) -> float:
    """The most that a point can score and yet be as near as one with this score."""
    length = np.sqrt(2.0 * half_norm)
    reach = np.sqrt(max(2.0 * score + 2.0 * half_norm, 0.0) * (1 + 3 * _ROUNDING) + 16 * _ROUNDING * half_norm)
    for _ in range(2):  # from the one point's rounded distance to its true one, and back for the other point
        reach += error * (2 * length + reach + 2 * _SHORTEST) * (1 + 2 * error)
    return reach * reach / 2 - half_norm + _ROUNDING * (length + reach) ** 2


@inline
def _tighten(limits: np.ndarray, query: int, score: float, sizes: np.ndarray, error: float) -> None:
    limit = _limit(score, sizes[query, 1], error)
    if limit < limits[query]:
        limits[query] = limit


@inline
def _lowest_by_lane(scores: np.ndarray) -> Any:
    lowest = load(scores, 0, TILE_WIDTH)
    for at in range(TILE_WIDTH, len(scores), TILE_WIDTH):
        lowest = minimum(load(scores, at, TILE_WIDTH), lowest)
    return lowest


@inline
def _kth_smallest(lanes: Any, k: int) -> float:
    ranks = splat(np.float32(0), TILE_WIDTH)
    for at in range(TILE_WIDTH):
        ranks = where(lanes >= lane(lanes, at), ranks + 1, ranks)
    return smallest(where(ranks >= k, lanes, np.inf))


@kernel
def _prune(
    exact: tuple[np.ndarray, ...],
    shortlists: tuple[np.ndarray, ...],
    query: int,
    most: int,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Drop what the limit has passed. If more than `most` remain, measure them, and empty the shortlist."""
    points, queries, scales = exact
    scores, listed, lengths, limits, _ = shortlists
    length = 0
    for at in range(lengths[query]):
        scores[query, length], listed[query, length] = scores[query, at], listed[query, at]
        length += scores[query, at] < limits[query]
    lengths[query] = length if length <= most else 0
    for at in range(length - lengths[query]):
        point = listed[query, at]
        offer(found, voters, query, point, _squared_distance(points[point], queries[query], scales))


@inline
def _score_tile(tiles: Tiles, panels: tuple[int, int], rounded: Any, picks: np.ndarray, block: np.ndarray) -> None:
    """block[i] = the scores of query picks[i], for the first TILE_ROWS picks, on a range of panels.

    The block's last row is scratch.
    """
    (codes, sizes), depth, own_steps = rounded, tiles.panels.shape[1], block[TILE_ROWS]
    for row in range(TILE_ROWS):
        own_steps[row] = -sizes[picks[min(row, len(picks) - 1)], 0]
    starts, stretch = picked_starts(picks, 0, len(picks), depth), _stretch(depth)
    for panel in range(panels[0], panels[1]):
        steps = load(tiles.sizes, 2 * panel * TILE_WIDTH, TILE_WIDTH)
        half_norms, done = load(tiles.sizes, (2 * panel + 1) * TILE_WIDTH, TILE_WIDTH), 0
        while done < depth:
            at, run = (panel * depth + done) * TILE_WIDTH, min(stretch, depth - done)
            sums = paired_product_tile(codes[done:], starts, 1, tiles.panels, at, TILE_WIDTH, run)
            for row in range(TILE_ROWS):
                to = row * MOST_CHUNK_ROWS + (panel - panels[0]) * TILE_WIDTH
                so_far = load(block, to, TILE_WIDTH) if done else half_norms
                store(block, to, fma(convert(sums[row], np.float32) * steps, own_steps[row], so_far))
            done += run


@kernel
def _shortlist(
    exact: tuple[np.ndarray, ...],
    scores: np.ndarray,
    rows: np.ndarray,
    query: int,
    slack: tuple[np.ndarray, float],
    shortlists: tuple[np.ndarray, ...],
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """List those of `rows` whose scores are under the query's limit, and lower it. `slack` is (sizes, error)."""
    (listed_scores, listed, lengths, limits, rankings), k, (sizes, error) = shortlists, found[0].shape[1], slack
    group = found[3][query]
    for at in range(min(len(scores), len(rows)) if group >= 0 else 0):
        scores[at] = np.inf if voters[2][np.uint64(rows[at])] == group else scores[at]
    if limits[query] == np.inf:
        _tighten(limits, query, _kth_smallest(_lowest_by_lane(scores), k), sizes, error)
    for start in range(0, len(scores), TILE_WIDTH):
        mask = bits(load(scores, start, TILE_WIDTH) < limits[query])
        while mask:
            at, length = start + trailing_zeros(mask), lengths[query]
            listed_scores[query, length], listed[query, length] = scores[at], rows[at]
            lengths[query], mask = length + 1, mask & (mask - 1)
            rank(rankings[query], scores[at])
            prefetch(exact[0], rows[at] * exact[0].shape[1])
        if lengths[query] + TILE_WIDTH > listed.shape[1]:
            _tighten(limits, query, rankings[query, k], sizes, error)
            _prune(exact, shortlists, query, (k + listed.shape[1] - TILE_WIDTH) // 2, found, voters)
    _tighten(limits, query, rankings[query, k], sizes, error)


@kernel
def _scan_chunks(
    tiles: Tiles,
    queries: np.ndarray,
    described: tuple[Any, ...],
    scratch: tuple[np.ndarray, np.ndarray],
    shortlists: tuple[np.ndarray, ...],
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Each query first meets its home chunk, which sets a limit, and then the others that the limit leaves in reach.

    `described` is the queries' (flat codes, sizes, error, shadows, home chunks). `scratch` is room for a list of
    queries, and for the scores of TILE_ROWS of them on a chunk.
    """
    (codes, sizes, error, shadows, homes), (picks, block), limits = described, scratch, shortlists[3]
    exact, chunk_panels = (tiles.points, queries, tiles.scales), tiles.chunk_rows // TILE_WIDTH
    for turn in range(2):
        for chunk in tiles.chunks:
            count = 0
            for query in range(len(queries)):
                picks[np.uint64(count)], is_wanted = query, homes[query] == chunk
                if turn:
                    least = squared_gap(tiles.boxes, chunk, shadows, query) * np.float32(0.5) - sizes[query, 1]
                    is_wanted = not (is_wanted | (least > limits[query]))
                count += is_wanted
            panels = chunk * chunk_panels, min((chunk + 1) * chunk_panels, len(tiles.panels))
            for top in range(0, count, TILE_ROWS):
                _score_tile(tiles, panels, (codes, sizes), picks[top:count], block)
                for place in range(min(TILE_ROWS, count - top)):
                    query, scores = picks[top + place], block[place, : (panels[1] - panels[0]) * TILE_WIDTH]
                    if bits(_lowest_by_lane(scores) < limits[query]):
                        rows = tiles.order[chunk * tiles.chunk_rows :]
                        _shortlist(exact, scores, rows, query, (sizes, error), shortlists, found, voters)
    for query in range(len(queries)):
        _prune(exact, shortlists, query, np.int64(0), found, voters)


@kernel(allocates=True)
def search_tiles(
    fields: tuple[Any, ...], queries: np.ndarray, found: tuple[np.ndarray, ...], voters: tuple[np.ndarray, ...]
) -> None:
    """Offer squared distances. `fields` is Tiles as a plain tuple, to keep the cost of a call low."""
    tiles, (count, k) = Tiles(*fields), found[0].shape
    codes, sizes = np.zeros((count, 2 * tiles.panels.shape[1]), np.int16), np.empty((count, 2), np.float32)
    error = max(tiles.error, round_points(queries, tiles.centre, tiles.scales, codes, sizes))
    shadows, homes = np.empty((count, AXES), np.float32), np.zeros(count, np.int64)
    cast_shadows(queries, tiles.centre, tiles.scales, tiles.axes, shadows)
    find_leaves(tiles.cuts, shadows, homes)
    rankings, limits = np.empty((count, ranking_width(k)), np.float32), np.empty(count, np.float32)
    for query in range(count):
        limits[query], homes[query] = np.inf, homes[query] * LEAF // tiles.chunk_rows
        clear_ranking(rankings[query])
    room = count, 2 * k + 2 * TILE_WIDTH
    shortlists = np.empty(room, np.float32), np.empty(room, np.int64), np.zeros(count, np.int64), limits, rankings
    scratch = np.empty(count, np.int64), np.empty((TILE_ROWS + 1, MOST_CHUNK_ROWS), np.float32)
    described = codes.reshape(-1).view(np.int32), sizes, error, shadows, homes
    _scan_chunks(tiles, queries, described, scratch, shortlists, found, voters)
