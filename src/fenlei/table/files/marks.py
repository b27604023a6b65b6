"""The ways in which files say that a value is missing."""

import polars as pl

from fenlei.table.cells import MISSING_MARKS

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!")

# Among categories, "None", "unknown" and "-" are answers like any other.
MISSING_STRINGS = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "\\N", *_SPREADSHEET_ERRORS})

# Among numbers and dates, in any case.
MISSING_VALUES = frozenset(
    {*MISSING_MARKS, *map(str.lower, MISSING_STRINGS), "-", "--", "–", "—", ".", "n.a.", "<na>", "nat", "nil"}
    | {"missing", "unknown"}
)


def is_missing_value(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING_VALUES).fill_null(True)


def is_missing_cell(cell: str | None) -> bool:
    return cell is None or cell.strip().lower() in MISSING_VALUES
