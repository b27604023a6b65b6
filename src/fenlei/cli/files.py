"""The table that a command reads, and the place where it writes."""

import contextlib
import dataclasses
import errno
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from fenlei.storage.whole import write_whole
from fenlei.table.files.content import scratch_file
from fenlei.table.files.expectations import find_column
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.labels import with_one_spelling
from fenlei.table.files.notes import FileWarning
from fenlei.table.files.reading import read_batches, read_table
from fenlei.table.files.writing import write_table
lazy from fenlei.cli.folder import open_folder
lazy from fenlei.selection.findings import Finding


@dataclasses.dataclass
class TrainingTable:
    """The same to `train`, whether its rows are here or on a cluster's workers."""

    names: list[str]
    column: Callable[[str], pl.Series]
    target: str
    features: Any
    labels: pl.Series
    notes: list[Finding]


@dataclasses.dataclass
class DataFile:
    """A table's path, and the options for reading it."""

    path: str
    formats: list[str]
    sheet: str | None
    encoding: str | None
    header: bool | None

    def read(
        self, like: Any = None, target: str | None = None, unused: Sequence[str] = ()
    ) -> tuple[FileFrame, list[Finding]]:
        with file_notes() as notes:
            frame = read_table(self.path, like, unused=unused, **self._options(target))
        return frame, notes

    def for_training(self, target: str, unused: Sequence[str], client: Any) -> TrainingTable:
        if client and Path(self.path).is_dir():
            return self._on_workers(target, unused, client)
        frame, notes = self.read(None, target, unused)
        target = find_column(frame.columns, target)
        return TrainingTable(frame.columns, frame.get_column, target, without(frame, target), frame[target], notes)

    def _on_workers(self, target: str, unused: Sequence[str], client: Any) -> TrainingTable:
        given = self._options(target)["formats"]
        with file_notes() as notes:
            shards = open_folder(Path(self.path), client, given, unused)
        formats = {find_column(shards.names, name): spelling for name, spelling in given.items()}
        target = find_column(shards.names, target)
        labels = shards.column(target)
        with file_notes() as label_notes:
            if formats[target] == "label":  # each shard has settled on spellings of its own
                labels = with_one_spelling(labels, target)
        return TrainingTable(shards.names, shards.column, target, shards.without(target), labels, notes + label_notes)

    def batches(self, like: Any) -> Iterator[FileFrame]:
        return read_batches(self.path, like, **self._options(None))

    def _options(self, target: str | None) -> dict[str, Any]:
        formats = {} if target is None else {target: "label"}
        for option in self.formats:
            column, equals, spelling = option.rpartition("=")
            if not equals:
                raise ValueError(f"--format takes COLUMN=FORMAT, not {option!r}")
            formats[column] = spelling
        return {"formats": formats, "sheet": self.sheet, "encoding": self.encoding, "header": self.header}


@contextlib.contextmanager
def file_notes() -> Iterator[list[Finding]]:
    """A list that, once the block has ended, holds what the readers warned of in it."""
    findings: list[Finding] = []
    with warnings.catch_warnings(record=True, category=FileWarning, action="always") as caught:
        yield findings
    for note in (record.message for record in caught):
        if isinstance(note, FileWarning):
            findings.append({"kind": "file", "columns": [note.column] if note.column else [], "message": f"{note}."})


def check_output(out: Path, *inputs: str | Path) -> None:
    """Before the work, not after it."""
    for path in map(Path, inputs):
        if path.is_dir() and out.suffix.lower() in (".parquet", ".pq") and out.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"{out} would become part of the input {path}; choose another --out")
    if out.is_file():
        for name in inputs:
            given = os.fstat(sys.stdin.fileno()) if str(name) == "-" else Path(name).stat()
            if os.path.samestat(given, out.stat()):
                raise ValueError(f"{out} is an input, and will not be written over; choose another name")
    folder = out.resolve().parent
    if out.is_dir() or not folder.is_dir() or not (out.exists() or os.access(folder, os.W_OK)):
        code = errno.EISDIR if out.is_dir() else errno.EACCES if folder.is_dir() else errno.ENOENT
        raise ValueError(f"cannot write {out}: {os.strerror(code)}")


def checked_destination(out: Path | None, *inputs: str | Path) -> Path | None:
    """None stands for stdout."""
    if out is None or str(out) == "-":
        return None
    check_output(out, *inputs)
    return out


def write_frames(frames: Iterable[pl.DataFrame], out: Path | None) -> None:
    """As one table, in the format that the name asks for; without a name, as CSV on stdout. Whole or not at all."""
    if out:
        with write_whole(out) as file:
            write_table(frames, file, out.name)
        return
    with scratch_file() as draft:
        write_table(frames, draft, "")
        draft.seek(0)
        shutil.copyfileobj(draft, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def without(frame: pl.DataFrame, target: str) -> pl.DataFrame:
    return frame[:, [position for position, name in enumerate(frame.columns) if name != target]]
