"""The course of a search, on a simulated runner and clock."""

import dataclasses
import pickle
import types

import numpy as np
import pytest
from numba.core import event
from numpy.testing import assert_allclose, assert_array_equal

from contract.estimators import mixed
from fenlei import AutoClassifier
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import fitted
from fenlei.selection import clock as clock_module
from fenlei.selection.clock import clock
from fenlei.selection.units import run_unit


@pytest.fixture
def wall(monkeypatch):
    """A time of day that only the tests move."""
    wall = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(clock_module, "time", types.SimpleNamespace(monotonic=lambda: wall.now))
    monkeypatch.setattr(clock, "compile_seconds", 0.0)
    return wall


class Simulation:
    """A runner whose units take `duration(unit, outcome)`. All that passes between it and the search is pickled."""

    def __init__(self, wall, slots, duration, interrupted_at=np.inf):
        self.wall, self.slots, self.threads, self.duration = wall, slots, 1, duration
        self.interrupted_at, self.flights, self.units, self.most_in_flight = interrupted_at, {}, [], 0

    def open(self, workload):
        self.workload = pickle.loads(pickle.dumps(workload))

    def submit(self, unit):
        try:
            outcome = pickle.loads(pickle.dumps(run_unit(self.workload, pickle.loads(pickle.dumps(unit)))))
            outcome = dataclasses.replace(outcome, fit_seconds=self.duration(unit, outcome))
            outcome.predict_seconds = getattr(unit.estimator, "lag", 0) * len(outcome.probabilities) / 1000
        except ValueError as error:
            outcome = error
        self.units.append(unit)
        self.flights[len(self.units)] = self.wall.now + getattr(outcome, "fit_seconds", 0), outcome
        self.most_in_flight = max(self.most_in_flight, len(self.flights))
        return len(self.units)

    def wait(self, tickets, seconds):
        self.wall.now = min(self.wall.now + seconds, *(self.flights[ticket][0] for ticket in tickets))
        if self.wall.now > self.interrupted_at:
            raise KeyboardInterrupt
        return [ticket for ticket in tickets if self.flights[ticket][0] <= self.wall.now]

    def result(self, ticket):
        if isinstance(outcome := self.flights.pop(ticket)[1], Exception):
            raise outcome
        return outcome

    def cancel(self, ticket):
        del self.flights[ticket]

    def close(self):
        self.flights.clear()


class Slow(Classifier):
    """Takes `cost` seconds for each 100 rows, and `lag` to predict 1,000. It reads the class off the first columns."""

    cost: float = 1.0
    columns: int = 1
    lag: float = 0.0
    rows_: int = fitted()

    def _fit(self, sample, context):
        if not self.columns:
            raise ValueError("no columns")
        self.rows_ = len(sample)

    def _proba(self, table, threads):
        chances = 1 / (1 + np.exp(-table.dense[:, : self.columns].sum(axis=1)))
        return np.column_stack([1 - chances, chances])


def search(wall, seconds, *models, rows=400, slots=1, interrupted_at=np.inf, **options):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    y = X.sum(axis=1) + random.logistic(size=rows) > 0
    runner = Simulation(wall, slots, lambda unit, outcome: unit.estimator.cost * outcome.rows / 100, interrupted_at)
    return AutoClassifier(seconds, models, random_state=0, **options).fit(X, y, runner=runner)


def states(model):
    return [trial["state"] for trial in model.trials_]


def test_only_fully_scored_candidates_are_ranked_and_the_refit_is_within_the_budget(wall):
    model = search(wall, 40, Slow(cost=0.1), Slow(cost=5, columns=3), Slow(cost=0.1, columns=2))
    assert states(model) == ["scored", "unfinished", "scored"]
    assert [estimator.columns for estimator in model.models_] == [2, 1]
    assert [learner.classifier.rows_ for learner in model.model_.members[0].learners] == [400]
    assert wall.now <= 40


