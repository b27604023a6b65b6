"""Losses on the squared distances between rows, a block of anchors at a time.

A block is float32 [anchors, rows padded to a tile]. It holds distances, which a loss replaces by its derivatives with
respect to them. `labels` is the rows' float32 classes, padded with −1.
"""

import numpy as np

from fenlei.compute.exponentials import exp
from fenlei.compute.jit import inline, kernel
from fenlei.compute.tiles import TILE_ROWS, TILE_WIDTH, product_tile, row_starts, squared_distance_tile
from fenlei.compute.vectors import bits, load, minimum, smallest, splat, store, total, where

_CHUNK_CELLS = 1 << 15  # of panels, to stay in the L2 cache while every anchor passes
_RUN = 16 * TILE_ROWS  # rows whose points and slopes stay in the cache for both products
_FAR = 30.0  # beyond the nearest row by this much, a weight is zero: tiny ones would slow the products that follow


@kernel
def fill_distances(points: np.ndarray, first: int, panels: np.ndarray, block: np.ndarray) -> None:
    """From points[first:], as many as the block has rows. A point's own distance, and the padding, are infinite."""
    depth, pitch = points.shape[1], block.shape[1]
    chunk = _CHUNK_CELLS // (depth * TILE_WIDTH) + 1
    for begin in range(0, len(panels), chunk):
        for top in range(0, len(block), TILE_ROWS):
            starts = row_starts(first + top, first + len(block), depth)
            for panel in range(begin, min(begin + chunk, len(panels))):
                sums = squared_distance_tile(points, starts, 1, panels, panel * depth * TILE_WIDTH, TILE_WIDTH, depth)
                for row in range(TILE_ROWS):
                    if top + row < len(block):
                        store(block, (top + row) * pitch + panel * TILE_WIDTH, sums[row])
    for row in range(len(block)):
        block[row, first + row] = np.inf
        for column in range(len(points), pitch):
            block[row, column] = np.inf


@inline
def _add_product(left: np.ndarray, at: int, down: int, along: int, right: np.ndarray, sums: np.ndarray) -> None:
    """sums[i] += Σₖ left[at + i · down + k · along] · right[k]. Both have rows of one length, in whole tiles."""
    pitch, left = sums.shape[1], left[at:]
    for column in range(0, pitch, TILE_WIDTH):
        for top in range(0, len(sums), TILE_ROWS):
            tile = product_tile(left, row_starts(top, len(sums), down), along, right, column, pitch, len(right))
            for row in range(TILE_ROWS):
                if top + row < len(sums):
                    at = (top + row) * pitch + column
                    store(sums, at, load(sums, at, TILE_WIDTH) + tile[row])


@kernel
def add_pulls(block: np.ndarray, pitch: int, first: int, points: np.ndarray, both_ways: bool, sums: np.ndarray) -> None:
    """For each slope s of an anchor i and a row j: sums[i] += s · points[j]; `both_ways`, sums[j] += s · points[i].

    The block comes flattened, from rows of length `pitch`.
    """
    stop = first + len(block) // pitch
    for start in range(0, len(points), _RUN):
        _add_product(block, start, pitch, 1, points[start : start + _RUN], sums[first:stop])
        if both_ways:
            _add_product(block, start, 1, pitch, points[first:stop], sums[start : start + _RUN])


@kernel
def nca_slopes(block: np.ndarray, first: int, labels: np.ndarray, weights: np.ndarray) -> float:
    """loss = Σ wᵢ (1 − pᵢ), where pᵢⱼ = softmax(−dᵢⱼ) and pᵢ sums it over i's class; ∂/∂dᵢⱼ = wᵢ pᵢⱼ ([same] − pᵢ)."""
    loss, pitch = 0.0, block.shape[1]
    for anchor in range(len(block)):
        row, label, weight = block[anchor], labels[first + anchor], weights[first + anchor]
        nearest = splat(np.float32(np.inf), TILE_WIDTH)
        for at in range(0, pitch, TILE_WIDTH):
            nearest = minimum(nearest, load(row, at, TILE_WIDTH))
        least = smallest(nearest)
        everyone = own = splat(np.float32(0), TILE_WIDTH)
        for at in range(0, pitch, TILE_WIDTH):
            exponents = least - load(row, at, TILE_WIDTH)
            odds = where(exponents > -_FAR, exp(exponents), 0.0)
            store(row, at, odds)
            everyone += odds
            own += where(load(labels, at, TILE_WIDTH) == label, odds, 0.0)
        whole = max(np.float64(total(everyone)), 1.0)
        right = total(own) / whole
        loss += weight * (1 - right)
        same, other = splat(np.float32(weight * (1 - right) / whole), TILE_WIDTH), -weight * right / whole
        for at in range(0, pitch, TILE_WIDTH):
            store(row, at, load(row, at, TILE_WIDTH) * where(load(labels, at, TILE_WIDTH) == label, same, other))
    return loss


@kernel
def lmnn_slopes(
    block: np.ndarray,
    first: int,
    labels: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    push: float,
    scratch: np.ndarray,
) -> float:
    """loss = Σᵢ wᵢ Σⱼ ((1 − push) dᵢⱼ + push Σₗ max(0, 1 + dᵢⱼ − dᵢₗ)), over i's targets j and other classes' rows l.

    `targets` is [rows, k], with −1 where a class has too few. `scratch` is float32 [2, k].
    """
    loss, pitch, k = 0.0, block.shape[1], targets.shape[1]
    margins, slopes = scratch[0], scratch[1]
    for anchor in range(len(block)):
        row, label, weight = block[anchor], labels[first + anchor], weights[first + anchor]
        reach = np.float32(0)
        for j in range(k):
            target = targets[first + anchor, j]
            margins[j], slopes[j] = 1 + row[target] if target >= 0 else 0.0, 1 - push
            loss += weight * (1 - push) * row[target] if target >= 0 else 0.0
            reach = max(reach, margins[j])
        for at in range(0, pitch, TILE_WIDTH):
            distances = where(load(labels, at, TILE_WIDTH) == label, np.inf, load(row, at, TILE_WIDTH))
            counts = splat(np.float32(0), TILE_WIDTH)
            for j in range(k if bits(distances < reach) else 0):
                intrudes = distances < margins[j]
                ones = where(intrudes, splat(np.float32(1), TILE_WIDTH), 0.0)
                loss += weight * push * total(where(intrudes, margins[j] - distances, 0.0))
                slopes[j] += push * total(ones)
                counts += ones
            store(row, at, counts * (-weight * push))
        for j in range(k):
            if targets[first + anchor, j] >= 0:
                row[targets[first + anchor, j]] = weight * slopes[j]
    return loss


@kernel
def find_targets(block: np.ndarray, first: int, labels: np.ndarray, targets: np.ndarray) -> None:
    """Each anchor's nearest rows of its own class, nearest first. `targets` starts at −1."""
    for anchor in range(len(block)):
        row, chosen = block[anchor], targets[first + anchor]
        last = np.inf
        for column in range(len(row)):
            if labels[column] == labels[first + anchor] and row[column] < last:
                place = len(chosen) - 1
                while place and (chosen[place - 1] < 0 or row[chosen[place - 1]] > row[column]):
                    chosen[place] = chosen[place - 1]
                    place -= 1
                chosen[place] = column
                last = row[chosen[-1]] if chosen[-1] >= 0 else np.inf
