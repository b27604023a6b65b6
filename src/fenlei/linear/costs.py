"""Rough processor cycles, from which the solver picks its method. They depend on the data's shape alone."""

import dataclasses

from fenlei.linear.sums import Totals

_CALL = 60_000  # Python's part in any step


def pass_cycles(rows: int, dense_width: int, entries: int, outputs: int) -> float:
    return rows * (10 + 6 * outputs + dense_width * (0.4 + outputs / 6)) + entries * (2 + outputs)


@dataclasses.dataclass
class Costs:
    totals: Totals
    dense_width: int
    width: int
    outputs: int

    @property
    def one_pass(self) -> float:
        vectors = 6 * self.width * self.outputs
        return _CALL + vectors + pass_cycles(self.totals.rows, self.dense_width, self.totals.entries, self.outputs)

    def gram(self, dense_count: int, sparse_count: int) -> float:
        """Of so many chosen columns. The sparse ones that matter are assumed to be the fuller ones."""
        share = (sparse_count / max(self.width - self.dense_width, 1)) ** 0.5
        by_row = 10 + (dense_count + 8) ** 2 / 20
        sparse = self.totals.entries * share * (4 + dense_count / 4) + self.totals.entry_pairs * share * share
        return self.totals.rows * by_row + sparse + 3 * (dense_count + sparse_count) ** 2

    def hessian(self, dense_count: int, sparse_count: int) -> float:
        return 2 * _CALL + self.outputs * (self.outputs + 1) / 2 * self.gram(dense_count, sparse_count)

    @staticmethod
    def factoring(size: int) -> float:
        return size**3 / 40 + 6 * size**2
