"""Naive Bayes' loops over rows: counting, and adding up log likelihoods.

A feature's `threshold` turns x into 1 if x is above it and 0 if not; NaN leaves x as it is. A *tabled* feature t puts
x in a bin, and its bins are rows bounds[t] … bounds[t + 1] − 1 of one table [bins, classes].
"""

from typing import NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import DOUBLE_LANES, fma, load, maximum, splat, store

PANEL = 4 * DOUBLE_LANES  # rows scored side by side
_STRIP = 64  # rows that stay in the cache while the tabled features take turns


class Bins(NamedTuple):
    """A code is its own bin. For a density, x is in the last bin whose left edge is not above it."""

    features: np.ndarray  # [tabled features]
    is_density: np.ndarray
    bounds: np.ndarray
    lefts: np.ndarray  # [bins]


class Terms(NamedTuple):
    """A feature that is not tabled adds to class k's score, beside a constant that is part of `base`:

    slopes[f, k] · x if it is `linear`, and −(slopes[f, k] · (x − origins[f]) + shifts[f, k])² if it is Gaussian.
    `constants[f, k]` is that constant, which a missing cell takes back.
    """

    base: np.ndarray
    slopes: np.ndarray
    shifts: np.ndarray
    constants: np.ndarray
    origins: np.ndarray
    thresholds: np.ndarray
    is_gaussian: np.ndarray


@inline
def _binarized(cell: float, threshold: float) -> float:
    return cell if np.isnan(threshold) else 1.0 if cell > threshold else 0.0


@kernel
def sum_dense(
    dense: np.ndarray, y: np.ndarray, weights: np.ndarray, origins: np.ndarray, thresholds: np.ndarray, sums: np.ndarray
) -> bool:
    """sums[p, k, f] += Σ w (x − origin)ᵖ over class k for p = 1, 2; sums[0] weighs the missing cells.

    Returns whether any cell is negative.
    """
    negative = False
    for row in range(len(dense)):
        weight, firsts, seconds = weights[row], sums[1, y[row]], sums[2, y[row]]
        gaps = False
        for feature in range(dense.shape[1]):
            cell = np.float64(dense[row, feature])
            deviation = _binarized(cell, thresholds[feature]) - origins[feature]
            deviation = 0.0 if np.isnan(cell) else deviation
            firsts[feature] += weight * deviation
            seconds[feature] += weight * deviation * deviation
            gaps |= not cell >= 0
        if gaps:
            absent = sums[0, y[row]]
            for feature in range(dense.shape[1]):
                absent[feature] += weight if np.isnan(dense[row, feature]) else 0.0
                negative |= dense[row, feature] < 0
    return negative


@kernel
def sum_sparse(
    bounds: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    first: int,
    threshold: float,
    sums: np.ndarray,
) -> bool:
    """As `sum_dense`, for the sparse features, which start at feature `first` and have origin 0."""
    negative = False
    for row in range(len(y)):
        weight, firsts, seconds = weights[row], sums[1, y[row], first:], sums[2, y[row], first:]
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            cell, column = values[at], np.uint32(columns[at])
            if not cell >= 0:
                if np.isnan(cell):
                    sums[0, y[row], first + column] += weight
                    continue
                negative = True
            cell = _binarized(cell, threshold)
            firsts[column] += weight * cell
            seconds[column] += weight * cell * cell
    return negative


@kernel
def find_ranges(dense: np.ndarray, ranges: np.ndarray) -> None:
    """ranges[:, f] = the least and the greatest cell, and the greatest fractional part."""
    lows, highs, fractions = ranges[0], ranges[1], ranges[2]
    for row in range(len(dense)):
        for feature in range(dense.shape[1]):
            cell = np.float64(dense[row, feature])
            fraction = cell - np.floor(cell)
            lows[feature] = cell if cell < lows[feature] else lows[feature]
            highs[feature] = cell if cell > highs[feature] else highs[feature]
            fractions[feature] = fraction if fraction > fractions[feature] else fractions[feature]


@kernel
def _density_bin(lefts: np.ndarray, first: int, count: int, cell: float) -> int:
    found, span = first, count
    while span > 1:
        half = span >> 1
        found = found + half if lefts[np.uint64(found + half)] <= cell else found
        span -= half
    return found


@kernel
def count_bins(dense: np.ndarray, y: np.ndarray, weights: np.ndarray, bins: Bins, table: np.ndarray) -> None:
    features, is_density, bounds, lefts = bins
    for top in range(0, len(dense), _STRIP):
        for tabled in range(len(features)):
            feature, first, count = np.uint64(features[tabled]), bounds[tabled], bounds[tabled + 1] - bounds[tabled]
            searches = is_density[tabled]
            for row in range(np.uint64(top), np.uint64(min(top + _STRIP, len(dense)))):
                cell = dense[row, feature]
                if not np.isnan(cell):
                    place = _density_bin(lefts, first, count, cell) if searches else first + np.int64(cell)
                    table[np.uint64(place), np.uint32(y[row])] += weights[row]


