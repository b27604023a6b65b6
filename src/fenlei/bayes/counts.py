"""All that naive Bayes keeps of its rows: sums and tables that add up from batch to batch."""

import enum
import functools
import warnings

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.bayes.densities import lay_bins
from fenlei.bayes.kernels import Bins, count_bins, find_ranges, sum_dense, sum_sparse
from fenlei.compute.threads import parallel_blocks, parallel_map
from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.matrix import origins_of
from fenlei.table.schema import Schema
from fenlei.table.typed import Table, read_only

MOST_CODES = 100_000
_MOST_CELLS_MADE_DENSE = 1 << 28
_BLOCK_CELLS = 1 << 17
_FEWEST_ROWS_FOR_THREADS = 20_000
_LARGEST = 1e150  # whose square is still a number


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


def _bins(likelihoods: np.ndarray, sizes: np.ndarray, lefts: np.ndarray) -> Bins:
    features = np.flatnonzero(likelihoods >= Likelihood.CATEGORICAL.value)
    return Bins(features, likelihoods[features] == Likelihood.KERNEL.value, np.append(0, sizes.cumsum()), lefts)


def joined_bins(by_feature: list[tuple[float, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes, widths and lefts of BayesCounts, from each tabled feature's width and left edges."""
    sizes = np.array([len(lefts) for _, lefts in by_feature], np.int64)
    widths = np.array([width for width, _ in by_feature], np.float64)
    return sizes, widths, np.concatenate([np.empty(0), *(lefts for _, lefts in by_feature)])


class BayesCounts(Record):
    """The kernels' docstrings give the layouts."""

    likelihoods: np.ndarray  # int8[features]
    thresholds: np.ndarray  # [features]
    origins: np.ndarray  # [features]: one of a continuous feature's own values, so that an offset costs no precision
    totals: np.ndarray  # [classes]: each one's weight
    sums: np.ndarray  # [3, classes, features]
    sizes: np.ndarray  # int64[tabled features]: how many bins each has
    widths: np.ndarray  # [tabled features]: of a bin
    lefts: np.ndarray  # [bins]
    table: np.ndarray  # [bins, classes]: weights

    @classmethod
    def of(cls, sample: Sample, likelihoods: np.ndarray, thresholds: np.ndarray, context: FitContext) -> BayesCounts:
        table, y, weights = sample.table, read_only(sample.y), read_only(sample.weights)
        dense, is_sparse = dense_cells(table, likelihoods), stays_sparse(table.schema, likelihoods)
        origins = np.zeros(len(likelihoods))
        own = likelihoods[: dense.shape[1]]
        is_continuous = (own == Likelihood.GAUSSIAN.value) | (own == Likelihood.KERNEL.value)
        origins[: len(own)] = np.where(is_continuous, origins_of(dense), 0)
        sizes, widths, lefts = joined_bins(_choose_bins(dense, table.schema, likelihoods, context.threads))
        bins = _bins(likelihoods, sizes, lefts)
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
        return cls(likelihoods, thresholds, origins, sample.class_totals(), sums, sizes, widths, lefts, counts)

    @functools.cached_property
    def bins(self) -> Bins:
        return _bins(self.likelihoods, self.sizes, self.lefts)

    def seen(self, features: np.ndarray | slice) -> np.ndarray:
        """[classes, features]: the weight of the cells that were not missing."""
        seen = self.totals[:, None] - self.sums[0][:, features]
        return np.where(seen > 1e-12 * self.totals[:, None], seen, 0)

    def validate(self) -> None:
        require_array(self.likelihoods, np.int8, (None,), "likelihoods")
        require_indices(self.likelihoods, len(Likelihood), "likelihoods")
        require_array(self.totals, np.float64, (None,), "class weights")
        tabled = self.likelihoods[self.likelihoods >= Likelihood.CATEGORICAL]
        for array in (self.thresholds, self.origins):
            require_array(array, np.float64, self.likelihoods.shape, "counts")
        require_array(self.sizes, np.int64, tabled.shape, "bins")
        require_array(self.widths, np.float64, tabled.shape, "bins")
        require_array(self.lefts, np.float64, (sum(self.sizes.tolist()),), "bins")
        require((self.sizes >= 0).all() and (np.abs(self.lefts) < _LARGEST).all(), "bins")
        require_array(self.sums, np.float64, (3, len(self.totals), len(self.likelihoods)), "counts")
        require_array(self.table, np.float64, (len(self.lefts), len(self.totals)), "counts")


def _choose_bins(
    dense: np.ndarray, schema: Schema, likelihoods: np.ndarray, threads: int
) -> list[tuple[float, np.ndarray]]:
    """Each tabled feature's bin width and left edges."""
    if not len(tabled := np.flatnonzero(likelihoods >= Likelihood.CATEGORICAL.value)):
        return []
    sizes, is_code = np.zeros(dense.shape[1]), likelihoods[: dense.shape[1]] == Likelihood.CATEGORICAL.value
    sizes[: len(schema.level_counts)] = schema.level_counts
    if len(numbers := np.flatnonzero(is_code & (sizes == 0))):
        sizes[numbers] = _count_codes(dense, schema, numbers)

    def choose(feature: int) -> tuple[float, np.ndarray]:
        if is_code[feature]:
            return 1.0, np.arange(sizes[feature])
        cells = dense[:, feature].astype(np.float64)
        if (np.abs(cells) >= _LARGEST / 2).any():
            raise ValueError(f"column {schema.feature_name(feature)!r} has values too large for a density: rescale it")
        return lay_bins(cells)

    return parallel_map(choose, tabled.tolist(), threads if len(dense) > _FEWEST_ROWS_FOR_THREADS else 1)


def _count_codes(dense: np.ndarray, schema: Schema, features: np.ndarray) -> np.ndarray:
    """How many codes each of these number features has."""
    ranges = np.zeros((3, dense.shape[1]))
    ranges[1] = -1
    find_ranges(dense, ranges)
    lows, highs, fractions = ranges[:, features]
    for feature in features[(lows < 0) | (highs >= MOST_CODES)]:
        raise ValueError(
            ("Negative values in data: " if lows.min() < 0 else "")
            + f"column {schema.feature_name(feature)!r} must hold whole numbers from 0 to {MOST_CODES - 1} to be read "
            "as codes; name it in categorical_features to match its cells by value"
        )
    for feature in features[fractions > 0][:1]:
        message = f"column {schema.feature_name(feature)!r} is read as codes, so its fractions are rounded down"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return np.floor(highs) + 1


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
