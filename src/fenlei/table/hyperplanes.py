"""Linear decision functions on the matrix view."""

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


class Hyperplanes(Record):
    recipe: MatrixRecipe
    weights: np.ndarray  # float64 [planes, columns of the matrix view]
    intercepts: np.ndarray

    def outputs(self, table: Table, threads: int) -> np.ndarray:
        outputs = np.empty((len(table), len(self.weights)))

        def part(start: int, stop: int) -> None:
            matrix = self.recipe.apply(
                table if stop - start == len(table) else table.take(slice(start, stop)), np.float64
            )
            _dense_outputs(matrix.dense, self.weights, self.intercepts, outputs[start:stop])
            if matrix.sparse is not None:
                for plane, weights in enumerate(self.weights):
                    outputs[start:stop, plane] += matrix.sparse @ weights[self.recipe.dense_width :]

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
