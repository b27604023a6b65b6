import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import fenlei
from fenlei import GradientBoostingClassifier, GradientBoostingRegressor
from fenlei.base.context import FitContext, Stopped

pytestmark = pytest.mark.filterwarnings("ignore::fenlei.base.estimator.UnseenCategoryWarning")
LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson"]


def noisy(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 3))
    return X, 6 + X[:, 0] - X[:, 1] + np.sin(4 * X[:, 0]) + random.uniform(-1, 1, rows)


@pytest.mark.parametrize("loss", LOSSES)
def test_monotonic_constraints_hold(loss):
    X, y = noisy()
    model = GradientBoostingRegressor(loss=loss, n_estimators=40, monotonic_cst=[1, -1, 0]).fit(X, y)
    for column, direction in ((0, 1), (1, -1)):
        grid = np.repeat(X[:30], 100, axis=0)
        grid[:, column] = np.tile(np.linspace(-2, 2, 100), 30)
        steps = direction * np.diff(model.predict(grid).reshape(30, 100))
        assert steps.min() >= -1e-12
        assert steps.sum(axis=1).mean() > 2
    assert model.trees_.cover.min() >= 20  # no split leaves a side empty


def test_constraints_by_name_and_their_errors():
    X, y = noisy()
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind="x")
    by_name = GradientBoostingClassifier(n_estimators=5, monotonic_cst={"b": -1}).fit(frame, y > 6)
    by_place = GradientBoostingClassifier(n_estimators=5, monotonic_cst=[0, -1, 0, 0]).fit(frame, y > 6)
    assert_array_equal(by_name.predict_proba(frame), by_place.predict_proba(frame))
    for constraints, labels, cause in (
        ({"kind": 1}, y > 6, "'kind' is not a number"),
        ({"d": 1}, y > 6, "'d'"),
        ([1], y > 6, "each of the 4 columns"),
        ({"a": 1}, y.astype(int) % 3, "two classes"),
    ):
        with pytest.raises(ValueError, match=cause):
            GradientBoostingClassifier(monotonic_cst=constraints).fit(frame, labels)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_robust_losses_shrug_off_outliers(loss):
    X, y = noisy()
    spoiled = np.where(np.arange(len(y)) % 25 == 0, 1e6, y)
    assert np.abs(GradientBoostingRegressor(loss=loss, n_estimators=60).fit(X, spoiled).predict(X) - y).mean() < 0.6


def test_a_quantile_covers_its_share_of_new_rows():
    (X, y), (X_new, y_new) = noisy(3000), noisy(3000, seed=1)
    model = GradientBoostingRegressor(loss="quantile", quantile=0.8, random_state=0).fit(X, y)
    assert np.mean(y_new <= model.predict(X_new)) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-70, 0), (2.0**130, 0), (1, 1.7e9)])
def test_the_targets_units_do_not_matter(scale, shift):
    X, y = noisy()
    predictions = [
        GradientBoostingRegressor(random_state=0).fit(X, y * a + b).predict(X) for a, b in ((1, 0), (scale, shift))
    ]
    assert np.abs((predictions[1] - shift) / scale - predictions[0]).mean() < 0.02


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_scale_of_fractional_weights_does_not_matter(factor):
    X, y = noisy()
    weights = np.random.default_rng(0).uniform(0.1, 1, len(y))
    models = [GradientBoostingClassifier(n_estimators=5).fit(X, y > 6, weights * by) for by in (1, factor)]
    assert_allclose(models[1].predict_proba(X), models[0].predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("make", [GradientBoostingRegressor, GradientBoostingClassifier])
def test_continuing_a_saved_fit_equals_one_fit(make, tmp_path):
    X, y = noisy()
    y = y.astype(int) // 4
    options = {"subsample": 0.8, "random_state": 3}
    fenlei.save(make(n_estimators=4, warm_start=True, **options).fit(X, y), tmp_path / "model")
    continued = fenlei.load(tmp_path / "model").set_params(n_estimators=9).fit(X, y)
    whole = make(n_estimators=9, **options).fit(X, y)
    assert continued.n_estimators_ == 9
    assert_allclose(continued.trees_.value, whole.trees_.value, atol=1e-6)
    with pytest.raises(ValueError, match="at least the 9 rounds"):
        continued.set_params(n_estimators=2).fit(X, y)
    assert continued.n_estimators_ == 9


def test_early_stopping_keeps_the_best_round_on_the_users_rows():
    (X, y), (X_val, y_val) = noisy(400), noisy(400, seed=1)
    options = {"n_estimators": 300, "learning_rate": 0.3, "n_iter_no_change": 20}
    stopped = GradientBoostingClassifier(**options).fit(X, y > 6, X_val=X_val, y_val=y_val > 6)
    unstopped = GradientBoostingClassifier(**options, early_stopping=False).fit(X, y > 6)
    losses = [log_loss(y_val > 6, stage) for stage in unstopped.staged_predict_proba(X_val)]
    assert stopped.n_estimators_ == np.argmin(losses) + 1 < 100
    assert_allclose(stopped.validation_loss_, losses[: stopped.n_estimators_], rtol=1e-4)
    assert log_loss(y_val > 6, stopped.predict_proba(X_val)) == pytest.approx(min(losses))


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}], ids=["default", "hold-out"])
def test_noise_is_not_learned(options):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"number": random.random(6000), "customer": random.integers(0, 1500, 6000).astype(str)})
    y = random.random(6000) < 0.3
    model = GradientBoostingClassifier(random_state=0, **options).fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 1.01 * log_loss(y[3000:], [0.3] * 3000)


