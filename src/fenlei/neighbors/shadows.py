"""A lower bound on Euclidean distances, from the points' *shadows*: their coordinates on a few principal axes.

The axes are orthonormal, so two shadows are never further apart than their points. Points are sorted into chunks
whose shadows lie close together, and a query passes over any chunk whose box of shadows is too far from its own.
"""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.threads import serial_blas
from fenlei.compute.vectors import convert, fma, load, maximum, splat, store, total

AXES = 8

_SAMPLE_ROWS, _SAMPLE_CELLS = 256, 1 << 19
_ROUNDS = 2


def principal_axes(points: np.ndarray, centre: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """[columns, AXES], by a few rounds of subspace iteration. Rough axes only make the bound looser."""
    count, width = points.shape
    with np.errstate(all="ignore"), serial_blas:
        sample = (points[:: count // min(_SAMPLE_ROWS, _SAMPLE_CELLS // width + AXES) + 1] - centre) * scales
        sample = np.nan_to_num(sample / np.linalg.norm(sample, axis=1, keepdims=True), posinf=0, neginf=0)
        sample -= sample.mean(axis=0)
        axes = sample[: 2 * AXES].T
        for _ in range(_ROUNDS):
            axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
        axes = (axes @ np.linalg.svd(sample @ axes, full_matrices=False).Vh.T)[:, :AXES]
    padded = np.zeros((width, AXES))
    padded[:, : axes.shape[1]] = axes
    return padded


@kernel
def cast_shadows(points: np.ndarray, centre: np.ndarray, scales: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """out, float32[points, AXES] = ((points − centre) · scales) @ axes. Without any axes, zeros."""
    for row in range(0, len(points), 2):
        first, second = points[row], points[min(row + 1, len(points) - 1)]
        a = b = splat(0.0, AXES)
        for column in range(len(axes)):
            along = load(axes, column * AXES, AXES)
            a = fma(along, (first[column] - centre[column]) * scales[column], a)
            b = fma(along, (second[column] - centre[column]) * scales[column], b)
        store(out, min(row + 1, len(points) - 1) * AXES, convert(b, np.float32))
        store(out, row * AXES, convert(a, np.float32))


@inline
def squared_gap(boxes: np.ndarray, chunk: int, shadows: np.ndarray, query: int) -> Any:
    """`boxes` is float32[chunks, 2, AXES]: the least of each chunk's shadows, and the greatest."""
    low, high = load(boxes, 2 * chunk * AXES, AXES), load(boxes, (2 * chunk + 1) * AXES, AXES)
    shadow = load(shadows, query * AXES, AXES)
    gaps = maximum(maximum(low - shadow, shadow - high), 0.0)
    return total(gaps * gaps)
