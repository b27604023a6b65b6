"""Exact Euclidean search by tiles of 16-bit integers, which only decide what is worth measuring in float64.

A point x, centred and scaled, is rounded to step · n with whole n, leaving an error e = |x − step · n|. By the triangle
inequality, x can be within r of a query q only if their rounded forms are within r + e_q + e_x. With e_x ≤ ρ |x| and
|x| ≤ |q| + r, that is a test of ½|x|² − x · q against one number for each query.

`codes` is int16 [points, even width], and `sizes` float32 [points, 2]: the step, and half the rounded squared norm.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fenlei.compute.jit import inline, kernel
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, paired_product_tile, row_starts
from fenlei.compute.vectors import bits, convert, fma, load
from fenlei.neighbors.nearest import offer

_LENGTH = 32000.0  # of each n, so that no product overflows
_SHORTEST, _LONGEST = 1e-15, 1e15  # lengths whose squares float32 holds
_ROUNDING = 2e-6  # generous for float32's part in the test, relative to the squared lengths


@kernel(reorder=True)
def round_points(
    points: np.ndarray, centre: np.ndarray, scales: np.ndarray, codes: np.ndarray, sizes: np.ndarray
) -> None:
    """A point too long to round gets NaN for its size, which passes every test."""
    width = points.shape[1]
    for row in range(len(points)):
        squared = 0.0
        for at in range(width):
            cell = (points[row, at] - centre[at]) * scales[at]
            squared += cell * cell
        step = np.float32(min(max(np.sqrt(squared), _SHORTEST), _LONGEST) / _LENGTH)
        inverse = 1 / np.float64(step) if squared < _LONGEST**2 else 0.0
        whole = 0.0
        for at in range(width):
            code = np.rint((points[row, at] - centre[at]) * scales[at] * inverse)
            codes[row, at] = np.int32(code)
            whole += code * code
        sizes[row, 0] = step
        sizes[row, 1] = whole * step * step / 2 if inverse else np.nan


@kernel(reorder=True)
def _squared_distance(a: np.ndarray, b: np.ndarray, scales: np.ndarray) -> float:
    total = 0.0
    for at in range(len(a)):
        difference = (a[at] - b[at]) * scales[at]
        total += difference * difference
    return total


@inline
def _limit(squared_radius: float, half_norm: float, width: int) -> float:
    """The most that ½|x|² − x · q can be for a point within the radius."""
    radius, length = np.sqrt(squared_radius), np.sqrt(2.0 * half_norm)
    relative_error = 0.52 * np.sqrt(width) / _LENGTH
    reach = radius + relative_error * (2 * length + radius + 2 * _SHORTEST) * (1 + 2 * relative_error)
    return reach * reach / 2 - half_norm + _ROUNDING * (length + reach) ** 2


@kernel
def search_tiles(
    points: np.ndarray,
    scales: np.ndarray,
    panels: np.ndarray,
    panel_sizes: np.ndarray,
    chunk_starts: np.ndarray,
    chunk: int,
    queries: np.ndarray,
    codes: np.ndarray,
    sizes: np.ndarray,
    limits: np.ndarray,
    near: np.ndarray,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """Offer squared distances. `panels` and `panel_sizes` are the points' codes, as int32, and sizes, both packed.

    The queries' `sizes` and `limits` run on to the end of a tile, where the limits are −∞. `near` is scratch.
    """
    depth = codes.shape[1]
    for begin in chunk_starts:
        for top in range(0, len(queries), TILE_ROWS):
            starts = row_starts(top, len(queries), depth)
            for panel in range(begin, min(begin + chunk, len(panels))):
                sums = paired_product_tile(codes, starts, 1, panels, panel * depth * TILE_WIDTH, TILE_WIDTH, depth)
                steps = load(panel_sizes, 2 * panel * TILE_WIDTH, TILE_WIDTH)
                half_norms = load(panel_sizes, (2 * panel + 1) * TILE_WIDTH, TILE_WIDTH)
                any_near = 0
                for row in range(TILE_ROWS):
                    at = np.uint64(top + row)
                    scores = fma(convert(sums[row], np.float32) * steps, -sizes[at, 0], half_norms)
                    near[row] = bits(scores > limits[at]) ^ ((1 << TILE_WIDTH) - 1)
                    any_near |= near[row]
                if not any_near:
                    continue
                for query in range(top, min(top + TILE_ROWS, len(queries))):
                    mask = near[query - top]
                    if not mask:
                        continue
                    while mask:
                        point = panel * TILE_WIDTH + trailing_zeros(mask)
                        mask &= mask - 1
                        if point < len(points):
                            distance = _squared_distance(points[point], queries[query], scales)
                            offer(found, voters, query, point, distance)
                    limits[query] = _limit(found[0][query, -1], sizes[query, 1], points.shape[1])
