"""Targets, weights and settings in the units that the kernels work in."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.sample import Sample
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.state import BLOCK, SETTINGS, Rows

_MOST_EXACT_REPEATS = 1 << 18
_MOST_COUNTED_REPEATS = 1 << 29


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How trees are grown. The names are those of SETTINGS."""

    rate: float
    most_leaves: int
    most_depth: int
    fewest_rows: int
    l1: float
    l2: float
    least_gain: float
    row_share: float
    feature_share: float
    gain_noise: float


@dataclasses.dataclass(eq=False)
class Targets:
    """For all rows of a prepared table. The first `learned_rows` are learned from, and the rest held out."""

    y: np.ndarray
    weights: np.ndarray
    repeats: np.ndarray
    learned_rows: int

    @classmethod
    def of(cls, sample: Sample, held: Sample | None) -> Targets:
        if held is None:
            return cls(sample.y, sample.weights, sample.repeats, len(sample))
        pairs = (sample.y, held.y), (sample.weights, held.weights), (sample.repeats, held.repeats)
        y, weights, repeats = map(np.concatenate, pairs)
        return cls(y, weights, repeats, len(sample))


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """What all rows of one run have in common, wherever they are."""

    loss: Loss
    settings: Any  # one SETTINGS
    directions: np.ndarray  # by feature
    outputs: int
    first_round: int
    unit: (
        float  # the kernels hold targets in float32, so those are measured from the start, in a unit near their spread
    )
    weight_factor: float  # makes a repeat weigh 1 on average, so that penalties ignore the scale of the weights
    held_weight: float
    counts_repeats: bool

    @classmethod
    def of(
        cls,
        sample: Sample,
        held: Sample | None,
        loss: Loss,
        recipe: Recipe,
        baseline: np.ndarray,
        directions: np.ndarray,
        first_round: int,
        seed: int,
    ) -> Run:
        repeats = sample.repeats.sum()
        counts_repeats = bool(repeats + (held.repeats.sum() if held else 0) <= _MOST_COUNTED_REPEATS)
        repeats = repeats if counts_repeats else len(sample)
        unit = 2.0 ** np.frexp(np.abs(sample.y - baseline).mean())[1] if loss.is_additive else 1.0
        settings: Any = np.zeros(1, SETTINGS)[0]
        for name, value in (
            dataclasses.asdict(recipe)
            | {
                "most_leaves": max(1, min(recipe.most_leaves, len(sample), repeats // recipe.fewest_rows)),
                "l1": recipe.l1 / unit,
                "least_gain": recipe.least_gain / unit**2,
                "loss": loss.code,
                "loss_parameter": loss.level,
                "learned_rows": len(sample),
                "all_rows": len(sample) + len(held or ()),
                "seed": seed,
                "is_coarse": repeats > _MOST_EXACT_REPEATS,
                "is_constrained": recipe.l1 > 0 or directions.any(),
            }
        ).items():
            settings[name] = value
        factor = repeats / sample.weights.sum()
        held_weight = held.weights.sum() * factor if held else 0
        return cls(loss, settings, directions, len(baseline), first_round, unit, factor, held_weight, counts_repeats)

    def rows(self, targets: Targets, scores: np.ndarray) -> Rows:
        """`scores` is float64[outputs, rows or 1]: where each row starts."""
        count, blocks = len(targets.y), -(-len(targets.y) // BLOCK)
        length = blocks * BLOCK
        rows = Rows(
            np.zeros(length, np.float32),
            np.zeros(length, np.float32),
            np.zeros(length, np.int32),
            np.zeros((self.outputs, length)),
            np.zeros((self.outputs, 2, length), np.float32),
            np.zeros((self.outputs, blocks, 2)),
        )
        if self.loss.is_additive:
            rows.y[:count] = (targets.y - scores[0]) / self.unit
        else:
            rows.y[:count], rows.scores[:, :count] = targets.y, scores
        rows.repeats[:count] = repeats = targets.repeats if self.counts_repeats else 1
        divisor = 1 if self.settings["is_coarse"] else repeats
        rows.weights[:count] = targets.weights * self.weight_factor / divisor
        return rows
