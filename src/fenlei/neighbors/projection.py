"""A linear map of the matrix view, after which distances are Euclidean."""

import functools

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, pack, product_tile, row_starts
from fenlei.compute.vectors import store
from fenlei.records import Record, require, require_array
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.typed import Table, read_only

_WIDTH = TILE_WIDTH // 2


@kernel
def _project(dense: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Unlike BLAS, gives equal rows equal results wherever they stand, which ties between neighbours depend on."""
    depth = dense.shape[1]
    for panel in range(len(panels)):
        for top in range(0, len(dense), TILE_ROWS):
            sums = product_tile(
                dense, row_starts(top, len(dense), depth), 1, panels, panel * depth * _WIDTH, _WIDTH, depth
            )
            for row in range(min(TILE_ROWS, len(dense) - top)):
                store(out, (top + row) * out.shape[1] + panel * _WIDTH, sums[row])


class Projection(Record):
    recipe: MatrixRecipe
    components: np.ndarray  # float64 [outputs, columns of the matrix view]

    @functools.cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        dense, sparse = np.hsplit(self.components, [self.recipe.dense_width])
        return pack(read_only(dense), width=_WIDTH), np.ascontiguousarray(sparse.T)

    def apply(self, table: Table, threads: int) -> np.ndarray:
        matrix, (panels, sparse_components) = self.recipe.apply(table, np.float64, threads), self._parts
        padded = np.empty((len(table), len(panels) * _WIDTH))
        block = (1 << 15) // (self.recipe.dense_width + 1) + 16 * TILE_ROWS
        parallel_blocks(lambda a, b: _project(matrix.dense[a:b], panels, padded[a:b]), len(table), block, threads)
        projected = np.ascontiguousarray(padded[:, : len(self.components)])
        return projected if matrix.sparse is None else projected + matrix.sparse @ sparse_components

    def validate(self) -> None:
        require(isinstance(self.recipe, MatrixRecipe), "projection")
        require_array(self.components, np.float64, (None, self.recipe.width), "projection")
        require(len(self.components) and np.isfinite(self.components).all(), "projection")
