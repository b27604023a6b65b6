"""The penalty path: fits from a strong penalty to a weak one, each started from the last, scored on held-out rows."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.linear.fitting import Problem
from fenlei.linear.shard import Shard
from fenlei.linear.solver import minimise
from fenlei.records import Record, require, require_array

_MOST_COLUMNS_KEPT = 500
_PATIENCE = 5  # strengths past the best one, after which a grid of our own choosing is cut short


class PenaltyPath(Record):
    """`coefficients` are in the user's units and `effects` per standard deviation, where columns are standardised.

    Of a wide table it keeps the columns with the largest effects.
    """

    alphas: np.ndarray  # from the strongest
    losses: np.ndarray  # [alphas, folds]: half the held-out deviance, per unit of weight
    best: int  # the position of the chosen strength
    names: list[str]
    coefficients: np.ndarray  # [alphas, rows of coef_, names]
    scales: np.ndarray  # [names]

    @property
    def effects(self) -> np.ndarray:
        return self.coefficients * self.scales

    def validate(self) -> None:
        require_array(self.alphas, np.float64, (None,), "penalty path")
        require(isinstance(self.names, list) and self.best in range(len(self.alphas)), "penalty path")
        require_array(self.losses, np.float64, (len(self.alphas), None), "penalty path")
        require_array(self.coefficients, np.float64, (len(self.alphas), None, len(self.names)), "penalty path")
        require_array(self.scales, np.float64, (len(self.names),), "penalty path")


def strengths(given: Any, problems: list[Problem], shard: Shard) -> np.ndarray:
    """Those given, or so many on a logarithmic scale, from one that leaves no coefficient, or nearly none."""
    if not isinstance(given, int | np.integer):
        alphas = np.unique(np.asarray(given, np.float64))[::-1].copy()
        if not len(alphas) or not (np.isfinite(alphas) & (alphas > 0)).all():
            raise ValueError("alphas must be a count, or a list of numbers above zero")
        return alphas
    if given < 2:
        raise ValueError("alphas must be at least 2 if it is a count")
    tops, l1_ratio = [], problems[0].l1_ratio
    for problem in problems:
        sums = shard.under(problem.family)
        null = problem.null_model(sums)
        pulls = sums.gradient(null)[1] / l1_ratio if l1_ratio else 10 * sums.diagonal(null)
        tops.append(np.abs(pulls[1:]).max(initial=0) / (sums.totals().weight if problem.is_per_weight else 1))
    return (max(tops) or 1.0) * np.geomspace(1 + 1e-9, 1e-4 * l1_ratio if l1_ratio else 1e-8, given)


class _Walker:
    """Follows the path on one set of rows."""

    def __init__(self, problems: list[Problem], shard: Shard, held: Shard | None) -> None:
        self.problems, self.held = problems, held
        self.sums = [shard.under(problem.family) for problem in problems]
        self.points = [problem.null_model(sums) for problem, sums in zip(problems, self.sums, strict=True)]

    def advance(self, alpha: float) -> float:
        loss = 0.0
        for index, problem in enumerate(self.problems):
            objective = dataclasses.replace(problem, alpha=alpha).objective(self.sums[index])
            self.points[index] = minimise(objective, objective.point(self.points[index]), problem.settings).point.at
            if self.held is not None:
                loss += self.held.under(problem.family).gradient(self.points[index])[0] / self.held.sample.weights.sum()
        return loss


def follow_path(
    problems: list[Problem], shard: Shard, alphas: np.ndarray, cv: Any, may_stop: bool, context: FitContext
) -> tuple[PenaltyPath, list[np.ndarray]]:
    """The path, and each problem's coefficients at the strength of the least held-out loss."""
    splits = context.plan.asked(cv, shard.sample, context.seed)
    alone = dataclasses.replace(shard, context=dataclasses.replace(context, threads=1, progress=None))
    part = alone if len(splits) + 1 >= context.threads else shard
    walkers = [_Walker(problems, part, None), *(_Walker(problems, *map(part.take, split)) for split in splits)]
    shares = np.array([shard.sample.weights[held].sum() for _, held in splits])
    quiet = dataclasses.replace(context, progress=None, threads=context.threads if part is alone else 1)
    losses, points, best = [], [], 0
    for index, alpha in enumerate(alphas.tolist()):
        losses.append(quiet.map(lambda walker, _, alpha=alpha: walker.advance(alpha), walkers)[1:])  # type: ignore[misc]
        points.append(list(walkers[0].points))
        best = int(np.argmin(np.nan_to_num(np.array(losses), nan=np.inf) @ shares))
        context.checkpoint((index + 1) / len(alphas))
        if may_stop and index >= max(best + _PATIENCE, len(alphas) // 2):
            break
    recipe = problems[0].recipe
    effects = np.array([np.hstack(point)[1:].T for point in points])
    kept = np.sort(np.argsort(-np.abs(effects[best]).max(axis=0), kind="stable")[:_MOST_COLUMNS_KEPT])
    scales, names = (
        np.pad(recipe.scales, (0, recipe.width - len(recipe.scales)), constant_values=1),
        recipe.column_names(),
    )
    coefficients = effects[:, :, kept] / scales[kept]
    path = PenaltyPath(
        alphas[: len(losses)], np.array(losses), best, [names[k] for k in kept], coefficients, scales[kept]
    )
    return path, points[best]
