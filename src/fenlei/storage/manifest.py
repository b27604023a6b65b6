"""Any model as a JSON manifest plus flat arrays, and back. docs/model-file.md describes the format.

JSON's own scalars and lists stand for themselves. Everything else is an object with one key that says what it is.
"""

import collections
import dataclasses
import datetime
import decimal
import importlib
import math
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.base.estimator import Estimator
from fenlei.records import Record, require, require_indices

_DEEPEST_NESTING = 100
_BY_TEXT: dict[str, Any] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}


def _public(name: str) -> Any:
    package = importlib.import_module("fenlei")
    return getattr(package, name) if name in package.__all__ else None


def _narrowest(values: np.ndarray) -> np.ndarray:
    """The same values in the smallest dtype that holds them exactly."""
    if values.dtype.kind in "Mm":
        return values.astype(np.int64)
    with np.errstate(all="ignore"):
        for dtype in map(np.dtype, (np.int8, np.uint8, np.int16, np.int32, np.float32)):
            if dtype.itemsize < values.dtype.itemsize and (dtype.kind != "f" or values.dtype.kind == "f"):
                narrow = values.astype(dtype)
                if not np.array_equal(narrow, values, equal_nan=dtype.kind == "f"):
                    continue
                if values.dtype.kind != "f" or np.array_equal(np.signbit(narrow), np.signbit(values)):  # -0.0 == 0
                    return narrow
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _csr(values: np.ndarray, indices: np.ndarray, bounds: np.ndarray, shape: list[int]) -> scipy.sparse.csr_array:
    """SciPy's own full check passes any bounds whose last is not positive."""
    require_indices(indices, shape[1], "sparse matrix")
    require_indices(bounds, len(indices) + 1, "sparse matrix")
    require(bounds[-1] == len(indices) and (bounds[:-1] <= bounds[1:]).all(), "sparse matrix")
    return scipy.sparse.csr_array((values, indices, bounds), shape=tuple(shape))


class Writer:
    def __init__(self) -> None:
        self._pieces: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self._lengths: collections.Counter[str] = collections.Counter()
        self._numbers: dict[int, int] = {}

    def tensors(self) -> dict[str, np.ndarray]:
        """One flat tensor for each dtype, which keeps the header small however many arrays a model has."""
        return {name: np.concatenate(pieces) for name, pieces in self._pieces.items()}

    def write(self, value: Any, where: str) -> Any:
        match value:
            case np.generic() if value.dtype.kind in "biufU":
                return self.write(value.item(), where)
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case bytes():
                return {"bytes": value.hex()}
            case list():
                return [self.write(item, where) for item in value]
            case tuple() | range():
                return {"tuple": self.write(list(value), where)}
            case set() | frozenset():
                return self.write(sorted(value, key=str), where)
            case dict():
                return {"dict": [self.write([key, item], where) for key, item in value.items()]}
            case np.ndarray():
                return self._array(value, where)
            case scipy.sparse.csr_array():
                return {"csr": self.write([value.data, value.indices, value.indptr, list(value.shape)], where)}
            case np.random.RandomState():
                return None  # a generator's position says nothing about the fitted model
            case Record() | Estimator():
                return self._object(value, where)
        if hasattr(value, "to_list"):  # column names as pandas and Polars hold them
            return self.write(value.to_list(), where)
        for tag, (kind, _) in _BY_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        raise ValueError(f"cannot save {where}: a {type(value).__name__} would need code, and a model file holds none")

    def _array(self, array: np.ndarray, where: str) -> Any:
        if array.dtype.kind in "OUST":
            return {"cells": [array.dtype.kind, list(array.shape), self.write(array.ravel().tolist(), where)]}
        flat = _narrowest(array.ravel())
        tensor, start = flat.dtype.name, self._lengths[flat.dtype.name]
        self._pieces[tensor].append(flat)
        self._lengths[tensor] += len(flat)
        return {"array": [array.dtype.name, list(array.shape), tensor, start]}

    def _object(self, value: Record | Estimator, where: str) -> Any:
        if id(value) in self._numbers:
            return {"same": self._numbers[id(value)]}
        name = type(value).__name__
        if isinstance(value, Estimator) and _public(name) is not type(value):
            raise ValueError(f"cannot save {where}: {name} is not one of fenlei's own estimators")
        state = {
            field.name: vars(value)[field.name] for field in dataclasses.fields(value) if field.name in vars(value)
        }
        fields = {key: self.write(item, f"{where}.{key}") for key, item in state.items()}
        self._numbers[id(value)] = len(self._numbers)
        return {"estimator" if isinstance(value, Estimator) else "record": [name, fields]}


class Reader:
    """Builds only the package's own estimators and records, and validates each before anything can use it."""

    def __init__(self, tensors: dict[str, np.ndarray]) -> None:
        self._tensors = tensors
        self._objects: list[Any] = []
        self._unread = sum(tensor.size for tensor in tensors.values())  # so that a small file cannot fill the memory
        self._depth = 0

    def read(self, node: Any) -> Any:
        if not isinstance(node, list | dict):
            return node
        self._depth += 1
        require(self._depth <= _DEEPEST_NESTING, "nesting")
        value = self._read(node)
        self._depth -= 1
        return value

    def _read(self, node: list[Any] | dict[str, Any]) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        ((tag, body),) = node.items()
        match tag:
            case "float":
                return float(body)
            case "bytes":
                return bytes.fromhex(body)
            case "tuple":
                return tuple(self.read(body))
            case "dict":
                return dict(self.read(body))
            case "cells":
                kind, shape, cells = body
                require(kind in ("O", "U", "S", "T"), "array")
                return np.fromiter(self.read(cells), object, len(cells)).astype(kind).reshape(shape)
            case "array":
                dtype, shape, tensor, start = body
                require(np.dtype(dtype).kind in "biufMm" and min([start, *shape]) >= 0, "array")
                self._unread -= math.prod(shape)
                require(self._unread >= 0, "array")
                return self._tensors[tensor][start : start + math.prod(shape)].astype(dtype).reshape(shape)
            case "csr":
                return _csr(*self.read(body))
            case "same":
                return self._objects[body]
            case "record" | "estimator":
                self._objects.append(self._object(tag, *body))
                return self._objects[-1]
        return _BY_TEXT[tag][1](body)

    def _object(self, tag: str, name: str, fields: dict[str, Any]) -> Any:
        # Looking up an estimator imports its module, and with it the records among its fields.
        kind: Any = _public(name) if tag == "estimator" else Record.by_name.get(name)
        require(isinstance(kind, type) and issubclass(kind, Estimator | Record), f"part {name!r}")
        declared = {field.name: field.init for field in dataclasses.fields(kind)}
        state = {key: self.read(item) for key, item in fields.items()}
        built = kind(**{key: item for key, item in state.items() if declared[key]})
        vars(built).update(state)
        if isinstance(built, Record) or built.__sklearn_is_fitted__():
            built.validate()
        return built
