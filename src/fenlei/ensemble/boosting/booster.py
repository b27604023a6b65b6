"""One run of boosting: its settings and its trees so far, and how it runs on a table that is in memory."""

import dataclasses
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.compute.barrier import run_in_step
from fenlei.ensemble.boosting.gradients import SQUARED, held_out_loss
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.rounds import run_rounds
from fenlei.ensemble.boosting.slots import Slots
from fenlei.ensemble.boosting.state import NODE
from fenlei.ensemble.boosting.targets import Run, Targets
from fenlei.ensemble.boosting.team import Team, tree_work
from fenlei.trees.layout import Trees

_WORK_PER_CALL = 200_000_000  # cells; about a tenth of a second


@dataclasses.dataclass(eq=False)
class Booster:
    """A subclass writes `_grow`."""

    slots: Slots
    run: Run
    context: FitContext
    rounds_per_call: int = 1
    keeps_trees: bool = True
    losses: list[float] = dataclasses.field(default_factory=list)  # the mean on the held-out rows, after each round
    _grown: list[tuple[Trees, np.ndarray]] = dataclasses.field(default_factory=list)

    def advance(self, rounds: int) -> None:
        """Add rounds, and stay responsive to Ctrl-C and the deadline."""
        run = self.run
        loss_unit = run.unit ** (2 if run.loss.code == SQUARED else 1) / (run.held_weight or 1)
        for done in range(0, rounds, self.rounds_per_call):
            self.context.checkpoint()
            count = min(self.rounds_per_call, rounds - done)
            trees = np.zeros((count, run.outputs, 2 * run.settings["most_leaves"] - 1), NODE)
            self.losses += (self._grow(run.first_round + len(self.losses), trees) * loss_unit).tolist()
            trees["value"] *= run.unit
            if self.keeps_trees:
                self._grown.append(self.slots.trees(trees.reshape(-1, trees.shape[2])))

    def trees(self, rounds: int) -> tuple[Trees, np.ndarray]:
        """The trees of the first `rounds` rounds, and the gain of each node."""
        trees = Trees.joined([trees for trees, _ in self._grown]).sliced(0, rounds * self.run.outputs)
        return trees, np.concatenate([gains for _, gains in self._grown])[: len(trees.feature)]

    def _grow(self, first_round: int, trees: np.ndarray) -> np.ndarray:
        """Fill NODE[rounds, outputs, nodes], and return the summed held-out loss after each round."""
        raise NotImplementedError


class LocalBooster(Booster):
    """`scores` is float64[outputs, rows or 1]: where each row starts."""

    def __init__(self, slots: Slots, run: Run, targets: Targets, scores: np.ndarray, context: FitContext) -> None:
        super().__init__(slots, run, context)
        learned, leaves, searches_line = targets.learned_rows, run.settings["most_leaves"], run.loss.needs_line_search
        self._coded, self._rows = slots.directed(run.directions), run.rows(targets, scores)
        self._weights = targets.weights[: learned * searches_line] * run.weight_factor
        self._team = Team.plan(self._coded, learned, run.outputs, int(leaves), context.threads, searches_line)
        if not searches_line:
            work = tree_work(self._coded, learned, int(leaves)) * run.outputs
            self.rounds_per_call = int(np.clip(_WORK_PER_CALL // work, 1, 250))

    def _grow(self, first_round: int, trees: np.ndarray) -> np.ndarray:
        rows, settings, team, loss = self._rows, self.run.settings, self._team, self.run.loss
        losses = np.zeros((len(trees), rows.magnitudes.shape[1]))
        if loss.needs_line_search:
            residuals = (rows.y - rows.scores[0])[: len(self._weights)]
            settings["gradient_size"] = loss.gradient_size(residuals, self._weights)
        run_in_step(
            lambda barrier, thread: run_rounds(
                *(self._coded, rows, settings, first_round, barrier, thread),
                *(team.crews[thread], team.scratches[thread], trees, losses),
            ),
            len(team.crews),
        )
        if not loss.needs_line_search:
            return losses.sum(axis=1)
        self._search_leaf_values(trees[0, 0], residuals, loss, settings)
        return np.array([held_out_loss(rows, settings, settings["learned_rows"], settings["all_rows"])])

    def _search_leaf_values(self, nodes: np.ndarray, residuals: np.ndarray, loss: Loss, settings: Any) -> None:
        scratch = self._team.scratches[0]
        for leaf in range(1 + np.count_nonzero(nodes["first_child"])):
            node, (start, stop, other_start, other_stop) = nodes[scratch.leaf_nodes[leaf]], scratch.ranges[leaf]
            sampled = scratch.order[start:stop]
            if len(sampled):
                step = loss.line_search(residuals[sampled], self._weights[sampled], settings["gradient_size"])
                node["value"] = settings["rate"] * min(max(step, node["low"]), node["high"])
            else:
                node["value"] = 0
            self._rows.scores[0, np.concatenate([sampled, scratch.order[other_start:other_stop]])] += node["value"]
