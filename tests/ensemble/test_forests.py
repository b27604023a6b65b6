import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import fenlei
from fenlei import BaggingClassifier, C45Classifier, ExtraTreesClassifier, RandomForestClassifier

X, y = make_classification(4000, 12, n_informative=6, n_classes=3, flip_y=0.05, random_state=0)
X, X_test, y, y_test = X[:1000], X[1000:], y[:1000], y[1000:]
RESAMPLERS = pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier"])
def test_as_accurate_as_scikit_learn(name):
    ours, theirs = (
        getattr(library, name)(n_estimators=60, random_state=0).fit(X, y) for library in (fenlei, sklearn.ensemble)
    )
    assert ours.score(X_test, y_test) == pytest.approx(theirs.score(X_test, y_test), abs=0.015)
    if name != "BaggingClassifier":
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)


def test_a_forest_is_the_mean_of_its_trees_and_each_node_the_sum_of_its_children():
    forest = RandomForestClassifier(7, min_samples_leaf=3, random_state=0).fit(X, y)
    mean = np.mean([tree.predict_proba(X_test) for tree in forest.estimators_], axis=0)
    assert_allclose(forest.predict_proba(X_test), mean, atol=1e-6)
    tree = forest.estimators_[3].tree_
    totals, first = tree.value * tree.cover[:, None], tree.first_child[tree.first_child > 0]
    assert tree.cover[0] == len(X)
    assert_allclose(totals[tree.first_child > 0], totals[first] + totals[first + 1], atol=1e-3)


@RESAMPLERS
def test_out_of_bag_estimates_are_honest(kind):
    model = kind(n_estimators=40, oob_score=True, random_state=0).fit(X, y)
    assert model.oob_score_ == pytest.approx(model.score(X_test, y_test), abs=0.04)
    assert model.oob_score_ == pytest.approx(np.mean(model.oob_decision_function_.argmax(axis=1) == y))
    assert model.fit(X, np.random.default_rng(0).permutation(y)).oob_score_ < 0.39
    assert not hasattr(model.set_params(oob_score=False, n_estimators=1).fit(X, y), "oob_score_")


def test_out_of_bag_rows_keep_their_places():
    weights = np.arange(len(X)) % 10 != 9
    model = RandomForestClassifier(40, oob_score=balanced_accuracy_score, random_state=0).fit(X, y, weights)
    assert_array_equal(np.isnan(model.oob_decision_function_[:, 0]), ~weights)
    assert model.oob_score_ == balanced_accuracy_score(y[weights], model.oob_decision_function_[weights].argmax(axis=1))


@RESAMPLERS
def test_adding_members_equals_fitting_them_at_once(kind):
    options = {"oob_score": True, "random_state": 0}
    grown = kind(n_estimators=4, warm_start=True, **options).fit(X, y).set_params(n_estimators=9).fit(X, y)
    whole = kind(n_estimators=9, **options).fit(X, y)
    assert_array_equal(grown.predict_proba(X_test), whole.predict_proba(X_test))
    assert grown.oob_score_ == whole.oob_score_
    with pytest.raises(ValueError, match="cannot fall"):
        grown.set_params(n_estimators=5).fit(X, y)
    with pytest.raises(ValueError, match="same classes"):
        grown.set_params(n_estimators=12).fit(X[y > 0], y[y > 0])


def test_balanced_sampling():
    rare = np.arange(len(X)) < 30
    for options, cover in (({"bootstrap": "balanced"}, 60), ({"class_weight": "balanced_subsample"}, 1000)):
        trees = RandomForestClassifier(5, **options).fit(X, rare).trees_
        assert_allclose(trees.value[trees.bounds[:-1]], 0.5)
        assert_allclose(trees.cover[trees.bounds[:-1]], cover)


def test_rows_are_drawn_by_weight():
    trees = RandomForestClassifier(50, max_depth=1, random_state=0).fit(X, y == 0, 0.5 + 3.5 * (y == 0)).trees_
    assert trees.value[trees.bounds[:-1], 1].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.filterwarnings("ignore::fenlei.base.estimator.UnseenCategoryWarning")
def test_a_column_of_noise_with_many_levels_does_no_harm():
    random = np.random.default_rng(0)
    train, test = (pd.DataFrame(part).assign(id=random.integers(0, 200, len(part)).astype(str)) for part in (X, X_test))
    forest = RandomForestClassifier(60, random_state=0)
    assert forest.fit(train, y).score(test, y_test) > forest.fit(X, y).score(X_test, y_test) - 0.02


def test_limits_hold_in_every_tree():
    forest = ExtraTreesClassifier(4, max_leaf_nodes=9, min_samples_leaf=20).fit(X, y)
    assert [tree.get_n_leaves() for tree in forest.estimators_] == [9] * 4
    assert forest.trees_.cover.min() >= 20
    pruned = RandomForestClassifier(4, ccp_alpha=0.01, random_state=0).fit(X, y)
    assert 4 < len(pruned.trees_.feature) < 150


def test_the_file_is_half_of_scikit_learns_pickle(tmp_path):
    fenlei.save(RandomForestClassifier(20, random_state=0).fit(X, y), tmp_path / "forest")
    theirs = sklearn.ensemble.RandomForestClassifier(20, random_state=0).fit(X, y)
    assert (tmp_path / "forest").stat().st_size < len(pickle.dumps(theirs)) / 2


def test_random_subspaces(tmp_path):
    model = BaggingClassifier(C45Classifier(), 6, bootstrap=False, max_features=5, random_state=0).fit(X, y)
    assert {len(columns) for columns in model.estimators_features_} == {5}
    alone = [C45Classifier().fit(X[:, c], y).predict_proba(X_test[:, c]) for c in model.estimators_features_]
    fenlei.save(model, tmp_path / "bag")
    assert_allclose(fenlei.load(tmp_path / "bag").predict_proba(X_test), np.mean(alone, axis=0))


@pytest.mark.parametrize("foreign", [KNeighborsClassifier(), LinearSVC()], ids=repr)
def test_bagging_another_librarys_classifier(foreign, tmp_path):
    labels = np.array(["x", "y", "z"], object)
    model = BaggingClassifier(foreign, random_state=0).fit(X, labels[y])
    assert model.score(X_test, labels[y_test]) > foreign.fit(X, y).score(X_test, y_test) - 0.03
    with pytest.raises(ValueError, match=type(foreign).__name__):
        fenlei.save(model, tmp_path / "bag")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ExtraTreesClassifier(oob_score=True), "leaves out"),
        (BaggingClassifier(max_features=13), "12 columns"),
        (BaggingClassifier(bootstrap=False, max_samples=1001), "without replacement"),
        (BaggingClassifier(fenlei.DecisionTreeRegressor()), "must be a classifier"),
    ],
)
def test_mistakes_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
