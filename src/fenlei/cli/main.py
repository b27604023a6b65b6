"""The command's arguments, and how it ends. Nothing heavy is imported until a command runs."""

import importlib.metadata
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

lazy from fenlei.cli import commands

app = typer.Typer(
    help="Train a classifier on a table as it is, and get an honest score.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

_FILES = "Reading the file"
Data = Annotated[
    str,
    typer.Argument(metavar="DATA", help="CSV, TSV, xlsx, Parquet, JSON Lines, ARFF or LIBSVM; - is standard input."),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.", readable=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Formats = Annotated[
    list[str] | None,
    typer.Option(
        "--format",
        metavar="COLUMN=FORMAT",
        help="How to read a column: category, text, number, decimal-point, decimal-comma, or a date such as %d/%m/%Y.",
        rich_help_panel=_FILES,
    ),
]
Sheet = Annotated[str | None, typer.Option(help="A sheet's name, or its position from 1.", rich_help_panel=_FILES)]
Encoding = Annotated[
    str | None, typer.Option(help="Such as gbk or cp1252; found if not given.", rich_help_panel=_FILES)
]
Header = Annotated[
    bool | None, typer.Option(help="Whether the columns are named; found if not given.", rich_help_panel=_FILES)
]
_TARGET = "The column of labels: its name, or its position from 1 (-1 is the last)."


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print("fenlei", importlib.metadata.version("fenlei"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _items(listed: str | None) -> list[str] | None:
    return None if listed is None else [item.strip() for item in listed.split(",") if item.strip()]


@app.command()
def train(
    data: Data,
    target: Annotated[str, typer.Option(metavar="COLUMN", help=_TARGET)],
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
    source = commands.DataFile(data, formats or [], sheet, encoding, header)
    commands.train(source, target, out, budget, _items(models), _items(ids), as_json)


@app.command()
def predict(
    model: Model,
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
    commands.predict(model, commands.DataFile(data, formats or [], sheet, encoding, header), out)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help=f"{_TARGET} By default, training's.")] = None,
    as_json: AsJson = False,
    formats: Formats = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Score a model on rows whose labels are known."""
    commands.evaluate(model, commands.DataFile(data, formats or [], sheet, encoding, header), target, as_json)


@app.command()
def show(model: Model, as_json: AsJson = False) -> None:
    """Say what a model file holds."""
    commands.show(model, as_json)


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends with one line and exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(app(arguments or ["--help"], "fenlei", standalone_mode=False) or 0)
    except typer.TyperException as error:
        problem = error.format_message()
    except OSError as error:
        problem = f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error)
    except ValueError as error:
        problem = str(error)
    except MemoryError:
        problem = "there is not enough memory for this table"
    print("fenlei:", *problem.split("\n"), file=sys.stderr)
    sys.exit(2)
