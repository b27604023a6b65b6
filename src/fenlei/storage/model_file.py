"""`save` and `load`: one safetensors file that holds no code. docs/model-file.md describes the format."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fenlei.base.estimator import Estimator
from fenlei.records import require
from fenlei.storage.manifest import Reader, Writer
from fenlei.storage.whole import write_whole

FORMAT_VERSION = 1


def checksum(tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {tensor.shape}\n".encode())
        digest.update(tensor.data)
    return digest.hexdigest()


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model. An earlier file at `path` is replaced only once the new one is whole."""
    if not isinstance(model, Estimator):
        raise ValueError(f"cannot save a {type(model).__name__}: it is not one of fenlei's own estimators")
    model.require_fitted()
    writer = Writer()
    manifest = json.dumps(writer.write(model, type(model).__name__), separators=(",", ":"))
    tensors = writer.tensors() | {"manifest": np.frombuffer(manifest.encode(), np.uint8)}
    metadata = {"format": "fenlei", "version": str(FORMAT_VERSION), "sha256": checksum(tensors)}
    with write_whole(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Any other file is refused with a ValueError."""
    Path(path).open("rb").close()  # for the operating system's own words on a path that cannot be read
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  not a dict
    except safetensors.SafetensorError, TypeError:
        raise ValueError(f"{path} is not a fenlei model file, or it is cut short") from None
    if metadata.get("format") != "fenlei":
        raise ValueError(f"{path} is not a fenlei model file")
    if metadata.get("version") != str(FORMAT_VERSION):
        raise ValueError(f"{path} has format version {metadata.get('version')}, which needs a newer fenlei")
    if metadata.get("sha256") != checksum(tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    try:
        model = Reader(tensors).read(json.loads(tensors["manifest"].tobytes()))
        require(isinstance(model, Estimator) and model.__sklearn_is_fitted__(), "model")
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return model
