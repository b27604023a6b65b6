"""All that naive Bayes keeps of its rows: sums and tables that add up from batch to batch."""

import enum
import functools
import warnings

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.bayes.kernels import Bins, count_bins, find_ranges, sum_dense, sum_sparse
from fenlei.compute.threads import parallel_blocks
from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.schema import Schema
from fenlei.table.typed import Table, read_only

DENSITY_BINS = 512
MOST_CODES = 100_000
_MOST_CELLS_MADE_DENSE = 1 << 28
_BLOCK_CELLS = 1 << 17


class Likelihood(enum.IntEnum):
    """The numbers are part of the model file's format. The last two are tabled."""

    GAUSSIAN = 0
    BERNOULLI = 1
    MULTINOMIAL = 2
    COMPLEMENT = 3
    CATEGORICAL = 4
    KERNEL = 5


def stays_sparse(schema: Schema, likelihoods: np.ndarray) -> bool:
    """The sparse features share one likelihood. Tables need every cell of them, zeros too."""
    return bool(len(schema.sparse_columns) and likelihoods[-1] < Likelihood.CATEGORICAL)


def dense_cells(table: Table, likelihoods: np.ndarray) -> np.ndarray:
    if table.sparse is None or stays_sparse(table.schema, likelihoods):
        return table.dense
    if len(table) * table.feature_count > _MOST_CELLS_MADE_DENSE:
        raise ValueError("these sparse features are too many for a categorical or kernel likelihood: try 'bernoulli'")
    return read_only(np.hstack([table.dense, table.sparse.toarray()], dtype=np.float64))


