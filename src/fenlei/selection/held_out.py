"""What a model said about rows that it had not learned from."""

import dataclasses
from typing import ClassVar

import numpy as np

from fenlei.base.estimator import Classifier
from fenlei.base.sample import Sample
from fenlei.records import Record, require_array, require_indices


@dataclasses.dataclass(eq=False)
class Probe:
    """Some rows of one split, and the model as it was fitted without those that are `held`."""

    model: Classifier
    train: Sample
    held: Sample


class HeldOut(Record):
    rows: np.ndarray  # int64: numbers in the user's table
    y: np.ndarray  # int64: positions among the classes
    weights: np.ndarray
    probabilities: np.ndarray  # float64[rows, classes]
    predicted: np.ndarray  # int64: positions among the classes

    # Not a field: it holds the user's rows, so it is neither saved nor pickled.
    probe: ClassVar[Probe | None] = None

    def validate(self) -> None:
        require_array(self.rows, np.int64, (None,), "held-out rows")
        require_array(self.weights, np.float64, self.rows.shape, "held-out rows")
        require_array(self.probabilities, np.float64, (len(self.rows), None), "held-out rows")
        for positions in (self.y, self.predicted):
            require_array(positions, np.int64, self.rows.shape, "held-out rows")
            require_indices(positions, self.probabilities.shape[1], "held-out rows")
