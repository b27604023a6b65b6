import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import fenlei
from contract.estimators import each, every_classifier, make, mixed, numbers, output, target_for, terms_of

LABELS = [[-1, 1], [3, 7], ["1", "2"], [False, True], ["None", "Some"], ["否", "是"], [0.5, 1.5]]


@every_classifier
def test_labels_come_back_as_given(kind):
    X, y = numbers(classes=2)
    reference = make(kind, class_weight={1: 3.0}).fit(X, y)
    for labels in map(np.array, LABELS):
        model = make(kind, class_weight={labels[1].item(): 3.0}).fit(X, labels[y])
        assert model.predict(X).dtype == labels.dtype
        assert_array_equal(model.predict(X), labels[reference.predict(X)])
        assert_array_equal(output(model, X), output(reference, X))


@each(lambda kind: hasattr(make(kind), "predict_proba"))
def test_predict_is_the_likeliest_class(kind):
    X, y = mixed()
    model = make(kind).fit(X, y)
    probabilities = model.predict_proba(X)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-9)
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))


@every_classifier
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_a_class_of_zero_weight_keeps_its_place(kind, classes):
    X, y = numbers(classes=classes)
    for model in (make(kind).fit(X, y, sample_weight=y != 0), make(kind, class_weight={0: 0}).fit(X, y)):
        assert model.classes_.tolist() == list(range(classes))
        assert 0 not in model.predict(X)
        assert model.score(X[y != 0], y[y != 0]) > 0.6
        if hasattr(model, "predict_proba"):
            assert not model.predict_proba(X)[:, 0].any()


@every_classifier
def test_classes_of_one_or_two_rows(kind):
    X, y = numbers(classes=2)
    y = y * 3
    y[:3] = 1, 2, 2
    model = make(kind).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert output(model, X).shape == (len(X), 4)
    assert model.score(X, y) > 0.7


@each(lambda kind: not terms_of(kind).weights_differ_from_repeats)
def test_whole_weights_equal_repeated_rows(kind):
    X, y = mixed()
    y, counts = target_for(kind, y), np.random.default_rng(1).integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    for options in [{}, {"class_weight": "balanced"}] if is_classifier(make(kind)) else [{}]:
        weighted = make(kind, **options).fit(X, y, sample_weight=counts)
        repeated = make(kind, **options).fit(X.iloc[rows], y[rows])
        assert_allclose(output(weighted, X), output(repeated, X), atol=1e-5)


@every_classifier
def test_a_refit_with_one_weighted_class_keeps_nothing_of_the_earlier_model(kind):
    X, y = numbers(classes=2)
    refitted, fresh = make(kind).fit(X, y), make(kind)
    for model in (refitted, fresh):
        model.fit(X[:, :2], y, sample_weight=y)
    assert vars(refitted).keys() == vars(fresh).keys()


def test_odd_arguments_are_refused_by_name():
    X, y = numbers()
    for model, weight, cause in (
        (fenlei.GaussianNB(), np.nan, "sample_weight must be finite"),
        (fenlei.GaussianNB(n_jobs=0), None, "n_jobs cannot be 0"),
        (
            fenlei.BaggingClassifier(fenlei.GaussianNB(categorical_features=[0])),
            None,
            "give categorical_features to it",
        ),
    ):
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y, weight)


def test_fractional_labels_may_come_in_batches():
    X, y = numbers(classes=2)
    model = fenlei.GaussianNB().partial_fit(X, y + 0.5, classes=[0.5, 1.5])
    assert model.merge(fenlei.GaussianNB().fit(X, y + 1.5)).classes_.tolist() == [0.5, 1.5, 2.5]


def test_members_with_other_repeats_do_not_share_their_scaling():
    X, y = numbers(rows=30)
    bagged = fenlei.BaggingClassifier(fenlei.LogisticRegression(), 2, max_samples=30.0, random_state=0).fit(X, y)
    first, second = (member.hyperplanes_.recipe.means for member in bagged.estimators_)
    assert (first != second).all()


@pytest.mark.parametrize("labels", [[0.5, 1.5], np.array([1, "a"], object), np.array([3, 7], object)], ids=str)
def test_score_takes_the_labels_that_fit_takes(labels):
    X, labels = np.arange(4.0)[:, None], np.asarray(labels)
    model = fenlei.DecisionTreeClassifier().fit(X, labels[[0, 0, 1, 1]])
    assert model.score(X, labels[[0, 1, 1, 1]]) == 0.75
    assert model.score(X, labels[[0, 1, 1, 1]], [1, 7, 1, 1]) == 0.3


def test_score_refuses_labels_of_another_type():
    with pytest.raises(ValueError, match="labels such as '0'"):
        fenlei.GaussianNB().fit([[0], [1]], [0, 1]).score([[0], [1]], ["0", "1"])
