"""Naive Bayes' loops over rows: counting, and adding up log likelihoods.

A feature's `threshold` turns x into 1 if x is above it and 0 if not; NaN leaves x as it is. A *tabled* feature t puts
x in a bin, and its bins are rows bounds[t] … bounds[t + 1] − 1 of one table [bins, classes].
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import DOUBLE_LANES, bits, fma, load, splat, store, where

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
def smooth_codes(bins: Bins, table: np.ndarray, alpha: float, bounds: np.ndarray, logs: np.ndarray) -> None:
    """ln((count + α) / (Σ counts + α · codes)) for the features that are codes, which `bounds` may give more of."""
    for tabled in range(len(bins.features)):
        counts, own = table[bins.bounds[tabled] : bins.bounds[tabled + 1]], logs[bounds[tabled] : bounds[tabled + 1]]
        for k in range(0 if bins.is_density[tabled] else table.shape[1]):
            whole = alpha * len(own)
            for code in range(len(counts)):
                whole += counts[code, k]
            log_whole = np.log(whole)
            for code in range(len(counts)):
                own[code, k] = np.log(counts[code, k] + alpha) - log_whole
            unused = np.log(alpha) - log_whole
            for code in range(len(counts), len(own)):
                own[code, k] = unused


@kernel
def add_tabled(dense: np.ndarray, bins: Bins, table: np.ndarray, scores: np.ndarray) -> int:
    """Returns how many cells are no known code, and so were left out."""
    (features, is_density, bounds, lefts), classes, unseen = bins, scores.shape[1], 0
    for top in range(0, len(dense), _STRIP):
        for tabled in range(len(features)):
            feature, first, count = np.uint64(features[tabled]), bounds[tabled], bounds[tabled + 1] - bounds[tabled]
            searches, done = is_density[tabled], top
            while classes == 2 and not searches and done < min(top + _STRIP, len(dense)):  # the usual case, in short
                code = dense[np.uint64(done), feature]
                if not 0 <= code < count:
                    break
                store(scores, 2 * done, load(scores, 2 * done, 2) + load(table, 2 * (first + np.int64(code)), 2))
                done += 1
            for row in range(done, min(top + _STRIP, len(dense)) if count else 0):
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


@inline
def _fill_panel(rows: np.ndarray, features: np.ndarray, terms: Terms, is_gaussian: bool, panel: np.ndarray) -> bool:
    """panel[at] = feature `at` of the rows, less its origin or binarized. Returns whether any cell is missing."""
    for row in range(len(rows)):
        cells = rows[row]
        for at in range(len(features)):
            panel[at, row] = cells[np.uint64(features[at])]
    gaps, one, used = False, splat(1.0, PANEL), (1 << len(rows)) - 1
    for at in range(len(features)):
        some, feature = load(panel, at * PANEL, PANEL), np.uint64(features[at])
        gaps |= bits(some != some) & used != 0
        if is_gaussian:
            store(panel, at * PANEL, some - terms.origins[feature])
        elif not np.isnan(terms.thresholds[feature]):
            threshold = terms.thresholds[feature]
            store(panel, at * PANEL, where(some > threshold, one, where(some <= threshold, 0.0, some)))
    return gaps


@inline
def _sum_panel(panel: np.ndarray, features: np.ndarray, terms: Terms, k: int, is_gaussian: bool, gaps: bool) -> Any:
    """Both flags are constants."""
    sums = splat(0.0, PANEL)
    for at in range(len(features)):
        some, feature = load(panel, at * PANEL, PANEL), np.uint64(features[at])
        if is_gaussian:
            z = fma(some, terms.slopes[feature, k], terms.shifts[feature, k])
            added = sums - z * z
        else:
            added = fma(some, terms.slopes[feature, k], sums)
        sums = where(some == some, added, sums - terms.constants[feature, k]) if gaps else added
    return sums


@kernel
def add_dense(
    dense: np.ndarray, features: np.ndarray, is_gaussian: bool, terms: Terms, panel: np.ndarray, scores: np.ndarray
) -> None:
    """scores[rows, classes] += the terms of `features`, all Gaussian or all linear. `panel` is scratch."""
    spare = len(panel) - 1
    for start in range(0, len(dense), PANEL):
        rows = dense[start : start + PANEL]
        for first in range(0, len(features), spare):
            some = features[first : first + spare]
            gaps = _fill_panel(rows, some, terms, is_gaussian, panel)
            for k in range(scores.shape[1]):
                if is_gaussian:
                    sums = (
                        _sum_panel(panel, some, terms, k, True, True)
                        if gaps
                        else _sum_panel(panel, some, terms, k, True, False)
                    )
                else:
                    sums = (
                        _sum_panel(panel, some, terms, k, False, True)
                        if gaps
                        else _sum_panel(panel, some, terms, k, False, False)
                    )
                store(panel, spare * PANEL, sums)
                for row in range(len(rows)):
                    scores[np.uint64(start + row), k] += panel[spare, row]


@kernel
def repeat_row(row: np.ndarray, scores: np.ndarray) -> None:
    """NumPy is slow to fill short rows."""
    for at in range(len(scores)):
        for k in range(len(row)):
            scores[at, k] = row[k]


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
