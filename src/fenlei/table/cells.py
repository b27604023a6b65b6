"""What one cell means: as a number, a date or a category's name."""

import datetime
import decimal
import enum
import math
import numbers
import sys
import unicodedata

import numpy as np


class Kind(enum.IntEnum):
    """What a column holds. The numbers are part of the model file's format."""

    NUMBER = 0
    BOOLEAN = 1
    DATE = 2  # as seconds since 1970, in UTC
    CATEGORY = 3
    TEXT = 4
    EMPTY = 5  # wholly missing in training, so it may hold anything later
    IGNORED = 6  # not a feature, and not needed at prediction


MISSING_MARKS = frozenset({"", "?", "na", "n/a", "nan", "null", "none"})
NUMBER_TYPES = (numbers.Real, decimal.Decimal, datetime.timedelta, datetime.time)
DATE_TYPES = (datetime.date, np.datetime64)
_TRUTHS = {"true": 1.0, "false": 0.0}


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return False
    pandas = sys.modules.get("pandas")
    return cell is None or (pandas is not None and cell is pandas.NA) or bool(cell != cell)


def _seconds(moment: datetime.date) -> float:
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime(moment.year, moment.month, moment.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def as_seconds(values: np.ndarray) -> np.ndarray:
    """NumPy dates or durations as float64 seconds."""
    return (values - np.datetime64(0, "s") if values.dtype.kind == "M" else values) / np.timedelta64(1, "s")


def to_number(cell: object, kind: int) -> float:
    """Raises ValueError if the cell is not of the column's kind."""
    if type(cell) in (float, int) and kind != Kind.DATE:
        return float(cell)  # type: ignore[arg-type]
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str):
        text = cell.strip()
        if text.lower() in MISSING_MARKS:
            return math.nan
        if kind == Kind.DATE:
            return _seconds(datetime.datetime.fromisoformat(text))
        return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else float(text)
    if isinstance(cell, DATE_TYPES) != (kind == Kind.DATE):
        raise ValueError
    match cell:
        case np.datetime64() | np.timedelta64():
            return float(as_seconds(np.asarray(cell)))
        case datetime.date():
            return _seconds(cell)
        case datetime.timedelta():
            return cell.total_seconds()
        case datetime.time():
            return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
        case numbers.Real() | decimal.Decimal() | np.bool_():
            return float(cell)
    raise ValueError


def to_name(cell: object) -> str:
    """A cell as a category's name or as text; empty if it is missing. 7 and 7.0 have one name."""
    if isinstance(cell, str):
        return "" if cell.isspace() else str(cell)
    if is_missing(cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def loose_name(name: str) -> str:
    """The same for names that differ only in case, spacing or Unicode form, or in how they spell one number."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    try:
        return str(decimal.Decimal(name).normalize(decimal.Context(prec=len(name) + 1)))
    except decimal.DecimalException:
        return name
