"""The result of `explain`: what each column adds to each row's output."""

import dataclasses
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from fenlei.base.display import Displayed
from fenlei.reasons.parts import Scale
from fenlei.reasons.values import Cells, spelled
from fenlei.reasons.words import Words

_MOST_WORDS = 3

MEANINGS = {
    "probability": "the probability of the predicted class",
    "vote": "the vote for the predicted class",
    "log odds": "the log odds of the predicted class",
    "margin": "the margin of the predicted class",
    "score": "the predicted class's score less the runner-up's",
    "prediction": "the prediction",
    "log prediction": "the logarithm of the prediction",
}


class Reason(NamedTuple):
    column: str
    value: Any  # None if it is missing
    effect: float
    words: tuple[str, ...] = ()  # of a text, those that do most for this effect

    @property
    def text(self) -> str:
        if self.words:
            return f"{self.column} has {', '.join(map(repr, self.words))}"
        return f"{self.column} is missing" if self.value is None else f"{self.column} = {spelled(self.value)}"


@dataclasses.dataclass(eq=False)
class Explanation(Displayed):
    """A row's `output` is `baseline` plus its `contributions`. The outputs are the `classes`, or a regressor's one."""

    method: Literal["trees", "terms", "sampling"]  # the first two are exact
    scale: Scale
    columns: list[str]
    classes: list[Any] | None
    predicted: np.ndarray  # the output that each row's reasons are about: its class's position in `classes`, or 0
    baseline: np.ndarray = dataclasses.field(repr=False)  # [outputs]
    contributions: np.ndarray = dataclasses.field(repr=False)  # [rows, columns, outputs]
    cells: Cells = dataclasses.field(repr=False)
    words: dict[str, list[Words]] = dataclasses.field(repr=False)  # by text column and row

    @property
    def output(self) -> np.ndarray:
        """[rows, outputs]."""
        return self.baseline + self.contributions.sum(axis=1)

    def towards_prediction(self, rows: Any = slice(None)) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The baseline [rows] and the effects [rows, columns] for the predicted class, and what it is compared with.

        A score means nothing alone, so on that scale all are differences from the runner-up, the next best class.
        """
        contributions, predicted = self.contributions[rows], self.predicted[rows]
        at = np.arange(len(predicted))
        baseline, effects = self.baseline[predicted], contributions[at, :, predicted]
        if self.scale != "score":
            return baseline, effects, None
        ranked = np.argsort(-self.baseline - contributions.sum(axis=1), axis=1, kind="stable")
        rivals = np.where(ranked[:, 0] == predicted, ranked[:, 1], ranked[:, 0])
        return baseline - self.baseline[rivals], effects - contributions[at, :, rivals], rivals

    def reasons(self, row: int, count: int = 3) -> list[Reason]:
        """The columns with the largest effects on one row's prediction, for it or against it."""
        return self._reasons(row, self.towards_prediction([row])[1][0], count)

    def _reasons(self, row: int, effects: np.ndarray, count: int) -> list[Reason]:
        moving = np.flatnonzero(effects)
        largest = moving[np.argsort(-np.abs(effects[moving]), kind="stable")[:count]].tolist()
        return [self._reason(row, at, float(effects[at])) for at in largest]

    def _reason(self, row: int, place: int, effect: float) -> Reason:
        column = self.columns[place]
        words = [word for word, own in self.words[column][row] if own * effect > 0] if column in self.words else []
        return Reason(column, self.cells.value(row, place), effect, tuple(words[:_MOST_WORDS]))

    def to_frame(self, count: int = 3) -> pl.DataFrame:
        """Each row's main reasons. Its `baseline`, effects and `other_effects` add up to its `output`."""
        baseline, effects, rivals = self.towards_prediction()
        by_row = [self._reasons(row, own, count) for row, own in enumerate(effects)]
        columns = []
        for place in range(min(count, len(self.columns))):
            reasons = [own[place] if place < len(own) else None for own in by_row]
            columns.append(pl.Series(f"reason_{place + 1}", [reason and reason.text for reason in reasons], pl.String))
            columns.append(pl.Series(f"effect_{place + 1}", [reason.effect if reason else 0.0 for reason in reasons]))
        unlisted = np.take_along_axis(effects, np.argsort(-np.abs(effects), kind="stable")[:, count:], axis=1)
        columns += [pl.Series("other_effects", unlisted.sum(axis=1)), pl.Series("baseline", baseline)]
        columns.append(pl.Series("output", baseline + effects.sum(axis=1)))
        if self.classes and rivals is not None:
            columns.append(pl.Series("runner_up", [str(label) for label in self.classes]).gather(rivals))
        return pl.DataFrame(columns)
