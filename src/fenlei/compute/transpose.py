"""Transposing by tiles that stay in the cache, which NumPy does not do."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.vectors import load, shuffle, store

_TILE = 64
_BLOCK_CELLS = 1 << 18


@inline
def store_transposed(rows: tuple[Any, ...], out: np.ndarray, to: int, out_stride: int) -> None:
    """Four vectors of four elements."""
    r0, r1, r2, r3 = rows
    low01, high01 = shuffle(r0, r1, (0, 4, 1, 5)), shuffle(r0, r1, (2, 6, 3, 7))
    low23, high23 = shuffle(r2, r3, (0, 4, 1, 5)), shuffle(r2, r3, (2, 6, 3, 7))
    store(out, to, shuffle(low01, low23, (0, 1, 4, 5)))
    store(out, to + out_stride, shuffle(low01, low23, (2, 3, 6, 7)))
    store(out, to + 2 * out_stride, shuffle(high01, high23, (0, 1, 4, 5)))
    store(out, to + 3 * out_stride, shuffle(high01, high23, (2, 3, 6, 7)))


@inline
def transpose_square(source: np.ndarray, at: int, stride: int, out: np.ndarray, to: int, out_stride: int) -> None:
    r0, r1 = load(source, at, 4), load(source, at + stride, 4)
    store_transposed((r0, r1, load(source, at + 2 * stride, 4), load(source, at + 3 * stride, 4)), out, to, out_stride)


@kernel
def _transpose(source: np.ndarray, rows: tuple[int, int], columns: tuple[int, int], out: np.ndarray) -> None:
    (height, width), stride = source.shape, out.shape[1]
    for top in range(rows[0], rows[1], _TILE):
        for left in range(columns[0], columns[1], _TILE):
            for first_row in range(top, min(top + _TILE, rows[1]), 4):
                for first_column in range(left, min(left + _TILE, columns[1]), 4):
                    # The last square overlaps the one before.
                    row, column = min(first_row, height - 4), min(first_column, width - 4)
                    transpose_square(source, row * width + column, width, out, column * stride + row, stride)


def transpose_into(source: np.ndarray, out: np.ndarray, threads: int) -> None:
    """out[j, i] = source[i, j], both C-ordered. `out` may be wider than it needs to be."""
    height, width = source.shape
    if min(height, width) < 4:
        out[:, :height] = source.T
        return
    source = np.ascontiguousarray(source).view()
    source.setflags(write=False)
    block = _TILE * (_BLOCK_CELLS // (_TILE * min(height, width)) + 1)
    if height > width:
        parallel_blocks(lambda *rows: _transpose(source, rows, (0, width), out), height, block, threads)
    else:
        parallel_blocks(lambda *columns: _transpose(source, (0, height), columns, out), width, block, threads)


def transposed(source: np.ndarray, threads: int = 1) -> np.ndarray:
    out = np.empty(source.shape[::-1], source.dtype)
    transpose_into(source, out, threads)
    return out
