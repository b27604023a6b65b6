"""Boosting on shards. The driver keeps the tree and the summed histograms, and each shard its own rows.

Histograms are sums of integers and random draws are keyed on the row, so the trees are those of one machine.
"""

import functools
import threading

import numpy as np

from fenlei.base.context import FitContext
from fenlei.cluster.residents import Residents
from fenlei.compute.vectors import aligned_zeros
from fenlei.ensemble.boosting import stages
from fenlei.ensemble.boosting.booster import Booster
from fenlei.ensemble.boosting.gradients import fixed_point_scale, held_out_loss, update_gradients
from fenlei.ensemble.boosting.histogram import build_histogram
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.state import BLOCK, CELL, LINE, NODE, Coded, Scratch
from fenlei.ensemble.boosting.targets import Run, Targets
from fenlei.ensemble.boosting.team import HISTOGRAM_BYTES, new_scratch


def _by_row_alone(coded: Coded) -> Coded:
    """Memory is why a table is in shards, so its bins are held once, and a slot's are read across the rows."""
    return coded._replace(by_slot=coded.by_row.view(np.uint8).T[: len(coded.by_slot)])


@functools.lru_cache(maxsize=16)
def _filled(value: np.generic, dtype: np.dtype, length: int) -> np.ndarray:
    return np.full(length, value, dtype)


def _shared_if_constant(by_row: np.ndarray, count: int) -> np.ndarray:
    return by_row if np.ptp(by_row[:count]) else _filled(by_row[0], by_row.dtype, len(by_row))


class _Spare(threading.local):
    """Working space that the shards of one thread use in turn."""

    def __init__(self) -> None:
        self._arrays: dict[type, np.ndarray] = {}

    def __call__(self, dtype: type, length: int) -> np.ndarray:
        if len(self._arrays.get(dtype, ())) < length:
            self._arrays[dtype] = np.zeros(length, dtype)
        return self._arrays[dtype][:length]


_spare = _Spare()


