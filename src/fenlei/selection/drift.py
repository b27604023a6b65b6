"""Whether new rows look like the training rows: a column in another unit, a shifted one, or one that arrives empty."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.records import Record, require, require_array, require_indices
from fenlei.selection.findings import Finding
from fenlei.selection.leaks import is_filled_text
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_MOST_ROWS, _MOST_CELLS = 5000, 500_000
_MARKS = 21
_LEAST_GAP = 0.3  # in a share of the rows, on top of what chance allows
_CHANCE = 1.7  # Kolmogorov and Smirnov's bound at about 1%
_FEWEST_ROWS = math.ceil((_CHANCE / (1 - _LEAST_GAP)) ** 2)  # in fewer, chance allows any gap
_FAR = 5  # times the range of training


class DriftWarning(UserWarning):
    """A column of the rows to predict differs much from training."""


def _some(table: Table) -> Table:
    count = min(max(_MOST_CELLS // max(table.dense_count, 1), 200), _MOST_ROWS)
    return table if len(table) <= count else table.take(np.random.default_rng(0).choice(len(table), count, False))


def _telling(table: Table) -> np.ndarray:
    """The dense cells, with NaN for a number's zeros, which are the same in any unit."""
    return np.where((table.dense == 0) & (table.schema.level_counts == 0), np.nan, table.dense).astype(np.float64)


def _shares_below(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """[below or not above, marks, features]."""
    counts = [compare(values, marks[:, None]).sum(axis=1, dtype=np.int32) for compare in (np.less, np.less_equal)]
    return np.array(counts) / np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)


def _missing_texts(table: Table) -> dict[int, float]:
    """A text none of whose terms training saw counts as missing."""
    return {column: 1 - float(is_filled_text(table, column).mean()) for column in table.schema.vocabularies}


def _emptied(now: float, then: float) -> str:
    return f"is {now:.0%} missing here, against {then:.0%} in training"


