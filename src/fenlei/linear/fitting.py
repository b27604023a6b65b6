"""One problem from start to end: a family and a penalty, fitted to sums over rows."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from fenlei.linear.collinear import find_collinear, reference_levels
from fenlei.linear.direct import cholesky
from fenlei.linear.dispersion import best_dispersion
from fenlei.linear.families import Family
from fenlei.linear.inference import Inference, diverging, separating_features, standard_errors
from fenlei.linear.losses import EXPECTED_NEGATIVE_BINOMIAL, GAUSSIAN, NEGATIVE_BINOMIAL, POISSON
from fenlei.linear.objective import Objective, Point, require_finite
from fenlei.linear.solver import LARGEST_HESSIAN, Settings, Solution, minimise
from fenlei.linear.sums import Data, Sums
from fenlei.table.matrix import MatrixRecipe

_WIDEST_CHECKED = 256  # columns of a penalised fit that are checked for collinearity
_MOST_ROUNDS = 50
_STRIDE = 17  # a prime, which few tables repeat by
_FEWEST_THINNED_ROWS = 5000
_THINNED_ROWS_PER_COLUMN = 200


class Fit(NamedTuple):
    family: Family
    objective: Objective
    solution: Solution
    inference: Inference


class _HeadStart(NamedTuple):
    point: Point
    hessian: np.ndarray
    may_be_collinear: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    recipe: MatrixRecipe
    family: Family
    estimates_dispersion: bool  # and then the family is Poisson, from which the estimate starts
    has_intercept: bool
    alpha: float
    l1_ratio: float
    is_per_weight: bool  # whether `alpha` weighs against the mean loss, and not the sum
    settings: Settings

    def objective(self, sums: Sums) -> Objective:
        strength = self.alpha * (sums.totals().weight if self.is_per_weight else 1)
        free = np.ones(self.recipe.width + 1, bool)
        free[0] = self.has_intercept
        l1, l2 = strength * self.l1_ratio, strength * (1 - self.l1_ratio)
        return Objective(sums, l1, l2, free, self.recipe.dense_width, self.family.outputs, self.family.kind == GAUSSIAN)

    def null_model(self, sums: Sums) -> np.ndarray:
        at = np.zeros((self.recipe.width + 1, self.family.outputs))
        if self.has_intercept:
            totals = sums.totals()
            at[0] = self.family.intercepts(totals.targets, totals.exposure)
        return at

    def fit(self, data: Data, start: np.ndarray | None = None, is_optimum: bool = False) -> Fit:
        """`is_optimum` says that `start` is the best in a subspace that should hold the optimum of a ridge problem."""
        sums, family = data.under(self.family), self.family
        objective = self.objective(sums)
        null = objective.point(self.null_model(sums))
        head = self._head_start(data, objective) if start is None else None
        gram, collinear = None, {}
        is_checked = len(null.at) <= _WIDEST_CHECKED or (not self.alpha and null.at.size <= LARGEST_HESSIAN)
        if is_checked and (head is None or head.may_be_collinear):
            gram = np.ascontiguousarray(sums.blocks(null.at, np.arange(len(null.at)), np.zeros(1))[0])
            require_finite(gram)
            candidates = objective.free.copy()
            if len(self.recipe.large_categories):
                candidates[reference_levels(self.recipe, self.has_intercept)] = False
            collinear = find_collinear(gram, candidates)
            if not self.alpha:
                candidates[list(collinear)] = False
                objective = dataclasses.replace(objective, free=candidates)
                null.gradient[~candidates] = 0
        if head is not None:
            solution = minimise(objective, head.point, self.settings, head.hessian)
        elif start is None:
            solution = minimise(objective, null, self.settings, gram)
        else:
            point = objective.point(self._fitting(start, objective))
            pull = point.gradient[1:]  # the penalty's curvature alone limits what is left to gain
            if is_optimum and np.vdot(pull, pull) / objective.l2 <= self.settings.tolerance / 20 * point.value:
                solution = Solution(point, np.zeros_like(point.at), 1, True, None)
            else:
                solution = minimise(objective, point, self.settings)
        if self.estimates_dispersion:
            family, objective, solution = self._with_dispersion(data, objective, solution)
        totals, loss = objective.sums.totals(), max(solution.point.loss, 0.0)
        if family.kind == NEGATIVE_BINOMIAL:
            null = self._null_point(objective, null.at)
        if family.kind == GAUSSIAN:
            variance = 2 * loss / totals.weight
            log_likelihood = -totals.observations / 2 * (math.log(2 * math.pi * variance) + 1) if loss else math.inf
        else:
            log_likelihood = (data.under(family).saturated_log_likelihood() if family.is_for_counts else 0) - loss
        count = self._parameter_count(objective, solution)
        statistics = 2 * loss, 2 * null.loss, log_likelihood, count, totals.observations, solution.converged
        fit = Fit(family, objective, solution, Inference(*statistics, collinear, [], None, math.nan))
        if not self.alpha and gram is not None and null.at.size <= LARGEST_HESSIAN and solution.converged:
            self._infer(data, fit, gram)
        return fit

    def _head_start(self, data: Data, objective: Objective) -> _HeadStart | None:
        """On a tall table, a fit to some of the rows leaves only a few steps to be made on all of them."""
        width, rows = len(objective.free), objective.sums.totals().rows // _STRIDE
        is_tall = width <= _WIDEST_CHECKED and rows >= max(_FEWEST_THINNED_ROWS, _THINNED_ROWS_PER_COLUMN * width)
        if not (is_tall and objective.l2 and not objective.l1 and objective.outputs == 1):
            return None
        rough = dataclasses.replace(self, estimates_dispersion=False).fit(data.thinned(_STRIDE))
        at = rough.solution.point.at
        hessian = _STRIDE * rough.objective.sums.hessian(at, np.arange(width)).reshape(width, width)
        point = objective.point(at)
        if not math.isfinite(point.value):
            return None
        factor = cholesky(hessian + objective.l2 * np.diag(np.arange(width) > 0))
        left_to_gain = np.vdot(point.gradient, lapack.dpotrs(factor, point.gradient, lower=True)[0])
        is_typical = left_to_gain < point.value / 50  # not so if those rows miss a rare class or column
        return _HeadStart(point, hessian, bool(rough.inference.collinear)) if is_typical else None

    def _fitting(self, start: np.ndarray, objective: Objective) -> np.ndarray:
        """A start that keeps to what the objective fixes."""
        start = start * objective.free[:, None]
        return start - start.mean(axis=1, keepdims=True) if self.family.outputs > 1 and not objective.l1 else start

    def _parameter_count(self, objective: Objective, solution: Solution) -> int:
        outputs = self.family.outputs
        count = int(objective.free.sum()) * max(outputs - 1, 1)
        return (
            min(count, int(np.count_nonzero(solution.point.at))) if objective.l1 else count
        ) + self.estimates_dispersion

    def _null_point(self, objective: Objective, start: np.ndarray) -> Point:
        """Here the intercept has no closed form."""
        point = objective.point(start)
        for _ in range(_MOST_ROUNDS if self.has_intercept else 0):
            step = point.gradient[0, 0] / objective.sums.diagonal(point.at)[0, 0]
            if abs(step) < 1e-7:
                break
            at = point.at.copy()
            at[0] -= np.clip(step, -1, 1)
            point = objective.point(at)
        return point

    def _with_dispersion(
        self, data: Data, objective: Objective, solution: Solution
    ) -> tuple[Family, Objective, Solution]:
        family, steps = self.family, solution.steps
        for _ in range(_MOST_ROUNDS):
            dispersion = best_dispersion(data, solution.point.at, family.dispersion)
            if not dispersion and not family.dispersion:
                break
            is_settled = abs(dispersion - family.dispersion) <= self.settings.tolerance / 10 * dispersion
            family = Family(NEGATIVE_BINOMIAL if dispersion else POISSON, dispersion=dispersion)
            objective = dataclasses.replace(objective, sums=data.under(family))
            solution = minimise(objective, objective.point(solution.point.at), self.settings)
            steps += solution.steps
            if is_settled:
                break
        else:
            solution = solution._replace(converged=False)
        return family, objective, solution._replace(steps=steps)

    def _infer(self, data: Data, fit: Fit, gram: np.ndarray) -> None:
        family, objective, solution, inference = fit
        exact = dataclasses.replace(self.settings, method="newton-cholesky", most_steps=None)
        if self.settings.method in ("gd", "lbfgs"):  # only Newton's steps show where the optimum is not finite
            solution = minimise(objective, solution.point, exact)
        is_joint = self.estimates_dispersion and family.dispersion > 0
        sums = objective.sums
        if family.dispersion and not is_joint:  # as in any GLM of a known family
            sums = data.under(dataclasses.replace(family, kind=EXPECTED_NEGATIVE_BINOMIAL))
        at = solution.point.at
        if sums is objective.sums and solution.hessian is not None:  # from before a last step that was negligible
            hessian = solution.hessian.reshape(at.shape * 2)
        else:
            hessian = sums.hessian(at, np.arange(len(at)))
        speeds = diverging(solution.last_step, hessian, gram, sums.totals().weight)
        if speeds is not None:
            inference.separating = separating_features(objective, solution, speeds, self.recipe, exact)
        slopes = data.under(family).dispersion_slopes(solution.point.at) if is_joint else None
        errors, log_error = standard_errors(hessian, objective.free, self.recipe, slopes)
        if family.kind == GAUSSIAN:
            spare = inference.observations - inference.parameters
            errors *= math.sqrt(inference.deviance / spare) if spare > 0 else math.nan
        if speeds is not None:
            errors[(speeds > 0) | (solution.point.loss < 1e-4)] = np.nan
            errors[0, errors[0] > 1e3] = np.nan
        inference.errors, inference.dispersion_error = errors, log_error * family.dispersion
