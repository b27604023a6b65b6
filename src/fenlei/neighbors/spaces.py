"""A metric, as a way to turn a table into points and to search among them."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.neighbors.index import Index
from fenlei.neighbors.indexes import Algorithm, ScanIndex, build_index
from fenlei.neighbors.projection import Projection
from fenlei.records import Record, require, require_array
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.schema import Schema
from fenlei.table.typed import Table, has_missing


class MinkowskiSpace(Record):
    """Rows are kept in the user's units and differences are scaled, so that equal differences tie exactly."""

    recipe: MatrixRecipe
    p: float

    @property
    def schema(self) -> Schema:
        return self.recipe.schema

    @functools.cached_property
    def _unscaled(self) -> MatrixRecipe:
        return dataclasses.replace(
            self.recipe, centers=0 * self.recipe.centers, scales=np.ones_like(self.recipe.scales)
        )

    def points(self, table: Table, threads: int) -> Any:
        is_plain = self.recipe.width == len(self.recipe.numbers) == table.dense_count
        if is_plain and not has_missing(table.dense):
            return table.dense
        return self._unscaled.apply(table, np.float64, threads).merged()

    def index(self, points: Any, algorithm: Algorithm, threads: int) -> Index:
        scales = np.ones(self.recipe.width)
        scales[: len(self.recipe.scales)] /= self.recipe.scales
        return build_index(points, scales, self.p, algorithm, threads)

    def validate(self) -> None:
        require(isinstance(self.recipe, MatrixRecipe) and isinstance(self.p, float) and self.p > 0, "metric")


class CosineSpace(Record):
    """Between rows of unit length, 1 − cos is half the squared distance. Rows of zeros get an axis of their own."""

    recipe: MatrixRecipe

    @property
    def schema(self) -> Schema:
        return self.recipe.schema

    def points(self, table: Table, threads: int) -> Any:
        rows: Any = self.recipe.apply(table, np.float64, threads).merged()
        lengths = np.sqrt((rows * rows).sum(axis=1))[:, None]
        is_zero = lengths == 0
        if isinstance(rows, np.ndarray):
            return np.hstack([rows / (lengths + is_zero), is_zero])
        values = rows.data / np.repeat(lengths + is_zero, np.diff(rows.indptr))
        units = scipy.sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
        return scipy.sparse.hstack([units, scipy.sparse.csr_array(is_zero)], format="csr")

    def index(self, points: Any, algorithm: Algorithm, threads: int) -> Index:
        index = build_index(points, np.full(points.shape[1], math.sqrt(0.5)), 2.0, algorithm, threads)
        index.root = 1
        return index

    def validate(self) -> None:
        require(isinstance(self.recipe, MatrixRecipe), "metric")


class ProjectedSpace(Record):
    """Mahalanobis distances, learned or not."""

    projection: Projection

    @property
    def schema(self) -> Schema:
        return self.projection.recipe.schema

    def points(self, table: Table, threads: int) -> Any:
        return self.projection.apply(table, threads)

    def index(self, points: Any, algorithm: Algorithm, threads: int) -> Index:
        return build_index(points, np.ones(points.shape[1]), 2.0, algorithm, threads)

    def validate(self) -> None:
        require(isinstance(self.projection, Projection), "metric")


class GowerSpace(Record):
    """A number counts its difference over its range in training, and a category counts 1 if it differs."""

    schema: Schema
    scales: np.ndarray

    @classmethod
    def learn(cls, table: Table) -> GowerSpace:
        if table.sparse is not None:
            raise ValueError("metric='gower' takes neither text nor a sparse matrix: use 'cosine' or 'euclidean'")
        ranges = np.fmax.reduce(table.dense).astype(np.float64) - np.fmin.reduce(table.dense)
        scales = np.divide(1, ranges, out=np.zeros(len(ranges)), where=ranges > 0)
        return cls(table.schema, np.where(table.schema.level_counts > 0, 1.0, scales))

    def points(self, table: Table, threads: int) -> Any:
        return table.dense.astype(np.float64, copy=False)

    def index(self, points: Any, algorithm: Algorithm, threads: int) -> Index:
        return ScanIndex(points, self.scales, 1.0, np.where(self.schema.level_counts > 0, 1.0, np.inf))

    def validate(self) -> None:
        require(isinstance(self.schema, Schema), "metric")
        require_array(self.scales, np.float64, (len(self.schema.dense_columns),), "metric")


type Space = MinkowskiSpace | CosineSpace | ProjectedSpace | GowerSpace
