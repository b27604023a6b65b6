import types

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from contract.estimators import mixed, numbers
from fenlei import AutoClassifier, GradientBoostingClassifier
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import fitted
from fenlei.selection import budget

QUICK = [GradientBoostingClassifier(n_estimators=10)]


@pytest.fixture
def clock(monkeypatch):
    """A clock that only the tests move."""
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Slow, "clock", clock, raising=False)
    return clock


class Slow(Classifier):
    """Takes `cost` seconds for each 100 rows, and gives the right class of `numbers` the probability `skill`."""

    cost: float = 1.0
    skill: float = 0.6
    compiles: bool = False
    rows_: int = fitted()

    def _fit(self, sample, context):
        self.rows_ = len(sample)
        if self.compiles:
            with event.trigger_event("numba:compiler_lock"):
                self.clock.now += 1000
        for _ in range(10):
            self.clock.now += self.cost * len(sample) / 1000
            context.checkpoint()

    def _proba(self, table, threads):
        return np.where(table.dense[:, :1] == [0, 1], self.skill, 1 - self.skill)


def search(seconds, *models, rows=100):
    y = np.arange(rows) % 2
    return AutoClassifier(seconds, models, n_jobs=1).fit(y[:, None], y)


def test_only_fully_scored_candidates_are_ranked_and_the_refit_is_within_the_budget(clock):
    model = search(20, Slow(skill=0.6), Slow(skill=0.99, cost=10), Slow(skill=0.7))
    assert [estimator.skill for estimator in model.models_] == [0.7, 0.6]
    assert_allclose([entry["log_loss"] for entry in model.leaderboard_], -np.log([0.7, 0.6]))
    assert (model.model_.rows_, model.findings_) == (100, [])
    assert clock.now <= 20


def test_compiling_is_not_charged(clock):
    assert len(search(20, Slow(compiles=True), Slow(skill=0.7, compiles=True)).leaderboard_) == 2


def test_a_refit_that_runs_out_of_time_leaves_a_folds_model(clock):
    model = search(17, Slow(cost=0.1), Slow(skill=0.9, cost=3.9))
    assert (model.model_.skill, model.model_.rows_, model.findings_[0]["kind"]) == (0.9, 80, "budget")
    assert clock.now <= 1.1 * 17


@pytest.mark.parametrize(("seconds", "share_held_out", "share_fitted"), [(500, 1, 1), (40, 0.2, 1), (10, 0.08, 0.4)])
def test_a_large_table_gets_the_splits_that_it_can_afford(clock, seconds, share_held_out, share_fitted):
    model = search(seconds, Slow(cost=0.01), rows=100_000)
    assert_allclose(np.isfinite(model.oof_proba_).mean(), share_held_out, rtol=0.15)
    assert_allclose(model.model_.rows_ / 100_000, share_fitted, rtol=0.15)
    assert clock.now <= seconds


def test_any_budget_gives_a_usable_model():
    X, y = mixed()
    model = AutoClassifier(budget=1e-9).fit(X, y)
    assert len(model.leaderboard_) == 1
    assert model.score(*mixed(seed=1)) > 0.8


def test_the_whole_portfolio():
    X, y = numbers(rows=60, classes=2)
    shares = []
    model = AutoClassifier(budget=1e6, random_state=0).fit(X, y, progress=shares.append)
    scores = [entry["log_loss"] for entry in model.leaderboard_]
    assert len(scores) == len(model.models_) > 3
    assert scores == sorted(scores)
    assert_allclose(scores[0], log_loss(y, model.oof_proba_))
    assert repr(model.model_) == repr(model.models_[0])
    assert 0 <= min(shares) < 0.5 < max(shares) <= 1


def test_rows_without_a_label_are_left_out_and_counted():
    X, y = mixed()
    labels = pd.Series(np.array(["a", "b", "c"])[y], name="plan_type").where(np.arange(150) % 10 < 9)
    model = AutoClassifier(models=QUICK, random_state=0).fit(X, labels)
    kept = AutoClassifier(models=QUICK, random_state=0).fit(X[labels.notna()], labels.dropna())
    assert model.findings_ == [
        {"kind": "unlabelled", "columns": ["plan_type"], "message": "15 rows have no label and are left out."}
    ]
    assert_array_equal(np.isnan(model.oof_proba_[:, 0]), labels.isna())
    assert_array_equal(model.predict_proba(X), kept.predict_proba(X))


def test_id_columns_are_found_and_measurements_are_not():
    random = np.random.default_rng(0)
    y = np.arange(200) // 100  # sorted by class, so that the row's number gives it away
    unique = random.choice(10**6, 200, replace=False)
    ids = {"row": np.arange(200), "CustomerID": unique, "key": [f"K{value}" for value in unique]}
    kept = {"income": unique, "shop_id": unique % 7, "paid": unique + 1, "day": random.permutation(200)}
    X = pd.DataFrame(kept | ids)
    model = AutoClassifier(models=QUICK, random_state=0).fit(X, y)
    assert [(finding["kind"], *finding["columns"]) for finding in model.findings_] == [("id", name) for name in ids]
    assert model.estimate_["roc_auc"]["low"] < 0.5
    assert_array_equal(model.predict_proba(X), model.predict_proba(X[list(kept)]))
    assert AutoClassifier(models=QUICK, id_columns=["key"]).fit(X, y).estimate_["roc_auc"]["value"] > 0.95


def test_groups_stay_together_and_time_runs_forward():
    random = np.random.default_rng(0)
    customers = np.repeat(np.arange(80), 5)
    X, y = random.random((80, 3))[customers], random.integers(2, size=80)[customers]
    model = AutoClassifier(models=[GradientBoostingClassifier(n_estimators=40, min_samples_leaf=1)], random_state=0)
    assert model.fit(X, y).estimate_["roc_auc"]["low"] > 0.9
    assert model.fit(X, y, groups=[f"c{at}" for at in customers]).estimate_["roc_auc"]["low"] < 0.5
    days = pd.Series(pd.date_range("2024-01-01", periods=400))[::-1]
    for times in (days, days.astype(str), days.astype(int)):
        assert_array_equal(np.isnan(model.fit(X, y, time=times).oof_proba_[:, 0]), np.arange(400) >= 333)


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({}, np.arange(150) % 140, "nearly a class per row"),
        ({}, np.zeros(150), "only one class"),
        ({}, [None] * 150, "no labels"),
        ({"models": ["bosting"]}, np.arange(150) % 2, "did you mean 'boosting'"),
        ({"metric": "speed"}, np.arange(150) % 2, "metric"),
    ],
)
def test_refusals(options, labels, cause):
    with pytest.raises(ValueError, match=cause):
        AutoClassifier(**options).fit(numbers()[0], labels)
