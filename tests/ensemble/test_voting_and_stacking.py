import types

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import fenlei
from contract.estimators import mixed, numbers
from fenlei import DecisionTreeClassifier, LinearSVC, LogisticRegression, StackingClassifier, VotingClassifier

FOREIGN = [
    ("lda", LinearDiscriminantAnalysis()),
    ("gone", "drop"),
    ("bayes", GaussianNB()),
    ("forest", ensemble.RandomForestClassifier(5, random_state=4)),
]


def noisy(classes, seed=0):
    X, y = numbers(classes=classes, seed=seed)
    return X + np.random.default_rng(seed).normal(0, 5, X.shape), np.array(["a", "b", "c"])[y]


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("weights", [None, [1, 9, 1, 2]])
def test_voting_agrees_with_scikit_learn(voting, weights):
    (X, y), (X_new, _) = noisy(3), noisy(3, seed=1)
    ours, theirs = (
        kind(FOREIGN, voting=voting, weights=weights).fit(X, y)
        for kind in (VotingClassifier, ensemble.VotingClassifier)
    )
    assert_array_equal(ours.predict(X_new), theirs.predict(X_new))
    assert_allclose(ours.transform(X_new), theirs.transform(X_new), atol=1e-9)
    assert hasattr(ours, "predict_proba") == (voting == "soft")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("passthrough", [False, True])
def test_stacking_agrees_with_scikit_learn(classes, passthrough):
    (X, y), (X_new, _) = noisy(classes), noisy(classes, seed=1)
    final = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    ours, theirs = (
        kind(FOREIGN[:3], final, cv=KFold(4), passthrough=passthrough).fit(X, y)
        for kind in (StackingClassifier, ensemble.StackingClassifier)
    )
    assert_allclose(ours.predict_proba(X_new), theirs.predict_proba(X_new), atol=1e-5)


def test_stacking_takes_its_folds_in_any_form():
    X, y = noisy(2)
    folds = list(KFold(4).split(X))
    forms = [KFold(4), types.SimpleNamespace(split=lambda X, y: iter(folds)), folds, dict(enumerate(folds)).values()]
    first, *others = (StackingClassifier(FOREIGN[:2], cv=cv, random_state=0).fit(X, y) for cv in forms)
    for other in others:
        assert_allclose(other.predict_proba(X), first.predict_proba(X))


def test_stacking_is_not_fooled_by_a_member_that_memorises():
    (X, y), (X_new, y_new) = noisy(2), noisy(2, seed=1)
    members = [("deep", DecisionTreeClassifier()), ("margin", LinearSVC()), ("ridge", linear_model.RidgeClassifier())]
    stack = StackingClassifier(members, random_state=0).fit(X, y)
    assert abs(stack.final_estimator_.coef_[0, 0]) < stack.final_estimator_.coef_[0, 1:].sum() / 3
    assert stack.score(X_new, y_new) > stack.named_estimators_.deep.score(X_new, y_new)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_passthrough_keeps_any_table_and_survives_a_file(is_sparse, tmp_path):
    X, y = (scipy.sparse.csr_array(numbers()[0]), numbers()[1]) if is_sparse else mixed()
    stack = StackingClassifier([("stump", DecisionTreeClassifier(max_depth=1))], passthrough=True).fit(X, y)
    fenlei.save(stack, tmp_path / "model")
    assert fenlei.load(tmp_path / "model").score(X, y) > 0.9


def test_members_are_tuned_and_replaced_by_name():
    X, y = mixed()
    vote = VotingClassifier([("tree", DecisionTreeClassifier()), ("line", LogisticRegression())])
    grid = {"tree__max_depth": [1, 4], "line": ["drop"]}
    best = GridSearchCV(vote, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    assert (best.names_, best.named_estimators_.tree.max_depth) == (["tree"], 4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (VotingClassifier([]), "list of .name, classifier"),
        (VotingClassifier([("a", GaussianNB()), ("a", GaussianNB())]), "names that differ"),
        (VotingClassifier([("a", "drop")]), "dropped"),
        (VotingClassifier(FOREIGN, weights=[1, 2]), "each of the 4"),
        (VotingClassifier([("svm", LinearSVC())], voting="soft"), "'svm' has no predict_proba"),
        (VotingClassifier([("knn", KNeighborsClassifier())], class_weight={0: 2}), "takes no sample_weight"),
        (StackingClassifier([("line", linear_model.Ridge())]), "must be a classifier"),
        (StackingClassifier(FOREIGN, cv=1), "at least 2"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*numbers())


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("name", "options"), [("Voting", {}), ("Voting", {"voting": "soft"}), ("Stacking", {})])
def test_the_columns_of_transform_have_scikit_learns_names(name, options, classes):
    X, y = noisy(classes)
    ours, theirs = (getattr(library, f"{name}Classifier")(FOREIGN, **options) for library in (fenlei, ensemble))
    frame = ours.set_output(transform="pandas").fit(X, y).transform(X)
    assert frame.columns.tolist() == theirs.fit(X, y).get_feature_names_out().tolist()
