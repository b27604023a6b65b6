"""`explain`: choose the method that suits a model, and put its answer in the user's terms."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator
from fenlei.base.parameters import Count, Natural, check_parameters
from fenlei.neighbors.classifier import KNeighborsClassifier
from fenlei.reasons.additive import additive_parts, is_additive
from fenlei.reasons.explanation import Explanation
from fenlei.reasons.mixing import blank_row, require_predictor, some_rows
from fenlei.reasons.parts import Parts
from fenlei.reasons.sampling import sampled_parts
from fenlei.reasons.tree_models import is_sum_of_trees, tree_parts
from fenlei.reasons.values import Cells
from fenlei.reasons.votes import Votes, votes_of
from fenlei.reasons.words import telling_words
from fenlei.table.cells import Kind, to_name
from fenlei.table.sources import Source, open_source
from fenlei.table.typed import Table

_MOST_CONTRIBUTIONS = 1 << 28
_BACKGROUND_CONTRIBUTIONS = 1 << 24


@dataclasses.dataclass
class Explainer:
    """The parameters are those of `explain`, with the background typed."""

    model: Any
    background: Table | None = None
    method: Literal["auto", "sampling"] = "auto"
    samples: Count = 16
    random_state: Natural = 0

    def __post_init__(self) -> None:
        check_parameters(self)
        if self.background is not None and self._method in ("trees", "neighbours"):
            raise ValueError(
                f"{type(self.model).__name__} is explained by its training rows; "
                "to use a background, choose the method 'sampling'"
            )

    @property
    def _method(self) -> Any:
        if self.method == "sampling" or getattr(self.model, "_is_constant", False):
            return "sampling"
        if isinstance(self.model, KNeighborsClassifier):
            return "neighbours"
        return "trees" if is_sum_of_trees(self.model) else "terms" if is_additive(self.model) else "sampling"

    @property
    def contributions_per_row(self) -> int:
        columns = self.model.n_neighbors_ if self._method == "neighbours" else self.model.schema_.width
        return columns * len(getattr(self.model, "classes_", [None]))

    def explain(
        self, source: Source, table: Table, progress: Callable[[float], object] | None = None
    ) -> Explanation | Votes:
        """`table` is `source`, typed by the model."""
        model, context = self.model, FitContext(int(self.random_state), self.model.threads, progress=progress)
        if len(table) > (most := _MOST_CONTRIBUTIONS // self.contributions_per_row + 1):
            raise ValueError(f"with so many columns and classes, explain takes at most {most:,} rows at a time")
        if self._method == "neighbours":
            return votes_of(model, table, context)
        parts, columns = self._parts(table, context), np.unique(table.schema.feature_columns)
        classes, predicted = None, np.zeros(len(table), np.intp)
        if isinstance(model, Classifier):
            classes, predicted = model.classes_.tolist(), model.predict_table(table, context.threads)
        names, cells, words = [*map(table.schema.name, columns.tolist())], Cells(source, table, columns), {}
        for place in np.flatnonzero(table.schema.kinds[columns] == Kind.TEXT).tolist():
            texts = [to_name(cells.value(row, place)) for row in range(len(table))]
            words[names[place]] = telling_words(model, table, predicted, int(columns[place]), texts, context)
        contributions = parts.contributions if len(columns) == table.schema.width else parts.contributions[:, columns]
        return Explanation(
            self._method, parts.scale, names, classes, predicted, parts.baseline, contributions, cells, words
        )

    def _parts(self, table: Table, context: FitContext) -> Parts:
        model, background = self.model, self.background
        if self._method == "trees":
            return tree_parts(model, table, context)
        if self._method == "sampling":
            return sampled_parts(model, table, background or self._stand_in(), self.samples, context)
        parts = additive_parts(model, table, context)
        if background is None:
            return parts
        rows = some_rows(len(background), _BACKGROUND_CONTRIBUTIONS // self.contributions_per_row + 1, context.random())
        return parts.against(additive_parts(model, background.take(rows), context.child(0)))

    def _stand_in(self) -> Table:
        """A model holds no rows to serve as a background, but it may know how its columns were spread."""
        if hasattr(self.model, "typical_rows"):
            return self.model.typical_rows(self.samples, self.random_state)
        return blank_row(self.model.schema_)


def explain(
    model: Estimator,
    X: Any,
    *,
    background: Any = None,
    method: Literal["auto", "sampling"] = "auto",
    samples: int = 16,
    random_state: int = 0,
) -> Explanation | Votes:
    """Why `model` predicts what it does for each row of X; see docs/reasons.md.

    Trees, linear models and naive Bayes are explained exactly, and nearest neighbours by their votes. Any other model
    is asked about `samples` orders of the columns. `background` holds rows to compare with, like the training table.
    """
    require_predictor(model, "explain")
    typed = None if background is None else model.read_table(background)
    explainer, source = Explainer(model, typed, method, samples, random_state), open_source(X)
    return explainer.explain(source, model.read_table(source))
