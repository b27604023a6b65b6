import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fenlei.compute.product import DEPTH, PANEL, add_product, add_transposed_product, panel_count, transpose


def whole_numbers(seed, *shape):
    """Small enough for every sum to be exact."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def in_panels(matrix):
    """Padded with NaN, which would show in any result that read it."""
    padded = np.full((len(matrix), panel_count(matrix.shape[1]) * PANEL), np.nan, np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return padded.reshape(len(matrix), -1, PANEL).transpose(1, 0, 2).flatten(), len(matrix) * PANEL


@given(st.integers(1, 70), st.integers(1, 2 * DEPTH + 9))
def test_both_products_equal_numpy_s(rows, depth):
    a, b, c = whole_numbers(0, rows, depth), whole_numbers(1, depth, PANEL), whole_numbers(2, rows, PANEL)
    for add, left in ((add_product, a), (add_transposed_product, a.T)):
        result = c.flatten()
        add(*in_panels(left), b.ravel(), result, rows, depth, result)
        assert_array_equal(result.reshape(c.shape), c + a @ b)


def test_transpose():
    a, out = whole_numbers(0, PANEL, 3 * PANEL), np.empty(3 * PANEL * PANEL, np.float32)
    transpose(*in_panels(a), 3, out)
    assert_array_equal(out.reshape(-1, PANEL), a.T)
