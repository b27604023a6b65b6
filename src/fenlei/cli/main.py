"""The list of commands, and how one ends. Each imports lazily, so that `--help` loads nothing heavy."""

import importlib.metadata
import os
import shlex
import sys
from typing import Annotated

import typer

from fenlei.cli.evaluate import evaluate
from fenlei.cli.explain import explain
from fenlei.cli.predict import predict
from fenlei.cli.show import show
from fenlei.cli.train import train

app = typer.Typer(
    help="Train a classifier on a table as it is, and get an honest score.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in (train, predict, evaluate, explain, show):
    app.command()(command)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print("fenlei", importlib.metadata.version("fenlei"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends with one line and exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        line = shlex.join(["fenlei", *arguments])  # a report shows it
        sys.exit(app(arguments or ["--help"], "fenlei", standalone_mode=False, obj=line) or 0)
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
