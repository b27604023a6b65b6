import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.model_selection import StratifiedKFold, cross_val_score

from fenlei import LMNN, NCA, KNeighborsClassifier
from fenlei.base.context import FitContext
from fenlei.neighbors.lmnn import margin_slopes
from fenlei.neighbors.pair_loops import nca_slopes
from fenlei.neighbors.pairs import Pairs


def distances(X, components):
    points = X @ components.T
    return ((points[:, None] - points) ** 2).sum(axis=2) + np.diag(np.full(len(X), np.inf))


def assert_matches_finite_differences(pairs, components, slopes, naive):
    loss, gradient = pairs.loss_and_gradient(components, slopes)
    assert loss == pytest.approx(naive(components), rel=1e-5)
    expected = approx_fprime(components.ravel(), lambda flat: naive(flat.reshape(components.shape)), 1e-7)
    assert_allclose(gradient.ravel(), expected, atol=1e-4 * np.abs(expected).max())


@pytest.fixture(params=[2, 4], ids=["reduced", "square"])
def problem(request):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(310, 4)), random.integers(0, 3, 310)
    y[:2] = 3  # too few for three targets
    pairs = Pairs.of(X + 5, y, random.random(310) + 0.5, FitContext(threads=2))
    return pairs, y[:, None] == y, random.normal(size=(request.param, 4))


def test_nca_gradient(problem):
    pairs, same, components = problem

    def naive(components):
        return pairs.weights @ (1 - (softmax(-distances(pairs.X, components), axis=1) * same).sum(axis=1))

    assert_matches_finite_differences(
        pairs, components, lambda *at: nca_slopes(*at, pairs.labels, pairs.weights), naive
    )


def test_lmnn_gradient(problem):
    pairs, same, components = problem
    among_classmates = np.where(same, distances(pairs.X, components), np.inf)
    targets = [[j for j in np.argsort(row)[:3] if row[j] < np.inf] for row in among_classmates]

    def naive(components):
        d = distances(pairs.X, components)
        return sum(
            pairs.weights[i] * (0.7 * d[i, j] + 0.3 * np.maximum(1 + d[i, j] - d[i, ~same[i]], 0).sum())
            for i in range(len(d))
            for j in targets[i]
        )

    assert_matches_finite_differences(pairs, components, margin_slopes(pairs, components, 3, 0.3), naive)


def test_penalty_gradient(problem):
    pairs, _, components = problem
    covariance = np.cov(pairs.X.T, ddof=0)
    covariance += np.diag(covariance.diagonal()) * 4 / 310

    def naive(flat):
        return np.sqrt(310) * np.trace(flat.reshape(-1, 4) @ covariance @ flat.reshape(-1, 4).T)

    penalty, gradient = pairs.penalty_and_gradient(components)
    assert penalty == pytest.approx(naive(components))
    assert_allclose(gradient.ravel(), approx_fprime(components.ravel(), naive), atol=1e-4)


@pytest.mark.shared
@pytest.mark.parametrize("learner", [NCA, LMNN])
def test_learned_metrics_win_back_what_noise_costs(learner, public_set):
    X, y = public_set("vehicle")
    noisy = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 20))])

    def accuracy(X, **options):
        folds = StratifiedKFold(4, shuffle=True, random_state=0)
        return cross_val_score(KNeighborsClassifier(random_state=0, **options), X, y, cv=folds).mean()

    clean, hurt = accuracy(X), accuracy(noisy)
    assert clean - hurt > 0.05
    assert accuracy(noisy, metric="learned", metric_params={"learner": learner()}) > hurt + 0.75 * (clean - hurt)


@pytest.mark.parametrize("learner", [NCA, LMNN])
def test_reduction_finds_the_column_that_matters(learner):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5)) * [1, 1, 0.01, 100, 1] + 7
    model = learner(1, random_state=0).fit(X, X[:, 2] > 7)
    assert abs(np.corrcoef(model.transform(X)[:, 0], X[:, 2])[0, 1]) > 0.97
    assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-8)


def test_memory_is_far_below_the_square_of_the_rows():
    X = np.random.default_rng(0).normal(size=(6000, 3))
    NCA(max_iter=1).fit(X[:50], X[:50, 0] > 0)
    tracemalloc.start()
    NCA(max_iter=1, n_jobs=2).fit(X, X[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) ** 2 / 10
