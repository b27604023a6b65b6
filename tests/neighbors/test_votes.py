import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

import fenlei
from contract.estimators import mixed
from fenlei import KNeighborsClassifier
from fenlei.base.context import FitContext
from fenlei.base.splits import SplitPlan


def naive_shares(distances, y, weights, k):
    edge = np.sort(distances, axis=1)[:, [k - 1]]
    inside, tied = distances < edge, distances == edge
    says = (inside + tied * (k - inside.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)) * weights
    return says @ np.eye(y.max() + 1)[y] / says.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes_match_scikit_learn(weights):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 4)), random.integers(0, 3, 300)
    ours = KNeighborsClassifier(6, weights=weights, standardize=False).fit(X[:200], y[:200])
    theirs = neighbors.KNeighborsClassifier(6, weights=weights).fit(X[:200], y[:200])
    assert_allclose(ours.predict_proba(X[150:]), theirs.predict_proba(X[150:]), atol=1e-12)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("k", [1, 4, 30])
def test_tied_rows_share_the_last_places(algorithm, k):
    random = np.random.default_rng(0)
    X, y, weights = random.integers(0, 4, (500, 3)), random.integers(0, 3, 500), random.random(500) + 0.1
    queries = random.integers(-1, 5, (60, 3))
    model = KNeighborsClassifier(k, standardize=False, algorithm=algorithm).fit(X, y, weights)
    expected = naive_shares(((queries[:, None] - X) ** 2).sum(axis=2), y, weights, k)
    assert_allclose(model.predict_proba(queries), expected)


def test_balanced_weights_lift_the_small_class():
    X, y = np.arange(10.0)[:, None], [1, 1] + [0] * 8
    assert_allclose(KNeighborsClassifier(class_weight="balanced").fit(X, y).predict_proba([[0]]), [[3 / 11, 8 / 11]])


def test_auto_scores_every_k_by_leaving_one_out():
    random = np.random.default_rng(0)
    X = random.integers(0, 20, (200, 2))
    y = (X.sum(axis=1) + random.normal(size=200) * 6 > 19).astype(int)
    model = KNeighborsClassifier("auto", standardize=False).fit(X, y)
    distances = ((X[:, None] - X) ** 2).sum(axis=2) + np.diag(np.full(200, np.inf))
    shares = [naive_shares(distances, y, 1, k).round(9) for k in range(1, 31)]
    expected = [np.mean(share.argmax(axis=1) == y) for share in shares]
    assert_allclose(model.loo_scores_, expected)
    assert model.n_neighbors_ == np.argmax(expected) + 1 > 1


def test_auto_leaves_out_a_whole_group():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100, 3)).repeat(3, axis=0), random.integers(0, 2, 100).repeat(3)
    model = KNeighborsClassifier("auto")
    assert model.fit(X, y).loo_scores_[0] == 1
    model.fit_sample(model.read_sample(X, y), FitContext(plan=SplitPlan(groups=np.arange(300) // 3)))
    assert model.loo_scores_.max() < 0.7


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "mahalanobis", "gower", "learned"])
def test_each_metric_takes_a_mixed_table_and_is_saved(metric, tmp_path):
    X, y = mixed(rows=300)
    model = KNeighborsClassifier(metric=metric, random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.8
    assert model.holds_training_rows
    fenlei.save(model, tmp_path / "model")
    assert_array_equal(fenlei.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
