"""The model that a search ends with: a weighted mean of calibrated members."""

from typing import Any

import numpy as np

from fenlei.base.estimator import Classifier
from fenlei.compute.threads import parallel_blocks
from fenlei.ensemble.members import opinion, validate_members
from fenlei.records import Record, require
from fenlei.selection.calibration import Calibration
from fenlei.selection.features.step import Step
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_BLOCK_ROWS = 1 << 12


class Learner(Record):
    """One fit of one candidate: the features that it derived, and the classifier that reads them."""

    steps: list[Step]
    classifier: Classifier

    def proba_table(self, table: Table, threads: int, derived: dict[Step, Table]) -> np.ndarray:
        """`derived` keeps what each step made of these rows, since the candidates of one fold share their steps."""
        for step in self.steps:
            if step not in derived:
                derived[step] = step.apply(table, threads)
            table = derived[step]
        return opinion(self.classifier, table, threads)

    def validate_for(self, schema: Schema, class_count: int) -> None:
        for step in self.steps:
            require(isinstance(step, Step), "derived features")
            _require_alike(step.schema, schema)
            schema = step.wider_schema
        validate_members([self.classifier], schema, class_count)
        _require_alike(self.classifier.schema_, schema)


def _require_alike(found: Schema, expected: Schema) -> None:
    for part in ("kinds", "dense_columns", "sparse_columns", "level_counts"):
        require(np.array_equal(getattr(found, part), getattr(expected, part)), "member's columns")


class Member(Record):
    """A candidate's fits, on the folds or on all rows, whose probabilities are averaged and then calibrated."""

    name: str
    estimator: Any  # unfitted; with `features`, all that it takes to fit this member again
    features: tuple[str, ...]
    weight: float
    calibration: Calibration
    learners: list[Learner]

    def proba_table(self, table: Table, threads: int, derived: dict[Step, Table]) -> np.ndarray:
        total = sum(learner.proba_table(table, threads, derived) for learner in self.learners)
        return self.calibration.apply(np.divide(total, len(self.learners)))


class Blend(Record):
    members: list[Member]
    calibration: Calibration
    doubt: float  # see `with_doubt`

    def proba_table(self, table: Table, threads: int) -> np.ndarray:
        """float64[rows, classes]. Threads share out blocks of rows, which also bounds the derived features' memory."""
        inner = max(1, threads // (len(table) // _BLOCK_ROWS + 1))

        def block(start: int, stop: int) -> np.ndarray:
            rows = table if stop - start == len(table) else table.take(slice(start, stop))
            derived: dict[Step, Table] = {}
            mean = sum(member.weight * member.proba_table(rows, inner, derived) for member in self.members)
            return with_doubt(self.calibration.apply(np.asarray(mean)), self.doubt)

        return np.concatenate(parallel_blocks(block, len(table), _BLOCK_ROWS, threads))

    def validate_for(self, schema: Schema, class_count: int) -> None:
        require(self.members and 0 <= self.doubt < 1, "blend")
        for member in self.members:
            require(isinstance(member, Member) and member.learners and 0 < member.weight <= 1, "blend")
            for learner in member.learners:
                require(isinstance(learner, Learner), "blend")
                learner.validate_for(schema, class_count)
        for calibration in (self.calibration, *(member.calibration for member in self.members)):
            require(isinstance(calibration, Calibration) and len(calibration.offsets) == class_count, "blend")


def with_doubt(probabilities: np.ndarray, doubt: float) -> np.ndarray:
    """Spread a little over all classes, since n rows cannot show that anything is much rarer than 1 in n."""
    return probabilities * (1 - doubt) + doubt / probabilities.shape[1]
