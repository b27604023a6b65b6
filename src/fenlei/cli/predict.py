"""`fenlei predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fenlei.cli.options import Data, Encoding, Formats, Header, Model, Sheet
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, check_output
lazy from fenlei.selection.prediction import predict_frame
lazy from fenlei.storage.model_file import load
lazy from fenlei.storage.whole import write_whole
lazy from fenlei.table.files.writing import table_bytes


def predict(
    model_path: Model,
    data: Data,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx; by default CSV is printed.", readable=False
        ),
    ] = None,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Write each row's prediction and each class's probability."""
    source = DataFile(data, formats or [], sheet, encoding, header)
    if out := None if str(out) == "-" else out:
        check_output(out, model_path, source.path)
    model = load(model_path)
    frame, notes = source.read(model)
    predictions, findings = predict_frame(model, frame)
    content = table_bytes(predictions, out.name if out else "")
    if out:
        with write_whole(out) as file:
            file.write(content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    display.print_notes([finding["message"] for finding in notes + findings])