def test_weights_that_follow_the_class_do_not_leak_into_the_statistics():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame({"id": np.arange(2000).astype(str)}), random.random(2000) < 0.2
    model = GradientBoostingClassifier(n_estimators=30, random_state=0).fit(X, y, sample_weight=np.where(y, 4, 1))
    assert model.predict_proba({"id": "new"})[0, 1] == pytest.approx(0.5, abs=0.05)


def test_a_signal_in_a_pair_of_large_categories_is_found(tmp_path):
    random = np.random.default_rng(0)
    first, second = random.integers(0, 60, (2, 6000)), random.integers(0, 8, 6000)
    X = pd.DataFrame({"user": first[0].astype(str), "item": second.astype(str)})
    y = (random.random((60, 8)) < 0.5)[first[0], second]
    model = GradientBoostingClassifier(random_state=0).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > 0.97
    assert GradientBoostingClassifier(category_pairs=False, n_estimators=50).fit(X[:4000], y[:4000]).score(X, y) < 0.95
    fenlei.save(model, tmp_path / "model")
    assert_array_equal(fenlei.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_importances_name_the_columns_that_matter():
    X, y = noisy()
    importances = GradientBoostingRegressor(n_estimators=30).fit(X, y).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[2] < 0.02 < 0.3 < importances[:2].min()


def test_a_million_sparse_columns_are_not_made_dense():
    random = np.random.default_rng(0)
    y = random.random(20_000) < 0.5
    columns = np.column_stack([random.integers(2, 10**6, 20_000), y]).ravel()
    X = scipy.sparse.csr_array((np.ones(40_000), columns, np.arange(0, 40_001, 2)), shape=(20_000, 10**6))
    assert GradientBoostingClassifier(n_estimators=3).fit(X, y).score(X, y) == 1


def test_edges_are_float64():
    X = 1.7e9 + np.arange(200)[:, None] * 1e-6
    y = np.arange(200) >= 77
    assert GradientBoostingClassifier(n_estimators=20, min_samples_leaf=1).fit(X, y).score(X, y) == 1


def test_a_deadline_stops_the_fit_and_leaves_no_half_model():
    model = GradientBoostingRegressor()
    with pytest.raises(Stopped):
        model.fit_sample(model.read_sample(*noisy()), FitContext(deadline=time.monotonic() - 1))
    assert not model.__sklearn_is_fitted__()


@pytest.mark.shared
@pytest.mark.parametrize(("name", "most"), [("shuttle", 0.002), ("amazon_access", 0.15), ("credit_g", 0.5)])
def test_default_quality(name, most, public_set):
    X, y = public_set(name)
    order = np.random.RandomState(0).permutation(len(y))
    train, test = np.split(order, [int(0.7 * len(y))])
    model = GradientBoostingClassifier(random_state=0).fit(X.iloc[train], y.iloc[train])
    assert log_loss(y.iloc[test], model.predict_proba(X.iloc[test]), labels=model.classes_) < most
