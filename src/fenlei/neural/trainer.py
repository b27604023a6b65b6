"""A network in training: its weights and buffers in the kernels' layout, and the epochs that move them."""

import dataclasses
import functools

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.compute.barrier import run_in_step
from fenlei.compute.product import DEPTH, PANEL, panel_count
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.vectors import aligned_zeros
from fenlei.neural.batches import DROPOUT, KEEP, RATE, train_batches
from fenlei.neural.forward import ACTIVATIONS, Inputs, predict
from fenlei.neural.holdout import SOFTENINGS, add_softened_losses
from fenlei.neural.layout import INPUTS, OUTPUTS, WRITES, pack, unpack, with_gains
from fenlei.neural.network import Network
from fenlei.neural.optimiser import ADAM, BLOCK, MOMENTUM, NESTEROV, sum_of_squares
from fenlei.neural.schedules import Schedule
from fenlei.neural.settings import Settings
from fenlei.records import Record, require, require_array

# Work is counted in the multiplications of a forward pass.
_WORK_PER_MEMBER = 2_000_000  # in a batch; with less, a thread loses more in passing values around than it saves
_WORK_PER_CALL = 1_000_000_000  # under a tenth of a second
_WORK_PER_STEP = 10  # of one weight
_HELD_OUT_BLOCK = 480
_OVERFLOW = "the network's weights overflowed: lower learning_rate_init, or set standardize=True"


class Progress(Record):
    """What `partial_fit` needs, besides the network, to go on where training left off."""

    solver: str
    rate_factors: np.ndarray  # float64[layers]
    rows_seen: int = 0
    mean_weight: float = 0.0  # of the rows seen
    steps: int = 0  # that went into the moments
    moments: list[Network] = dataclasses.field(default_factory=list)  # the first and the second, if they were kept

    def validate(self) -> None:
        require_array(self.rate_factors, np.float64, (None,), "training progress")
        require(all(type(count) is int and 0 <= count < 2**62 for count in (self.rows_seen, self.steps)), "steps")
        require(isinstance(self.mean_weight, float) and 0 <= self.mean_weight < np.inf, "mean weight")
        require(isinstance(self.moments, list) and len(self.moments) in (0, 2), "moments")
        require(all(isinstance(moment, Network) for moment in self.moments), "moments")


