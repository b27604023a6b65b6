"""The settings that "auto" stands for. docs/boosting.md lists them."""

import dataclasses

import numpy as np

from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.statistics import large_categories
from fenlei.table.bins import MOST_BINS

MOST_ROUNDS = 5000
_MOST_ROWS_WITH_PAIRS = 1_000_000  # their statistics take up to 1.5 kB a row
_HISTOGRAM_CELLS = 1 << 15  # half a megabyte, which a core's L2 cache holds


@dataclasses.dataclass(frozen=True)
class Defaults:
    """Named as the estimators' parameters."""

    max_bins: int
    min_samples_leaf: int
    l2_regularization: float
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    subsample: float = 1.0
    max_features: float = 1.0
    split_noise: float = 0.0
    category_pairs: bool = False
    n_iter_no_change: int = 10


def plain_defaults(sample: Sample) -> Defaults:
    """For a given number of rounds: textbook boosting."""
    rows = sample.repeats.sum()
    return Defaults(
        max_bins=int(np.clip(_HISTOGRAM_CELLS // max(sample.table.dense_count, 1), 32, MOST_BINS)),
        min_samples_leaf=int(np.clip(rows // 20, 1, 20)),
        # With many classes hessians are small, and a penalty that a large table does not need would slow the fit.
        l2_regularization=min(1.0, (2000 / rows) ** 2) if sample.class_count > 2 else 1.0,
    )


def tuned_defaults(sample: Sample) -> Defaults:
    """For rounds counted by validation: smaller, randomised steps, and trees that grow with the table."""
    rows, plain = len(sample), plain_defaults(sample)
    size = int(np.searchsorted([5_000, 20_000, 100_000], rows, side="right"))
    rate = (0.04, 0.05, 0.06, 0.1)[size] * (2 if sample.class_count > 10 else 1)
    # Among many number columns, the statistics of pairs add more noise than signal.
    has_pairs = 0 < 2 * len(large_categories(sample.table.schema, rows)) >= sample.table.dense_count
    has_pairs &= rows <= _MOST_ROWS_WITH_PAIRS
    return dataclasses.replace(
        plain,
        learning_rate=rate,
        max_leaf_nodes=(16, 31, 48, 127)[size],
        min_samples_leaf=min(plain.min_samples_leaf, (5, 10, 10, 20)[size]),
        subsample=0.8 if size < 2 or has_pairs else 1.0,
        max_features=(0.35, 0.5, 0.5, 0.7)[size],
        split_noise=1.0,
        category_pairs=has_pairs,
        n_iter_no_change=round(2 / rate),
    )


def fold_count(rows: int) -> int:
    """How many of four folds decide the number of rounds. One means a hold-out."""
    return 4 if rows < 5_000 else 2 if rows < 10_000 else 1
