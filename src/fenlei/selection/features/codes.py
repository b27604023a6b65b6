"""Whole numbers that are codes, such as postcodes: rows of one value go together, and rows of the next do not."""

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.records import require, require_array
from fenlei.selection.features.screen import Proposal, Screen
from fenlei.selection.features.step import Derived, Step, number_features
from fenlei.table.typed import Table

_MOST_COLUMNS, _MOST_CHOSEN = 32, 16
_FEWEST_VALUES = 40  # trees can set fewer apart by themselves
_FEWEST_ROWS_OF_A_VALUE = 2.5  # on average
_RANGES = 16


class NumberCodes(Step):
    """Each such column once more, as a category. The number stays, in case its order matters too."""

    values: dict[int, np.ndarray]  # by dense feature: float64, sorted

    @classmethod
    def learn(cls, sample: Sample, screen: Screen, context: FitContext) -> Derived:
        table, cells = sample.table, {}
        for feature in screen.features[np.isin(screen.features, number_features(table.schema))][:_MOST_COLUMNS]:
            if (table.dense[screen.rows[:100], feature] % 1 > 0).any():
                continue
            distinct, positions = np.unique(table.dense[screen.rows, feature], return_inverse=True)
            if _FEWEST_VALUES < len(distinct) <= len(positions) / _FEWEST_ROWS_OF_A_VALUE:
                # Ranges of values compete with the values, and take what a smooth effect explains.
                cells[int(feature), 0], cells[int(feature), 1] = positions * _RANGES // len(distinct), positions

        def cells_of(proposal: Proposal) -> np.ndarray:
            return cells[proposal[0], proposal[1]].astype(np.int32)

        chosen = screen.choose(list(cells), cells_of, (len(screen.rows),) * 2, _MOST_CHOSEN, context)
        columns = {feature: table.dense[:, feature].astype(np.float64) for feature, by_value in chosen if by_value}
        step = cls(table.schema, np.arange(0), {at: np.unique(own[~np.isnan(own)]) for at, own in columns.items()})
        return (step, step.apply(table, context.threads)) if columns else None

    @property
    def level_counts(self) -> list[int]:
        return [*map(len, self.values.values())]

    def _columns(self, table: Table, threads: int) -> np.ndarray:
        columns = np.empty((len(table), len(self.values)))
        for column, (feature, values) in zip(columns.T, self.values.items(), strict=True):
            cells = table.dense[:, feature]
            positions = values[:-1].searchsorted(cells)
            column[:] = np.where(values[positions] == cells, positions, np.nan)
        return columns

    def _validate(self) -> None:
        for feature, values in self.values.items():
            require_array(values, np.float64, (None,), "codes")
            require(type(feature) is int and 0 <= feature < len(self.schema.dense_columns) and len(values), "codes")
