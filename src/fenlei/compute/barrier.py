"""A barrier inside kernels, for threads that must meet every few microseconds.

The state is int64[size + 1, 16], a row to a pair of cache lines: row m counts member m's arrivals, and the last row is
set when the team is to give up.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fenlei.compute.jit import inline
from fenlei.compute.threads import run_team
from fenlei.compute.vectors import address

_STRIDE = 16
_SPINS_BEFORE_YIELD = 4000


@intrinsic
def _read(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, array, args[0], args[1], ir.IntType(64)), "acquire", 8)

    return types.int64(array, types.intp), emit


@intrinsic
def _publish(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], address(context, builder, array, args[0], args[1], ir.IntType(64)), "release", 8)

    return types.void(array, types.intp, types.int64), emit


@intrinsic
def _yield_core(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])

    return types.void(), emit


@inline
def meet(barrier: np.ndarray, member: int) -> bool:
    """Wait for the whole team. False means that it gave up, and the kernel must return at once."""
    size = len(barrier) - 1
    arrivals = barrier[member, 0] + 1
    _publish(barrier, member * _STRIDE, arrivals)
    for other in range(size):
        spins = 0
        while _read(barrier, other * _STRIDE) < arrivals:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                if _read(barrier, size * _STRIDE):
                    return False
                _yield_core()
    return True


def run_in_step(member: Callable[[np.ndarray, int], object], size: int) -> None:
    """Run `member(barrier, index)` on `size` threads that call `meet` equally often."""
    barrier = np.zeros((size + 1, _STRIDE), np.int64)
    run_team(lambda index: member(barrier, index), size, abort=lambda: barrier[size].fill(1))
