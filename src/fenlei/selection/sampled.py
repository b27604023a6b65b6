"""A search on a table in shards: it runs on a sample, and its winners are then fitted on all the rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.sharded import client_of, collect
from fenlei.cluster.connection import results
from fenlei.ensemble.members import fit_member
from fenlei.selection.blend import Blend, Learner, Member
from fenlei.selection.candidates import classes_named
from fenlei.selection.findings import Finding
from fenlei.selection.units import some_rows

MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 200_000, 10_000, 1 << 24
MOST_CELLS_ON_ONE_WORKER, _CELLS_OF_A_TEXT = 1 << 25, 200
_CLASSES = (
    "GradientBoostingClassifier",
    "LogisticRegression",
    "NaiveBayesClassifier",
    "RandomForestClassifier",
    "ExtraTreesClassifier",
)


def searched_part(sample: Sample, seed: int) -> Sample:
    """In memory: all the rows if they are few, and otherwise some at random, with each class among them."""
    count = min(max(_MOST_CELLS // max(sample.table.dense_count, 1), _FEWEST_ROWS), MOST_ROWS)
    rows = some_rows(sample.y, np.arange(len(sample)), count, seed)
    table = sample.table.gather(rows)  # type: ignore[attr-defined]
    y, numbers = sample.y[rows].astype(np.int32), sample.rows[rows].astype(np.int64)
    return Sample(table, y, sample.weights[rows], sample.repeats[rows], numbers, sample.classes)


def models_for_shards(models: Sequence[Any] | None) -> list[Any]:
    """The user's choice, narrowed to what can be fitted on shards."""
    chosen = []
    wanted: Sequence[Any] = _CLASSES if models is None else models
    for model in wanted:
        is_name = isinstance(model, str)
        able = [name for name in classes_named(model) if name in _CLASSES] if is_name else [model]
        if not (able and (is_name or getattr(model, "fits_shards", False))):
            name = repr(model) if is_name else type(model).__name__
            raise ValueError(
                f"{name} needs its table in memory; for one this large choose boosting, forest, linear or bayes"
            )
        chosen += able
    return chosen


def refitted(blend: Blend, sample: Sample, context: FitContext) -> Blend:
    """Each member keeps its settings, its weight and its calibration."""
    members = _one_for_each_candidate(blend.members)
    fits = [(member.estimator, context.child(at)) for at, member in enumerate(members)]
    row_cells = sample.table.dense_count + _CELLS_OF_A_TEXT * len(sample.table.schema.vocabularies)
    if len(sample) * row_cells > MOST_CELLS_ON_ONE_WORKER:
        classifiers = [fit_member(estimator, sample, own) for estimator, own in fits]
    else:  # round trips would cost far more than the fits
        client, rows = client_of(sample), collect(sample)
        plain = [(estimator, FitContext(own.seed, 1, own.plan)) for estimator, own in fits]
        tasks = [client.submit(fit_member, estimator, rows, own, pure=False) for estimator, own in plain]
        classifiers = results(client, tasks, context.checkpoint)
    members = [
        dataclasses.replace(member, learners=[Learner([], classifier)])
        for member, classifier in zip(members, classifiers, strict=True)
    ]
    return dataclasses.replace(blend, members=members)


def _one_for_each_candidate(members: list[Member]) -> list[Member]:
    """A candidate's refit and its fits on the folds are two members, which one fit on all the rows replaces."""
    merged: dict[tuple[str, int], Member] = {}
    for member in members:
        key = member.name, id(member.estimator)
        weight = member.weight + (merged[key].weight if key in merged else 0)
        merged[key] = dataclasses.replace(member, weight=weight)
    return list(merged.values())


def sample_finding(searched_rows: int, rows: int) -> Finding:
    message = (
        f"The search ran on a random sample of {searched_rows:,} rows, among the models that can learn from a table "
        f"on a cluster. Its winners were then fitted on all {rows:,} rows. The scores are the sample's, so the model "
        "is likely to do a little better."
    )
    return {"kind": "sample", "columns": [], "message": message}
