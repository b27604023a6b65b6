"""Exact contributions where each column adds its own term: linear models and naive Bayes."""

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator
from fenlei.bayes.classifier import NaiveBayesClassifier
from fenlei.linear.model import LinearModel
from fenlei.linear.regressors import NegativeBinomialRegressor, PoissonRegressor
from fenlei.reasons.mixing import blank_row, block_rows, differences, mixed
from fenlei.reasons.parts import Parts
from fenlei.svm.linear_svc import LinearSVC
from fenlei.table.hyperplanes import Hyperplanes
from fenlei.table.typed import Table


def is_additive(model: Estimator) -> bool:
    """The stages of sequential logistic regression add up, but they are not classes."""
    is_linear = isinstance(model, LinearModel | LinearSVC) and getattr(model, "scheme_", None) != "sequential"
    return is_linear or isinstance(model, NaiveBayesClassifier)


def additive_parts(model: Estimator, table: Table, context: FitContext) -> Parts:
    if isinstance(model, NaiveBayesClassifier):
        return Parts("score", *_of_bayes(model, table, context)).by_class(model)
    assert isinstance(model, LinearModel | LinearSVC)
    terms = _of_hyperplanes(model.hyperplanes_, table, context.threads)
    if isinstance(model, Classifier):
        return Parts("margin" if isinstance(model, LinearSVC) else "score", *terms).by_class(model)
    is_count = isinstance(model, PoissonRegressor | NegativeBinomialRegressor)
    return Parts("log prediction" if is_count else "prediction", *terms)


def _of_hyperplanes(planes: Hyperplanes, table: Table, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Measured from a row with each number at its training mean, no level of any category, and no text."""
    recipe, columns = planes.recipe, table.schema.feature_columns[planes.recipe.features]
    matrix, means = recipe.apply(table, np.float64, threads), (recipe.means - recipe.centers) / recipe.scales
    matrix.dense[:, : len(means)] -= means
    cells, terms = matrix.merged(), np.empty((len(table), table.schema.width, len(planes.weights)))
    for plane, weights in enumerate(planes.weights):
        by_column = cells @ scipy.sparse.csr_array(
            (weights, columns, np.arange(recipe.width + 1)), (recipe.width, terms.shape[1])
        )
        terms[:, :, plane] = by_column if matrix.sparse is None else by_column.toarray()
    return planes.intercepts + planes.weights[:, : len(means)] @ means, terms


def _of_bayes(model: NaiveBayesClassifier, table: Table, context: FitContext) -> tuple[np.ndarray, np.ndarray]:
    """A cell's term is what it adds to a blank row's log P(row, class), since a missing cell has none."""
    blank = blank_row(table.schema)
    baseline = model.model_.score(blank, 1)[0][0]
    possible = np.flatnonzero(np.isfinite(baseline))
    terms = np.zeros((len(table), table.schema.width, len(baseline)))
    all_rows, all_columns = differences(table, blank.take(np.zeros(len(table), np.intp)))

    def add(rows: np.ndarray, columns: np.ndarray) -> None:
        alone = mixed(blank.take(np.zeros_like(rows)), table.take(rows), lambda at, column: column == columns[at])
        scores = model.model_.score(alone, context.threads)[0]
        terms[rows[:, None], columns[:, None], possible] = scores[:, possible] - baseline[possible]

    for start in range(0, len(all_rows), block := block_rows(table)):
        context.checkpoint(start / len(all_rows))
        add(all_rows[start : start + block], all_columns[start : start + block])
    return baseline, terms
