"""Spreadsheets."""

import zipfile
import zlib

import fastexcel
import polars as pl

from fenlei.table.files.cells import Cells
from fenlei.table.files.expectations import Expectations, plain_name
from fenlei.table.files.layout import HEAD_ROWS, Row, find_layout, name_columns, without_empty_columns, without_totals
from fenlei.table.files.notes import warn
from fenlei.table.files.numbers import EITHER_MARK
from fenlei.table.files.workbook import mended

_HEADER_ROWS = 20


def read_sheet(data: bytes, sheet: str | int | None, expectations: Expectations) -> Cells:
    try:
        book = fastexcel.read_excel(mended(data) if data.startswith(b"PK") else data)
        sheet = _choose_sheet(book, sheet, expectations)
        grid = _grid(book, sheet)
        point_columns = _point_columns(book, sheet, grid)
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        IndexError,
        OverflowError,
    ) as error:
        raise ValueError(f"it is not a spreadsheet, or is damaged ({str(error).partition('\n')[0]})") from None
    head: list[Row] = [[(cell or "").strip() for cell in row] for row in grid.head(HEAD_ROWS).iter_rows()]
    layout = find_layout(head, expectations)
    names, unnamed = name_columns(layout, grid.width, expectations)
    frame = grid.slice(layout.first_row).rename(dict(zip(grid.columns, names, strict=True)))
    filled = frame.select(pl.any_horizontal(pl.all().str.strip_chars() != "").arg_true()).to_series()
    (frame,) = without_totals([frame[filled]])
    if frame.height and (gaps := filled[frame.height - 1] + 1 - frame.height):
        warn(f"{gaps:,} empty row(s) inside the table are left out, so later rows move up")
    return Cells(without_empty_columns(frame, unnamed), point_columns=frozenset(names[at] for at in point_columns))


def _choose_sheet(book: fastexcel.ExcelReader, sheet: str | int | None, expectations: Expectations) -> str:
    """Unless one is asked for: the sheet with the most of the expected columns, and then with the most cells."""
    names = book.sheet_names
    if sheet in names:
        return str(sheet)
    if sheet is not None:
        if not (str(sheet).isdecimal() and 1 <= int(sheet) <= len(names)):
            raise ValueError(f"there is no sheet {sheet!r}; the sheets are {', '.join(map(repr, names))}")
        return names[int(sheet) - 1]
    merits = {}
    for name in names if len(names) > 1 else ():
        found = book.load_sheet(name, header_row=None, n_rows=_HEADER_ROWS, dtypes="string")
        if found.width and found.visible == "visible":
            cells = {plain_name(cell) for row in found.to_polars().iter_rows() for cell in row if cell}
            merits[name] = len(cells & expectations.known_names.keys()), found.total_height * found.width
    best = max(merits, key=merits.__getitem__, default=names[0])
    if len(merits) > 1:
        warn(f"read the sheet {best!r}; --sheet chooses another of {', '.join(map(repr, merits))}")
    return best


def _grid(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Every cell as a string."""
    strings = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    return pl.DataFrame([_exact(*pair) for pair in zip(strings, numbers, strict=True)])


def _point_columns(book: fastexcel.ExcelReader, sheet: str, grid: pl.DataFrame) -> list[int]:
    """The columns whose cells like 1.234 are numbers, not text, where no other cell shows the decimal mark."""
    in_doubt = {
        at: doubts
        for at, column in enumerate(grid)
        if (doubts := column.str.contains(EITHER_MARK)).any() and doubts.sum() == column.str.contains(r"\d\.\d").sum()
    }
    if not in_doubt:
        return []
    numbers = book.load_sheet(sheet, header_row=None, dtypes="boolean").to_polars()  # which is null for text
    return [at for at, doubts in in_doubt.items() if numbers.to_series(at).filter(doubts).count()]


def _exact(strings: pl.Series, numbers: pl.Series) -> pl.Series:
    """The reader's strings have nine decimals at most, and put a time of day on the last day of 1899."""
    is_rounded = (strings.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return strings.zip_with(~is_rounded, numbers.cast(pl.String)).str.strip_prefix("1899-12-31 ")
