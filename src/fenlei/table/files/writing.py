"""Writing a frame so that a spreadsheet shows its text as text, and runs none of it."""

import gzip
import io
from pathlib import Path

import polars as pl
lazy import xlsxwriter

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$"
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_576, 16_384, 32_767
_SHEET_DIGITS = 15


def table_bytes(frame: pl.DataFrame, name: str) -> bytes:
    """The file's content, in the format that its name asks for: Parquet, xlsx, TSV, or otherwise CSV."""
    path, file = Path(name.lower()), io.BytesIO()
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    match path.suffix:
        case ".gz":
            return gzip.compress(table_bytes(frame, path.stem), 6)
        case ".parquet" | ".pq":
            frame.write_parquet(file)
        case ".xlsx":
            _write_sheet(frame, file)
        case suffix:
            frame = frame.with_columns(_defused(pl.col(pl.String)))
            frame.columns = pl.DataFrame({"name": frame.columns}).select(_defused(pl.col("name"))).to_series().to_list()
            frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",")
    return file.getvalue()


def _defused(text: pl.Expr) -> pl.Expr:
    """An apostrophe in front of what a spreadsheet would take for a formula. A lone sign is harmless, as is -1."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(rf"{_NUMBER}|^[-+]$")
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text).name.keep()


def _write_sheet(frame: pl.DataFrame, file: io.BytesIO) -> None:
    longest = max((column.str.len_chars().max() or 0 for column in frame if column.dtype == pl.String), default=0)
    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or longest > _SHEET_CELL:  # type: ignore[operator]
        raise ValueError("the result does not fit in a spreadsheet; write it as .csv or .parquet")
    too_long = [c for c in frame if c.dtype.is_integer() and (c.cast(pl.Float64).abs() >= 10**_SHEET_DIGITS).any()]
    frame = frame.with_columns(column.cast(pl.String) for column in too_long)
    options = {
        "in_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd",
        "remove_timezone": True,
    }
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, row)
