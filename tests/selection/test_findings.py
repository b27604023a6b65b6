"""Tables on which an automatic tool can report a score that is not true."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fenlei
from fenlei import AutoClassifier, GradientBoostingClassifier, NaiveBayesClassifier
from fenlei.selection.drift import DriftWarning

BOOSTING = GradientBoostingClassifier(n_estimators=30, learning_rate=0.2, max_leaf_nodes=8, min_samples_leaf=3)


def train(X, y, **options):
    return AutoClassifier(**{"models": [BOOSTING], "trials": 1, "random_state": 0} | options).fit(X, y)


def kinds(result):
    findings = getattr(result, "findings_", None) or getattr(result, "findings", [])
    return [(finding["kind"], *finding["columns"]) for finding in findings]


def churn(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "tenure": random.integers(1, 72, rows),
            "amount": random.lognormal(4, 1, rows).round(2),
            "plan": random.choice(["monthly", "yearly"], rows),
        }
    )
    return X, random.random(rows) < expit(-X.tenure / 30 + (X.plan == "monthly") - 0.5).to_numpy()


LEAKS = {
    "zero unless churned": lambda y, random: y * (random.random(len(y)) < 0.9) * random.gamma(2, 20, len(y)),
    "missing unless churned": lambda y, random: np.where(
        y & (random.random(len(y)) < 0.5), random.random(len(y)), np.nan
    ),
    "missing if churned": lambda y, random: np.where(y, np.nan, random.random(len(y))),
    "a level": lambda y, random: np.where(y & (random.random(len(y)) < 0.8), "closed", "open"),
    "a noisy copy": lambda y, random: y + random.normal(0, 0.15, len(y)),
    "a text": lambda y, random: [f"left us on day {row} for good" if left else None for row, left in enumerate(y)],
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_filled_in_after_the_outcome(leak):
    X, y = churn()
    model = train(X.assign(**{"refund paid": LEAKS[leak](y, np.random.default_rng(1))}), y)
    assert kinds(model) == [("leak", "refund paid")]
    message = model.findings_[0]["message"]
    with_it, without = (float(word) for word in message.split() if word[:2] in ("0.", "1."))
    assert abs(with_it - model.estimate_["roc_auc"]["value"]) < 0.03
    assert abs(without - train(X, y).estimate_["roc_auc"]["value"]) < 0.04
    assert message.endswith("--ignore 'refund paid'")
    with pytest.warns(DriftWarning, match="'refund paid' is empty here"):
        model.predict(X[:1].assign(**{"refund paid": None}))


def test_two_leaks_do_not_hide_each_other():
    (X, y), random = churn(), np.random.default_rng(1)
    X = X.assign(refund=LEAKS["zero unless churned"](y, random), status=LEAKS["a level"](y, random))
    assert kinds(train(X, y)) == [("leak", "refund", "status")]


def visits(customers, seed):
    random = np.random.default_rng(seed)
    traits = random.normal(size=(customers, 4))
    labels = random.random(customers) < expit(traits[:, 0])
    who = random.permutation(np.repeat(np.arange(customers), 5))
    X = pd.DataFrame(traits[who], columns=list("abcd")).assign(spent=random.random(len(who)))
    return X, labels[who] ^ (random.random(len(who)) < 0.03), who


@pytest.mark.parametrize("named", ["string", "number", None])
def test_each_customer_appears_five_times(named):
    X, y, who = visits(300, 0)
    if named:
        X["ref"] = [f"C{at}" for at in who] if named == "string" else 7 * who
    deep = GradientBoostingClassifier(n_estimators=40, learning_rate=0.3, min_samples_leaf=2)
    model = train(X, y, models=[deep])
    assert [kind for kind, *_ in kinds(model)] == ["groups"]
    assert model.id_columns_ == ["ref"] * bool(named)
    told = AutoClassifier(models=[deep], trials=1, random_state=0).fit(X.drop(columns=model.id_columns_), y, groups=who)
    assert abs(model.estimate_["roc_auc"]["value"] - told.estimate_["roc_auc"]["value"]) < 0.04
    assert model.estimate_["roc_auc"]["high"] < 0.85
    assert train(X, y, models=[deep], find_groups=False).estimate_["roc_auc"]["low"] > 0.9


def test_copies_of_rows_are_held_out_together():
    random = np.random.default_rng(0)
    rows = random.integers(300, size=900)
    model = train(random.normal(size=(300, 4))[rows], random.integers(2, size=300)[rows])
    assert kinds(model) == [("duplicates",)]
    assert model.estimate_["roc_auc"]["low"] < 0.5


def test_rows_that_are_alike_by_chance_are_no_copies():
    X, y = churn()
    assert kinds(train(X[["tenure", "plan"]], y)) == []


def test_a_class_of_one_row_is_named_and_kept():
    X, y = churn(300)
    model = train(X, np.where(np.arange(300) == 0, "odd", y.astype(str)))
    assert "'odd' (1)" in model.findings_[0]["message"]
    assert model.predict_proba(X).shape == (300, 3)


def test_amounts_in_cents():
    (X, y), (X_new, y_new) = churn(), churn(60, seed=1)
    model = train(X, y)
    with warnings.catch_warnings(action="error"):
        for start in range(60):
            model.predict(X_new[start:])
    with pytest.warns(DriftWarning, match="'amount' is typically"):
        model.predict(X_new.assign(amount=100 * X_new.amount))
    with pytest.warns(DriftWarning, match="'tenure' is typically"):
        model.predict(X_new[:1].assign(tenure=900))
    changed = X_new.assign(amount=X_new.amount / 100, tenure=np.nan)
    assert kinds(fenlei.evaluate(model, changed, y_new)) == [("drift", "tenure"), ("drift", "amount")]


@pytest.mark.whole_program
def test_labels_of_pure_noise():
    """The benchmark does this with every family, for 100 seeds."""
    covered = 0
    for seed in range(25):
        random = np.random.default_rng(seed)
        model = train(random.normal(size=(200, 10)), random.integers(2, size=200), models=["knn", "bayes"], trials=6)
        covered += model.estimate_["roc_auc"]["low"] <= 0.5 <= model.estimate_["roc_auc"]["high"]
    assert covered >= 22


def test_short_chinese_text():
    random = np.random.default_rng(0)
    y, filler = random.integers(2, size=500), [chr(0x4E00 + at) for at in range(300)]
    cues = [random.choice([["很好", "喜欢", "满意"], ["太差", "退货", "失望"]][label]) for label in y]
    X = pd.DataFrame({"评论": ["".join([*random.choice(filler, 4), cue, *random.choice(filler, 3)]) for cue in cues]})
    assert train(X[:300], y[:300], models=None).score(X[300:], y[300:]) > 0.95


PUBLIC = """adult amazon_access bank_marketing credit_g dna electricity higgs_sample lending_club letter mammography
mushroom pd_speech shuttle sms_spam sonar soybean spam vehicle"""


@pytest.mark.shared
@pytest.mark.parametrize("name", PUBLIC.split())
def test_public_tables_raise_no_false_alarm(public_set, name):
    X, y = public_set(name)
    model = train(X, y, models=[NaiveBayesClassifier()])
    assert {kind for kind, *_ in kinds(model)} <= (
        {"imbalance", "duplicates", "rare_class"} if name != "mushroom" else set()
    )
    assert len(model.schema_.categories) == (X.dtypes == "str").sum() - (name == "sms_spam")


def test_a_text_that_arrives_empty():
    X, y = churn(300)
    X["notes"] = [f"the customer rang about bill {row} and was {'cross' if row % 3 else 'calm'}" for row in range(300)]
    model = train(X, y)
    with warnings.catch_warnings(action="error"):
        model.predict(X)
    with pytest.warns(DriftWarning, match="'notes' is 100% missing here, against 0%"):
        model.predict(X.assign(notes=""))


def test_an_id_too_long_for_a_float():
    X, y = churn(300)
    assert ("id", "order_id") in kinds(train(X.assign(order_id=2**60 + np.arange(300)), y))


def test_a_long_code_that_repeats_is_no_id():
    X, y = churn(300)
    stores = np.random.default_rng(0).integers(2**60, 2**63, 12)
    assert ("id", "store_id") not in kinds(train(X.assign(store_id=stores[np.arange(300) % 12]), y))
