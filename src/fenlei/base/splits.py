"""The split plan: how rows may be held out without flattering a model."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from fenlei.base.sample import Sample

type Split = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class SplitPlan:
    """Stratified by class. With `groups` a group stays together; with `times` the held-out rows come last.

    Both arrays follow the rows of the user's table. A split is (training, held out), as sorted positions in a sample.
    """

    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def folds(self, sample: Sample, count: int, seed: int) -> list[Split]:
        """Up to `count` splits with disjoint held-out parts; fewer where there are too few rows, groups or times."""
        parts, learns_from = self.parts(sample, count, seed)
        splits = ((own[parts], parts == part) for part, own in enumerate(learns_from))
        return [(np.flatnonzero(train), np.flatnonzero(held)) for train, held in splits if train.any() and held.any()]

    def asked(self, cv: Any, sample: Sample, seed: int) -> list[Split]:
        """A user's `cv`: a number of folds, a splitter, or a list of (training, held-out) rows of the user's table."""
        if isinstance(cv, int | np.integer) and cv >= 2:
            splits = self.folds(sample, int(cv), seed)
        elif isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
            raise ValueError(f"cv must be a number of folds, at least 2, a splitter or a list of splits, not {cv!r}")
        elif hasattr(cv, "split"):
            splits = list(cv.split(sample.rows[:, None], sample.y))
        else:  # rows without weight are not in the sample
            splits = [(np.flatnonzero(np.isin(sample.rows, a)), np.flatnonzero(np.isin(sample.rows, b))) for a, b in cv]
        if not (splits := [split for split in splits if all(map(len, split))]):
            raise ValueError("there are too few rows, groups or times to hold any out for cross-validation")
        return splits

    def parts(self, sample: Sample, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's part, and bool[parts, parts]: the parts to learn from when one is held out."""
        if self.times is None:
            return self._deal(sample, count, seed), ~np.eye(count, dtype=bool)
        return (self._elapsed(sample) * (count + 1)).astype(np.int64), np.tri(count + 1, k=-1, dtype=bool)

    def holdout(self, sample: Sample, share: float, seed: int) -> Split:
        """About `share` of the rows held out, which may be none. Each class keeps a row in training."""
        if self.times is None:
            count = 1000
            parts = self._deal(sample, count, seed)
            held = np.floor((parts + 1) * share) > np.floor(parts * share)
        else:
            held = self._elapsed(sample) >= 1 - share
        strata = sample.y if sample.class_count else np.zeros(len(sample), np.int32)
        stranded = held & (np.bincount(strata, ~held) == 0)[strata]
        if self.groups is not None:
            stranded = np.isin(self.groups[sample.rows], self.groups[sample.rows[stranded]])
        held &= ~stranded
        return np.flatnonzero(~held), np.flatnonzero(held)

    def _deal(self, sample: Sample, count: int, seed: int) -> np.ndarray:
        """Deal rows, or groups, to `count` parts like cards: class by class, large groups first, otherwise shuffled."""
        strata = sample.y if sample.class_count else np.zeros(len(sample), np.int32)
        random = np.random.default_rng(seed)
        if self.groups is None:
            order, units = random.permutation(len(sample)), slice(None)
        else:
            _, firsts, units, sizes = np.unique_all(self.groups[sample.rows])  # type: ignore[assignment]
            order, strata = random.permutation(len(sizes)), strata[firsts]
            order = order[np.argsort(-np.log2(sizes[order]).astype(np.int8), kind="stable")]
        order = order[np.argsort(strata[order].astype(np.min_scalar_type(sample.class_count)), kind="stable")]
        parts = np.empty(len(order), np.int64)
        parts[order] = np.arange(len(order)) % count
        return parts[units]

    def _elapsed(self, sample: Sample) -> np.ndarray:
        """The share of rows that are strictly earlier than each. A group counts from its last row."""
        assert self.times is not None
        times = self.times[sample.rows].astype(np.float64)
        if self.groups is not None:
            groups = np.unique_inverse(self.groups[sample.rows]).inverse_indices
            last = np.full(groups.max() + 1, -np.inf)
            np.maximum.at(last, groups, times)
            times = last[groups]
        return np.searchsorted(np.sort(times), times) / len(times)
