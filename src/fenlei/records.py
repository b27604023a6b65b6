"""Records: the plain data classes that a model file may hold, and the checks they run when loaded.

A record's class name and field names are part of the file format. Anything derived from the fields belongs in a
`functools.cached_property`, which is not saved.
"""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

import numpy as np


@dataclass_transform(eq_default=False)
class Record:
    """Subclasses become data classes that `save` can write."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    by_name: ClassVar[dict[str, type[Record]]] = {}

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(eq=False, repr=False)(cls)
        known = Record.by_name.setdefault(cls.__name__, cls)
        if known.__module__ != cls.__module__:
            raise TypeError(f"two records are named {cls.__name__}")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def validate(self) -> None:
        """Raise ValueError unless a kernel, which checks no bounds, may trust these fields. `load` calls this."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"invalid {what}")


def require_array(array: object, dtype: type[np.generic], shape: tuple[int | None, ...], what: str) -> None:
    """None in `shape` stands for any length."""
    require(
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)),
        what,
    )


def require_indices(array: np.ndarray, stop: int, what: str, lowest: int = 0) -> None:
    require(array.dtype.kind in "iu" and ((array >= lowest) & (array < stop)).all(), what)
