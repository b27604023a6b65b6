import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

from fenlei import LinearSVC


def objective(model, X, y, weights):
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    losses = np.maximum(1 - signs * (X @ model.coef_.T + model.intercept_), 0) ** (1 if model.loss == "hinge" else 2)
    penalty = np.square(model.coef_).sum(axis=1) + np.square(model.intercept_ / model.intercept_scaling)
    return penalty / 2 + model.C * weights @ losses


def table(layout):
    if layout == "text":
        X = scipy.sparse.random_array((400, 3000), density=0.01, rng=0, format="csr")
        return X, np.digitize(X @ np.random.default_rng(0).normal(size=3000), [-1, 1])
    if layout == "tall sparse":
        X = scipy.sparse.random_array((3000, 270), density=0.07, rng=0, format="csr")
        return X, X @ np.random.default_rng(0).normal(size=270) + np.random.default_rng(1).normal(size=3000) > 0
    X, y = make_classification(300, {"separable": 290, "wide": 1300}.get(layout, 12), n_informative=6, random_state=0)
    return scipy.sparse.csr_array(X) if layout == "narrow sparse" else X, y


@pytest.mark.parametrize("layout", ["dense", "separable", "wide", "narrow sparse", "tall sparse", "text"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("options", [{"C": 0.3, "intercept_scaling": 2.0}, {"fit_intercept": False}])
def test_reaches_liblinears_objective(layout, loss, options):
    X, y = table(layout)
    weights = np.random.default_rng(0).random(len(y)) + 0.5
    ours = LinearSVC(loss=loss, standardize=False, random_state=0, **options).fit(X, y, weights)
    theirs = svm.LinearSVC(loss=loss, tol=1e-7, max_iter=10**6, random_state=0, **options).fit(X, y, weights)
    assert_allclose(objective(ours, X, y, weights), objective(theirs, X, y, weights), rtol=2e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_are_in_the_users_units(fit_intercept):
    X, y = table("dense")
    X = (X + 2) * np.logspace(-3, 4, X.shape[1])
    model = LinearSVC(fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-9)
    assert model.intercept_.any() == fit_intercept


def test_millions_of_columns():
    random = np.random.default_rng(0)
    y = np.arange(600) % 2
    columns = np.column_stack([y, random.integers(2, 3_000_000, (600, 9))])
    X = scipy.sparse.csr_array((np.ones(6000), columns.ravel(), np.arange(0, 6001, 10)), shape=(600, 3_000_000))
    assert LinearSVC().fit(X[:400], y[:400]).score(X[400:], y[400:]) == 1


@pytest.mark.parametrize("layout", ["dense", "text"])
def test_stopping_early_warns(layout):
    with pytest.warns(ConvergenceWarning):
        LinearSVC(max_iter=1).fit(*table(layout))
