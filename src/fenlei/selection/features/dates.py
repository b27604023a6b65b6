"""The parts of a date: what repeats each day, week, month and year."""

import numpy as np

from fenlei.base.sample import Sample
from fenlei.records import require_array, require_indices
from fenlei.selection.features.step import Derived, Step
from fenlei.table.cells import Kind
from fenlei.table.typed import Table

_LEVEL_COUNTS = np.array([24, 7, 12, 0, 0, 0])  # of the rows of `_parts`


def _parts(seconds: np.ndarray) -> np.ndarray:
    """[hour, weekday, month, second of the day, day of the month, day of the year][rows, dates]."""
    days, second = np.divmod(np.nan_to_num(seconds).clip(-1e15, 1e15).astype(np.int64), 86_400)
    months, years = (days.astype("M8[D]").astype(unit) for unit in ("M8[M]", "M8[Y]"))
    since = [days - start.astype("M8[D]").astype(np.int64) for start in (months, years)]
    parts = np.array([second // 3600, (days + 3) % 7, months.astype(np.int64) % 12, second, *since], np.float64)
    parts[:, np.isnan(seconds)] = np.nan
    return parts


class DateParts(Step):
    features: np.ndarray  # int64: the dates
    varies: np.ndarray  # bool[parts, dates]

    @classmethod
    def learn(cls, sample: Sample) -> Derived:
        table = sample.table
        features = np.flatnonzero(table.schema.kinds[table.schema.dense_columns] == Kind.DATE)
        parts = _parts(table.dense[:, features])
        varies = np.fmax.reduce(parts, axis=1) > np.fmin.reduce(parts, axis=1)
        step = cls(table.schema, np.arange(0), features, varies)
        return (step, step.widened(table, parts.mT[varies].T)) if varies.any() else None

    @property
    def level_counts(self) -> list[int]:
        return _LEVEL_COUNTS[np.nonzero(self.varies)[0]].tolist()

    def _columns(self, table: Table, threads: int) -> np.ndarray:
        return _parts(table.dense[:, self.features]).mT[self.varies].T

    def _validate(self) -> None:
        require_array(self.features, np.int64, (None,), "date parts")
        require_indices(self.features, len(self.schema.dense_columns), "date parts")
        require_array(self.varies, np.bool_, (len(_LEVEL_COUNTS), len(self.features)), "date parts")
