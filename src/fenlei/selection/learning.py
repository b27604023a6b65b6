"""The learning curve: how a model's loss falls as it gets more rows."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import clone

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator, Regressor
from fenlei.base.sample import Sample
from fenlei.reasons.importance import row_losses


@dataclasses.dataclass(eq=False)
class LearningCurve:
    metric: str
    rows: np.ndarray  # [points]
    training: np.ndarray  # [points, folds]
    held_out: np.ndarray


def learning_curve_of(model: Estimator, X: Any, y: Any, points: int, folds: int) -> LearningCurve:
    """In each fold, on stratified parts of the training rows from a tenth up to all."""
    if not isinstance(model, Classifier | Regressor):
        raise ValueError(
            f"learning_curve takes one of fenlei's classifiers or regressors, not a {type(model).__name__}"
        )
    if points < 2 or folds < 2:
        raise ValueError("a learning curve needs at least 2 points and 2 folds")
    sample, context = model.read_sample(X, y), FitContext(threads=model.threads)
    if sample.class_count:  # AutoClassifier lets a row have no label
        sample = sample.take(np.flatnonzero(sample.y >= 0))
    splits = [(sample.take(train), sample.take(held)) for train, held in context.plan.folds(sample, folds, 0)]

    def score(task: tuple[float, Sample, Sample], context: FitContext) -> tuple[str, int, float, float]:
        share, train, held = task
        train = train.take(context.plan.holdout(train, 1 - share, 0)[0])
        fitted = clone(model).fit_sample(train, context)
        (metric, own), (_, other) = (row_losses(fitted, part.table, part.y, context.threads) for part in (train, held))
        return metric, len(train), own.mean(), other.mean()

    results = context.map(score, [(share, *split) for share in np.geomspace(0.1, 1, points) for split in splits])
    rows, training, held_out = np.array([result[1:] for result in results]).T.reshape(3, points, -1)
    return LearningCurve(results[0][0], rows.mean(axis=1), training, held_out)
