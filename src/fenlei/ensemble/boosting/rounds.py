"""Boosting rounds, fused into one kernel that each thread of a team runs."""

from typing import Any

import numpy as np

from fenlei.compute.barrier import meet
from fenlei.compute.draws import random_bits
from fenlei.compute.jit import inline, kernel
from fenlei.ensemble.boosting.gradients import (
    POISSON,
    QUANTILE,
    SQUARED,
    fill_cells,
    fixed_point_scale,
    held_out_loss,
    update_gradients,
)
from fenlei.ensemble.boosting.grower import crew_meets, grow_tree
from fenlei.ensemble.boosting.partition import sample_rows
from fenlei.ensemble.boosting.splitting import LEAST_HESSIAN, tree_units
from fenlei.ensemble.boosting.state import BLOCK, Coded, Crew, Rows, Scratch

_EXTRA_BITS = 2.0**31
_CACHED_ROWS = 1 << 14
# Where the hessian is nearly zero, as for a rare class, a full Newton step overshoots so far that boosting diverges.
_LONGEST_LOGIT_STEP = 1.0
_LONGEST_LOG_STEP = 0.7


@inline
def _own_pieces(crew: Crew, member: int, scratch: Scratch) -> tuple[range, int]:
    """Which of how many pieces of each leaf this member attends to, so that the crew attends to each row once.

    The same piece of every leaf lies in about the same stretch of the table, which so stays in the cache.
    """
    members = 1 if len(crew.partials) else len(crew.totals)
    place, each = member % members, len(scratch.order) // (members * _CACHED_ROWS) + 1
    return range(place * each, (place + 1) * each), members * each


