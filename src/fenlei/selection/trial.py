"""A trial: one candidate on its way through the splits."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fenlei.selection.candidates import Candidate
from fenlei.selection.judge import Standing, greedy_weights, mean_loss
from fenlei.selection.units import Outcome

type State = Literal["running", "scored", "dropped", "unfinished", "failed"]

_MOST_RIVALS = 8
_TRIED_SHARE = 0.15


@dataclasses.dataclass(eq=False)
class Trial:
    number: int
    proposed: Candidate  # before it was cut to the time there is
    candidate: Candidate
    seconds: float  # for one split: a forecast, until one has been measured
    most_seconds: float  # for one split
    state: State = "running"
    cause: str = ""  # of a failure
    waiting: list[int] = dataclasses.field(default_factory=list)  # the splits that may start
    is_judged: bool = False  # whether its first split has let it go on
    outcomes: dict[int, Outcome] = dataclasses.field(default_factory=dict)  # by split; emptied once no blend needs them
    opening: np.ndarray | None = None  # on the first split, the calibrated probability of each row's class
    standing: Standing | None = None
    fit_seconds: float = 0.0

    @property
    def is_opened(self) -> bool:
        return self.opening is not None or self.state != "running"


def is_hopeless(opening: np.ndarray, rivals: Sequence[np.ndarray], weights: np.ndarray) -> bool:
    """Whether, on the first split, a candidate is worse than its best rival and adds nothing to their blend.

    Both must show beyond the noise of the rows, so a small fold drops few.
    """
    if not rivals:
        return False
    shares, given = weights / weights.sum(), np.maximum(rivals, 1e-30)
    given = given[np.argsort(mean_loss(given, shares), kind="stable")[:_MOST_RIVALS]]
    blend = np.einsum("c,cr->r", greedy_weights(given, shares, np.zeros(len(given)), np.inf), given)

    def is_worse(own: np.ndarray, other: np.ndarray, deviations: float) -> bool:
        excess = np.log(other) - np.log(np.maximum(own, 1e-30))
        mean = np.sum(shares * excess)
        return bool(mean > deviations * np.sqrt(np.sum((shares * (excess - mean)) ** 2)))

    return is_worse(opening, given[0], 1.0) and is_worse(blend + _TRIED_SHARE * (opening - blend), blend, 0.3)
