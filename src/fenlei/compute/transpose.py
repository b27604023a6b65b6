"""Transposing by tiles that stay in the cache, which NumPy does not do."""

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks

_TILE = 64
_BLOCK_CELLS = 1 << 20


@kernel
def _transpose(source: np.ndarray, rows: tuple[int, int], columns: tuple[int, int], out: np.ndarray) -> None:
    for top in range(rows[0], rows[1], _TILE):
        for left in range(columns[0], columns[1], _TILE):
            for row in range(np.uint64(top), np.uint64(min(top + _TILE, rows[1]))):
                for column in range(np.uint64(left), np.uint64(min(left + _TILE, columns[1]))):
                    out[column, row] = source[row, column]


def transpose_into(source: np.ndarray, out: np.ndarray, threads: int) -> None:
    """out[j, i] = source[i, j], both C-ordered. `out` may be wider than it needs to be."""
    source = source.view()
    source.setflags(write=False)
    height, width = source.shape
    block = _TILE * (_BLOCK_CELLS // (_TILE * max(min(height, width), 1)) + 1)
    if height > width:
        parallel_blocks(lambda *rows: _transpose(source, rows, (0, width), out), height, block, threads)
    else:
        parallel_blocks(lambda *columns: _transpose(source, (0, height), columns, out), width, block, threads)


def transposed(source: np.ndarray, threads: int = 1) -> np.ndarray:
    out = np.empty(source.shape[::-1], source.dtype)
    transpose_into(source, out, threads)
    return out
