"""The kernels against a float64 network in NumPy, finite differences and scikit-learn's optimisers."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse
import sklearn.neural_network
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax

from fenlei import MLPClassifier
from fenlei.base.context import FitContext
from fenlei.neural.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FUNCTIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "logistic": expit,
    "tanh": np.tanh,
    "silu": lambda z: z * expit(z),
}
ONE_STEP = {"solver": "sgd", "momentum": 0.0, "learning_rate": "constant", "batch_size": 10**6, "weight_decay": 0.0}
ONE_STEP |= {"label_smoothing": 0.0}


def log_probabilities(X, coefs, intercepts, activation):
    for coef, intercept in zip(coefs[:-1], intercepts[:-1], strict=True):
        X = FUNCTIONS[activation](X @ coef + intercept)
    logits = X @ coefs[-1] + intercepts[-1]
    return log_softmax(np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits, axis=1)


def table(rows, columns, classes):
    random = np.random.default_rng(0)
    return random.standard_normal((rows, columns)), np.arange(rows) % classes, random.uniform(0.2, 2, rows)


class Case:
    """A network with random weights, none zero, and the trainer's own step from there."""

    def __init__(self, model, X, y, weights=None):
        self.model, self.sample, self.context = model, model.read_sample(X, y, weights), model.new_context()
        self.inputs, self.settings = model._start(self.sample, self.context)
        random, network = np.random.default_rng(1), model.network_
        self.parts = [
            (random.standard_normal(part.shape) / np.sqrt(len(part))).astype(np.float32).astype(float)
            for part in network.coefs + network.intercepts
        ]

    def halves(self, parts):
        return parts[: len(parts) // 2], parts[len(parts) // 2 :]

    def trainer(self, parts, learns_gains=False):
        coefs, intercepts = self.halves(parts)
        network = dataclasses.replace(self.model.network_, coefs=coefs, intercepts=intercepts)
        return Trainer(
            network, self.model.progress_, self.inputs, self.sample, self.settings, self.context, learns_gains
        )

    def step(self, trainer):
        return trainer.run_epoch(np.arange(len(self.sample)), 0)

    def gradients(self):
        self.step(trainer := self.trainer(self.parts))
        after = trainer.network(trainer.weights())
        moves = zip(self.parts, after.coefs + after.intercepts, strict=True)
        return [(old - new) / self.settings.learning_rate_init for old, new in moves]

    def loss(self, parts):
        X, bounds, columns, entries = self.inputs
        if len(bounds):
            shape = len(X), len(parts[0]) - X.shape[1]
            X = np.hstack([X, scipy.sparse.csr_array((entries.copy(), columns.copy(), bounds), shape).toarray()])
        logs = log_probabilities(X.astype(float), *self.halves(parts), self.settings.activation)
        penalty = self.settings.alpha / 2 * sum((coef**2).sum() for coef in self.halves(parts)[0])
        smoothing = self.settings.label_smoothing
        logs = (1 - smoothing) * logs[np.arange(len(X)), self.sample.y] + smoothing * logs.mean(axis=1)
        return (penalty - self.sample.weights @ logs) / self.sample.weights.sum()

    def slope(self, loss, index, direction, size):
        def moved(by):
            return loss([part + by * direction if at == index else part for at, part in enumerate(self.parts)])

        return (moved(size) - moved(-size)) / (2 * size)

    def assert_gradients(self, loss, size=1e-7, tolerance=2e-5):
        """Each array along three random directions, which a single wrong entry would disturb."""
        random = np.random.default_rng(2)
        for index, gradient in enumerate(self.gradients()):
            directions = random.standard_normal((3, *gradient.shape))
            slopes = [self.slope(loss, index, direction, size) for direction in directions]
            norm = np.linalg.norm(gradient)
            assert norm > 1e-4
            assert_allclose([(gradient * each).sum() for each in directions], slopes, atol=tolerance * norm)


def stepping(*arguments, **options):
    return MLPClassifier(*arguments, **ONE_STEP | {"learning_rate_init": 1024.0, "random_state": 0} | options)


@pytest.mark.parametrize("activation", FUNCTIONS)
@pytest.mark.parametrize("classes", [2, 3, 37])
def test_gradients_match_finite_differences(activation, classes):
    case = Case(stepping((19, 7, 33), activation, preset="plain", alpha=0.3), *table(75, 21, classes))
    case.assert_gradients(case.loss)
    assert case.step(case.trainer(case.parts)) == pytest.approx(case.loss(case.parts), rel=1e-5)


@pytest.mark.parametrize(("rows", "columns", "layers"), [(2, 1, ()), (601, 300, (270, 290)), (50, 32, (1, 64))])
def test_gradients_at_the_edges_of_blocks(rows, columns, layers):
    case = Case(stepping(layers, "tanh", preset="plain"), *table(rows, columns, 2))
    case.assert_gradients(case.loss)


@pytest.mark.parametrize("preset", ["plain", "tabular"])
def test_gradients_of_embeddings(preset):
    X, y, weights = table(4000, 4, 3)
    X[:, 0], X[::9, 1] = np.arange(len(X)) % 70, np.nan
    case = Case(stepping((40,), "silu", preset=preset, dropout=0.0, categorical_features=[0]), X, y, weights)
    assert case.model.network_.inputs.sparse_width == (70 if preset == "plain" else 70 + 3 * 4)
    case.assert_gradients(case.loss)


@pytest.mark.parametrize("classes", [2, 5])
def test_gradients_under_label_smoothing(classes):
    case = Case(stepping((9,), "tanh", preset="plain", label_smoothing=0.2), *table(30, 5, classes))
    case.assert_gradients(case.loss)


def test_gradients_under_dropout():
    case = Case(stepping((20, 20), "tanh", preset="plain", dropout=0.4), *table(30, 5, 3))
    case.assert_gradients(lambda parts: case.step(case.trainer(parts)), size=3e-3, tolerance=5e-3)


def test_dropout_silences_its_share_and_keeps_the_mean():
    X, y = np.ones((2, 1)), [0, 1]
    case = Case(stepping((4000,), "identity", preset="plain", dropout=0.3, alpha=0.0), X, y, [1, 1e-12])
    case.parts = [np.zeros((1, 4000)), np.zeros((4000, 1)), np.ones(4000), np.zeros(1)]
    values = case.gradients()[1] * 2  # every unit is 1, and the one row's error is a half
    assert np.mean(np.abs(values) < 1e-6) == pytest.approx(0.3, abs=0.03)
    assert values.mean() == pytest.approx(1, abs=0.04)


def test_gradients_of_the_gains():
    case = Case(stepping((40, 8), "tanh", dropout=0.0, learning_rate_init=1.0), *table(60, 5, 3))
    case.step(trainer := case.trainer(case.parts, learns_gains=True))
    case.step(without := case.trainer(case.parts))
    gains = (trainer.network(trainer.weights()).coefs[0] / without.network(without.weights()).coefs[0])[:, 0]
    slopes = [case.slope(case.loss, 0, case.parts[0] * row[:, None], 1e-7) for row in np.eye(5)]
    assert_allclose((1 - gains) / 32, slopes, rtol=1e-3)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
    ],
    ids=str,
)
def test_the_plain_network_follows_scikit_learn_s_path(options, sparse):
    X, y, _ = table(130, 30, 3)
    X = scipy.sparse.csr_array(X * (X > 1.8)) if sparse else X
    options = options | {"batch_size": 50, "shuffle": False, "alpha": 0.2, "learning_rate_init": 0.01, "max_iter": 6}
    ours = MLPClassifier((20, 9), "tanh", preset="plain", standardize=False, random_state=0, **options)
    ours._start(ours.read_sample(X, y), FitContext(seed=0))
    theirs = sklearn.neural_network.MLPClassifier((20, 9), "tanh", warm_start=True, **options).fit(X, y)
    theirs.coefs_, theirs.intercepts_ = ([p.astype(float) for p in parts] for parts in (ours.coefs_, ours.intercepts_))
    theirs.t_, theirs.loss_curve_ = 0, []
    theirs.fit(X, y), ours.fit(X, y)
    for mine, other in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        assert_allclose(mine, other, atol=2e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=0.01)


def test_weight_decay_is_apart_from_the_gradient():
    X, y, _ = table(40, 3, 2)
    options = {"preset": "plain", "alpha": 0.0, "max_iter": 1, "learning_rate_init": 0.01, "random_state": 0}
    free, decayed = (MLPClassifier(weight_decay=decay, **options).fit(X, y).network_ for decay in (0.0, 5.0))
    (start := MLPClassifier(**options))._start(start.read_sample(X, y), FitContext(seed=0))
    for first, without, after in zip(start.network_.coefs, free.coefs, decayed.coefs, strict=True):
        assert_allclose(without - after, 0.05 * first, atol=1e-7)
    assert_allclose(free.intercepts[0], decayed.intercepts[0])