@kernel
def add_tabled(dense: np.ndarray, bins: Bins, table: np.ndarray, scores: np.ndarray) -> int:
    """Returns how many cells are no known code, and so were left out."""
    (features, is_density, bounds, lefts), classes, unseen = bins, scores.shape[1], 0
    for top in range(0, len(dense), _STRIP):
        for tabled in range(len(features)):
            feature, first, count = np.uint64(features[tabled]), bounds[tabled], bounds[tabled + 1] - bounds[tabled]
            searches = is_density[tabled]
            for row in range(top, min(top + _STRIP, len(dense)) if count else 0):
                cell = dense[np.uint64(row), feature]
                if np.isnan(cell) or not (searches or 0 <= cell < count):
                    unseen += not np.isnan(cell)
                    continue
                place = _density_bin(lefts, first, count, cell) if searches else first + np.int64(cell)
                own, logs = row * classes, place * classes
                if classes & 1:
                    store(scores, own, load(scores, own, 1) + load(table, logs, 1))
                for k in range(classes & 1, classes, 2):
                    store(scores, own + k, load(scores, own + k, 2) + load(table, logs + k, 2))
    return unseen


@kernel
def score_dense(
    dense: np.ndarray, gaussian: np.ndarray, linear: np.ndarray, terms: Terms, panel: np.ndarray, scores: np.ndarray
) -> None:
    """scores[rows, classes] = base + the terms of the features listed. `panel` is scratch, [features + 1, PANEL]."""
    classes, spare = scores.shape[1], len(panel) - 1
    for start in range(0, len(dense), PANEL):
        count = min(PANEL, len(dense) - start)
        for row in range(count):
            cells, gaps = dense[start + row], False
            for feature in range(len(cells)):
                panel[feature, row] = cells[feature]
            for feature in range(len(cells)):
                gaps |= np.isnan(cells[feature])
            for k in range(classes):
                scores[start + row, k] = terms.base[k]
            for feature in range(len(cells) if gaps else 0):
                if np.isnan(cells[feature]):
                    for k in range(classes):
                        scores[start + row, k] -= terms.constants[feature, k]
        for feature in gaussian:
            store(panel, feature * PANEL, load(panel, feature * PANEL, PANEL) - terms.origins[feature])
        for feature in linear:
            threshold, cells = terms.thresholds[feature], panel[feature]
            for row in range(PANEL):
                cells[row] = 0.0 if np.isnan(cells[row]) else _binarized(cells[row], threshold)
        for k in range(classes):
            sums = splat(0.0, PANEL)
            for feature in gaussian:
                z = fma(load(panel, feature * PANEL, PANEL), terms.slopes[feature, k], terms.shifts[feature, k])
                sums -= maximum(z * z, 0.0)  # 0 for a missing cell
            for feature in linear:
                sums = fma(load(panel, feature * PANEL, PANEL), terms.slopes[feature, k], sums)
            store(panel, spare * PANEL, sums)
            for row in range(count):
                scores[start + row, k] += panel[spare, row]


@kernel(reorder=True)
def add_sparse(
    bounds: np.ndarray, columns: np.ndarray, values: np.ndarray, first: int, terms: Terms, scores: np.ndarray
) -> None:
    """The sparse features' terms, as differences from those of a zero, which `base` and `constants` include."""
    threshold, is_gaussian, classes = terms.thresholds[first], terms.is_gaussian[first], scores.shape[1]
    slopes, shifts, constants = terms.slopes[first:], terms.shifts[first:], terms.constants[first:]
    for row in range(len(scores)):
        entries = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1]))
        if classes == 2 and not is_gaussian:
            pair = load(scores, 2 * row, 2)
            for at in entries:
                if np.isnan(values[at]):
                    pair -= load(constants, 2 * columns[at], 2)
                else:
                    pair = fma(load(slopes, 2 * columns[at], 2), _binarized(values[at], threshold), pair)
            store(scores, 2 * row, pair)
            continue
        for at in entries:
            column, cell = np.uint32(columns[at]), _binarized(values[at], threshold)
            if np.isnan(values[at]):
                for k in range(classes):
                    scores[row, k] -= constants[column, k]
            elif is_gaussian:
                for k in range(classes):
                    scores[row, k] -= slopes[column, k] * cell * (slopes[column, k] * cell + 2 * shifts[column, k])
            else:
                for k in range(classes):
                    scores[row, k] += slopes[column, k] * cell
