"""Permutation importance and partial dependence, against the same thing done by hand on the user's table."""

import datetime

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import log_loss

import fenlei
from contract.estimators import mixed, numbers


def test_importance_is_the_rise_in_loss_when_a_column_is_shuffled():
    X, y = mixed(200)
    X["note"] = [
        f"{['good', 'poor', 'fair'][label * (row % 3 > 0)]} service on day {row}" for row, label in enumerate(y)
    ]
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = fenlei.LogitBoostClassifier(n_estimators=8).fit(X, y)
    found = fenlei.permutation_importance(model, X, y, weights, repeats=1, random_state=3)

    order = np.random.default_rng(3).permutation(len(y))
    before = -np.log(model.predict_proba(X)[np.arange(len(y)), y])
    assert found.loss == pytest.approx(log_loss(y, model.predict_proba(X), sample_weight=weights))
    assert sorted(found.columns) == sorted(X) and (np.diff(found.increase) <= 0).all()
    for column, increase, error in zip(found.columns, found.increase, found.error, strict=True):
        shuffled = X.assign(**{column: X[column].array[order]})
        rise = -np.log(model.predict_proba(shuffled)[np.arange(len(y)), y]) - before
        assert increase == pytest.approx(np.average(rise, weights=weights), abs=1e-12)
        assert error == pytest.approx(np.linalg.norm((rise - increase) * weights) / weights.sum(), abs=1e-9)
    assert found.increase[found.columns.index("note")] > 0


def test_sparse_and_dense_tables_give_the_same_effects():
    X, y = numbers()
    X[X < 8] = 0
    found = []
    for table in (X, scipy.sparse.csr_array(X)):
        model = fenlei.DecisionTreeRegressor(max_depth=4).fit(table, y)
        importances = fenlei.permutation_importance(model, table, y)
        found.append([*importances.increase, *fenlei.partial_dependence(model, table, 1).mean[:, 0]])
    assert importances.metric == "squared_error" and importances.increase[0] > 0
    np.testing.assert_allclose(*found)


def test_a_table_that_shuffling_does_not_change_has_no_importance():
    model = fenlei.DecisionTreeClassifier().fit(*numbers())
    assert not fenlei.permutation_importance(model, np.ones((3, 4)), [0, 1, 1]).increase.any()


@pytest.mark.parametrize(
    ("column", "kind"), [("amount", float), ("plan", str), ("member", bool), ("joined", datetime.date)]
)
def test_dependence_is_the_mean_prediction_at_values_that_the_user_could_write(column, kind):
    X, y = mixed()
    model = fenlei.RandomForestClassifier(n_estimators=5, random_state=0).fit(X, y)
    found = fenlei.partial_dependence(model, X, column, points=5)
    assert isinstance(found.values[0], kind) and (found.values[-1] is None) == X[column].isna().any()
    assert found.shares.sum() == pytest.approx(1)
    for value, mean in zip(found.values, found.mean, strict=True):
        np.testing.assert_allclose(mean, model.predict_proba(X.assign(**{column: value})).mean(axis=0))


def test_bad_requests_name_their_cause():
    X, y = mixed()
    model = fenlei.DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match="'amont'"):
        fenlei.partial_dependence(model, X, "amont")
    with pytest.raises(ValueError, match="repeats"):
        fenlei.permutation_importance(model, X, y, repeats=0)
    with pytest.raises(ValueError, match="not a str"):
        fenlei.permutation_importance("model", X, y)
