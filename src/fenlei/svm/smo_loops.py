"""The inner loops of SMO, on the problem of `problem.py`.

`gradient` is t − Kβ. Raising βᵢ gains gradient[i] + rise(βᵢ) a unit, and lowering it loses gradient[i] + fall(βᵢ).
At the optimum the best gain is no more than the least loss; their difference is the gap.
"""

from typing import Any

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import (
    DOUBLE_LANES,
    convert,
    fma,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)

LANES = 2 * DOUBLE_LANES
NEVER_CACHED, EVICTED = -1, -2

_LEAST_CURVATURE = 1e-12


@inline
def _rise(beta: float, upper: float, epsilon: float) -> float:
    return -np.inf if beta >= upper else epsilon if beta < 0 else -epsilon


@inline
def _fall(beta: float, lower: float, epsilon: float) -> float:
    return np.inf if beta <= lower else -epsilon if beta > 0 else epsilon


@inline
def _is_free(beta: float, lower: float, upper: float) -> bool:
    return (beta != 0) & (beta > lower) & (beta < upper)


@kernel
def measure_slopes(
    box: tuple[Any, ...], beta: np.ndarray, gradient: np.ndarray, slopes: np.ndarray
) -> tuple[float, float, int]:
    """Set slopes[0] to the gains and slopes[1] to minus the losses. Returns best gain, least loss, free variables."""
    lower, upper, epsilon = box
    best, least, free = -np.inf, np.inf, 0
    for at in range(len(beta)):
        gain = gradient[at] + _rise(beta[at], upper[at], epsilon)
        loss = gradient[at] + _fall(beta[at], lower[at], epsilon)
        slopes[0, at], slopes[1, at] = gain, -loss
        best, least = max(best, gain), min(least, loss)
        free += _is_free(beta[at], lower[at], upper[at])
    return best, least, free


@kernel
def _highest(scores: np.ndarray, floor: float, heap: np.ndarray) -> int:
    """Put in `heap` the positions of the highest scores above `floor`, and return how many."""
    size = 0
    for at in range(len(scores)):
        if scores[at] > floor:
            if size < len(heap):
                hole = size
                size += 1
                while hole and scores[heap[(hole - 1) >> 1]] > scores[at]:
                    heap[hole] = heap[(hole - 1) >> 1]
                    hole = (hole - 1) >> 1
            else:
                hole = 0
                while 2 * hole + 1 < size:
                    child = 2 * hole + 1
                    child += child + 1 < size and scores[heap[child + 1]] < scores[heap[child]]
                    if scores[heap[child]] >= scores[at]:
                        break
                    heap[hole] = heap[child]
                    hole = child
            heap[hole] = at
            if size == len(heap):
                floor = scores[heap[0]]
    return size