class Profile(Record):
    """Of the dense features in training, and of how often each text was there."""

    rows: int  # that it was taken from
    missing: np.ndarray  # float64[features]: a share of the rows
    counts: np.ndarray  # int64[features]: the telling cells
    marks: np.ndarray  # float64[_MARKS, features]: their least value, quantiles and greatest
    shares: np.ndarray  # `_shares_below` those
    leaks: np.ndarray  # int64: the columns that were named as likely leaks
    missing_texts: dict[int, float] = dataclasses.field(default_factory=dict)  # by column: a share of the rows

    @classmethod
    def of(cls, table: Table, leaks: list[int]) -> Profile:
        table = _some(table)
        values = np.sort(_telling(table), axis=0)
        counts = np.count_nonzero(~np.isnan(values), axis=0).astype(np.int64)
        places = np.arange(_MARKS)[:, None] * np.maximum(counts - 1, 0) // (_MARKS - 1)
        marks, missing = np.take_along_axis(values, places, axis=0), np.isnan(table.dense).mean(axis=0)
        shares = _shares_below(values, marks)
        return cls(len(table), missing, counts, marks, shares, np.array(leaks, np.int64), _missing_texts(table))

    def validate_for(self, schema: Schema) -> None:
        features = len(schema.dense_columns)
        require(isinstance(self.rows, int) and self.rows > 0, "profile")
        require_array(self.counts, np.int64, (features,), "profile")
        for array, shape in ((self.missing, ()), (self.marks, (_MARKS,)), (self.shares, (2, _MARKS))):
            require_array(array, np.float64, (*shape, features), "profile")
        require_array(self.leaks, np.int64, (None,), "profile")
        require(np.isin(self.leaks, [*schema.dense_columns, *schema.vocabularies]).all(), "profile")
        require(self.missing_texts.keys() <= schema.vocabularies.keys(), "profile")
        require(all(isinstance(share, float) for share in self.missing_texts.values()), "profile")
        require_indices(self.counts, self.rows + 1, "profile")
        is_no_level = (schema.level_counts > 0) & ((self.marks < 0) | (self.marks >= schema.level_counts))
        require(not (np.isinf(self.marks) | is_no_level).any(), "profile")

    def typical_rows(self, schema: Schema, count: int, seed: int) -> Table:
        """Made-up rows in which each dense feature, by itself, is spread as in training. The others are empty."""
        ranks, telling = (np.arange(count)[:, None] + 0.5) / count, np.maximum(self.counts / self.rows, 1e-9)
        places = np.rint(ranks / telling * (_MARKS - 1)).clip(1, _MARKS - 2).astype(np.int64)
        dense = np.where(ranks < telling, np.take_along_axis(self.marks, places, axis=0), 0.0)
        dense[ranks > 1 - self.missing] = np.nan
        sparse = scipy.sparse.csr_array((count, len(schema.sparse_columns))) if len(schema.sparse_columns) else None
        return Table(schema, np.random.default_rng(seed).permuted(dense, axis=0), sparse)

    @functools.cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        least, greatest = self.marks[0], self.marks[-1]
        reach = np.where((greatest > least) & (self.counts >= 30), _FAR * (greatest - least), np.inf)
        return least - reach, greatest + reach

    def _is_far(self, values: np.ndarray) -> np.ndarray:
        """However few the rows, a value far beyond all of training's is worth a word."""
        return (values < self._bounds[0]) | (values > self._bounds[1])

    def compare(self, table: Table) -> list[Finding]:
        if len(table) < _FEWEST_ROWS and not len(self.leaks) and not self._is_far(table.dense).any():
            return []
        table, schema = _some(table), table.schema
        values, missing = _telling(table), np.isnan(table.dense).mean(axis=0)
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        with np.errstate(divide="ignore"):
            allowed = _LEAST_GAP + _CHANCE * np.sqrt(1 / counts + 1 / self.counts)
        has_shifted = np.abs(_shares_below(values, self.marks) - self.shares).max(axis=(0, 1)) > allowed
        has_shifted |= 2 * np.count_nonzero(self._is_far(values), axis=0) > counts
        has_shifted &= schema.kinds[schema.dense_columns] != Kind.DATE
        emptying = _LEAST_GAP + _CHANCE * np.sqrt(1 / len(table) + 1 / self.rows)
        has_emptied = missing - self.missing > emptying

        changes = {
            column: _emptied(now, then)
            for column, now in _missing_texts(table).items()
            if now - (then := self.missing_texts.get(column, 1.0)) > emptying
        }
        for feature in np.flatnonzero(has_shifted | has_emptied).tolist():
            if has_emptied[feature]:
                change = _emptied(missing[feature], self.missing[feature])
            elif schema.level_counts[feature]:
                change = "has a very different mix of categories than in training"
            else:
                now, then = np.nanmedian(values[:, feature]), self.marks[_MARKS // 2, feature]
                change = (
                    f"is typically {now:,.6g} here, against {then:,.6g} in training, as if in another unit or shifted"
                )
            changes[int(schema.dense_columns[feature])] = change
        found = {column: ("drift", f"{change}. The predictions may be wrong.") for column, change in changes.items()}
        for column in self.leaks.tolist():
            if self._arrives_empty(table, column):
                found[column] = "leak", (
                    "is empty here, and training named it as a likely leak. The model leans on it, so these "
                    "predictions will be far worse than its score says: train again without it."
                )  # fmt: skip
        return [
            Finding(kind=kind, columns=[schema.name(column)], message=f"{schema.name(column)!r} {words}")
            for column, (kind, words) in found.items()
        ]

    def _arrives_empty(self, table: Table, column: int) -> bool:
        """Missing throughout; or, in enough rows to tell, all zero or all one level."""
        if column in table.schema.vocabularies:
            return not is_filled_text(table, column).any()
        values = table.dense[:, np.searchsorted(table.schema.dense_columns, column)]
        values = values[~np.isnan(values)]
        return not len(values) or (len(table) >= 20 and bool(np.ptp(values) == 0))


def findings_for(model: Any, table: Table) -> list[Finding]:
    """Only a model that a search made knows what its training rows were like."""
    return model.profile_.compare(table) if hasattr(model, "profile_") else []
