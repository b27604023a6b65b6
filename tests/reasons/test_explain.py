"""Whatever the model, a row's reasons add up to its output and come in the user's own words."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose

import fenlei
from contract.estimators import each, make, mixed, numbers, target_for


def assert_adds_up(model, X, found):
    output, scale = found.output, getattr(found, "scale", "probability")
    if found.classes is not None:
        assert np.array(found.classes)[found.predicted].tolist() == model.predict(X).tolist()
    if scale in ("prediction", "log prediction"):
        ours, theirs = output[:, 0] if scale == "prediction" else np.exp(output[:, 0]), model.predict(X)
    elif scale == "vote":
        ours, theirs = output, np.equal.outer(model.predict(X), model.classes_)
    elif scale == "probability":
        ours, theirs = output, model.predict_proba(X)
    elif scale == "log odds":
        ours, theirs = scipy.special.expit(output), model.predict_proba(X)
    elif hasattr(model, "predict_proba"):
        ours, theirs = scipy.special.softmax(output, axis=1), model.predict_proba(X)
    else:
        ours, theirs = output[:, 1] if scale == "margin" else output, model.decision_function(X)
    assert_allclose(ours, theirs, atol=1e-5)
    frame = found.to_frame(2)
    parts = frame.select(pl.sum_horizontal(pl.col("^(effect_.|other_effects|baseline)$")))
    assert_allclose(parts.to_series(), frame["output"], atol=1e-9)


def with_text(classes):
    X, y = mixed()
    X["note"] = [
        f"{['good', 'poor', 'fair'][label * (row % 3 > 0)]} service on day {row}" for row, label in enumerate(y)
    ]
    return X, y % classes


@pytest.mark.filterwarnings("ignore:.*no finite optimum")
@pytest.mark.parametrize("classes", [2, 3])
@each(lambda kind: hasattr(kind, "predict"))
def test_reasons_add_up_to_the_output(kind, classes, tmp_path):
    X, y = with_text(classes)
    if kind is fenlei.CategoricalNB:
        X = X.drop(columns="joined")
    fenlei.save(make(kind).fit(X, target_for(kind, y)), tmp_path / "model")
    model = fenlei.load(tmp_path / "model")
    assert_adds_up(model, X[:12], found := fenlei.explain(model, X[:12], samples=4))
    alone = fenlei.explain(model, X[7:8][X.columns[::-1]], samples=4)
    assert_allclose(alone.to_frame()["effect_1"], found.to_frame()["effect_1"][7], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (fenlei.BaggingClassifier(fenlei.C45Classifier(), 4, max_features=0.5, max_samples=6), "trees"),
        (fenlei.BaggingClassifier(fenlei.ExtraTreesClassifier(2), 12, max_samples=2), "trees"),
        (fenlei.BaggingClassifier(fenlei.GaussianNB(), 2), "sampling"),
        (fenlei.AdaBoostClassifier(fenlei.ID3Classifier(max_depth=2), n_estimators=4, algorithm="real"), "trees"),
        (fenlei.AdaBoostClassifier(fenlei.C45Classifier(max_depth=2), n_estimators=4), "sampling"),
        (fenlei.LogisticRegression(multi_class="sequential"), "sampling"),
        (fenlei.GradientBoostingRegressor(loss="poisson", n_estimators=5), "trees"),
    ],
    ids=str,
)
def test_the_method_suits_the_model(model, method):
    X, y = with_text(3)
    found = fenlei.explain(model.set_params(random_state=0).fit(X, y), X[:20], samples=2)
    assert found.method == method
    assert_adds_up(model, X[:20], found)


@pytest.mark.parametrize("present", [1, 2, 3])
@pytest.mark.parametrize(
    "kind",
    [
        "GradientBoostingClassifier",
        "RandomForestClassifier",
        "LogisticRegression",
        "GaussianNB",
        "KNeighborsClassifier",
    ],
)
def test_sparse_input_and_classes_without_weight(kind, present):
    X, y = numbers(classes=4)
    X = scipy.sparse.csr_array(np.where(X > 6, X, 0))
    model = make(getattr(fenlei, kind)).fit(X, y, sample_weight=1.0 * (y >= 4 - present))
    assert_adds_up(model, X[:9], fenlei.explain(model, X[:9]))


def test_boostings_category_statistics_are_credited_to_their_columns():
    random = np.random.default_rng(0)
    shop, item = random.integers(0, [[80], [4]], (2, 3000))
    X = pd.DataFrame({"noise": random.normal(size=3000), "shop": pd.Categorical(shop), "item": pd.Categorical(item)})
    model = fenlei.GradientBoostingClassifier(n_estimators=20, category_pairs=True, random_state=0)
    found = fenlei.explain(model.fit(X, random.random((80, 4))[shop, item] > 0.5), X[:200])
    assert_adds_up(model, X[:200], found)
    noise, *others = np.abs(found.contributions[:, :, 1]).mean(axis=0)
    assert found.columns == ["noise", "shop", "item"] and min(others) > 5 * noise


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_the_neighbours_that_voted(weights):
    X, y = numbers()
    X = X[:, :2] // 4  # so that many rows tie for the last place
    model = fenlei.KNeighborsClassifier(4, weights=weights).fit(X, y + 10, sample_weight=1 + np.arange(150) % 3)
    found = fenlei.explain(model, X[:30] + 0.25)
    assert_adds_up(model, X[:30] + 0.25, found)
    assert found.tied.any() and (found.neighbors == model.kneighbors(X[:30] + 0.25)[1]).all()
    assert found.to_frame()["reason_1"][0].startswith(
        f"training row {found.neighbors[0, 0] + 1} is {y[found.neighbors[0, 0]] + 10},"
    )


def test_reasons_are_in_the_users_words():
    X, y = with_text(2)
    model = fenlei.LogisticRegression().fit(X, y)
    row = {"amount": None, "visits": 7, "plan": "one year ", "region": "东", "member": True}
    row |= {"joined": datetime.date(2020, 1, 9), "note": "Poor", "extra": 1}
    reasons = fenlei.explain(model, row).reasons(0, 9)
    assert {reason.text for reason in reasons} == {
        *("amount is missing", "visits = 7", "plan = one year", "region = 东", "member = True"),
        *("joined = 2020-01-09", "note has 'Poor'"),
    }
    assert (np.diff([abs(reason.effect) for reason in reasons]) <= 0).all()


@pytest.mark.parametrize("kind", ["NaiveBayesClassifier", "LinearSVC", "LogitBoostClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize(
    ("template", "words"), [("the parcel {} on day {}", ["came", "broke"]), ("这个包裹{}在第{}天", ["到达", "破损"])]
)
def test_a_text_is_explained_by_its_telling_words(kind, template, words):
    y = np.arange(60) % 2
    X = pd.DataFrame({"title": [f"order number {row}" for row in range(60)]})
    X["note"] = [template.format(words[label], row // 2) for row, label in enumerate(y)]
    found = fenlei.explain(getattr(fenlei, kind)().fit(X, y), X[:2])
    reasons = [found.reasons(row)[0] for row in (0, 1)]
    assert [(reason.column, reason.value) for reason in reasons] == [("note", text) for text in X["note"][:2]]
    named = [word in reason.words for reason, word in zip(reasons, words, strict=True) if reason.words]
    assert all(named) and len(named) >= (2 if found.method == "terms" else 1)  # a tree may go by a word's absence


def test_among_many_classes_a_score_is_explained_against_the_runner_up():
    X, y = mixed()
    model = fenlei.NaiveBayesClassifier().fit(X, y)
    frame, logs = fenlei.explain(model, X).to_frame(), model.predict_log_proba(X)
    assert frame["runner_up"].cast(int).to_list() == logs.argsort(axis=1)[:, 1].tolist()
    assert_allclose(frame["output"], np.diff(np.sort(logs))[:, 1], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_background_rows_stand_for_all(seed):
    X, y = numbers(600, classes=2)
    model = fenlei.RandomForestClassifier(10, random_state=0).fit(X, y)
    found = fenlei.explain(model, X[:1], background=X, method="sampling", random_state=seed)
    assert_allclose(found.baseline, model.predict_proba(X).mean(axis=0), atol=0.04)


def test_mistakes_are_named():
    X, y = numbers()
    tree = fenlei.DecisionTreeClassifier().fit(X, y)
    for options, cause in [
        ({"background": X}, "'sampling'"),
        ({"samples": 0}, "samples"),
        ({"method": "lime"}, "method"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fenlei.explain(tree, X, **options)
    wide = scipy.sparse.eye_array(20_000, format="csr")
    with pytest.raises(ValueError, match="rows at a time"):
        fenlei.explain(fenlei.MultinomialNB().fit(wide, np.arange(20_000) % 2), wide)
