"""The fit context: all that a fit needs to know besides its rows and its parameters."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from fenlei.base.splits import SplitPlan
from fenlei.compute.threads import parallel_map


class Stopped(Exception):
    """The fit was cancelled, or passed its deadline."""


@dataclasses.dataclass(frozen=True)
class FitContext:
    seed: int = 0
    threads: int = 1
    plan: SplitPlan = dataclasses.field(default_factory=SplitPlan)
    deadline: float = math.inf  # on the clock of time.monotonic
    cancellations: tuple[threading.Event, ...] = ()
    progress: Callable[[float], object] | None = None
    is_hurried: Callable[[], bool] = bool  # once it holds, a fit that validates as it goes ends with its best so far

    def checkpoint(self, done: float | None = None) -> None:
        """A long fit calls this several times a second, with the share that is done if it knows. Raises Stopped."""
        if time.monotonic() > self.deadline or any(event.is_set() for event in self.cancellations):
            raise Stopped
        if self.progress and done is not None:
            self.progress(done)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def child(self, index: int) -> FitContext:
        """The context of a part of this fit: a seed of its own, and no progress."""
        seed = int(np.random.SeedSequence([self.seed, index]).generate_state(1)[0])
        return dataclasses.replace(self, seed=seed, progress=None)

    def map[Item, Result](self, fit: Callable[[Item, FitContext], Result], items: Sequence[Item]) -> list[Result]:
        """Fit parts side by side, each with a child context and its share of the threads. A failure stops them all."""
        failed = threading.Event()
        threads = max(1, self.threads // max(len(items), 1))
        shared = dataclasses.replace(self, threads=threads, cancellations=(*self.cancellations, failed))
        finished = []

        def run(index: int) -> Result:
            result = fit(items[index], shared.child(index))
            finished.append(index)
            self.checkpoint(len(finished) / len(items))
            return result

        return parallel_map(run, range(len(items)), self.threads, abort=failed.set)
