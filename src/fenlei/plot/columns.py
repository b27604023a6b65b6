"""Charts of what the columns do to a model's predictions."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from fenlei.plot.style import BLUE, GREY, PALETTE, RED, drawing, label, legend, name_rows, rows_size
from fenlei.reasons.dependence import Dependence
from fenlei.reasons.explanation import MEANINGS, Explanation
from fenlei.reasons.importance import Importances

_MOST_CLASSES = 4


def importances(result: Importances, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """The result of `permutation_importance`, with two standard errors either way."""
    names = result.columns[:most]
    with drawing(ax, rows_size(len(names))) as ax:
        ax.barh(range(len(names)), result.increase[:most], xerr=2 * result.error[:most], color=BLUE, ecolor=GREY)
        name_rows(ax, names)
        ax.set_xlabel(f"Rise of the {result.metric.replace('_', ' ')} when shuffled")
    return ax


def reasons(result: Explanation, row: int = 0, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """One row of the result of `explain`: the steps from the baseline to its output, the largest first."""
    if not isinstance(result, Explanation):
        raise ValueError(f"reasons takes an Explanation, not a {type(result).__name__}")
    if not 0 <= row < len(result.predicted):
        raise ValueError(f"row must be from 0 to {len(result.predicted) - 1}, not {row!r}")
    [baseline], [effects], _ = result.towards_prediction([row])
    steps = [(reason.text, reason.effect) for reason in result.reasons(row, most)]
    if (others := np.count_nonzero(effects) - len(steps)) or not steps:
        steps.append((f"{others:,} more", effects.sum() - sum(effect for _, effect in steps)))
    sizes = np.array([effect for _, effect in steps])
    with drawing(ax, rows_size(len(steps) + 3)) as ax:
        colors = [BLUE if size > 0 else RED for size in sizes]
        ax.use_sticky_edges = False
        ax.barh(range(len(steps)), sizes, left=baseline + sizes.cumsum() - sizes, color=colors)
        ends = ax.axvline(baseline, linestyle=":", color=GREY), ax.axvline(baseline + sizes.sum(), color=GREY)
        legend(ax, [(ends[0], "baseline"), (ends[1], "this row")], "below")
        name_rows(ax, [text for text, _ in steps], 36)
        ax.set_xlabel(MEANINGS[result.scale].capitalize())
        ax.set_title(f"Row {row}" + (f": {label(result.classes[result.predicted[row]])}" if result.classes else ""))
    return ax


def dependence(result: Dependence, *, of: object = None, ax: Axes | None = None) -> Axes:
    """The result of `partial_dependence`, for the class `of`.

    By default that is the second of two classes, and of more the four whose probabilities move most.
    """
    shown, classes = _outputs(result, of), result.classes
    is_listed = result.kind in ("category", "boolean")
    with drawing(ax) as ax:
        lines = (_draw_levels if is_listed else _draw_numbers)(ax, result, result.mean[:, shown])
        axis = ax.xaxis if is_listed else ax.yaxis
        ax.set_title(label(result.column, 36), loc="left", size="medium", weight="bold")
        if classes is None:
            axis.set_label_text("Mean prediction")
            return ax
        top = 1.08 * result.mean[:, shown].max() + 1e-6  # from zero, so that a small effect looks small
        (ax.set_xlim if is_listed else ax.set_ylim)(-0.03 * top, top)
        axis.set_major_locator(MaxNLocator(4 if is_listed else 6, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axis.set_label_text("Mean probability" + f" of {label(classes[shown[0]], 14)}" * (len(shown) == 1))
        entries = [(line, classes[at]) for line, at in zip(lines, shown, strict=False)] if len(shown) > 1 else []
        if entries := entries + [(line, "if missing") for line in lines[len(shown) :][:1]]:
            legend(ax, entries, "below" if is_listed else "best")  # among dots, it would pass for data
    return ax


def _outputs(result: Dependence, of: object) -> list[int]:
    classes = result.classes or [None]
    if of is not None:
        if of not in classes:
            raise ValueError(f"of={of!r} is not one of the model's classes")
        return [classes.index(of)]
    return [1] if len(classes) == 2 else sorted(np.argsort(-np.ptp(result.mean, axis=0))[:_MOST_CLASSES])


def _draw_levels(ax: Axes, result: Dependence, means: np.ndarray) -> list[Artist]:
    order = np.argsort(-means[:, 0], kind="stable")
    name_rows(ax, [result.values[at] for at in order], 20)
    ax.grid(axis="y", color="#e6e8eb")
    return [ax.plot(mean, range(len(mean)), "o", color=PALETTE[at])[0] for at, mean in enumerate(means[order].T)]


def _draw_numbers(ax: Axes, result: Dependence, means: np.ndarray) -> list[Artist]:
    """A line for each output; then, if the column has missing cells, a level line for each."""
    values = [value for value in result.values if value is not None]
    lines: list[Artist] = [
        ax.plot(values, mean[: len(values)], ".-", color=PALETTE[at])[0] for at, mean in enumerate(means.T)
    ]
    for at, mean in enumerate(means[len(values) :].ravel()):
        lines.append(ax.axhline(mean, linestyle=":", color=PALETTE[at]))
    if result.kind == "date":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        ax.locator_params("x", nbins=5, integer=all(value % 1 == 0 for value in values))
    return lines
