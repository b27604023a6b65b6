"""A network in training: its weights and buffers in the kernels' layout, and the epochs that move them."""

import dataclasses

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.compute.barrier import run_in_step
from fenlei.compute.product import DEPTH, PANEL, panel_count
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.vectors import aligned_zeros
from fenlei.neural.batches import DROPOUT, KEEP, RATE, train_batches
from fenlei.neural.forward import ACTIVATIONS, Inputs, predict
from fenlei.neural.layout import INPUTS, OUTPUTS, WRITES, pack, unpack
from fenlei.neural.network import Network
from fenlei.neural.optimiser import ADAM, BLOCK, MOMENTUM, NESTEROV, sum_of_squares
from fenlei.neural.schedules import Schedule
from fenlei.neural.settings import Settings
from fenlei.records import Record, require, require_array

# Work is counted in multiplications of a forward pass.
_WORK_PER_MEMBER = 400_000  # in a batch; for less, a thread costs more in meetings than it saves
_WORK_PER_CALL = 2_000_000_000  # about a tenth of a second
_WORK_PER_STEP = 10  # a weight's step, in rows


class Progress(Record):
    """What `partial_fit` needs, besides the network, to go on where training left off."""

    rate_factors: np.ndarray  # float64[layers, 2]
    rows_seen: int = 0
    steps: int = 0  # that went into the moments
    moments: list[Network] = dataclasses.field(default_factory=list)  # first and second, shaped as the network

    def validate(self) -> None:
        require_array(self.rate_factors, np.float64, (None, 2), "training progress")
        require(all(type(count) is int and 0 <= count < 2**62 for count in (self.rows_seen, self.steps)), "steps")
        require(isinstance(self.moments, list) and len(self.moments) in (0, 2), "moments")
        require(all(isinstance(moment, Network) for moment in self.moments), "moments")


class Trainer:
    def __init__(
        self,
        network: Network,
        progress: Progress,
        inputs: Inputs,
        sample: Sample,
        settings: Settings,
        context: FitContext,
    ) -> None:
        self._network, self._inputs, self._settings, self._context = network, inputs, settings, context
        self._factors, self._rows_seen, self._steps = progress.rate_factors, progress.rows_seen, progress.steps
        self._layers, self._activation = network.layers, ACTIVATIONS.index(network.activation)
        self._labels = sample.y.astype(np.int32, copy=False)
        self._mean_weight = float(sample.weights.mean())
        self._row_weights = (sample.weights / self._mean_weight).astype(np.float32)
        self._random = context.child(progress.rows_seen).random()
        self.schedule = Schedule(settings)

        self.weights, *moments = (pack(self._layers, n.coefs, n.intercepts) for n in (network, *progress.moments))
        self._moments = moments or [aligned_zeros(len(self.weights), np.float32) for _ in range(2)]

        batch_size, last = min(int(settings.batch_size), len(sample)), self._layers[-1].tolist()
        self._stride = (batch_size | 1) * PANEL  # an odd number of rows spreads the panels over the cache's sets
        size = (last[WRITES] + panel_count(last[OUTPUTS])) * self._stride
        self._shared = tuple(aligned_zeros(size, np.float32) for _ in range(3))

        depths = self._layers[:, INPUTS].astype(float)
        depths[0] += 3 * inputs[1][-1] / len(sample) if len(inputs[1]) else 0
        self._row_work = int((depths * panel_count(self._layers[:, OUTPUTS])).sum() * PANEL) + 1
        self._team = int(np.clip(self._row_work * batch_size // _WORK_PER_MEMBER, 1, context.threads))
        stepped = self._row_work if settings.is_tabular else len(self.weights)
        self._batches_per_call = 1 + _WORK_PER_CALL // (self._row_work * batch_size + stepped * _WORK_PER_STEP)
        self._own = [self._member_buffers() for _ in range(self._team)]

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
        settings = self._settings
        order = self._random.permutation(rows) if settings.shuffle else rows
        starts = np.arange(0, len(rows) + settings.batch_size, settings.batch_size)
        # Batches of equal size spare the tabular network a noisy last step.
        edges = (
            np.arange(len(starts)) * len(rows) // (len(starts) - 1)
            if settings.is_tabular
            else starts.clip(max=len(rows))
        )
        done = None if epoch is None else (epoch + (edges[:-1] + edges[1:]) / (2 * len(rows))) / settings.max_iter
        schedule = self._schedule_table(done, len(edges) - 1)
        alpha, seed = settings.alpha / self._mean_weight, int(self._random.integers(2**62))
        penalty = alpha / 2 * sum_of_squares(self._layers, self.weights) * len(schedule) if alpha else 0.0
        losses = np.empty(len(rows), np.float32)
        state, by_row = (self.weights, *self._moments), (order, self._labels[order], self._row_weights[order], losses)
        fixed = self._layers, self._activation, state, self._inputs, by_row
        rest = self._method(), alpha, self._factors, seed, self._shared, self._stride
        for first in range(0, len(schedule), self._batches_per_call):
            self._context.checkpoint(None if done is None else float(done[first]))
            run = edges[first:], schedule[first : first + self._batches_per_call]
            run_in_step(
                lambda barrier, member, run=run: train_batches(barrier, member, *fixed, *run, *rest, self._own[member]),  # type: ignore[misc]
                self._team,
            )
        self._rows_seen += len(rows)
        self._steps += len(schedule)
        return self._finite(float(losses.sum(dtype=np.float64) + penalty) / len(rows))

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

    def _finite(self, number: float) -> float:
        if not np.isfinite(number):
            raise ValueError("the network's weights overflowed: lower learning_rate_init, or set standardize=True")
        return number

    def held_out_loss(self, rows: np.ndarray) -> float:
        def block(start: int, stop: int) -> float:
            some, out = rows[start:stop], np.empty((stop - start, self._network.class_count))
            if predict(self._layers, self._activation, self.weights, *self._inputs, some, out) >= 0:
                return np.nan
            truths = np.maximum(out[np.arange(len(some)), self._labels[some]], 1e-15)
            return -(self._row_weights[some] * np.log(truths)).sum()

        losses = parallel_blocks(block, len(rows), 480, self._context.threads)
        return self._finite(float(sum(losses) / self._row_weights[rows].sum(dtype=np.float64)))

    def _unpacked(self, packed: np.ndarray) -> Network:
        coefs, intercepts = unpack(self._layers, packed, self._network.inputs.sparse_width)
        return dataclasses.replace(self._network, coefs=coefs, intercepts=intercepts)

    def network(self) -> Network:
        self._finite(np.abs(self.weights).max())
        return self._unpacked(self.weights)

    def progress(self, with_moments: bool) -> Progress:
        if not with_moments:
            return Progress(self._factors, self._rows_seen)
        return Progress(self._factors, self._rows_seen, self._steps, [*map(self._unpacked, self._moments)])
