import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fenlei import GradientBoostingClassifier
from fenlei.base.splits import SplitPlan

seeds = st.integers(0, 10_000)


def sample_of(seed, rows=300):
    """Classes of unequal size, and one of a single row."""
    y = np.random.default_rng(seed).choice(3, rows, p=[0.7, 0.25, 0.05])
    y[-1] = 3
    return GradientBoostingClassifier().read_sample(np.zeros((rows, 1)), y)


@given(seeds, st.integers(2, 10))
def test_folds_hold_out_each_row_once_and_share_each_class_evenly(seed, count):
    sample = sample_of(seed)
    folds = SplitPlan().folds(sample, count, seed)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(sample)))
    assert all(sorted([*train, *held]) == list(range(len(sample))) for train, held in folds)
    assert np.ptp([np.bincount(sample.y[held], minlength=4) for _, held in folds], axis=0).max() <= 1


@given(seeds)
def test_a_group_stays_together_also_within_a_part_of_the_table(seed):
    groups = np.random.default_rng(seed).integers(0, 40, 300)
    plan, part = SplitPlan(groups=groups), sample_of(seed).take(np.arange(100, 300))
    for train, held in [*plan.folds(part, 5, seed), plan.holdout(part, 0.2, seed)]:
        assert len(held) and not set(groups[100 + train]) & set(groups[100 + held])


@given(seeds)
def test_by_time_the_held_out_rows_are_strictly_later(seed):
    times = np.random.default_rng(seed).integers(0, 30, 300)
    folds = SplitPlan(times=times).folds(sample_of(seed), 4, seed)
    assert len(folds) == 4
    assert all(times[train].max() < times[held].min() for train, held in folds)


@given(seeds, st.floats(0.1, 0.9))
def test_a_holdout_has_its_share_and_leaves_each_class_in_training(seed, share):
    sample = sample_of(seed)
    train, held = SplitPlan().holdout(sample, share, seed)
    assert abs(len(held) - share * len(sample)) <= 2
    assert set(sample.y[train]) == set(sample.y)
