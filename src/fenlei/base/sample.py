"""A sample: the rows that one fit learns from."""

import dataclasses
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fenlei.table.matrix import Matrix, MatrixRecipe
from fenlei.table.typed import Table


class _Views:
    def __init__(self) -> None:
        self.built: dict[Hashable, Any] = {}
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds its own."""
        return _Views, ()


@dataclasses.dataclass(eq=False)
class Sample:
    """Every array has one entry for each row of `table`, except `classes`. Learners must not write to any."""

    table: Table
    y: np.ndarray  # int32 positions in `classes`, or float64 targets
    weights: np.ndarray  # float64, all above zero
    repeats: np.ndarray  # float64: how many rows each stands for. Whole-number sample weights, and otherwise ones
    rows: np.ndarray  # int64: each row's number in the user's table
    classes: np.ndarray | None
    validation: Sample | None = None  # the user's own rows for early stopping
    _views: _Views = dataclasses.field(default_factory=_Views)

    @classmethod
    def of(cls, table: Table, y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None) -> Sample:
        """Rows of zero weight are left out."""
        if weights is None:
            return cls(table, y, ones := np.ones(len(y)), ones, np.arange(len(y)), classes)
        repeats = weights if (weights == np.rint(weights)).all() else np.ones(len(weights))
        return cls(table, y, weights, repeats, np.arange(len(table)), classes).reweighted(weights)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.y, self.weights, self.class_count)

    def take(self, positions: np.ndarray) -> Sample:
        y, weights, repeats, rows = (part[positions] for part in (self.y, self.weights, self.repeats, self.rows))
        return Sample(self.table.take(positions), y, weights, repeats, rows, self.classes, self.validation)

    def reweighted(self, weights: np.ndarray) -> Sample:
        """Other weights on the same rows, which keep their views unless a weight of zero drops one."""
        sample = dataclasses.replace(self, weights=weights)
        return sample if weights.all() else sample.take(np.flatnonzero(weights))

    def with_table(self, table: Table) -> Sample:
        """The same rows with other features."""
        return dataclasses.replace(self, table=table, _views=_Views())

    def view[View](self, key: Hashable, build: Callable[[], View]) -> View:
        """Build a view of the table once, and lend it to each learner that asks with the same key.

        Samples that differ in labels or weights share views. So a view must use neither `y` nor `weights`; it may
        use `repeats`.
        """
        with self._views.lock:
            if key not in self._views.built:
                self._views.built[key] = build()
            return self._views.built[key]

    def matrix(self, dtype: type[np.floating], threads: int, **options: Any) -> tuple[MatrixRecipe, Matrix]:
        """The matrix view and its recipe. The options are those of `MatrixRecipe.learn`."""

        def build() -> tuple[MatrixRecipe, Matrix]:
            recipe = MatrixRecipe.learn(self.table, self.repeats, threads=threads, **options)
            return recipe, recipe.apply(self.table, dtype, threads)

        return self.view(("matrix", dtype, *sorted(options.items())), build)
