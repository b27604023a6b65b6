"""`evaluate`: how a fitted classifier does on rows whose labels are known."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.display import Reportable
from fenlei.base.estimator import Classifier
from fenlei.base.sample import Sample
from fenlei.reasons.mixing import some_rows
from fenlei.selection import drift, findings
from fenlei.selection.estimate import Estimate, estimate_of_one, truth_of
from fenlei.selection.labels import describe, distinct_labels, name_of
from fenlei.selection.metrics import METRICS
from fenlei.selection.performance import Performance, decision_rule
from fenlei.table.categories import UNSEEN, Categories
from fenlei.table.cells import to_name
from fenlei.table.encoding import encode
from fenlei.table.sources import open_source

_KEPT_ROWS = 7500


@dataclasses.dataclass(eq=False)
class Evaluation(Reportable):
    """`precision`, `recall` and both axes of `confusion` follow `classes`. A share of no rows is NaN."""

    rows: int  # those with a label
    classes: list[Any]
    metrics: Estimate
    confusion: np.ndarray  # [actual, predicted]
    findings: list[findings.Finding]
    # What `report` needs besides. The sample is some of the rows whose label the model knows.
    target: str | None = dataclasses.field(repr=False)
    performance: Performance = dataclasses.field(repr=False)
    model: Classifier = dataclasses.field(repr=False)
    sample: Sample = dataclasses.field(repr=False)

    @property
    def precision(self) -> np.ndarray:
        return self.performance.precision

    @property
    def recall(self) -> np.ndarray:
        return self.performance.recall


def evaluate(model: Classifier, X: Any, y: Any) -> Evaluation:
    """Rows without a label are left out. A label that the model does not know counts as an error, and is named."""
    if not isinstance(model, Classifier):
        raise ValueError(f"evaluate takes one of fenlei's classifiers, not a {type(model).__name__}")
    model.require_fitted()
    table = encode(model.schema_, open_source(X), type(model).__name__)
    classes, actual = _match_labels(model.classes_.tolist(), y, len(table))
    found = findings.unlabelled_rows(int((actual < 0).sum()), name_of(y)) + findings.unseen_categories(table)
    found += findings.unknown_labels(classes[len(model.classes_) :], name_of(y)) + drift.findings_for(model, table)
    table, actual = table.take(np.flatnonzero(actual >= 0)), actual[actual >= 0]

    predicted = model.predict_table(table, model.threads)
    random = np.random.default_rng(0)
    positive, threshold = decision_rule(model, classes)
    truth = truth_of(actual, np.ones(len(actual)), None, random, 1 if positive is None else positive)
    probabilities = None
    if hasattr(model, "predict_proba"):
        new_classes = [(0, 0), (0, len(classes) - len(model.classes_))]
        probabilities = np.pad(model.proba_table(table, model.threads), new_classes)
        metrics = estimate_of_one(truth, probabilities, random, predicted=predicted)
    else:
        names = [name for name, metric in METRICS.items() if metric.of_decisions]
        metrics = estimate_of_one(truth, predicted[:, None] == np.arange(len(classes)), random, names)
    performance = Performance(classes, actual, predicted, probabilities, truth.weights, positive, threshold)
    confusion = performance.confusion.astype(np.int64)
    known = np.flatnonzero(actual < len(model.classes_))
    kept = known[some_rows(len(known), _KEPT_ROWS, random)]
    sample = Sample.of(table.take(kept), actual[kept].astype(np.int32), None, model.classes_)
    return Evaluation(len(actual), classes, metrics, confusion, found, name_of(y), performance, model, sample)


def _match_labels(known: list[Any], y: Any, row_count: int) -> tuple[list[Any], np.ndarray]:
    """The model's classes and then any new ones; and each row's position among them. Labels match as categories do."""
    codes, labels = distinct_labels(y, row_count)
    levels = Categories([to_name(label) for label in known])
    exact = {label: position for position, label in enumerate(known)}
    matches = [exact.get(label, levels.code(label)) for label in labels]
    new = [label for label, match in zip(labels, matches, strict=True) if match == UNSEEN]
    if len(new) == len(labels) or len(new) > len(known) + 10:
        raise ValueError(f"{describe(y)} holds {str(new[0])!r}, and the model's classes are {known[:20]}")
    places = {label: len(known) + place for place, label in enumerate(sorted(new, key=str))}
    positions = [places.get(label, match) for label, match in zip(labels, matches, strict=True)]
    return known + list(places), np.nan_to_num([*positions, -1], nan=-1).astype(np.int64)[codes]
