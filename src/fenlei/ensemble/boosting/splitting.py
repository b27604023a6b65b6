"""Finding a leaf's best split in its histogram.

A side with sums (G, H) takes the step v = −T(G) / (H + λ), where T shrinks by the L1 penalty, held to the leaf's
bounds. Its score is −v (2 T(G) + (H + λ) v), which is G² / (H + λ) when nothing constrains it. A split's gain is its
sides' scores less the leaf's own.
"""

from typing import Any, NamedTuple

import numpy as np

from fenlei.compute.draws import random_bits
from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import (
    bits,
    convert,
    fma,
    lane,
    load,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from fenlei.ensemble.boosting.histogram import cell_offset
from fenlei.ensemble.boosting.state import CATEGORY, CELL, GROUP, LINE, NUMBER, Coded

LEAST_HESSIAN = 1e-3
_ROUNDING = 1e-6  # of a leaf's score: a smaller gain may be an artefact of float32
_NO_SPLIT = np.float32(-np.inf)  # not zero: a step held to its bounds can score below that
_FEWEST_ROWS_OF_A_LEVEL = 10
_LEVEL_SMOOTHING = 10.0  # rows


class Units(NamedTuple):
    """One tree's settings in the units of its cells. Hessians are scaled to at most 1, so that products stay finite."""

    hessian: np.float32  # what one fixed-point unit of hessian is worth
    l1: np.float32
    l2: np.float32
    least_hessian: np.int32
    fewest_rows: np.int32
    step: float  # what one unit of a step is worth in scores
    gain: float  # what one unit of gain is worth in loss


@inline
def tree_units(settings: Any, scales: tuple[float, float]) -> Units:
    gradient_scale, hessian_scale = scales
    hessian = 1 / (2.0**30 + settings.l2 * hessian_scale)
    step = hessian * hessian_scale / gradient_scale
    return Units(
        np.float32(hessian),
        np.float32(settings.l1 * gradient_scale),
        np.float32(settings.l2 * hessian_scale * hessian),
        np.int32(min(np.ceil(LEAST_HESSIAN * hessian_scale), 2.0**31 - 1)),
        np.int32(settings.fewest_rows),
        step,
        step / gradient_scale / 2,
    )


@inline
def _step_and_score(gradient: Any, hessian: Any, node: Any, units: Units) -> tuple[Any, Any]:
    g, h = convert(gradient, np.float32), fma(convert(hessian, np.float32), units.hessian, units.l2)
    g -= minimum(maximum(g, -units.l1), units.l1)
    step = minimum(maximum((0 - g) / h, node.low), node.high)
    return step, (0 - step) * fma(h, step, g + g)


@inline
def step_and_score(gradient: int, hessian: int, node: Any, units: Units) -> tuple[float, float]:
    step, score = _step_and_score(splat(np.int32(gradient), 1), splat(np.int32(hessian), 1), node, units)
    return lane(step, 0), lane(score, 0)


@inline
def _line(histogram: np.ndarray, first: int, second: int) -> tuple[Any, Any, Any]:
    """One bin of two quads as (gradients, hessians, rows), the slots in the order 0 2 4 6 1 3 5 7.

    That order keeps each step inside a 128-bit half, where shuffles are several times faster.
    """
    a, b = load(histogram, first, 8), load(histogram, first + 8, 8)
    c, d = load(histogram, second, 8), load(histogram, second + 8, 8)
    low_ab = reinterpret(shuffle(a, b, (0, 8, 1, 9, 4, 12, 5, 13)), np.int64)
    low_cd = reinterpret(shuffle(c, d, (0, 8, 1, 9, 4, 12, 5, 13)), np.int64)
    high_ab = reinterpret(shuffle(a, b, (2, 10, 3, 11, 6, 14, 7, 15)), np.int64)
    high_cd = reinterpret(shuffle(c, d, (2, 10, 3, 11, 6, 14, 7, 15)), np.int64)
    return (
        reinterpret(shuffle(low_ab, low_cd, (0, 4, 2, 6)), np.int32),
        reinterpret(shuffle(low_ab, low_cd, (1, 5, 3, 7)), np.int32),
        reinterpret(shuffle(high_ab, high_cd, (0, 4, 2, 6)), np.int32),
    )


@inline
def _in_slot_order(lanes: Any) -> Any:
    return shuffle(lanes, lanes, (0, 4, 1, 5, 2, 6, 3, 7))


@inline
def _scan(
    histogram: np.ndarray, first: int, second: int, left: Any, node: Any, units: Units, directions: Any
) -> tuple[Any, Any]:
    """For eight slots, the best summed score of two sides and its bin, moving bins 1, 2, … into the sums `left`.

    `directions` is None if nothing constrains the steps, which compiles to a much shorter loop.
    """
    g, h, rows = left
    all_g, all_h, most_rows = (
        splat(node.total[0], GROUP),
        splat(node.total[1], GROUP),
        node.total[2] - units.fewest_rows,
    )
    best, best_at = splat(_NO_SPLIT, GROUP), splat(np.int32(0), GROUP)
    for at in range(LINE, second - first, LINE):
        more_g, more_h, more_rows = _line(histogram, first + at, second + at)
        g, h, rows = g + more_g, h + more_h, rows + more_rows
        if not bits(rows <= most_rows):
            break
        if directions is None:
            left_g, right_g = convert(g, np.float32), convert(all_g - g, np.float32)
            left_h = fma(convert(h, np.float32), units.hessian, units.l2)
            right_h = fma(convert(all_h - h, np.float32), units.hessian, units.l2)
            score = fma(left_g * left_g, right_h, right_g * right_g * left_h) / (left_h * right_h)
        else:
            left_step, left_score = _step_and_score(g, h, node, units)
            right_step, right_score = _step_and_score(all_g - g, all_h - h, node, units)
            rising = (right_step - left_step) * shuffle(directions, directions, (0, 2, 4, 6, 1, 3, 5, 7))
            score = where(rising >= 0, left_score + right_score, _NO_SPLIT)
        shortfall = (rows - units.fewest_rows) | (most_rows - rows) | (minimum(h, all_h - h) - units.least_hessian)
        score = where(shortfall < 0, _NO_SPLIT, score)
        best_at = where(score > best, splat(np.int32(at), GROUP), best_at)
        best = maximum(score, best)
    return _in_slot_order(best), _in_slot_order(best_at >> 4)


@inline
def _preference(settings: Any, seed: int, slot: int) -> float:
    """What a slot's gain counts for in this leaf: up to 1, or 0 if the slot was not drawn."""
    if settings.feature_share == 1 and settings.gain_noise == 0:
        return 1.0
    drawn = random_bits(seed, slot)
    if np.int64(drawn >> np.uint64(32)) * 2.0**-32 >= settings.feature_share:
        return 0.0
    return 1 - settings.gain_noise * np.int64(drawn & np.uint64(0xFFFFFFFF)) * 2.0**-32


@inline
def _offer(best: Any, gain: float, preference: float, slot: int) -> bool:
    """A slot that was not drawn ranks below all that were, so it is used only if none of those can split."""
    rank = gain * preference if preference else -1 / gain
    if not (rank > best.rank or (rank == best.rank and slot < best.slot)):
        return False
    best.rank, best.gain, best.slot = rank, gain, slot
    return True


@kernel
def _best_category_cut(
    histogram: np.ndarray, first: int, bin_count: int, node: Any, units: Units, keys: np.ndarray, ordered: np.ndarray
) -> tuple[np.float32, int, int]:
    """Sort the levels by their mean gradient into `ordered`, and find the best cut: (score, levels left of it, levels).

    Rare levels stand together with the missing cells, as bin 0.
    """
    smoothing = np.float32(_LEVEL_SMOOTHING * node.total[1] / node.total[2] + 1)
    fewest = min(units.fewest_rows, _FEWEST_ROWS_OF_A_LEVEL)
    pooled, count = load(histogram, first, CELL), 0
    for bin_ in range(bin_count - 1, -1, -1):
        cell = load(histogram, first + bin_ * LINE, CELL) if bin_ else pooled
        if lane(cell, 2) < (fewest if bin_ else 1):
            pooled += cell
            continue
        key, at = np.float32(lane(cell, 0)) / (np.float32(lane(cell, 1)) + smoothing), count
        while at and keys[np.uint64(at - 1)] > key:
            keys[np.uint64(at)], ordered[np.uint64(at)] = keys[np.uint64(at - 1)], ordered[np.uint64(at - 1)]
            at -= 1
        keys[np.uint64(at)], ordered[np.uint64(at)] = key, bin_
        count += 1
    left, whole, best, best_cut = splat(np.int32(0), CELL), load(node.total, 0, CELL), _NO_SPLIT, 0
    for at in range(count - 1):
        left += load(histogram, first + ordered[at] * LINE, CELL) if ordered[at] else pooled
        right = whole - left
        least = minimum(left, right)
        _, scores = _step_and_score(shuffle(left, right, (0, 4)), shuffle(left, right, (1, 5)), node, units)
        allowed = (lane(least, 2) >= units.fewest_rows) & (lane(least, 1) >= units.least_hessian)
        score = lane(scores, 0) + lane(scores, 1) if allowed else _NO_SPLIT
        best, best_cut = max(score, best), at + 1 if score > best else best_cut
    return best, best_cut, count


@inline
def _describe_category_cut(
    best: Any, node: Any, histogram: Any, first: int, ordered: Any, cut: int, count: int
) -> None:
    """Levels too rare to be sorted, or absent, go with the missing cells; without any of those, to the larger side."""
    left, right, missing_at = splat(np.int32(0), CELL), splat(np.int32(0), CELL), -1
    for at in range(count):
        if ordered[at] == 0:
            missing_at = at
        elif at < cut:
            left += load(histogram, first + ordered[at] * LINE, CELL)
        else:
            right += load(histogram, first + ordered[at] * LINE, CELL)
    best.missing_left = missing_at < cut if missing_at >= 0 else lane(left, 2) >= lane(right, 2)
    store(best.left, 0, load(node.total, 0, CELL) - right if best.missing_left else left)
    store(best.right_bins, 0, splat(np.uint8(0 if best.missing_left else 255), 32))
    for at in range(count):
        if (at < cut) != best.missing_left:
            best.right_bins[ordered[at] >> 3] ^= 1 << (ordered[at] & 7)


@kernel
def find_split(
    coded: Coded,
    settings: Any,
    units: Units,
    seed: int,
    histogram: np.ndarray,
    groups: tuple[int, int],
    node: Any,
    sorting: tuple[np.ndarray, np.ndarray],
    best: Any,
) -> None:
    """Write the best split of `node` among some groups into `best`. Ties go to the lowest slot."""
    best.rank, (keys, ordered) = -np.inf, sorting
    own_score = step_and_score(node.total[0], node.total[1], node, units)[1]
    least_gain = max(abs(own_score) * _ROUNDING, settings.least_gain / units.gain)
    for group in range(groups[0], groups[1]):
        slots = group * GROUP
        kinds = load(coded.kinds, slots, GROUP)
        first, second = coded.quad_lines[2 * group] * LINE, coded.quad_lines[2 * group + 1] * LINE
        missing = _line(histogram, first, second)
        turns = (1 + (bits((_in_slot_order(missing[2]) > 0) & (kinds == NUMBER)) != 0)) * (bits(kinds == NUMBER) != 0)
        for missing_left in range(turns):
            start = missing[0] * missing_left, missing[1] * missing_left, missing[2] * missing_left
            if settings.is_constrained:
                directions = load(coded.directions, slots, GROUP)
                scores, bins = _scan(histogram, first, second, start, node, units, directions)
            else:
                scores, bins = _scan(histogram, first, second, start, node, units, None)
            gains = scores - own_score
            hopeful = bits((gains > least_gain) & (gains >= best.rank * 0.999) & (kinds == NUMBER))
            for at in range(GROUP if hopeful else 0):
                slot = slots + at
                if hopeful >> at & 1 and _offer(best, lane(gains, at), _preference(settings, seed, slot), slot):
                    best.bin, best.missing_left = lane(bins, at), missing_left
        for slot in range(slots, slots + (GROUP if bits(kinds == CATEGORY) else 0)):
            preference = _preference(settings, seed, slot)
            if coded.kinds[slot] == CATEGORY and (preference or best.rank < 0):
                first = cell_offset(coded.quad_lines, slot, 0)
                score, cut, count = _best_category_cut(
                    histogram, first, coded.bin_counts[slot], node, units, keys, ordered
                )
                if score - own_score > least_gain and _offer(best, score - own_score, preference, slot):
                    _describe_category_cut(best, node, histogram, first, ordered, cut, count)
    if best.rank > -np.inf and coded.kinds[best.slot] == NUMBER:
        first = cell_offset(coded.quad_lines, best.slot, 0)
        left = splat(np.int32(0), CELL)
        for bin_ in range(1 - best.missing_left, best.bin + 1):
            left += load(histogram, first + bin_ * LINE, CELL)
        store(best.left, 0, left)
        if not histogram[first + 2]:  # a missing value first met at prediction goes with the majority
            best.missing_left = lane(left, 2) >= node.total[2] - lane(left, 2)
