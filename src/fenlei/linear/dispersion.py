"""The negative binomial's dispersion, by maximum likelihood.

It is nearly orthogonal to the coefficients, so fitting each in turn takes only a few rounds.
"""

import math

import numpy as np

from fenlei.linear.families import Family
from fenlei.linear.losses import NEGATIVE_BINOMIAL
from fenlei.linear.sums import Data

_LEAST_EXCESS = 1e-5  # of the variance over the mean, relatively; below it the counts are Poisson


def best_dispersion(data: Data, at: np.ndarray, start: float) -> float:
    """For fixed coefficients, by Newton's method on the logarithm. 0 if the counts vary no more than Poisson's."""
    dispersion, low, high = start or 1.0, 0.0, math.inf
    for _ in range(100):
        sums = data.under(Family(NEGATIVE_BINOMIAL, dispersion=dispersion))
        first, second, _ = sums.dispersion_slopes(at)
        totals = sums.totals()
        if first > 0 and dispersion * max(totals.targets[0] / totals.weight, 1) < _LEAST_EXCESS:
            return 0.0
        low, high = (low, dispersion) if first > 0 else (dispersion, high)
        step = -first / second if abs(first) < 2 * second else -math.copysign(2, first)
        dispersion *= math.exp(step)
        if abs(step) < 1e-4:
            break
        if not low < dispersion < high:
            dispersion = math.sqrt(low * high)
    return dispersion
