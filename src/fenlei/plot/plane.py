"""Charts in the plane of two columns: a classifier's regions, and a row's neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Circle
lazy import polars as pl
lazy from matplotlib import pyplot

from fenlei.base.estimator import Classifier, Estimator
from fenlei.base.sample import Sample
from fenlei.neighbors.learner import MetricLearner
from fenlei.plot.style import class_colors, drawing, label, legend
from fenlei.svm.margins import MarginClassifier
from fenlei.svm.svc import SVC
from fenlei.table.cells import Kind
from fenlei.table.typed import Table

_GRID = 300


def _plane_sample(model: Estimator, X: Any, y: Any, function: str) -> Sample:
    model.require_fitted()
    schema = model.schema_
    if schema.is_sparse or schema.kinds[schema.feature_columns].tolist() != [Kind.NUMBER] * 2:
        raise ValueError(f"{function} needs a model that was fitted on just two dense columns of numbers")
    sample = model.read_sample(X, y, like=model)
    if not (~np.isnan(sample.table.dense).any(axis=1)).any():
        raise ValueError(f"{function} needs a row in which neither column is missing")
    return sample


def _dots(ax: Axes, points: np.ndarray, **style: Any) -> Artist:
    return ax.scatter(points[:, 0], points[:, 1], **style)


def _scatter(ax: Axes, points: np.ndarray, sample: Sample) -> list[tuple[Artist, object]]:
    assert sample.classes is not None
    return [
        (_dots(ax, points[sample.y == at], s=16, color=color, edgecolors="white", linewidths=0.4), name)
        for at, (name, color) in enumerate(zip(sample.classes, class_colors(sample.class_count), strict=True))
    ]


def _ring(ax: Axes, points: np.ndarray) -> Artist:
    return _dots(ax, points, s=60, facecolors="none", edgecolors="black", linewidths=0.7)


def regions(model: Classifier, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Where a classifier that was fitted on two columns predicts each class, under the rows of X.

    An SVC's support vectors are ringed, and for two classes an SVM's margin is dashed.
    """
    if not isinstance(model, Classifier):
        raise ValueError(f"regions takes one of fenlei's classifiers, not a {type(model).__name__}")
    sample, schema = _plane_sample(model, X, y, "regions"), model.schema_
    low, high = np.nanmin(sample.table.dense, axis=0), np.nanmax(sample.table.dense, axis=0)
    padding = np.where(high > low, 0.06 * (high - low), 1)
    across, up = np.meshgrid(*np.linspace(low - padding, high + padding, _GRID, dtype=np.float64).T)
    grid = Table(schema, np.column_stack([across.ravel(), up.ravel()]), None)
    predicted, count = model.predict_table(grid, model.threads).reshape(across.shape), len(model.classes_)
    with drawing(ax, (6, 4.5)) as ax:
        extent = across[0, 0], across[0, -1], up[0, 0], up[-1, 0]
        colors: Any = {"cmap": ListedColormap(class_colors(count)), "vmin": -0.5, "vmax": count - 0.5, "alpha": 0.2}
        ax.imshow(predicted, origin="lower", extent=extent, aspect="auto", interpolation="nearest", **colors)
        entries = _scatter(ax, sample.table.dense, sample)
        if isinstance(model, MarginClassifier) and count == len(model.present_) == 2:
            outputs = model.decision_function(grid.dense if schema.names is None else _named(grid)).reshape(up.shape)
            lines = ax.contour(
                across, up, outputs, [-1, 0, 1], colors="k", linestyles=["--", "-", "--"], linewidths=0.8
            )
            entries.append((lines.legend_elements()[0][0], "margin"))
        if isinstance(model, SVC) and len(model.present_) > 1:
            entries.append((_ring(ax, model.support_vectors_), "support vectors"))
        names = [label(schema.name(column), 40) for column in schema.feature_columns]
        ax.set(xlim=extent[:2], ylim=extent[2:], xlabel=names[0], ylabel=names[1])
        legend(ax, entries)
    return ax


def _named(grid: Table) -> pl.DataFrame:
    return pl.DataFrame(grid.dense, grid.schema.names, orient="row")


def neighborhood(
    learner: MetricLearner, X: Any, y: Any, row: int, *, k: int = 5, axes: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Row number `row` of X and its `k` nearest others, before and after an NCA or LMNN that was fitted on two columns.

    Each side is a close-up of the space in which its distances are measured.
    """
    if not isinstance(learner, MetricLearner):
        raise ValueError(f"neighborhood takes an NCA or an LMNN, not a {type(learner).__name__}")
    sample, projection = _plane_sample(learner, X, y, "neighborhood"), learner.projection_
    if not (0 <= row < len(sample) and 1 <= k < len(sample)):
        raise ValueError(f"X has {len(sample):,} rows: row must be below that, and k from 1 to one less")
    if axes is None:
        axes = list(pyplot.figure(figsize=(10, 4.5), layout="constrained").subplots(1, 2))
    before = projection.recipe.apply(sample.table, np.float64).dense
    for ax, title, points in zip(axes, ("Before", "After"), (before, projection.apply(sample.table, 1)), strict=True):
        distances = np.linalg.norm(points - points[row], axis=1)
        distances[row] = np.inf
        nearest = np.argsort(distances, kind="stable")[:k]
        points = np.pad(points, [(0, 0), (0, 1)])[:, :2]  # one component lies along a line
        with drawing(ax):
            entries = [*_scatter(ax, points, sample), (_ring(ax, points[nearest]), "neighbours")]
            color, radius = class_colors(sample.class_count)[sample.y[row]], distances[nearest[-1]]
            entries.append((_dots(ax, points[[row]], s=200, marker="*", color=color, edgecolors="k"), f"row {row}"))
            ax.add_patch(Circle(points[row], radius, fill=False, linestyle=":"))
            across, up = points[row, :, None] + np.array([-4, 4]) * (radius or 0.25)
            ax.set(xlim=across, ylim=up, aspect="equal")
            ax.set_title(f"{title}: {np.sum(sample.y[nearest] == sample.y[row])} of {k} neighbours share its class")
            legend(ax, entries)
    return axes