def lay_bins(likelihoods: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> Bins:
    """A code is its own bin. A density's bins are a power of two wide, so a wider range only joins whole bins."""
    features = np.flatnonzero(likelihoods >= Likelihood.CATEGORICAL)
    seen = lows <= highs
    lows, highs = np.where(seen, lows, 0), np.where(seen, highs, 0)
    finest = np.maximum(np.maximum(-lows, highs) * 2.0**-50, 1e-300)
    exponents = np.frexp(np.maximum(highs / DENSITY_BINS - lows / DENSITY_BINS, finest))[1]
    scales = np.where(likelihoods[features] == Likelihood.KERNEL, np.ldexp(1.0, -exponents), 1.0)
    firsts = np.floor(lows * scales)
    sizes = np.where(seen, np.floor(highs * scales) - firsts + 1, 0).astype(np.int64)
    return Bins(features, scales, firsts, np.concatenate([[0], np.cumsum(sizes)]))


class BayesCounts(Record):
    """The kernels' docstrings give the layouts."""

    likelihoods: np.ndarray  # int8[features]
    thresholds: np.ndarray  # [features]
    origins: np.ndarray  # [features]: one of a Gaussian feature's own values, so that an offset costs no precision
    totals: np.ndarray  # [classes]: each one's weight
    sums: np.ndarray  # [3, classes, features]
    lows: np.ndarray  # [tabled features]; above `highs` where no cell has been seen
    highs: np.ndarray
    table: np.ndarray  # [bins, classes]: weights

    @classmethod
    def of(cls, sample: Sample, likelihoods: np.ndarray, thresholds: np.ndarray, context: FitContext) -> BayesCounts:
        table, y, weights = sample.table, read_only(sample.y), read_only(sample.weights)
        dense, is_sparse = dense_cells(table, likelihoods), stays_sparse(table.schema, likelihoods)
        origins = np.zeros(len(likelihoods))
        origins[: dense.shape[1]] = np.where(likelihoods[: dense.shape[1]] == Likelihood.GAUSSIAN, dense[0], 0)
        for feature in np.flatnonzero(np.isnan(origins)):
            origins[feature] = np.nan_to_num(np.fmin.reduce(dense[:, feature]))
        lows, highs = _ranges(dense, table.schema, likelihoods)
        bins = lay_bins(likelihoods, lows, highs)
        bounds, columns, values = table.sparse_parts
        shape = 3, sample.class_count, len(likelihoods)

        def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, bool]:
            context.checkpoint()
            sums, counts = np.zeros(shape), np.zeros((bins.bounds[-1], sample.class_count))
            rows = y[start:stop], weights[start:stop]
            negative = dense.size > 0 and sum_dense(dense[start:stop], *rows, origins, thresholds, sums)
            if is_sparse:
                entries = bounds[start : stop + 1], columns, values
                negative |= sum_sparse(*entries, *rows, dense.shape[1], thresholds[-1], sums)
            if len(counts):
                count_bins(dense[start:stop], *rows, bins, counts)
            return sums, counts, negative

        # Each block has sums of its own, so it needs many more cells than those.
        least_cells = max(_BLOCK_CELLS, 16 * sample.class_count * (len(likelihoods) + bins.bounds[-1]))
        blocks = max(1, min(16, (dense.size + len(values)) // least_cells))
        (sums, counts, negative), *others = parallel_blocks(block, len(y), int(-(-len(y) // blocks)), context.threads)
        for other in others:
            sums += other[0]
            counts += other[1]
            negative |= other[2]
        if negative:
            _refuse_negative_counts(table, likelihoods)
        return cls(likelihoods, thresholds, origins, sample.class_totals(), sums, lows, highs, counts)

    @functools.cached_property
    def bins(self) -> Bins:
        return lay_bins(self.likelihoods, self.lows, self.highs)

    @property
    def seen(self) -> np.ndarray:
        """[classes, features]: the weight of the cells that were not missing."""
        seen = self.totals[:, None] - self.sums[0]
        return np.where(seen > 1e-12 * self.totals[:, None], seen, 0)

    def validate(self) -> None:
        require_array(self.likelihoods, np.int8, (None,), "likelihoods")
        require_indices(self.likelihoods, len(Likelihood), "likelihoods")
        require_array(self.totals, np.float64, (None,), "class weights")
        tabled = self.likelihoods[self.likelihoods >= Likelihood.CATEGORICAL]
        for array in (self.thresholds, self.origins):
            require_array(array, np.float64, self.likelihoods.shape, "counts")
        for array in (self.lows, self.highs):
            require_array(array, np.float64, tabled.shape, "bins")
        seen = self.lows <= self.highs
        is_code = seen & (tabled == Likelihood.CATEGORICAL)
        require(np.isfinite([self.lows[seen], self.highs[seen]]).all(), "bins")
        require(not self.lows[is_code].any() and (self.highs[is_code] < 2**31).all(), "bins")
        require_array(self.sums, np.float64, (3, len(self.totals), len(self.likelihoods)), "counts")
        require_array(self.table, np.float64, (int(self.bins.bounds[-1]), len(self.totals)), "counts")


def _ranges(dense: np.ndarray, schema: Schema, likelihoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lows and highs of the tabled features."""
    tabled = np.flatnonzero(likelihoods >= Likelihood.CATEGORICAL)
    levels = np.concatenate([schema.level_counts, np.zeros(dense.shape[1] - len(schema.level_counts))])[tabled]
    if levels.all():
        return np.zeros(len(tabled)), levels - 1
    ranges = np.repeat([[np.inf], [-np.inf], [0]], dense.shape[1], axis=1)
    find_ranges(dense, ranges)
    lows, highs, fractions = ranges[:, tabled]
    is_code = likelihoods[tabled] == Likelihood.CATEGORICAL
    for feature in tabled[is_code & (levels == 0) & ((lows < 0) | (highs >= MOST_CODES))]:
        raise ValueError(
            ("Negative values in data: " if lows.min() < 0 else "")
            + f"column {schema.feature_name(feature)!r} must hold whole numbers from 0 to {MOST_CODES - 1} to be read "
            "as codes; name it in categorical_features to match its cells by value"
        )
    for feature in tabled[is_code & (fractions > 0)][:1]:
        message = f"column {schema.feature_name(feature)!r} is read as codes, so its fractions are rounded down"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return np.where(is_code, 0, lows), np.where(levels > 0, levels - 1, highs)


def _refuse_negative_counts(table: Table, likelihoods: np.ndarray) -> None:
    is_count = (likelihoods == Likelihood.MULTINOMIAL) | (likelihoods == Likelihood.COMPLEMENT)
    if not is_count.any():
        return
    negative = np.flatnonzero((table.dense < 0).any(axis=0))
    if table.sparse is not None:
        negative = np.concatenate([negative, table.dense_count + table.sparse.indices[table.sparse.data < 0]])
    for feature in negative[is_count[negative]]:
        raise ValueError(
            f"Negative values in data: column {table.schema.feature_name(feature)!r} is read as counts, which cannot "
            "be negative; give it the likelihood 'gaussian'"
        )
