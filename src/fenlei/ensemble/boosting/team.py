"""Sharing the work of boosting between threads, and the memory that each needs."""

import dataclasses

import numpy as np

from fenlei.compute.vectors import aligned_zeros
from fenlei.ensemble.boosting.packed import batch_space
from fenlei.ensemble.boosting.state import BLOCK, CELL, LINE, LOOKAHEAD, NODE, SPLIT, Coded, Crew, Scratch

HISTOGRAM_BYTES = 1 << 29  # over all crews; leaves past it have theirs built again
_LEAST_WORK_PER_THREAD = 40_000  # cells added for one tree; below it, meeting costs more than it saves
_ROWS_PER_LINE_TO_SHARD = 48


def tree_work(coded: Coded, rows: int, leaves: int) -> int:
    """About how many cells it takes to grow a tree: rows are added three times over, and each leaf is searched."""
    return 3 * (rows * (len(coded.by_slot) + 8) + len(coded.entry_cells)) + 6 * leaves * int(coded.quad_lines[-1])


@dataclasses.dataclass(eq=False)
class Team:
    """The crew and scratch of each thread."""

    crews: list[Crew]
    scratches: list[Scratch]

    @classmethod
    def plan(cls, coded: Coded, learned_rows: int, outputs: int, leaves: int, threads: int, whole_rows: bool) -> Team:
        """Outputs go side by side if they divide well; or a crew divides a tall table's rows, a wide one's groups.

        With `whole_rows`, every member has all the rows.
        """
        rows, lines, groups = len(coded.by_row), int(coded.quad_lines[-1]), len(coded.quad_lines) // 2
        is_sparse = len(coded.entry_bounds) > 0
        members = max(1, min(threads, tree_work(coded, learned_rows, leaves) // _LEAST_WORK_PER_THREAD))
        by_rows = is_sparse or learned_rows * groups > _ROWS_PER_LINE_TO_SHARD * lines or groups < members
        if whole_rows and is_sparse:
            members = 1
        by_rows &= not whole_rows
        members = max(1, min(members, learned_rows // BLOCK if by_rows else groups))
        # A crew gets about three quarters out of each further member.
        if outputs > 1 and outputs / -(-outputs // threads) >= 0.25 + 0.75 * members:
            count = min(threads, outputs)
            crews = [_crew(coded, learned_rows, leaves, 1, False, HISTOGRAM_BYTES // count) for _ in range(count)]
        else:
            crews = [_crew(coded, learned_rows, leaves, members, by_rows and members > 1, HISTOGRAM_BYTES)] * members
        shard_rows = np.diff(crews[0].row_blocks) * BLOCK if len(crews[0].row_blocks) else [rows] * len(crews)
        return cls(crews, [new_scratch(coded, int(own_rows), leaves) for own_rows in shard_rows])


def _crew(coded: Coded, learned_rows: int, leaves: int, members: int, by_rows: bool, histogram_bytes: int) -> Crew:
    size = int(coded.quad_lines[-1]) * LINE
    kept = min(leaves, histogram_bytes // max(4 * size, 1))
    learned_blocks, blocks = -(-learned_rows // BLOCK), -(-len(coded.by_row) // BLOCK)
    row_blocks = np.append(np.arange(members) * learned_blocks // members, blocks)
    cost = np.diff(coded.quad_lines[::2]) + (0 if by_rows else learned_rows / leaves)
    middles = (np.cumsum(cost) - cost / 2) / max(cost.sum(), 1)
    return Crew(
        row_blocks if by_rows else row_blocks[:0],
        np.searchsorted(middles, np.arange(members + 1) / members),
        aligned_zeros((1 if by_rows else members, learned_blocks * BLOCK * CELL), np.int32),
        aligned_zeros((kept + 2, size), np.int32),
        aligned_zeros((members * by_rows, size), np.int32),
        aligned_zeros((members, LINE), np.int32),
        np.zeros((2, members, 2), SPLIT),
        np.zeros((members, leaves, 2), np.int64),
    )


def new_scratch(coded: Coded, rows: int, leaves: int) -> Scratch:
    return Scratch(
        np.zeros(rows + LOOKAHEAD, np.uint32),
        np.zeros(rows + 8, np.uint32),
        np.zeros((leaves, 4), np.int64),
        np.zeros(leaves, np.int32),
        np.zeros(leaves, np.float32),
        np.zeros(2 * leaves - 1, NODE),
        batch_space(),
        np.zeros(len(coded.by_row) if len(coded.entry_bounds) else 0, np.uint8),
        np.zeros(256, np.uint8),
        (np.zeros(256, np.float32), np.zeros(256, np.int32)),
    )
