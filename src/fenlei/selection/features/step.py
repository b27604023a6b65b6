"""One step of deriving features: it adds columns at the end of a table, and may retire those that they replace."""

import dataclasses
import functools

import numpy as np

from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.categories import Categories
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table


class Step(Record):
    """A kind of step writes `level_counts`, `_columns` and `_validate`."""

    schema: Schema  # of the table that it reads
    retired: np.ndarray  # int64: columns

    @property
    def level_counts(self) -> list[int]:
        """For each added column: how many levels it has, or 0 for a number."""
        raise NotImplementedError

    def _columns(self, table: Table, threads: int) -> np.ndarray:
        raise NotImplementedError

    def _validate(self) -> None:
        raise NotImplementedError

    @functools.cached_property
    def _kept(self) -> Schema:
        return self.schema.keeping(np.setdiff1d(np.arange(self.schema.width), self.retired))

    @functools.cached_property
    def wider_schema(self) -> Schema:
        counts, kept = self.level_counts, self._kept
        kinds = np.array([Kind.CATEGORY if count else Kind.NUMBER for count in counts], np.int8)
        levels = {kept.width + at: Categories([*map(str, range(count))]) for at, count in enumerate(counts) if count}
        return dataclasses.replace(
            kept, names=None, kinds=np.concatenate([kept.kinds, kinds]), categories=kept.categories | levels
        )

    def widened(self, table: Table, columns: np.ndarray) -> Table:
        table = table.narrowed(self._kept) if len(self.retired) else table
        return Table(self.wider_schema, np.concatenate([table.dense, columns], axis=1), table.sparse)

    def apply(self, table: Table, threads: int) -> Table:
        return self.widened(table, self._columns(table, threads))

    def validate(self) -> None:
        require(isinstance(self.schema, Schema) and not self.schema.is_sparse, "derived features")
        require_array(self.retired, np.int64, (None,), "derived features")
        require_indices(self.retired, self.schema.width, "derived features")
        self._validate()


type Derived = tuple[Step, Table] | None  # a step and its training table; None where it found nothing to add


def number_features(schema: Schema) -> np.ndarray:
    """The dense features that are numbers or dates."""
    return np.flatnonzero(np.isin(schema.kinds[schema.dense_columns], (Kind.NUMBER, Kind.DATE)))
