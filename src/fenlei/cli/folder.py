"""A folder of Parquet files for `train`: its rows stay on the workers, and are typed as one file's would be."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import polars as pl

from fenlei.cluster.connection import Client
from fenlei.cluster.shards import Reader, Shards, open_shards
from fenlei.table.files.cells import Cells
from fenlei.table.files.columns import type_columns
from fenlei.table.files.expectations import Expectations, find_column
from fenlei.table.files.frame import FileFrame

_ROWS_TO_DECIDE_FROM = 100_000


def _typed(formats: dict[str, str], frame: pl.DataFrame) -> FileFrame:
    own = {name: formats[name] for name in frame.columns if name in formats}
    return type_columns(Cells(frame, declares_types=True), Expectations(None, own, None))


def open_folder(path: Path, client: Client, given: dict[str, str]) -> Shards:
    """What the `given` formats leave open, such as a number's decimal mark, is decided once, from all shards."""
    shards = open_shards(path, client)
    given = {find_column(shards.names, name): spelling for name, spelling in given.items()}
    formats = dict(given)
    if undecided := [name for name, spelling in given.items() if spelling == "number"]:
        rows = np.random.default_rng(0).choice(len(shards), min(len(shards), _ROWS_TO_DECIDE_FROM), replace=False)
        decided = _typed(given, shards.keeping(list(given)).rows(np.sort(rows))).column_formats
        formats |= {name: decided[name] for name in undecided}
    return dataclasses.replace(shards, reader=Reader(shards.names, functools.partial(_typed, formats)))
