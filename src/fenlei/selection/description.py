"""What a fitted model is and holds, as the plain values that `train` and `show` print."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from fenlei.base.estimator import Estimator
from fenlei.records import Record

_RESULTS = {"target": "target_", "rows": "row_count_"} | {
    name: f"{name}_"
    for name in ("leaderboard", "estimate", "findings", "positive", "threshold", "validation", "trials")
}


def describe(model: Estimator) -> dict[str, Any]:
    schema = model.schema_
    names = [schema.name(column) for column in range(schema.width)]
    defaults = {field.name: field.default for field in dataclasses.fields(model)}
    parameters = {name: repr(value) for name, value in model.get_params(deep=False).items()}
    description = {
        "model": type(model).__name__,
        "parameters": {name: value for name, value in parameters.items() if value != repr(defaults[name])},
        "columns": {name: schema.kind(column).name.lower() for column, name in enumerate(names)},
        "formats": {name: schema.formats[name] for name in names if schema.formats.get(name)},
        "holds_training_rows": any(getattr(part, "holds_training_rows", False) for part in _fitted_parts(model, set())),
    }
    if hasattr(model, "classes_"):
        description["classes"] = model.classes_.tolist()
    if hasattr(model, "leaderboard_"):
        description |= {"metric": model.metric} | {key: getattr(model, name) for key, name in _RESULTS.items()}
    return description


def _fitted_parts(value: Any, seen: set[int]) -> Iterator[Estimator]:
    """A model and every fitted model inside it."""
    if id(value) in seen or not isinstance(value, Estimator | Record | list | tuple | dict):
        return
    seen.add(id(value))
    if isinstance(value, Estimator) and value.__sklearn_is_fitted__():
        yield value
    parts = vars(value) if isinstance(value, Estimator | Record) else value
    for part in parts.values() if isinstance(parts, dict) else parts:
        yield from _fitted_parts(part, seen)
