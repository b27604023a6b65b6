"""Binary search without a branch on the data."""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline


@inline
def find(ascending: np.ndarray, start: int, stop: int, wanted: Any) -> int:
    """The last place in start … stop − 1 that holds at most `wanted`, or `start`. The range must not be empty."""
    length = stop - start
    while length > 1:
        half = length >> 1
        start += half * (ascending[np.uint64(start + half)] <= wanted)
        length -= half
    return start
