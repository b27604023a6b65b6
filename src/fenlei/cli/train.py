"""`fenlei train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fenlei.cli.options import TARGET_HELP, AsJson, Data, Encoding, Formats, Header, Sheet, items
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, check_output, without
lazy from fenlei.selection.auto import AutoClassifier
lazy from fenlei.selection.description import describe
lazy from fenlei.storage.model_file import save
lazy from fenlei.table.files.expectations import find_column


def train(
    data: Data,
    target: Annotated[str, typer.Option(metavar="COLUMN", help=TARGET_HELP)],
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="By default, DATA's name with .fenlei, here.", readable=False)
    ] = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="The most time to spend.")] = 60,
    models: Annotated[str | None, typer.Option(metavar="A,B", help="The families to try; by default all.")] = None,
    ids: Annotated[str | None, typer.Option(metavar="A,B", help="The id columns, or ''; found if not given.")] = None,
    as_json: AsJson = False,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Try models on a table, save the best, and say how well it will do."""
    source = DataFile(data, formats or [], sheet, encoding, header)
    out = out or Path(f"{'model' if source.path == '-' else Path(source.path.removesuffix('.gz')).stem}.fenlei")
    check_output(out, source.path)
    frame, notes = source.read(target=target)
    target = find_column(frame.columns, target)
    if frame.width == 1:
        raise ValueError(f"{source.path} has no column to learn from besides the target")
    id_columns: Any = "auto" if ids is None else [find_column(frame.columns, name) for name in items(ids) or []]
    model = AutoClassifier(budget, items(models), id_columns=id_columns, random_state=0)
    with display.progress_bar("Training") as progress:
        model.fit(without(frame, target), frame[target], progress=progress)
    model.findings_ = notes + model.findings_
    save(model, out)
    description = describe(model) | {"file": str(out)}
    display.print_json(description) if as_json else display.print_model(description)
