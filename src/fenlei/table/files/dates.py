"""Dates as people write them. A format is the pattern of the date; any usual time of day may follow it."""

import polars as pl

from fenlei.table.files.marks import is_missing_value

DATE_SHAPE = (
    r"^(\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}|\d{1,2}[- ]\p{L}{3,9}[- ]\d{2}|\p{L}{3,9} \d{1,2},? \d{4}|\d{1,2}:\d\d)"
)
ISO = "%Y-%m-%d"
CLOCK = "%H:%M"  # a time of day with no date
PATTERNS = (
    *(ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", CLOCK),
)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONED = ("%H:%M:%S%.f%#z", "%H:%M:%S%.f %#z", "%H:%M%#z", "%H:%M:%S%.f UTC")
_TIMES = ("", *(gap + clock for clock in _CLOCKS + _ZONED for gap in " T"), *(f", {clock}" for clock in _CLOCKS))
_CLOCK_PART = r"(T|,? )\d{1,2}:\d\d.*$"


def likely_patterns(sample: pl.Series) -> list[str]:
    """The patterns that fit some of the cells, which is quick to find out."""
    days = pl.first().str.replace(_CLOCK_PART, "")
    fits = sample.to_frame().select(_parse(days, pattern).is_not_null().any().alias(pattern) for pattern in PATTERNS)
    return [pattern for pattern in PATTERNS if fits[pattern].item() or (pattern == CLOCK and _is_clock(sample))]


def _is_clock(sample: pl.Series) -> bool:
    return bool(sample.str.contains(r"^\d{1,2}:\d\d").any())


def _parse(cells: pl.Expr, pattern: str) -> pl.Expr:
    if pattern in _CLOCKS:
        return cells.str.to_time(pattern, strict=False)
    moments = cells.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None)
    return pl.when(moments.dt.year() >= 1000).then(moments)  # %Y also takes "24", as the year 24


def parse_dates(cells: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
    """The column's values, in UTC if they name a zone, and the cells that are neither such dates nor missing."""
    rest = cells.unique().drop_nulls()
    rest = rest.filter(~is_missing_value(rest))
    spellings = _CLOCKS if pattern == CLOCK else [pattern + time for time in _TIMES[: 1 if ":" in pattern else None]]
    first_few = rest.head(20).to_frame()
    read, values = [rest.clear()], [pl.Series(dtype=pl.Time if pattern == CLOCK else pl.Datetime("us"))]
    try:
        fits = first_few.select(
            _parse(pl.first().str.strip_chars(), spelling).count().alias(spelling) for spelling in spellings
        )
    except pl.exceptions.PolarsError:
        raise ValueError(f"{pattern!r} is not a pattern of a date") from None
    for spelling in sorted(spellings, key=lambda spelling: -fits[spelling].item()):
        if rest.is_empty():
            break
        parsed = rest.to_frame().select(_parse(pl.first().str.strip_chars(), spelling))[:, 0]
        read.append(rest.filter(parsed.is_not_null()))
        values.append(parsed.drop_nulls())
        rest = rest.filter(parsed.is_null())
    moments = pl.concat(values)
    if pattern != CLOCK and (moments == moments.dt.truncate("1d")).all():
        moments = moments.cast(pl.Date)
    column = cells.replace_strict(pl.concat(read), moments, default=None, return_dtype=moments.dtype)
    return column, cells.filter(cells.is_in(rest.implode())) if len(rest) else rest
