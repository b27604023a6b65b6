"""The decorators that compile kernels.

Kernels release the GIL, divide as NumPy does, and check no bounds. They keep no reference counts either, which makes
array views free and means that they cannot allocate, unless they say `allocates=True`.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.extending import register_jitable

from fenlei.compute.pipeline import HelperCompiler, KernelDispatcher

type Kernel = Callable[..., Any]

# Never `nnan` or `ninf`: they delete the checks for missing values.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Kernel | None = None, *, allocates: bool = False, reorder: bool = False) -> Kernel:
    """Compile on the first call, and cache on disk. `reorder` lets LLVM reorder float sums, so that they vectorise."""
    if function is None:
        return functools.partial(kernel, allocates=allocates, reorder=reorder)
    return KernelDispatcher(function, nogil=True, fastmath=reorder and _REORDER, _nrt=allocates, **_OPTIONS)


def inline(function: Kernel) -> Kernel:
    """A helper that is compiled into each kernel that calls it. From Python it stays a plain function."""
    return register_jitable(forceinline=True, _nrt=False, pipeline_class=HelperCompiler, **_OPTIONS)(function)
