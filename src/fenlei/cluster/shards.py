"""A user's table in shards: runs of rows that workers read from Parquet files, or the partitions of a Dask frame."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy import polars as pl

from fenlei.cluster.connection import Client, Future, check_workers, current_client, results
from fenlei.table.series import is_from
lazy from fenlei.table.files.parquet import parquet_files, scan, survey

_MOST_SHARD_CELLS, _FEWEST_SHARD_ROWS, _MOST_SHARD_ROWS = 1 << 23, 1 << 12, 1 << 18


def is_sharded(data: object) -> bool:
    """A Dask frame, or the path of a folder."""
    return isinstance(data, Shards | str | os.PathLike) or is_from("dask.dataframe", "DataFrame", data)


@dataclasses.dataclass(frozen=True)
class _ParquetRows:
    runs: list[tuple[Path, int, int]]  # a file, a first row in it, and a count
    dtypes: dict[str, Any]

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        columns = [pl.selectors.by_name(name).cast(self.dtypes[name]) for name in names]
        return pl.concat([scan(file).slice(first, count).select(columns).collect() for file, first, count in self.runs])


@dataclasses.dataclass(frozen=True)
class Reader:
    """On a worker, turns a shard's source into a frame of the columns `labels`."""

    labels: list[Any]
    prepare: Callable[[Any], Any] | None = None

    def __call__(self, source: Any) -> Any:
        frame = source.read(self.labels) if isinstance(source, _ParquetRows) else source[self.labels]
        return self.prepare(frame) if self.prepare else frame


@dataclasses.dataclass(frozen=True, eq=False)
class Shards:
    """Shards depend on the data alone, never on the workers, so neither do sums over them."""

    client: Client
    sources: list[_ParquetRows | Future]
    sizes: list[int]
    reader: Reader

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def names(self) -> list[str]:
        return list(map(str, self.reader.labels))

    @property
    def row_count(self) -> int:
        return len(self)

    @property
    def width(self) -> int:
        return len(self.reader.labels)

    def map[Result](self, function: Callable[..., Result], *by_shard: Sequence[Any]) -> list[Result]:
        """`function(frame, *its arguments)` on each shard."""
        reader = self.reader
        tasks = self.client.map(
            lambda source, *rest: function(reader(source), *rest), self.sources, *by_shard, pure=False
        )
        return results(self.client, tasks)

    def part(self, shards: slice) -> Shards:
        return dataclasses.replace(self, sources=self.sources[shards], sizes=self.sizes[shards])

    def keeping(self, labels: list[Any]) -> Shards:
        return dataclasses.replace(self, reader=dataclasses.replace(self.reader, labels=labels))

    def without(self, *columns: Any) -> Shards:
        """Leaves out those of `columns` that are names."""
        names = [column for column in columns if isinstance(column, str)]
        return self.keeping([label for label in self.reader.labels if label not in names])

    def column(self, column: Any) -> Any:
        """One value for each row, here: the column of that name, a Dask series, or what was given."""
        if not isinstance(column, str):
            return column.compute(scheduler=self.client) if is_from("dask.dataframe", "Series", column) else column
        if column not in self.reader.labels:
            raise ValueError(f"the table has no column {column!r}")
        return _joined(self.keeping([column]).map(lambda frame: frame[column]))

    def rows(self, positions: np.ndarray) -> Any:
        """The frame of some rows, given in rising order, here."""
        starts = np.cumsum([0, *self.sizes])
        own = map(np.subtract, np.split(positions, np.searchsorted(positions, starts[1:-1])), starts[:-1], strict=True)
        return _joined(
            self.map(lambda frame, rows: frame.iloc[rows] if hasattr(frame, "iloc") else frame[rows], list(own))
        )


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], pl.DataFrame | pl.Series):
        return pl.concat(parts)
    import pandas as pd

    return pd.concat(parts, ignore_index=True)


def open_shards(data: Any, client: Client | None = None) -> Shards:
    if isinstance(data, Shards):
        return data
    is_folder = isinstance(data, str | os.PathLike)
    files = parquet_files(Path(data)) if is_folder else []
    client = client or current_client()
    check_workers(client)
    if is_folder:
        sources, sizes, labels = _cut_files(files)
    else:
        sources, labels = client.compute(data.to_delayed()), data.columns.tolist()
        sizes = results(client, client.map(len, sources))
    if not any(sizes):
        raise ValueError("the table has no rows")
    kept = np.flatnonzero(sizes).tolist()
    return Shards(client, [sources[at] for at in kept], [sizes[at] for at in kept], Reader(labels))


def _cut_files(files: list[Path]) -> tuple[list[Any], list[int], list[str]]:
    dtypes, lengths = survey(files)
    size = int(np.clip(_MOST_SHARD_CELLS // len(dtypes), _FEWEST_SHARD_ROWS, _MOST_SHARD_ROWS))
    size = min(size, max(_FEWEST_SHARD_ROWS, -(-sum(lengths) // 16)))
    shards = [_ParquetRows([], dtypes) for _ in range(0, sum(lengths), size)]
    start = 0
    for file, length in zip(files, lengths, strict=True):
        for shard in range(start // size, -(-(start + length) // size)):
            first, stop = max(shard * size - start, 0), min((shard + 1) * size - start, length)
            shards[shard].runs.append((file, first, stop - first))
        start += length
    return shards, [sum(count for *_, count in shard.runs) for shard in shards], list(dtypes)
