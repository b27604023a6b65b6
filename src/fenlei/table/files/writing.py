"""Writing a table, a frame at a time, so that a spreadsheet shows its text as text and runs none of it."""

import datetime
import gzip
import io
import itertools
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl
lazy import xlsxwriter

_FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"  # '=a gains an apostrophe too, to stay distinct from =a
_NUMBER = r"^[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$"
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_576, 16_384, 32_767
_SHEET_DIGITS = 15
_SHEET_FIRST_YEAR = 1900
_SHEET_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.time: "hh:mm:ss"}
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
            _write_sheet(map(_printable, frames), file)
        case ".jsonl" | ".ndjson":
            file.writelines(_printable(frame).write_ndjson().encode() for frame in frames)
        case suffix if suffix in _OTHER_FORMATS:
            raise ValueError(f"cannot write {suffix}; end the name with .csv, .tsv, .xlsx, .parquet or .jsonl")
        case suffix:
            _write_delimited(map(_printable, frames), file, "\t" if suffix == ".tsv" else ",")


def _printable(frame: pl.DataFrame) -> pl.DataFrame:
    """Only Parquet holds bytes, such as a UUID's, durations and Arrow's extension types."""
    if extended := [at for at, dtype in enumerate(frame.dtypes) if isinstance(dtype, pl.BaseExtension)]:
        frame = frame.with_columns(pl.nth(extended).ext.storage())
    return frame.with_columns(pl.col(pl.Binary).bin.encode("hex"), pl.selectors.duration().dt.to_string("iso"))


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
        is_too_long = any(map(pl.Series.any, frame.select(pl.col(pl.String).str.len_chars() > _SHEET_CELL)))
        height += frame.height
        if height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or is_too_long:
            raise ValueError("the result does not fit in a spreadsheet; write it as .csv or .parquet")
        parts.append(frame)
    frame = pl.concat(parts)
    unfit = [at for at, column in enumerate(frame) if _needs_text_cells(column.alias("cells"))]
    frame = frame.with_columns(pl.nth(unfit).cast(pl.String))
    draft = io.BytesIO()  # a zip is written with seeks, which gzip does not allow
    options = dict.fromkeys(("constant_memory", "nan_inf_to_errors", "remove_timezone"), True)
    with xlsxwriter.Workbook(draft, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for kind, pattern in _SHEET_FORMATS.items():
            style = book.add_format({"num_format": pattern})
            sheet.add_write_handler(kind, lambda sheet, *cell, style=style: sheet.write_datetime(*cell[:3], style))
        for number, row in enumerate(itertools.chain([frame.columns], frame.iter_rows())):
            sheet.write_row(number, 0, row)
    file.write(draft.getbuffer())


def _needs_text_cells(column: pl.Series) -> bool:
    """Whether a spreadsheet would round its numbers, or could not show its dates."""
    if column.dtype in (pl.Date, pl.Datetime):
        return (column.dt.year() < _SHEET_FIRST_YEAR).any()
    if column.dtype.is_integer() or column.dtype.is_decimal():
        return (column.cast(pl.Float64).abs() >= 10**_SHEET_DIGITS).any()
    return False
