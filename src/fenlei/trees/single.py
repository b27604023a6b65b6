"""What every single tree offers: its predictions, and the ways to read it."""

import dataclasses
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import scipy.special
lazy import polars as pl

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator
from fenlei.base.parameters import fitted
from fenlei.base.sample import Sample
from fenlei.records import require, require_array
from fenlei.table.typed import Table
from fenlei.trees.exports import Wording
from fenlei.trees.layout import LEAF, STOP, Trees
from fenlei.trees.predictor import decision_paths, predictions
from fenlei.trees.structure import depths, gains, importances, validate_trees

_MEASURES = ["entropy", "gain", "split_information", "gain_ratio", "gini"]


class SingleTree(Estimator):
    """A learner writes `_grow` and `_stump`."""

    tree_: Trees = fitted()
    incomplete_: np.ndarray = fitted()  # the features that had missing cells

    def _grow(self, sample: Sample, context: FitContext) -> Trees:
        raise NotImplementedError

    def _stump(self, sample: Sample) -> tuple[Trees, float]:
        """The split that the learner weighs on a sample of one column, and the bits that it takes off its gain."""
        raise NotImplementedError

    @property
    def _uses_entropy(self) -> bool:
        return getattr(self, "criterion", "entropy") in ("entropy", "log_loss")

    @property
    def _leaf_classes(self) -> np.ndarray | None:
        return None

    def _fit(self, sample: Sample, context: FitContext) -> None:
        self.tree_ = self._grow(sample, context)
        table = sample.table
        self.incomplete_ = np.flatnonzero(np.isnan(table.dense).any(axis=0))
        if table.sparse is not None:
            sparse = table.dense_count + np.unique(table.sparse.indices[np.isnan(table.sparse.data)])
            self.incomplete_ = np.concatenate([self.incomplete_, sparse])

    def _validate_fitted(self) -> None:
        validate_trees(self.tree_, self.schema_, 1 if self._leaf_classes is None else len(self._leaf_classes))
        require(len(self.tree_) == 1, "tree")
        require_array(self.incomplete_, np.int64, (None,), "tree")

    def _wording(self) -> Wording:
        self.require_fitted()
        return Wording(self.tree_, self.schema_, self._leaf_classes, self.incomplete_)

    def export_text(self, max_depth: int | None = None) -> str:
        """A line for each branch. `yes (14/5)` is a leaf of 14 rows, of which 5 are in another class."""
        return self._wording().text(max_depth)

    def export_rules(self, max_depth: int | None = None) -> list[str]:
        """An if-then rule for each leaf."""
        return self._wording().rules(max_depth)

    def export_graphviz(self, max_depth: int | None = None) -> str:
        """The tree in the DOT language, with each node's number."""
        return self._wording().graphviz(max_depth)

    def decision_path(self, X: Any) -> scipy.sparse.csr_array:
        """[rows, nodes]: 1 where a row passes, or its share where C4.5 spreads it over several branches."""
        table = self.read_table(X)
        return decision_paths(self.tree_, table)

    def decision_steps(self, X: Any) -> list[list[str]]:
        """For each row, the tests on its path."""
        paths, wording = self.decision_path(X), self._wording()
        return [wording.path(nodes) for nodes in np.split(paths.indices, paths.indptr[1:-1])]

    def apply(self, X: Any) -> np.ndarray:
        """The last node that each row reaches whole: a leaf, unless a multiway tree finds no one branch for it."""
        table, tree = self.read_table(X), self.tree_
        numbers = np.arange(len(tree.feature), dtype=float)[:, None]
        numbered = dataclasses.replace(tree, missing=np.where(tree.missing < 0, STOP, tree.missing), value=numbers)
        return predictions(numbered, table, self.threads)[:, 0].astype(np.intp)

    def get_depth(self) -> int:
        self.require_fitted()
        return int(depths(self.tree_).max())

    def get_n_leaves(self) -> int:
        self.require_fitted()
        return int((self.tree_.feature == LEAF).sum())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that the splits remove."""
        self.require_fitted()
        return importances(self.tree_, self.schema_, self._uses_entropy)

    def split_table(self, X: Any, y: Any, node: int = 0, sample_weight: Any = None) -> pl.DataFrame:
        """How each column would split those of the given rows that reach `node`. A column that cannot has nulls."""
        self.require_fitted()
        if not 0 <= node < len(self.tree_.feature):
            raise ValueError(f"the tree has the nodes 0 to {len(self.tree_.feature) - 1}, and no node {node}")
        sample = self._as_in_fit(self.read_sample(X, y, sample_weight, like=self))
        shares = decision_paths(self.tree_, sample.table)[:, [node]].toarray()[:, 0]
        if not shares.any():
            raise ValueError(f"none of the rows reaches node {node}")
        sample, rows = sample.reweighted(sample.weights * shares), []
        for column in np.unique(self.schema_.feature_columns):
            alone = sample.with_table(sample.table.narrowed(self.schema_.keeping(column)))
            stump, correction = self._stump(alone)
            rows.append({"column": self.schema_.name(column)})
            if stump.feature[0] != LEAF:
                name, tests = Wording(stump, alone.table.schema, None, np.empty(0)).branches(0)
                rows[-1] |= {"test": f"{name} {' | '.join(tests)}", **self._measures(stump, correction)}
        measures = ["gain"] if self._leaf_classes is None else _MEASURES
        return pl.DataFrame(rows, {"column": str, "test": str} | dict.fromkeys(measures, float))

    def _as_in_fit(self, sample: Sample) -> Sample:
        return sample

    def _measures(self, stump: Trees, correction: float) -> dict[str, Any]:
        return {"gain": gains(stump, entropy=False)[0] / stump.cover[0]}


class SingleTreeClassifier(SingleTree, Classifier):
    _fits_one_class: ClassVar[bool] = True

    @property
    def _leaf_classes(self) -> np.ndarray:
        return self.classes_[self.present_]

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return predictions(self.tree_, table, threads)

    def _as_in_fit(self, sample: Sample) -> Sample:
        return self.present_only(self.class_weighted(sample))

    def _measures(self, stump: Trees, correction: float) -> dict[str, Any]:
        """Rows that take no branch add nothing to the gain, and count as one more branch in the split information."""
        shares, values = stump.cover[1:] / stump.cover[0], stump.value[1:]
        known = shares.sum()
        gain = known * _bits(shares @ values / known) - shares @ _bits(values) - correction
        information = _bits(np.append(shares, max(1 - known, 0)))
        gini = shares @ (1 - np.square(values).sum(axis=1)) / known
        return dict(zip(_MEASURES, (_bits(stump.value[0]), gain, information, gain / information, gini), strict=True))


def _bits(shares: np.ndarray) -> Any:
    return scipy.special.entr(shares).sum(axis=-1) / np.log(2)
