"""The five presets against scikit-learn's classes of the same names."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes

import fenlei
from fenlei.base.estimator import UnseenCategoryWarning


def counts(classes, rows=203, columns=11):
    random = np.random.default_rng(classes)
    y = random.choice(classes, rows, p=random.dirichlet(np.full(classes, 20)))
    return random.poisson(random.uniform(0.4, 2, (classes, columns))[y]).astype(float), y, random.uniform(0.1, 2, rows)


@pytest.mark.parametrize("layout", [np.asarray, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("GaussianNB", {}, ["theta_", "var_", "class_prior_"]),
        ("MultinomialNB", {"alpha": 0.3}, ["feature_count_", "feature_log_prob_", "class_log_prior_"]),
        ("MultinomialNB", {"fit_prior": False}, ["class_count_"]),
        ("ComplementNB", {}, ["feature_log_prob_"]),
        ("ComplementNB", {"norm": True}, ["feature_log_prob_"]),
        ("BernoulliNB", {}, ["feature_count_", "feature_log_prob_"]),
        ("BernoulliNB", {"binarize": 1.0, "alpha": 2}, []),
        ("CategoricalNB", {}, []),
        ("CategoricalNB", {"min_categories": 12}, ["feature_log_prob_"]),
    ],
)
def test_a_preset_matches_scikit_learn(name, options, attributes, classes, layout):
    X, y, weights = counts(classes)
    ours = getattr(fenlei, name)(**options).fit(layout(X), y, weights)
    theirs = getattr(naive_bayes, name)(**options).fit(X, y, weights)
    for method in ("predict_proba", "predict_log_proba", "predict_joint_log_proba"):
        assert_allclose(getattr(ours, method)(layout(X)), getattr(theirs, method)(X), rtol=1e-6, atol=1e-9)
    assert_array_equal(ours.predict(layout(X)), theirs.predict(X))
    for attribute in attributes:
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-7)


@pytest.mark.parametrize("name", ["GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"])
def test_given_priors_on_a_table_of_several_blocks(name):
    X, y, _ = counts(3, 9000, 37)
    options = {"priors" if name == "GaussianNB" else "class_prior": [0.7, 0.1, 0.2]}
    ours, theirs = (getattr(module, name)(**options).fit(X, y) for module in (fenlei, naive_bayes))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


def test_a_huge_noise_column_does_not_drown_the_others():
    X, y, _ = counts(3)
    X[:, 0] = np.random.default_rng(0).normal(size=len(y))
    huge = X * [1e7, *[1] * 10]
    assert_allclose(
        fenlei.GaussianNB().fit(huge, y).predict_proba(huge), fenlei.GaussianNB().fit(X, y).predict_proba(X)
    )


def test_an_unseen_code_is_missing():
    X, y, _ = counts(3)
    model = fenlei.CategoricalNB().fit(X, y)
    with pytest.warns(UnseenCategoryWarning, match="1 cells"):
        unseen = model.predict_proba([[99, *X[0, 1:]]])
    assert_allclose(unseen, naive_bayes.CategoricalNB().fit(X[:, 1:], y).predict_proba(X[:1, 1:]))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_negative_counts_are_refused(layout):
    X, y, _ = counts(2)
    X[100, 7] = -1
    with pytest.raises(ValueError, match=r"Negative values in data: column '\w*7'"):
        fenlei.MultinomialNB().fit(layout(X), y)
