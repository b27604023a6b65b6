"""Deciding the number of rounds from the loss on held-out rows."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from fenlei.base.context import FitContext
from fenlei.ensemble.boosting.booster import Booster


@dataclasses.dataclass(frozen=True)
class StoppingRule:
    """Stop once `patience` rounds in a row have not lowered the loss by `tolerance`, or after `most_rounds`."""

    most_rounds: int
    patience: int
    tolerance: float

    def best_round(self, losses: np.ndarray) -> int | None:
        """How many rounds to keep, or None to go on. Rounds after the stop are ignored."""
        lowest = np.minimum.accumulate(losses)
        stalled = np.flatnonzero(lowest[: -self.patience] - lowest[self.patience :] <= self.tolerance)
        if len(stalled):
            return int(np.argmin(losses[: stalled[0] + self.patience + 1])) + 1
        return int(np.argmin(losses)) + 1 if len(losses) >= self.most_rounds else None

    def run(
        self, boosters: Sequence[Booster], context: FitContext, progress: Callable[[int], object]
    ) -> tuple[int, np.ndarray]:
        """Advance boosters together until their mean loss stalls. Returns the best round and the losses up to it."""
        quiet = dataclasses.replace(context, progress=None)
        while True:
            done = len(boosters[0].losses)
            step = min(max(self.patience // 2, done // 8, 1), self.most_rounds - done)
            quiet.map(lambda booster, _, rounds=step: booster.advance(rounds), boosters)  # type: ignore[misc]
            progress(done + step)
            losses = np.mean([booster.losses for booster in boosters], axis=0)
            if (best := self.best_round(losses)) is not None:
                return best, losses[:best]
            if context.is_hurried():
                return int(losses.argmin()) + 1, losses[: losses.argmin() + 1]
