"""`fenlei explain`."""

import sys
from typing import Annotated, Any

import typer

from fenlei.cli.options import Data, Encoding, Formats, Header, Model, Out, Sheet
lazy from fenlei.base.context import FitContext
lazy from fenlei.base.progress import shown
lazy from fenlei.cli import display
lazy from fenlei.cli.files import DataFile, checked_destination, file_notes, write_frames
lazy from fenlei.reasons.explainer import Explainer
lazy from fenlei.reasons.mixing import require_predictor
lazy from fenlei.selection.reasoning import Reasoner
lazy from fenlei.storage.model_file import load
lazy from fenlei.table.encoding import encode


def explain(
    model_path: Model,
    data: Data,
    out: Out = None,
    reasons: Annotated[int, typer.Option(min=1, help="How many reasons to give for each row.")] = 3,
    background: Annotated[
        str | None, typer.Option(metavar="FILE", help="Rows to compare with, such as the training table.")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(min=1, help="Sample this many orders of the columns, whatever the model.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the sampling.")] = 0,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Write each row's prediction with its main reasons."""
    source = DataFile(data, formats or [], sheet, encoding, header)
    out = checked_destination(out, model_path, source.path, *filter(None, [background]))
    model = load(model_path)
    require_predictor(model, "explain")
    rows, notes = DataFile(background, [], None, None, None).read(model) if background else (None, [])
    sampling: dict[str, Any] = {"method": "sampling", "samples": samples} if samples else {}
    reasoner = Reasoner(
        Explainer(model, None if rows is None else encode(model.schema_, rows), random_state=seed, **sampling)
    )
    with file_notes() as file_findings, shown(FitContext(), "Explaining", sys.stderr.isatty() and bool(out)) as context:
        write_frames(reasoner.explain(source.batches(model), reasons, context.checkpoint), out)
    display.print_notes(notes + file_findings + reasoner.findings())
