"""The presets, and the settings of one fit once its preset has filled in what the user left open."""

import dataclasses
from typing import Any

import numpy as np

_PLAIN = {
    "hidden_layer_sizes": (100,),
    "activation": "relu",
    "alpha": 1e-4,
    "weight_decay": 0.0,
    "dropout": 0.0,
    "label_smoothing": 0.0,
    "batch_size": 200,
    "learning_rate": "constant",
    "learning_rate_init": 1e-3,
    "max_iter": 200,
    "tol": 1e-4,
    "early_stopping": False,
    "validation_fraction": 0.1,
    "beta_2": 0.999,
    "n_iter_no_change": 10,
}


def _tabular(rows: int, dense_width: int, solver: str) -> dict[str, Any]:
    """RealMLP's optimiser and schedule, on half its width and for fewer epochs."""
    is_small = rows < 3000
    return {
        "hidden_layer_sizes": (256 if dense_width > 256 else 128, 128, 128),
        "activation": "silu",
        "alpha": 0.0,
        "weight_decay": min(1, 50_000 / rows) * (1.0 if solver == "adam" else 0.01),
        "dropout": 0.25 if is_small else 0.15,
        "label_smoothing": min(3 / rows, 0.05) if is_small else 0.0,  # few held-out rows cannot show overconfidence
        "batch_size": int(np.clip(rows // 32, 32, 256)),
        "learning_rate": "cyclic",
        "learning_rate_init": 0.0035 if solver == "adam" else 0.03,
        "max_iter": 15 * int(np.clip(round(40_000 / rows), 1, 4)),
        "tol": 1e-5,
        "early_stopping": True,
        "validation_fraction": 0.2 if is_small else 0.1,
        "beta_2": 0.95,
        "n_iter_no_change": 3,
    }


@dataclasses.dataclass(frozen=True)
class Settings:
    """The estimator's parameters of the same names."""

    preset: str
    hidden_layer_sizes: tuple[int, ...]
    activation: str
    solver: str
    alpha: float
    weight_decay: float
    dropout: float
    label_smoothing: float
    batch_size: int
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    tol: float
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: int

    @classmethod
    def of(cls, estimator: Any, rows: int, dense_width: int) -> Settings:
        chosen = {field.name: getattr(estimator, field.name) for field in dataclasses.fields(cls)}
        preset = _PLAIN if estimator.preset == "plain" else _tabular(rows, dense_width, estimator.solver)
        chosen |= {
            name: value for name, value in preset.items() if isinstance(chosen[name], str) and chosen[name] == "auto"
        }
        sizes = chosen["hidden_layer_sizes"]
        sizes = tuple(sizes) if np.iterable(sizes) else (sizes,)
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be integers above 0, not {estimator.hidden_layer_sizes!r}")
        chosen["hidden_layer_sizes"] = tuple(map(int, sizes))
        return cls(**chosen)

    @property
    def is_tabular(self) -> bool:
        return self.preset == "tabular"
