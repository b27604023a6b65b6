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
from fenlei.ensemble.boosting.gradients import BINOMIAL, fixed_point_scale, held_out_loss, update_gradients
from fenlei.ensemble.boosting.histogram import build_histogram
from fenlei.ensemble.boosting.partition import divide_rows
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.state import BLOCK, CELL, LINE, SPLIT, Coded, Rows
from fenlei.ensemble.boosting.targets import Run, Targets
from fenlei.ensemble.boosting.team import HISTOGRAM_BYTES, new_scratch

_ROOT = 1  # a node's *path* is a 1, then a bit for each turn from the root: 0 for left
_MOST_MESSAGE_BYTES = 1 << 24


def _by_row_alone(coded: Coded) -> Coded:
    """Holds the bins once. A slot's are then read across the rows, which makes dividing them slower."""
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

    def __init__(
        self, slots: Slots, run: Run, targets: Targets, scores: np.ndarray, first_row: int, is_large: bool
    ) -> None:
        count, rows = len(targets.y), run.rows(targets, scores)
        self._coded = _by_row_alone(slots.coded) if is_large else slots.coded
        self._blocks = -(-targets.learned_rows // BLOCK)
        self._settings = np.array([run.settings])[0]
        for name, value in {"learned_rows": targets.learned_rows, "all_rows": count, "first_row": first_row}.items():
            self._settings[name] = value
        weights, repeats = (_shared_if_constant(part, count) for part in (rows.weights, rows.repeats))
        self._rows = rows._replace(weights=weights, repeats=repeats)
        self._cells = aligned_zeros(self._blocks * BLOCK * CELL, np.int32)
        self._scratch = new_scratch(self._coded, count, 1)
        self._total = np.zeros(LINE, np.int32)
        self._is_lean = is_large and run.outputs == 1  # with more, a round's gradients must outlast its first tree
        if self._is_lean:
            y = rows.y.astype(np.uint8) if run.loss.code == BINOMIAL else rows.y
            self._rows = self._rows._replace(y=y, gradients=np.empty(0, np.float32))

    def _with_gradients(self) -> Rows:
        """A lean shard keeps no gradients, but works them out again for each use."""
        if not self._is_lean:
            return self._rows
        space = _spare(np.float32, 3 * len(self._rows.y)).reshape(3, -1)
        space[0] = self._rows.y
        rows = self._rows._replace(y=space[0], gradients=space[None, 1:])
        update_gradients(rows, self._settings, 0, self._blocks)
        return rows

    def start_round(self) -> None:
        if not self._is_lean:
            update_gradients(self._rows, self._settings, 0, self._blocks)

    def measure(self) -> tuple[np.ndarray, float]:
        """The gradients' magnitudes, float64[outputs, 2], and the held-out loss."""
        held = self._settings["learned_rows"], self._settings["all_rows"]
        rows = self._with_gradients()
        return rows.magnitudes.sum(axis=1), held_out_loss(rows, self._settings, *held)

    def start_tree(self, tree: int, scales: stages.Scales) -> None:
        self._scales, self._output = scales, tree % len(self._rows.scores)
        scratch = self._scratch._replace(spare=self._spare_rows())
        stages.start_shard(self._with_gradients(), self._settings, scales, tree, self._cells, scratch, self._total)
        self._ranges = {_ROOT: scratch.ranges[0].copy()}

    def divide(self, paths: list[int], splits: bytes) -> None:
        """A node's rows stay within its range, so dividing one that ends up a leaf does no harm."""
        scratch = self._scratch
        space = scratch.order, self._spare_rows(), scratch.column, scratch.sides
        for path, split in zip(paths, np.frombuffer(bytearray(splits), SPLIT), strict=True):
            left, right = self._ranges[path].copy(), self._ranges[path].copy()
            left[1::2] = right[::2] = divide_rows(self._coded, split, self._ranges[path], *space)
            self._ranges[2 * path], self._ranges[2 * path + 1] = left, right

    def histograms(self, paths: list[int]) -> np.ndarray:
        """Each node's histogram, and after it a line that starts with the root's total."""
        coded, scratch, groups = self._coded, self._scratch, (0, len(self._coded.quad_lines) // 2)
        histograms = _spare(np.int32, len(paths) * (coded.quad_lines[-1] + 1) * LINE).reshape(len(paths), -1)
        for path, out in zip(paths, histograms, strict=True):
            start, stop = self._ranges[path][:2]
            build_histogram(coded, self._cells, scratch.order[start:], stop - start, groups, scratch.batch, out)
        histograms[:, -LINE:] = self._total
        return histograms

    def leaf_sums(self, paths: list[int]) -> np.ndarray:
        sums, ranges = np.empty((len(paths), 2), np.int64), np.array([self._ranges[path] for path in paths])
        rows = self._with_gradients()
        stages.sum_leaves(rows, self._settings, self._scales, self._output, self._scratch.order, ranges, sums)
        return sums

    def add_values(self, paths: list[int], values: list[float]) -> None:
        ranges = np.array([self._ranges[path] for path in paths])
        stages.add_values(np.array(values), self._scratch.order, ranges, self._rows.scores[self._output])

    def _spare_rows(self) -> np.ndarray:
        return _spare(np.uint32, len(self._scratch.spare))


class ShardedBooster(Booster):
    """A tree costs about as many round trips as it has levels."""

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
        paths, gains = [_ROOT], scratch.leaf_gains  # by leaf
        kept: dict[int, np.ndarray] = {}  # histograms by path: of leaves that may be split, and of children fetched

        def search(leaf: int, histogram: np.ndarray) -> None:
            stages.search(self._coded, settings, scales, tree, scratch, leaf, histogram)
            if gains[leaf] > 0 and len(kept) * histogram.nbytes < HISTOGRAM_BYTES:
                kept[paths[leaf]] = histogram

        shards.change("start_tree", tree, scales)
        (root,) = shards.total("histograms", [_ROOT])
        stages.start_tree(scratch, root[-LINE:])
        gains[:] = 0
        search(0, root)
        while len(paths) < settings["most_leaves"] and gains[leaf := int(gains.argmax())] > 0:
            smaller = self._smaller_child(leaf, paths[leaf])
            if smaller not in kept:
                self._fetch_children(paths, kept, max(1, _MOST_MESSAGE_BYTES // root.nbytes))
            parent, histogram = kept.pop(paths[leaf], None), kept.pop(smaller)
            goes_on = stages.split(self._coded, settings, scales, scratch, leaf, len(paths))
            paths[leaf] = smaller ^ 1
            paths.append(smaller)
            if goes_on and len(paths) < settings["most_leaves"]:
                search(len(paths) - 1, histogram)
                search(leaf, shards.total("histograms", [paths[leaf]])[0] if parent is None else parent - histogram)
        stages.finish_tree(settings, scales, scratch, shards.total("leaf_sums", paths))
        shards.change("add_values", paths, scratch.nodes["value"][scratch.leaf_nodes[: len(paths)]].tolist())
        return scratch.nodes[: 2 * len(paths) - 1]

    def _smaller_child(self, leaf: int, path: int) -> int:
        node = self._scratch.nodes[self._scratch.leaf_nodes[leaf]]
        return 2 * path + (2 * int(node["split"]["left"][2]) >= int(node["total"][2]))

    def _fetch_children(self, paths: list[int], kept: dict[int, np.ndarray], most: int) -> None:
        """Divide the best leaf and those likely to follow it, and fetch their smaller children's histograms at once."""
        scratch = self._scratch
        likely = np.argsort(-scratch.leaf_gains, kind="stable")[
            : min((len(scratch.leaf_gains) - len(paths) + 1) // 2, most)
        ]
        children = {leaf: self._smaller_child(leaf, paths[leaf]) for leaf in likely if scratch.leaf_gains[leaf] > 0}
        children = {leaf: child for leaf, child in children.items() if child not in kept}
        splits = b"".join(scratch.nodes[scratch.leaf_nodes[leaf]]["split"].tobytes() for leaf in children)
        self._shards.change("divide", [paths[leaf] for leaf in children], splits)
        kept.update(zip(children.values(), self._shards.total("histograms", [*children.values()]), strict=True))
