"""Hessians over chosen columns: for a pair of outputs (k, l), the Gram matrix Σ c · x xᵀ.

For one output c is the row's weighted curvature. For several it is w pₖ (1 − pₖ) if k = l, and −w pₖ pₗ if not.
"""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, product_tile, row_starts
from fenlei.compute.vectors import fma, load, store
from fenlei.linear.losses import ROWS
from fenlei.linear.passes import fill_tile

WIDTH = TILE_WIDTH // 2
DEPTH = 64  # rows taken at a time


@inline
def _add_outer_products(left: np.ndarray, right: np.ndarray, depth: int, width: int, gram: np.ndarray) -> None:
    """gram += leftᵀ · right over `depth` rows, in the tiles that touch the lower triangle."""
    padded, stride = left.shape[1], gram.shape[1]
    for column in range(0, width, WIDTH):
        for first in range(column, width, TILE_ROWS):
            sums = product_tile(left, row_starts(first, width, 1), padded, right, column, padded, depth)
            for row in range(TILE_ROWS):
                if first + row < width:
                    at = (first + row) * stride + column
                    store(gram, at, load(gram, at, WIDTH) + sums[row])


@inline
def _add_entries(
    places: np.ndarray, values: np.ndarray, factor: float, dense_row: np.ndarray, gram: np.ndarray
) -> None:
    """One row's sparse entries against its dense cells, and against each other."""
    for entry in range(len(places)):
        line, scaled = gram[np.uint32(places[entry])], factor * values[entry]
        for column in range(0, len(dense_row), WIDTH):
            store(line, column, fma(load(dense_row, column, WIDTH), scaled, load(line, column, WIDTH)))
        for other in range(entry + 1):
            line[np.uint32(places[other])] += scaled * values[other]


@kernel
def add_grams(
    start: int,
    stop: int,
    dense: tuple[Any, ...],
    picks: np.ndarray,
    sparse: tuple[Any, ...],
    weights: np.ndarray,
    state: np.ndarray,
    pairs: np.ndarray,
    floors: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    grams: np.ndarray,
) -> None:
    """Adds to the lower triangle of grams[pair]. `picks` are the chosen columns of the tile.

    `sparse` holds only chosen entries, numbered by their places in a Gram matrix. `scratch` is the tile,
    [DEPTH, padded], then three of zeros [DEPTH, padded picks].
    """
    tile, picked, left, right = scratch
    bounds, places, values = sparse
    width, padded, outputs = len(picks), picked.shape[1], state.shape[1]
    is_whole = width == dense[0].shape[1] + 1
    cells = tile if is_whole else picked
    for first in range(start, stop, DEPTH):
        count = min(DEPTH, stop - first)
        fill_tile(dense, first, count, tile)
        for row in range(0 if is_whole else count):
            for column in range(width):
                picked[row, column] = tile[row, np.uint64(picks[column])]
        for pair in range(len(pairs)):
            k, other, depth = pairs[pair, 0], pairs[pair, 1], 0
            keeps_all = outputs == 1 and floors[pair] == 0  # and then `right` would be a mere copy
            for row in range(count):
                at = np.uint64(first + row)
                own = state[at // np.uint64(ROWS)]
                curvature = own[k, row % ROWS] * ((k == other) - own[other, row % ROWS] if outputs > 1 else 1.0)
                factor = weights[at] * curvature
                if not keeps_all and (factor == 0 or abs(curvature) < floors[pair]):
                    continue
                for column in range(0, padded, WIDTH):
                    x = load(cells, row * padded + column, WIDTH)
                    store(left, depth * padded + column, x * factor)
                    if not keeps_all:
                        store(right, depth * padded + column, x)
                depth += 1
                if len(bounds) and factor:
                    entries = slice(bounds[first + row], bounds[first + row + 1])
                    _add_entries(places[entries], values[entries], factor, cells[row], grams[pair])
            if depth:
                _add_outer_products(left, cells if keeps_all else right, depth, width, grams[pair])


@kernel
def choose_entries(sparse: tuple[Any, ...], places: np.ndarray, chosen: tuple[Any, ...]) -> None:
    """Copy the entries whose column has a place that is not negative, under that place."""
    bounds, columns, values = sparse
    count = chosen[0][0] = 0
    for row in range(len(bounds) - 1):
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            place = places[np.uint32(columns[at])]
            chosen[1][np.uint64(count)], chosen[2][np.uint64(count)] = place, values[at]
            count += place >= 0
        chosen[0][row + 1] = count


@kernel
def assemble(grams: np.ndarray, pairs: np.ndarray, hessian: np.ndarray) -> None:
    """hessian[i, k, j, l], symmetric, from the lower triangles."""
    for pair in range(len(pairs)):
        k, other = pairs[pair, 0], pairs[pair, 1]
        for i in range(len(hessian)):
            for j in range(i + 1):
                cell = grams[pair, i, j]
                hessian[i, k, j, other] = hessian[j, k, i, other] = cell
                hessian[i, other, j, k] = hessian[j, other, i, k] = cell
