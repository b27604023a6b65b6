"""Adding up the counts of two sets of rows, whose schemas and classes may differ."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fenlei.bayes.counts import BayesCounts, Likelihood, lay_bins
from fenlei.table.categories import Categories
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema, infer_schema
from fenlei.table.sources import Source
from fenlei.table.text import Vocabulary


class Part(NamedTuple):
    counts: BayesCounts
    schema: Schema
    classes: np.ndarray  # the position of each of its classes in the whole


def _places(schema: Schema, names: list[str] | None, width: int) -> np.ndarray:
    """Where each of the schema's columns is in another table, or −1."""
    if schema.names is None or names is None:
        return np.arange(schema.width) if width == schema.width else np.full(schema.width, -1)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places.get(name, -1) for name in schema.names])


def _extended(schema: Schema, other: Schema, places: np.ndarray) -> Schema:
    """`schema` with the levels of `other`, and its kinds for the columns that were empty."""
    theirs = np.where(places < 0, Kind.EMPTY, other.kinds[places])
    kinds = np.where((schema.kinds == Kind.EMPTY) & (theirs <= Kind.CATEGORY), theirs, schema.kinds).astype(np.int8)
    categories = dict(schema.categories)
    for column in np.flatnonzero((kinds == Kind.CATEGORY) & (theirs == Kind.CATEGORY)).tolist():
        known = categories[column].levels if column in categories else []
        categories[column] = Categories.learn([*known, *other.categories[int(places[column])].levels])
    return dataclasses.replace(schema, kinds=kinds, categories=categories)


def grown_schema(schema: Schema, source: Source, categorical: list[int]) -> Schema:
    """The schema with what a later batch adds to it. `categorical` lists the columns that the user calls categories."""
    if not np.isin(schema.kinds, (Kind.CATEGORY, Kind.EMPTY)).any():
        return schema
    places = _places(schema, source.names, source.width)
    given = dict.fromkeys(range(source.width), Kind.IGNORED)
    for column in np.flatnonzero(places >= 0).tolist():
        if schema.kinds[column] == Kind.CATEGORY or column in categorical:
            given[int(places[column])] = Kind.CATEGORY
        elif schema.kinds[column] == Kind.EMPTY:
            del given[int(places[column])]
    return _extended(schema, infer_schema(source, given), places)


def united_schema(schema: Schema, other: Schema) -> Schema:
    places = _places(schema, other.names, other.width)
    if schema.width != other.width or places.min() < 0 or schema.is_sparse != other.is_sparse:
        raise ValueError("the two models were not trained on the same columns")
    united = _extended(schema, other, places)
    for column in np.flatnonzero(united.kinds != other.kinds[places]).tolist():
        if other.kinds[places[column]] != Kind.EMPTY or united.kinds[column] > Kind.CATEGORY:
            raise ValueError(f"column {schema.name(column)!r} is of another kind in each of the two models")
    for column, vocabulary in schema.vocabularies.items():
        if _terms(vocabulary) != _terms(other.vocabularies[int(places[column])]):
            raise ValueError(f"the two models have different vocabularies for {schema.name(column)!r}: use partial_fit")
    return united


def _terms(vocabulary: Vocabulary) -> list[str]:
    return [vocabulary.describe(term) for term in range(len(vocabulary))]


def _features(part: Schema, whole: Schema) -> np.ndarray:
    """The number in `whole` of each feature of `part`."""
    columns = _places(part, whole.names, whole.width)[part.feature_columns]
    is_sparse = np.arange(len(columns)) >= len(part.dense_columns)
    return np.argsort(np.lexsort((columns, is_sparse)))


def add_counts(
    parts: list[Part], schema: Schema, likelihoods: np.ndarray, thresholds: np.ndarray, class_count: int
) -> BayesCounts:
    """The counts that one pass over all the parts' rows would give."""
    width = len(likelihoods)
    origins, is_set = np.zeros(width), np.zeros(width, bool)
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    totals, sums = np.zeros(class_count), np.zeros((3, class_count, width))
    numbering = [_features(part.schema, schema) for part in parts]
    for (counts, _, classes), features in zip(parts, numbering, strict=True):
        seen = counts.seen
        has_cells = seen.any(axis=0)
        same_threshold = np.isclose(counts.thresholds, thresholds[features], 0, 0, equal_nan=True)
        for feature in features[has_cells & ~(same_threshold & (counts.likelihoods == likelihoods[features]))]:
            raise ValueError(f"{schema.feature_name(feature)!r} was counted under another likelihood or threshold")
        fresh = has_cells & ~is_set[features]
        origins[features[fresh]], is_set[features[fresh]] = counts.origins[fresh], True
        moved = counts.origins - origins[features]
        absent, firsts, seconds = counts.sums
        totals[classes] += counts.totals
        sums[:, classes[:, None], features] += [
            absent,
            firsts + seen * moved,
            seconds + (2 * firsts + seen * moved) * moved,
        ]
        tabled = features[counts.bins.features]
        lows[tabled], highs[tabled] = np.minimum(lows[tabled], counts.lows), np.maximum(highs[tabled], counts.highs)
    categories = np.flatnonzero(schema.level_counts)
    lows[categories], highs[categories] = 0, schema.level_counts[categories] - 1
    is_tabled = likelihoods >= Likelihood.CATEGORICAL
    bins = lay_bins(likelihoods, lows[is_tabled], highs[is_tabled])
    table = np.zeros((bins.bounds[-1], class_count))
    for (counts, own_schema, classes), features in zip(parts, numbering, strict=True):
        for own, (feature, scale, first, start) in enumerate(zip(*counts.bins, strict=False)):
            rows = counts.table[start : counts.bins.bounds[own + 1]]
            if not len(rows):
                continue
            at = np.searchsorted(bins.features, features[feature])
            if features[feature] in categories:
                code = schema.categories[int(schema.feature_columns[features[feature]])].code
                places = np.array([code(level) for level in own_schema.levels(feature)])
            else:
                places = np.floor((first + np.arange(len(rows))) / scale * bins.scales[at]) - bins.firsts[at]
            np.add.at(table, (bins.bounds[at] + places.astype(np.int64)[:, None], classes), rows)
    return BayesCounts(likelihoods, thresholds, origins, totals, sums, lows[is_tabled], highs[is_tabled], table)