class BoostedShard:
    """Lives on a worker. Its rows are either all learned from or all held out."""

    def __init__(self, slots: Slots, run: Run, targets: Targets, scores: np.ndarray, first_row: int) -> None:
        count, rows = len(targets.y), run.rows(targets, scores)
        self._coded, self._blocks = _by_row_alone(slots.coded), -(-targets.learned_rows // BLOCK)
        self._settings = np.array([run.settings])[0]
        for name, value in {"learned_rows": targets.learned_rows, "all_rows": count, "first_row": first_row}.items():
            self._settings[name] = value
        weights, repeats = (_shared_if_constant(part, count) for part in (rows.weights, rows.repeats))
        self._rows = rows._replace(weights=weights, repeats=repeats)
        self._cells = aligned_zeros(self._blocks * BLOCK * CELL, np.int32)
        self._scratch = new_scratch(self._coded, count, self._settings["most_leaves"])
        self._total = np.zeros(CELL, np.int32)

    def start_round(self) -> None:
        update_gradients(self._rows, self._settings, 0, self._blocks)

    def measure(self) -> tuple[np.ndarray, float]:
        """The gradients' magnitudes, float64[outputs, 2], and the held-out loss."""
        held = self._settings["learned_rows"], self._settings["all_rows"]
        return self._rows.magnitudes.sum(axis=1), held_out_loss(self._rows, self._settings, *held)

    def start_tree(self, tree: int, scales: stages.Scales) -> None:
        self._scales, self._output = scales, tree % len(self._rows.scores)
        stages.start_shard(self._rows, self._settings, scales, tree, self._cells, self._space(), self._total)

    def histogram(self, leaf: int) -> np.ndarray:
        """A leaf's histogram, and then one more cell: the root's total."""
        coded, (start, stop) = self._coded, self._scratch.ranges[leaf, :2]
        out, groups = _spare(np.int32, coded.quad_lines[-1] * LINE + CELL), (0, len(coded.quad_lines) // 2)
        build_histogram(coded, self._cells, self._scratch.order[start:], stop - start, groups, self._scratch.batch, out)
        out[-CELL:] = self._total
        return out

    def split(self, leaf: int, new_leaf: int, node: bytes) -> None:
        self._scratch.nodes[self._scratch.leaf_nodes[leaf]] = np.frombuffer(node, NODE)[0]
        stages.split(self._coded, self._settings, self._scales, self._space(), leaf, new_leaf)

    def leaf_sums(self, leaves: int) -> np.ndarray:
        sums = np.empty((leaves, 2), np.int64)
        stages.sum_leaves(self._rows, self._settings, self._scales, self._output, self._scratch, sums)
        return sums

    def add_values(self, values: np.ndarray) -> None:
        stages.add_values(values, self._scratch, self._rows.scores[self._output])

    def _space(self) -> Scratch:
        return self._scratch._replace(spare=_spare(np.uint32, len(self._scratch.spare)))


class ShardedBooster(Booster):
    """A tree costs a round trip for each leaf, and a round one more."""

    def __init__(self, slots: Slots, run: Run, shards: Residents, context: FitContext) -> None:
        super().__init__(slots, run, context)
        self._shards, self._coded = shards, slots.directed(run.directions)
        self._scratch = new_scratch(self._coded, 0, run.settings["most_leaves"])
        self._magnitudes: np.ndarray | None = None

    def _grow(self, first_round: int, trees: np.ndarray) -> np.ndarray:
        if self._magnitudes is None:
            self._start_round()
        assert self._magnitudes is not None
        for output, magnitudes in enumerate(self._magnitudes.transpose(1, 2, 0)):
            scales = fixed_point_scale(magnitudes[0]), fixed_point_scale(magnitudes[1])
            nodes = self._grow_tree(first_round * self.run.outputs + output, scales)
            trees[0, output, : len(nodes)] = nodes
        return np.array([self._start_round()])

    def _start_round(self) -> float:
        """Returns the held-out loss of the rounds so far."""
        self._shards.change("start_round")
        magnitudes, losses = zip(*self._shards.each("measure"), strict=True)
        self._magnitudes = np.array(magnitudes)
        return sum(losses)

    def _grow_tree(self, tree: int, scales: stages.Scales) -> np.ndarray:
        shards, scratch, settings = self._shards, self._scratch, self.run.settings
        histograms: dict[int, np.ndarray] = {}

        def search(leaf: int, histogram: np.ndarray) -> None:
            stages.search(self._coded, settings, scales, tree, scratch, leaf, histogram)
            if scratch.leaf_gains[leaf] > 0 and len(histograms) * histogram.nbytes < HISTOGRAM_BYTES:
                histograms[leaf] = histogram

        shards.change("start_tree", tree, scales)
        root = shards.total("histogram", 0)
        stages.start_tree(scratch, root[-CELL:])
        scratch.leaf_gains[:] = 0
        search(0, root)
        leaves = 1
        while leaves < settings["most_leaves"] and scratch.leaf_gains[leaf := int(scratch.leaf_gains.argmax())] > 0:
            shards.change("split", leaf, leaves, scratch.nodes[scratch.leaf_nodes[leaf]].tobytes())
            parent, goes_on = (
                histograms.pop(leaf, None),
                stages.split(self._coded, settings, scales, scratch, leaf, leaves),
            )
            leaves += 1
            if goes_on and leaves < settings["most_leaves"]:
                search(leaves - 1, smaller := shards.total("histogram", leaves - 1))
                search(leaf, shards.total("histogram", leaf) if parent is None else parent - smaller)
        stages.finish_tree(settings, scales, scratch, shards.total("leaf_sums", leaves))
        shards.change("add_values", scratch.nodes["value"][scratch.leaf_nodes[:leaves]])
        return scratch.nodes[: 2 * leaves - 1]
