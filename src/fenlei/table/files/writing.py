"""Writing a table, a frame at a time, so that a spreadsheet shows its text as text and runs none of it."""

import gzip
import itertools
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl
lazy import xlsxwriter

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$"
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_576, 16_384, 32_767
_SHEET_DIGITS = 15
_OTHER_FORMATS = {".json", ".xls", ".xlsm", ".ods", ".arff", ".feather", ".html", ".zip", ".bz2", ".xz", ".fenlei"}


def write_table(frames: Iterable[pl.DataFrame], file: IO[bytes], name: str) -> None:
    """In the format that the name asks for: Parquet, xlsx, JSON Lines, TSV, or else CSV. Frames have one schema."""
    path = Path(name.lower())
    frames = (frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)) for frame in frames)
    match path.suffix:
        case ".gz":
            packed: Any = gzip.GzipFile("", "wb", 6, file)
            with packed:
                write_table(frames, packed, path.stem)
        case ".parquet" | ".pq":
            _write_parquet(frames, file)
        case ".xlsx":
            _write_sheet(frames, file)
        case ".jsonl" | ".ndjson":
            file.writelines(frame.write_ndjson().encode() for frame in frames)
        case suffix if suffix in _OTHER_FORMATS:
            raise ValueError(f"cannot write {suffix}; end the name with .csv, .tsv, .xlsx, .parquet or .jsonl")
        case suffix:
            _write_delimited(frames, file, "\t" if suffix == ".tsv" else ",")


def _write_delimited(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    for number, frame in enumerate(frames):
        frame = frame.with_columns(_defused(pl.col(pl.String)))
        frame.columns = pl.DataFrame({"name": frame.columns}).select(_defused(pl.col("name"))).to_series().to_list()
        file.write(frame.write_csv(separator=separator, include_header=not number).encode())


def _defused(text: pl.Expr) -> pl.Expr:
    """An apostrophe in front of what a spreadsheet would take for a formula. A lone sign is harmless, as is -1."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(rf"{_NUMBER}|^[-+]$")
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text).name.keep()


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars cannot append to a Parquet file, but it can stream several files into one."""
    with tempfile.TemporaryDirectory(prefix="fenlei-") as folder:
        parts: list[Path] = []
        for frame in frames:
            parts.append(Path(folder, str(len(parts))))
            frame.write_parquet(parts[-1], compression="lz4")
        whole = Path(folder, "whole")
        pl.scan_parquet(parts, glob=False).sink_parquet(whole)
        with whole.open("rb") as written:
            shutil.copyfileobj(written, file)


def _write_sheet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    parts, height = [], 0
    for frame in frames:
        longest = max((column.str.len_chars().max() or 0 for column in frame if column.dtype == pl.String), default=0)
        height += frame.height
        if height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or longest > _SHEET_CELL:  # type: ignore[operator]
            raise ValueError("the result does not fit in a spreadsheet; write it as .csv or .parquet")
        parts.append(frame)
    frame = pl.concat(parts)
    too_long = [c for c in frame if c.dtype.is_integer() and (c.cast(pl.Float64).abs() >= 10**_SHEET_DIGITS).any()]
    frame = frame.with_columns(column.cast(pl.String) for column in too_long)
    options: dict[str, Any] = {"default_date_format": "yyyy-mm-dd"}
    options |= dict.fromkeys(("constant_memory", "nan_inf_to_errors", "remove_timezone"), True)
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, row in enumerate(itertools.chain([frame.columns], frame.iter_rows())):
            sheet.write_row(number, 0, row)
