"""What the linear estimators share."""

import dataclasses
import warnings
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fenlei.base.context import FitContext
from fenlei.base.estimator import Estimator
from fenlei.base.parameters import Between, Count, NonNegative, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.base.sharded import map_shards, sharded_table
from fenlei.compute.threads import serial_blas
from fenlei.linear.families import Family
from fenlei.linear.fitting import Fit, Problem
from fenlei.linear.inference import Inference
from fenlei.linear.path import PenaltyPath, follow_path, strengths
from fenlei.linear.row_space import row_space_optima
from fenlei.linear.shard import Design, Shard
from fenlei.linear.sharded import ShardedData
from fenlei.linear.solver import Method, Settings
from fenlei.linear.sums import Data
from fenlei.records import require
from fenlei.table.hyperplanes import Hyperplanes
from fenlei.table.matrix import ColumnSums, MatrixRecipe
from fenlei.table.schema import Schema


class LinearModel(Estimator):
    """A subclass says which problems there are, in `_families`. Each gives rows of `coef_`."""

    alpha: NonNegative | Literal["cv"] = 0.0
    l1_ratio: Annotated[float, Between(0, 1, "[]")] = 0.0
    alphas: Any = 25
    cv: Any = 5
    fit_intercept: bool = True
    standardize: bool = True
    solver: Method = "auto"
    tol: Positive = 1e-4
    max_iter: Count | None = None
    warm_start: bool = False

    hyperplanes_: Hyperplanes = fitted()
    inference_: list[Inference] = fitted()  # one for each problem; none after partial_fit
    alpha_: float = fitted()
    path_: PenaltyPath | None = fitted()
    n_iter_: int = fitted()

    fits_shards: ClassVar[bool] = True
    _alpha_is_per_weight: ClassVar[bool] = True

    def _families(self) -> list[Family]:
        raise NotImplementedError

    def _estimates_dispersion(self) -> bool:
        return False

    def _problems(self, recipe: MatrixRecipe, alpha: float) -> list[Problem]:
        options = self._estimates_dispersion(), bool(self.fit_intercept), float(alpha), float(self.l1_ratio)
        settings = Settings(self.solver, float(self.tol), self.max_iter)
        return [Problem(recipe, family, *options, self._alpha_is_per_weight, settings) for family in self._families()]

    def _recipe(self, schema: Schema, sums: ColumnSums) -> MatrixRecipe:
        """A row has one level of a category, so levels are quicker as sparse columns."""
        recipe = MatrixRecipe.of(schema, sums, standardize=bool(self.standardize), center=True, most_dense_levels=0)
        if self.fit_intercept:
            return recipe
        return dataclasses.replace(recipe, centers=np.zeros_like(recipe.centers))  # centring would bring one back

    def _design(self, sample: Sample, threads: int) -> Design:
        def build() -> Design:
            recipe = self._recipe(sample.table.schema, ColumnSums.of(sample.table, sample.repeats, threads))
            return Design(recipe, sample.table, threads)

        return sample.view(("linear", self.standardize, self.fit_intercept), build)

    def _offsets(self, sample: Sample) -> np.ndarray | None:
        return None

    def _fit(self, sample: Sample, context: FitContext) -> None:
        if sharded_table(sample):
            self._fit_shards(sample, context)
            return
        shard = Shard(self._design(sample, context.threads), sample, self._offsets(sample), context)
        recipe = shard.design.recipe
        if not isinstance(self.alpha, str):
            with serial_blas:
                optima = row_space_optima(self._problems(recipe, self.alpha), shard)
            self._fit_sums(recipe, shard, self.alpha, optima or self._warm_starts(recipe), bool(optima))
            return
        with serial_blas:
            problems = self._problems(recipe, 0)
            alphas = strengths(self.alphas, problems, shard)
            if self._estimates_dispersion():  # held-out losses compare only under one dispersion
                family = dataclasses.replace(problems[0], alpha=float(alphas[len(alphas) // 3])).fit(shard).family
                problems = [dataclasses.replace(problems[0], family=family)]
            path, starts = follow_path(problems, shard, alphas, self.cv, np.ndim(self.alphas) == 0, context)
        self._fit_sums(recipe, shard, path.alphas[path.best], starts)
        self.path_ = path

    def _fit_shards(self, sample: Sample, context: FitContext) -> None:
        if isinstance(self.alpha, str):
            raise ValueError("alpha='cv' needs its table in memory: choose alpha on a sample, and give it as a number")
        first, *others = map_shards(sample, context, lambda shard: ColumnSums.of(shard.table, shard.repeats))
        recipe = self._recipe(sample.table.schema, sum(others, first))
        data: Any = ShardedData.of(recipe, sample, self._offsets(sample), context)
        self._fit_sums(recipe, data, self.alpha, self._warm_starts(recipe))

    def _fit_sums(
        self,
        recipe: MatrixRecipe,
        data: Data,
        alpha: float,
        starts: list[np.ndarray] | None = None,
        are_optima: bool = False,
    ) -> None:
        problems = self._problems(recipe, alpha)
        with serial_blas:
            fits = [
                problem.fit(data, starts[index] if starts else None, are_optima)
                for index, problem in enumerate(problems)
            ]
            self._keep(recipe, alpha, [fit.solution.point.at for fit in fits])
            self._keep_fits(fits)
        self.inference_, self.n_iter_ = [fit.inference for fit in fits], max(fit.solution.steps for fit in fits)
        name = type(self).__name__
        if not all(inference.converged for inference in self.inference_):
            warnings.warn(f"{name} did not converge: raise max_iter or alpha", ConvergenceWarning, stacklevel=2)
        if features := sorted({feature for inference in self.inference_ for feature in inference.separating}):
            listed = ", ".join(repr(recipe.schema.feature_name(feature)) for feature in features[:10])
            message = f"{name} has no finite optimum, as some rows are predicted perfectly by {listed}: set alpha"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _keep(self, recipe: MatrixRecipe, alpha: float, points: list[np.ndarray]) -> None:
        intercepts = np.concatenate([at[0] - at[0].mean() if at.shape[1] > 1 else at[0] for at in points])
        weights = np.ascontiguousarray(np.concatenate([at[1:].T for at in points]))
        self.schema_, self.hyperplanes_ = recipe.schema, Hyperplanes(recipe, weights, intercepts)
        self.alpha_, self.path_ = float(alpha), None

    def _keep_fits(self, fits: list[Fit]) -> None:
        """Whatever else a subclass wants of them."""

    def _warm_starts(self, recipe: MatrixRecipe) -> list[np.ndarray] | None:
        if not (self.warm_start and "hyperplanes_" in vars(self)):
            return None
        (weights, intercepts), families = self.hyperplanes_.in_user_units(), self._families()
        if weights.shape != (sum(family.outputs for family in families), recipe.width):
            return None
        intercepts = intercepts + weights[:, : len(recipe.scales)] @ recipe.centers
        weights[:, : len(recipe.scales)] *= recipe.scales
        return [np.ascontiguousarray(part) for part in np.hsplit(np.vstack([intercepts, weights.T]), len(families))]

    @property
    def coef_names_(self) -> list[str]:
        """What each coefficient multiplies: the numbers, the marks of missing cells, the levels, then any text."""
        return self.hyperplanes_.recipe.column_names()

    def _require_planes(self, count: int) -> None:
        planes = self.hyperplanes_
        require(isinstance(planes, Hyperplanes) and len(planes.weights) == count, "coefficients")
        require(planes.recipe.schema is self.schema_ and planes.recipe.most_dense_levels == 0, "schema")
        require(self.path_ is None or isinstance(self.path_, PenaltyPath), "penalty path")
        require(isinstance(self.inference_, list) and isinstance(self.alpha_, float), "inference")
        for inference in self.inference_:
            require(isinstance(inference, Inference), "inference")
            inference.require_within(planes.recipe, count // len(self.inference_))
