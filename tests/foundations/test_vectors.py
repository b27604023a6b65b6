import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fenlei.compute.exponentials import exp
from fenlei.compute.jit import kernel
from fenlei.compute.transpose import transposed
from fenlei.compute.vectors import (
    absolute,
    aligned_zeros,
    bits,
    convert,
    fma,
    load,
    maximum,
    permute,
    rint,
    shuffle,
    sqrt,
    store,
    total,
    where,
)


@kernel
def each_operation(x, y, picks, out):
    a, b = load(x, 0, 8), load(y, 0, 8)
    store(out, 0, fma(a, b, 2) / (1 + absolute(b)))
    store(out, 8, where(a > b, sqrt(absolute(a)), maximum(b, 0)))
    store(out, 16, convert(convert(rint(a), np.int32) >> 1, np.float32))
    store(out, 24, shuffle(a, b, (0, 8, 1, 9, 7, 15, 3, 3)))
    store(out, 32, permute(a, load(picks, 0, 8)))
    store(out, 40, exp(a))
    return total(a), bits(a > b)


def test_vectors_compute_what_numpy_does():
    random = np.random.default_rng(0)
    for _ in range(50):
        x, y = random.uniform(-40, 40, (2, 8)).astype(np.float32)
        picks, out = random.integers(0, 8, 8, np.int32), np.empty((6, 8), np.float32)
        summed, mask = each_operation(x, y, picks, out.reshape(-1))
        expected = [
            (x.astype(float) * y + 2) / (1 + np.abs(y)),
            np.where(x > y, np.sqrt(np.abs(x)), np.maximum(y, 0)),
            np.rint(x) // 2,
            np.append(x, y)[[0, 8, 1, 9, 7, 15, 3, 3]],
            x[picks],
            np.exp(x.astype(float)),
        ]
        assert_allclose(out, expected, rtol=1e-6)
        assert_allclose(summed, x.sum(), atol=1e-4)
        assert mask == np.packbits(x > y, bitorder="little")[0]


def test_aligned_zeros_start_on_a_cache_line():
    assert {aligned_zeros(size, np.uint8).ctypes.data % 64 for size in range(1, 50)} == {0}


def test_transposing_odd_shapes():
    for shape in ((1, 1), (3, 70), (4, 4), (1030, 5), (129, 257), (5, 52_481), (52_482, 5)):
        cells = np.random.default_rng(0).random(shape)
        assert_array_equal(transposed(cells, 2), cells.T)
