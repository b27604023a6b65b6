"""What a candidate will cost, and how to cut it down to a given time.

The formulas give seconds on one core of the machine that they were fitted on. A search scales them by what it measures.
"""

import dataclasses
import math

import numpy as np

from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.statistics import choose_sources, large_categories
from fenlei.neural.settings import Settings
from fenlei.selection.candidates import Candidate
from fenlei.selection.features.chain import SCREENED
from fenlei.table.schema import Schema

USUAL_TRAVEL = 20.0  # boosting's learning rate times its rounds, until a fit has shown better
_FEWEST_ROUNDS = 40
_HIGHEST_RATE = 0.3
_FEWEST_ROWS = 1024
_INNER_FITS = 4.5  # of boosting that cross-validates its own rounds


@dataclasses.dataclass(frozen=True)
class Shape:
    """Of one fit."""

    schema: Schema
    rows: int
    classes: int
    entries: float  # sparse ones in a row
    held_rows: int = 0

    @classmethod
    def of(cls, sample: Sample) -> Shape:
        sparse = sample.table.sparse
        return cls(
            sample.table.schema, len(sample), sample.class_count, 0 if sparse is None else sparse.nnz / len(sample)
        )

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    @property
    def is_mostly_text(self) -> bool:
        return 3 * len(self.schema.vocabularies) > len(self.schema.dense_columns)

    @property
    def spread(self) -> float:
        """Roughly, the summed variance of the standardised matrix's columns."""
        sparse = self.entries if self.schema.is_sparse else len(self.schema.vocabularies)
        return max(1.0, float(np.where(self.schema.level_counts > 0, 0.6, 1).sum() + sparse))


def _sizes(candidate: Candidate, shape: Shape) -> tuple[float, float, float]:
    """With the candidate's features: the dense features, the matrix's dense columns, and its entries in a row."""
    counts, entries, added = shape.schema.level_counts, shape.entries, 0.0
    if "ngrams" in candidate.features:
        entries, added = 0, 300
    added += 3 * ("arithmetic" in candidate.features) + 4 * ("combinations" in candidate.features)
    if "statistics" in candidate.features:
        groups = len(large_categories(shape.schema, shape.rows)) * int(np.count_nonzero(counts))
        added += min(100, groups * shape.classes)
    else:
        entries += np.count_nonzero(counts > 64)
    return len(counts) + added, np.maximum(counts[counts <= 64], 1).sum() + added, entries


def _round_seconds(candidate: Candidate, shape: Shape) -> tuple[float, float]:
    """Boosting's time to start, and for a round."""
    model, (features, _, entries) = candidate.estimator, _sizes(candidate, shape)
    sources = len(choose_sources(shape.schema, shape.rows, shape.outputs, model.category_pairs is True))
    features += sources * (shape.outputs + 1) + 10 * entries
    leaves = min(model.max_leaf_nodes if isinstance(model.max_leaf_nodes, int) else 31, max(2, shape.rows / 20))
    tried = features * (model.max_features if isinstance(model.max_features, float) else 1)
    tree = (shape.rows + shape.held_rows) * math.log2(leaves) * (3.5e-9 + 2e-10 * tried) + leaves * tried * 3e-7
    return shape.rows * (1e-8 * features + 1.5e-7 * sources), shape.outputs * (tree + 5e-6)


def _rounds(candidate: Candidate, travel: float) -> float:
    model = candidate.estimator
    most = model.n_estimators if isinstance(model.n_estimators, int) else 1000
    return min(most, (travel + 2) / model.learning_rate) if candidate.finds_rounds else most


