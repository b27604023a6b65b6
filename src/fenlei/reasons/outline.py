"""A single tree as nested branches in words, to be drawn or listed."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from fenlei.base.estimator import Classifier
from fenlei.table.cells import Kind
from fenlei.trees.exports import Wording
from fenlei.trees.layout import LEAF
from fenlei.trees.single import SingleTree


@dataclasses.dataclass(eq=False)
class Branch:
    test: str  # what holds of the parent's column on this branch; empty at the root
    share: float  # of the training rows
    value: np.ndarray  # the share of each of `classes`, or a regression tree's mean
    classes: list[object] | None
    column: str | None  # that it splits on; None at a leaf
    children: list[Branch]  # empty at a leaf, and where the outline is cut short

    def leaves(self) -> Iterator[Branch]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


def outline(model: SingleTree, max_depth: int) -> Branch:
    """Thresholds are rounded to five digits, or to a tenth if that is finer; those of dates to the second."""
    model.require_fitted()
    tree, schema = model.tree_, model.schema_
    classes = model.classes_[model.present_] if isinstance(model, Classifier) else None
    labels = None if classes is None else classes.tolist()
    wording = Wording(dataclasses.replace(tree, threshold=tree.threshold.copy()), schema, classes, model.incomplete_)

    def branch(node: int, test: str, depth: int) -> Branch:
        column, tests = None, list[str]()
        if tree.feature[node] != LEAF:
            kind = schema.kind(schema.feature_columns[tree.feature[node]])
            wording.tree.threshold[node] = _rounded(float(tree.threshold[node]), kind == Kind.DATE)
            column, tests = wording.branches(node)
            if kind == Kind.TEXT and 0 <= tree.threshold[node] < 1:
                tests = ["absent", "present"]
        shown = enumerate(tests if depth < max_depth else [], int(tree.first_child[node]))
        children = [branch(child, _typeset(test), depth + 1) for child, test in shown]
        return Branch(test, tree.cover[node] / tree.cover[0], tree.value[node], labels, column, children)

    return branch(0, "", 0)


def _typeset(test: str) -> str:
    return re.sub("^!=", "≠", re.sub("^<=", "≤", test))


def _rounded(threshold: float, is_date: bool) -> float:
    return round(threshold, 0 if is_date else 1) if is_date or abs(threshold) >= 1e4 else float(f"{threshold:.5g}")
