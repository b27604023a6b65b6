"""The histogram kernel against NumPy's sums, on both sides of the limits of packing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fenlei import GradientBoostingRegressor
from fenlei.ensemble.boosting.histogram import build_histogram, cell_offset
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.state import CELL, LINE
from fenlei.ensemble.boosting.team import new_scratch
from fenlei.table.bins import learn_binning

ROWS = 6000


def cells_of(kind, random):
    """As in a fit, each kind of sum is just under 2³⁰."""
    sizes = random.random((ROWS, 3)) ** (200 if kind == "outliers" else 1)
    cells = np.zeros((ROWS, CELL), np.int32)
    cells[:, :3] = sizes / sizes.sum(axis=0) * (2**30 - 1)
    cells[:, 0] *= {"falling": -1, "rising": 1}.get(kind, random.choice([-1, 1], ROWS))
    cells[:, 2] = cells[:, 2] + 1 if kind in ("heavy", "outliers") else 1
    return cells * (kind != "zero")


@pytest.mark.parametrize("kind", ["plain", "falling", "rising", "heavy", "outliers", "zero"])
@pytest.mark.parametrize("columns", [1, 3, 5, 8, 23])
def test_a_histogram_holds_the_exact_sums(kind, columns):
    random = np.random.default_rng(columns)
    X = np.floor(random.random((ROWS, columns)) ** 3 * random.choice([1.001, 3, 20, 1000], columns))
    sample = GradientBoostingRegressor().read_sample(X, X[:, 0])
    binning = learn_binning(sample.table, sample.repeats, 255, 1)
    coded, cells = Slots.of(sample.table, binning, np.ones(columns, bool), 1).coded, cells_of(kind, random)
    scratch, groups = new_scratch(coded, ROWS, 2), (0, len(coded.quad_lines) // 2)
    for count in (ROWS, 2049, 700, 33, 1, 0):
        scratch.order[:count] = rows = np.sort(random.permutation(ROWS)[:count])
        histogram = np.full(coded.quad_lines[-1] * LINE, 7, np.int32)
        build_histogram(coded, cells.ravel(), scratch.order, count, groups, scratch.batch, histogram)
        for slot, bins in enumerate(coded.by_slot):
            expected = np.zeros((coded.bin_counts[slot], CELL), np.int64)
            np.add.at(expected, bins[rows], cells[rows])
            starts = cell_offset(coded.quad_lines, slot, np.arange(len(expected)))
            assert_array_equal(histogram[starts[:, None] + np.arange(CELL)], expected)