def test_without_time_for_a_refit_the_folds_models_serve(wall):
    model = search(wall, 49, Slow(cost=1))
    assert {learner.classifier.rows_ for learner in model.model_.members[0].learners} <= {319, 320, 321}
    assert (wall.now <= 49, model.findings_) == (True, [])


def test_a_large_table_gets_a_hold_out_and_the_rows_that_there_is_time_for(wall):
    model = search(wall, 0.6, Slow(cost=0.0001), rows=200_000)
    assert np.isfinite(model.oof_proba_[:, 0]).sum() == 20_000
    assert [finding["kind"] for finding in model.findings_] == ["budget"]
    assert wall.now <= 0.6


def test_the_clock_stands_still_while_kernels_compile(wall):
    wall.now = 3
    with event.trigger_event("numba:compile"), event.trigger_event("numba:compile"):
        wall.now += 1000
        assert (clock.now(), clock.is_compiling) == (3, True)
    wall.now += 2
    assert (clock.now(), clock.compile_seconds) == (5, 1000)


def test_a_failure_is_named_and_the_search_goes_on(wall):
    model = search(wall, 500, Slow(columns=0), Slow())
    assert states(model) == ["failed", "scored"]
    assert "'Slow(columns=0)' failed" in model.findings_[0]["message"]
    with pytest.raises(ValueError, match=r"every candidate failed.*no columns"):
        search(wall, 500, Slow(columns=0))


def test_ctrl_c_keeps_the_best_so_far(wall):
    with pytest.raises(KeyboardInterrupt):
        search(wall, 500, Slow(), interrupted_at=1)
    with pytest.warns(UserWarning, match="interrupted"):
        model = search(wall, 500, Slow(cost=0.1), Slow(columns=3), interrupted_at=20)
    assert (states(model), model.findings_[0]["kind"]) == (["scored", "unfinished"], "interrupted")
    assert model.predict([[3, 0, 0], [-3, 0, 0]]).tolist() == [True, False]


def test_a_cap_on_prediction_time(wall):
    models = Slow(columns=3, lag=2), Slow(columns=2, lag=0.5), Slow(columns=1, lag=0.4)
    for cap, columns, kinds in ((10, 3, []), (0.6, 2, []), (0.1, 1, ["predict_time"])):
        model = search(wall, 500, *models, max_predict_time=cap)
        assert model.model_.members[0].estimator.columns == columns
        assert sum(m.estimator.lag * len(m.learners) for m in model.model_.members) <= max(cap, 0.4)
        assert [finding["kind"] for finding in model.findings_] == kinds


@pytest.mark.whole_program
def test_trials_give_one_result_on_any_number_of_workers_in_any_order(wall):
    X, y = mixed(rows=1100)
    y, random = y == 0, np.random.default_rng(0)
    model = AutoClassifier(models=["linear", "tree", "bayes", "neighbors"], trials=22, random_state=3, n_jobs=2)
    expected = model.fit(X, y).predict_proba(X), model.trials_, model.estimate_
    assert "dropped" in states(model)
    for slots in (1, 7):
        runner = Simulation(wall, slots, lambda *_: random.exponential(0.2))
        assert_array_equal(model.fit(X, y, runner=runner).predict_proba(X), expected[0])
        assert (model.trials_, model.estimate_, runner.most_in_flight) == (*expected[1:], slots)


@pytest.mark.whole_program
def test_the_search_stops_when_more_time_cannot_help(wall):
    X, y = mixed(rows=1600)
    model = AutoClassifier(10_000, ["bayes"], random_state=0).fit(X, y, runner=Simulation(wall, 2, lambda *_: 0.1))
    assert 10 < len(model.trials_) < 100
    assert wall.now < 50


def test_any_budget_gives_a_usable_model():
    statuses = []
    model = AutoClassifier(budget=1e-9, random_state=0).fit(*mixed(), watch=statuses.append)
    assert len(model.leaderboard_) == 1
    assert model.score(*mixed(seed=1)) > 0.8
    assert_allclose(statuses[-1].leaderboard[0]["log_loss"], model.leaderboard_[0]["log_loss"])
