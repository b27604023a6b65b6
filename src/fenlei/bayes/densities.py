"""Kernel densities from histograms that add up exactly.

A bin is a power of two wide, so more rows only ever join whole bins. Only bins that hold a row are kept, so a far
outlier or a long tail costs the rest no detail.
"""

import math

import numpy as np

from fenlei.compute.jit import kernel

MOST_BINS = 256
_SPIKE = 0.3  # the share of all rows in one bin
_REACH = 6  # bandwidths, beyond which the kernel counts as zero


@kernel
def _list_bins(ordered: np.ndarray, width: float, lefts: np.ndarray) -> int:
    """Writes the left edges of the bins in use. Returns how many, or one more than `lefts` can hold."""
    at = count = 0
    while at < len(ordered):
        if count == len(lefts):
            return count + 1
        lefts[count] = np.floor(ordered[at] / width) * width
        edge, above, at, count = lefts[count] + width, len(ordered), at + 1, count + 1
        while at < above:
            middle = (at + above) // 2
            at, above = (middle + 1, above) if ordered[middle] < edge else (at, middle)
    return count


def lay_bins(cells: np.ndarray, least_width: float = 0.0) -> tuple[float, np.ndarray]:
    """The least width at which the cells use no more than MOST_BINS bins, and the left edges of those."""
    ordered, lefts = np.sort(cells[~np.isnan(cells)]).astype(np.float64, copy=False), np.empty(MOST_BINS)
    if not len(ordered):
        return 0.0, ordered
    high = math.frexp(max(-ordered[0], ordered[-1], 1e-280))[1]
    low = max(high - 50, math.frexp(least_width or 1e-300)[1] - 1)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if _list_bins(ordered, 2.0**middle, lefts) <= MOST_BINS else (middle + 1, high)
    return 2.0**low, lefts[: _list_bins(ordered, 2.0**low, lefts)]


def _bandwidths(points: np.ndarray, counts: np.ndarray, width: float) -> np.ndarray:
    """Silverman's rule for each class, but no finer than the values themselves are.

    The height of a spike, such as a column's many zeros, goes by the bandwidth. So there the classes share one.
    """
    pooled = counts.sum(axis=1, keepdims=True)
    if pooled.max() > _SPIKE * pooled.sum():
        counts = pooled.repeat(counts.shape[1], axis=1)
    weights = np.maximum(counts.sum(axis=0), 1e-300)
    shares = counts / weights
    deviations = np.sqrt((np.square(points[:, None] - points @ shares) * shares).sum(axis=0))
    below = shares.cumsum(axis=0) + 1e-9
    quartile_range = points[(below >= 0.75).argmax(axis=0)] - points[(below >= 0.25).argmax(axis=0)]
    spreads = np.where(quartile_range > 0, np.minimum(deviations, quartile_range / 1.34), deviations)
    usual_gap = np.sort(np.diff(points))[(len(points) - 2) // 2]
    return np.maximum(0.9 * spreads * np.maximum(weights, 1) ** -0.2, max(width / 2, usual_gap / 6))


@kernel
def _spread(points: np.ndarray, counts: np.ndarray, bandwidths: np.ndarray, knots: np.ndarray, out: np.ndarray) -> None:
    """out[knot, k] += Σ counts[point, k] · the normal density at the knot, around the point."""
    for k in range(len(bandwidths)):
        first, rate = 0, 1 / bandwidths[k]
        for point in range(len(points)):
            height = counts[point, k] * rate / math.sqrt(2 * math.pi)
            while (points[point] - knots[first]) * rate > _REACH:  # each point is a knot, so this stops
                first += 1
            for knot in range(first, len(knots) if height else 0):
                distance = (knots[knot] - points[point]) * rate
                if distance > _REACH:
                    break
                out[knot, k] += height * math.exp(-0.5 * distance * distance)


def log_densities(lefts: np.ndarray, width: float, counts: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The left edges of some stretches that cover all numbers, and the log densities [stretches, classes] on them.

    `alpha` rows are spread evenly over the range, so that no gap is impossible. A constant has no stretches.
    """
    if len(lefts) < 2:
        return lefts[:0], counts[:0]
    points = lefts - lefts[0]
    knots = np.union1d(points, np.linspace(0, points[-1], MOST_BINS))
    sums = np.zeros((len(knots), counts.shape[1]))
    _spread(points, counts, _bandwidths(points, counts, width), knots, sums)
    with np.errstate(divide="ignore"):
        logs = np.logaddexp(np.log(sums), math.log(alpha) - math.log(points[-1])) - np.log(counts.sum(axis=0) + alpha)
    return np.append(-np.inf, lefts[0] + (knots[:-1] + knots[1:] + width) / 2), logs
