import dataclasses
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import fenlei
from contract.estimators import mixed
from fenlei import MLPClassifier
from fenlei.base.context import FitContext, Stopped
from fenlei.neural.inputs import TabularInputs
from fenlei.neural.schedules import Schedule
from fenlei.neural.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
both_presets = pytest.mark.parametrize("preset", ["tabular", "plain"])


def network(*arguments, **options):
    return MLPClassifier(*arguments, **{"random_state": 0, "n_jobs": 1} | options)


def noisy(rows=400):
    return make_classification(rows, 12, n_informative=5, flip_y=0.2, random_state=0)


def schedule(**options):
    return Schedule(Settings.of(MLPClassifier(preset="plain", **options), 100, 1))


def tabular_inputs(X):
    return TabularInputs.learn(network().read_sample(X, np.arange(len(X)) % 2), True, 1)


@both_presets
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_learns_exclusive_or(preset, solver):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    y = X.prod(axis=1) > 0
    rate = {"learning_rate_init": 0.02} if preset == "plain" else {}
    assert network(preset=preset, solver=solver, **rate).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.92


@both_presets
def test_a_team_of_threads_makes_the_same_network(preset):
    X, y = mixed(4000)
    X["code"] = (np.arange(len(X)) % 97).astype(str)
    options = {"preset": preset, "max_iter": 1, "dropout": 0.2, "batch_size": 301}
    outputs = [network((270, 90), n_jobs=threads, **options).fit(X, y).predict_proba(X) for threads in (1, 2, 3)]
    assert_array_equal(outputs[0], outputs[1])
    assert_array_equal(outputs[0], outputs[2])


@both_presets
def test_early_stopping_restores_the_best_weights(preset):
    X, y = noisy()
    model = network(preset=preset, early_stopping=True, validation_fraction=0.25, learning_rate_init=0.01, max_iter=150)
    sample = model.set_params(label_smoothing=0.02).read_sample(X, y)
    model.fit_sample(sample, context := FitContext())
    held = context.plan.holdout(sample, 0.25, 0)[1]
    assert len(model.validation_losses_) == len(model.loss_curve_) == model.n_iter_ < 150
    assert model.validation_losses_[-1] > min(model.validation_losses_) + 0.005
    targets = 0.98 * np.eye(2)[y[held]] + 0.01
    loss = -(targets * np.log(model.predict_proba(X[held]))).sum(axis=1).mean()
    assert loss == pytest.approx(min(model.validation_losses_), rel=1e-4)


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert network(preset="plain", max_iter=3).fit(*noisy()).n_iter_ == 3


def test_the_cycles_double_in_length():
    rates, shares = schedule(learning_rate="cyclic", learning_rate_init=2.0).at(np.array([0, 1, 3, 7, 15]) / 15, 0)
    assert_allclose(rates, 0, atol=1e-12)
    assert_allclose(shares, [1, 1, 1, 1, 0], atol=1e-12)
    peaks = (2 ** (np.arange(4) + 0.5) - 1) / 15
    assert_allclose(schedule(learning_rate="cyclic", learning_rate_init=2.0).at(peaks, 0)[0], 2)
    assert_allclose(schedule(learning_rate="cosine").at(np.array([0, 0.5, 1]), 0)[0], [1e-3, 5e-4, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "gains_until", "stop"),
    [
        ("constant", 4, 7),
        ("adaptive", 4, 22),
        ("cosine", 4, 30),
        ("cyclic", 2, 6),
        ("cyclic", 3, 14),
        ("cyclic", 7, 30),
    ],
)
def test_when_each_schedule_stops(kind, gains_until, stop):
    plan = schedule(learning_rate=kind, max_iter=30, n_iter_no_change=2)
    assert next(epoch for epoch in range(1, 31) if plan.should_stop(epoch, -min(epoch, gains_until))) == stop


def test_the_plain_weights_are_in_the_user_s_units():
    X, y = noisy()
    X = X * 10.0 ** np.arange(-6, 6) + 5
    model = network(7, preset="plain", max_iter=5).fit(X, y)
    logits = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0) @ model.coefs_[1] + model.intercepts_[1]
    assert_allclose(model.predict_proba(X)[:, 1:], expit(logits), atol=1e-5)


def test_numbers_are_scaled_by_their_quartiles_and_clipped():
    X = np.column_stack([[0, 1, 2, 3, 1e100], [0, 0, 0, 0, 8], np.full(5, 7.0)])
    _, inputs = tabular_inputs(X)
    scaled = np.array([[-1, 0, 0], [-0.5, 0, 0], [0, 0, 0], [0.5, 0, 0], [1e9, 1, 0]])
    assert_allclose(inputs[0], scaled / np.sqrt(1 + (scaled / 3) ** 2), atol=1e-6)


def test_a_column_that_is_mostly_zero_is_scaled_by_its_other_values():
    X = np.array([[0.0]] * 20 + [[1], [2], [9], [np.nan]])
    assert tabular_inputs(X)[0].recipe.scales.tolist() == [4]


def test_a_number_lies_between_its_two_knots():
    random = np.random.default_rng(0)
    X = np.column_stack([random.exponential(size=9000), random.integers(0, 2, 9000)])
    encoder, (dense, bounds, columns, entries) = tabular_inputs(X)
    assert encoder.knot_bounds.tolist() == [0, 9, 9]
    shares = scipy.sparse.csr_array((entries, columns, bounds), (len(X), 9)).toarray()
    assert_allclose(shares.T, [np.interp(dense[:, 0], encoder.knots, unit) for unit in np.eye(9)], atol=1e-6)


