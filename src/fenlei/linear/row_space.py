"""A start for a table with far more columns than rows.

Under an L2 penalty the best weights are a combination of the rows. So with X Xᵀ = L Lᵀ, the same problem can be solved
on L, which is at most square, and its solution z carried back as w = Xᵀ L⁻ᵀ z.
"""

import dataclasses

import numpy as np
lazy from scipy.linalg import lapack, solve_triangular

from fenlei.compute.threads import parallel_blocks
from fenlei.linear.fitting import Problem
from fenlei.linear.shard import Design, Shard
from fenlei.linear.solver import minimise
from fenlei.table.cells import Kind
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_MOST_ROWS = 1000  # past this, X Xᵀ costs more than the passes that it saves
_FEWEST_COLUMNS, _COLUMNS_PER_ROW = 1000, 4
_BLOCK_COLUMNS = 4096


def row_space_starts(problems: list[Problem], shard: Shard) -> list[np.ndarray] | None:
    """None unless that is the quicker way."""
    first, table, threads = problems[0], shard.sample.table, shard.context.threads
    recipe, rows = first.recipe, len(table)
    is_wide = rows <= _MOST_ROWS and recipe.width >= max(_FEWEST_COLUMNS, _COLUMNS_PER_ROW * rows)
    is_ridge = first.alpha and not first.l1_ratio and not first.estimates_dispersion
    if not (is_wide and is_ridge and recipe.width == recipe.dense_width and first.settings.method == "auto"):
        return None
    matrix = recipe.dense_block(table, np.float64, threads)

    def block(start: int, stop: int) -> np.ndarray:
        return matrix[:, start:stop] @ matrix[:, start:stop].T

    gram = np.sum(parallel_blocks(block, recipe.width, _BLOCK_COLUMNS, threads), axis=0)
    factor, order, rank, _ = lapack.dpstrf(gram, 1e-12 * gram.diagonal().max(), lower=True)
    if not (rank and np.isfinite(gram).all()):
        return None
    factor, order = np.tril(factor[:, :rank]), order - 1
    narrow = _plain_shard(factor[np.argsort(order)], shard)

    starts = []
    for problem in problems:
        problem = dataclasses.replace(problem, recipe=narrow.design.recipe)
        sums = narrow.under(problem.family)
        objective = problem.objective(sums)
        at = minimise(objective, objective.point(problem.null_model(sums)), problem.settings).point.at
        by_row = np.zeros((rows, at.shape[1]))
        by_row[order[:rank]] = solve_triangular(factor[:rank], at[1:], trans="T", lower=True)
        starts.append(np.vstack([at[0], (by_row.T @ matrix).T]))
    return starts


def _plain_shard(cells: np.ndarray, like: Shard) -> Shard:
    """The rows of `like` with these features, neither centred nor scaled."""
    width = cells.shape[1]
    schema = Schema(None, np.full(width, Kind.NUMBER, np.int8), {}, {}, False)
    recipe = MatrixRecipe(schema, np.zeros(width), np.zeros(width), np.ones(width), np.arange(0), 0, None)
    sample = like.sample.with_table(Table(schema, cells, None))
    return dataclasses.replace(like, design=Design(recipe, sample.table, 1), sample=sample)
