"""All that the solver knows of the data: sums over rows. Adding them up over shards gives the same model."""

from typing import NamedTuple, Protocol

import numpy as np

from fenlei.linear.families import Family


class Totals(NamedTuple):
    rows: int
    observations: float  # rows, each counted as often as a whole-number weight repeats it
    weight: float
    targets: np.ndarray  # [outputs]: Σ w y, less the offsets if the link is the identity
    exposure: float  # Σ w exp(offset) for counts, and otherwise the weight
    entries: int  # in the sparse columns
    entry_pairs: float  # Σ (a row's entries)²


class Sums(Protocol):
    """`at` is float64 [1 + columns of the matrix view, outputs], the intercept first.

    The loss is half the deviance. `columns` are sorted positions in `at`, and start with 0. The caller may overwrite
    the arrays that it gets, and never changes an `at` that it has passed.
    """

    def totals(self) -> Totals: ...

    def gradient(self, at: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and its gradient."""

    def hessian(self, at: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[columns, outputs, columns, outputs]."""

    def blocks(self, at: np.ndarray, columns: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """[floors, columns, columns]: each output's own Hessian, over the rows whose curvature reaches its floor."""

    def diagonal(self, at: np.ndarray) -> np.ndarray:
        """The Hessian's diagonal."""


class FamilySums(Sums, Protocol):
    def saturated_log_likelihood(self) -> float:
        """Of counts: the log likelihood plus the loss."""

    def dispersion_slopes(self, at: np.ndarray) -> tuple[float, float, np.ndarray]:
        """Of a negative binomial's negative log likelihood, with t = ln dispersion: ∂/∂t, ∂²/∂t² and ∂²/∂t ∂at."""


class Data(Protocol):
    def under(self, family: Family) -> FamilySums:
        """The sums of one family's loss."""

    def thinned(self, stride: int) -> Data:
        """The rows whose position among all rows is a multiple of `stride`."""
