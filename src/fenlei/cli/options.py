"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

TARGET_HELP = "The column of labels: its name, or its position from 1 (-1 is the last)."
_FILES = "Reading the file"

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV, xlsx, Parquet (a file or a folder), JSON Lines, ARFF or LIBSVM; - is standard input.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.", readable=False)]
Out = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .csv, .tsv, .xlsx, .parquet or .jsonl; or CSV is printed.", readable=False),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Report = Annotated[
    Path | None,
    typer.Option(metavar="PAGE.html", help="Also write a report: one page that opens offline.", readable=False),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on a Dask cluster: its scheduler's address, or local to start one."),
]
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


def items(listed: str | None) -> list[str] | None:
    """The parts of an option written A,B."""
    return None if listed is None else [item.strip() for item in listed.split(",") if item.strip()]
