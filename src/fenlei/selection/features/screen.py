"""Choosing among many possible features: those that explain what a quick boosting model leaves unexplained."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.ensemble.boosting import GradientBoostingClassifier
from fenlei.selection.features.evidence import evidence

_MOST_ROWS = 50_000
_MOST_CELLS = 1_000_000
_MOST_OUTPUTS = 3
_LEAST_EVIDENCE = 5.0
_SHORTLIST = 24
_PRIOR_ROWS = 20

type Proposal = tuple[int, ...]


def quick_boosting(rows: int) -> GradientBoostingClassifier:
    leaves = int(np.clip(rows // 150, 4, 24))
    return GradientBoostingClassifier(n_estimators=30, learning_rate=0.3, max_leaf_nodes=leaves, early_stopping=False)


@dataclasses.dataclass(eq=False)
class Screen:
    """Some rows of a sample, in a random order, and the quick model's residuals on them."""

    rows: np.ndarray
    residuals: np.ndarray  # float32[outputs, rows]
    features: np.ndarray  # the dense features, the most useful first

    @classmethod
    def of(cls, sample: Sample, context: FitContext) -> Screen:
        count = int(np.clip(_MOST_CELLS // max(sample.table.dense_count, 1), 2000, _MOST_ROWS))
        rows = context.random().permutation(len(sample))[:count]
        some = sample.take(rows)
        labels = np.argsort(-some.class_totals(), kind="stable")[:_MOST_OUTPUTS]
        if sample.class_count > _MOST_OUTPUTS + 1:  # the commonest classes, and the others as one
            codes = np.where(np.isin(some.y, labels), some.y, np.setdiff1d(np.arange(sample.class_count), labels)[0])
            some = dataclasses.replace(some, y=codes.astype(np.int32))
        labels = labels[: 1 if sample.class_count == 2 else None]
        model = quick_boosting(len(some)).fit_sample(some, context)
        residuals = (labels[:, None] == some.y) - model.proba_table(some.table, context.threads).T[labels]
        residuals *= some.weights
        residuals /= np.sqrt(np.mean(residuals**2)) or 1
        gains = getattr(model, "gains_", np.zeros(some.table.schema.width))[some.table.schema.dense_columns]
        return cls(rows, np.ascontiguousarray(residuals, np.float32), np.argsort(-gains, kind="stable"))

    def choose(
        self,
        proposals: Iterable[Proposal],
        cells_of: Callable[[Proposal], np.ndarray],
        shape: tuple[int, int],
        most: int,
        context: FitContext,
        extensions: Callable[[Proposal], Iterable[Proposal]] = lambda _: (),
    ) -> list[Proposal]:
        """Take the proposal with the most evidence, remove what it explains, and repeat.

        `shape` is (rows, cells): `cells_of` gives an int32 cell for each of that many first rows.
        """
        residuals, sums = self.residuals[:, : shape[0]].copy(), np.zeros((shape[1], 3))
        chosen: list[Proposal] = []
        while len(chosen) < most:
            context.checkpoint()
            found = {proposal: evidence(cells_of(proposal), residuals, sums) for proposal in proposals}
            ranked = sorted((p for p in found if found[p] > _LEAST_EVIDENCE), key=found.__getitem__, reverse=True)
            if not ranked:
                break
            chosen.append(ranked[0])
            cells = cells_of(ranked[0])
            for output in residuals:
                output -= (np.bincount(cells, output) / (np.bincount(cells) + _PRIOR_ROWS))[cells]
            proposals = [p for p in dict.fromkeys([*ranked[:_SHORTLIST], *extensions(ranked[0])]) if p not in chosen]
        return chosen
