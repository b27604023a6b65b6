"""Every estimator takes a table as it is."""

import types

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fenlei
from contract.estimators import (
    each,
    every_classifier,
    every_estimator,
    make,
    mixed,
    numbers,
    output,
    target_for,
    terms_of,
)
from fenlei.base.estimator import UnseenCategoryWarning


def fit_mixed(kind):
    X, y = mixed()
    model = make(kind).fit(X, target_for(kind, y))
    return model, X, output(model, X)


def assert_same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@every_estimator
def test_pandas_polars_and_arrow_give_one_model(kind):
    _, X, expected = fit_mixed(kind)
    y = target_for(kind, mixed()[1])
    assert np.isfinite(expected).all()
    for table, labels in ((pl.from_pandas(X), pl.Series(y)), (pa.table(X), pa.array(y))):
        model = make(kind).fit(table, labels)
        assert_array_equal(output(model, table), expected)
        assert_array_equal(output(model, X), expected)


@every_estimator
def test_one_row_as_a_frame_or_a_dict(kind):
    model, X, expected = fit_mixed(kind)
    for row in range(12):
        assert_same(output(model, X[row : row + 1]), expected[row : row + 1])
        assert_same(output(model, X.iloc[row].to_dict()), expected[row : row + 1])


@every_estimator
def test_columns_are_matched_by_name(kind):
    model, X, expected = fit_mixed(kind)
    assert_array_equal(output(model, X[X.columns[::-1]].assign(extra="x")), expected)
    with pytest.raises(ValueError, match="'visits'"):
        output(model, X.drop(columns="visits"))


@every_estimator
def test_categories_are_matched_by_value(kind):
    model, X, expected = fit_mixed(kind)
    reordered = X.assign(region=X.region.cat.reorder_categories(["东", "south", "north"]))
    assert_array_equal(output(model, reordered), expected)
    assert_array_equal(output(model, X.assign(plan=X.plan.str.lower() + " ")), expected)
    some = (X.region == "south").to_numpy()
    assert_same(output(model, X[some].assign(region=pd.Categorical(X.region[some].tolist()))), expected[some])


@every_estimator
def test_an_unseen_category_is_missing_and_counted(kind):
    model, X, _ = fit_mixed(kind)
    with pytest.warns(UnseenCategoryWarning, match=f"{len(X)} in 'plan'"):
        unseen = output(model, X.assign(plan="Lifetime"))
    assert_array_equal(unseen, output(model, X.assign(plan=None)))


@every_estimator
def test_missing_values_anywhere(kind):
    X, y = mixed()
    model = make(kind).fit(X.assign(blank=np.nan, nothing=None), target_for(kind, y))
    later = X.assign(blank="filled in", nothing=3.0, visits=np.nan, region=None, joined=pd.NaT)
    assert np.isfinite(output(model, later)).all()
    assert_array_equal(output(model, later.assign(blank=500.0)), output(model, later.assign(nothing=None)))


def is_tree_classifier(kind):
    family = kind.__module__.split(".")[1]
    return family in ("trees", "ensemble") and kind.__name__.endswith("Classifier")


@each(lambda kind: is_tree_classifier(kind) and not terms_of(kind).ignores_missingness)
@pytest.mark.parametrize("present", [1.0, "yes"])
def test_trees_split_on_being_missing(kind, present):
    y = np.arange(120) % 2
    X = pd.DataFrame({"answer": pd.Series([present] * len(y)).where(y == 1)})
    assert_array_equal(make(kind).fit(X, y).predict(X), y)


@every_estimator
@pytest.mark.parametrize("names", [["a,b", "c[0]<1", "年龄", '"d" {}'], [7, 3, 10, 0]], ids=["marks", "integers"])
def test_any_column_names(kind, names):
    X, y = numbers()
    frame, y = pd.DataFrame(X, columns=names), target_for(kind, y)
    assert_array_equal(output(make(kind).fit(frame, y), frame[names[::-1]]), output(make(kind).fit(X, y), X))