def fit_seconds(candidate: Candidate, shape: Shape, travel: float = USUAL_TRAVEL) -> float:
    """For one fit and its predictions for the held-out rows."""
    shape = dataclasses.replace(shape, rows=min(shape.rows, candidate.most_rows or shape.rows))
    model, rows, held, outputs = candidate.estimator, shape.rows, shape.held_rows, shape.outputs
    (features, width, entries), depth = _sizes(candidate, shape), math.log2(rows + 1)
    product = 8e-10 * (width + entries) if entries else 2.5e-11 * width  # of two rows
    match candidate.family:
        case "boosting":
            start, each = _round_seconds(candidate, shape)
            seconds = start + each * _rounds(candidate, travel)
        case "neural":
            settings = Settings.of(model, rows, int(width))
            sizes = np.array([width + 6 * entries + 30, *settings.hidden_layer_sizes, shape.classes])
            seconds = settings.max_iter * rows * (sizes[1:] @ sizes[:-1]) * (6e-11 + 1e-9 / settings.batch_size)
        case "svm" if type(model).__name__ == "SVC":
            seconds = rows * (rows + held) * (1e-9 + 2e-9 / outputs + 0.6 * product) + 1e-4 * shape.classes**2
        case "linear" | "svm":
            seconds = rows * outputs * (1e-6 + 4e-8 * width + 1e-7 * entries)
        case "forest":
            share = getattr(model, "max_features", None)
            tried = features * share if isinstance(share, float) else math.sqrt(features)
            seconds = model.n_estimators * rows * depth * (1.6e-8 + 5e-9 * tried + 1e-9 * entries)
        case "neighbors":
            seconds = rows * held * (2e-10 + product) + 2e-8 * rows * width
        case "bayes":
            seconds = (rows + held * outputs) * (features + entries) * 1e-8
        case "tree":
            seconds = rows * depth * (features + entries) * 5e-9
        case _:
            seconds = 60 * rows * outputs * (features + entries + 10) * 3e-9
    return float(seconds + 0.002 + 1e-8 * rows * features)


def feature_seconds(candidate: Candidate, shape: Shape) -> float:
    rows, kinds = min(shape.rows, candidate.most_rows or shape.rows), candidate.features
    seconds = 2e-8 * rows * shape.entries * ("ngrams" in kinds) + 2e-6 * rows * ("statistics" in kinds)
    large_count = min(1, len(large_categories(shape.schema, rows)))
    if SCREENED.intersection(kinds):
        seconds += 0.02 + 3e-6 * min(rows, 50_000) + 1e-6 * rows * (1 + 5 * large_count)
    return seconds


def cut_to(candidate: Candidate, shape: Shape, seconds: float, travel: float) -> Candidate:
    """The candidate, made to fit in about `seconds` if it can be.

    It gives up features that are dear to find; boosting then takes fewer and longer steps; and at last any candidate
    takes fewer rows, by halves so as to share views.
    """
    sizes = [
        None,
        *(2**power for power in reversed(range(_FEWEST_ROWS.bit_length() - 1, (shape.rows - 1).bit_length()))),
    ]
    if feature_seconds(candidate, shape) > seconds / 2 and not candidate.is_given:
        plain = tuple(kind for kind in candidate.features if kind not in SCREENED)
        candidate = dataclasses.replace(candidate, features=plain)
    for most_rows in sizes:
        candidate = dataclasses.replace(candidate, most_rows=most_rows)
        left = seconds - feature_seconds(candidate, shape)
        if candidate.finds_rounds:
            start, each = _round_seconds(candidate, dataclasses.replace(shape, rows=most_rows or shape.rows))
            if (rounds := (0.9 * left - start) / each) >= _FEWEST_ROUNDS:
                return _with_rounds(candidate, rounds, travel)
        elif fit_seconds(candidate, shape) <= left:
            return candidate
    return _with_rounds(candidate, _FEWEST_ROUNDS, travel) if candidate.finds_rounds else candidate


def _with_rounds(candidate: Candidate, rounds: float, travel: float) -> Candidate:
    model = candidate.estimator
    if model.n_estimators == "auto" and rounds >= _rounds(candidate, travel) * (1 + _INNER_FITS / 5) / 2:
        return candidate
    most = int(rounds if model.n_estimators == "auto" else min(rounds, model.n_estimators))
    rate = float(f"{np.clip(travel / most, model.learning_rate, _HIGHEST_RATE):.2g}")
    cut = candidate.with_parameters(n_estimators=most, learning_rate=rate, n_iter_no_change=max(10, round(2 / rate)))
    # A small table's fold is too small to stop on.
    return dataclasses.replace(cut, finds_rounds=model.n_estimators != "auto")
