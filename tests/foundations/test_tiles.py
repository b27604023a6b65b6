import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fenlei.compute.jit import kernel
from fenlei.compute.tiles import (
    TILE_ROWS,
    TILE_WIDTH,
    pack,
    paired_product_tile,
    picked_starts,
    product_tile,
    row_starts,
    squared_distance_tile,
)
from fenlei.compute.vectors import store


@kernel
def float_tiles(left, picks, panel, products, distances):
    depth = left.shape[1]
    by_product = product_tile(left, row_starts(0, len(left), depth), 1, panel, 0, TILE_WIDTH, depth)
    starts = picked_starts(picks, 0, len(picks), depth)
    by_distance = squared_distance_tile(left, starts, 1, panel, 0, TILE_WIDTH, depth)
    for row in range(TILE_ROWS):
        store(products, row * TILE_WIDTH, by_product[row])
        store(distances, row * TILE_WIDTH, by_distance[row])


@kernel
def paired_tile(left, panel, out):
    depth = left.shape[1]
    sums = paired_product_tile(left, row_starts(0, len(left), depth), 1, panel, 0, TILE_WIDTH, depth)
    for row in range(TILE_ROWS):
        store(out, row * TILE_WIDTH, sums[row])


@pytest.mark.parametrize(("rows", "depth"), [(1, 1), (4, 7), (TILE_ROWS, 40)])
def test_float_tiles_match_numpy(rows, depth):
    random = np.random.default_rng(0)
    left, right = (random.normal(size=(count, depth)).astype(np.float32) for count in (rows, 5))
    picks = random.permutation(rows)
    products, distances = np.empty((2, TILE_ROWS, TILE_WIDTH), np.float32)
    float_tiles(left, picks, pack(right), products, distances)
    assert_allclose(products[:rows, :5], left @ right.T, atol=1e-5)
    assert_allclose(distances[:rows, :5], ((left[picks, None] - right) ** 2).sum(axis=2), rtol=1e-5)


def test_paired_products_are_exact():
    left, right = np.random.default_rng(0).integers(-9000, 9000, (2, TILE_ROWS, 10), np.int16)
    out = np.empty((TILE_ROWS, TILE_WIDTH), np.int32)
    paired_tile(left.view(np.int32), pack(right.view(np.int32)), out)
    assert_array_equal(out[:, :TILE_ROWS], left.astype(int) @ right.T.astype(int))
