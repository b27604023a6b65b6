"""The unit of work: one candidate fitted on one split. A unit, its outcome and the workload can all be pickled.

An outcome's model and predictions depend on the workload and the unit alone, unless the unit has a time limit.
"""

import collections
import dataclasses
import math
import threading
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.sample import Sample
from fenlei.base.splits import Split, SplitPlan
from fenlei.ensemble.members import fit_member, opinion
from fenlei.selection.blend import Learner
from fenlei.selection.clock import clock
from fenlei.selection.features.chain import apply_steps, learn_steps
from fenlei.selection.features.step import Step
from fenlei.svm.margins import MarginClassifier
from fenlei.table.typed import Table

_MOST_CACHED_CELLS = 30_000_000
_PREDICTED_ROWS = 4096  # between checkpoints
_MARGIN_SLOPE = 3.0


@dataclasses.dataclass(frozen=True)
class Unit:
    estimator: Any  # unfitted
    features: tuple[str, ...]
    split: int | None  # None fits on all rows and predicts none
    seed: int
    most_rows: int | None = None
    stops_on_held_out: bool = False
    seconds: float = math.inf  # after which a fit that stops on the held-out rows keeps what it has


@dataclasses.dataclass(eq=False)
class Outcome:
    learner: Learner
    probabilities: np.ndarray  # float32[held-out rows, classes]
    rows: int  # that it was fitted on
    feature_seconds: float  # near zero where another unit had derived the same features
    fit_seconds: float
    predict_seconds: float


@dataclasses.dataclass(eq=False)
class _Prepared:
    steps: list[Step]
    train: Sample
    held: Sample | None


@dataclasses.dataclass(eq=False)
class Workload:
    """What all the units of a search share. It travels to a worker once, and there lends its views to each unit."""

    sample: Sample
    plan: SplitPlan
    splits: list[Split]
    seed: int

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._cache: collections.OrderedDict[tuple, tuple[threading.Lock, list[_Prepared]]] = collections.OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        rows = [getattr(self.sample, name) for name in ("y", "weights", "repeats", "rows", "classes")]
        table = self.sample.table
        return _arrived, ((table.schema, table.dense, table.sparse), rows, self.plan, self.splits, self.seed)

    def prepared(
        self, split: int | None, most_rows: int | None, features: tuple[str, ...], context: FitContext
    ) -> _Prepared:
        key, table = (split, most_rows, features), self.sample.table
        cells = table.dense.size + (0 if table.sparse is None else table.sparse.nnz)
        with self._lock:
            lock, slot = self._cache.setdefault(key, (threading.Lock(), []))
            self._cache.move_to_end(key)
            if len(self._cache) > 2 + _MOST_CACHED_CELLS // (cells + 1):
                self._cache.popitem(last=False)
        with lock:
            if not slot:
                slot.append(self._derive(*key, context) if features else self._rows_of(split, most_rows))
        return slot[0]

    def _rows_of(self, split: int | None, most_rows: int | None) -> _Prepared:
        train, held = (np.arange(len(self.sample)), None) if split is None else self.splits[split]
        if most_rows is not None:
            train = some_rows(self.sample.y, train, most_rows, self.seed)
        part = self.sample if len(train) == len(self.sample) else self.sample.take(train)
        return _Prepared([], part, None if held is None else self.sample.take(held))

    def _derive(
        self, split: int | None, most_rows: int | None, features: tuple[str, ...], context: FitContext
    ) -> _Prepared:
        plain = self.prepared(split, most_rows, (), context)
        own = dataclasses.replace(context, seed=self.seed).child(len(self.splits) if split is None else split)
        steps, train = learn_steps(plain.train, features, own)
        held = plain.held
        if held is not None and steps:
            held = held.with_table(apply_steps(steps, held.table, context.threads))
        return _Prepared(steps, train, held)


def _arrived(table: tuple[Any, ...], rows: list[Any], *others: Any) -> Workload:
    return Workload(Sample(Table(*table), *rows), *others)


def some_rows(y: np.ndarray, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """About `count` of the rows, in their order, with one at least of each of their classes."""
    if len(rows) <= count:
        return rows
    one_each = np.full(y.max() + 1, -1)
    one_each[y[rows]] = rows
    return np.union1d(np.random.default_rng(seed).choice(rows, count, replace=False), one_each[one_each >= 0])


def fit_classifier(estimator: Any, sample: Sample, context: FitContext) -> Classifier:
    """The search calibrates on its own folds, so an SVM gets fixed sigmoids, which spares five inner fits."""
    classifier = fit_member(estimator, sample, context)
    if isinstance(classifier, MarginClassifier) and not classifier.probability:
        classifier.probability = True
        classifier.sigmoids_ = np.repeat([[_MARGIN_SLOPE], [0.0]], classifier._contest_count, axis=1)
    return classifier


def run_unit(workload: Workload, unit: Unit, threads: int = 1, cancelled: threading.Event | None = None) -> Outcome:
    """Raises Stopped soon after `cancelled` is set."""
    started = clock.now()
    context = FitContext(
        unit.seed,
        threads,
        workload.plan,
        cancellations=(cancelled,) if cancelled else (),
        is_hurried=lambda: clock.now() > started + unit.seconds,
    )
    context.checkpoint()
    prepared = workload.prepared(unit.split, unit.most_rows, unit.features, context)
    derived = clock.now()
    # A copy, since a learner may set the validation rows of the sample that it gets. It shares the views.
    train = dataclasses.replace(prepared.train, validation=prepared.held if unit.stops_on_held_out else None)
    classifier = fit_classifier(unit.estimator, train, context)
    fitted = clock.now()
    held = prepared.train.table.take(slice(0)) if prepared.held is None else prepared.held.table
    probabilities = np.empty((len(held), train.class_count), np.float32)
    for start in range(0, len(held), _PREDICTED_ROWS):
        context.checkpoint()
        rows = slice(start, start + _PREDICTED_ROWS)
        probabilities[rows] = opinion(classifier, held.take(rows), threads)
    if not np.isfinite(probabilities).all():
        raise ValueError("its probabilities are not finite")
    seconds = derived - started, fitted - derived, clock.now() - fitted
    return Outcome(Learner(prepared.steps, classifier), probabilities, len(train), *seconds)
