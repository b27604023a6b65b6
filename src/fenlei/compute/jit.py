"""The decorators that compile kernels.

Kernels release the GIL, divide as NumPy does, and check no bounds. They keep no reference counts either, which makes
array views free and means that they cannot allocate, unless they say `allocates=True`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from fenlei.compute.cache import KernelCache

type Kernel = Callable[..., Any]

# Never `nnan` or `ninf`: they delete the checks for missing values.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Kernel | None = None, *, allocates: bool = False, reorder: bool = False) -> Kernel:
    """Compile on the first call, and cache on disk. `reorder` lets LLVM reorder float sums, so that they vectorise."""
    if function is None:
        return functools.partial(kernel, allocates=allocates, reorder=reorder)
    dispatcher = numba.njit(
        nogil=True, error_model="numpy", fastmath=reorder and _REORDER, no_cfunc_wrapper=True, _nrt=allocates
    )(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def inline(function: Kernel) -> Kernel:
    """A helper that is compiled into each kernel that calls it. From Python it stays a plain function."""
    return register_jitable(forceinline=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
