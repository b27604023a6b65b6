"""One pass of `coordinate.py`."""

import numpy as np

from fenlei.compute.draws import random_below
from fenlei.compute.jit import inline, kernel


@inline
def _dot(parts: tuple[np.ndarray, ...], row: int, weights: np.ndarray) -> float:
    """In four running sums, so that one addition does not wait for the last."""
    bounds, columns, values = parts
    start, stop = np.uint64(bounds[row]), np.uint64(bounds[row + 1])
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    a = b = c = d = 0.0
    while start + four <= stop:
        a += values[start] * weights[np.uint32(columns[start])]
        b += values[start + one] * weights[np.uint32(columns[start + one])]
        c += values[start + two] * weights[np.uint32(columns[start + two])]
        d += values[start + three] * weights[np.uint32(columns[start + three])]
        start += four
    for at in range(start, stop):
        a += values[at] * weights[np.uint32(columns[at])]
    return (a + b) + (c + d)


@kernel(reorder=True)
def sweep(
    parts: tuple[np.ndarray, ...],
    bias: float,
    damping: float,
    rows: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    squared: bool,
    order: np.ndarray,
    seed: int,
    margin: float,
    moves: bool,
    alphas: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, float, float, float]:
    """Visit the rows of `order`, shuffled if it `moves` their α, and move to its front those still worth visiting.

    A row is dropped when its slope presses it against a bound by more than `margin`. `norms` is |x|², or −1 until it is
    needed. Returns the rows kept, the objective gained, the duality gap seen, and the worst violation.
    """
    bounds, columns, values = parts
    kept, gained, gap, worst = 0, 0.0, 0.0, 0.0
    offset, aim = offsets[0], offsets[1]
    for position in range(len(order)):
        other = position + (random_below(seed, position, len(order) - position) if moves else 0)
        row = order[other]
        order[other] = order[position]
        alpha, cost = alphas[row], costs[row]
        cap, ridge = (np.inf, 0.5 / cost) if squared else (cost, 0.0)
        shortfall = 1 - targets[row] * (_dot(parts, rows[row], weights) + bias * offset)
        slope, loss = shortfall - ridge * alpha, max(shortfall, 0.0)
        gap += cost * loss * (loss if squared else 1.0) - alpha * shortfall + ridge * alpha * alpha / 2
        is_pressed = (alpha == 0 and slope <= 0) or (alpha == cap and slope >= 0)
        if is_pressed and abs(slope) > margin:
            continue
        order[kept] = row
        kept += 1
        if is_pressed:
            continue
        worst = max(worst, abs(slope))
        if not moves:
            continue
        start, stop = np.uint64(bounds[rows[row]]), np.uint64(bounds[rows[row] + 1])
        if norms[row] < 0:
            norm = 0.0
            for at in range(start, stop):
                norm += values[at] * values[at]
            norms[row] = norm
        curvature = max(norms[row] + ridge + damping * bias * bias, 1e-300)
        alphas[row] = min(max(alpha + slope / curvature, 0.0), cap)
        step = alphas[row] - alpha
        true_slope = slope + targets[row] * bias * (offset - aim)
        gained += step * (true_slope - step * (norms[row] + ridge + bias * bias) / 2)
        step *= targets[row]
        for at in range(start, stop):
            weights[np.uint32(columns[at])] += step * values[at]
        offset, aim = offset + damping * step * bias, aim + step * bias
    offsets[0], offsets[1] = offset + moves * damping * (aim - offset), aim
    return kept, gained, gap + (aim - offset) ** 2 / 2, worst
