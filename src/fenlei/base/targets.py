"""Labels, numeric targets and weights, checked at the door."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fenlei.table.cells import Kind, to_number
from fenlei.table.series import Series, as_numbers, as_series, declared_kind, factorize, is_from

_MOST_FRACTIONAL_LABELS = 20


def one_per_row(values: Any, row_count: int, what: str) -> Series:
    if values is None:
        raise ValueError(f"this estimator requires {what} to be passed, but the target {what} is None")
    series = as_series(values)
    if what == "y" and len(series.shape) == 2 and series.shape[1] == 1:
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=2)
        series = series[:, 0]
    if len(series.shape) != 1:
        raise ValueError(f"{what} must hold one value for each row, but its shape is {series.shape}")
    if len(series) != row_count:
        raise ValueError(f"X has {row_count} rows but {what} has {len(series)}: their lengths are inconsistent")
    return series


def finite_numbers(values: Any, row_count: int, what: str) -> np.ndarray:
    """One float64 for each row."""
    series = one_per_row(values, row_count, what)
    if declared_kind(series.dtype) in (Kind.NUMBER, Kind.BOOLEAN):
        numbers = as_numbers(series)
    else:
        codes, distinct = factorize(series)
        try:
            numbers = np.array([to_number(cell, Kind.NUMBER) for cell in distinct] + [np.nan])[codes]
        except ValueError:
            raise ValueError(f"{what} must hold numbers") from None
    if not np.isfinite(numbers).all():
        row = np.flatnonzero(~np.isfinite(numbers))[0]
        fault = "a missing value (NaN)" if np.isnan(numbers[row]) else "infinity"
        raise ValueError(f"{what} contains {fault} at row {row}, counting from 0")
    return np.array(numbers)


def row_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    if sample_weight is None or isinstance(sample_weight, int | float):
        if not math.isfinite(sample_weight or 0):
            raise ValueError("sample_weight must be finite")
        weights = np.full(row_count, 1.0 if sample_weight is None else float(sample_weight))
    else:
        weights = finite_numbers(sample_weight, row_count, "sample_weight")
    if weights.min() < 0:
        raise ValueError("sample_weight contains a negative weight")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one weight that is not zero")
    return weights


def _label_array(labels: list[Any], series: Series) -> np.ndarray:
    """The labels in the dtype that they came in, or the nearest that NumPy has."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return np.array(labels, series.dtype)
    if is_from("polars", "Series", series) and series.dtype.is_numeric():
        return np.array(labels, series.head(0).to_numpy().dtype)
    if {type(label) for label in labels} in ({int}, {float}, {bool}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def encode_labels(
    y: Any, row_count: int, classes: np.ndarray | None = None, *, are_rows: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, unless they are given, and each row's int32 position among them."""
    series = one_per_row(y, row_count, "y")
    codes, distinct = factorize(series)
    if codes.min() < 0:
        raise ValueError(f"y contains a missing label (NaN or None) at row {np.argmin(codes)}")
    if classes is None:
        floats = [label for label in distinct if isinstance(label, float | np.floating)]
        if any(map(math.isinf, floats)):
            raise ValueError("y contains infinity")
        if (
            are_rows
            and any(label % 1 for label in floats)
            and len(floats) > min(_MOST_FRACTIONAL_LABELS, row_count / 2)
        ):
            raise ValueError("Unknown label type: y holds continuous numbers, where a classifier needs classes")
        classes = _label_array(sorted(distinct, key=lambda label: (isinstance(label, str), label)), series)
    positions = {label: position for position, label in enumerate(classes)}
    if unknown := [label for label in distinct if label not in positions]:
        raise ValueError(f"y holds the label {unknown[0]!r}, which is not among the classes {classes.tolist()}")
    return classes, np.array([positions[label] for label in distinct], np.int32)[codes]


def listed_classes(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """As `encode_labels`, for a list of classes: that no two are alike does not make them continuous."""
    return encode_labels(labels, len(labels), are_rows=False)


def class_factors(class_weight: str | Mapping[Any, float], classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """What each class's weights are multiplied by. `totals` is each class's weight so far."""
    if isinstance(class_weight, str):
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.ones(len(totals)), where=totals > 0)
    labels = classes.tolist()
    # A key for a class that this fold lacks is harmless, as long as every class here has its own.
    if (unknown := [key for key in class_weight if key not in labels]) and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the classes {labels}")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not (factors * totals).any():
        raise ValueError("class_weight must be finite and not negative, and leave some row a weight above zero")
    return factors
