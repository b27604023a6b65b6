"""Tuning: a random step away from a candidate that did well."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from fenlei.selection.candidates import Candidate
from fenlei.selection.features.chain import KINDS, SCREENED

_STEP = 0.18  # of a range's length, on a log scale

# A tuple is a range, of whole numbers if its ends are; a list holds choices.
_FOREST = {"max_features": (0.03, 1.0), "min_samples_leaf": (1, 30), "n_estimators": [100, 200, 300]}
_SPACES: dict[str, dict[str, Any]] = {
    "GradientBoostingClassifier": {
        "learning_rate": (0.015, 0.15),
        "max_leaf_nodes": (3, 400),
        "max_depth": [None, 2, 4, 6, 10],
        "min_samples_leaf": (1, 200),
        "l2_regularization": (0.001, 50.0),
        "max_features": (0.08, 1.0),
        "subsample": [0.5, 0.7, 0.85, 1.0],
    },
    "MLPClassifier": {
        "hidden_layer_sizes": [(256,), (128, 128), (128, 128, 128), (256, 128), (256, 256, 256)],
        "dropout": [0.05, 0.15, 0.3, 0.45],
        "weight_decay": [0.1, 0.5, 1.0, 3.0],
        "learning_rate_init": [0.0015, 0.0035, 0.007],
        "early_stopping": [True, False],
    },
    "LogisticRegression": {"alpha": (1e-4, 1e3)},
    "SVC": {"C": (0.1, 1e3), "gamma": (1e-4, 3.0)},
    "LinearSVC": {"C": (1e-3, 100.0)},
    "RandomForestClassifier": _FOREST,
    "ExtraTreesClassifier": _FOREST,
    "KNeighborsClassifier": {"n_neighbors": (1, 150), "metric": ["euclidean", "manhattan", "cosine"]},
    "NaiveBayesClassifier": {"alpha": (0.01, 10.0), "numbers": ["gaussian", "kernel"]},
    "DecisionTreeClassifier": {"min_samples_leaf": (1, 500), "criterion": ["gini", "entropy"]},
    "C45Classifier": {"min_samples_leaf": (1, 100), "confidence": (0.02, 0.5)},
    "LogitBoostClassifier": {"n_estimators": (20, 400), "learning_rate": (0.1, 1.0), "max_depth": [1, 2, 3]},
    "AdaBoostClassifier": {"n_estimators": (20, 400), "learning_rate": (0.1, 1.0)},
}


def is_tunable(candidate: Candidate) -> bool:
    return not candidate.is_given and type(candidate.estimator).__name__ in _SPACES


def _moved(value: Any, space: Any, random: np.random.Generator) -> Any:
    if isinstance(space, list):
        others = [choice for choice in space if choice != value]
        return others[random.integers(len(others))]
    low, high = np.log(space)
    start = (low + high) / 2 if isinstance(value, str) else np.clip(np.log(value), low, high)
    step = random.choice([-1, 1]) * random.uniform(0.4, 1.6) * _STEP * (high - low)
    moved = np.exp(start + step if low <= start + step <= high else start - step)
    return round(moved) if isinstance(space[0], int) else float(f"{moved:.3g}")


def near(parent: Candidate, number: int, optional_kinds: Sequence[str], random: np.random.Generator) -> Candidate:
    """Change about half of the parameters and, now and then, whether one of the kinds of features is used."""
    spaces, values = _SPACES[type(parent.estimator).__name__], parent.estimator.get_params(deep=False)
    changed = random.choice(list(spaces), max(1, random.binomial(len(spaces), 0.5)), replace=False).tolist()
    child = parent.with_parameters(**{name: _moved(values[name], spaces[name], random) for name in changed})
    features = set(parent.features)
    if len(optional_kinds) and random.random() < 0.25:
        features ^= set(optional_kinds) & [SCREENED, {"statistics"}][random.integers(2)]
    return dataclasses.replace(
        child,
        name=f"{parent.name.partition(',')[0]}, tuned {number}",
        features=tuple(kind for kind in KINDS if kind in features),
        most_rows=None,
    )
