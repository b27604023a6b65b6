"""A category column's levels, matched by value."""

import functools
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from fenlei.records import Record, require
from fenlei.table.cells import loose_name, to_name

UNSEEN = -1.0
_STARTS_A_NUMBER = re.compile(r"[-+.\s\d]").match


def _numbers_first(name: str) -> tuple[float, str]:
    try:
        value = float(name) if _STARTS_A_NUMBER(name) else math.inf  # an exception for each word would be slow
    except ValueError:
        return math.inf, name
    return (math.inf if math.isnan(value) else value), name


class Categories(Record):
    levels: list[str]

    @classmethod
    def learn(cls, names: Iterable[str]) -> Categories:
        return cls(sorted(set(names), key=_numbers_first))

    @functools.cached_property
    def _exact(self) -> dict[str, float]:
        return {level: float(code) for code, level in enumerate(self.levels)} | {"": math.nan}

    @functools.cached_property
    def _loose(self) -> dict[str, float]:
        """Levels that training told apart share a loose name, which then matches neither."""
        codes: dict[str, float] = {}
        for code, name in enumerate(map(loose_name, self.levels)):
            codes[name] = UNSEEN if name in codes else code
        return codes

    def code(self, cell: object) -> float:
        """The cell's position among the levels, NaN if it is missing, or UNSEEN."""
        name = to_name(cell)
        code = self._exact.get(name)
        if code is None and isinstance(cell, float) and abs(cell) < 2**24 and float(np.float32(cell)) == cell:
            code = self._exact.get(to_name(np.float32(cell)))  # a frame hands over a float32 as a Python float
        return self._loose.get(loose_name(name), UNSEEN) if code is None else code

    def codes(self, cells: list[Any]) -> np.ndarray:
        """`code` of each. Most are spelled exactly as a level is, and need no further thought."""
        exact = self._exact
        return np.array([exact[cell] if cell in exact else self.code(cell) for cell in cells], float)

    def validate(self) -> None:
        require(isinstance(self.levels, list) and all(isinstance(level, str) for level in self.levels), "categories")
