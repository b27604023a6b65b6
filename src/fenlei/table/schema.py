"""The schema: what each of a user's columns holds, decided once in training and kept by the model."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.categories import Categories
from fenlei.table.cells import DATE_TYPES, MISSING_MARKS, NUMBER_TYPES, Kind, is_missing, to_name
from fenlei.table.series import Series, as_numbers
from fenlei.table.sources import Source, SparseSource
from fenlei.table.spelled import find_spelling
from fenlei.table.text import Vocabulary, looks_like_text

_GLANCE = 64  # rows


class Schema(Record):
    """A *column* is the user's. A *feature* is what a learner sees: the dense features, then the sparse ones.

    A number, boolean, date or category column is one dense feature. A text column is many sparse features, and each
    number column of a sparse matrix is one.
    """

    names: list[str] | None
    kinds: np.ndarray  # int8[columns], a Kind each
    categories: dict[int, Categories]  # by column
    vocabularies: dict[int, Vocabulary]  # by column
    is_sparse: bool
    formats: dict[str, Any] = dataclasses.field(default_factory=dict)  # how the training file spelled each column
    spellings: dict[int, str] = dataclasses.field(default_factory=dict)  # by column: how a frame's strings did

    @property
    def width(self) -> int:
        return len(self.kinds)

    def name(self, column: int | np.integer) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def kind(self, column: int) -> Kind:
        return Kind(self.kinds[column])

    @functools.cached_property
    def plain_row_shape(self) -> tuple[int] | None:
        """The shape of a row, if each column is a dense number as it stands."""
        return (self.width,) if not self.is_sparse and (self.kinds <= Kind.BOOLEAN).all() else None

    @functools.cached_property
    def dense_columns(self) -> np.ndarray:
        """The column of each dense feature."""
        if self.is_sparse:
            return np.flatnonzero(self.kinds == Kind.CATEGORY)
        return np.flatnonzero((self.kinds != Kind.TEXT) & (self.kinds != Kind.IGNORED))

    @functools.cached_property
    def sparse_columns(self) -> np.ndarray:
        """The column of each sparse feature."""
        if self.is_sparse:
            return np.flatnonzero((self.kinds != Kind.CATEGORY) & (self.kinds != Kind.IGNORED))
        texts = sorted(self.vocabularies)
        return np.repeat(np.array(texts, np.intp), [len(self.vocabularies[column]) for column in texts])

    @functools.cached_property
    def feature_columns(self) -> np.ndarray:
        return np.concatenate([self.dense_columns, self.sparse_columns])

    @functools.cached_property
    def level_counts(self) -> np.ndarray:
        """int32[dense features]: how many levels a category has, and 0 for a number."""
        counts = np.zeros(self.width, np.int32)
        for column, categories in self.categories.items():
            counts[column] = len(categories.levels)
        return counts[self.dense_columns]

    def feature_name(self, feature: int) -> str:
        column = int(self.feature_columns[feature])
        if column not in self.vocabularies:
            return self.name(column)
        first = len(self.dense_columns) + int(np.searchsorted(self.sparse_columns, column))
        return f"{self.name(column)}: {self.vocabularies[column].describe(feature - first)}"

    def levels(self, feature: int) -> list[str]:
        return self.categories[int(self.feature_columns[feature])].levels

    def sum_by_column(self, by_feature: np.ndarray) -> np.ndarray:
        return np.bincount(self.feature_columns, by_feature, self.width)

    def keeping(self, columns: np.ndarray) -> Schema:
        """This schema with all other columns ignored."""
        kinds = np.full_like(self.kinds, Kind.IGNORED)
        kinds[columns] = self.kinds[columns]
        return dataclasses.replace(
            self,
            kinds=kinds,
            categories={c: kept for c, kept in self.categories.items() if kinds[c] == Kind.CATEGORY},
            vocabularies={c: kept for c, kept in self.vocabularies.items() if kinds[c] == Kind.TEXT},
        )

    def validate(self) -> None:
        require_array(self.kinds, np.int8, (None,), "column kinds")
        require_indices(self.kinds, len(Kind), "column kinds")
        require(self.names is None or [type(name) for name in self.names] == [str] * self.width, "column names")
        require(all(type(name) is type(spelling) is str for name, spelling in self.formats.items()), "column formats")
        require(all(type(at) is int and type(spelling) is str for at, spelling in self.spellings.items()), "spellings")
        require_indices(np.array([0, *self.spellings]), self.width, "spellings")
        for kind, parts, part_type in (
            (Kind.CATEGORY, self.categories, Categories),
            (Kind.TEXT, self.vocabularies, Vocabulary),
        ):
            require(sorted(parts) == np.flatnonzero(self.kinds == kind).tolist(), "schema")
            require(all(isinstance(part, part_type) for part in parts.values()), "schema")
        require(not (self.is_sparse and self.vocabularies), "schema")


def column_positions(names: list[str] | None, width: int, chosen: Any, what: str) -> list[int]:
    """Columns given as names, positions or a boolean mask, as positions."""
    if chosen is None or (isinstance(chosen, str) and chosen == "from_dtype"):
        return []
    items = [chosen] if isinstance(chosen, str) else list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise ValueError(f"{what} is a mask of {len(items)} values, but X has {width} columns")
        return np.flatnonzero(items).tolist()
    positions = {name: position for position, name in enumerate(names or [])}
    for item in items:
        if not (item in positions or (isinstance(item, int | np.integer) and 0 <= item < width)):
            raise ValueError(f"{what} names the column {item!r}, which X does not have")
    return [positions[item] if isinstance(item, str) else int(item) for item in items]


def _kind_of_cells(distinct: list[Any], filled_rows: int) -> Kind:
    strings = [cell for cell in distinct if isinstance(cell, str)]
    others = [cell for cell in distinct if not isinstance(cell, str)]
    if not others:
        return Kind.TEXT if looks_like_text(strings, filled_rows) else Kind.CATEGORY
    if all(string.strip().lower() in MISSING_MARKS for string in strings):
        for kind, types in ((Kind.BOOLEAN, (bool, np.bool_)), (Kind.DATE, DATE_TYPES), (Kind.NUMBER, NUMBER_TYPES)):
            if all(isinstance(cell, types) for cell in others):
                return kind
    return Kind.CATEGORY


def _is_all_missing(numbers: Series) -> bool:
    parts = [numbers[:_GLANCE], numbers] if len(numbers) > 64 * _GLANCE else [numbers]
    return all(np.isnan(as_numbers(part)).all() for part in parts)


def _empty_number_columns(source: Source, kinds: np.ndarray) -> list[int]:
    """A CSV reader gives a column of blanks a number dtype, whatever it is meant to hold."""
    if source.names is None:
        is_floats = isinstance(source.data, np.ndarray) and source.data.dtype.kind == "f"
        suspects = np.flatnonzero(np.isnan(source.data[:_GLANCE]).all(axis=0)).tolist() if is_floats else []
    elif len(suspects := np.flatnonzero(kinds == Kind.NUMBER).tolist()) > 4:
        first_row = source.rows(1)[0]
        suspects = [column for column in suspects if is_missing(first_row[column])]
    return [c for c in suspects if source.declared_kinds[c] == Kind.NUMBER and _is_all_missing(source.column(c))]


def infer_schema(source: Source, given: Mapping[int, Kind]) -> Schema:
    """Decide each column's kind from its dtype or its cells, except for the kinds that are `given`, by column."""
    kinds = source.declared_kinds.copy()
    kinds[_empty_number_columns(source, kinds)] = Kind.EMPTY
    formats = source.formats
    kinds[[column for column, name in enumerate(source.names or ()) if formats.get(name) == "text"]] = Kind.TEXT
    kinds[list(given)] = list(given.values())
    schema = Schema(source.names, kinds, {}, {}, isinstance(source, SparseSource), formats)
    for column in np.flatnonzero((kinds < 0) | (kinds == Kind.CATEGORY) | (kinds == Kind.TEXT)).tolist():
        codes, distinct = source.factorized(column)
        names = [name for name in map(to_name, distinct) if name]
        if kinds[column] < 0:
            is_unread = schema.name(column) not in formats and all(isinstance(cell, str) for cell in distinct)
            if is_unread and (found := find_spelling(names, schema.name(column))):
                schema.spellings[column], kinds[column] = found
                continue
            kinds[column] = _kind_of_cells(distinct, int((codes >= 0).sum()))
        if kinds[column] == Kind.TEXT:
            schema.vocabularies[column] = Vocabulary.learn(names)
        elif kinds[column] == Kind.CATEGORY and names:
            schema.categories[column] = Categories.learn(names)
        elif kinds[column] == Kind.CATEGORY:
            kinds[column] = Kind.EMPTY
    return schema
