"""Charts of a loss against the rows, the epochs or rounds, and the penalty."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fenlei.base.estimator import Estimator
from fenlei.plot.style import BLUE, GREY, PALE_GREY, PALETTE, RED, drawing, legend
from fenlei.selection.learning import learning_curve_of


def _band(ax: Axes, across: np.ndarray, by_fold: np.ndarray, color: str) -> Artist:
    """The mean over the folds, between the least and the greatest."""
    ax.fill_between(across, by_fold.min(axis=1), by_fold.max(axis=1), color=color, alpha=0.15, linewidth=0)
    return ax.plot(across, by_fold.mean(axis=1), ".-", color=color)[0]


def learning_curve(
    model: Estimator, X: Any, y: Any, *, points: int = 5, folds: int = 3, ax: Axes | None = None
) -> Axes:
    """The loss on training and held-out rows, as copies of `model` are fitted on more and more rows."""
    curve = learning_curve_of(model, X, y, points, folds)
    with drawing(ax) as ax:
        training, held_out = _band(ax, curve.rows, curve.training, BLUE), _band(ax, curve.rows, curve.held_out, RED)
        legend(ax, [(training, "training rows"), (held_out, "held-out rows")])
        ax.set(xlabel="Rows learned from", ylabel=curve.metric.replace("_", " ").capitalize())
    return ax


def loss_curve(model: Estimator, *, ax: Axes | None = None) -> Axes:
    """A network's loss after each epoch, or boosting's held-out loss after each round."""
    model.require_fitted()
    is_network = hasattr(model, "loss_curve_")
    held_out = getattr(model, "validation_losses_" if is_network else "validation_loss_", ())
    curves = [("training rows", getattr(model, "loss_curve_", ()), BLUE), ("held-out rows", held_out, RED)]
    if not (curves := [curve for curve in curves if len(curve[1])]):
        raise ValueError("loss_curve takes an MLPClassifier, or gradient boosting with early stopping")
    with drawing(ax) as ax:
        legend(ax, [(ax.plot(range(1, len(ys) + 1), ys, color=color)[0], name) for name, ys, color in curves])
        ax.set(xlabel="Epoch" if is_network else "Round", ylabel="Loss")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def penalty_path(model: Estimator, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """A linear model's coefficients as the penalty weakens, for row `output` of `coef_`. The largest are named."""
    model.require_fitted()
    if (path := getattr(model, "path_", None)) is None:
        raise ValueError("penalty_path takes a linear model that was fitted with alpha='cv'")
    if not 0 <= output < path.effects.shape[1]:
        raise ValueError(f"output must be from 0 to {path.effects.shape[1] - 1}, not {output!r}")
    effects = path.effects[:, output]
    order = np.argsort(-np.abs(effects[path.best]), kind="stable")
    with drawing(ax, (6.5, 4)) as ax:
        ax.plot(path.alphas, effects[:, order[len(PALETTE) :]], color=PALE_GREY, linewidth=0.7)
        entries: list[tuple[Artist, object]] = [
            (ax.plot(path.alphas, effects[:, at], color=color)[0], path.names[at])
            for at, color in zip(order, PALETTE, strict=False)
        ]
        legend(ax, [*entries, (ax.axvline(path.alphas[path.best], linestyle=":", color=GREY), "chosen")])
        ax.set(xscale="log", xlabel="Penalty (alpha)", ylabel="Standardised coefficient")
        ax.xaxis.set_inverted(True)
    return ax
