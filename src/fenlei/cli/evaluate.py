"""`fenlei evaluate`."""

from typing import Annotated

import typer

from fenlei.cli.options import TARGET_HELP, AsJson, Data, Encoding, Formats, Header, Model, Sheet
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, without
lazy from fenlei.selection import evaluation
lazy from fenlei.storage.model_file import load
lazy from fenlei.table.files.expectations import find_column


def evaluate(
    model_path: Model,
    data: Data,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help=f"{TARGET_HELP} By default, training's.")] = None,
    as_json: AsJson = False,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Score a model on rows whose labels are known."""
    source = DataFile(data, formats or [], sheet, encoding, header)
    model = load(model_path)
    if not (target := target or getattr(model, "target_", None)):
        left_out = [name for name in model.schema_.formats if name not in (model.schema_.names or ())]
        target = left_out[0] if len(left_out) == 1 else None
    frame, notes = source.read(model, target if target not in model.schema_.formats else None)
    if target is None:
        others = [name for name in frame.columns if name not in (model.schema_.names or ())]
        if len(others) != 1:
            raise ValueError("the model does not know which column holds the labels; name it with --target")
        target = others[0]
    target = find_column(frame.columns, target)
    result = evaluation.evaluate(model, without(frame, target), frame[target])
    result.findings[:0] = notes
    if as_json:
        shares = {"precision": result.precision, "recall": result.recall}
        display.print_json(vars(result) | shares)
    else:
        display.print_evaluation(result)
