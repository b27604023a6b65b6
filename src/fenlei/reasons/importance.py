"""Permutation importance (Breiman, 2001): how much worse a model does when one column is shuffled."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.display import Displayed
from fenlei.base.estimator import Classifier, Estimator
from fenlei.base.parameters import Count, Natural, check_parameters
from fenlei.base.sample import Sample
from fenlei.reasons.mixing import block_rows, differences, mixed, outputs, require_predictor, some_rows
from fenlei.table.typed import Table

_LEAST_PROBABILITY = 1e-15
_NONE = np.empty(0, np.int64)


@dataclasses.dataclass(eq=False)
class Importances(Displayed):
    """The arrays follow `columns`, which has the most important first."""

    metric: str  # log_loss; error_rate for a classifier without probabilities; squared_error for a regressor
    loss: float  # with nothing shuffled
    columns: list[str]
    increase: np.ndarray  # of the loss
    error: np.ndarray  # the standard error of `increase`, over the rows


@dataclasses.dataclass
class Shuffling:
    """Each column is shuffled `repeats` times, among at most `rows` rows."""

    repeats: Count = 5
    rows: Count = 5000
    random_state: Natural = 0

    def importances(self, model: Estimator, sample: Sample, threads: int) -> Importances:
        """`sample` is typed by the model's schema and classes."""
        check_parameters(self)
        random = np.random.default_rng(self.random_state)
        sample = sample.take(some_rows(len(sample), self.rows, random))
        table, shares = sample.table, sample.weights / sample.weights.sum()
        metric, before = row_losses(model, table, sample.y, threads)
        rises = []  # only where a cell changed, as (row, column, rise of the row's loss)
        for _ in range(self.repeats):
            shuffled = table.take(random.permutation(len(table)))
            all_rows, all_columns = differences(table, shuffled)
            for start in range(0, len(all_rows), block := block_rows(table)):
                rows, columns = all_rows[start : start + block], all_columns[start : start + block]
                after = row_losses(model, _swapped(table, shuffled, rows, columns), sample.y[rows], threads)[1]
                rises.append((rows, columns, (after - before[rows]) / self.repeats))
        rows, columns, rise = map(np.concatenate, zip(*rises, (_NONE, _NONE, _NONE), strict=True))
        shape = table.schema.width, len(table)
        by_row = scipy.sparse.csr_array((rise.astype(float), (columns, rows)), shape)
        increase, squares = by_row @ shares, np.square(shares)
        variance = by_row.power(2) @ squares - 2 * increase * (by_row @ squares) + increase**2 * squares.sum()
        used = np.unique(table.schema.feature_columns)
        order = used[np.argsort(-increase[used], kind="stable")]
        names = [table.schema.name(column) for column in order]
        return Importances(metric, float(before @ shares), names, increase[order], np.sqrt(variance[order].clip(0)))


def _swapped(table: Table, shuffled: Table, rows: np.ndarray, columns: np.ndarray) -> Table:
    return mixed(table.take(rows), shuffled.take(rows), lambda at, column: column == columns[at])


def row_losses(model: Estimator, table: Table, y: np.ndarray, threads: int) -> tuple[str, np.ndarray]:
    predicted = outputs(model, table, threads)
    if not isinstance(model, Classifier):
        return "squared_error", np.square(predicted[:, 0] - y)
    of_truth = predicted[np.arange(len(y)), y]
    if hasattr(model, "predict_proba"):
        return "log_loss", -np.log(np.maximum(of_truth, _LEAST_PROBABILITY))
    return "error_rate", 1 - of_truth


def permutation_importance(
    model: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    repeats: int = 5,
    rows: int = 5000,
    random_state: int = 0,
) -> Importances:
    """How much the loss rises when each column is shuffled. Give rows that the model was not trained on."""
    require_predictor(model, "permutation_importance")
    sample = model.read_sample(X, y, sample_weight, like=model)
    if sample.class_count:  # AutoClassifier lets a row have no label
        sample = sample.take(np.flatnonzero(sample.y >= 0))
    return Shuffling(repeats, rows, random_state).importances(model, sample, model.threads)
