"""The one problem that every formulation here is a case of.

    maximise  tᵀβ − ε Σ|βᵢ| − ½ βᵀKβ   subject to  lower ≤ β ≤ upper  and  Σβᵢ = 0

The model is f(x) = Σ βᵢ K(xᵢ, x) + b. A classifier has t = ±1, ε = 0, and β between 0 and t · C. A regressor has its
targets for t, and β between −C and C.
"""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning


@dataclasses.dataclass(eq=False)
class Problem:
    rows: np.ndarray  # int64 positions in the sample; the other arrays follow these
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0

    @classmethod
    def of_sides(cls, rows: np.ndarray, is_positive: np.ndarray, costs: np.ndarray) -> Problem:
        targets = np.where(is_positive, 1.0, -1.0)
        return cls(rows, targets, np.where(is_positive, 0.0, -costs), np.where(is_positive, costs, 0.0))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def costs(self) -> np.ndarray:
        return np.maximum(self.upper, -self.lower)

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray, float]:
        return self.lower, self.upper, self.epsilon

    def take(self, kept: np.ndarray) -> Problem:
        return Problem(self.rows[kept], self.targets[kept], self.lower[kept], self.upper[kept], self.epsilon)


@dataclasses.dataclass(eq=False)
class Solution:
    """f(x) = Σ coefficients[i] · φ(x)[terms[i]] + intercept, where a term is a row's kernel or else a column."""

    terms: np.ndarray
    coefficients: np.ndarray
    intercept: float
    objective: float
    iterations: int
    converged: bool


def warn_unless_converged(solutions: Sequence[Solution], name: str) -> None:
    if not all(solution.converged for solution in solutions):
        message = f"{name} stopped short of tol: raise max_iter or tol, or lower C"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
