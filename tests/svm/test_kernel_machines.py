import threading

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale

import fenlei
from fenlei import SVC, SVR, LinearSVC
from fenlei.base.context import FitContext, Stopped
from fenlei.svm import long_fit, svc
from fenlei.svm.smo import Smo

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "coef0": 1.0},
    {"kernel": "rbf"},
    {"kernel": "sigmoid", "gamma": 0.002, "coef0": -0.1},
]


def blobs(rows=400, classes=2, seed=0):
    return make_classification(rows, 8, n_informative=5, n_classes=classes, flip_y=0.05, random_state=seed)


def assert_matches_libsvm(kind, X, y, **options):
    options = {"tol": 1e-5, "gamma": 1 / X.shape[1]} | options
    ours = kind(standardize=False, **options).fit(X, y)
    theirs = getattr(svm, kind.__name__)(**options).fit(X, y)
    beta, targets = theirs.dual_coef_[0], y if kind is SVR else np.where(y == theirs.classes_[1], 1, -1)
    shape = {name: options[name] for name in ("gamma", "degree", "coef0") if name in options}
    gram = pairwise_kernels(theirs.support_vectors_, metric=theirs.kernel, filter_params=True, **shape)
    objective = beta @ targets[theirs.support_] - theirs.epsilon * np.abs(beta).sum() - beta @ gram @ beta / 2
    assert ours.dual_objective_[0] == pytest.approx(objective, rel=1e-5)
    method = "predict" if kind is SVR else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=2e-3)
    return ours, theirs


@pytest.mark.parametrize("options", KERNELS, ids=lambda options: options["kernel"])
def test_each_kernel_matches_libsvm(options):
    assert_matches_libsvm(SVC, *blobs(), **options)
    assert_matches_libsvm(SVR, *make_friedman1(400, noise=1, random_state=0), C=3, epsilon=0.5, **options)


