"""The multilayer perceptron."""

import dataclasses
import warnings
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fenlei.base.context import FitContext
from fenlei.base.incremental import IncrementalClassifier
from fenlei.base.parameters import Between, Count, NonNegative, OpenShare, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.neural.forward import Inputs
from fenlei.neural.holdout import SOFTENINGS
from fenlei.neural.inputs import NetworkInputs, TabularInputs
from fenlei.neural.network import Network
from fenlei.neural.settings import Settings
from fenlei.neural.start import rate_factors, untrained
from fenlei.neural.trainer import Progress, Trainer
from fenlei.records import require
from fenlei.table.typed import Table

Auto = Literal["auto"]
BelowOne = Annotated[float, Between(0, 1)]


class MLPClassifier(IncrementalClassifier):
    """A fully connected network, trained in float32 on the log loss.

    `preset="tabular"` adds robust scaling, embeddings for categories and numbers, and a schedule of cycles with early
    stopping. `preset="plain"` is the textbook network with scikit-learn's defaults. A parameter left at "auto" takes
    its preset's value; docs/neural.md lists them.
    """

    hidden_layer_sizes: Any = dataclasses.field(default="auto", kw_only=False)
    activation: Literal["auto", "identity", "relu", "logistic", "tanh", "silu"] = dataclasses.field(
        default="auto", kw_only=False
    )
    preset: Literal["tabular", "plain"] = "tabular"
    solver: Literal["adam", "sgd"] = "adam"
    alpha: NonNegative | Auto = "auto"
    weight_decay: NonNegative | Auto = "auto"
    dropout: BelowOne | Auto = "auto"
    label_smoothing: BelowOne | Auto = "auto"
    batch_size: Count | Auto = "auto"
    learning_rate: Literal["auto", "constant", "invscaling", "adaptive", "cosine", "cyclic"] = "auto"
    learning_rate_init: Positive | Auto = "auto"
    power_t: NonNegative = 0.5
    max_iter: Count | Auto = "auto"
    shuffle: bool = True
    tol: NonNegative | Auto = "auto"
    momentum: Annotated[float, Between(0, 1, "[]")] = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool | Auto = "auto"
    validation_fraction: OpenShare | Auto = "auto"
    beta_1: BelowOne = 0.9
    beta_2: BelowOne | Auto = "auto"
    epsilon: Positive = 1e-8
    n_iter_no_change: Count | Auto = "auto"
    standardize: bool = True

    network_: Network = fitted()
    progress_: Progress = fitted()
    loss_curve_: list[float] = fitted()
    validation_losses_: list[float] = fitted()

    def _fit(self, sample: Sample, context: FitContext) -> None:
        inputs, settings = self._start(sample, context)
        learns_gains = settings.is_tabular and settings.solver == "adam"
        trainer = Trainer(self.network_, self.progress_, inputs, sample, settings, context, learns_gains)
        rows, held = np.arange(len(sample)), np.arange(0)
        if settings.early_stopping:
            rows, held = context.plan.holdout(sample, settings.validation_fraction, context.seed)
        best = None
        for epoch in range(settings.max_iter):
            self.loss_curve_.append(loss := trainer.run_epoch(rows, epoch))
            if len(held):
                losses = trainer.held_out_losses(weights := trainer.weights(), held)
                choice = losses.argmin() if settings.is_tabular else 0
                self.validation_losses_.append(loss := float(losses[choice]))
                if loss < trainer.schedule.best_loss:
                    best = weights, SOFTENINGS[choice]
            if trainer.schedule.should_stop(epoch + 1, loss):
                break
        else:
            message = f"the loss was still falling after max_iter={settings.max_iter} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.network_ = trainer.network(*best) if best else trainer.network(trainer.weights())
        self.progress_ = trainer.progress(with_moments=False)

    def _fit_batch(self, sample: Sample, context: FitContext, first: bool) -> None:
        if first:
            inputs, settings = self._start(sample, context)
        elif self.solver != self.progress_.solver:
            raise ValueError(f"partial_fit cannot change the solver from {self.progress_.solver!r}: call fit")
        else:
            encoder = self.network_.inputs
            inputs = encoder.apply(sample.table, context.threads)
            settings = Settings.of(self, self.progress_.rows_seen + len(sample), encoder.recipe.dense_width)
        trainer = Trainer(self.network_, self.progress_, inputs, sample, settings, context, learns_gains=False)
        loss = trainer.run_epoch(np.arange(len(sample)), None)
        self.network_, self.progress_ = trainer.network(trainer.weights()), trainer.progress(with_moments=True)
        self.loss_curve_.append(loss)

    def _start(self, sample: Sample, context: FitContext) -> tuple[Inputs, Settings]:
        """Become an untrained network for this sample."""
        kind = TabularInputs if self.preset == "tabular" else NetworkInputs
        encoder, inputs = kind.learn(sample, self.standardize, context.threads)
        settings = Settings.of(self, len(sample), encoder.recipe.dense_width)
        self.network_ = untrained(encoder, inputs, sample, settings, context.random())
        self.progress_ = Progress(self.solver, rate_factors(inputs, settings))
        self.loss_curve_, self.validation_losses_ = [], []
        return inputs, settings

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each layer's weights, [inputs, outputs]. The plain network's first layer is in the user's units."""
        return [self.network_.first_layer()[0], *self.network_.coefs[1:]]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [self.network_.first_layer()[1], *self.network_.intercepts[1:]]

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    @property
    def loss_(self) -> float:
        return self.loss_curve_[-1]

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return self.network_.probabilities(table, threads)

    def _validate_fitted(self) -> None:
        network, progress = self.network_, self.progress_
        require(isinstance(network, Network) and isinstance(progress, Progress), "network")
        schema = network.inputs.recipe.schema
        require(np.array_equal(schema.level_counts, self.schema_.level_counts), "network inputs")
        require(np.array_equal(schema.sparse_columns, self.schema_.sparse_columns), "network inputs")
        require(network.class_count == len(self.present_), "network outputs")
        require(isinstance(self.loss_curve_, list) and isinstance(self.validation_losses_, list), "loss curve")
        require(len(progress.rate_factors) == len(network.coefs), "training progress")
        for moment in progress.moments:
            require([coef.shape for coef in moment.coefs] == [coef.shape for coef in network.coefs], "moments")
