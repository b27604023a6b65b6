"""Differences and ratios of number columns, which a tree can only approach by a staircase."""

import itertools

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.records import require_array, require_indices
from fenlei.selection.features.evidence import count_below
from fenlei.selection.features.screen import Proposal, Screen
from fenlei.selection.features.step import Derived, Step, number_features
from fenlei.table.typed import Table

_DIFFERENCE, _RATIO = 0, 1
_MOST_ADDED = 8
_MOST_COLUMNS = 32
_MOST_ROWS = 6000
_CELLS = 12
_ROWS_FOR_EDGES = 240


def _combined(operation: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A ratio r comes as r / (1 + |r|), which keeps its order and is never huge."""
    if operation == _DIFFERENCE:
        return first / 2 - second / 2
    with np.errstate(all="ignore"):
        return np.where(second < 0, -first, first) / (np.abs(first) + np.abs(second))


class Arithmetic(Step):
    formulas: np.ndarray  # int64[added, 3]: the operation and two dense features

    @classmethod
    def learn(cls, sample: Sample, screen: Screen, context: FitContext) -> Derived:
        table = sample.table
        features = screen.features[np.isin(screen.features, number_features(table.schema))][:_MOST_COLUMNS]
        by_feature = np.ascontiguousarray(table.dense[np.ix_(screen.rows[:_MOST_ROWS], features)].T, np.float64)
        varied = [at for at, values in enumerate(by_feature) if len(np.unique(values[:_ROWS_FOR_EDGES])) > 4]
        cells = np.empty(by_feature.shape[1], np.int32)
        places = np.arange(1, _CELLS) * min(len(cells), _ROWS_FOR_EDGES) // _CELLS

        def cells_of(formula: Proposal) -> np.ndarray:
            values = _combined(formula[0], by_feature[formula[1]], by_feature[formula[2]])
            count_below(values, np.sort(values[:_ROWS_FOR_EDGES])[places], cells)
            return cells

        pairs = itertools.combinations(varied, 2)
        proposals = [(operation, *pair) for pair in pairs for operation in (_DIFFERENCE, _RATIO)]
        if not (chosen := screen.choose(proposals, cells_of, (len(cells), _CELLS), _MOST_ADDED, context)):
            return None
        formulas = np.array([(operation, *features[pair]) for operation, *pair in chosen], np.int64)
        step = cls(table.schema, np.arange(0), formulas)
        return step, step.apply(table, context.threads)

    @property
    def level_counts(self) -> list[int]:
        return [0] * len(self.formulas)

    def _columns(self, table: Table, threads: int) -> np.ndarray:
        dense = table.dense
        return np.column_stack([_combined(kind, dense[:, a], dense[:, b]) for kind, a, b in self.formulas.tolist()])

    def _validate(self) -> None:
        require_array(self.formulas, np.int64, (None, 3), "formulas")
        require_indices(self.formulas[:, 1:], len(self.schema.dense_columns), "formulas")
