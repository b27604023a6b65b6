"""The multilayer perceptron."""

import dataclasses
import warnings
from typing import Annotated, Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Between, Count, NonNegative, OpenShare, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.neural.inputs import NetworkInputs, TabularInputs
from fenlei.neural.network import Network
from fenlei.neural.settings import Settings
from fenlei.neural.start import rate_factors, untrained
from fenlei.neural.trainer import Progress, Trainer
from fenlei.records import require
from fenlei.table.typed import Table

Auto = Literal["auto"]
BelowOne = Annotated[float, Between(0, 1)]


class MLPClassifier(Classifier):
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

    def _start(self, sample: Sample, context: FitContext) -> tuple[Trainer, Settings]:
        kind = TabularInputs if self.preset == "tabular" else NetworkInputs
        encoder, inputs = kind.learn(sample, self.standardize, context.threads)
        settings = Settings.of(self, len(sample), encoder.recipe.dense_width)
        network = untrained(encoder, inputs, sample, settings, context.random())
        self.loss_curve_, self.validation_losses_ = [], []
        return Trainer(network, Progress(rate_factors(inputs, settings)), inputs, sample, settings, context), settings

    def _fit(self, sample: Sample, context: FitContext) -> None:
        trainer, settings = self._start(sample, context)
        rows, held = np.arange(len(sample)), np.arange(0)
        if settings.early_stopping:
            rows, held = context.plan.holdout(sample, settings.validation_fraction, context.seed)
        best = trainer.weights
        for epoch in range(settings.max_iter):
            self.loss_curve_.append(loss := trainer.run_epoch(rows, epoch))
            if len(held):
                self.validation_losses_.append(loss := trainer.held_out_loss(held))
                if loss < trainer.schedule.best_loss:
                    best = trainer.weights.copy()
            if trainer.schedule.should_stop(epoch + 1, loss):
                break
        else:
            message = f"the loss was still falling after max_iter={settings.max_iter} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        trainer.weights = best
        self.network_, self.progress_ = trainer.network(), trainer.progress(with_moments=False)

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return self.network_.probabilities(table, threads)

    def _validate_fitted(self) -> None:
        network, progress = self.network_, self.progress_
        require(isinstance(network, Network) and isinstance(progress, Progress), "network")
        require(network.inputs.recipe.schema is self.schema_ and network.class_count == len(self.present_), "network")
        require(len(progress.rate_factors) == len(network.coefs), "training progress")
        for moment in progress.moments:
            require([coef.shape for coef in moment.coefs] == [coef.shape for coef in network.coefs], "moments")
