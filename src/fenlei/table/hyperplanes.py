"""Linear decision functions on the matrix view."""

import functools

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.records import Record, require, require_array
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.typed import Table

_BLOCK_CELLS = 1 << 17


@kernel(reorder=True)
def _dense_outputs(dense: np.ndarray, weights: np.ndarray, intercepts: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(len(dense)):
        for plane in range(len(weights)):
            total = 0.0
            for column in range(dense.shape[1]):
                total += dense[row, column] * weights[plane, column]
            outputs[row, plane] = total + intercepts[plane]


@kernel
def _add_levels(
    cells: np.ndarray, categories: np.ndarray, firsts: np.ndarray, weights: np.ndarray, outputs: np.ndarray
) -> None:
    """Adds the weight of each row's level. The levels of categories[at] are the columns from firsts[at] on."""
    for row in range(len(cells)):
        for at in range(len(categories)):
            code = cells[row, categories[at]]
            if not np.isnan(code):
                for plane in range(len(weights)):
                    outputs[row, plane] += weights[plane, firsts[at] + np.int64(code)]


class Hyperplanes(Record):
    recipe: MatrixRecipe
    weights: np.ndarray  # float64 [planes, columns of the matrix view]
    intercepts: np.ndarray

    @functools.cached_property
    def _level_bounds(self) -> np.ndarray:
        """The first column of each large category, and then of the sparse features."""
        return np.cumsum([self.recipe.dense_width, *self.recipe.schema.level_counts[self.recipe.large_categories]])

    def outputs(self, table: Table, threads: int) -> np.ndarray:
        outputs, recipe = np.empty((len(table), len(self.weights))), self.recipe

        def part(start: int, stop: int) -> None:
            rows, out = table if stop - start == len(table) else table.take(slice(start, stop)), outputs[start:stop]
            _dense_outputs(recipe.dense_block(rows, np.float64), self.weights, self.intercepts, out)
            if len(recipe.large_categories):
                _add_levels(rows.dense, recipe.large_categories, self._level_bounds, self.weights, out)
            if rows.sparse is not None:
                terms = recipe.weighted_terms(rows.sparse)
                for plane, weights in enumerate(self.weights):
                    out[:, plane] += terms @ weights[self._level_bounds[-1] :]

        parallel_blocks(part, len(table), _BLOCK_CELLS // (self.recipe.dense_width + 1) + 1, threads)
        return outputs

    def in_user_units(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and intercepts that apply to numbers as they were before centring and scaling."""
        coefficients, numbers = self.weights.copy(), len(self.recipe.numbers)
        coefficients[:, :numbers] /= self.recipe.scales
        return coefficients, self.intercepts - coefficients[:, :numbers] @ self.recipe.centers

    def validate(self) -> None:
        require(isinstance(self.recipe, MatrixRecipe), "hyperplanes")
        require_array(self.intercepts, np.float64, (None,), "intercepts")
        require_array(self.weights, np.float64, (len(self.intercepts), self.recipe.width), "hyperplanes")
