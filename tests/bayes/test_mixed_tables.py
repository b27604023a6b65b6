"""A likelihood for each column, missing cells, batches and merging."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from contract.estimators import mixed, numbers
from fenlei import BernoulliNB, GaussianNB, MultinomialNB, NaiveBayesClassifier, read_table


def test_the_product_of_each_columns_own_likelihood_without_the_missing_cells():
    X, y = mixed()
    X = X[["amount", "plan", "member"]]
    model, scores = NaiveBayesClassifier().fit(X, y), []
    for _, rows in X.groupby(y):
        plans = rows["plan"].value_counts().reindex(X["plan"].dropna().unique(), fill_value=0) + 1
        member = (rows["member"].sum() + 1) / (len(rows) + 2)
        factors = [
            scipy.stats.norm.pdf(X["amount"], rows["amount"].mean(), rows["amount"].std(ddof=0)),
            X["plan"].map(plans / plans.sum()).astype(float),
            np.where(X["member"], member, 1 - member),
        ]
        scores.append(np.log(len(rows) / len(X)) + np.nansum(np.log(factors), axis=0))
    assert model.likelihoods_ == {"amount": "gaussian", "plan": "categorical", "member": "bernoulli"}
    assert_allclose(model.predict_joint_log_proba(X), np.transpose(scores), rtol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kind", [GaussianNB, BernoulliNB])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_missing_cell_is_as_if_its_column_were_not_there(kind, layout, classes):
    random = np.random.default_rng(0)
    X, y = random.poisson(1, (90, 9)).astype(float), np.arange(90) % classes
    X[random.random(X.shape) < 0.1] = np.nan
    holed = np.where(np.arange(9) == 0, np.nan, X)
    without = kind().fit(X[:, 1:], y).predict_proba(X[:, 1:])
    assert_allclose(kind().fit(layout(X), y).predict_proba(layout(holed)), without)


@pytest.mark.shared
def test_the_weather_example_of_witten_and_frank(data_folder):
    X = read_table(data_folder / "raw" / "weather.nominal.arff")
    model = NaiveBayesClassifier(alpha=0).fit(X.drop("play"), X["play"])
    day = {"outlook": "sunny", "temperature": "cool", "humidity": "high", "windy": X["windy"][1]}
    no, yes = 3 / 5 * 1 / 5 * 4 / 5 * 3 / 5 * 5 / 14, 2 / 9 * 3 / 9 * 3 / 9 * 3 / 9 * 9 / 14
    assert_allclose(np.exp(model.predict_joint_log_proba(day)), [[no, yes]])


def test_a_kernel_density_follows_scipys():
    random, y = np.random.default_rng(0), np.arange(2000) % 2
    x = np.where(y, random.normal(size=2000) + random.choice([-3, 3], 2000), random.uniform(-5, 5, 2000))
    model, grid = NaiveBayesClassifier(numbers="kernel", alpha=0).fit(x[:, None], y), np.linspace(-4.5, 4.5, 50)
    expected = [scipy.stats.gaussian_kde(x[y == label], 0.9 * 1000**-0.2)(grid) / 2 for label in (0, 1)]
    assert_allclose(np.exp(model.predict_joint_log_proba(grid[:, None])).T, expected, rtol=0.04)


def test_zeros_that_are_as_common_in_each_class_say_nothing():
    random, y = np.random.default_rng(0), np.arange(2000) % 2
    x = np.where(np.arange(2000) < 1700, 0, random.uniform(1, 2, 2000) * np.where(y, 10, 3))
    assert_allclose(NaiveBayesClassifier(numbers="kernel").fit(x[:, None], y).predict_proba([[0]]), 0.5, atol=1e-3)


def test_a_large_offset_changes_no_density():
    X, y = numbers()
    model = NaiveBayesClassifier(numbers="kernel")
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X + 1.7e9, y).predict_proba(X + 1.7e9), expected, atol=1e-6)


def test_one_far_outlier_leaves_a_kernel_density_its_detail():
    random, y = np.random.default_rng(0), np.arange(2000) % 2
    x = random.normal(size=2000) + np.where(y, random.choice([-4, 4], 2000), 0)
    x[0] = 1e6
    assert NaiveBayesClassifier(numbers="kernel").fit(x[:, None], y).score(x[:, None], y) > 0.93


@pytest.mark.parametrize("likelihood", ["gaussian", "kernel"])
@given(cuts=st.sets(st.integers(1, 149), min_size=1, max_size=3))
def test_batches_give_the_model_of_one_fit(likelihood, cuts):
    X, y = mixed()
    order = np.argsort(X["visits"].to_numpy())  # so that ranges and levels grow from batch to batch
    model, weights = NaiveBayesClassifier(numbers=likelihood), np.linspace(0.5, 2, 150)
    for rows in np.split(order, sorted(cuts)):
        model.partial_fit(X.iloc[rows], y[rows], [0, 1, 2], weights[rows])
    whole = NaiveBayesClassifier(numbers=likelihood).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("likelihood", ["gaussian", "kernel"])
def test_merging_models_with_other_classes_levels_and_column_order(likelihood):
    X, y = mixed()
    is_first = (y == 0) | ((y == 1) & (X["region"] == "north"))
    first = NaiveBayesClassifier(numbers=likelihood).fit(X[is_first], y[is_first])
    second = NaiveBayesClassifier(numbers=likelihood).fit(X[~is_first].iloc[:, ::-1], y[~is_first])
    whole = NaiveBayesClassifier(numbers=likelihood).fit(X, y)
    assert_allclose(first.merge(second).predict_proba(X), whole.predict_proba(X), atol=1e-9)
    assert first.classes_.tolist() == [0, 1]


def test_batches_of_sparse_counts():
    X, y = scipy.sparse.random_array((120, 300), density=0.05, format="csr", rng=0), np.arange(120) % 3
    model = MultinomialNB().fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(model.predict_proba(X), MultinomialNB().fit(X, y).predict_proba(X))


def test_batches_and_merging_learn_new_words():
    words = itertools.product(["late", "fine", "broken", "lovely"], ["box", "bag"], ["came", "went"], ["now", "then"])
    notes = [f"the {first} old {second} just {third} by {fourth}" for first, second, third, fourth in words]
    X, y = pd.DataFrame({"note": notes, "size": np.arange(32) % 5}), np.arange(32) // 8 % 2
    whole = NaiveBayesClassifier().fit(X, y).predict_joint_log_proba(X)
    first, second = NaiveBayesClassifier().fit(X[:16], y[:16]), NaiveBayesClassifier().fit(X[16:].iloc[:, ::-1], y[16:])
    assert_allclose(first.merge(second).predict_joint_log_proba(X), whole)
    assert_allclose(first.partial_fit(X[16:], y[16:]).predict_joint_log_proba(X), whole)


def test_densities_add_up_when_their_bins_are_joined():
    random, y = np.random.default_rng(0), np.arange(3000) % 2
    X = np.column_stack([random.standard_cauchy(3000) + y, np.linspace(-1, 90, 3000), random.normal(1e9, 1, 3000)])
    model = NaiveBayesClassifier(numbers="kernel")
    for rows in np.split(np.arange(3000), [1, 100, 700]):
        model.partial_fit(X[rows], y[rows], [0, 1])
    assert_allclose(model.predict_proba(X), NaiveBayesClassifier(numbers="kernel").fit(X, y).predict_proba(X))


def test_what_cannot_work_names_its_cause():
    X, y = mixed()
    model = NaiveBayesClassifier().fit(X, y)
    for other, cause in (
        (NaiveBayesClassifier().fit(X.drop(columns="plan"), y), "not trained on the same columns"),
        (NaiveBayesClassifier().fit(X.assign(plan=X["visits"]), y), "'plan' is of another kind"),
        (NaiveBayesClassifier(numbers="kernel").fit(X, y), "another likelihood"),
        (NaiveBayesClassifier(class_weight={0: 2}).fit(X, y), "the same class_weight"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.merge(other)
    for options, cause in (
        ({"likelihoods": {"plan": "gaussian"}}, "'plan' cannot be 'gaussian'"),
        ({"likelihoods": {"amount": "gamma"}}, "unknown likelihood"),
        ({"class_prior": [0.5, 0.5]}, "each of the 3 classes"),
        ({"class_prior": [0.5, 0.5, 0.5]}, "sum to 1"),
    ):
        with pytest.raises(ValueError, match=cause):
            NaiveBayesClassifier(**options).fit(X, y)