@inline
def _piece(start: int, stop: int, piece: int, pieces: int) -> slice:
    return slice(start + (stop - start) * piece // pieces, start + (stop - start) * (piece + 1) // pieces)


@kernel
def exact_sums(
    rows: Rows, output: int, is_coarse: bool, scales: tuple[float, float], own: np.ndarray
) -> tuple[np.int64, np.int64]:
    """Σ gradient and Σ hessian with 31 more bits than the cells have."""
    gradients, hessians = rows.gradients[output, 0], rows.gradients[output, 1]
    gradient_scale, hessian_scale = np.float32(scales[0] * _EXTRA_BITS), np.float32(scales[1] * _EXTRA_BITS)
    gradient = hessian = np.int64(0)
    for row in own:
        repeats = 1 if is_coarse else rows.repeats[row]
        gradient += np.int64(gradients[row] * gradient_scale) * repeats
        hessian += np.int64(hessians[row] * hessian_scale) * repeats
    return gradient, hessian


@inline
def newton_step(settings: Any, scales: tuple[float, float], node: Any, sums: tuple[int, int]) -> float:
    """A leaf's value, from the `exact_sums` of its rows."""
    units, gradient, hessian = tree_units(settings, scales), sums[0] / scales[0], sums[1] / scales[1]
    gradient, hessian = gradient / _EXTRA_BITS, hessian / _EXTRA_BITS
    gradient -= min(max(gradient, -settings.l1), settings.l1)
    step = -gradient / max(hessian + settings.l2, LEAST_HESSIAN)
    step = settings.rate * min(max(step, node.low * units.step), node.high * units.step)
    longest = (
        np.inf if settings.loss == SQUARED else _LONGEST_LOG_STEP if settings.loss == POISSON else _LONGEST_LOGIT_STEP
    )
    return min(max(step, -longest), longest)


@kernel
def _set_leaf_values(
    rows: Rows,
    settings: Any,
    scales: tuple[float, float],
    output: int,
    leaves: int,
    barrier: np.ndarray,
    crew: Crew,
    member: int,
    scratch: Scratch,
) -> bool:
    """Give each leaf its Newton step, and add that to its rows' scores. False if the crew gave up."""
    ranges, scores, own_sums = scratch.ranges, rows.scores[output], crew.exact_sums[member]
    own_pieces, pieces = _own_pieces(crew, member, scratch)
    for leaf in range(leaves):
        own_sums[leaf, 0] = own_sums[leaf, 1] = 0
    for piece in own_pieces:
        for leaf in range(leaves):
            own = scratch.order[_piece(ranges[leaf, 0], ranges[leaf, 1], piece, pieces)]
            more = exact_sums(rows, output, settings.is_coarse, scales, own)
            own_sums[leaf, 0] += more[0]
            own_sums[leaf, 1] += more[1]
    if not crew_meets(barrier, crew, member):
        return False
    for leaf in range(leaves):
        gradient = hessian = 0
        for sums in crew.exact_sums[:, leaf]:
            gradient, hessian = gradient + sums[0], hessian + sums[1]
        node = scratch.nodes[scratch.leaf_nodes[leaf]]
        node.value = newton_step(settings, scales, node, (gradient, hessian))
    for piece in own_pieces:
        for leaf in range(leaves):
            step = scratch.nodes[scratch.leaf_nodes[leaf]].value
            for part in (0, 2):
                for row in scratch.order[_piece(ranges[leaf, part], ranges[leaf, part + 1], piece, pieces)]:
                    scores[row] += step
    return crew_meets(barrier, crew, member)


@inline
def tree_seed(settings: Any, tree: int) -> np.int64:
    return np.int64(random_bits(settings.seed, tree))


@inline
def fill_root(
    rows: Rows,
    settings: Any,
    output: int,
    scales: tuple[float, float],
    seed: int,
    own_rows: tuple[int, int],
    cells: np.ndarray,
    scratch: Scratch,
    total: np.ndarray,
) -> None:
    """Make the cells of some rows, put those rows in leaf 0, and sum the sampled ones into `total`."""
    start, stop = own_rows
    fill_cells(rows, settings, output, scales, seed, start, min(stop, settings.learned_rows), cells)
    sampled = sample_rows(settings, ~seed, start, stop, cells, scratch.order, scratch.spare, total)
    root = scratch.ranges[0]
    root[0], root[1], root[2], root[3] = 0, sampled, sampled, stop - start


@kernel
def run_rounds(
    coded: Coded,
    rows: Rows,
    settings: Any,
    first_round: int,
    barrier: np.ndarray,
    thread: int,
    crew: Crew,
    scratch: Scratch,
    trees: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Fill trees, NODE[rounds, outputs, nodes], and the held-out losses, float64[rounds, blocks].

    Either the whole team is one crew, or each thread is a crew and they take the outputs in turn. Quantile and Huber
    losses run a round at a time and leave the values to the booster's line search.
    """
    threads, members, blocks = len(barrier) - 1, len(crew.totals), rows.magnitudes.shape[1]
    member, learned_blocks = thread % members, (settings.learned_rows + BLOCK - 1) // BLOCK
    start, stop = np.int64(0), settings.all_rows
    if len(crew.row_blocks):
        start, stop = crew.row_blocks[member] * BLOCK, min(crew.row_blocks[member + 1] * BLOCK, stop)
    cells = crew.cells[member * (not len(crew.partials))]
    for turn in range(len(trees)):
        update_gradients(rows, settings, learned_blocks * thread // threads, learned_blocks * (thread + 1) // threads)
        if not meet(barrier, thread):
            return
        for output in range(thread // members, trees.shape[1], threads // members):
            seed = tree_seed(settings, (first_round + turn) * trees.shape[1] + output)
            magnitudes = rows.magnitudes[output]
            scales = fixed_point_scale(magnitudes[:, 0]), fixed_point_scale(magnitudes[:, 1])
            units = tree_units(settings, scales)
            fill_root(rows, settings, output, scales, seed, (start, stop), cells, scratch, crew.totals[member])
            leaves = grow_tree(coded, settings, units, seed, barrier, crew, member, scratch)
            if not leaves:
                return
            takes_newton_steps = settings.loss < QUANTILE
            if takes_newton_steps and not _set_leaf_values(
                rows, settings, scales, output, leaves, barrier, crew, member, scratch
            ):
                return
            for at in range(0 if member else 2 * leaves - 1):
                trees[turn, output, at] = scratch.nodes[at]
                node = trees[turn, output, at]
                node.split.gain *= units.gain
                node.low, node.high = node.low * units.step, node.high * units.step
        if not meet(barrier, thread):
            return
        for block in range(settings.learned_rows // BLOCK + thread, blocks, threads):
            held = max(block * BLOCK, settings.learned_rows)
            losses[turn, block] = held_out_loss(rows, settings, held, min((block + 1) * BLOCK, settings.all_rows))
