"""What the metric learners share: a starting map, L-BFGS on a loss over pairs, and the transform."""

import dataclasses
from typing import Any, Literal

import numpy as np
import scipy.optimize
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.extmath import randomized_svd

from fenlei.base.context import FitContext
from fenlei.base.estimator import Estimator
from fenlei.base.parameters import Count, NonNegative, fitted
from fenlei.base.progress import shown
from fenlei.base.sample import Sample
from fenlei.base.targets import encode_labels
from fenlei.compute.threads import serial_blas
from fenlei.neighbors.pairs import Pairs, Slopes
from fenlei.neighbors.projection import Projection
from fenlei.records import require

_MOST_DEFAULT_CELLS = 1 << 20  # of components: a wider table is reduced unless n_components says otherwise
_REDUCED = 32


def _discriminant_axes(pairs: Pairs) -> np.ndarray:
    """Fisher's, at unit length, with the spread within classes shrunk towards a sphere; a sphere if X is wide."""
    X, (count, width) = pairs.X, pairs.X.shape
    _, _, labels, sizes = np.unique_all(pairs.labels[:count])
    means = scipy.sparse.csr_array((1 / sizes[labels], (labels, np.arange(count)))) @ X
    means = means.toarray() if scipy.sparse.issparse(means) else means
    pulled = between = (means - sizes @ means / count) * np.sqrt(sizes)[:, None]
    if isinstance(X, np.ndarray) and width**2 <= _MOST_DEFAULT_CELLS:
        residuals = X - means[labels]
        within = residuals.T @ residuals
        pulled = np.linalg.solve(within + np.eye(width) * (within.trace() / count or 1.0), between.T).T
    values, vectors = np.linalg.eigh(between @ pulled.T)
    axes = vectors[:, values > 1e-9 * values[-1]].T[::-1] @ pulled
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A learner writes `_learn`."""

    n_components: Count | None = dataclasses.field(default=None, kw_only=False)
    init: Literal["auto", "identity", "lda", "pca", "random"] | np.ndarray = "auto"
    alpha: NonNegative = 0.1
    max_iter: Count = 50
    tol: NonNegative = 1e-5
    max_samples: Count | None = 10_000
    standardize: bool = True
    verbose: bool | int = False

    projection_: Projection = fitted()
    n_iter_: int = fitted()

    def _learn(self, pairs: Pairs, start: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _read_targets(self, y: Any, row_count: int, classes: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray]:
        return encode_labels(y, row_count, classes)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        if len(sample) < 2:
            raise ValueError("a metric cannot be learned from 1 sample: it needs at least two rows")
        options = {} if self.standardize else {"center": True}
        recipe, matrix = sample.matrix(np.float64, context.threads, standardize=self.standardize, **options)
        rows = np.sort(context.random().permutation(len(sample))[: self.max_samples])
        self.n_iter_ = 0
        with serial_blas, shown(context, type(self).__name__, self.verbose) as context:
            pairs = Pairs.of(matrix.merged()[rows], sample.y[rows], sample.weights[rows], context)
            start = self._start(pairs)
            if isinstance(self.init, np.ndarray):
                start[:, : len(recipe.scales)] *= recipe.scales
            self.projection_ = Projection(recipe, self._learn(pairs, start))

    def _start(self, pairs: Pairs) -> np.ndarray:
        X, width = pairs.X, pairs.X.shape[1]
        if isinstance(self.init, np.ndarray):
            if self.init.shape != (self.n_components or len(self.init), width) or not np.isfinite(self.init).all():
                raise ValueError(f"init must be a matrix of finite numbers, n_components by {width}")
            return self.init.astype(np.float64)
        count = self.n_components or (width if width**2 <= _MOST_DEFAULT_CELLS else _REDUCED)
        if count > width:
            raise ValueError(f"n_components is {count}, but the table has only {width} feature(s) once encoded")
        if self.init == "identity" or (self.init == "auto" and count == width):
            start = np.eye(count, width)
        else:
            start = pairs.context.random().normal(size=(count, width)) / np.sqrt(width)
        init = ("lda" if count < width else "identity") if self.init == "auto" else self.init
        if init in ("pca", "lda"):
            centred = X if scipy.sparse.issparse(X) else X - X.mean(axis=0)
            axes = randomized_svd(centred, min(count, X.shape[0]), random_state=pairs.context.seed % 2**32)[2]
            if init == "lda":  # the classes give one axis fewer than their number, and the principal ones follow
                axes = np.vstack([_discriminant_axes(pairs), axes])[:count]
            start[: len(axes)] = axes
        # Both losses have a unit of distance of their own, and stall where the points are far apart in that unit.
        spread = (X @ start.T).var(axis=0).sum()
        return start * np.sqrt(self._spread / spread) if spread > 0 else start

    _spread = 4.0

    def _descend(self, pairs: Pairs, start: np.ndarray, slopes: Slopes, steps: int) -> np.ndarray:
        unit = float(np.abs(start).max()) or 1.0  # L-BFGS's first step has length 1, whatever the columns' units

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            components = unit * flat.reshape(start.shape)
            loss, gradient = pairs.loss_and_gradient(components, slopes)
            penalty, pull = pairs.penalty_and_gradient(components)
            return loss + self.alpha * penalty, unit * (gradient + self.alpha * pull).ravel()

        def count_step(_: np.ndarray) -> None:
            self.n_iter_ += 1
            pairs.context.checkpoint(self.n_iter_ / self.max_iter)

        found = scipy.optimize.minimize(
            objective,
            start.ravel() / unit,
            jac=True,
            method="L-BFGS-B",
            tol=self.tol,
            callback=count_step,
            options={"maxiter": steps},
        )
        return unit * found.x.reshape(start.shape)

    def transform(self, X: Any) -> np.ndarray:
        table = self.read_table(X)
        return self.projection_.apply(table, self.threads)

    @property
    def components_(self) -> np.ndarray:
        """[n_components, columns once encoded], to apply to numbers in the user's units less their means."""
        components, scales = self.projection_.components.copy(), self.projection_.recipe.scales
        components[:, : len(scales)] /= scales
        return components

    @property
    def _n_features_out(self) -> int:
        return len(self.projection_.components)

    def _validate_fitted(self) -> None:
        require(isinstance(self.projection_, Projection) and self.projection_.recipe.schema is self.schema_, "metric")
