"""All that a report shows, gathered from a fitted AutoClassifier or from the result of `evaluate`."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.sample import Sample
from fenlei.selection.auto import AutoClassifier
from fenlei.selection.estimate import Estimate
from fenlei.selection.evaluation import Evaluation
from fenlei.selection.findings import Finding
from fenlei.selection.insights import Insights, insights_of
from fenlei.selection.metrics import METRICS
from fenlei.selection.performance import Performance, decision_rule
from fenlei.table.schema import Schema

type Scored = AutoClassifier | Evaluation


@dataclasses.dataclass(eq=False)
class Answer:
    """How good the model is. It takes no time to gather."""

    target: str | None
    rows: int
    estimate: Estimate
    findings: list[Finding]
    performance: Performance
    search: AutoClassifier | None  # None for an evaluation

    def beats_guessing(self, metric: str) -> bool:
        """Whether the whole interval is better than always guessing the priors."""
        scores: Any = self.estimate.get(metric, {})
        if None in (scores.get("value"), scores.get("baseline")):
            return False
        return bool(
            scores["low"] > scores["baseline"] if METRICS[metric].is_share else scores["high"] < scores["baseline"]
        )


@dataclasses.dataclass(eq=False)
class Reading:
    """How one column was read."""

    name: str
    kind: str
    spelling: str | None  # its format in the training file
    size: int | None  # a category's levels, or a text's terms
    missing: float | None  # the share of the rows that were kept for examining the model


@dataclasses.dataclass(eq=False)
class Assessment:
    answer: Answer
    readings: list[Reading]
    insights: Insights | None  # None for a model from a file, which holds no rows


def performance_of(result: Scored | Performance) -> Performance:
    if isinstance(result, Performance):
        return result
    if isinstance(result, Evaluation):
        return result.performance
    if not isinstance(result, AutoClassifier):
        raise ValueError(f"give a fitted AutoClassifier or the result of evaluate, not a {type(result).__name__}")
    result.require_fitted()
    held, classes = result.held_out_, result.classes_.tolist()
    return Performance(
        classes, held.y, held.predicted, held.probabilities, held.weights, *decision_rule(result, classes)
    )


def answer_of(result: Scored) -> Answer:
    performance = performance_of(result)
    if isinstance(result, Evaluation):
        return Answer(result.target, result.rows, result.metrics, result.findings, performance, None)
    return Answer(result.target_, result.row_count_, result.estimate_, result.findings_, performance, result)


def assess(result: Scored) -> Assessment:
    answer = answer_of(result)
    if isinstance(result, Evaluation):
        model, held = result.model, result.sample
        return Assessment(answer, readings_of(model.schema_, held), insights_of(model, held, None) if held else None)
    if (probe := result.held_out_.probe) is None:
        return Assessment(answer, readings_of(result.schema_), None)
    readings = readings_of(result.schema_, probe.train, probe.held)
    return Assessment(answer, readings, insights_of(probe.model, probe.held, probe.train))


def readings_of(schema: Schema, *samples: Sample | None) -> list[Reading]:
    sizes = {column: len(categories.levels) for column, categories in schema.categories.items()}
    sizes |= {column: len(vocabulary) for column, vocabulary in schema.vocabularies.items()}
    missing = {}
    if is_missing := [np.isnan(sample.table.dense) for sample in samples if sample]:
        missing = dict(zip(schema.dense_columns.tolist(), np.vstack(is_missing).mean(axis=0), strict=True))
    return [
        Reading(name, schema.kind(at).name.lower(), schema.formats.get(name), sizes.get(at), missing.get(at))
        for at, name in enumerate(map(schema.name, range(schema.width)))
    ]
