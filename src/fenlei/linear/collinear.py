"""Which columns are combinations of the columns before them."""

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.table.matrix import MatrixRecipe


@kernel(reorder=True)
def _eliminate(gram: np.ndarray, kept: np.ndarray, factor: np.ndarray, combinations: np.ndarray) -> None:
    """Cholesky in order, on columns scaled to unit length, passing over any that the earlier ones explain.

    Such a column j leaves `kept`, and combinations[j] gives it in terms of the others.
    """
    for j in range(len(gram)):
        if not (kept[j] and gram[j, j] > 0):
            kept[j] = False
            continue
        line, unexplained = factor[j], 1.0
        for i in range(j):
            if kept[i]:
                cell, earlier = gram[j, i] / np.sqrt(gram[i, i]) / np.sqrt(gram[j, j]), factor[i]
                for k in range(i):
                    cell -= line[k] * earlier[k]
                line[i] = cell / earlier[i]
                unexplained -= line[i] * line[i]
        if unexplained < 1e-6:
            shares, size = combinations[j], 1.0
            for i in range(j):
                shares[i] = line[i]
            for i in range(j - 1, -1, -1):
                if kept[i]:
                    shares[i] /= factor[i, i]
                    size += shares[i] * shares[i]
                    for k in range(i):
                        shares[k] -= shares[i] * factor[i, k]
            kept[j] = unexplained > 1e-11 * min(size, 1e3)  # the rounding in `unexplained` grows with `size`
        line[j] = np.sqrt(max(unexplained, 0.0))


def reference_levels(recipe: MatrixRecipe, has_intercept: bool) -> np.ndarray:
    """Each category's first level, as a position among the coefficients. One category may stand in for an intercept."""
    counts = recipe.schema.level_counts[recipe.large_categories].astype(np.int64)
    return (1 + recipe.dense_width + np.cumsum(counts) - counts)[0 if has_intercept else 1 :]


def find_collinear(gram: np.ndarray, candidates: np.ndarray) -> dict[int, list[int]]:
    """Each candidate column that adds nothing, with the earlier columns that it is a combination of."""
    kept, (factor, combinations) = candidates.copy(), np.zeros((2, *gram.shape))
    _eliminate(gram, kept, factor, combinations)
    dropped = np.flatnonzero(candidates & ~kept).tolist()
    return {column: np.flatnonzero(np.abs(combinations[column]) > 1e-5).tolist() for column in dropped}
