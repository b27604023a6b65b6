"""Charts of a classifier's scores and errors, from a fitted AutoClassifier or the result of `evaluate`."""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fenlei.plot.style import BLUE, GREY, PALE_GREY, PALETTE, drawing, label, legend, name_rows, rows_size
from fenlei.selection.assessment import Scored, performance_of
from fenlei.selection.auto import AutoClassifier
from fenlei.selection.metrics import METRICS
from fenlei.selection.performance import Curve

_MOST_NUMBERED = 30
_HARDEST = 3


def confusion(result: Scored, *, ax: Axes | None = None) -> Axes:
    """Rows by actual and predicted class. A cell's shade is its share of the actual class."""
    performance = performance_of(result)
    count, shares = len(performance.classes), performance.confusion_shares
    side = min(3.5 + 0.25 * count, 11)
    with drawing(ax, (side, side)) as ax:
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        ax.set(xlabel="Predicted", ylabel="Actual")
        if count <= _MOST_NUMBERED:
            names = [label(name, 18) for name in performance.classes]
            ax.set_yticks(range(count), names)
            ax.set_xticks(range(count), names, rotation=90 * (count * max(map(len, names)) > 40))
            for row, column in np.argwhere(performance.confusion):
                text, color = f"{performance.confusion[row, column]:,.0f}", "w" if shares[row, column] > 0.6 else "k"
                ax.text(column, row, text, color=color, ha="center", va="center", size=10 if count < 10 else 7)
    return ax


def _shares_square(ax: Axes, across: str, up: str) -> None:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _draw_curves(ax: Axes, curves: list[Curve], points: Callable[[Curve], tuple]) -> list[tuple[Artist, object]]:
    """A colour for each class; or, if they are many, for the hardest few."""
    named = curves if len(curves) <= len(PALETTE) else sorted(curves, key=lambda curve: curve.area)[:_HARDEST]
    others = [ax.plot(*points(curve), color=PALE_GREY, linewidth=0.7)[0] for curve in curves if curve not in named]
    lines = [ax.plot(*points(curve), color=color)[0] for curve, color in zip(named, PALETTE, strict=False)]
    entries: list[tuple[Artist, object]] = [(line, curve.label) for line, curve in zip(lines, named, strict=True)]
    return entries + [(line, f"{len(others)} easier classes") for line in others[:1]]


def roc(result: Scored, *, ax: Axes | None = None) -> Axes:
    """The ROC curve of the positive class, or of each class against the rest."""
    curves = performance_of(result).curves
    with drawing(ax) as ax:
        entries = _draw_curves(ax, curves, lambda curve: ([0, *curve.false_positive_rate], [0, *curve.recall]))
        legend(ax, [*entries, (ax.plot([0, 1], [0, 1], ":", color=GREY)[0], "guessing")], "lower right")
        _shares_square(ax, "Others flagged (false positive rate)", "Found (recall)")
    return ax


def precision_recall(result: Scored, *, ax: Axes | None = None) -> Axes:
    """The precision-recall curve of the positive class, or of each class against the rest."""
    curves = performance_of(result).curves
    with drawing(ax) as ax:
        entries = _draw_curves(
            ax, curves, lambda curve: (np.repeat([0, *curve.recall], 2)[1:-1], curve.precision.repeat(2))
        )
        if len(curves) == 1:
            entries.append((ax.axhline(curves[0].prevalence, linestyle=":", color=GREY), "guessing"))
        legend(ax, entries)
        _shares_square(ax, "Found (recall)", "Right when flagged (precision)")
    return ax


def calibration(result: Scored, *, ax: Axes | None = None) -> Axes:
    """How often the probability of the positive class, or else of the predicted one, came true."""
    performance = performance_of(result)
    bins, positive = performance.calibration, performance.positive
    with drawing(ax) as ax:
        ideal = ax.plot([0, 1], [0, 1], ":", color=GREY)[0]
        bars = ax.vlines(bins.stated, bins.low, bins.high, color=BLUE, alpha=0.4)
        ax.plot(bins.stated, bins.observed, "o", color=BLUE, markersize=5)
        legend(ax, [(ideal, "ideal"), (bars, "95% interval")])
        subject = "the prediction" if positive is None else label(performance.classes[positive], 16)
        _shares_square(ax, f"Stated probability of {subject}", "How often it came true")
    return ax


def leaderboard(model: AutoClassifier, *, ax: Axes | None = None) -> Axes:
    """Each candidate's score, with its 95% interval."""
    if not isinstance(model, AutoClassifier):
        raise ValueError(f"leaderboard takes an AutoClassifier, not a {type(model).__name__}")
    model.require_fitted()
    entries, metric = model.leaderboard_, METRICS[model.metric]
    scores, low, high = (np.array([entry[key] for entry in entries], float) for key in (model.metric, "low", "high"))
    with drawing(ax, rows_size(len(entries))) as ax:
        ax.hlines(range(len(entries)), low, high, color=BLUE, alpha=0.4)
        ax.plot(scores, range(len(entries)), "o", color=BLUE)
        name_rows(ax, [entry["name"] for entry in entries])
        ax.set_xlabel(f"{metric.title} ({'higher' if metric.is_share else 'lower'} is better)")
    return ax