@pytest.mark.shared
def test_heart_scale(data_folder):
    X, y = load_svmlight_file(data_folder / "raw" / "heart_scale")
    ours, theirs = assert_matches_libsvm(SVC, X.toarray(), y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_matches_libsvm(SVR, X.toarray(), y)
    assert SVC(gamma="auto").fit(X, y).dual_objective_[0] == pytest.approx(100.877286, rel=1e-5)  # as svm-train prints


@pytest.mark.shared
@pytest.mark.parametrize("name", ["spam", "higgs_sample", "electricity"])
def test_larger_sets_match_libsvm(name, public_set):
    X, y = public_set(name)
    rows = np.random.default_rng(0).permutation(len(X))[:2000]
    X, y = scale(X.to_numpy(float)[rows]), (y == y[0]).to_numpy(float)[rows]
    assert_matches_libsvm(SVC, X, y, C=10)
    assert_matches_libsvm(SVR, X, y)


@given(
    st.integers(5, 700), st.sampled_from([0.01, 1, 100]), st.sampled_from([0, 0.3]), st.booleans(), st.integers(0, 99)
)
def test_the_solution_meets_the_kkt_conditions(rows, C, epsilon, classifies, seed):
    random = np.random.default_rng(seed)
    X, weights = random.normal(size=(rows, 3)).round(1), random.random(rows) + 0.2
    targets = X[:, 0] * X[:, 1] + random.normal(size=rows) / 2
    options = {"C": C, "gamma": 0.5, "standardize": False, "cache_size": random.choice([0.1, 200])}
    if classifies:
        targets, epsilon = np.where(targets > np.median(targets), 1, -1), 0
    model = (SVC(**options) if classifies else SVR(epsilon=epsilon, **options)).fit(X, targets, weights)
    beta = np.zeros(rows)
    beta[model.support_] = model.dual_coef_[0]
    upper = C * weights * (targets > 0 if classifies else 1)
    lower = -C * weights * (targets < 0 if classifies else 1)
    residuals = targets - rbf_kernel(X, gamma=0.5) @ beta - model.intercept_
    assert abs(beta.sum()) < 1e-9 * C
    assert ((lower <= beta) & (beta <= upper)).all()
    assert (residuals - np.where(beta < 0, -epsilon, epsilon) < 1.3e-3)[beta < upper].all()
    assert (residuals - np.where(beta > 0, epsilon, -epsilon) > -1.3e-3)[beta > lower].all()


def test_shrinking_and_a_small_cache_reach_the_same_optimum(monkeypatch):
    X, y = make_moons(3000, noise=0.3, random_state=0)
    shrinks, shrink = [], Smo._optimise_part
    monkeypatch.setattr(Smo, "_optimise_part", lambda *args: shrinks.append(shrink(*args)))
    expected = SVC(C=100, tol=1e-6, shrinking=False).fit(X, y).decision_function(X)
    assert not shrinks
    assert_allclose(SVC(C=100, tol=1e-6, cache_size=0.5).fit(X, y).decision_function(X), expected, atol=1e-3)
    assert shrinks


def test_a_narrow_kernel_on_columns_far_from_their_mean():
    X, y = blobs()
    X[::2, 0] += 3000
    assert_matches_libsvm(SVC, X, y, gamma=0.5)


def test_one_vs_one_has_libsvms_layout():
    X, y = blobs(classes=4)
    for shape in ("ovo", "ovr"):
        options = {"tol": 1e-7, "decision_function_shape": shape}
        ours, theirs = SVC(standardize=False, **options).fit(X + 3, y), svm.SVC(**options).fit(X + 3, y)
        assert_allclose(ours.decision_function(X + 3), theirs.decision_function(X + 3), atol=1e-4)
    for name in ("support_", "n_support_", "dual_coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    assert_array_equal(ours.predict(X * 2 + 3), theirs.predict(X * 2 + 3))


def test_one_vs_rest():
    X, y = blobs(classes=3)
    ours = SVC(multi_class="ovr", standardize=False, tol=1e-6).fit(X, y)
    theirs = OneVsRestClassifier(svm.SVC(tol=1e-6)).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("options", KERNELS, ids=lambda options: options["kernel"])
def test_sparse_input_equals_dense(options):
    X, y = blobs(classes=3)
    X[X < 0.5] = 0
    dense = SVC(standardize=False, tol=1e-6, decision_function_shape="ovo", **options).fit(X, y).decision_function(X)
    sparse = SVC(tol=1e-6, decision_function_shape="ovo", **options).fit(scipy.sparse.csr_array(X), y)
    assert_allclose(sparse.decision_function(X), dense, atol=2e-3)


@pytest.mark.parametrize("options", KERNELS[1:], ids=lambda options: options["kernel"])
def test_dense_thin_and_rare_columns_and_single_rows(options):
    X, y = blobs(classes=3)
    seldom = [scipy.sparse.random_array((len(y), 100), density=share, rng=0).toarray() * 3 for share in (0.02, 0.1)]
    X = np.hstack([X.clip(0), *seldom])
    options = options | {"tol": 1e-6, "decision_function_shape": "ovo"}
    expected = svm.SVC(**options).fit(X, y).decision_function(X)
    for rows in (X, scipy.sparse.csr_array(X)):
        model = SVC(standardize=False, **options).fit(rows, y)
        assert_allclose(model.decision_function(rows), expected, atol=1e-4)
        assert_allclose(model.decision_function(rows[:1]), expected[:1], atol=1e-4)
        assert model.expansion_._points.thin_width > 80


def test_thin_columns_with_large_values_lose_no_precision():
    X, y = blobs()
    levels = np.eye(60)[np.arange(len(y)) % 60]
    X = np.hstack([X, levels * np.r_[np.full(5, 3000.1), np.ones(55)]])
    ours, _ = assert_matches_libsvm(SVC, X, y, gamma=0.1)
    assert ours.expansion_._points.thin_width == 55
    assert_allclose(ours.decision_function(np.eye(68)[40:] * 1e38), ours.intercept_[0])


def test_precomputed_and_callable_kernels(tmp_path):
    X, y = blobs(classes=3)
    weights, gram, options = np.arange(len(y)) % 3, rbf_kernel(X), {"standardize": False, "tol": 1e-6}
    expected = SVC(gamma="auto", **options).fit(X, y, weights).decision_function(X[:50])
    by_function = SVC(kernel=rbf_kernel, **options).fit(X, y, weights)
    fenlei.save(SVC(kernel="precomputed", **options).fit(gram, y, weights), tmp_path / "model")
    precomputed = fenlei.load(tmp_path / "model")
    assert_allclose(by_function.decision_function(X[:50]), expected, atol=1e-4)
    assert_allclose(precomputed.decision_function(gram[:50]), expected, atol=1e-4)
    assert by_function.holds_training_rows
    assert not precomputed.holds_training_rows
    assert cross_val_score(SVC(kernel="precomputed"), gram, y, cv=2).mean() > 0.6
    with pytest.raises(ValueError, match="kernel"):
        fenlei.save(by_function, tmp_path / "other")
    with pytest.raises(ValueError, match="square"):
        SVC(kernel="precomputed").fit(gram[:50], y[:50])


def test_hard_margin():
    X = np.array([[0, 0], [-1, 5], [2, 0], [3, 1], [-2, -1]]) + 100.0
    model = SVC(C=np.inf, kernel="linear", standardize=False, tol=1e-6).fit(X, [0, 0, 1, 1, 0])
    assert_allclose(model.coef_, [[1, 0]], atol=1e-4)
    assert_allclose(model.margin_, 2, atol=1e-4)
    X, y = make_moons(600, noise=0.1, random_state=0)
    assert (SVC(C=np.inf).fit(X, y).decision_function(X) * (2 * y - 1)).min() == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_hard_margin_refuses_overlap_in_few_steps(kernel):
    X, y = make_moons(2000, noise=0.4, random_state=0)
    with pytest.raises(ValueError, match="not separable"):
        SVC(C=np.inf, kernel=kernel, max_iter=200_000).fit(X, y)
    with pytest.raises(ValueError, match="not separable"):
        SVC(C=np.inf, kernel=kernel, max_iter=1000).fit([[0], [1], [1], [2]], [0, 0, 1, 1])


def test_linear_weights_are_in_the_users_units():
    X, y = blobs(classes=3)
    X = X * np.logspace(-2, 3, 8) + 50
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X), atol=1e-8)
    assert not hasattr(SVC().fit(X, y), "coef_")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [SVC(), SVC(multi_class="ovr"), LinearSVC()], ids=["ovo", "ovr", "linear"])
