"""The arrays that boosting's kernels work on.

A *cell* is four int32: (gradient, hessian, rows, 0), in fixed point. Integer sums are the same in any order, so a
model does not depend on how rows or features are shared out.

A *slot* is a feature that can be split. Slots come in *groups* of eight, dense ones first, and a group is two *quads*.
A histogram is int32[lines, 4, 4], flat: quad q owns lines `quad_lines[q]` … `quad_lines[q + 1] − 1`, one for each bin,
and a line (64 bytes) holds that bin's cell for each of the quad's four slots.
"""

from typing import NamedTuple

import numpy as np

CELL = 4
LINE = 4 * CELL
GROUP = 8
BLOCK = 256  # rows; float sums are taken by block, and rows are shared out by block
LOOKAHEAD = 24

NUMBER, CATEGORY, UNUSED = 0, 1, 2


class Coded(NamedTuple):
    """The table in bins. The rows that are learned from come first, and then those that are held out."""

    by_row: np.ndarray  # uint32[rows, dense quads]: a byte for each slot
    by_slot: np.ndarray  # uint8[dense slots, rows]
    entry_bounds: np.ndarray  # int64[rows + 1], or empty without sparse slots: each row's part of entry_cells
    entry_cells: np.ndarray  # uint32: the offset in a histogram of each sparse entry
    column_bounds: np.ndarray  # int64[sparse slots + 1]: each sparse slot's part of the next two
    column_rows: np.ndarray  # int32
    column_bins: np.ndarray  # uint8
    quad_lines: np.ndarray  # int64[quads + 1]
    kinds: np.ndarray  # uint8[slots]: NUMBER, CATEGORY or UNUSED
    bin_counts: np.ndarray  # int32[slots]
    zero_bins: np.ndarray  # uint8[slots]: for a sparse slot, the bin of the entries that are not stored
    directions: np.ndarray  # float32[slots]: 1 if the model must rise with the slot, −1 if fall, and otherwise 0


class Rows(NamedTuple):
    """What is known of each row, padded to whole blocks."""

    y: np.ndarray  # float32[rows]: the class, or the target as the loss has scaled it
    weights: np.ndarray  # float32[rows]: of one repeat, or of them all if the fit is coarse
    repeats: np.ndarray  # int32[rows]
    scores: np.ndarray  # float64[outputs, rows]
    gradients: np.ndarray  # float32[outputs, 2, rows]: weighted gradients, then weighted hessians
    magnitudes: np.ndarray  # float64[outputs, blocks, 2]: Σ |gradient| and Σ hessian over the rows learned from


SETTINGS = np.dtype(
    [
        *((name, np.int64) for name in ("loss", "learned_rows", "all_rows", "seed", "most_leaves", "most_depth")),
        ("fewest_rows", np.int64),
        ("first_row", np.int64),  # of a shard, in the whole table; random draws are keyed on that number
        ("is_coarse", np.bool_),  # too many rows for each repeat to be rounded alone, so rounding is at random
        ("is_constrained", np.bool_),  # has an L1 penalty or a monotonic constraint
        *((name, np.float64) for name in ("loss_parameter", "gradient_size", "rate", "l1", "l2", "least_gain")),
        *((name, np.float64) for name in ("row_share", "feature_share", "gain_noise")),
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        ("rank", np.float64),  # what splits compete on within a leaf; −∞ if there is none
        ("gain", np.float32),
        ("slot", np.int32),
        ("bin", np.int32),  # a number's last bin on the left
        ("missing_left", np.int32),
        ("left", np.int32, CELL),
        ("right_bins", np.uint8, 32),  # a category's bins on the right, a bit each
    ],
    align=True,
)

NODE = np.dtype(
    [
        ("split", SPLIT),
        ("total", np.int32, CELL),
        ("first_child", np.int32),  # 0 at a leaf
        ("depth", np.int32),
        ("low", np.float32),  # the bounds that monotonic constraints put on the step
        ("high", np.float32),
        ("value", np.float64),
    ],
    align=True,
)


class Crew(NamedTuple):
    """What the threads that grow one tree share. They divide either the rows or the groups between them."""

    row_blocks: np.ndarray  # int64[members + 1] if the rows are divided, and otherwise empty
    groups: np.ndarray  # int64[members + 1]: the groups that each member searches for splits
    cells: np.ndarray  # int32[members, or 1 if the rows are divided, rows · CELL]
    histograms: np.ndarray  # int32[leaves + 2, lines · LINE]; a leaf past the last has none kept
    partials: np.ndarray  # int32[members, lines · LINE]: each member's share of one histogram, if the rows are divided
    totals: np.ndarray  # int32[members, LINE]
    proposals: np.ndarray  # SPLIT[2, members, 2]: by turn, member and child
    exact_sums: np.ndarray  # int64[members, leaves, 2]


class Scratch(NamedTuple):
    """What each thread keeps to itself."""

    order: np.ndarray  # uint32: its rows, each leaf's together
    spare: np.ndarray  # uint32
    ranges: np.ndarray  # int64[leaves, 4]: in `order`, (start, stop) of the sampled rows, then of the others
    leaf_nodes: np.ndarray  # int32[leaves]
    leaf_gains: np.ndarray  # float32[leaves]
    nodes: np.ndarray  # NODE[2 · leaves − 1]
    batch: tuple[np.ndarray, ...]  # from `batch_space`
    column: np.ndarray  # uint8[rows]: a sparse slot, spread out
    sides: np.ndarray  # uint8[256]: 1 for the bins that go right
    sorting: tuple[np.ndarray, np.ndarray]  # a category's keys, float32[256], and bins, int32[256]
