"""An estimator's parameters are its annotated fields, and the annotations say which values are valid."""

import dataclasses
import math
import numbers
import types
import typing
from typing import Annotated, Any, Literal

import numpy as np


@dataclasses.dataclass(frozen=True)
class Between:
    """`ends` says which ends are included, as in "[)"."""

    low: float
    high: float = math.inf
    ends: str = "[)"

    def holds(self, value: float) -> bool:
        above = value >= self.low if self.ends[0] == "[" else value > self.low
        return above and (value <= self.high if self.ends[1] == "]" else value < self.high)

    def __str__(self) -> str:
        return f"in {self.ends[0]}{self.low}, {self.high}{self.ends[1]}"


Count = Annotated[int, Between(1)]
Natural = Annotated[int, Between(0)]
Positive = Annotated[float, Between(0, ends="()")]
NonNegative = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1, "(]")]
OpenShare = Annotated[float, Between(0, 1, "()")]

_SCALARS = {int: (numbers.Integral, "an integer"), float: (numbers.Real, "a number")}


def _accepts(hint: Any, value: object) -> bool:
    if hint is type(value):
        return True
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _accepts(args[0], value) and args[1].holds(value)
    if origin is types.UnionType:
        return any(_accepts(option, value) for option in args)
    if origin is Literal:
        return isinstance(value, str | int) and value in args
    if hint is bool:
        return isinstance(value, bool | np.bool_)
    if hint in _SCALARS:
        return isinstance(value, _SCALARS[hint][0]) and not isinstance(value, bool)
    return hint is Any or isinstance(value, origin or hint)


def _describe(hint: Any) -> str:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return f"{_describe(args[0])} {args[1]}"
    if origin is types.UnionType:
        return " or ".join(map(_describe, args))
    if origin is Literal:
        return " or ".join(map(repr, args))
    if hint in _SCALARS:
        return _SCALARS[hint][1]
    return "None" if hint is types.NoneType else f"a {(origin or hint).__name__}"


def check_parameters(estimator: Any) -> None:
    for field in dataclasses.fields(estimator):
        is_given = field.init and (value := getattr(estimator, field.name)) is not field.default
        if is_given and not _accepts(field.type, value):
            raise ValueError(
                f"{field.name} of {type(estimator).__name__} must be {_describe(field.type)}, not {value!r}"
            )


def fitted(*, init: Literal[False] = False) -> Any:
    """Declares an attribute that fitting sets. These, and the parameters, are what a model file holds."""
    return dataclasses.field(init=init)
