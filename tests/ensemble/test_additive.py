"""AdaBoost and LogitBoost against the published algorithms, written out over scikit-learn's stumps."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier

import fenlei
from fenlei import AdaBoostClassifier, C45Classifier, DecisionTreeClassifier, LogitBoostClassifier

ROUNDS = 12
# Plain CART trees have a path of their own, which the class weight steps around.
MEMBERS = [None, DecisionTreeClassifier(max_depth=1, class_weight={}), sklearn.tree.DecisionTreeClassifier(max_depth=1)]


def table(classes):
    X, y = make_classification(400, 6, n_informative=4, n_redundant=0, n_classes=classes, flip_y=0.2, random_state=1)
    return X.astype(np.float32), y, np.random.default_rng(0).uniform(0.5, 2, 400)


def stump(X, targets, weights):
    return sklearn.tree.DecisionTreeRegressor(max_depth=1).fit(X, targets, weights).predict(X)


@pytest.mark.parametrize("member", MEMBERS, ids=["trees", "ours", "foreign"])
@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle"])
def test_adaboost_for_two_classes_round_by_round(member, algorithm):
    X, y, weights = table(2)
    model = AdaBoostClassifier(member, n_estimators=ROUNDS, algorithm=algorithm).fit(X, y, weights)
    signs, total = 2 * y - 1, 0
    for stage, alpha, error in zip(
        model.staged_decision_function(X), model.estimator_weights_, model.estimator_errors_, strict=True
    ):
        mean = stump(X, signs, weights)
        assert error == pytest.approx(np.average(np.sign(mean) != signs, weights=weights))
        if algorithm == "discrete":
            assert alpha == pytest.approx(np.log((1 - error) / error) / 2)
        odds = np.maximum((1 + mean) / 2, 1e-4) / np.maximum((1 - mean) / 2, 1e-4)
        step = {"discrete": alpha * np.sign(mean), "real": np.log(odds) / 2, "gentle": mean}[algorithm]
        total, weights = total + step, weights * np.exp(-signs * step)
        assert_allclose(stage, total, atol=1e-8)
    assert len(model.estimators_) == ROUNDS
    assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-2 * total)))


@pytest.mark.parametrize("rate", [1, 0.3])
def test_samme_is_scikit_learns(rate):
    X, y, weights = table(4)
    ours, theirs = (
        library.AdaBoostClassifier(n_estimators=ROUNDS, learning_rate=rate).fit(X, y, weights)
        for library in (fenlei, sklearn.ensemble)
    )
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_ / 2)
    assert_allclose(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("algorithm", ["real", "gentle"])
def test_real_and_gentle_adaboost_learn_many_classes(algorithm):
    X, y, _ = table(4)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), algorithm=algorithm, learning_rate=0.3).fit(X, y)
    assert model.score(X, y) > model.estimators_[0].score(X, y) + 0.15


@pytest.mark.parametrize("classes", [2, 3])
def test_logitboost_round_by_round(classes):
    X, y, given = table(classes)
    stages = list(LogitBoostClassifier(n_estimators=ROUNDS).fit(X, y, given).staged_predict_proba(X))
    scores, p = np.zeros((len(y), classes)), np.full((len(y), classes), 1 / classes)
    for stage in stages:
        residuals = np.eye(classes)[y] - p
        z = np.clip(residuals / (p * (1 - p)), -4, 4)
        fits = np.column_stack([stump(X, z[:, k], given * residuals[:, k] / z[:, k]) for k in range(classes)])
        scores += (classes - 1) / classes * (fits - fits.mean(axis=1, keepdims=True))
        p = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        assert_allclose(stage, p, atol=1e-8)
    assert len(stages) == ROUNDS


BOOSTERS = [*(AdaBoostClassifier(algorithm=name) for name in ("discrete", "real", "gentle")), LogitBoostClassifier()]


@pytest.mark.parametrize("model", BOOSTERS, ids=repr)
def test_a_perfect_member_a_useless_one_and_a_wild_rate(model):
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    assert_allclose(model.fit(corners, corners[:, 0]).predict_proba(corners)[:, 1], corners[:, 0], atol=0.15)
    assert_allclose(model.fit(corners, corners.sum(axis=1) % 2).predict_proba(corners), 0.5)
    X, y, _ = table(2)
    wild = sklearn.clone(model).set_params(learning_rate=3, n_estimators=200).fit(X, y)
    assert np.isfinite(wild.predict_proba(X)).all()
    assert wild.score(X, y) >= DecisionTreeClassifier(max_depth=1).fit(X, y).score(X, y)


def test_boosted_c45_beats_one_tree_and_saves(tmp_path):
    X, y = make_classification(3000, 10, n_informative=6, random_state=0)
    fenlei.save(AdaBoostClassifier(C45Classifier(), n_estimators=15).fit(X[:600], y[:600]), tmp_path / "model")
    alone = C45Classifier().fit(X[:600], y[:600]).score(X[600:], y[600:])
    assert fenlei.load(tmp_path / "model").score(X[600:], y[600:]) > alone + 0.03


def test_a_member_must_take_weights():
    with pytest.raises(ValueError, match=r"KNeighborsClassifier .* no sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(*table(2))
