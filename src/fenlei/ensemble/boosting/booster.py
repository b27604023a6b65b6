"""One run of boosting on a prepared table: the arrays, and the calls to the kernel."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.compute.barrier import run_in_step
from fenlei.ensemble.boosting.gradients import SQUARED, held_out_loss
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.rounds import run_rounds
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.state import BLOCK, NODE, SETTINGS, Rows
from fenlei.ensemble.boosting.team import Team, tree_work
from fenlei.trees.layout import Trees

_MOST_EXACT_REPEATS = 1 << 18
_MOST_COUNTED_REPEATS = 1 << 29
_WORK_PER_CALL = 200_000_000  # cells; about a tenth of a second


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


class Booster:
    """`scores` is float64[outputs, rows or 1]: where each row starts."""

    def __init__(
        self,
        slots: Slots,
        directions: np.ndarray,
        targets: Targets,
        scores: np.ndarray,
        loss: Loss,
        recipe: Recipe,
        context: FitContext,
        first_round: int = 0,
    ) -> None:
        self._slots, self._loss, self._context, self._first_round = slots, loss, context, first_round
        self._coded = slots.coded._replace(directions=directions[slots.features].astype(np.float32))
        self._grown: list[tuple[Trees, np.ndarray]] = []
        self.keeps_trees = True
        self.losses: list[float] = []  # the mean on the held-out rows, after each round
        learned, count = targets.learned_rows, len(targets.y)
        repeats = targets.repeats if targets.repeats.sum() <= _MOST_COUNTED_REPEATS else np.ones(count)
        learned_repeats = repeats[:learned].sum()
        leaves = int(max(1, min(recipe.most_leaves, learned, learned_repeats // recipe.fewest_rows)))

        # The kernels hold targets in float32, so those are measured from the start, in a unit near their spread.
        y, self._unit = targets.y, 1.0
        if loss.is_additive:
            y, scores = y - scores[0], np.zeros((1, 1))
            self._unit = 2.0 ** np.frexp(np.abs(y[:learned]).mean())[1]
            y /= self._unit
            recipe = dataclasses.replace(
                recipe, l1=recipe.l1 / self._unit, least_gain=recipe.least_gain / self._unit**2
            )

        self._settings: Any = np.zeros(1, SETTINGS)[0]
        for name, value in dataclasses.asdict(recipe).items():
            self._settings[name] = value
        for name, value in {
            "most_leaves": leaves,
            "loss": loss.code,
            "loss_parameter": loss.level,
            "learned_rows": learned,
            "all_rows": count,
            "seed": context.seed,
            "is_coarse": learned_repeats > _MOST_EXACT_REPEATS,
            "is_constrained": recipe.l1 > 0 or directions.any(),
        }.items():
            self._settings[name] = value

        # On average a repeat weighs 1, so that penalties mean the same whatever the scale of the weights.
        weights = targets.weights * (learned_repeats / targets.weights[:learned].sum())
        self._held_weight = weights[learned:].sum()
        self._weights = weights[:learned] if loss.needs_line_search else weights[:0].copy()
        if not self._settings["is_coarse"]:
            weights = weights / repeats
        self._rows = _padded_rows(y, weights, repeats, scores)
        self._team = Team.plan(self._coded, learned, len(scores), leaves, context.threads, loss.needs_line_search)
        work = tree_work(self._coded, learned, leaves) * len(scores)
        self.rounds_per_call = 1 if loss.needs_line_search else int(np.clip(_WORK_PER_CALL // work, 1, 250))

    def advance(self, rounds: int) -> None:
        """Add rounds, and stay responsive to Ctrl-C and the deadline."""
        for done in range(0, rounds, self.rounds_per_call):
            self._context.checkpoint()
            self._run(min(self.rounds_per_call, rounds - done))

    def trees(self, rounds: int) -> tuple[Trees, np.ndarray]:
        """The trees of the first `rounds` rounds, and the gain of each node."""
        trees = Trees.joined([trees for trees, _ in self._grown]).sliced(0, rounds * len(self._rows.scores))
        return trees, np.concatenate([gains for _, gains in self._grown])[: len(trees.feature)]

    def _run(self, rounds: int) -> None:
        rows, settings, team = self._rows, self._settings, self._team
        trees = np.zeros((rounds, len(rows.scores), 2 * settings["most_leaves"] - 1), NODE)
        losses = np.zeros((rounds, rows.magnitudes.shape[1]))
        if self._loss.needs_line_search:
            residuals = (rows.y - rows.scores[0])[: len(self._weights)]
            settings["gradient_size"] = self._loss.gradient_size(residuals, self._weights)
        first_round = self._first_round + len(self.losses)
        run_in_step(
            lambda barrier, thread: run_rounds(
                *(self._coded, rows, settings, first_round, barrier, thread),
                *(team.crews[thread], team.scratches[thread], trees, losses),
            ),
            len(team.crews),
        )
        if self._loss.needs_line_search:
            self._search_leaf_values(trees[0, 0], residuals)
            losses = np.array([[held_out_loss(rows, settings, settings["learned_rows"], settings["all_rows"])]])
        loss_unit = self._unit ** (2 if self._loss.code == SQUARED else 1)
        self.losses += (losses.sum(axis=1) * (loss_unit / (self._held_weight or 1))).tolist()
        trees["value"] *= self._unit
        if self.keeps_trees:
            self._grown.append(self._slots.trees(trees.reshape(-1, trees.shape[2])))

    def _search_leaf_values(self, nodes: np.ndarray, residuals: np.ndarray) -> None:
        scratch, settings = self._team.scratches[0], self._settings
        for leaf in range(1 + np.count_nonzero(nodes["first_child"])):
            node, (start, stop, other_start, other_stop) = nodes[scratch.leaf_nodes[leaf]], scratch.ranges[leaf]
            sampled = scratch.order[start:stop]
            if len(sampled):
                step = self._loss.line_search(residuals[sampled], self._weights[sampled], settings["gradient_size"])
                node["value"] = settings["rate"] * min(max(step, node["low"]), node["high"])
            else:
                node["value"] = 0
            self._rows.scores[0, np.concatenate([sampled, scratch.order[other_start:other_stop]])] += node["value"]


def _padded_rows(y: np.ndarray, weights: np.ndarray, repeats: np.ndarray, scores: np.ndarray) -> Rows:
    outputs, blocks = len(scores), -(-len(y) // BLOCK)
    length = blocks * BLOCK
    rows = Rows(
        np.zeros(length, np.float32),
        np.zeros(length, np.float32),
        np.zeros(length, np.int32),
        np.zeros((outputs, length)),
        np.zeros((outputs, 2, length), np.float32),
        np.zeros((outputs, blocks, 2)),
    )
    for padded, given in zip(rows, (y, weights, repeats, scores), strict=False):
        padded[..., : len(y)] = given
    return rows
