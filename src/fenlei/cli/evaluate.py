"""`fenlei evaluate`."""

from typing import Annotated

import typer

from fenlei.cli.options import TARGET_HELP, AsJson, Data, Encoding, Formats, Header, Model, Report, Sheet
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, check_output, without
lazy from fenlei.selection import evaluation
lazy from fenlei.storage.model_file import load
lazy from fenlei.table.files.expectations import find_column


def evaluate(
    context: typer.Context,
    model_path: Model,
    data: Data,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help=f"{TARGET_HELP} By default, training's.")] = None,
    report: Report = None,
    as_json: AsJson = False,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Score a model on rows whose labels are known."""
    if report:
        check_output(report, model_path, data)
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
    if report:
        result.report(report, command=context.obj)
    if as_json:
        names = "rows", "classes", "metrics", "confusion", "findings", "precision", "recall"
        display.print_json({name: getattr(result, name) for name in names})
    else:
        display.print_evaluation(result)