@every_classifier
def test_text_in_english_and_chinese(kind):
    random = np.random.default_rng(0)
    y = np.arange(240) % 2
    for filler, cues, gap in (
        (["the", "parcel", "came", "on", "monday", "and", "was"], ["broken", "perfect"], " "),
        (["这个", "东西", "昨天", "收到", "我们", "觉得", "包装"], ["很差劲", "非常棒"], ""),
    ):
        X = pd.DataFrame({"review": [gap.join([*random.choice(filler, 4), cues[label]]) for label in y]})
        assert make(kind).fit(X[:160], y[:160]).score(X[160:], y[160:]) > 0.9


@every_classifier
def test_sparse_input(kind):
    X, y = numbers()
    X[X < 11] = 0
    model = make(kind).fit(scipy.sparse.csc_matrix(X), y)
    assert model.score(scipy.sparse.coo_array(X), y) > 0.7
    assert_same(output(model, X), output(model, scipy.sparse.csr_array(X)))


@every_classifier
def test_integer_codes_as_categories(kind):
    codes = np.random.default_rng(0).integers(0, 4, (200, 1))
    y = codes[:, 0] % 2
    named = pd.DataFrame({"code": codes[:, 0].astype(str)})
    model = make(kind, categorical_features=[0]).fit(codes, y)
    assert_array_equal(output(model, codes), output(make(kind).fit(named, y), named))


@every_estimator
def test_any_array_layout_and_the_input_is_unchanged(kind):
    X, y = numbers()
    y = target_for(kind, y)
    expected = output(make(kind).fit(X.copy(), y), X.copy())
    frozen = X.copy()
    frozen.flags.writeable = False
    for variant in (
        frozen,
        X.repeat(2, axis=1)[:, ::2],
        np.asfortranarray(X),
        X.astype(int),
        X.astype(">f8"),
        X.copy(),
    ):
        assert_array_equal(output(make(kind).fit(variant, y), variant), expected)
        assert_array_equal(variant, X)


@each(lambda kind: not terms_of(kind).shift_matters)
def test_a_large_offset_changes_nothing(kind):
    X, y = numbers()
    y = target_for(kind, y)
    assert_allclose(output(make(kind).fit(X + 1.7e9, y), X + 1.7e9), output(make(kind).fit(X, y), X), atol=2e-3)


@every_classifier
def test_constant_columns_give_the_priors(kind):
    X, y = np.full((200, 3), 5.0), (np.arange(200) % 4 == 0).astype(int)
    model = make(kind).fit(X, y)
    assert not model.predict(X).any()
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X), [[0.75, 0.25]] * 200, atol=0.05)


@every_estimator
def test_bad_input_names_its_cause(kind):
    X, y = mixed()
    y = target_for(kind, y)
    infinite = X.assign(amount=X.amount.fillna(np.inf))
    for table, labels, cause in (
        (infinite, y, "'amount' contains infinity"),
        (X, np.where(np.arange(len(y)) == 5, np.nan, y), "missing .* row 5"),
        (X[:0], y[:0], "no rows"),
        (X, y[:-1], "150 rows but y has 149"),
    ):
        if "missing" in cause and terms_of(kind).takes_missing_labels:
            continue
        with pytest.raises(ValueError, match=cause):
            make(kind).fit(table, labels)
    with pytest.raises(ValueError, match="'amount' contains infinity"):
        output(make(kind).fit(X, y), infinite)


@every_estimator
def test_an_array_column_that_was_wholly_missing_has_no_effect_once_filled(kind):
    X, y = numbers()
    X[:, 3] = np.nan
    model = make(kind).fit(X, target_for(kind, y))
    assert_array_equal(output(model, np.nan_to_num(X, nan=500.0)), output(model, X))


def test_a_column_that_the_first_batch_lacks_is_still_learned_from():
    X, y = numbers(classes=2)
    model = fenlei.LogisticRegression().partial_fit(X[:9] * [np.nan, 1, 1, 1], y[:9], classes=[0, 1])
    assert model.partial_fit(X, y).coef_[0, 0] < 0


def test_a_wrapped_frame_is_matched_by_name_or_refused():
    X, y = mixed()
    model = fenlei.LogisticRegression().fit(X, y)
    assert_array_equal(model.predict_proba(narwhals.from_native(X[X.columns[::-1]])), model.predict_proba(X))
    with pytest.raises(TypeError, match="convert it to pandas or Polars"):
        model.predict(types.SimpleNamespace(columns=X.columns))
