"""The map under which Mahalanobis distances are Euclidean."""

from typing import Any

import numpy as np

from fenlei.base.sample import Sample
from fenlei.compute.threads import serial_blas
from fenlei.neighbors.projection import Projection

_WIDEST = 4096
_LEAST_EIGENVALUE = 1e-12  # relative to the largest: directions below it have no spread, and are left out


def whitening(sample: Sample, threads: int, V: Any = None, VI: Any = None) -> Projection:
    """By the covariance `V` or its inverse `VI`, in the user's units, or else by the covariance of the rows."""
    recipe, matrix = sample.matrix(np.float64, threads, standardize=True)
    if recipe.width > _WIDEST:
        raise ValueError(f"metric='mahalanobis' takes up to {_WIDEST} columns once encoded, not {recipe.width}")
    scales = np.ones(recipe.width)
    scales[: len(recipe.scales)] = recipe.scales
    with serial_blas:
        if V is None and VI is None:
            rows = matrix.dense if matrix.sparse is None else np.hstack([matrix.dense, matrix.sparse.toarray()])
            rows = (rows - np.average(rows, axis=0, weights=sample.repeats)) * np.sqrt(sample.repeats)[:, None]
            square = rows.T @ rows / max(sample.repeats.sum() - 1, 1)
        else:
            square = np.asarray(V if VI is None else VI, np.float64)
            if square.shape != (recipe.width,) * 2 or not np.isfinite(square).all():
                raise ValueError(f"V or VI must be a {recipe.width} × {recipe.width} matrix of finite numbers")
            square = (square + square.T) / 2 * np.outer(scales, scales) ** (-1 if VI is None else 1)
        values, vectors = np.linalg.eigh(square)
    if values[0] < -1e-8 * np.abs(values).max():
        raise ValueError("V or VI must be positive semi-definite")
    if VI is None:
        values = np.divide(1, values, out=np.zeros(len(values)), where=values > _LEAST_EIGENVALUE * values[-1])
    return Projection(recipe, np.ascontiguousarray((vectors * np.sqrt(values.clip(0))).T))
