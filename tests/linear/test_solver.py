"""Penalised fits reach the optimum, by every method and on every layout."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fenlei import LinearRegression, LogisticRegression, PoissonRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
CLOSE = 2e-5


def problem(rows, columns, classes, density=1.0, seed=0):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))) * (
        random.random((rows, columns)) < density
    )
    scores = X @ random.normal(size=(columns, classes)) * 2 / (density * columns) ** 0.5
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    return X if density == 1 else scipy.sparse.csr_array(X), y


def objective(model, X, y, alpha, l1_ratio):
    scores = X @ model.coef_.T + model.intercept_
    scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    loss = -scipy.special.log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()
    return loss + alpha * (l1_ratio * np.abs(model.coef_).sum() + (1 - l1_ratio) / 2 * np.square(model.coef_).sum())


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "shape", [(500, 9, 2), (400, 7, 5), (60, 300, 2), (300, 400, 2, 0.03), (200, 90, 6, 0.1)], ids=str
)
def test_every_method_reaches_scikit_learns_objective(shape, l1_ratio):
    X, y = problem(*shape)
    solver = "newton-cd" if l1_ratio else "newton-cg"
    theirs = linear_model.LogisticRegression(alpha=2, l1_ratio=l1_ratio, solver=solver, tol=1e-7, max_iter=1000)
    least = objective(theirs.fit(X, y), X, y, 2, l1_ratio)
    for method in ("auto", "newton-cholesky", "lbfgs", "gd"):
        ours = LogisticRegression(alpha=2, l1_ratio=l1_ratio, solver=method, standardize=False).fit(X, y)
        assert objective(ours, X, y, 2, l1_ratio) == pytest.approx(least, rel=CLOSE), method


@given(
    st.integers(8, 150),
    st.integers(1, 40),
    st.integers(2, 7),
    st.sampled_from([1.0, 0.3]),
    st.sampled_from([0, 0.3, 1]),
    st.booleans(),
)
def test_the_conditions_of_an_optimum_hold(rows, columns, classes, density, l1_ratio, fit_intercept):
    X, y = problem(rows, columns, classes, density, seed=rows)
    weights = np.random.default_rng(columns).uniform(0.1, 3, rows)
    model = LogisticRegression(l1_ratio=l1_ratio, standardize=False, fit_intercept=fit_intercept, tol=1e-12)
    residuals = (model.fit(X, y, weights).predict_proba(X) - np.eye(classes)[y]) * weights[:, None]
    slopes = (X.T @ residuals).T[classes == 2 :] + (1 - l1_ratio) * model.coef_
    allowed = np.where(model.coef_ == 0, np.clip(slopes, -l1_ratio, l1_ratio), -l1_ratio * np.sign(model.coef_))
    assert_allclose(slopes, allowed, atol=1e-4)
    assert_allclose(residuals.sum(axis=0) if fit_intercept else model.intercept_, 0, atol=1e-4)


def test_penalised_regressions_match_scikit_learn():
    X, y = problem(300, 12, 6)
    for ours, theirs in (
        (LinearRegression(alpha=0.05, l1_ratio=0.7), linear_model.ElasticNet(alpha=0.05, l1_ratio=0.7, tol=1e-12)),
        (LinearRegression(alpha=0.1), linear_model.Ridge(alpha=0.1 * len(y))),
        (PoissonRegressor(alpha=0.3), linear_model.PoissonRegressor(alpha=0.3, tol=1e-10)),
    ):
        ours.set_params(standardize=False, tol=1e-10).fit(X, y)
        assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-6)
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_units_change_only_the_coefficients(classes):
    X, y = problem(400, 6, classes)
    units = np.logspace(-6, 9, 6)
    plain, raw = LogisticRegression().fit(X, y), LogisticRegression().fit(X * units + 50 * units, y)
    assert_allclose(raw.coef_ * units, plain.coef_, atol=1e-7)
    theirs = linear_model.LogisticRegression(tol=1e-9).fit(scaled := (X - X.mean(axis=0)) / X.std(axis=0), y)
    assert_allclose(raw.predict_proba(X * units + 50 * units), theirs.predict_proba(scaled), atol=2e-3)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["adult", "lending_club", "shuttle", "vehicle", "pd_speech", "soybean"])
def test_the_defaults_converge_on_raw_tables(public_set, name):
    X, y = public_set(name)
    X, y = X[:: len(X) // 10_000 + 1], y[:: len(X) // 10_000 + 1]
    exact = LogisticRegression(tol=1e-11).fit(X, y).predict_proba(X)
    assert np.abs(LogisticRegression().fit(X, y).predict_proba(X) - exact).mean() < 2e-4


@pytest.mark.parametrize("alpha", [1, 1e-3])
@pytest.mark.parametrize("oddity", ["none", "rare column", "rare class", "periodic", "collinear"])
def test_a_head_start_from_some_rows_of_a_tall_table_changes_no_result(oddity, alpha):
    X, y = problem(90_000, 14, 2)
    if oddity == "rare column":
        X[:, :2] = 0
        X[1:200:17, 0] = X[:30, 1] = 1
    elif oddity == "rare class":
        y[::17] = y[300:] = 0
    elif oddity == "periodic":
        X[::17] *= 30
    elif oddity == "collinear":
        X[:, 2] = X[:, 0] - X[:, 1]
    ours = LogisticRegression(alpha=alpha, standardize=False).fit(X, y)
    theirs = linear_model.LogisticRegression(alpha=alpha, solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert objective(ours, X, y, alpha, 0) == pytest.approx(objective(theirs, X, y, alpha, 0), rel=CLOSE)
    assert len(ours.summary().collinear) == (oddity == "collinear")
    assert oddity != "none" or ours.n_iter_ <= 3


def test_stopping_short_is_reported():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = LogisticRegression(max_iter=1).fit(*problem(200, 5, 3))
    assert "did not converge" in str(model.summary())


def test_a_warm_start_needs_fewer_steps():
    X, y = problem(300, 8, 3)
    model = LogisticRegression(warm_start=True).fit(X * 7 + 3, y)
    cold, coefficients = model.n_iter_, model.coef_
    assert model.fit(X * 7 + 3, y).n_iter_ < cold
    assert_allclose(model.coef_, coefficients, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_very_wide_table_is_solved_in_its_row_space(classes):
    X, y = np.random.default_rng(0).normal(size=(40, 1200)), np.arange(40) % classes
    X[1], weights = X[0], np.arange(40) % 3 + 1
    ours = LogisticRegression(alpha=5, standardize=False, tol=1e-8).fit(X, y, weights)
    peer = linear_model.LogisticRegression(alpha=5, solver="newton-cg", tol=1e-10).fit(X, y, weights)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    assert ours.n_iter_ <= 5
    ridge = LinearRegression(alpha=0.5, standardize=False).fit(X, y)
    assert_allclose(ridge.coef_, linear_model.Ridge(0.5 * len(y)).fit(X, y).coef_, atol=1e-9)
