"""Boosting against a naive implementation and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingRegressor

from fenlei import GradientBoostingClassifier, GradientBoostingRegressor
from fenlei.ensemble.boosting import team


def naive_tree(X, g, h, leaves, fewest, l1, l2):
    """Each row's Newton step, from trying every threshold and both ways for missing cells."""

    def shrunk(rows):
        return np.sign(g[rows].sum()) * max(abs(g[rows].sum()) - l1, 0)

    def score(rows):
        return shrunk(rows) ** 2 / (h[rows].sum() + l2)

    def best_split(rows):
        best = 0, None, None
        for column in X[rows].T:
            for threshold in np.unique(column[~np.isnan(column)]):
                for goes_left in (column <= threshold, ~(column > threshold)):
                    left, right = rows[goes_left], rows[~goes_left]
                    if min(len(left), len(right)) >= fewest:
                        best = max(best, (score(left) + score(right) - score(rows), left, right), key=lambda s: s[0])
        return best

    parts = [np.arange(len(X))]
    while len(parts) < leaves:
        at, (gain, left, right) = max(enumerate(map(best_split, parts)), key=lambda pair: pair[1][0])
        if gain <= 0:
            break
        parts[at : at + 1] = left, right
    steps = np.empty(len(X))
    for rows in parts:
        steps[rows] = -shrunk(rows) / (h[rows].sum() + l2)
    return steps


def table_with_gaps(seed, rows=200, columns=10):
    random = np.random.default_rng(seed)
    X = random.integers(-3, 5, (rows, columns)).astype(float)
    signal = X[:, 0] * X[:, 1] / 4 + np.sin(X[:, -1]) + random.normal(size=rows)
    X[random.random(X.shape) < 0.1] = np.nan
    return X, signal, random.uniform(0.5, 1.5, rows)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "binary", "multiclass"])
@pytest.mark.parametrize("l1", [0.0, 0.5])
def test_each_round_matches_the_naive_one(loss, l1):
    X, signal, weights = table_with_gaps(seed=len(loss))
    options = {"n_estimators": 3, "max_leaf_nodes": 5, "min_samples_leaf": 7, "l2_regularization": 2.0}
    options |= {"l1_regularization": l1, "learning_rate": 0.1}
    if loss in ("binary", "multiclass"):
        y = np.digitize(signal, [0] if loss == "binary" else [-1, 1])
        model = GradientBoostingClassifier(**options).fit(X, y, weights)
        stages = [stage.reshape(len(X), -1) for stage in model.staged_decision_function(X)]
        priors = np.log(np.bincount(y, weights) / weights.sum())
        start = np.diff(priors) if loss == "binary" else priors
    else:
        y, link = (np.exp(signal / 2).round(), np.log) if loss == "poisson" else (signal, np.asarray)
        model = GradientBoostingRegressor(loss=loss, **options).fit(X, y, weights)
        stages = [link(stage)[:, None] for stage in model.staged_predict(X)]
        start = [link(np.average(y, weights=weights))]

    scores, weights = np.tile(start, (len(X), 1)), weights / weights.mean()
    assert len(stages) == 3
    for stage in stages:
        if loss == "multiclass":
            p = softmax(scores, axis=1)
            g, h = p - np.eye(3)[y], 1.5 * p * (1 - p)
        else:
            mean = {"binary": expit, "poisson": np.exp, "squared_error": np.copy}[loss](scores)
            g, h = mean - y[:, None], {"binary": mean * (1 - mean), "poisson": mean}.get(loss, np.ones_like(mean))
        for output in range(scores.shape[1]):
            scores[:, output] += 0.1 * naive_tree(X, g[:, output] * weights, h[:, output] * weights, 5, 7, l1, 2.0)
        assert_allclose(stage, scores, atol=1e-5)


def test_a_long_fit_matches_scikit_learn():
    X, y, _ = table_with_gaps(0, rows=3000)
    shared = {"max_leaf_nodes": 12, "min_samples_leaf": 20, "l2_regularization": 1.0, "early_stopping": False}
    ours = GradientBoostingRegressor(n_estimators=25, **shared).fit(X, y)
    assert_allclose(
        ours.predict(X), HistGradientBoostingRegressor(max_iter=25, **shared).fit(X, y).predict(X), atol=1e-4
    )


def test_a_category_split_is_the_best_subset():
    random = np.random.default_rng(0)
    codes, means = np.arange(800) % 8, random.normal(size=8)
    y = means[codes] + random.normal(size=800) / 10
    options = {"n_estimators": 1, "max_leaf_nodes": 2, "learning_rate": 1, "l2_regularization": 0}
    model = GradientBoostingRegressor(**options, categorical_features=[0]).fit(codes[:, None], y)
    sides = [(subset >> codes & 1).astype(bool) for subset in range(1, 255)]
    least = min(y[side].var() * side.sum() + y[~side].var() * (~side).sum() for side in sides)
    assert ((model.predict(codes[:, None]) - y) ** 2).sum() == pytest.approx(least)


