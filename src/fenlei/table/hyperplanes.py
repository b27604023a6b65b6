"""Linear decision functions on the matrix view, computed straight from the typed view.

A number x adds (x − center) · slope, or its *gap* if it is missing: the mean's term and its mark's weight. A category
has no slope, and adds the weight of its level.
"""

import functools
from collections.abc import Callable

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.vectors import DOUBLE_LANES, convert, fma, load, splat, store, total, where
from fenlei.records import Record, require, require_array
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.typed import Table, csr_parts

_BLOCK_WORK = 1 << 19  # in cells times planes
_MANY_PLANES = 4 * DOUBLE_LANES


@kernel
def _along_features(
    cells: np.ndarray, centers: np.ndarray, terms: np.ndarray, intercepts: np.ndarray, outputs: np.ndarray
) -> None:
    """`terms` is [slopes and gaps, planes, features]."""
    width = cells.shape[1]
    whole = width - width % DOUBLE_LANES
    for row in range(len(cells)):
        for plane in range(len(intercepts)):
            own, slopes, gaps = cells[row], terms[0, plane], terms[1, plane]
            sums, rest = splat(0.0, DOUBLE_LANES), intercepts[plane]
            for at in range(0, whole, DOUBLE_LANES):
                some = convert(load(own, at, DOUBLE_LANES), np.float64) - load(centers, at, DOUBLE_LANES)
                sums += where(some == some, some * load(slopes, at, DOUBLE_LANES), load(gaps, at, DOUBLE_LANES))
            for last in range(np.uint64(whole), np.uint64(width)):
                term, gap = (own[last] - centers[last]) * slopes[last], gaps[last]
                rest += gap if np.isnan(own[last]) else term
            outputs[row, plane] = total(sums) + rest


@kernel
def _along_planes(
    cells: np.ndarray, centers: np.ndarray, terms: np.ndarray, intercepts: np.ndarray, outputs: np.ndarray
) -> None:
    """`terms` is [slopes and gaps, features, planes], with at least _MANY_PLANES."""
    planes, width = len(intercepts), cells.shape[1]
    for row in range(len(cells)):
        for wanted in range(0, planes, _MANY_PLANES):
            at = min(wanted, planes - _MANY_PLANES)  # the last vector overlaps the one before
            sums = load(intercepts, at, _MANY_PLANES)
            for feature in range(width):
                shifted = cells[row, feature] - centers[feature]
                is_missing = np.isnan(shifted)
                own = load(terms, (is_missing * width + feature) * planes + at, _MANY_PLANES)
                sums = fma(own, 1.0 if is_missing else shifted, sums)
            store(outputs, row * planes + at, sums)


@kernel
def _add_levels(
    cells: np.ndarray, categories: np.ndarray, firsts: np.ndarray, weights: np.ndarray, outputs: np.ndarray
) -> None:
    """Adds the weight of each row's level. The levels of categories[at] are the columns from firsts[at] on."""
    for row in range(len(cells)):
        for plane in range(len(weights)):
            added = 0.0
            for at in range(len(categories)):
                code = cells[row, np.uint64(categories[at])]
                if not np.isnan(code):
                    added += weights[plane, np.uint64(firsts[at] + np.int64(code))]
            outputs[row, plane] += added


@kernel(reorder=True)
def _add_entries(
    bounds: np.ndarray, columns: np.ndarray, values: np.ndarray, first: int, weights: np.ndarray, outputs: np.ndarray
) -> None:
    """The sparse features' weights are the columns from `first` on. A missing entry adds nothing."""
    for row in range(len(outputs)):
        for plane in range(len(weights)):
            own, added = weights[plane, first:], 0.0
            for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                added += own[np.uint32(columns[at])] * (0.0 if np.isnan(values[at]) else values[at])
            outputs[row, plane] += added


class Hyperplanes(Record):
    recipe: MatrixRecipe
    weights: np.ndarray  # float64 [planes, columns of the matrix view]
    intercepts: np.ndarray

    @functools.cached_property
    def _levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The categories; and the first column of each, and then of the sparse features."""
        recipe = self.recipe
        categories = np.concatenate([recipe.small_categories, recipe.large_categories])
        return categories, np.cumsum(
            [len(recipe.numbers) + len(recipe.marked), *recipe.schema.level_counts[categories]]
        )

    @functools.cached_property
    def _number_outputs(self) -> Callable[[np.ndarray, np.ndarray], None]:
        recipe, count, width = self.recipe, len(self.recipe.numbers), len(self.recipe.schema.level_counts)
        centers, terms = np.zeros(width), np.zeros((2, len(self.weights), width))
        slopes = self.weights[:, :count] / recipe.scales
        centers[recipe.numbers] = recipe.centers
        terms[:, :, recipe.numbers] = slopes, slopes * (recipe.means - recipe.centers)
        terms[1][:, recipe.marked] += self.weights[:, count : count + len(recipe.marked)]
        loop, intercepts = _along_features, np.array(self.intercepts)
        if len(self.weights) >= _MANY_PLANES:
            loop, terms = _along_planes, np.ascontiguousarray(terms.swapaxes(1, 2))
        return lambda cells, outputs: loop(cells, centers, terms, intercepts, outputs)

    def outputs(self, table: Table, threads: int, finish: Callable[[np.ndarray], object] | None = None) -> np.ndarray:
        """[rows, planes]. `finish` may change each block of them while it is in the cache."""
        outputs, (categories, firsts), cells = np.empty((len(table), len(self.weights))), self._levels, table.dense.size
        if table.sparse is not None:
            is_text = self.recipe.term_weights is not None
            parts = csr_parts(self.recipe.weighted_terms(table.sparse) if is_text else table.sparse, np.float64)
            cells += 2 * len(parts[1])

        def part(start: int, stop: int) -> None:
            dense, out = table.dense[start:stop], outputs[start:stop]
            self._number_outputs(dense, out)
            if len(categories):
                _add_levels(dense, categories, firsts, self.weights, out)
            if table.sparse is not None:
                _add_entries(parts[0][start:], *parts[1:], firsts[-1], self.weights, out)
            if finish:
                finish(out)

        parallel_blocks(part, len(table), _BLOCK_WORK * len(table) // (cells * len(self.weights) + 1) + 1, threads)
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
