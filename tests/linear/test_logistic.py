"""Logistic regression's schemes for many classes, its threshold, its path and its batches."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from fenlei import LogisticRegression, NegativeBinomialRegressor, StackingClassifier, read_table

EXACT = {"standardize": False, "tol": 1e-10}


def theirs(**options):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)


def problem(rows=300, classes=3):
    return make_classification(rows, 10, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0)


def test_one_against_the_rest():
    X, y = problem()
    ours, expected = LogisticRegression(multi_class="ovr", **EXACT).fit(X, y), OneVsRestClassifier(theirs()).fit(X, y)
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-7)
    assert_allclose(ours.decision_function(X), expected.decision_function(X), atol=1e-6)


def test_a_sequence_multiplies_out_its_conditional_probabilities():
    X, y = problem(classes=4)
    y, order = np.array(list("abcd"))[y], ["c", "a", "d", "b"]
    model = LogisticRegression(multi_class="sequential", class_order=order[:3], **EXACT).fit(X, y)
    expected, left = {}, np.ones(len(y))
    for stage, label in enumerate(order[:-1]):
        rest = np.isin(y, order[stage:])
        share = theirs().fit(X[rest], y[rest] == label).predict_proba(X)[:, 1]
        expected[label], left = left * share, left * (1 - share)
    assert_allclose(model.predict_proba(X), pd.DataFrame(expected | {"b": left})[model.classes_], atol=1e-7)
    assert model.outcomes_.tolist() == order[:3]


def test_the_threshold_moves_without_a_new_fit_and_holds_inside_a_stack():
    X, y = problem(classes=2)
    model = LogisticRegression().fit(X, y).set_params(threshold=0.2)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.2)
    stack = StackingClassifier([("plain", LogisticRegression())], model).fit(X, y)
    assert_array_equal(stack.predict(X), stack.predict_proba(X)[:, 1] >= 0.2)


@pytest.mark.shared
def test_several_tags_for_each_row(data_folder):
    cells = read_table(data_folder / "raw" / "Corel5k-test-sparse.arff").to_numpy().astype(float)
    X, tags = scipy.sparse.csr_array(cells[:, :499]), cells[:, 499:]
    tags = tags[:, tags.any(axis=0)][:, ::6]
    expected = OneVsRestClassifier(linear_model.LogisticRegression(solver="newton-cg", tol=1e-8)).fit(X, tags)
    ours = OneVsRestClassifier(LogisticRegression()).fit(X, tags)
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=2e-3)
    assert_array_equal(ours.predict(X), expected.predict(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_path_scores_each_strength_as_separate_fits_would(classes):
    (X, y), alphas, folds = problem(classes=classes), [300, 30, 3, 0.03], KFold(3)
    model = LogisticRegression(alpha="cv", alphas=alphas, cv=folds if classes == 2 else folds.split(X), **EXACT).fit(
        X, y
    )
    losses = [-cross_val_score(theirs(alpha=alpha), X, y, cv=folds, scoring="neg_log_loss") for alpha in alphas]
    assert_allclose(model.path_.losses, losses, rtol=1e-5)
    assert model.alpha_ == alphas[np.mean(losses, axis=1).argmin()]
    assert_allclose(model.coef_, theirs(alpha=model.alpha_).fit(X, y).coef_, atol=1e-5)
    assert_allclose(model.path_.coefficients[1], theirs(alpha=30).fit(X, y).coef_, atol=1e-5)


def test_a_lasso_path_starts_empty_and_finds_the_columns_that_matter():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 60))
    counts = random.poisson(np.exp(X[:, 0] - X[:, 1] / 2) * random.gamma(4, 0.25, 400))
    for kind, y in ((LogisticRegression, counts > 1), (NegativeBinomialRegressor, counts)):
        model = kind(alpha="cv", l1_ratio=1, random_state=0).fit(X, y)
        assert not model.path_.coefficients[0].any()
        assert model.path_.coefficients[1].any()
        assert np.argsort(-np.abs(model.coef_.ravel()))[:2].tolist() == [0, 1]
        assert np.count_nonzero(model.coef_) < 25


@pytest.mark.parametrize("scheme", ["multinomial", "ovr", "sequential"])
@pytest.mark.parametrize("starts_with_fit", [False, True])
def test_batches_come_close_to_one_fit(scheme, starts_with_fit):
    X, y = problem(3000)
    model = LogisticRegression(multi_class=scheme)
    for index, rows in enumerate(np.split(np.arange(3000), 15)):
        if starts_with_fit and not index:
            model.fit(X[rows], y[rows])
        else:
            model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    whole = LogisticRegression(multi_class=scheme).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, whole.predict_proba(X)) + 1e-3


def test_batches_of_one_row_and_wide_sparse_batches():
    X, y = problem(400, classes=2)
    wide = scipy.sparse.hstack([X, scipy.sparse.random_array((400, 800), density=0.01, rng=0)], format="csr")
    for cells, size in ((X, 1), (wide, 40)):
        model = LogisticRegression()
        for start in range(0, 400, size):
            model.partial_fit(cells[start : start + size], y[start : start + size], classes=[0, 1])
        whole = LogisticRegression().fit(cells, y)
        assert np.abs(model.predict_proba(cells) - whole.predict_proba(cells)).mean() < 0.03


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 0.3}, "needs two classes"),
        ({"class_order": [1]}, "only for multi_class='sequential'"),
        ({"multi_class": "sequential", "class_order": [1, 1]}, "twice"),
        ({"multi_class": "sequential", "class_order": [7]}, "names 7"),
        ({"alpha": "cv", "alphas": [1, -1]}, "above zero"),
        ({"alpha": "cv", "cv": 1}, "number of folds"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        LogisticRegression(**options).fit(*problem())