@pytest.mark.parametrize(("loss", "level"), [("absolute_error", 0.5), ("quantile", 0.8)])
def test_a_leaf_takes_its_rows_quantile(loss, level):
    side = np.arange(202) % 2
    y = np.random.default_rng(0).exponential(size=202) + 20 * side
    options = {"n_estimators": 1, "max_leaf_nodes": 2, "learning_rate": 1}
    model = GradientBoostingRegressor(loss=loss, alpha=0.8, **options).fit(side[:, None], y)
    expected = [np.quantile(y[side == value], level, method="inverted_cdf") for value in (0, 1)]
    assert_allclose(model.predict([[0], [1]]), expected, rtol=1e-5)


@given(seed=st.integers(0, 1000), fewest=st.integers(1, 40), depth=st.integers(1, 6), leaves=st.integers(2, 40))
def test_trees_keep_their_limits(seed, fewest, depth, leaves):
    X, y, _ = table_with_gaps(seed)
    limits = {"min_samples_leaf": fewest, "max_depth": depth, "max_leaf_nodes": leaves}
    model = GradientBoostingRegressor(n_estimators=1, categorical_features=[1], **limits).fit(X, y)
    _, sizes = np.unique(model.predict(X), return_counts=True)
    assert sizes.min() >= fewest
    assert 1 < len(sizes) <= min(leaves, 2**depth)
    assert sorted(sizes) == sorted(model.trees_.cover[model.trees_.child_count == 0])


@given(seed=st.integers(0, 1000))
def test_sparse_input_gives_the_dense_model(seed):
    X, y, weights = table_with_gaps(seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.6] = 0
    sparse = scipy.sparse.csr_array(X)
    models = [GradientBoostingRegressor(n_estimators=4, max_leaf_nodes=6).fit(data, y, weights) for data in (X, sparse)]
    assert_allclose(models[1].predict(sparse), models[0].predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "columns", "classes", "layout"),
    [
        pytest.param(30_000, 5, 2, np.asarray, id="rows are divided"),
        pytest.param(600, 90, 2, np.asarray, id="groups are divided"),
        pytest.param(3000, 12, 5, np.asarray, id="classes go side by side"),
        pytest.param(3000, 40, 2, scipy.sparse.csr_array, id="sparse"),
        pytest.param(300_000, 3, 2, np.asarray, id="rounded at random"),
    ],
)
def test_neither_threads_nor_memory_change_the_model(rows, columns, classes, layout, monkeypatch):
    X, signal, _ = table_with_gaps(1, rows, columns)
    X, y = layout(X), np.digitize(signal, np.linspace(-1, 1, classes - 1))
    options = {"n_estimators": 4, "subsample": 0.7, "max_features": 0.6, "split_noise": 0.5, "random_state": 1}

    def fit(threads):
        return (
            GradientBoostingClassifier(**options, categorical_features=[1], n_jobs=threads).fit(X, y).predict_proba(X)
        )

    expected = fit(1)
    assert_array_equal(fit(2), expected)
    assert_array_equal(fit(3), expected)
    monkeypatch.setattr(team, "HISTOGRAM_BYTES", 20_000)
    assert_array_equal(fit(2), expected)


def test_random_rounding_is_as_good_as_exact_sums():
    X, y, _ = table_with_gaps(2, rows=300_000, columns=3)
    shared = {"max_leaf_nodes": 8, "l2_regularization": 1.0, "early_stopping": False}
    ours = GradientBoostingRegressor(n_estimators=5, **shared).fit(X, y)
    assert_allclose(
        ours.predict(X), HistGradientBoostingRegressor(max_iter=5, **shared).fit(X, y).predict(X), atol=1e-4
    )


def test_a_batch_is_predicted_as_its_rows_are():
    X, y, _ = table_with_gaps(3, rows=700)
    X[:, 2] += np.random.default_rng(0).random(700)
    model = GradientBoostingClassifier(n_estimators=20, categorical_features=[0, 1]).fit(X, np.digitize(y, [-1, 1]))
    assert_array_equal(model.predict_proba(X), np.vstack([model.predict_proba(row[None]) for row in X]))


def test_a_whole_max_features_is_a_count():
    X = np.random.default_rng(0).normal(size=(200, 4))
    count, share, every = (
        GradientBoostingRegressor(n_estimators=5, max_features=size, random_state=0).fit(X, X[:, 0]).predict(X)
        for size in (1, 0.25, 1.0)
    )
    assert_array_equal(count, share)
    assert not np.allclose(count, every)
