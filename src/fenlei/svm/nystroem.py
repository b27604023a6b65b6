"""The Nyström approximation: the best model that uses the kernels of a few random rows, the landmarks.

With z(x) = K(x, L) · K(L, L)^−½ that is a linear problem. Its features are computed block by block when they do not
fit the cache, so memory does not grow with rows times landmarks.
"""

import dataclasses

import numpy as np

from fenlei.base.context import FitContext
from fenlei.svm.gram import Gram, require_finite
from fenlei.svm.newton import Features, solve_primal
from fenlei.svm.problem import Problem, Solution

_LEAST_EIGENVALUE = 3e-6  # relative to the kernel's diagonal; below it lies the rounding of float32
_BIAS = 10.0  # so large that the penalty on the intercept hardly counts


def solve_on_landmarks(
    gram: Gram,
    problem: Problem,
    landmarks: np.ndarray,
    tolerance: float,
    cache_bytes: float,
    most_steps: int,
    context: FitContext,
) -> Solution:
    def kernels(part: slice | np.ndarray) -> np.ndarray:
        rows = problem.rows[part]
        return gram.block(landmarks, rows)[:, : len(rows)].astype(np.float64).T

    among = gram.block(landmarks, landmarks)[:, : len(landmarks)].astype(np.float64)
    require_finite(among)
    values, vectors = np.linalg.eigh(among)
    kept = values > _LEAST_EIGENVALUE * np.abs(among.diagonal()).mean()
    basis = vectors[:, kept] / np.sqrt(values[kept])
    is_held = 8 * len(problem) * len(landmarks) <= cache_bytes
    if is_held:
        held = np.empty((len(problem), basis.shape[1]))
        parts = [slice(start, start + 2048) for start in range(0, len(problem), 2048)]
        dataclasses.replace(context, progress=None).map(
            lambda part, _: np.matmul(kernels(part), basis, held[part]), parts
        )
        features = Features(held.__getitem__, *held.shape, _BIAS, context)
    else:
        features = Features(kernels, len(problem), len(landmarks), _BIAS, context, basis)
    centre = float(np.median(problem.targets)) if problem.lower.all() else 0.0  # a regressor's intercept may be large
    centred = dataclasses.replace(problem, targets=problem.targets - centre)
    found = solve_primal(features, centred, False, tolerance, most_steps)
    coefficients = basis @ found.coefficients if is_held else found.coefficients
    return dataclasses.replace(found, terms=landmarks, coefficients=coefficients, intercept=found.intercept + centre)
