"""Telling the user what a reader did on its own."""

import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[2])


class FileWarning(UserWarning):
    """Part of a file was left out, or read otherwise than one might expect."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


def warn(message: str, column: str | None = None) -> None:
    warnings.warn(FileWarning(message, column), skip_file_prefixes=(_PACKAGE,))


def format_option(column: str, spelling: str) -> str:
    return f"--format {f'{column}={spelling}'!r}"
