"""Dates as people write them. A format is the pattern of the date; any usual time of day may follow it."""

import re
from collections.abc import Sequence

import polars as pl

from fenlei.table.files.marks import is_missing_value

_CLOCK_START = r"-?\d{1,6}:\d\d"
DATE_SHAPE = (
    r"^(\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}"
    rf"|{_CLOCK_START}"
    r"|\d\d[A-Z]{3}\d{4}"
    r"|(\p{L}{3,9}, )?(\d{1,2}[- ]\p{L}{3,9}[- ]\d{2}|\p{L}{3,9} \d{1,2},? \d{4}))"
)
ISO = "%Y-%m-%d"
CLOCK = "%H:%M"  # a time of day with no date, or a duration
SERIAL = "serial-date"  # days since 30 December 1899, as a spreadsheet shows a date that has lost its format
PATTERNS = (
    *(ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%Y.%m.%d."),
    *("%A, %B %d, %Y", "%A, %d %B %Y"),
)
MONTHS = {  # by their shapes
    r"(19|20)[0-9]{2}-[01][0-9]": "%Y-%m",
    r"[01][0-9]/(19|20)[0-9]{2}": "%m/%Y",
    r"[A-Za-z]{3,9} (19|20)[0-9]{2}": "%B %Y",
    r"[A-Za-z]{3,9}-(19|20)[0-9]{2}": "%B-%Y",
}
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ANY_CLOCK = re.compile(r"%[HI]:%M(:%S(%\.f)?)?( %p)?")
_ZONED = ("%H:%M:%S%.f%#z", "%H:%M:%S%.f %#z", "%H:%M%#z", "%H:%M:%S%.f UTC", "%H:%M:%S GMT")
_TIMES = ("", *(gap + clock for clock in _CLOCKS + _ZONED for gap in " T"), *(f", {clock}" for clock in _CLOCKS))
_SERIAL_SHAPE = r"^[1-6][0-9]{4}([.,][0-9]+)?$"  # from 1927 to 2091
_DURATION = r"^\s*([-+]?)([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?\s*$"
_STRIPPED = pl.first().str.strip_chars()
_FEW_CELLS = 1000
_LAST_SHORT_YEAR = 2049  # as on Windows: 50 is 1950
_CLOCK_PART = r"(T|,? )\d{1,2}:\d\d.*$"


def likely_patterns(sample: pl.Series) -> list[str]:
    """The patterns that fit some of the cells, which is quick to find out."""
    days = pl.first().str.replace(_CLOCK_PART, "")
    patterns = _spelled_with(PATTERNS, sample)
    fits = sample.to_frame().select(_parse(days, pattern).is_not_null().any().alias(pattern) for pattern in patterns)
    shapes = {CLOCK: f"^{_CLOCK_START}", SERIAL: _SERIAL_SHAPE}
    shaped = [pattern for pattern, shape in shapes.items() if sample.str.contains(shape).any()]
    return [pattern for pattern in patterns if fits[pattern].item()] + shaped


def _spelled_with(patterns: Sequence[str], cells: pl.Series) -> list[str]:
    """Those whose literal characters the cells have, since Polars takes a millisecond to try a pattern."""
    characters = {" ", *"".join(cells.to_list())}
    return [pattern for pattern in patterns if characters.issuperset(re.sub(rf"%[-.#:]?\w|{SERIAL}", "", pattern))]


def _parse(cells: pl.Expr, pattern: str) -> pl.Expr:
    if pattern in _CLOCKS:
        return cells.str.to_time(pattern, strict=False)
    if pattern == SERIAL:
        days = cells.str.extract(_SERIAL_SHAPE, 0).str.replace(",", ".", literal=True).cast(pl.Float64)
        return pl.datetime(1899, 12, 30) + pl.duration(seconds=(days * 86_400).round().cast(pl.Int64))
    moments = cells.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None)
    if "%y" in pattern:
        moments = pl.when(moments.dt.year() > _LAST_SHORT_YEAR).then(moments.dt.offset_by("-100y")).otherwise(moments)
        return pl.when(~cells.str.contains(r"^\d+\.\d+\.\d$")).then(moments)  # 1.2.3 is a version
    return pl.when(moments.dt.year() >= 1000).then(moments)  # %Y also takes "24", as the year 24


def _durations(cells: pl.Series) -> pl.Series:
    sign, *parts = cells.str.extract_groups(_DURATION).struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64).fill_null(0) for part in parts)
    total = (hours * 3600 + minutes * 60 + seconds) * (sign + "1").cast(pl.Float64)
    return (total * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def parse_dates(cells: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
    """The column's values, in UTC if they name a zone, and the cells that are neither such dates nor missing."""
    pattern = CLOCK if _ANY_CLOCK.fullmatch(pattern) else pattern
    rest = cells.unique().drop_nulls()
    rest = rest.filter(~is_missing_value(rest))
    times = _TIMES[:1] if ":" in pattern or pattern == SERIAL else _TIMES
    spellings = _CLOCKS if pattern == CLOCK else [pattern + time for time in times]
    first_few = rest.head(20)
    read, values = [rest.clear()], [pl.Series(dtype=pl.Time if pattern == CLOCK else pl.Datetime("us"))]
    likely = dict.fromkeys([spellings[0], *_spelled_with(spellings, first_few)])
    try:
        fits = first_few.to_frame().select(_parse(_STRIPPED, spelling).count().alias(spelling) for spelling in likely)
    except pl.exceptions.PolarsError:
        raise ValueError(f"{pattern!r} is not a pattern of a date") from None
    counts = fits.row(0, named=True)
    for spelling in sorted(spellings, key=lambda spelling: -counts.get(spelling, 0)):
        if len(rest) < _FEW_CELLS and not (len(rest) and _spelled_with([spelling], rest)):
            continue
        parsed = rest.to_frame().select(_parse(_STRIPPED, spelling))[:, 0]
        read.append(rest.filter(parsed.is_not_null()))
        values.append(parsed.drop_nulls())
        rest = rest.filter(parsed.is_null())
    moments = pl.concat(values)
    if pattern == CLOCK and (is_long := rest.str.contains(_DURATION)).any():
        spans = rest.filter(is_long)
        if pl.concat([*read, spans]).str.count_matches(":").n_unique() == 1:  # beside 1:02:03, 45:30 may be minutes
            moments = pl.concat([moments.cast(pl.Duration("us")), _durations(spans)])
            read, rest = [*read, spans], rest.filter(~is_long)
    if pattern != CLOCK and (moments == moments.dt.truncate("1d")).all():
        moments = moments.cast(pl.Date)
    column = cells.replace_strict(pl.concat(read), moments, default=None, return_dtype=moments.dtype)
    return column, cells.filter(cells.is_in(rest.implode())) if len(rest) else rest