class Trainer:
    """Trains a copy of `network` on the rows of `inputs`, which are those of `sample`."""

    def __init__(
        self,
        network: Network,
        progress: Progress,
        inputs: Inputs,
        sample: Sample,
        settings: Settings,
        context: FitContext,
        learns_gains: bool,
    ) -> None:
        self._network, self._inputs, self._settings, self._context = network, inputs, settings, context
        self._factors, self._rows_seen, self._steps = progress.rate_factors, progress.rows_seen, progress.steps
        self._layers, self._activation = network.layers, ACTIVATIONS.index(network.activation)
        self._labels = sample.y.astype(np.int32, copy=False)
        # Over all rows so far, or `partial_fit` on one row at a time would take no notice of weights.
        new = len(sample) / (len(sample) + progress.rows_seen)
        self._mean_weight = float(new * sample.weights.mean() + (1 - new) * progress.mean_weight)
        self._row_weights = (sample.weights / self._mean_weight).astype(np.float32)
        self._random = context.child(progress.rows_seen).random()
        self.schedule = Schedule(settings)

        weights, *moments = (pack(self._layers, part.coefs, part.intercepts) for part in (network, *progress.moments))
        self._state = weights, *(moments or [aligned_zeros(len(weights), np.float32) for _ in range(2)])

        self._batch_size = int(min(settings.batch_size, len(sample)))
        panels = panel_count(self._layers[:, OUTPUTS])
        depths = self._layers[:, INPUTS].astype(float)
        depths[0] += 3 * inputs[1][-1] / len(sample) if len(inputs[1]) else 0
        row_work = int((depths * panels).sum() * PANEL) + 1
        batch_work = row_work * self._batch_size + _WORK_PER_STEP * (row_work if settings.is_tabular else len(weights))
        self._batches_per_call = 1 + _WORK_PER_CALL // batch_work
        team = max(1, min(batch_work // _WORK_PER_MEMBER, context.threads))

        self._stride = (self._batch_size | 1) * PANEL  # an odd number of rows spreads the panels over the cache's sets
        size = (self._layers[-1, WRITES] + panels[-1]) * self._stride
        gain_count = panel_count(inputs[0].shape[1]) * PANEL if learns_gains else 0
        pulls = aligned_zeros((panels[0], gain_count), np.float32)
        self._shared = *(aligned_zeros(size, np.float32) for _ in range(3)), pulls
        self._gains = [(np.ones(gain_count, np.float32), *np.zeros((2, gain_count), np.float32)) for _ in range(team)]
        self._own = [self._member_buffers() for _ in range(team)]

    def _member_buffers(self) -> tuple[np.ndarray, ...]:
        """The tabular network steps only the embeddings that a batch uses; the plain one steps every weight."""
        sparse_width, is_lazy = self._network.inputs.sparse_width, self._settings.is_tabular
        return (
            aligned_zeros(DEPTH * PANEL, np.float32),
            aligned_zeros(max(BLOCK, sparse_width) * PANEL, np.float32),
            np.arange(BLOCK, dtype=np.int32),
            np.arange(sparse_width + is_lazy, dtype=np.int32),
            np.zeros(sparse_width if is_lazy else 0, np.int8),
        )

    def run_epoch(self, rows: np.ndarray, epoch: int | None) -> float:
        """Pass over `rows` once, as epoch number `epoch` if the fit has a known length. Returns the mean loss."""
        settings, edges = self._settings, self._batch_edges(len(rows))
        order = self._random.permutation(rows) if settings.shuffle else rows
        done = None if epoch is None else (epoch + (edges[:-1] + edges[1:]) / (2 * len(rows))) / settings.max_iter
        schedule = self._schedule_table(done, len(edges) - 1)
        alpha, seed = settings.alpha / self._mean_weight, int(self._random.integers(2**62))
        penalty = alpha / 2 * sum_of_squares(self._layers, self._state[0]) * len(schedule) if alpha else 0.0
        losses = np.empty(len(rows), np.float32)
        by_row = order, self._labels[order], self._row_weights[order], losses

        def train(first: int, barrier: np.ndarray, member: int) -> None:
            train_batches(
                *(barrier, member, self._layers, self._activation, self._state, self._inputs),
                *(by_row, edges[first:], schedule[first : first + self._batches_per_call]),
                *(self._method, alpha, float(settings.label_smoothing), self._factors, seed),
                *(self._shared, self._stride, self._gains[member], self._own[member]),
            )

        for first in range(0, len(schedule), self._batches_per_call):
            self._context.checkpoint(None if done is None else float(done[first]))
            run_in_step(functools.partial(train, first), len(self._own))
        self._rows_seen += len(rows)
        self._steps += len(schedule)
        if not np.isfinite(loss := float(losses.sum(dtype=np.float64) + penalty) / len(rows)):
            raise ValueError(_OVERFLOW)
        return loss

    def _batch_edges(self, rows: int) -> np.ndarray:
        batches = -(-rows // self._batch_size)
        if self._settings.is_tabular:  # batches of equal size spare it a noisy last step
            return np.arange(batches + 1) * rows // batches
        return np.minimum(np.arange(batches + 1) * self._batch_size, rows)

    @functools.cached_property
    def _method(self) -> tuple[int, float, float, float]:
        settings = self._settings
        if settings.solver == "adam":
            return ADAM, float(settings.beta_1), float(settings.beta_2), float(settings.epsilon)
        return NESTEROV if settings.nesterovs_momentum else MOMENTUM, float(settings.momentum), 0.0, 0.0

    def _schedule_table(self, done: np.ndarray | None, batches: int) -> np.ndarray:
        settings, table = self._settings, np.empty((batches, 3))
        rate, share = self.schedule.at(done, self._rows_seen)
        table[:, RATE], table[:, DROPOUT] = rate, settings.dropout * share
        table[:, KEEP] = np.maximum(1 - rate * settings.weight_decay * share, 0)
        if settings.solver == "adam":  # its moments start at zero
            steps = np.arange(self._steps + 1, self._steps + 1 + batches)
            table[:, RATE] *= np.sqrt(1 - settings.beta_2**steps) / (1 - settings.beta_1**steps)
        return table

    def weights(self) -> np.ndarray:
        """A copy of the weights as they stand, in the kernels' layout."""
        return with_gains(self._layers, self._state[0], self._gains[0][0])

    def held_out_losses(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The mean loss with the logits multiplied by each of SOFTENINGS."""
        smoothing = float(self._settings.label_smoothing)

        def block(start: int, stop: int) -> np.ndarray:
            some, out = rows[start:stop], np.empty((stop - start, self._network.class_count))
            if predict(self._layers, self._activation, weights, *self._inputs, some, out) >= 0:
                raise ValueError(_OVERFLOW)
            losses = np.zeros(len(SOFTENINGS))
            add_softened_losses(out, self._labels[some], self._row_weights[some], smoothing, losses)
            return losses

        losses = parallel_blocks(block, len(rows), _HELD_OUT_BLOCK, self._context.threads)
        return np.sum(losses, axis=0) / self._row_weights[rows].sum(dtype=np.float64)

    def network(self, weights: np.ndarray, softening: float = 1.0) -> Network:
        if not np.isfinite(weights).all():
            raise ValueError(_OVERFLOW)
        coefs, intercepts = unpack(self._layers, weights, self._network.inputs.sparse_width)
        coefs[-1] *= softening
        intercepts[-1] *= softening
        return dataclasses.replace(self._network, coefs=coefs, intercepts=intercepts)

    def progress(self, with_moments: bool) -> Progress:
        steps, moments = (self._steps, [*map(self.network, self._state[1:])]) if with_moments else (0, [])
        return Progress(self._settings.solver, self._factors, self._rows_seen, self._mean_weight, steps, moments)
