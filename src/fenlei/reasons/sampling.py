"""Shapley values of any model, by sampling orders of the columns (Štrumbelj and Kononenko, 2014).

Starting from a background row, the row's cells are put in one by one, and each column is paid the change that it makes.
The changes add up to the row's output less the background row's, however few orders there are. Each order is followed
by its reverse, which makes the shares of any two interacting columns exact. All rows get the same orders, so a row's
reasons do not depend on the rows that come with it.
"""

import functools
from collections.abc import Callable

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator
from fenlei.reasons.mixing import block_rows, differences, mixed, outputs, some_rows
from fenlei.reasons.parts import Parts
from fenlei.svm.margins import MarginClassifier
from fenlei.table.typed import Table

type _Ask = Callable[[Table], np.ndarray]

_BLOCK_STEPS = 1 << 16
_ROWS_PER_REPRESENTATIVE = 64


def sampled_parts(model: Estimator, table: Table, background: Table, samples: int, context: FitContext) -> Parts:
    def shapley(ask: _Ask) -> tuple[np.ndarray, np.ndarray]:
        return _shapley_values(ask, table, background, samples, context)

    ask = functools.partial(outputs, model, threads=context.threads)
    if not isinstance(model, Classifier):
        return Parts("prediction", *shapley(ask))
    if hasattr(model, "predict_proba"):
        return Parts("probability", *shapley(ask))
    if isinstance(model, MarginClassifier) and not model._is_constant:
        margins = functools.partial(model.decision_table, threads=context.threads)
        return Parts("margin", *shapley(margins)).by_class(model)
    return Parts("vote", *shapley(ask))


def _representatives(ask: _Ask, rows: Table, count: int, random: np.random.Generator) -> Table:
    """Rows at evenly spaced ranks of the output, so that their mean output is near that of all."""
    if len(rows) <= count:
        return rows
    rows = rows.take(some_rows(len(rows), _ROWS_PER_REPRESENTATIVE * count, random))
    output = ask(rows)
    ranked = np.lexsort((output.max(axis=1), output.argmax(axis=1)))
    return rows.take(ranked[(2 * np.arange(count) + 1) * len(rows) // (2 * count)])


def _shapley_values(
    ask: _Ask, table: Table, background: Table, samples: int, context: FitContext
) -> tuple[np.ndarray, np.ndarray]:
    random, width = context.random(), table.schema.width
    background = _representatives(ask, background, samples, random)
    count = -(-samples // len(background)) * len(background)  # so that each background row starts equally many
    ranks = random.permuted(np.tile(np.arange(width, dtype=np.int32), (count, 1)), axis=1)
    ranks[1::2] = width - 1 - ranks[: count - 1 : 2]
    starts = background.take(np.arange(count) * len(background) // count)
    at_starts = ask(starts)
    values = np.zeros((len(table), width, at_starts.shape[1]))
    for first in range(0, len(table), rows := _BLOCK_STEPS // (count * min(width, 1024)) + 1):
        context.checkpoint(first / len(table))
        _pay(ask, table.take(slice(first, first + rows)), starts, at_starts, ranks, values[first : first + rows])
    return at_starts.mean(axis=0), values


def _pay(ask: _Ask, table: Table, starts: Table, at_starts: np.ndarray, ranks: np.ndarray, values: np.ndarray) -> None:
    """A *trip* leads from a start to a row, with a step for each cell in which they differ."""
    trip_rows, trip_orders = np.divmod(np.arange(len(table) * len(starts)), len(starts))
    trips, columns = differences(table.take(trip_rows), starts.take(trip_orders))
    if not len(trips):
        return
    columns = columns[np.lexsort((ranks[trip_orders[trips], columns], trips))]
    rows, orders = trip_rows[trips], trip_orders[trips]

    def reach(steps: np.ndarray) -> np.ndarray:
        own, reached = orders[steps], ranks[orders[steps], columns[steps]]
        return ask(
            mixed(starts.take(own), table.take(rows[steps]), lambda at, column: ranks[own[at], column] <= reached[at])
        )

    is_last, after = np.append(trips[1:] != trips[:-1], True), ask(table)[rows]
    inner, block = np.flatnonzero(~is_last), min(block_rows(table), block_rows(starts))
    for first in range(0, len(inner), block):
        after[inner[first : first + block]] = reach(inner[first : first + block])
    before = np.where(np.roll(is_last, 1)[:, None], at_starts[orders], np.roll(after, 1, axis=0))
    np.add.at(values, (rows, columns), (after - before) / len(starts))
