"""float32 matrix products inside kernels, on matrices that stay in the layout a product wants.

BLAS repacks both operands on every call, which a product of a few microseconds cannot repay. Here a matrix is stored in
*panels* of PANEL columns: element (row, column) is at (column // PANEL) · stride + row · PANEL + column % PANEL of a
flat array. Each element of a result is summed in one fixed order, so it does not depend on how rows are shared out.

A product is told what its caller will write next, as `upcoming`, and claims those cache lines bit by bit as it works:
taking them back from another core all at once would stall it.
"""

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.transpose import transpose_square
from fenlei.compute.vectors import FLOAT_LANES, fma, load, prefetch_to_write, store

PANEL = 2 * FLOAT_LANES
DEPTH = 4096 // PANEL  # this many rows of a panel fill half of the first-level cache
_LINE = 16  # floats in a cache line


@inline
def panel_count(columns: int) -> int:
    return (columns + PANEL - 1) // PANEL


@inline
def _add_tile(
    height: int, a: np.ndarray, down: int, along: int, run: int, jump: int, b: np.ndarray, depth: int, c: np.ndarray
) -> None:
    """c[i] += Σₖ a[i · down + (k // run) · jump + (k % run) · along] · b[k], for i < height: a constant 1, 4 or 6."""
    c0 = c1 = c2 = c3 = c4 = c5 = load(c, 0, PANEL)
    if height > 1:
        c1, c2, c3 = load(c, PANEL, PANEL), load(c, 2 * PANEL, PANEL), load(c, 3 * PANEL, PANEL)
    if height > 4:
        c4, c5 = load(c, 4 * PANEL, PANEL), load(c, 5 * PANEL, PANEL)
    first = origin = 0
    while first < depth:
        for k in range(min(run, depth - first)):
            row, at = load(b, (first + k) * PANEL, PANEL), origin + k * along
            c0 = fma(row, a[np.uint64(at)], c0)
            if height > 1:
                c1 = fma(row, a[np.uint64(at + down)], c1)
                c2 = fma(row, a[np.uint64(at + 2 * down)], c2)
                c3 = fma(row, a[np.uint64(at + 3 * down)], c3)
            if height > 4:
                c4 = fma(row, a[np.uint64(at + 4 * down)], c4)
                c5 = fma(row, a[np.uint64(at + 5 * down)], c5)
        first += run
        origin += jump
    store(c, 0, c0)
    if height > 1:
        store(c, PANEL, c1)
        store(c, 2 * PANEL, c2)
        store(c, 3 * PANEL, c3)
    if height > 4:
        store(c, 4 * PANEL, c4)
        store(c, 5 * PANEL, c5)


@inline
def _add_tiles(
    rows: int,
    a: np.ndarray,
    down: int,
    along: int,
    run: int,
    jump: int,
    b: np.ndarray,
    depth: int,
    c: np.ndarray,
    upcoming: np.ndarray,
) -> None:
    per_row = (len(upcoming) // (rows * _LINE) + 1) * _LINE
    row = 0
    while row < rows:
        left, a_rows, c_rows = rows - row, a[row * down :], c[row * PANEL :]
        height = 6 if left >= 6 and left != 8 else 4 if left >= 4 else 1
        for at in range(row * per_row, min((row + height) * per_row, len(upcoming)), _LINE):
            prefetch_to_write(upcoming, at)
        if height == 6:
            _add_tile(6, a_rows, down, along, run, jump, b, depth, c_rows)
        elif height == 4:
            _add_tile(4, a_rows, down, along, run, jump, b, depth, c_rows)
        else:
            _add_tile(1, a_rows, down, along, run, jump, b, depth, c_rows)
        row += height


@kernel
def add_product(
    a: np.ndarray, stride: int, b: np.ndarray, c: np.ndarray, rows: int, depth: int, upcoming: np.ndarray
) -> None:
    """c += a · b, where a is [rows, depth] and b and c are one panel each. Fastest with depth up to DEPTH."""
    _add_tiles(rows, a, PANEL, 1, PANEL, stride, b, depth, c, upcoming)


@kernel
def add_transposed_product(
    a: np.ndarray, stride: int, b: np.ndarray, c: np.ndarray, rows: int, depth: int, upcoming: np.ndarray
) -> None:
    """c += aᵀ · b, where a is [depth, rows] and b and c are one panel each."""
    panels = panel_count(rows)
    for first in range(0, depth, DEPTH):
        run, b_rows = min(DEPTH, depth - first), b[first * PANEL :]
        for panel in range(panels):
            a_panel, c_rows = a[panel * stride + first * PANEL :], c[panel * PANEL * PANEL :]
            part = upcoming[len(upcoming) * panel // panels : len(upcoming) * (panel + 1) // panels]
            _add_tiles(min(PANEL, rows - panel * PANEL), a_panel, 1, PANEL, run, 0, b_rows, run, c_rows, part)


@kernel
def transpose(a: np.ndarray, stride: int, panels: int, out: np.ndarray) -> None:
    """The first PANEL rows of `panels` panels, transposed into one panel."""
    for panel in range(panels):
        for row in range(0, PANEL, 4):
            for column in range(0, PANEL, 4):
                at, to = panel * stride + row * PANEL + column, (panel * PANEL + column) * PANEL + row
                transpose_square(a, at, PANEL, out, to, PANEL)