def test_probabilities_are_near_the_true_ones(model, classes):
    random = np.random.default_rng(0)
    y = random.integers(0, classes, 3000)
    X = random.normal(size=(3000, classes)) + 1.5 * np.eye(classes)[y]
    truth = np.exp(1.5 * X) / np.exp(1.5 * X).sum(axis=1, keepdims=True)
    assert not hasattr(model.set_params(probability=False), "predict_proba")
    found = model.set_params(probability=True, random_state=0).fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    assert log_loss(y[1000:], found) < log_loss(y[1000:], truth[1000:]) + 0.08
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(model.predict(X[1000:]), found.argmax(axis=1))


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_probabilities_with_nothing_to_learn_or_a_lone_row(kind):
    model = kind(probability=True, random_state=0)
    y = (np.arange(200) % 4 == 0).astype(int)
    assert_allclose(model.fit(np.ones((200, 2)), y).predict_proba([[1, 1]]), [[0.75, 0.25]], atol=0.02)
    X, y[0] = y[:, None] + np.linspace(0, 0.5, 200)[:, None], 2
    assert model.fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("cache_size", [0.01, 200], ids=["streamed", "held"])
def test_landmarks_approach_the_exact_model(cache_size):
    X, y = make_moons(1500, noise=0.3, random_state=0)
    options = {"n_landmarks": 80, "cache_size": cache_size, "random_state": 0}
    model = SVC(**options).fit(X, y)
    assert len(model.support_) == 80
    assert np.abs(model.decision_function(X) - SVC().fit(X, y).decision_function(X)).mean() < 0.03
    targets = np.sin(3 * X[:, 0]) + X[:, 1] + 1e4
    assert np.abs(SVR(**options).fit(X, targets).predict(X) - SVR().fit(X, targets).predict(X)).mean() < 0.03


