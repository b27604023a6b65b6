"""Random numbers as a function of a seed and a counter, so that they do not depend on which thread asks, or when."""

import numpy as np

from fenlei.compute.jit import inline


@inline
def random_bits(seed: int, counter: int) -> np.uint64:
    """Output number `counter` of the SplitMix64 generator that starts at `seed`."""
    bits = np.uint64(seed) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_fraction(seed: int, counter: int) -> float:
    """Uniform on [0, 1)."""
    return np.int64(random_bits(seed, counter) >> np.uint64(11)) * 2.0**-53


@inline
def random_below(seed: int, counter: int, stop: int) -> np.int64:
    """Uniform on 0 … stop − 1, for `stop` under 2³²."""
    return np.int64(((random_bits(seed, counter) >> np.uint64(32)) * np.uint64(stop)) >> np.uint64(32))
