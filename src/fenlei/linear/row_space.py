"""Ridge problems on a table with far more columns than rows, solved in the space of those rows."""

import dataclasses

import numpy as np

from fenlei.compute.row_space import RowSpace, is_very_wide
from fenlei.linear.fitting import Problem
from fenlei.linear.shard import Design, Shard
from fenlei.linear.solver import minimise
from fenlei.table.cells import Kind
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_MOST_FOR_NEWTON = 512  # coefficients


def row_space_optima(problems: list[Problem], shard: Shard) -> list[np.ndarray] | None:
    """None unless that is the quicker way."""
    first, shape = problems[0], (len(shard.sample), shard.design.recipe.width)
    is_ridge = first.alpha and not first.l1_ratio and not first.estimates_dispersion
    if not (is_very_wide(*shape) and is_ridge and shape[1] == shard.design.dense_width):
        return None
    if first.settings.method != "auto":
        return None
    space = RowSpace(shard.design.columns, shape, shard.context.threads)
    if not space.is_usable:
        return None
    narrow, optima = _plain_shard(space.coordinates, shard), []
    for problem in problems:
        problem = dataclasses.replace(problem, recipe=narrow.design.recipe)
        sums = narrow.under(problem.family)
        objective = problem.objective(sums)
        is_small = len(objective.free) * objective.outputs <= _MOST_FOR_NEWTON
        settings = dataclasses.replace(problem.settings, method="newton-cholesky" if is_small else "auto")
        settings = dataclasses.replace(settings, tolerance=settings.tolerance / 1000)  # steps are cheap here
        optima.append(minimise(objective, objective.point(problem.null_model(sums)), settings).point.at)
    together = np.hstack(optima)
    lifted = np.vstack([together[0], space.lifted(together[1:])])
    return [np.ascontiguousarray(part) for part in np.hsplit(lifted, len(problems))]


def _plain_shard(cells: np.ndarray, like: Shard) -> Shard:
    """The rows of `like` with these features, neither centred nor scaled."""
    width = cells.shape[1]
    schema = Schema(None, np.full(width, Kind.NUMBER, np.int8), {}, {}, False)
    recipe = MatrixRecipe(schema, np.zeros(width), np.zeros(width), np.ones(width), np.arange(0), 0, None)
    sample = like.sample.with_table(Table(schema, cells, None))
    return dataclasses.replace(like, design=Design(recipe, sample.table, 1), sample=sample)
