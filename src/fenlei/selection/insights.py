"""What a model leans on: its important columns, their effects, and a small tree for comparison."""

import dataclasses
import time

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.sample import Sample
from fenlei.reasons.dependence import Dependence, Sweep
from fenlei.reasons.importance import Importances, Shuffling
from fenlei.reasons.outline import Branch, outline
from fenlei.table.cells import Kind
from fenlei.trees.cart import DecisionTreeClassifier

_SECONDS = 1.0  # for the importances, and again for the effects; a slow model is asked about fewer rows
_MOST_PREDICTIONS = 1 << 18
_FEWEST_ROWS = 100
_EFFECTS = 6
_POINTS = 12
_RAREST_SHOWN = 5  # rows of a level or a leaf: a rarer one could single someone out
_TREE_COLUMNS = 30
_TREE_LEVELS = 50
_TREE_DEPTH = 3


@dataclasses.dataclass(eq=False)
class SmallTree:
    root: Branch
    rows: int  # that it was scored on
    accuracy: float
    model_accuracy: float  # on the same rows


@dataclasses.dataclass(eq=False)
class Insights:
    importances: Importances
    effects: list[Dependence]
    tree: SmallTree | None  # None if no column gives a readable split


def insights_of(model: Classifier, held: Sample, train: Sample | None) -> Insights:
    """`model` was fitted without `held`. The small tree learns from `train`, or else from two thirds of `held`."""
    schema, predictions = held.table.schema, _affordable_predictions(model, held)
    width = held.table.dense_count + min(len(np.unique(schema.sparse_columns)), 100)  # a sparse row holds few
    repeats = int(np.clip(predictions // (width * len(held)), 1, 5))
    shuffling = Shuffling(repeats, max(predictions // width, _FEWEST_ROWS))
    importances = shuffling.importances(model, held, model.threads)

    positions = {schema.name(column): column for column in range(schema.width)}
    ranked = np.array([positions[name] for name in importances.columns])
    sweep = Sweep(_POINTS, int(np.clip(predictions // (_EFFECTS * _POINTS), _FEWEST_ROWS, 1000)))
    swept = ranked[(importances.increase > 2 * importances.error) & (schema.kinds[ranked] < Kind.TEXT)][:_EFFECTS]
    effects = [_common(sweep.dependence(model, held.table, column, model.threads), len(held)) for column in swept]

    if train is None:
        train, held = map(held.take, FitContext().plan.holdout(held, 1 / 3, 0))
    tree = _small_tree(model, held, train, ranked) if len(held) else None
    return Insights(importances, [effect for effect in effects if len(effect.values) > 1], tree)


def _affordable_predictions(model: Classifier, held: Sample) -> int:
    """A power of two, so that the clock's noise seldom changes a report."""
    table = held.table.take(slice(1000))
    model.predict_table(table.take(slice(1)), model.threads)  # loads the kernels
    started = time.perf_counter()
    model.predict_table(table, model.threads)
    affordable = _SECONDS * len(table) / max(time.perf_counter() - started, 1e-9)
    return min(2 ** round(np.log2(affordable + 1)), _MOST_PREDICTIONS)


def _common(effect: Dependence, rows: int) -> Dependence:
    if effect.kind != "category":
        return effect
    kept = np.flatnonzero(np.rint(effect.shares * rows) >= _RAREST_SHOWN)
    values = [effect.values[at] for at in kept]
    return dataclasses.replace(effect, values=values, shares=effect.shares[kept], mean=effect.mean[kept])


def _small_tree(model: Classifier, held: Sample, train: Sample, ranked: np.ndarray) -> SmallTree | None:
    schema = train.table.schema
    crowded = schema.dense_columns[schema.level_counts > min(_TREE_LEVELS, len(train) / _RAREST_SHOWN)]
    if not len(columns := ranked[~np.isin(ranked, crowded)][:_TREE_COLUMNS]):
        return None
    is_text = schema.kinds[columns] == Kind.TEXT  # splits on runs of characters read badly, so they are a last resort
    narrow = schema.keeping(columns if is_text.all() else columns[~is_text])
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=_TREE_DEPTH,
        min_samples_leaf=max(_RAREST_SHOWN, len(train) // 200),
        min_impurity_decrease=2e-3,
    ).fit_sample(train.with_table(train.table.narrowed(narrow)), FitContext(threads=model.threads))
    if not (root := outline(tree, _TREE_DEPTH)).children:
        return None
    guesses = tree.predict_table(held.table.narrowed(narrow), 1), model.predict_table(held.table, model.threads)
    accuracies = (float(np.average(guess == held.y, weights=held.weights)) for guess in guesses)
    return SmallTree(root, len(held), *accuracies)
