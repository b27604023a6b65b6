import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

import fenlei
from fenlei import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from fenlei.trees.structure import gains


def noisy(rows=900, classes=3, missing=0.0, seed=0):
    """Columns of few, some and many values. The weights break ties, and have exact sums, which scikit-learn needs."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5)).astype(np.float32)
    X[:, 0], X[:, 1] = np.rint(X[:, 0] * 2), np.rint(X[:, 1] * 40)
    signal = X[:, 0] / 2 + X[:, 2] * X[:, 3] + random.normal(size=rows)
    X[random.random(X.shape) < missing] = np.nan
    y = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes)) if classes else signal
    return X, y, random.integers(2**11, 2**13, rows) / 2**12


def pair(criterion, **options):
    name = "DecisionTreeRegressor" if criterion == "squared_error" else "DecisionTreeClassifier"
    return [
        getattr(library, name)(criterion=criterion, random_state=0, **options) for library in (fenlei, sklearn.tree)
    ]


def values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


CRITERIA = [("gini", 2), ("gini", 6), ("entropy", 2), ("entropy", 5), ("squared_error", 0)]


@pytest.mark.parametrize(("criterion", "classes"), CRITERIA)
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4, "min_samples_split": 30},
        {"min_samples_leaf": 12},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.02},
        {"max_leaf_nodes": 14},
        {"min_impurity_decrease": 0.004, "min_samples_leaf": 9},
        {"ccp_alpha": 0.006, "min_samples_leaf": 9},
    ],
    ids=str,
)
def test_the_tree_is_scikit_learns(criterion, classes, missing, options):
    X, y, weights = noisy(classes=classes, missing=missing)
    ours, theirs = (model.fit(X, y, weights) for model in pair(criterion, **options))
    ours.tree_.validate()
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(values(ours, X), values(theirs, X), atol=1e-9)
    assert_allclose(np.sort(ours.tree_.cover), np.sort(theirs.tree_.weighted_n_node_samples))


@pytest.mark.parametrize(("criterion", "classes"), CRITERIA)
def test_thresholds_importances_and_the_pruning_path_are_scikit_learns(criterion, classes):
    X, y, weights = noisy(rows=6000, classes=classes)
    ours, theirs = (model.fit(X, y, weights) for model in pair(criterion, min_samples_leaf=60))
    fresh = noisy(seed=1)[0]
    assert_allclose(values(ours, fresh), values(theirs, fresh), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_array_equal(ours.decision_path(fresh).sum(axis=1), np.ravel(theirs.decision_path(fresh).sum(axis=1)))
    assert_allclose(ours.tree_.cover[ours.apply(fresh)], theirs.tree_.weighted_n_node_samples[theirs.apply(fresh)])
    path, expected = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs))
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-10)
    assert_allclose(path.impurities, expected.impurities, atol=1e-10)


@pytest.mark.parametrize(("criterion", "classes"), CRITERIA)
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("least", [1, 3000])
def test_nodes_large_enough_for_a_rough_first_look_split_as_scikit_learns(criterion, classes, missing, least):
    X, y, weights = noisy(rows=40_000, classes=classes, missing=missing)
    X = np.rint(X[:, 2:] * 4096)  # scikit-learn takes very close values for equal
    ours, theirs = (model.fit(X, y, weights) for model in pair(criterion, max_depth=4, min_samples_leaf=least))
    assert_allclose(values(ours, X), values(theirs, X), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2),
        DecisionTreeRegressor(),
        ID3Classifier(),
        C45Classifier(),
        C45Classifier(prune=False),
    ],
    ids=str,
)
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.07, 0.03)])
def test_passing_over_rare_words_leaves_the_tree_as_it_is(model, shares):
    random = np.random.default_rng(0)
    X = random.choice([-1, 1, 2, 3, np.nan], (500, 150)) * 1.0
    X[random.random(X.shape) > 1 / np.arange(1, 151)] = 0
    X[0], y, weights = 0, random.choice(len(shares), 500, p=shares), random.integers(1, 4, 500)
    y[X[:, 9] > 0] = 1
    assert model.fit(scipy.sparse.csr_array(X), y, weights).export_text() == model.fit(X, y, weights).export_text()


@pytest.mark.parametrize(("levels", "classes"), [(11, 2), (11, 0), (7, 4)])
@pytest.mark.parametrize("seed", range(4))
def test_a_category_split_is_the_best_subset(levels, classes, seed):
    random = np.random.default_rng(seed)
    codes, y = random.integers(0, levels, 300), random.integers(0, classes or 50, 300)
    targets = np.eye(classes)[y] if classes else y[:, None]

    def scatter(rows):
        return np.square(targets[rows] - targets[rows].mean(axis=0)).sum()

    subsets = (np.array([0, *sides])[codes] == 1 for sides in itertools.product([0, 1], repeat=levels - 1))
    best = max(scatter(codes >= 0) - scatter(left) - scatter(~left) for left in subsets if left.any())
    X = pd.DataFrame({"code": pd.Series(codes.astype(str)).where(codes > 0)})
    model = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=1).fit(X, y)
    assert gains(model.tree_, entropy=False)[0] == pytest.approx(best)
    assert scatter(codes >= 0) - np.square(targets - values(model, X).reshape(300, -1)).sum() == pytest.approx(best)


def test_many_levels_and_many_classes():
    codes = np.random.default_rng(0).integers(0, 300, 5000)
    model = DecisionTreeClassifier(categorical_features=[0]).fit(codes[:, None], codes * 7 % 40)
    assert model.get_n_leaves() == 40
    assert model.score(codes[:, None], codes * 7 % 40) == 1


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(min_samples_leaf=4, criterion="entropy"),
        DecisionTreeClassifier(splitter="random", random_state=0),
        DecisionTreeRegressor(),
        C45Classifier(),
        ID3Classifier(),
    ],
    ids=repr,
)
def test_sparse_input_gives_the_dense_tree(model):
    X, y, _ = noisy(missing=0.03)
    X[np.random.default_rng(1).random(X.shape) < [0.9, 0.5, 0.5, 0.1, 0]] = 0
    X[0] = 0
    assert model.fit(scipy.sparse.csr_array(X), y).export_text() == model.fit(X, y).export_text()


def test_cross_validation_chooses_the_best_strength():
    random = np.random.default_rng(0)
    X = random.random((1500, 4))
    truth = (X[:, 0] > 0.5) & (X[:, 1] > 0.3)
    model = DecisionTreeClassifier(ccp_alpha="cv", random_state=0).fit(X, truth ^ (random.random(1500) < 0.15))
    assert model.get_n_leaves() == 3
    assert model.score(X, truth) > 0.98
    regressor = DecisionTreeRegressor(ccp_alpha="cv", random_state=0).fit(X, 1e9 + 3 * truth + random.normal(size=1500))
    assert regressor.get_n_leaves() == 3
    assert regressor.ccp_alpha_ > 0


UNPRUNED = [DecisionTreeClassifier(), ID3Classifier(), C45Classifier(prune=False, min_samples_leaf=1)]


@pytest.mark.parametrize("model", UNPRUNED, ids=repr)
@pytest.mark.parametrize("change", [1, 2, 24, 7777, 19_999])
@pytest.mark.parametrize(("origin", "step"), [(1.7e9, 1), (1, 1e-9), (1, 2.0**-52)])
def test_close_values_are_separated_exactly(model, change, origin, step):
    X, y = origin + step * np.arange(20_000.0)[:, None], np.arange(20_000) >= change
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier])
def test_a_tree_ten_thousand_levels_deep(kind, tmp_path):
    X, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    fenlei.save(kind().fit(X, y), tmp_path / "deep")
    model = fenlei.load(tmp_path / "deep")
    assert model.get_depth() == 10_000
    assert_array_equal(model.predict(X[::7]), y[::7])
    assert model.export_graphviz().count("->") == 20_000


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), ID3Classifier(), C45Classifier(), fenlei.RandomForestClassifier(3, bootstrap=False)],
    ids=repr,
)
def test_a_hundred_thousand_categories(model, tmp_path):
    codes = np.arange(200_000)[:, None] // 2
    y = np.random.default_rng(0).integers(0, 2, 100_000).repeat(2)
    fenlei.save(model.set_params(categorical_features=[0]).fit(codes, y), tmp_path / "wide")
    assert_array_equal(fenlei.load(tmp_path / "wide").predict(codes[::50]), y[::50])


def test_a_noise_column_with_many_levels_does_not_win_the_root():
    random = np.random.default_rng(0)
    signal = random.normal(size=900)
    X = pd.DataFrame({"code": pd.Categorical(random.integers(0, 300, 900)), "signal": signal})
    y, weights = signal + 2 * random.normal(size=900) > 0, random.integers(1, 3, 900)
    assert DecisionTreeClassifier(max_depth=1).fit(X, y).export_text().startswith("signal")
    rows = np.repeat(np.arange(900), weights)
    weighted, repeated = (
        DecisionTreeClassifier(max_depth=4).fit(*of) for of in ((X, y, weights), (X.iloc[rows], y[rows]))
    )
    assert weighted.export_text() == repeated.export_text()
