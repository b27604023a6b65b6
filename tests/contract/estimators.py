"""Finds every public estimator, and says how each is set up for the contract tests."""

import dataclasses
import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor

import fenlei
from fenlei.base.estimator import Estimator


@dataclasses.dataclass
class Terms:
    """An estimator's terms, in the dict TERMS of a file in `terms/`. Each exemption gives its reason."""

    parameters: dict = dataclasses.field(default_factory=dict)  # to keep the tests quick
    weights_differ_from_repeats: str = ""  # only for kNN, and for learners that draw random numbers
    shift_matters: str = ""
    ignores_missingness: str = ""
    takes_missing_labels: str = ""
    failing_checks: dict = dataclasses.field(default_factory=dict)  # only where the contract demands otherwise


EXPORTED = [getattr(fenlei, name) for name in fenlei.__all__]
CLASSES = [found for found in EXPORTED if isinstance(found, type) and issubclass(found, Estimator)]
TERMS = {
    name: terms
    for file in Path(__file__).with_name("terms").glob("*.py")
    for name, terms in importlib.import_module(f"contract.terms.{file.stem}").TERMS.items()
}


def terms_of(kind):
    return TERMS.get(kind.__name__, Terms())


def make(kind, **overrides):
    return clone(kind(**{"random_state": 0} | terms_of(kind).parameters | overrides))


def each(condition=lambda kind: True):
    return pytest.mark.parametrize(
        "kind", [kind for kind in CLASSES if condition(kind)], ids=lambda kind: kind.__name__
    )


every_estimator = each()
every_classifier = each(lambda kind: is_classifier(make(kind)))


def output(model, X):
    """The most detailed thing that a model says about each row."""
    for method in ("predict_proba", "decision_function", "transform", "predict"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(X))
    raise AssertionError("the model has no way to predict")


def target_for(kind, classes):
    """Classes 0, 1, 2 … serve a regressor as counts."""
    return classes.astype(float) if is_regressor(make(kind)) else classes


def numbers(rows=150, classes=3, seed=0):
    """Whole numbers that are not negative, so that every estimator and dtype can take them."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows) % classes
    return (random.integers(0, 12, (rows, 4)) + 9 * (y[:, None] == np.arange(4))).astype(float), y


def mixed(rows=150, seed=0):
    """A frame with each kind of column, and missing cells."""
    random = np.random.default_rng(seed)
    X, y = numbers(rows, seed=seed)
    plans = np.array(["Month-to-month", "One year", "Two years"])[np.where(random.random(rows) < 0.8, y, 0)]
    frame = pd.DataFrame(
        {
            "amount": np.where(random.random(rows) < 0.1, np.nan, X[:, 0]),
            "visits": X[:, 1].astype(int),
            "plan": pd.Series(plans).where(random.random(rows) > 0.1),
            "region": pd.Categorical(random.choice(["north", "south", "东"], rows)),
            "member": X[:, 2] > 9,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 3], unit="D"),
        }
    )
    return frame, y
