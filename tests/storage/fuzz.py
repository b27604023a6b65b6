"""Mutates model files, makes their checksums valid again, and uses those that still load.

    PYTHONPATH=tests NUMBA_BOUNDSCHECK=1 python -m storage.fuzz COUNT [MODEL_FILE ...]

A file must be refused with a ValueError, or work. With NUMBA_BOUNDSCHECK, a kernel that strays raises an IndexError.
"""

import collections
import contextlib
import faulthandler
import io
import json
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy
from storage.saved_models import FOLDER, rows_for, small_table

import fenlei
from contract.estimators import output
from fenlei.cli import display
from fenlei.selection.description import describe
from fenlei.selection.prediction import Predictor
from fenlei.storage.model_file import FORMAT_VERSION, checksum

NUMBERS = [0, 1, -1, 2, 3, -2, 127, 255, 1000, 2**31 - 1, -(2**31), 2**40, 2**63, 0.5, 1e308]
OTHERS = [None, True, "", "x", [], [0], {"dict": []}, {"float": "nan"}, {"float": "inf"}, {"same": 0}, {"same": 3}]
DTYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64", "M8[s]"]
LONGEST_COMPILING = 60  # CPU seconds


def write_with_checksum(path, tensors, **metadata):
    metadata = {"format": "fenlei", "version": str(FORMAT_VERSION), "sha256": checksum(tensors)} | metadata
    path.write_bytes(safetensors.numpy.save(tensors, metadata))


def with_manifest(tensors, manifest):
    return tensors | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}


def _places(node, trail=""):
    """Each (container, key, description) of a manifest. Long lists, such as vocabularies, offer only a few."""
    for key in node if isinstance(node, dict) else range(min(len(node), 4)) if isinstance(node, list) else ():
        yield node, key, f"{trail}/{key}"
        yield from _places(node[key], f"{trail}/{key}")


def mutate(tensors, random):
    """New tensors with one change, and a description of it."""

    def pick(options):
        return options[random.integers(len(options))]

    tensors, manifest = dict(tensors), json.loads(tensors["manifest"].tobytes())
    places = list(_places(manifest))
    if random.random() < 0.5:
        container, _, where = pick([place for place in places if place[1] == "array"])
        dtype, shape, tensor, start = container["array"]
        values = tensors[tensor][start : start + int(np.prod(shape))].astype(dtype).reshape(shape)
        with np.errstate(all="ignore"):
            values, change = _mutate_array(values, random, pick)
        tensors["mutated"] = np.ascontiguousarray(
            values.astype(np.int64) if values.dtype.kind == "M" else values
        ).ravel()
        container["array"] = [values.dtype.name, list(values.shape), "mutated", 0]
    else:
        container, key, where = pick(places)
        other, other_key, _ = pick(places)
        old = container[key]
        nudged = old + pick([-1, 1]) if isinstance(old, int | float) else pick(NUMBERS)
        container[key] = json.loads(json.dumps(pick([pick(NUMBERS), pick(OTHERS), other[other_key], nudged])))
        change = json.dumps(container[key])[:60]
        if random.random() < 0.15:
            del container[key]
            change = "deleted"
    return with_manifest(tensors, manifest), f"{where}: {change}"


def _mutate_array(values, random, pick):
    match random.integers(8):
        case 0:
            return values.astype(dtype := pick(DTYPES)), dtype
        case 1:
            return values[:-1], "one row fewer"
        case 2:
            return values[..., : pick([0, 1])], "cut short"
        case 3:
            return pick([values[None], values.T, np.concatenate([values, values])]), "reshaped"
    flat = values.ravel()
    if len(flat):
        at = random.integers(len(flat))
        new = pick([pick(NUMBERS), flat[at] + 1, flat.max() + 1, pick(flat), np.nan])
        flat[at] = np.array(new).astype(flat.dtype)
    return flat.reshape(values.shape), f"[{at}] = {flat[at]}" if len(flat) else "unchanged"


def fuzz(original, count, folder):
    """How many files were refused and used, and a line for each that crashed."""
    path, rows = Path(folder) / "mutated", rows_for(fenlei.load(original), small_table()[0].head(20))
    tensors = safetensors.numpy.load(original.read_bytes())
    outcomes, crashes = collections.Counter(), []
    for seed in range(count):
        mutated, change = mutate(tensors, np.random.default_rng([seed, *original.stem.encode()]))
        write_with_checksum(path, mutated)
        Path(folder, "last change").write_text(f"{original.stem} {seed} {change}\n")
        try:
            outcomes[_use(path, rows)] += 1
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            crashes.append(f"{original.stem} {change} -> {error!r:.100} at {Path(frame.filename).name}:{frame.lineno}")
    return outcomes, crashes


def _use(path, rows):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        try:
            model = fenlei.load(path)
        except ValueError:
            return "refused"
        try:
            display.print_model(describe(model) | {"file": path})
            output(model, rows)
            if hasattr(model, "predict"):
                model.predict(rows[:1])
                if isinstance(rows, pl.DataFrame):
                    list((predictor := Predictor(model)).predict([rows]))
                    predictor.findings()
                fenlei.explain(model, rows[:1], samples=1)
            for method in ("summary", "export_text"):
                str(getattr(model, method, str)())
        except ValueError:  # such as a column that has another name now
            return "refused in use"
        return "used"


def main(count, *files):
    paths = [*map(Path, files)] or sorted(FOLDER.rglob("*.fenlei"))
    has_crashed = False
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    with tempfile.TemporaryDirectory(prefix="fenlei-fuzz-") as folder:
        for path in paths:
            share = -(-int(count) // len(paths))
            signal.setitimer(signal.ITIMER_PROF, LONGEST_COMPILING + share / 5)  # a hang ends the process
            outcomes, crashes = fuzz(path, share, folder)
            print(f"{path.stem}: {dict(outcomes)}, {len(crashes)} crashed", *crashes, sep="\n  ", flush=True)
            has_crashed |= bool(crashes)
    sys.exit(has_crashed)


if __name__ == "__main__":
    main(*sys.argv[1:])
