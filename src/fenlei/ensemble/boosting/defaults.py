"""The settings that "auto" stands for. docs/boosting.md lists them."""

import dataclasses

import numpy as np

from fenlei.table.bins import MOST_BINS

MOST_ROUNDS = 5000
_HISTOGRAM_CELLS = 1 << 15  # half a megabyte, which a core's L2 cache holds


@dataclasses.dataclass(frozen=True)
class Defaults:
    """Named as the estimators' parameters."""

    max_bins: int
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    min_samples_leaf: int = 20
    l2_regularization: float = 1.0
    subsample: float = 1.0
    max_features: float = 1.0
    split_noise: float = 0.0
    category_pairs: bool = False
    n_iter_no_change: int = 10


def plain_defaults(rows: float, dense_features: int) -> Defaults:
    """For a given number of rounds: textbook boosting, which draws no random numbers."""
    return Defaults(
        max_bins=int(np.clip(_HISTOGRAM_CELLS // max(dense_features, 1), 32, MOST_BINS)),
        min_samples_leaf=int(np.clip(rows // 20, 1, 20)),
    )


def tuned_defaults(rows: float, dense_features: int, outputs: int) -> Defaults:
    """For a number of rounds that is found by validation: small, randomised steps."""
    return dataclasses.replace(
        plain_defaults(rows, dense_features),
        learning_rate=0.05,
        subsample=0.8,
        max_features=0.5,
        category_pairs=True,
        n_iter_no_change=40,
    )


def fold_count(rows: int) -> int:
    """How many folds decide the number of rounds. One means a hold-out."""
    return 4 if rows < 10_000 else 1
