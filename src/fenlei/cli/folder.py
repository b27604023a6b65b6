"""A folder of Parquet files for `train`: its rows stay on the workers, and are typed as one file's would be."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from fenlei.cluster.connection import Client
from fenlei.cluster.shards import Reader, Shards, open_shards
from fenlei.table.files.cells import Cells
from fenlei.table.files.columns import type_columns
from fenlei.table.files.expectations import Expectations, find_column
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.marks import MISSING_STRINGS
from fenlei.table.files.numbers import WHOLE
from fenlei.table.files.parquet import list_columns, parquet_files, scan

_ROWS_TO_DECIDE_FROM = 100_000


def _typed(formats: dict[str, str], frame: pl.DataFrame) -> FileFrame:
    own = {name: formats[name] for name in frame.columns if name in formats}
    return type_columns(Cells(frame, declares_types=True), Expectations(None, own, None))


def open_folder(path: Path, client: Client, given: dict[str, str], unused: Sequence[str]) -> Shards:
    """What strings hold, and what the `given` formats leave open, is decided once, from rows of all the shards."""
    shards, first = open_shards(path, client), parquet_files(path)[0]
    formats = {find_column(shards.names, name): spelling for name, spelling in given.items()}
    dtypes, columns = scan(first).collect_schema(), Expectations(None, formats, None, unused).of_columns(shards.names)
    if undecided := [
        column.name
        for column in columns
        if column.format == WHOLE or (column.is_needed and not column.format and dtypes[column.name] == pl.String)
    ]:
        rows = np.random.default_rng(0).choice(len(shards), min(len(shards), _ROWS_TO_DECIDE_FROM), replace=False)
        cells = Cells(shards.keeping(undecided).rows(np.sort(rows)), list_columns=list_columns(first))
        decided = type_columns(cells, Expectations(None, {name: WHOLE for name in undecided if name in formats}))
        for name, spelling in decided.column_formats.items():
            keeps_marks = spelling == "string" and decided[name].is_in(MISSING_STRINGS).any()  # NA, for Namibia
            formats[name] = "verbatim" if keeps_marks else spelling or "string"
    return dataclasses.replace(shards, reader=Reader(shards.names, functools.partial(_typed, formats)))
