"""A model's predictions for any number of rows, as the table that the command writes."""

import collections
import contextlib
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from fenlei.base.estimator import Classifier, Estimator, Regressor
from fenlei.selection.drift import findings_for
from fenlei.selection.findings import Finding, unseen_categories
from fenlei.selection.ids import is_id_name
from fenlei.table.cells import Kind
from fenlei.table.encoding import encode
from fenlei.table.sources import open_source
from fenlei.table.typed import Table
lazy from fenlei.cluster.connection import connect
lazy from fenlei.cluster.lending import Loan

type _Scored = tuple[pl.DataFrame, dict[str, int]]  # and the counts of unseen categories

_MOST_CELLS = 1 << 22  # of one step's features and probabilities together
_MOST_ROWS = 1 << 17
_SAMPLE_ROWS = 5000  # to compare with training


class Predictor:
    def __init__(self, model: Estimator) -> None:
        if not isinstance(model, Classifier | Regressor):
            raise ValueError(f"the model is a {type(model).__name__}, which makes no predictions")
        if isinstance(model, Classifier) and _labels(model.classes_).n_unique() < len(model.classes_):
            raise ValueError("two of the model's classes are written alike, so a file could not tell them apart")
        self._model = model
        self._unseen: collections.Counter[str] = collections.Counter()
        self._sample = _Sample(min(_SAMPLE_ROWS, _MOST_CELLS // model.schema_.width + 1))

    def predict(self, frames: Iterable[pl.DataFrame], cluster: str | None = None) -> Iterator[pl.DataFrame]:
        """The id columns, then `prediction`, then `probability_LABEL` for each class. `cluster` is an address."""
        model = self._model
        step = min(_MOST_CELLS // (model.schema_.width + len(getattr(model, "classes_", ()))) + 1, _MOST_ROWS)
        parts = (self._sample.add(part) for frame in frames for part in frame.iter_slices(step))
        with contextlib.ExitStack() as stack:
            if cluster is None:
                results: Iterator[_Scored] = (_score(model, part, model.threads) for part in parts)
            else:
                loan = stack.enter_context(Loan(stack.enter_context(connect(cluster)), model))
                results = loan.in_order(_score_on_a_worker, parts)
            for predictions, unseen in results:
                self._unseen.update(unseen)
                yield predictions

    def findings(self) -> list[Finding]:
        """About all the rows so far."""
        schema = self._model.schema_
        names = map(schema.name, sorted(schema.categories))
        counts = {name: self._unseen[name] for name in names if name in self._unseen}
        some = encode(schema, open_source(self._sample.rows))
        return unseen_categories(Table(schema, some.dense, some.sparse, counts)) + findings_for(self._model, some)


class _Sample:
    """The rows that drew the lowest numbers: the same ones, however the table is cut."""

    def __init__(self, size: int) -> None:
        self._size, self._random = size, np.random.default_rng(0)
        self._draws = np.empty(0)
        self.rows = pl.DataFrame()

    def add(self, frame: pl.DataFrame) -> pl.DataFrame:
        draws = np.concatenate([self._draws, self._random.random(frame.height)])
        kept = np.flatnonzero(draws <= np.sort(draws)[: self._size][-1])
        rows = pl.concat([self.rows, frame], how="vertical_relaxed") if self.rows.height else frame
        self.rows, self._draws = rows[kept], draws[kept]
        return frame


def _score(model: Classifier | Regressor, frame: pl.DataFrame, threads: int) -> _Scored:
    table = encode(model.schema_, frame, threads=threads)
    columns = _columns(model, table, threads)
    taken = {column.name for column in columns}
    ids = [frame[name].alias(f"input_{name}" if name in taken else name) for name in id_names(model, frame)]
    return pl.DataFrame([*ids, *columns]), table.unseen


def _score_on_a_worker(model: Classifier | Regressor, cancelled: object, frame: pl.DataFrame) -> _Scored:
    return _score(model, frame, 1)  # Dask runs a task on each core


def _columns(model: Classifier | Regressor, table: Table, threads: int) -> list[pl.Series]:
    if isinstance(model, Regressor):
        return [pl.Series("prediction", model.predict_table(table, threads))]
    if not hasattr(model, "predict_proba"):
        return [_labels(model.classes_).gather(model.predict_table(table, threads))]
    probabilities = model.proba_table(table, threads)
    shares = (pl.Series(f"probability_{label}", probabilities[:, at]) for at, label in enumerate(model.classes_))
    return [_labels(model.classes_).gather(model.decide(probabilities)), *shares]


def _labels(classes: np.ndarray) -> pl.Series:
    """Booleans and mixed labels as the strings that also name the probabilities' columns."""
    return pl.Series("prediction", classes if classes.dtype.kind in "iuf" else [str(label) for label in classes])


def id_names(model: Estimator, frame: pl.DataFrame) -> list[str]:
    """The columns that training took for ids, and any others that are named like one."""
    schema = model.schema_
    ignored = {schema.name(column) for column in np.flatnonzero(schema.kinds == Kind.IGNORED)}
    ignored = set(getattr(model, "id_columns_", ignored))  # a search tells ids from columns that the user left out
    target = getattr(model, "target_", None)
    return [
        name
        for name, dtype in frame.schema.items()
        if name in ignored or (name != target and not dtype.is_temporal() and is_id_name(name))
    ]
