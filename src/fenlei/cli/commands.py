"""What each command does: read, call the library, and show the result."""

import dataclasses
import errno
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import polars as pl

from fenlei.cli import display
from fenlei.storage.whole import write_whole
from fenlei.table.files.expectations import find_column
from fenlei.table.files.frame import FileFrame
from fenlei.table.files.notes import FileWarning
from fenlei.table.files.reading import read_table
from fenlei.table.files.writing import table_bytes
lazy from fenlei.selection import evaluation
lazy from fenlei.selection.auto import AutoClassifier
lazy from fenlei.selection.description import describe
lazy from fenlei.selection.findings import Finding
lazy from fenlei.selection.prediction import predict_frame
lazy from fenlei.storage.model_file import FORMAT_VERSION, load, save


@dataclasses.dataclass
class DataFile:
    """A table's path, and the options for reading it."""

    path: str
    formats: list[str]
    sheet: str | None
    encoding: str | None
    header: bool | None

    def read(self, like: Any = None, target: str | None = None) -> tuple[FileFrame, list[Finding]]:
        formats = {} if target is None else {target: "label"}
        for option in self.formats:
            column, equals, spelling = option.rpartition("=")
            if not equals:
                raise ValueError(f"--format takes COLUMN=FORMAT, not {option!r}")
            formats[column] = spelling
        with warnings.catch_warnings(record=True, category=FileWarning, action="always") as caught:
            frame = read_table(
                self.path, like, formats=formats, sheet=self.sheet, encoding=self.encoding, header=self.header
            )
        notes = [record.message for record in caught if isinstance(record.message, FileWarning)]
        return frame, [
            {"kind": "file", "columns": [note.column] if note.column else [], "message": f"{note}."} for note in notes
        ]


def _check_output(out: Path, *inputs: str | Path) -> None:
    """Before the work, not after it."""
    if out.is_file():
        for path in inputs:
            given = os.fstat(sys.stdin.fileno()) if str(path) == "-" else Path(path).stat()
            if os.path.samestat(given, out.stat()):
                raise ValueError(f"{out} is an input, and will not be written over; choose another --out")
    folder = out.resolve().parent
    if out.is_dir() or not folder.is_dir() or not (out.exists() or os.access(folder, os.W_OK)):
        code = errno.EISDIR if out.is_dir() else errno.EACCES if folder.is_dir() else errno.ENOENT
        raise ValueError(f"cannot write {out}: {os.strerror(code)}")


def train(
    data: DataFile,
    target: str,
    out: Path | None,
    budget: float,
    models: list[str] | None,
    ids: list[str] | None,
    as_json: bool,
) -> None:
    out = out or Path(f"{'model' if data.path == '-' else Path(data.path.removesuffix('.gz')).stem}.fenlei")
    _check_output(out, data.path)
    frame, notes = data.read(target=target)
    target = find_column(frame.columns, target)
    if frame.width == 1:
        raise ValueError(f"{data.path} has no column to learn from besides the target")
    id_columns: Any = "auto" if ids is None else [find_column(frame.columns, name) for name in ids]
    model = AutoClassifier(budget, models, id_columns=id_columns, random_state=0)
    with display.progress_bar("Training") as progress:
        model.fit(_without(frame, target), frame[target], progress=progress)
    model.findings_ = notes + model.findings_
    save(model, out)
    description = describe(model) | {"file": str(out)}
    display.print_json(description) if as_json else display.print_model(description)


def _without(frame: pl.DataFrame, target: str) -> pl.DataFrame:
    return frame[:, [position for position, name in enumerate(frame.columns) if name != target]]


def predict(model_path: Path, data: DataFile, out: Path | None) -> None:
    if out := None if str(out) == "-" else out:
        _check_output(out, model_path, data.path)
    model = load(model_path)
    frame, notes = data.read(model)
    predictions, findings = predict_frame(model, frame)
    content = table_bytes(predictions, out.name if out else "")
    if out:
        with write_whole(out) as file:
            file.write(content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    display.print_notes([finding["message"] for finding in notes + findings])


def evaluate(model_path: Path, data: DataFile, target: str | None, as_json: bool) -> None:
    model = load(model_path)
    if not (target := target or getattr(model, "target_", None)):
        left_out = [name for name in model.schema_.formats if name not in (model.schema_.names or ())]
        target = left_out[0] if len(left_out) == 1 else None
    frame, notes = data.read(model, target if target not in model.schema_.formats else None)
    if target is None:
        others = [name for name in frame.columns if name not in (model.schema_.names or ())]
        if len(others) != 1:
            raise ValueError("the model does not know which column holds the labels; name it with --target")
        target = others[0]
    target = find_column(frame.columns, target)
    result = evaluation.evaluate(model, _without(frame, target), frame[target])
    result.findings[:0] = notes
    if as_json:
        shares = {"precision": result.precision, "recall": result.recall}
        display.print_json(vars(result) | shares)
    else:
        display.print_evaluation(result)


def show(model_path: Path, as_json: bool) -> None:
    description = describe(load(model_path)) | {"file": str(model_path), "format_version": FORMAT_VERSION}
    display.print_json(description) if as_json else display.print_model(description)
