"""Exact Euclidean search by tiles of 16-bit integers, which only decide what is worth measuring in float64.

A point x, centred and scaled, is rounded to step · n with whole n, which moves it by at most error · |x|. Its score
for a query q is ½|x|² − x · q of the rounded forms, which orders points as their distance does. By the triangle
inequality, the k-th best score so far sets a limit on the score of any true neighbour. Points under the limit go on the
query's shortlist, and those still under it at the end are measured.

`codes` is int16 [points, even width], and `sizes` float32 [points, 2]: the step, and half the rounded squared norm.
`shortlists` is (scores [queries, room], points [queries, room], lengths, limits, rankings).
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fenlei.compute.jit import inline, kernel
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, paired_product_tile, row_starts
from fenlei.compute.vectors import bits, convert, fma, lane, load, minimum, smallest, splat, store, where
from fenlei.neighbors.nearest import clear_ranking, offer, rank, ranking_width

_LENGTH = 32000.0  # of each stretch of n, so that no product overflows
_MOST_STRETCHES, _SHORTEST_STRETCH = 8, 512  # in pairs of columns. With more, a wide point gets a finer step
_SHORTEST, _LONGEST = 1e-15, 1e15  # lengths whose squares float32 holds
_ROUNDING = 2e-6  # generous for float32's part in the test, relative to the squared lengths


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


@kernel
def _scan_tiles(
    panels: np.ndarray,
    panel_sizes: np.ndarray,
    chunk_starts: np.ndarray,
    exact: tuple[np.ndarray, ...],
    codes: np.ndarray,
    sizes: np.ndarray,
    error: float,
    block: np.ndarray,
    shortlists: tuple[np.ndarray, ...],
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Offer squared distances. `panels` and `panel_sizes` are the points' codes, as int32, and sizes, both packed.

    `codes` is the queries', flat. `exact` is (points, queries, scales).
    `block` is room for the scores of TILE_ROWS queries on a chunk of panels.
    """
    count, depth, pitch, k, point_count = (
        len(exact[1]),
        panels.shape[1],
        block.shape[1],
        found[0].shape[1],
        len(exact[0]),
    )
    (listed_scores, listed, lengths, limits, rankings), stretch = shortlists, _stretch(depth)
    for begin in chunk_starts:
        end, first = min(begin + pitch // TILE_WIDTH, len(panels)), begin * TILE_WIDTH
        for top in range(0, count, TILE_ROWS):
            starts = row_starts(top, count, depth)
            for panel in range(begin, end):
                steps = load(panel_sizes, 2 * panel * TILE_WIDTH, TILE_WIDTH)
                half_norms, done = load(panel_sizes, (2 * panel + 1) * TILE_WIDTH, TILE_WIDTH), 0
                while done < depth:
                    at, run = (panel * depth + done) * TILE_WIDTH, min(stretch, depth - done)
                    sums = paired_product_tile(codes[done:], starts, 1, panels, at, TILE_WIDTH, run)
                    for row in range(TILE_ROWS):
                        to = row * pitch + (panel - begin) * TILE_WIDTH
                        so_far = load(block, to, TILE_WIDTH) if done else half_norms
                        store(
                            block,
                            to,
                            fma(convert(sums[row], np.float32) * steps, -sizes[np.uint64(top + row), 0], so_far),
                        )
                    done += run

            for query in range(top, min(top + TILE_ROWS, count)):
                scores = block[query - top, : (end - begin) * TILE_WIDTH]
                if not bits(_lowest_by_lane(scores) < limits[query]):
                    continue
                if found[3][query] >= 0:
                    group, groups = found[3][query], voters[2][first:]
                    for at in range(min(len(scores), point_count - first)):
                        scores[at] = np.inf if groups[at] == group else scores[at]
                if limits[query] == np.inf:
                    _tighten(limits, query, _kth_smallest(_lowest_by_lane(scores), k), sizes, error)
                for start in range(0, len(scores), TILE_WIDTH):
                    mask = bits(load(scores, start, TILE_WIDTH) < limits[query])
                    while mask:
                        at, length = start + trailing_zeros(mask), lengths[query]
                        listed_scores[query, length], listed[query, length] = scores[at], first + at
                        lengths[query], mask = length + 1, mask & (mask - 1)
                        rank(rankings[query], scores[at])
                    if lengths[query] + TILE_WIDTH > listed.shape[1]:
                        _tighten(limits, query, rankings[query, k], sizes, error)
                        _prune(exact, shortlists, query, (k + listed.shape[1] - TILE_WIDTH) // 2, found, voters)
                _tighten(limits, query, rankings[query, k], sizes, error)
    for query in range(count):
        _prune(exact, shortlists, query, np.int64(0), found, voters)


@kernel(allocates=True)
def search_tiles(
    tiles: tuple[Any, ...], queries: np.ndarray, found: tuple[np.ndarray, ...], voters: tuple[np.ndarray, ...]
) -> None:
    """`tiles` is (panels, their sizes, chunk starts, panels in a chunk, points, centre, scales, the points' error)."""
    panels, panel_sizes, chunk_starts, chunk, points, centre, scales, error = tiles
    (count, k), room = found[0].shape, 2 * found[0].shape[1] + 2 * TILE_WIDTH
    codes, sizes = np.zeros((count, 2 * panels.shape[1]), np.int16), np.zeros((count + TILE_ROWS, 2), np.float32)
    error = max(error, round_points(queries, centre, scales, codes, sizes))
    rankings, limits = np.empty((count, ranking_width(k)), np.float32), np.empty(count, np.float32)
    for query in range(count):
        limits[query] = np.inf
        clear_ranking(rankings[query])
    listed = np.empty((count, room), np.float32), np.empty((count, room), np.int64), np.zeros(count, np.int64)
    block = np.empty((TILE_ROWS, chunk * TILE_WIDTH), np.float32)
    flat_codes, exact = codes.reshape(-1).view(np.int32), (points, queries, scales)
    shortlists = listed[0], listed[1], listed[2], limits, rankings
    _scan_tiles(panels, panel_sizes, chunk_starts, exact, flat_codes, sizes, error, block, shortlists, found, voters)
