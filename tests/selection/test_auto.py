import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fenlei
from contract.estimators import mixed, numbers
from fenlei import AutoClassifier, GradientBoostingClassifier, LogisticRegression
from fenlei.selection.candidates import FAMILIES


def quick(**options):
    return AutoClassifier(
        **{"models": [GradientBoostingClassifier(n_estimators=10)], "trials": 9, "random_state": 0} | options
    )


def rare_positives(rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    chances = expit(1.5 * X[:, 0] + X[:, 1] - 4.1)
    return X, np.where(random.random(rows) < chances, "fraud", "ok"), chances


@pytest.mark.whole_program
def test_every_family_is_tried_and_the_blend_survives_a_file(tmp_path):
    (X, y), (X_new, y_new) = mixed(), mixed(rows=1000, seed=1)
    model = AutoClassifier(trials=24, random_state=0).fit(X, y)
    assert {entry["family"] for entry in model.leaderboard_} == set(FAMILIES)
    assert len(model.trials_) == 24
    assert "tuned" in model.trials_[-1]["name"]
    assert model.findings_ == []
    scores = [entry["log_loss"] for entry in model.leaderboard_]
    assert scores == sorted(scores)
    assert_allclose(sum(entry["weight"] for entry in model.leaderboard_), 1)
    estimate = model.estimate_["log_loss"]
    assert_allclose(estimate["value"], metrics.log_loss(y, model.oof_proba_))
    assert estimate["low"] < metrics.log_loss(y_new, model.predict_proba(X_new)) < estimate["high"]
    fenlei.save(model, tmp_path / "model")
    assert_array_equal(fenlei.load(tmp_path / "model").predict_proba(X_new), model.predict_proba(X_new))
    for entry in model.models_:
        assert entry.fit(X, y).predict_proba(X_new).argmax(axis=1).tolist().count(0) > 200
        assert entry.score(X_new, y_new) > 0.7


def test_rows_are_kept_for_the_report_in_memory_alone():
    X, y = mixed()
    model = quick().fit(X, y)
    probe = model.held_out_.probe
    assert not set(probe.train.rows) & set(probe.held.rows)
    assert np.mean(probe.model.predict_table(probe.held.table, 1) == probe.held.y) > 0.8
    assert pickle.loads(pickle.dumps(model)).held_out_.probe is None


def test_typical_rows_are_spread_as_the_training_rows_were():
    X, y = mixed(rows=600)
    model = quick().fit(X, y)
    made_up, real = model.typical_rows(200, 0).dense, model.read_table(X).dense
    assert_allclose(np.isnan(made_up).mean(axis=0), np.isnan(real).mean(axis=0), atol=0.01)
    assert (np.abs(np.nanmean(made_up, axis=0) - np.nanmean(real, axis=0)) < 0.1 * np.nanstd(real, axis=0)).all()


def test_models_are_named_by_family_alias_or_class_or_given():
    models = ["Logistic", "knn", "ID3Classifier", LinearDiscriminantAnalysis()]
    model = quick(models=models, trials=5).fit(*numbers())
    assert {trial["family"] for trial in model.trials_} == {"linear", "neighbors", "tree", "LinearDiscriminantAnalysis"}


def test_five_percent_positives():
    (X, y, _), (X_new, _, chances) = rare_positives(4000, 0), rare_positives(4000, 1)
    model = quick(models=["linear", "forest"], trials=3).fit(X, y)
    assert (model.metric, model.positive_, model.threshold_) == ("log_loss", "fraud", 0.5)
    assert [finding["kind"] for finding in model.findings_] == ["imbalance"]
    assert "positive class is 'fraud'" in model.findings_[0]["message"]
    assert np.abs(model.predict_proba(X_new)[:, 0] - chances).mean() < 0.01
    expected = metrics.average_precision_score(y == "fraud", model.oof_proba_[:, 0])
    assert_allclose(model.estimate_["average_precision"]["value"], expected)


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ({"metric": "f1"}, metrics.f1_score),
        ({"metric": "balanced_accuracy"}, metrics.balanced_accuracy_score),
        ({"costs": {"fraud": 9}}, lambda actual, guess: 1 - 2 * np.mean(9 * (actual & ~guess) + (guess & ~actual))),
    ],
)
def test_a_metric_or_costs_set_the_threshold_and_leave_the_probabilities(options, score):
    (X, y, _), (X_new, y_new, chances) = rare_positives(4000, 0), rare_positives(20_000, 1)
    model = quick(models=[LogisticRegression()], **options).fit(X, y)
    said, guesses = model.predict_proba(X_new)[:, 0], model.predict(X_new) == "fraud"
    assert_array_equal(guesses, said > model.threshold_)
    assert np.abs(said - chances).mean() < 0.01
    best = max(score(y_new == "fraud", chances > threshold) for threshold in (0.03, 0.05, 0.1, 0.15, 0.2, 0.3))
    assert score(y_new == "fraud", guesses) > best - 0.025 > score(y_new == "fraud", said > 0.5)
    result = fenlei.evaluate(model, X_new, y_new)
    assert_allclose(result.metrics["f1"]["value"], metrics.f1_score(y_new == "fraud", guesses))


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "accuracy"])
def test_the_metric_ranks_the_leaderboard(metric):
    X, y, _ = rare_positives(1500, 0)
    model = quick(models=["linear", "tree", "bayes"], trials=4, metric=metric, positive="fraud").fit(X, y)
    scores = [entry[metric] for entry in model.leaderboard_]
    assert scores == sorted(scores, reverse=True)
    assert abs(scores[0] - model.estimate_[metric]["value"]) < 0.05


