"""Joining trees as threads finish them, so that a forest is never in memory twice."""

import threading

import numpy as np

from fenlei.trees.binary import enlarged
from fenlei.trees.layout import Trees

_SPARE_ROOM = 1.25  # pages that are never written cost nothing


class Collector:
    """Takes parts 0, 1, 2 … in any order and from any thread. `tree_count` is their total."""

    def __init__(self, tree_count: int) -> None:
        self._tree_count, self._bounds, self._next = tree_count, [0], 0
        self._arrays: dict[str, np.ndarray] = {}
        self._used: dict[str, int] = {}
        self._early: dict[int, Trees] = {}
        self._lock = threading.Lock()

    def add(self, index: int, part: Trees) -> None:
        """The part is copied."""
        with self._lock:
            self._early[index] = part if index == self._next else Trees.joined([part])
            while self._next in self._early:
                self._append(self._early.pop(self._next))
                self._next += 1

    def _append(self, part: Trees) -> None:
        arrays = part.__getstate__()
        self._bounds += (self._bounds[-1] + arrays.pop("bounds")[1:]).tolist()
        for name, array in arrays.items():
            start, whole = self._used.get(name, 0), self._arrays.setdefault(name, array[:0])
            stop = self._used[name] = start + len(array)
            if stop > len(whole):
                expected = stop * self._tree_count / (len(self._bounds) - 1)
                whole = self._arrays[name] = enlarged(whole, start, int(_SPARE_ROOM * expected))
            whole[start:stop] = array

    def trees(self) -> Trees:
        return Trees(np.array(self._bounds), **{name: self._arrays[name][:used] for name, used in self._used.items()})