def test_embeddings_learn_a_wavy_number_and_a_large_category():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.random(20_000), "code": random.integers(0, 300, 20_000).astype(str)})
    logits = 3 * np.sin(40 * X.x) + np.where(X.code.astype(int) % 2, 1.5, -1.5)
    y = random.random(len(X)) < expit(logits)
    model = network((32,), max_iter=15).fit(X[:16_000], y[:16_000])
    assert log_loss(y[16_000:], model.predict_proba(X[16_000:])) < log_loss(y[16_000:], expit(logits[16_000:])) + 0.05


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_a_column_s_unit_does_not_matter(layout):
    X, y = noisy()
    X[np.abs(X) < 0.5] = 0
    outputs = [network(max_iter=5).fit(Z, y).predict_proba(Z) for Z in map(layout, (X, X * 8.0 ** np.arange(-6, 6)))]
    assert_allclose(*outputs, atol=1e-5)


def test_a_column_that_never_varied_has_no_say():
    X, y = noisy()
    model = network(max_iter=5).fit(np.column_stack([X, np.zeros(len(X))]), y)
    assert_array_equal(*(model.predict_proba(np.column_stack([X, np.full(len(X), last)])) for last in (0, 50)))


def test_a_small_separable_table_leaves_room_for_doubt():
    y = np.arange(100) % 2
    X = np.random.default_rng(0).standard_normal((100, 3)) + 10 * y[:, None]
    assert 1e-3 < network().fit(X, y).predict_proba(X).min() < 0.05


def test_weights_move_the_probabilities():
    X, y = np.zeros((400, 1)), np.arange(400) % 2
    for model in (network(), network(preset="plain", learning_rate_init=0.01)):
        assert model.fit(X, y, sample_weight=1 + 3 * y).predict_proba(X[:1])[0, 1] == pytest.approx(0.8, abs=0.02)


def test_partial_fit_on_all_rows_is_an_epoch(tmp_path):
    X, y = noisy()
    options = {"preset": "plain", "shuffle": False, "batch_size": 64}
    whole, online = (network(max_iter=3, random_state=np.random.RandomState(0), **options) for _ in range(2))
    whole.fit(X, y)
    for _ in range(3):
        fenlei.save(online.partial_fit(X, y, classes=[0, 1]), tmp_path / "model")
        online = fenlei.load(tmp_path / "model")
    assert_array_equal(online.predict_proba(X), whole.predict_proba(X))
    assert online.loss_curve_ == whole.loss_curve_
    with pytest.raises(ValueError, match="solver"):
        online.set_params(solver="sgd").partial_fit(X, y)


@both_presets
def test_partial_fit_learns_what_its_first_row_lacked(preset):
    X = np.random.default_rng(0).standard_normal((6000, 3))
    y = X.argmax(axis=1)
    model = network(preset=preset, batch_size=20).partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    for part in np.split(np.arange(5000), 25):
        model.partial_fit(X[part], y[part])
    assert model.score(X[5000:], y[5000:]) > 0.9


def test_partial_fit_goes_on_from_fit():
    X, y = mixed(600)
    model = network(max_iter=15).fit(X[:300], y[:300])
    before = log_loss(y[300:], model.predict_proba(X[300:]))
    assert log_loss(y[300:], model.partial_fit(X[300:], y[300:]).predict_proba(X[300:])) < before


def test_partial_fit_heeds_weights_one_row_at_a_time():
    model = network((), preset="plain", solver="sgd", learning_rate_init=0.01, class_weight={1: 4.0})
    for row in range(300):
        model.partial_fit([[0.0]], [row % 2], classes=[0, 1])
    assert model.predict_proba([[0.0]])[0, 1] == pytest.approx(0.8, abs=0.03)


def test_overflow_is_an_error_and_never_a_result():
    X, y = noisy()
    with pytest.raises(ValueError, match="overflowed"):
        network(preset="plain", solver="sgd", learning_rate_init=1e6, standardize=False).fit(X * 1e9, y)
    model = network(preset="plain", max_iter=2).fit(X, y)
    X[3, 0] = 1e300
    with pytest.raises(ValueError, match="row 3 holds a number too large"):
        model.predict(X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hidden_layer_sizes": (10, 0)}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": "wide"}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, "the limit is"),
        ({"dropout": 1.0}, "dropout"),
        ({"solver": "lbfgs"}, "'adam' or 'sgd'"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        network(**options).fit(*noisy())


def test_a_deadline_stops_the_fit():
    model = network()
    with pytest.raises(Stopped):
        model.fit_sample(model.read_sample(*noisy()), FitContext(deadline=time.monotonic() - 1))
    assert not hasattr(model, "network_")


@pytest.mark.parametrize(
    "damage",
    [
        lambda network: {"coefs": [network.coefs[0][1:], *network.coefs[1:]]},
        lambda network: {"coefs": network.coefs[:-1], "intercepts": network.intercepts[:-1]},
        lambda network: {"activation": "sine"},
        lambda network: {"inputs": dataclasses.replace(network.inputs, knot_bounds=network.inputs.knot_bounds + 1)},
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    model = network(max_iter=1).fit(*noisy())
    model.network_ = dataclasses.replace(model.network_, **damage(model.network_))
    fenlei.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="invalid"):
        fenlei.load(tmp_path / "model")
