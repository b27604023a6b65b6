"""Compiling a search's learners side by side. One process compiles one kernel at a time, but all share the cache."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fenlei.compute.cache import announce_compiling, is_cache_writable
from fenlei.compute.threads import parallel_map
from fenlei.ensemble.boosting import GradientBoostingClassifier
from fenlei.ensemble.boosting.rounds import run_rounds
from fenlei.ensemble.forests import RandomForestClassifier
from fenlei.linear import LogisticRegression
from fenlei.linear.passes import sweep
from fenlei.neighbors import KNeighborsClassifier
from fenlei.neighbors.tile_loops import search_tiles
from fenlei.neural import MLPClassifier
from fenlei.neural.batches import train_batches
from fenlei.selection.candidates import FAMILIES, classes_named
from fenlei.selection.clock import clock
from fenlei.svm import SVC
from fenlei.svm.gram_loops import fill_block
from fenlei.trees import C45Classifier
from fenlei.trees.binary_growth import grow
from fenlei.trees.multiway_growth import grow_multiway

# The learners that take longest to compile, in that order, each with a kernel that shows whether it has been.
_KERNELS: dict[Any, Any] = {
    GradientBoostingClassifier: run_rounds,
    RandomForestClassifier: grow,
    C45Classifier: grow_multiway,
    MLPClassifier: train_batches,
    LogisticRegression: sweep,
    KNeighborsClassifier: search_tiles,
    SVC: fill_block,
}
LEARNERS = {learner.__name__: (learner, kernel) for learner, kernel in _KERNELS.items()}
_MOST_PROCESSES = 4  # each takes half a gigabyte


def compile_side_by_side(models: Sequence[Any] | None, threads: int) -> None:
    """`models` is the search's. What a process fails to compile is compiled here later, when it is first needed."""
    asked = FAMILIES if models is None else [model for model in models if isinstance(model, str)]
    names = {name for model in asked for name in classes_named(model)}
    cold = [name for name, (_, kernel) in LEARNERS.items() if name in names and not kernel.has_been_compiled()]
    if min(len(cold), threads) < 2 or getattr(sys, "frozen", False) or not is_cache_writable():
        return
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}

    def compile_apart(name: str) -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import exercise; exercise({name!r})"]
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)

    announce_compiling()
    with clock.compiling():
        parallel_map(compile_apart, cold, min(threads, _MOST_PROCESSES))


def exercise(name: str) -> None:
    X, y = np.random.default_rng(0).normal(size=(100, 20)), np.arange(100) % 3
    LEARNERS[name][0](n_jobs=1).fit(X, y).predict(X)