def test_an_ignored_column_is_not_even_read():
    X, y = mixed()
    model = quick(ignore=["answer"]).fit(X.assign(answer=np.where(y, y, np.inf)), y)
    assert_array_equal(model.predict_proba(X), quick().fit(X, y).predict_proba(X))


def test_rows_without_a_label_are_left_out_and_counted():
    X, y = mixed()
    labels = pd.Series(np.array(["a", "b", "c"])[y], name="plan_type").where(np.arange(150) % 10 < 9)
    model = quick().fit(X, labels)
    kept = quick().fit(X[labels.notna()], labels.dropna())
    assert model.findings_ == [
        {"kind": "unlabelled", "columns": ["plan_type"], "message": "15 rows have no label and are left out."}
    ]
    assert_array_equal(np.isnan(model.oof_proba_[:, 0]), labels.isna())
    assert_array_equal(model.predict_proba(X), kept.predict_proba(X))


def test_id_columns_are_found_and_measurements_are_not():
    random = np.random.default_rng(0)
    y = np.arange(200) // 100  # sorted by class, so that the row's number gives it away
    unique = random.choice(10**6, 200, replace=False)
    ids = {"row": np.arange(200), "CustomerID": unique, "key": [f"K{value}" for value in unique]}
    ids["__index_level_0__"] = np.sort(unique)
    kept = {"income": unique, "shop_id": unique % 7, "paid": unique + 1, "day": random.permutation(200)}
    X = pd.DataFrame(kept | ids)
    model = quick().fit(X, y)
    assert [(finding["kind"], *finding["columns"]) for finding in model.findings_] == [("id", name) for name in ids]
    assert model.estimate_["roc_auc"]["low"] < 0.5
    assert_array_equal(model.predict_proba(X), model.predict_proba(X[list(kept)]))
    assert quick(id_columns=["key"]).fit(X, y).estimate_["roc_auc"]["value"] > 0.95


def test_a_serial_with_a_space_is_an_id_and_a_text_with_digits_is_not():
    random, y = np.random.default_rng(0), np.arange(300) // 150
    words = random.choice(["quick", "brown", "foxes", "jump", "lazy", "dog"], (300, 3))
    columns = {
        "order": [f"ORD {row:06}" for row in range(300)],
        "ticket_id": [f"{own[0]} {row}" for row, own in enumerate(words)],
        "address": [f"{random.integers(1000)} {' '.join(own)}" for own in words],
    }
    model = quick().fit(pd.DataFrame(columns), y)
    assert model.id_columns_ == ["order", "ticket_id"]
    assert model.estimate_["roc_auc"]["low"] < 0.5


def test_a_code_that_repeats_among_few_labelled_rows_is_no_id():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"store": random.integers(280, size=10_000).astype(str), "size": random.random(10_000)})
    assert quick().fit(X, (X["size"] > 0.5).astype(str).where(X.index < 300)).id_columns_ == []


def test_an_id_stays_one_when_it_is_also_ignored():
    X, y = mixed()
    model = quick(id_columns=["customer"], ignore=["customer"]).fit(X.assign(customer=np.arange(150) // 3), y)
    assert (model.id_columns_, model.findings_) == (["customer"], [])


def test_groups_stay_together_and_time_runs_forward():
    random = np.random.default_rng(0)
    customers = np.repeat(np.arange(80), 5)
    X, y = random.random((80, 3))[customers], random.integers(2, size=80)[customers]
    model = quick(models=[GradientBoostingClassifier(n_estimators=40, min_samples_leaf=1)], find_groups=False)
    assert model.fit(X, y).estimate_["roc_auc"]["low"] > 0.9
    assert model.fit(X, y, groups=[f"c{at}" for at in customers]).estimate_["roc_auc"]["low"] < 0.5
    days = pd.Series(pd.date_range("2024-01-01", periods=400))[::-1]
    for times in (days, days.astype(str), days.astype(int)):
        assert_array_equal(np.isnan(model.fit(X, y, time=times).oof_proba_[:, 0]), np.arange(400) >= 333)


@pytest.mark.parametrize(("argument", "role"), [("sample_weight", "weight"), ("time", "time")])
def test_a_column_of_words_is_refused_by_name(argument, role):
    with pytest.raises(ValueError, match=f"the {role} 'town' must hold"):
        quick().fit(*numbers(), **{argument: pd.Series(["Leeds"] * 150, name="town")})


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({}, np.arange(150) % 140, "nearly a class per row"),
        ({}, np.zeros(150), "only one class"),
        ({}, [None] * 150, "no labels"),
        ({"models": ["bosting"]}, np.arange(150) % 2, "did you mean 'boosting'"),
        ({"metric": "speed"}, np.arange(150) % 2, "metric"),
        ({"positive": 7}, np.arange(150) % 2, "positive names 7"),
        ({"positive": 1}, np.arange(150) % 3, "two classes"),
        ({"costs": {1: -2}}, np.arange(150) % 2, "above 0"),
        ({"features": ["logs"]}, np.arange(150) % 2, "no features named 'logs'"),
        ({"ignore": [0, 1, 2, 3]}, np.arange(150) % 2, "every column is ignored"),
    ],
)
def test_refusals(options, labels, cause):
    with pytest.raises(ValueError, match=cause):
        AutoClassifier(**options).fit(numbers()[0], labels)
