"""Masks held as the bits of an integer: counting them, and packing a vector by one."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from fenlei.compute.jit import inline
from fenlei.compute.vectors import load, permute

# For each mask of eight bits, the lanes whose bit is set, and then the others.
_CHOSEN_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.int32)


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@inline
def chosen_first(vector: Any, mask: int) -> Any:
    """Eight int32 lanes, those whose bit is set first. Each part keeps its order."""
    return permute(vector, load(_CHOSEN_FIRST, 8 * mask, 8))
