"""From probabilities to a class: the class with the highest probability times its stake.

With two classes that is a threshold on the positive one: the other's stake, over the sum of both.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fenlei.selection.metrics import Truth
from fenlei.table.categories import Categories
from fenlei.table.cells import to_name

_F1_STEPS = 8
_YES = frozenset({"1", "true", "yes", "y", "positive", "是"})


def _position(label: Any, labels: Sequence[Any], what: str) -> int:
    """A label may be given as it is written, as on the command line: "1" for 1, or "true" for True."""
    if label in labels:
        return labels.index(label)
    if (position := Categories([*map(to_name, labels)]).code(label)) >= 0:
        return int(position)
    raise ValueError(f"{what} names {label!r}, which is not among the classes {labels[:20]}")


def positive_position(given: Any, labels: Sequence[Any], rows: Sequence[int]) -> int:
    """Of two classes, unless it is given: the one that reads as yes, or else the rarer, or else the second."""
    if given is not None and len(labels) != 2:
        raise ValueError(f"positive is for a target with two classes, and this one has {len(labels)}")
    if given is not None:
        return _position(given, labels, "positive")
    is_yes = [to_name(label).strip().lower() in _YES for label in labels]
    return is_yes.index(True) if sum(is_yes) == 1 else int(rows[-1] <= rows[0])


def stakes_of_costs(costs: Mapping[Any, float], labels: Sequence[Any]) -> np.ndarray:
    """`costs` holds what it costs to get a row of a class wrong, which is 1 for a class that it does not name."""
    stakes = np.ones(len(labels))
    for label, cost in costs.items():
        if not (isinstance(cost, int | float | np.number) and 0 < cost < np.inf):
            raise ValueError(f"the cost of {label!r} must be a number above 0, not {cost!r}")
        stakes[_position(label, labels, "costs")] = cost
    return stakes


def stakes_for(metric: str, truth: Truth, probabilities: np.ndarray) -> np.ndarray:
    """The stakes that are best for a metric, given that the probabilities are calibrated."""
    count = probabilities.shape[1]
    if metric == "balanced_accuracy":
        totals = np.bincount(truth.y, truth.weights, count)
        return totals.max() / np.where(totals > 0, totals, totals.max())
    if metric != "f1" or count > 2:
        return np.ones(count)
    # The best threshold is half of the F1 that it gives. That is steadier than the peak of a jagged curve.
    chances, is_positive, threshold = probabilities[:, truth.positive], truth.y == truth.positive, 0.0
    for _ in range(_F1_STEPS):
        guessed = truth.weights * (chances > threshold)
        threshold = max(threshold, guessed[is_positive].sum() / (guessed.sum() + truth.weights[is_positive].sum()))
    return np.where(np.arange(2) == truth.positive, 1 - threshold, threshold or 1.0)
