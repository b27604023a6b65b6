"""What a fit says about its own coefficients: standard errors, and the columns that have no finite estimate."""

import bisect
import dataclasses

import numpy as np
lazy from scipy.linalg import lapack

from fenlei.linear.direct import cholesky
from fenlei.linear.objective import Objective
from fenlei.linear.solver import Settings, Solution, minimise
from fenlei.records import Record, require, require_array, require_indices
from fenlei.table.matrix import MatrixRecipe


class Inference(Record):
    """Positions count the intercept as 0. With several outputs, errors are those of the differences from the first."""

    deviance: float
    null_deviance: float
    log_likelihood: float
    parameters: int  # coefficients that were estimated and are not zero, and the dispersion if it was estimated
    observations: float
    converged: bool
    collinear: dict[int, list[int]]
    separating: list[int]  # features of the table
    errors: np.ndarray | None  # [1 + columns, outputs] in the user's units; NaN where there is none
    dispersion_error: float

    def require_within(self, recipe: MatrixRecipe, outputs: int) -> None:
        statistics = self.deviance, self.null_deviance, self.log_likelihood, self.observations, self.dispersion_error
        require(all(isinstance(value, int | float) for value in (*statistics, self.parameters)), "inference")
        require(isinstance(self.collinear, dict) and isinstance(self.separating, list), "inference")
        positions = [0, *self.collinear, *(other for others in self.collinear.values() for other in others)]
        require_indices(np.array(positions), recipe.width + 1, "collinear columns")
        require(
            all(feature in range(len(recipe.schema.feature_columns)) for feature in self.separating),
            "separating columns",
        )
        if self.errors is not None:
            require_array(self.errors, np.float64, (recipe.width + 1, max(outputs - 1, 1)), "standard errors")


def against_first(by_output: np.ndarray) -> np.ndarray:
    return by_output if by_output.shape[1] == 1 else by_output[:, 1:] - by_output[:, :1]


def standard_errors(
    hessian: np.ndarray,
    free: np.ndarray,
    recipe: MatrixRecipe,
    dispersion_slopes: tuple[float, float, np.ndarray] | None,
) -> tuple[np.ndarray, float]:
    """From the inverse Hessian: the coefficients', in the user's units, and that of the dispersion's logarithm."""
    columns = np.flatnonzero(free)
    if hessian.shape[1] > 1:
        hessian = hessian[:, 1:, :, 1:]
    outputs = hessian.shape[1]
    size, errors = len(columns) * outputs, np.full((len(free), outputs), np.nan)
    if not size:
        return errors, np.nan
    information = hessian[columns][:, :, columns].reshape(size, size)
    if dispersion_slopes:
        _, second, cross = dispersion_slopes
        information = np.block([[information, cross[columns]], [cross[columns].T, second]])
    covariance = lapack.dpotrs(cholesky(information), np.eye(len(information)), lower=True)[0]
    errors[columns] = np.sqrt(covariance.diagonal()[:size]).reshape(-1, outputs)
    numbers = slice(1, 1 + len(recipe.scales))
    errors[numbers] /= recipe.scales[:, None]
    if free[0]:
        shift = np.zeros(len(free))
        shift[0], shift[numbers] = 1, -recipe.centers / recipe.scales
        for k in range(outputs):
            errors[0, k] = np.sqrt(shift[columns] @ covariance[k:size:outputs, k:size:outputs] @ shift[columns])
    return errors, float(np.sqrt(covariance[-1, -1])) if dispersion_slopes else np.nan


def diverging(step: np.ndarray, hessian: np.ndarray, gram: np.ndarray, weight: float) -> np.ndarray | None:
    """How fast each coefficient is still moving, or None if the fit has a finite optimum.

    Without one, the last step is still large, yet meets no curvature: it moves only rows that are already certain.
    """
    size, flat = float(np.vdot(step, gram @ step)), step.ravel()
    if size <= 1e-4 * gram[0, 0] / weight or flat @ hessian.reshape(step.size, -1) @ flat > 1e-4 * size:
        return None
    speeds = np.abs(against_first(step)) * np.sqrt(gram.diagonal())[:, None]
    return np.where(speeds > 1e-3 * speeds.max(), speeds, 0)


def separating_features(
    objective: Objective, solution: Solution, speeds: np.ndarray, recipe: MatrixRecipe, settings: Settings
) -> list[int]:
    """The fastest of the diverging features that are enough: once some separate the rows, the rest drift along."""
    by_feature = np.bincount(recipe.features, speeds[1:].max(axis=1))
    suspects = np.argsort(-by_feature, kind="stable")[: np.count_nonzero(by_feature)]

    def are_enough(count: int) -> bool:
        free = objective.free & np.append(True, ~np.isin(recipe.features, suspects[count:]))
        narrower = dataclasses.replace(objective, free=free)
        reached = minimise(narrower, narrower.point(np.zeros_like(solution.point.at)), settings).point.loss
        return reached <= solution.point.loss + 1e-4

    return sorted(suspects[: 1 + bisect.bisect_left(range(1, len(suspects)), True, key=are_enough)].tolist())
