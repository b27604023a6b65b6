"""Adding up the counts of two sets of rows, whose schemas and classes may differ."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from fenlei.bayes.counts import BayesCounts, Likelihood, joined_bins
from fenlei.bayes.densities import lay_bins
from fenlei.table.categories import Categories
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema, infer_schema
from fenlei.table.sources import Source
from fenlei.table.text import MOST_TERMS, Terms, Vocabulary

_LARGEST_GROWING_VOCABULARY = 8 * MOST_TERMS


class Part(NamedTuple):
    counts: BayesCounts
    schema: Schema
    classes: np.ndarray  # the position of each of its classes in the whole


class _Piece(NamedTuple):
    """One part's bins of one tabled feature."""

    width: float
    lefts: np.ndarray
    classes: np.ndarray
    table: np.ndarray


def _places(schema: Schema, names: list[str] | None, width: int) -> np.ndarray:
    """Where each of the schema's columns is in another table, or −1."""
    if schema.names is None or names is None:
        return np.arange(schema.width) if width == schema.width else np.full(schema.width, -1)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places.get(name, -1) for name in schema.names])


def _extended(schema: Schema, other: Schema, places: np.ndarray) -> Schema:
    """`schema` with the levels and terms of `other`, and its kinds for the columns that were empty."""
    theirs = np.where(places < 0, Kind.EMPTY, other.kinds[places])
    kinds = np.where((schema.kinds == Kind.EMPTY) & (theirs <= Kind.CATEGORY), theirs, schema.kinds).astype(np.int8)
    categories = dict(schema.categories)
    for column in np.flatnonzero((kinds == Kind.CATEGORY) & (theirs == Kind.CATEGORY)).tolist():
        known = categories[column].levels if column in categories else []
        categories[column] = Categories.learn([*known, *other.categories[int(places[column])].levels])
    vocabularies = dict(schema.vocabularies)
    for column in np.flatnonzero((kinds == Kind.TEXT) & (theirs == Kind.TEXT)).tolist():
        both = vocabularies[column], other.vocabularies[int(places[column])]
        words, characters = (sorted({*a, *b}) for a, b in zip(*map(_terms, both), strict=True))
        vocabularies[column] = Vocabulary(Terms(True, words), Terms(False, characters))
    spellings = {
        column: other.spellings[place] for column, place in enumerate(places.tolist()) if place in other.spellings
    }
    return dataclasses.replace(
        schema, kinds=kinds, categories=categories, vocabularies=vocabularies, spellings=spellings | schema.spellings
    )


def grown_schema(schema: Schema, source: Source, categorical: list[int]) -> Schema:
    """The schema with what a later batch adds to it. `categorical` lists the columns that the user calls categories."""
    if not np.isin(schema.kinds, (Kind.CATEGORY, Kind.TEXT, Kind.EMPTY)).any():
        return schema
    places = _places(schema, source.names, source.width)
    given = dict.fromkeys(range(source.width), Kind.IGNORED)
    for column in np.flatnonzero(places >= 0).tolist():
        if schema.kinds[column] == Kind.CATEGORY or column in categorical:
            given[int(places[column])] = Kind.CATEGORY
        elif schema.kinds[column] == Kind.TEXT and len(schema.vocabularies[column]) < _LARGEST_GROWING_VOCABULARY:
            given[int(places[column])] = Kind.TEXT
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
    return united


def _terms(vocabulary: Vocabulary) -> tuple[list[str], list[str]]:
    return vocabulary.words.terms, vocabulary.characters.terms


def _features(part: Schema, whole: Schema) -> np.ndarray:
    """The number in `whole` of each feature of `part`."""
    if part is whole:
        return np.arange(len(whole.feature_columns))
    places, dense_count = _places(part, whole.names, whole.width), len(whole.dense_columns)
    dense = np.searchsorted(whole.dense_columns, places[part.dense_columns])
    sparse = dense_count + np.searchsorted(whole.sparse_columns, places[part.sparse_columns])
    for column, vocabulary in part.vocabularies.items():
        first = 0
        within: list[int] = []
        for own, united in zip(_terms(vocabulary), _terms(whole.vocabularies[int(places[column])]), strict=True):
            within += map(dict(zip(united, itertools.count(first))).__getitem__, own)
            first += len(united)
        sparse[part.sparse_columns == column] += np.array(within, np.int64)
    return np.concatenate([dense, sparse])


def add_counts(
    parts: list[Part], schema: Schema, likelihoods: np.ndarray, thresholds: np.ndarray, class_count: int
) -> BayesCounts:
    """The counts that one pass over all the parts' rows would give."""
    width = len(likelihoods)
    origins, is_set = np.zeros(width), np.zeros(width, bool)
    pieces: dict[int, list[_Piece]] = {at: [] for at in np.flatnonzero(likelihoods >= Likelihood.CATEGORICAL).tolist()}
    totals, sums = np.zeros(class_count), np.zeros((3, class_count, width))
    for counts, own_schema, classes in parts:
        features, seen = _features(own_schema, schema), counts.seen(slice(None))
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
        for tabled, feature in enumerate(counts.bins.features.tolist()):
            if (rows := slice(*counts.bins.bounds[tabled : tabled + 2])).start == rows.stop:
                continue
            lefts = counts.lefts[rows]
            if (categories := schema.categories.get(int(schema.feature_columns[features[feature]]))) is not None:
                lefts = np.array([categories.code(level) for level in own_schema.levels(feature)])
            pieces[features[feature]].append(_Piece(counts.widths[tabled], lefts, classes, counts.table[rows]))
    bins, tables = [], [np.zeros((0, class_count))]
    for feature, own in pieces.items():
        lefts = np.concatenate([np.empty(0), *(piece.lefts for piece in own)])
        if likelihoods[feature] == Likelihood.KERNEL:
            bins.append(lay_bins(lefts, max((piece.width for piece in own), default=0)))
        else:
            bins.append((1.0, np.arange(lefts.max(initial=-1) + 1)))
        tables.append(np.zeros((len(bins[-1][1]), class_count)))
        for piece in own:
            places = np.searchsorted(bins[-1][1], piece.lefts, "right") - 1
            np.add.at(tables[-1], (places[:, None], piece.classes), piece.table)
    return BayesCounts(likelihoods, thresholds, origins, totals, sums, *joined_bins(bins), np.concatenate(tables))