@pytest.mark.shared
def test_landmarks_on_adult(public_set):
    X, y = public_set("adult")
    exact, approximate = (
        SVC(n_landmarks=count, random_state=0).fit(X[:8000], y[:8000]).score(X[-10_000:], y[-10_000:])
        for count in (None, 400)
    )
    assert approximate > exact - 0.005


def test_a_fit_reports_progress_and_can_be_stopped(capsys):
    X, y = blobs(1500)
    model, seen = SVC(verbose=True), []
    model.fit_sample(model.read_sample(X, y), FitContext(progress=seen.append))
    assert seen == sorted(seen)
    assert any(0.2 < done < 0.9 for done in seen)
    assert "100%" in capsys.readouterr().err
    with pytest.raises(Stopped):
        SVC().fit_sample(model.read_sample(X, y), FitContext(deadline=0))


@pytest.mark.parametrize(
    ("verbose", "patience", "is_terminal", "is_shown"),
    [(None, 0, True, True), (None, np.inf, True, False), (None, 0, False, False), (False, 0, True, False)],
)
def test_a_long_fit_shows_progress_on_a_terminal(verbose, patience, is_terminal, is_shown, monkeypatch, capsys):
    monkeypatch.setattr(long_fit, "PATIENCE", patience)
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    SVC(verbose=verbose).fit(*blobs(classes=3))
    assert ("100%" in capsys.readouterr().err) == is_shown


def test_caches_do_not_multiply_with_the_cores(monkeypatch):
    X, y = blobs(1200, classes=4)  # smaller contests need no cache
    expected = SVC(n_jobs=1).fit(X, y).dual_coef_
    solvers, solve = [], Smo.solve

    def spy(solver, problem):
        solvers.append((threading.get_ident(), solver.context.threads))
        return solve(solver, problem)

    monkeypatch.setattr(Smo, "solve", spy)
    monkeypatch.setattr(svc, "_ALL_CACHES_BYTES", 1)
    assert_array_equal(SVC(n_jobs=6).fit(X, y).dual_coef_, expected)
    assert set(solvers) == {(threading.get_ident(), 6)}


def test_stopping_early_warns_and_overflow_is_refused():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning):
        assert SVC(max_iter=7).fit(X, y).n_iter_ == 7
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="poly", degree=9, gamma=1, standardize=False).fit(X * 1e4, y)


def test_a_small_problem_that_reaches_max_iter_is_solved_once(monkeypatch):
    X, y = make_moons(100, noise=0.3, random_state=0)
    with monkeypatch.context() as patch, pytest.warns(ConvergenceWarning):
        patch.setattr("fenlei.svm.small.MOST_ROWS", 0)
        expected = SVC(max_iter=7).fit(X, y)
    monkeypatch.delattr(Smo, "solve")
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=7).fit(X, y)
    assert model.n_iter_ == 7
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-5)


def test_many_small_classes_beside_a_large_one_agree_with_libsvm():
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(14), [40] * 6 + [600] + [1, 90, 90, 90, 40, 3, 250]))
    X = random.normal(size=(14, 4))[y] + random.normal(size=(len(y), 4))
    options = {"gamma": 0.3, "tol": 1e-6, "decision_function_shape": "ovo"}
    ours, theirs = SVC(standardize=False, **options).fit(X, y), svm.SVC(**options).fit(X, y)
    assert_allclose(ours.decision_function(X[:50]), theirs.decision_function(X[:50]), atol=1e-3)