@kernel
def choose_working_set(
    box: tuple[Any, ...],
    beta: np.ndarray,
    slopes: np.ndarray,
    floors: tuple[float, float],
    previous: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """The worst violators on each side, then the newest free members of the last set, which stops it zigzagging."""
    lower, upper, _ = box
    room = len(chosen)
    for member in previous:
        if room > len(chosen) // 2 and _is_free(beta[member], lower[member], upper[member]):
            room -= 1
            chosen[room] = member
            slopes[0, member] = slopes[1, member] = -np.inf
    count = _highest(slopes[0], floors[0], chosen[: room // 2])
    for at in range(count):
        slopes[1, chosen[at]] = -np.inf
    count += _highest(slopes[1], floors[1], chosen[count:room])
    kept = len(chosen) - room
    for at in range(kept // 2):
        chosen[room + at], chosen[-1 - at] = chosen[-1 - at], chosen[room + at]
    for at in range(kept):
        chosen[count + at] = chosen[room + at]
    return count + kept


@kernel
def reserve_slots(
    box: tuple[Any, ...],
    beta: np.ndarray,
    working: np.ndarray,
    slot_of: np.ndarray,
    holders: np.ndarray,
    hand: int,
    missing: np.ndarray,
) -> tuple[int, int, int]:
    """Give each of `working` a slot in the cache, and list in `missing` those whose rows must be computed.

    The hand goes round the slots. On its first lap it spares free variables, whose rows will be wanted again.
    Returns the number missing, how many of them had been evicted, and the hand.
    """
    lower, upper, _ = box
    count = evicted = passed = 0
    for member in working:
        if slot_of[member] >= 0:
            holders[slot_of[member]] = -2 - member  # pinned
    for member in working:
        if slot_of[member] >= 0:
            continue
        while True:
            hand = hand + 1 if hand + 1 < len(holders) else 0
            passed += 1
            held = holders[hand]
            if held == -1:
                break
            if held >= 0 and (passed > len(holders) or not _is_free(beta[held], lower[held], upper[held])):
                slot_of[held] = EVICTED
                break
        evicted += slot_of[member] == EVICTED
        slot_of[member], holders[hand], missing[count] = hand, -2 - member, member
        count += 1
    for member in working:
        holders[slot_of[member]] = member
    return count, evicted, hand


@inline
def _moved(beta: float, step: float, limit: float) -> float:
    """Lands exactly on a limit that it reaches to within rounding."""
    return limit if abs(step) >= abs(limit - beta) * (1 - 1e-13) else beta + step


@kernel
def gather_square(block: np.ndarray, rows: np.ndarray, columns: np.ndarray, square: np.ndarray) -> None:
    for i in range(len(rows)):
        row, out = block[rows[i]], square[i]
        for j in range(len(columns)):
            out[j] = row[np.uint64(columns[j])]


@kernel
def solve_working_set(
    box: tuple[Any, ...],
    beta: np.ndarray,
    gradient: np.ndarray,
    working: np.ndarray,
    tolerance: float,
    most_steps: int,
    square: np.ndarray,
    scratch: np.ndarray,
    changed_members: np.ndarray,
    decreases: np.ndarray,
) -> tuple[int, int]:
    """SMO on the working set alone, with the second-order choice of Fan, Chen and Lin (2005).

    `square` is the set's own kernel matrix, and `scratch` room for six vectors, each padded to LANES. Updates
    `beta`, and lists by how much each changed variable fell. Returns the steps taken and the number changed.
    """
    lower, upper, epsilon = box
    size, pitch = len(working), square.shape[1]
    span = (size + LANES - 1) // LANES * LANES
    local, slope, rise, fall, diagonal, position = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
        scratch[5],
    )
    for i in range(span):
        slope[i], rise[i], fall[i], diagonal[i], position[i] = 0.0, -np.inf, np.inf, 0.0, i
    for i in range(size):
        member = working[i]
        local[i], slope[i], diagonal[i] = beta[member], gradient[member], square[i, i]
        rise[i], fall[i] = _rise(local[i], upper[member], epsilon), _fall(local[i], lower[member], epsilon)

    steps, i, j, step = 0, 0, 0, 0.0
    while steps < most_steps:
        gains, where_best = splat(-np.inf, LANES), splat(0.0, LANES)
        losses = splat(np.inf, LANES)
        for at in range(0, span, LANES):
            row_i, row_j = load(square, i * pitch + at, LANES), load(square, j * pitch + at, LANES)
            slopes = fma(convert(row_j, np.float64) - convert(row_i, np.float64), step, load(slope, at, LANES))
            store(slope, at, slopes)
            gain = slopes + load(rise, at, LANES)
            where_best = where(gain > gains, load(position, at, LANES), where_best)
            gains, losses = maximum(gain, gains), minimum(slopes + load(fall, at, LANES), losses)
        best = largest(gains)
        if not best - smallest(losses) > tolerance:
            break
        i = int(smallest(where(gains == best, where_best, np.inf)))

        gains = splat(0.0, LANES)
        for at in range(0, span, LANES):
            lead = maximum(best - (load(slope, at, LANES) + load(fall, at, LANES)), 0.0)
            row_i = convert(load(square, i * pitch + at, LANES), np.float64)
            gain = lead * lead / maximum(fma(row_i, -2.0, load(diagonal, at, LANES) + diagonal[i]), _LEAST_CURVATURE)
            where_best = where(gain > gains, load(position, at, LANES), where_best)
            gains = maximum(gain, gains)
        if not largest(gains) > 0:
            break
        j = int(smallest(where(gains == largest(gains), where_best, np.inf)))

        # Neither crosses zero in one step, since the slope of ε|β| changes there.
        ceiling = 0.0 if local[i] < 0 else upper[working[i]]
        floor = 0.0 if local[j] > 0 else lower[working[j]]
        curvature = max(diagonal[i] + diagonal[j] - 2.0 * square[i, j], _LEAST_CURVATURE)
        step = min((best - slope[j] - fall[j]) / curvature, min(ceiling - local[i], local[j] - floor))
        local[i], local[j] = _moved(local[i], step, ceiling), _moved(local[j], -step, floor)
        for k in (i, j):
            rise[k], fall[k] = _rise(local[k], upper[working[k]], epsilon), _fall(local[k], lower[working[k]], epsilon)
        steps += 1

    changed = 0
    for k in range(size):
        member = working[k]
        if local[k] != beta[member]:
            changed_members[changed], decreases[changed] = member, beta[member] - local[k]
            beta[member] = local[k]
            changed += 1
    return steps, changed


@kernel
def conclude(
    box: tuple[Any, ...], targets: np.ndarray, beta: np.ndarray, gradient: np.ndarray, best: float, least: float
) -> tuple[float, float]:
    """The intercept, on which the free variables agree, and the objective."""
    lower, upper, epsilon = box
    slopes, free, objective = 0.0, 0, 0.0
    for at in range(len(beta)):
        objective += beta[at] * (targets[at] + gradient[at]) / 2 - epsilon * abs(beta[at])
        if _is_free(beta[at], lower[at], upper[at]):
            slopes, free = slopes + gradient[at] + _rise(beta[at], upper[at], epsilon), free + 1
    if free:
        return slopes / free, objective
    # With one side empty, as when a fold lacks a class, only one of the two is finite.
    return least if best == -np.inf else best if least == np.inf else (best + least) / 2, objective
