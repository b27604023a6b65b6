"""A model's predictions for a frame, as the table that the command writes."""

import numpy as np
import polars as pl

from fenlei.base.estimator import Classifier, Estimator, Regressor
from fenlei.selection.findings import Finding, is_id_name, unseen_categories
from fenlei.table.cells import Kind
from fenlei.table.encoding import encode
from fenlei.table.files.numbers import WHOLE
from fenlei.table.sources import open_source


def predict_frame(model: Estimator, frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Finding]]:
    """The frame's id columns, then `prediction`, then `probability_LABEL` for each class."""
    if not isinstance(model, Classifier | Regressor):
        raise ValueError(f"the model is a {type(model).__name__}, which makes no predictions")
    table = encode(model.schema_, open_source(frame))
    predictions = model.predict_table(table, model.threads)
    if isinstance(model, Regressor):
        columns = [pl.Series("prediction", predictions)]
    else:
        columns = [_labels(model.classes_).gather(predictions)]
        if hasattr(model, "predict_proba"):
            probabilities = model.proba_table(table, model.threads).T
            columns += [pl.Series(f"probability_{label}", probabilities[at]) for at, label in enumerate(model.classes_)]
    taken = {column.name for column in columns}
    ids = [
        _as_ids(frame[name], model).alias(f"input_{name}" if name in taken else name)
        for name in _id_names(model, frame.columns)
    ]
    return pl.DataFrame([*ids, *columns]), unseen_categories(table)


def _labels(classes: np.ndarray) -> pl.Series:
    """Booleans and mixed labels as the strings that also name the probabilities' columns."""
    return pl.Series("prediction", classes if classes.dtype.kind in "iuf" else [str(label) for label in classes])


def _as_ids(ids: pl.Series, model: Estimator) -> pl.Series:
    """Ids are read as they are written. Those that were numbers in training become so again, unless they change."""
    if ids.dtype != pl.String or model.schema_.formats.get(ids.name) != WHOLE:
        return ids
    numbers = ids.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(ids) else ids


def _id_names(model: Estimator, names: list[str]) -> list[str]:
    """The columns that training took for ids, and any others that are named like one."""
    schema = model.schema_
    ignored = {schema.name(column) for column in np.flatnonzero(schema.kinds == Kind.IGNORED)}
    target = getattr(model, "target_", None)
    return [name for name in names if name in ignored or (is_id_name(name) and name != target)]
