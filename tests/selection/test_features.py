"""Each kind of feature finds a planted signal that is missed without it, and survives a model file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

import fenlei
from fenlei import AutoClassifier, GradientBoostingClassifier, KNeighborsClassifier

BOOSTING = GradientBoostingClassifier(n_estimators=25, learning_rate=0.2, max_leaf_nodes=8)


def weekends(random, rows):
    moments = pd.Timestamp("2005-01-01") + pd.to_timedelta(random.integers(0, 20 * 365 * 86_400, rows), unit="s")
    return {"when": moments.where(random.random(rows) > 0.02)}, (moments.day_of_week >= 5) | (moments.hour < 6)


def margins(random, rows):
    cost, margin = random.uniform(0, 1e4, rows), random.normal(size=rows)
    return {"cost": cost, "price": cost + margin, "noise": random.normal(size=rows)}, margin > 0


def ratios(random, rows):
    income, share = np.exp(random.normal(0, 4, rows)), random.uniform(0.9, 1.1, rows)
    return {"income": income, "debt": income * share, "noise": random.normal(size=rows)}, share > 1


def shop_days(random, rows):
    shop, day = random.integers(24, size=(2, rows))
    is_busy = np.array([random.permutation(24) % 2 for _ in range(24)], bool)
    return {"shop": shop, "day": day, "noise": random.normal(size=rows)}, is_busy[shop, day]


def many_codes(random, rows):
    code = random.integers(100, size=rows)
    return {"code": code.astype(str), **dict(enumerate(random.normal(size=(6, rows))))}, code % 2 == 0


def postcodes(random, rows):
    code = random.integers(300, size=rows)
    return {"post": 10_000 + 7 * code, "noise": random.normal(size=rows)}, (random.random(300) < 0.5)[code]


def reviews(random, rows):
    y, characters = random.random(rows) < 0.5, [chr(0x4E00 + at) for at in range(40)]
    cues = np.where(y, "很差", "不错")
    return {
        "review": ["".join([*random.choice(characters, 300), cue, *random.choice(characters, 9)]) for cue in cues]
    }, y


@pytest.mark.parametrize(
    ("plant", "kind", "learner", "rows"),
    [
        (weekends, "dates", BOOSTING, 1000),
        (postcodes, "codes", BOOSTING, 3000),
        (margins, "arithmetic", BOOSTING, 1000),
        (ratios, "arithmetic", BOOSTING, 1000),
        (shop_days, "combinations", BOOSTING, 8000),
        (many_codes, "statistics", KNeighborsClassifier(15), 1200),
        (reviews, "ngrams", KNeighborsClassifier(15), 300),
    ],
)
def test_a_planted_signal(plant, kind, learner, rows, tmp_path):
    columns, y = plant(np.random.default_rng(0), rows + 1000)
    X, areas = pd.DataFrame(columns), {}
    for kinds in ([], [kind]):
        model = AutoClassifier(models=[learner], features=kinds, trials=1, find_groups=False, random_state=0)
        areas[bool(kinds)] = roc_auc_score(y[rows:], model.fit(X[:rows], y[:rows]).predict_proba(X[rows:])[:, 1])
    assert areas[False] < 0.85
    assert areas[True] > 0.97
    fenlei.save(model, tmp_path / "model")
    loaded = fenlei.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X[rows:]), model.predict_proba(X[rows:]))
    assert loaded.predict(X.iloc[rows].to_dict()) == model.predict(X[rows:])[0]


def test_a_measurement_is_no_code_and_an_unseen_code_is_missing():
    random = np.random.default_rng(0)
    columns, y = postcodes(random, 3000)
    X = pd.DataFrame(columns | {"age": random.integers(18, 90, 3000)})
    model = AutoClassifier(models=[BOOSTING], features=["codes"], trials=1, find_groups=False, random_state=0)
    model.fit(X, y ^ (random.random(3000) < (X.age - 18) / 200))
    (step,) = model.model_.members[0].learners[0].steps
    assert list(step.values) == [0]
    table = model.read_table(X[:4].assign(post=[10_007, 10_008, 12_500, np.nan]))
    assert_array_equal(step.apply(table, 1).dense[:, -1], [1, np.nan, np.nan, np.nan])


def test_features_are_made_inside_the_fold():
    """Made from all rows, they would turn labels of pure noise into a high score."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(many_codes(random, 400)[0] | reviews(random, 400)[0] | {"other": random.permutation(400) % 150})
    model = AutoClassifier(models=[BOOSTING], features=["ngrams", "statistics", "arithmetic", "combinations"], trials=1)
    model.set_params(random_state=0, categorical_features=["other"]).fit(X, random.integers(2, size=400))
    assert model.estimate_["roc_auc"]["low"] < 0.5 < model.estimate_["roc_auc"]["high"]
