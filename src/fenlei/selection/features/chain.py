"""Learning a chain of steps, each on the table that the one before it made."""

from collections.abc import Collection, Sequence

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.statistics import large_categories
from fenlei.selection.features.arithmetic import Arithmetic
from fenlei.selection.features.codes import NumberCodes
from fenlei.selection.features.dates import DateParts
from fenlei.selection.features.groups import GroupStatistics
from fenlei.selection.features.ngrams import BestNgrams
from fenlei.selection.features.screen import Screen
from fenlei.selection.features.step import Derived, Step, number_features
from fenlei.table.cells import Kind
from fenlei.table.typed import Table

KINDS = ("dates", "ngrams", "codes", "arithmetic", "combinations", "statistics")  # in the order of the chain
SCREENED = frozenset({"codes", "arithmetic", "combinations"})
_FEWEST_ROWS_TO_SCREEN = 100
_MOST_CLASSES = 6  # for combinations, each of which adds a column for each class


def possible_kinds(sample: Sample) -> list[str]:
    schema = sample.table.schema
    has_dates, can_screen = (schema.kinds == Kind.DATE).any(), len(sample) >= _FEWEST_ROWS_TO_SCREEN
    is_possible = {
        "dates": has_dates,
        "ngrams": schema.vocabularies,
        "codes": can_screen and len(number_features(schema)),
        "arithmetic": can_screen and len(number_features(schema)) > 1,
        "combinations": can_screen
        and sample.class_count <= _MOST_CLASSES
        and len(schema.dense_columns) + has_dates > 1,
        "statistics": large_categories(schema, len(sample)),
    }
    return [] if schema.is_sparse else [kind for kind in KINDS if is_possible[kind]]


def learn_steps(sample: Sample, kinds: Collection[str], context: FitContext) -> tuple[list[Step], Sample]:
    """The steps that found something to add, and the sample with what they added."""
    steps = []

    def add(derived: Derived) -> None:
        nonlocal sample
        context.checkpoint()
        if derived:
            steps.append(derived[0])
            sample = sample.with_table(derived[1])

    if "dates" in kinds:
        add(DateParts.learn(sample))
    if "ngrams" in kinds:
        add(BestNgrams.learn(sample))
    if np.count_nonzero(sample.class_totals()) < 2:
        return steps, sample
    if SCREENED.intersection(kinds):
        screen = Screen.of(sample, context)
        if "codes" in kinds and (derived := NumberCodes.learn(sample, screen, context)):
            add(derived)
            screen = Screen.of(sample, context)
        if "arithmetic" in kinds:
            add(Arithmetic.learn(sample, screen, context))
        if "combinations" in kinds:
            add(GroupStatistics.of_combinations(sample, screen, context))
    if "statistics" in kinds:
        add(GroupStatistics.of_large_categories(sample, context))
    return steps, sample


def apply_steps(steps: Sequence[Step], table: Table, threads: int) -> Table:
    for step in steps:
        table = step.apply(table, threads)
    return table
