"""The register tile behind matrix products, distances and kernels.

A tile is TILE_ROWS rows of a left matrix against TILE_WIDTH columns of a right one, summed over their common depth:

    tile[r][c] = Σₖ term(left[starts[r] + k · left_step], right[right_at + k · right_step + c])

It comes back as a tuple of TILE_ROWS vectors, still in registers, so that the caller can fuse what follows. Each sum
runs in the order of k, so its value does not depend on its place in a tile. Offsets and steps count elements.
The right matrix is read fastest as panels (see `pack`), where `right_step` is TILE_WIDTH. In float64 a tile is half
as wide.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.transpose import store_transposed
from fenlei.compute.vectors import FLOAT_LANES, REGISTER_COUNT, Vector, _as_vector, _llvm, address, aligned_zeros, load

TILE_ROWS = 6 if REGISTER_COUNT == 16 else 8
TILE_WIDTH = 2 * FLOAT_LANES

_STRETCH = 256
_STARTS = types.UniTuple(types.intp, TILE_ROWS)


def _starts(context: Any, builder: Any, first: Any, stop: Any, start_of: Callable[[Any], Any]) -> Any:
    last = builder.sub(stop, stop.type(1))
    rows = [builder.add(first, first.type(row)) for row in range(TILE_ROWS)]
    held = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    return context.make_tuple(builder, _STARTS, [start_of(row) for row in held])


@intrinsic
def row_starts(_: Any, first: Any, stop: Any, stride: Any) -> Any:
    """`row · stride` for a tile's rows from `first` on. Rows from `stop` on repeat the last, so none needs padding."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _starts(context, builder, args[0], args[1], lambda row: builder.mul(row, args[2]))

    return _STARTS(types.intp, types.intp, types.intp), emit


@intrinsic
def picked_starts(_: Any, picks: Any, first: Any, stop: Any, stride: Any) -> Any:
    """As `row_starts`, for the rows `picks[first:stop]` of an int64 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def start_of(row: Any) -> Any:
            return builder.mul(builder.load(address(context, builder, picks, args[0], row, ir.IntType(64))), args[3])

        return _starts(context, builder, args[1], args[2], start_of)

    return (_STARTS(picks, types.intp, types.intp, types.intp), emit) if picks.dtype == types.int64 else None


def _tile(add_term: Callable[..., Any]) -> Any:
    """The tile whose step is `add_term(builder, vector, left, right, sums)`."""

    def typer(
        _: Any, left: Any, starts: Any, left_step: Any, right: Any, right_at: Any, right_step: Any, depth: Any
    ) -> Any:
        vector = Vector(right.dtype, TILE_WIDTH * 32 // right.dtype.bitwidth)
        result, lowered = types.UniTuple(vector, TILE_ROWS), vector.lowered()

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sums = [cgutils.alloca_once_value(builder, lowered(None)) for _ in range(TILE_ROWS)]
            with cgutils.for_range(builder, args[6]) as loop:
                at = builder.add(args[4], builder.mul(loop.index, args[5]))
                columns = builder.load(address(context, builder, right, args[3], at, lowered, vector.lanes), align=1)
                for start, row_sums in zip(cgutils.unpack_tuple(builder, args[1]), sums, strict=True):
                    at = builder.add(start, builder.mul(loop.index, args[2]))
                    cell = builder.load(address(context, builder, left, args[0], at, lowered.element))
                    cells = _as_vector(context, builder, cell, left.dtype, vector)
                    builder.store(add_term(builder, vector, cells, columns, builder.load(row_sums)), row_sums)
            return context.make_tuple(builder, result, [builder.load(row_sums) for row_sums in sums])

        signature = result(left, _STARTS, types.intp, right, types.intp, types.intp, types.intp)
        return (signature, emit) if left.dtype == right.dtype else None

    return intrinsic(typer)


def _add_squared_difference(builder: Any, vector: Vector, left: Any, right: Any, sums: Any) -> Any:
    difference = builder.fsub(left, right)
    return _llvm("fmuladd")(builder, vector, difference, difference, sums)


def _add_paired_products(builder: Any, vector: Vector, left: Any, right: Any, sums: Any) -> Any:
    """Spelled so that LLVM finds x86's one instruction for it, which does twice the work of a float32 one."""
    count, whole = 2 * vector.lanes, ir.IntType(32)
    halves = [builder.bitcast(side, ir.VectorType(ir.IntType(16), count)) for side in (left, right)]
    products = builder.mul(*(builder.sext(side, ir.VectorType(whole, count)) for side in halves))
    picks = [ir.VectorType(whole, vector.lanes)(list(range(first, count, 2))) for first in (0, 1)]
    return builder.add(sums, builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks)))


# Each is called as tile(left, starts, left_step, right, right_at, right_step, depth).
product_tile = _tile(_llvm("fmuladd"))
squared_distance_tile = _tile(_add_squared_difference)  # from differences, so near rows lose no precision
paired_product_tile = _tile(_add_paired_products)  # on int32 arrays, each element of which is two int16


@kernel
def _fill_panels(rows: np.ndarray, picks: np.ndarray, panels: np.ndarray) -> None:
    """By squares of four, and a stretch of the depth at a time, which stays in the cache until it is full."""
    depth, width = panels.shape[1:]
    whole, last = depth & -4, len(picks) - 1
    for panel in range(len(panels)):
        for first in range(0, max(depth, 1), _STRETCH):
            for column in range(0, width, 4):
                at = panel * width + column
                a, b = rows[picks[min(at, last)]], rows[picks[min(at + 1, last)]]
                c, d = rows[picks[min(at + 2, last)]], rows[picks[min(at + 3, last)]]
                for k in range(first, min(first + _STRETCH, whole), 4):
                    four = load(a, k, 4), load(b, k, 4), load(c, k, 4), load(d, k, 4)
                    store_transposed(four, panels, (panel * depth + k) * width + column, width)
                for k in range(whole, depth if first == 0 else 0):
                    out = panels[panel, k, column:]
                    out[0], out[1], out[2], out[3] = a[k], b[k], c[k], d[k]


def pack(rows: np.ndarray, picks: np.ndarray | None = None, width: int = TILE_WIDTH, threads: int = 1) -> np.ndarray:
    """`rows[picks]` as the columns of panels [panels, depth, width]. The last row repeats to fill the last panel."""
    chosen = np.arange(len(rows)) if picks is None else picks
    count, depth = -(-len(chosen) // width), rows.shape[1]
    panels = aligned_zeros((count, depth, width), rows.dtype.type, np.empty)
    parallel_blocks(
        lambda start, stop: _fill_panels(rows, chosen[start * width : stop * width], panels[start:stop]),
        count,
        (1 << 19) // (depth * width + 1) + 1,
        threads,
    )
    return panels
