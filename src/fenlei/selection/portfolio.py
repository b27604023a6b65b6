"""The portfolio: the configurations that a search starts from."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from fenlei.base.sample import Sample
from fenlei.bayes import NaiveBayesClassifier
from fenlei.ensemble.adaboost import AdaBoostClassifier
from fenlei.ensemble.bagging import BaggingClassifier
from fenlei.ensemble.boosting import GradientBoostingClassifier
from fenlei.ensemble.boosting.defaults import MOST_ROUNDS, tuned_defaults
from fenlei.ensemble.forests import ExtraTreesClassifier, RandomForestClassifier
from fenlei.ensemble.logitboost import LogitBoostClassifier
from fenlei.ensemble.members import check_member
from fenlei.linear import LogisticRegression
from fenlei.neighbors import KNeighborsClassifier
from fenlei.neural import MLPClassifier
from fenlei.selection.candidates import FAMILIES, Candidate, classes_named, family_of
from fenlei.selection.costs import Shape
from fenlei.selection.features.chain import KINDS
from fenlei.svm import SVC, LinearSVC
from fenlei.trees import C45Classifier, DecisionTreeClassifier, ID3Classifier

_FEWEST_ROWS_TO_STOP_ON_A_FOLD = 2000  # with fewer, an inner cross-validation finds the number of rounds
_MANY_CLASSES = 10
_PLAIN = ("dates",)
_FOR_TREES = ("dates", "ngrams")
_CROSSED = ("dates", "ngrams", "codes", "arithmetic", "combinations")
_COMPACT = ("dates", "ngrams", "statistics")

_ON_REQUEST = {"ID3": ID3Classifier, "bagging": BaggingClassifier}
type _Entry = tuple[str, Any, tuple[str, ...], float]  # a name, an estimator, its kinds of features, its worth


def _boosting(sample: Sample) -> Iterator[_Entry]:
    usual = vars(tuned_defaults(sample))
    if len(sample) >= _FEWEST_ROWS_TO_STOP_ON_A_FOLD:
        usual["n_estimators"] = MOST_ROUNDS
    else:
        del usual["n_iter_no_change"]
    leaves, leaf_rows, rate = usual["max_leaf_nodes"], usual["min_samples_leaf"], usual["learning_rate"]

    def boosting(**changes: Any) -> Any:
        return GradientBoostingClassifier(**usual | changes)

    yield "boosting", boosting(), _CROSSED, 30 if sample.class_count <= _MANY_CLASSES else 8
    depth = 3 if len(sample) < 5000 else 5 if len(sample) < 100_000 else 7
    shallow = boosting(max_depth=depth, max_leaf_nodes=2**depth, min_samples_leaf=2, learning_rate=1.3 * rate)
    yield "boosting, shallow trees", shallow, _CROSSED, 4
    large = boosting(max_leaf_nodes=3 * leaves, min_samples_leaf=max(1, leaf_rows // 3), max_features=0.3)
    yield "boosting, large trees", large, _CROSSED, 4


def _others(shape: Shape) -> Iterator[_Entry]:
    is_text = shape.is_mostly_text
    gamma, alpha = 1 / shape.spread, 0.01 if is_text else 1.0
    yield "network", MLPClassifier(), _PLAIN, 8
    yield "network, all rows", MLPClassifier(early_stopping=False), _PLAIN, 2
    epochs = int(np.clip(600_000 // shape.rows, 15, 120))
    one_layer = MLPClassifier((256,), dropout=0.1, max_iter=epochs, early_stopping=False)
    yield "network, one layer", one_layer, ("dates", "codes", "arithmetic"), 3
    yield "logistic regression", LogisticRegression(alpha=alpha), _PLAIN, 4
    yield "logistic regression, strong penalty", LogisticRegression(alpha=20 * alpha), _PLAIN, 1
    yield "RBF SVM", SVC(C=10.0, gamma=gamma), ("dates", "statistics"), 5
    yield "RBF SVM, smooth", SVC(C=2.0, gamma=gamma / 3), ("dates", "statistics"), 0.8
    yield "RBF SVM, sharp", SVC(C=10.0, gamma=3 * gamma), ("dates", "statistics"), 1
    yield "linear SVM", LinearSVC(C=1.0 if is_text else 0.05), _PLAIN, 8 if is_text else 0.3
    forest: dict[str, Any] = {"criterion": "entropy", "min_samples_leaf": 1 if shape.rows < 20_000 else 2}
    forest["n_estimators"] = 100 if shape.rows < 2000 else 60
    yield "extra trees", ExtraTreesClassifier(max_features=0.4, **forest), _COMPACT, 3
    yield "random forest", RandomForestClassifier(**forest), _COMPACT, 2
    yield "neighbours", KNeighborsClassifier(10, weights="distance"), ("dates", "statistics"), 0.4
    yield "naive Bayes", NaiveBayesClassifier(numbers="kernel"), _PLAIN, 0.35
    leaf_rows = max(2, round(shape.rows**0.5 / 3))
    yield "CART", DecisionTreeClassifier(min_samples_leaf=leaf_rows), _COMPACT, 0.1
    yield "C4.5", C45Classifier(), _COMPACT, 0.02
    yield "LogitBoost", LogitBoostClassifier(n_estimators=60, learning_rate=0.5), _COMPACT, 0.1
    yield "AdaBoost", AdaBoostClassifier(), _COMPACT, 0.02


def portfolio_for(
    sample: Sample, models: Sequence[Any] | None, kinds: Collection[str], all_get: bool
) -> list[Candidate]:
    """The user's own estimators, then ours by worth. `models` holds names of families or classes, and estimators.

    Each candidate gets those of the `kinds` of features that suit it or, if `all_get`, all of them.
    """
    if models is not None and not models:
        raise ValueError("models is empty: name at least one, or leave it out to try all")
    named = [classes_named(name) for name in (FAMILIES if models is None else models) if isinstance(name, str)]
    entries = [*_boosting(sample), *_others(Shape.of(sample))]
    # These two add nothing to the others of their families, so they run only when named.
    entries += [(name, kind(), _COMPACT, 1) for name, kind in _ON_REQUEST.items() if (kind.__name__,) in named]

    def features(suited: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(kind for kind in KINDS if kind in kinds and (all_get or kind in suited))

    given = {}
    for estimator in (model for model in models or () if not isinstance(model, str)):
        check_member(estimator)
        name = " ".join(repr(estimator).split())
        given[name] = Candidate(family_of(estimator), name, estimator, features(()), 30, is_given=True)
    ours = [
        Candidate(family := family_of(model), name, model, features(suited), worth, finds_rounds=family == "boosting")
        for name, model, suited, worth in entries
        if any(type(model).__name__ in classes for classes in named)
    ]
    return [*given.values(), *sorted(ours, key=lambda candidate: -candidate.worth)]


def quick_start(best: Candidate) -> Candidate:
    """A cheap relative of the most promising candidate, to have a model, and to learn how fast the machine is."""
    if not best.finds_rounds:
        return best
    quick = best.with_parameters(n_estimators=30, learning_rate=0.25, max_leaf_nodes=12, early_stopping=False)
    features = tuple(kind for kind in best.features if kind in _FOR_TREES)
    return dataclasses.replace(
        quick.with_parameters(category_pairs=False), name="boosting, quick", features=features, finds_rounds=False
    )
