"""Columns that were probably filled in after the outcome.

A suspect all but gives the label away, for all rows or for those in which it is filled in. It is named only if a model
is far worse without the suspects, so a table that is simply easy raises no alarm.
"""

import shlex

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.selection.features.screen import quick_boosting
from fenlei.selection.findings import Finding
from fenlei.selection.metrics import METRICS, Truth
from fenlei.selection.units import some_rows
from fenlei.table.typed import Table

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 60, 10_000, 400_000
_MOST_NAMED = 5
# Skill is the share of the priors' log loss that is removed.
_SKILL_ALONE = 0.8
_LEAST_SKILL_LOST, _MOST_SKILL_LEFT = 0.12, 0.6
_PERFECT_SKILL, _LEAST_PERFECT_SKILL_LOST = 0.95, 0.2
_LEAST_COVER = 0.25  # of a class's rows, by a state that is pure
_IMPURITY_OF_BLANKS, _IMPURITY_OF_LEVELS = 0.15, 0.03  # relative to chance


def is_filled_text(table: Table, column: int) -> np.ndarray:
    assert table.sparse is not None
    return table.sparse @ (table.schema.sparse_columns == column).astype(np.float32) > 0


def _counts(cells: np.ndarray, y: np.ndarray, class_count: int) -> np.ndarray:
    """[cells, classes]."""
    return np.bincount(cells * class_count + y, minlength=(cells.max() + 1) * class_count).reshape(-1, class_count)


def _has_pure_state(counts: np.ndarray, impurity: float, among: np.ndarray) -> bool:
    """Whether cells that hold hardly any other class cover much of one of the classes `among`."""
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1, keepdims=True)
    others = 1 - totals / totals.sum()
    is_pure = (sizes - counts <= impurity * others * sizes) & (sizes * others >= 8)
    return bool((among & ((counts * is_pure).sum(axis=0) > _LEAST_COVER * totals)).any())


def _is_suspect(values: np.ndarray, is_category: bool, y: np.ndarray, priors: np.ndarray, probes: np.ndarray) -> bool:
    """`probes` are rows, as many of each class, whose values cut a number into cells."""
    is_missing = np.isnan(values)
    cells = np.where(is_missing, 0, 1 + (values if is_category else np.searchsorted(np.sort(values[probes]), values)))
    cells = cells.astype(np.int64)
    counts = _counts(cells, y, len(priors))
    left_out = (counts[cells, y] - 1 + priors[y] / 4) / (counts.sum(axis=1)[cells] - 0.75)
    if np.log(left_out).mean() > (1 - _SKILL_ALONE) * np.log(priors[y]).mean():
        return True
    is_smaller = priors <= 0.55
    if is_category and _has_pure_state(counts, _IMPURITY_OF_LEVELS, is_smaller):
        return True
    is_blank = is_missing if is_category else is_missing | (values == 0)
    return any(
        _has_pure_state(_counts(state.astype(np.int64), y, len(priors)), _IMPURITY_OF_BLANKS, is_smaller)
        for state in (is_missing, is_blank)
    )


def _suspects(sample: Sample, random: np.random.Generator) -> list[int]:
    table, schema, y = sample.table, sample.table.schema, sample.y
    priors = np.bincount(y, minlength=sample.class_count) / len(y)
    probes = random.choice(len(y), int(np.clip(len(y) // 15, 6, 64)), p=1 / priors[y] / np.sum(1 / priors[y]))
    columns = {int(column): table.dense[:, feature] for feature, column in enumerate(schema.dense_columns)}
    if table.sparse is not None:
        columns |= {column: np.where(is_filled_text(table, column), 1.0, np.nan) for column in schema.vocabularies}
    return [c for c, values in columns.items() if _is_suspect(values, c in schema.categories, y, priors, probes)]


def _quick_scores(sample: Sample, without: list[int], context: FitContext) -> tuple[float, float]:
    """A quick model's cross-validated skill and ROC AUC."""
    schema = sample.table.schema
    sample = sample.with_table(sample.table.narrowed(schema.keeping(np.setdiff1d(np.arange(schema.width), without))))
    folds = context.plan.folds(sample, 3, context.seed)
    if not folds:
        return 0.0, 0.5

    def predict(fold: tuple[np.ndarray, np.ndarray], own: FitContext) -> np.ndarray:
        model = quick_boosting(len(fold[0])).set_params(learning_rate=0.2).fit_sample(sample.take(fold[0]), own)
        return model.proba_table(sample.table.take(fold[1]), own.threads)

    held, probabilities = np.concatenate([held for _, held in folds]), np.concatenate(context.map(predict, folds))
    truth = Truth(sample.y, sample.weights, sample.rows).take(held)
    priors = np.tile(sample.class_totals() / sample.weights.sum(), (len(held), 1))
    loss, prior_loss = (METRICS["log_loss"].score(truth, np.maximum(p, 1e-4)) for p in (probabilities, priors))
    return 1 - loss / prior_loss, METRICS["roc_auc"].score(truth, probabilities)


def likely_leaks(sample: Sample, context: FitContext) -> list[Finding]:
    schema, outputs = sample.table.schema, max(sample.class_count - 1, 1)
    count = int(np.clip(_MOST_CELLS // (sample.table.dense_count * outputs + 1), 600, _MOST_ROWS))
    sample = sample.take(some_rows(sample.y, np.arange(len(sample)), count, context.seed))
    if len(sample) < _FEWEST_ROWS or sample.class_count < 2:
        return []
    suspects = _suspects(sample, context.random())
    if not 0 < len(suspects) <= _MOST_NAMED or np.isin(schema.feature_columns, suspects).all():
        return []
    (skill, area), (skill_left, area_left) = (_quick_scores(sample, without, context) for without in ([], suspects))
    lost = skill - skill_left
    is_perfect = skill >= _PERFECT_SKILL and lost >= _LEAST_PERFECT_SKILL_LOST
    if not (is_perfect or (lost >= _LEAST_SKILL_LOST and skill_left <= _MOST_SKILL_LEFT)):
        return []
    names = [schema.name(column) for column in suspects]
    it, options = "it" if len(names) == 1 else "them", " ".join(f"--ignore {shlex.quote(name)}" for name in names)
    message = (
        f"Likely leak: {', '.join(map(repr, names))} can give the label away. A quick model's ROC AUC is {area:.3f} "
        f"with {it}, and {area_left:.3f} without. The model keeps {it}, since only you know when a column is filled "
        f"in. If that is after the outcome, train again with {options}"
    )
    return [Finding(kind="leak", columns=names, message=message)]
