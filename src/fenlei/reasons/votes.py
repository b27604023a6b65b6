"""The reasons of a nearest-neighbour classifier: the training rows that voted."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from fenlei.base.context import FitContext
from fenlei.base.display import Displayed
from fenlei.neighbors.classifier import KNeighborsClassifier
from fenlei.neighbors.nearest import take_votes
from fenlei.table.typed import Table, read_only


@dataclasses.dataclass(eq=False)
class Votes(Displayed):
    """The arrays by neighbour are [rows, k], the nearest first."""

    classes: list[Any]
    predicted: np.ndarray  # each row's class, as its position in `classes`
    neighbors: np.ndarray  # row numbers in the training table, from 0
    distances: np.ndarray
    voted: np.ndarray  # each neighbour's class, as its position
    shares: np.ndarray  # of the vote
    tied: np.ndarray  # [rows, classes]: the shares of further rows that are as near as the last

    @property
    def output(self) -> np.ndarray:
        """[rows, classes]: the shares added up, which is `predict_proba`."""
        output = self.tied.copy()
        np.add.at(output, (np.arange(len(output))[:, None], self.voted), self.shares)
        return output

    def to_frame(self, count: int = 3) -> pl.DataFrame:
        """The `count` nearest, and what each adds to the probability of the predicted class."""
        rows = np.arange(len(self.predicted))
        effects = np.where(self.voted == self.predicted[:, None], self.shares, 0.0)[:, :count]
        columns: dict[str, Any] = {}
        for place, effect in enumerate(effects.T):
            voters = zip(self.neighbors[:, place], self.voted[:, place], self.distances[:, place], strict=True)
            columns[f"reason_{place + 1}"] = [
                f"training row {number + 1} is {self.classes[label]}, at distance {distance:.3g}"
                for number, label, distance in voters
            ]
            columns[f"effect_{place + 1}"] = effect
        output = self.output[rows, self.predicted]
        return pl.DataFrame(columns | {"other_effects": (output - effects.sum(axis=1)).round(14) + 0, "output": output})


def votes_of(model: KNeighborsClassifier, table: Table, context: FitContext) -> Votes:
    electorate, k = model.electorate_, model.n_neighbors_
    distances, nearest, tied, groups = electorate.search(table, k, context)
    # The vote is taken again with each listed neighbour as a class of its own, ahead of the real classes.
    seats = np.arange(nearest.size)
    voters = (seats % k).astype(np.int32), electorate.weights[nearest].ravel(), seats
    found = distances, seats.reshape(-1, k), np.pad(tied, [(0, 0), (k, 0)]), groups
    shares = np.zeros((len(table), k + electorate.class_count))
    take_votes(found, tuple(map(read_only, voters)), model.weights == "distance", shares)
    return Votes(
        model.classes_.tolist(),
        model.predict_table(table, context.threads),
        electorate.numbers[nearest],
        distances,
        model.present_[electorate.classes[nearest]],
        shares[:, :k],
        model.over_all_classes(shares[:, k:]),
    )
