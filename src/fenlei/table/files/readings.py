"""The ways in which one column of strings can be read. Where there are two, columns.py chooses."""

import dataclasses
import functools
import re

import numpy as np
import polars as pl

from fenlei.table.files.dates import DATE_SHAPE, ISO, MONTHS, SERIAL, likely_patterns, parse_dates
from fenlei.table.files.marks import MISSING_STRINGS, is_missing_cell, is_missing_value
from fenlei.table.files.numbers import (
    COMMA,
    CONVENTIONS,
    EITHER_MARK,
    NUMBER_SHAPE,
    POINT,
    WHOLE,
    common_unit,
    parse_numbers,
)

STRING_FORMATS = ("string", "category", "text", "label", "verbatim")
NO_STRINGS = pl.Series(dtype=pl.String)
_SAMPLE_SIZE = 200
_FEW_LEVELS = 10
_FEW_STRAYS = 3
MOST_STRAY_SPELLINGS = 1000
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+([eE][-+]?[0-9]+)?)?")
_IP_ADDRESS = re.compile(r"\.".join([r"(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"] * 4))
_TELLING_SHAPES = (r"^[^\p{L}<>]+$", NUMBER_SHAPE, DATE_SHAPE)  # of a stray that another format may read
_SPREADSHEET_TRUTHS = {"true": True, "false": False, "wahr": True, "falsch": False, "vrai": True, "faux": False}
_SPREADSHEET_TRUTHS |= {"verdadero": True, "falso": False, "vero": True, "verdadeiro": True}
_TRUTHS = _SPREADSHEET_TRUTHS | {"1": True, "0": False, "yes": True, "no": False, "t": True, "f": False}


@dataclasses.dataclass
class Reading:
    format: str
    values: pl.Series
    strays: pl.Series = dataclasses.field(default_factory=lambda: NO_STRINGS)  # read as missing

    @property
    def convention(self) -> str:
        return convention_of(self.format)

    @property
    def mixes_marks(self) -> bool:
        """Whether the strays are all numbers too, with the other decimal mark."""
        other = {POINT: COMMA, COMMA: POINT}.get(self.convention)
        return (
            other is not None
            and 0 < len(self.strays) == parse_numbers(self.strays, other, unit_of(self.format))[0].count()
        )


def are_few(strays: int, spellings: int, values: int, variety: int) -> bool:
    """Strays such as "refused" or "<0.1": fewer than the values, with at most a spelling for each 100 of `variety`."""
    return strays < values and spellings <= min(max(_FEW_STRAYS, variety // 100), MOST_STRAY_SPELLINGS)


def is_date_format(spelling: str) -> bool:
    return spelling == SERIAL or ("%" in spelling and not is_number_format(spelling))


def is_number_format(spelling: str) -> bool:
    return spelling.partition(" ")[0] in CONVENTIONS


def convention_of(spelling: str | None) -> str:
    """A format without its unit."""
    return spelling.partition(" ")[0] if spelling and is_number_format(spelling) else spelling or ""


def unit_of(spelling: str) -> str:
    return spelling.partition(" ")[2] if is_number_format(spelling) else ""


def check_format(spelling: str) -> None:
    if not (spelling in (*STRING_FORMATS, "boolean") or is_number_format(spelling) or is_date_format(spelling)):
        choices = ", ".join([*CONVENTIONS, SERIAL, "boolean", *STRING_FORMATS])
        raise ValueError(f"{spelling!r} is not a format: use one of {choices}, or a date's pattern such as %d/%m/%Y")


class Column:
    """A column of strings. A sample only rules readings out: each one that is offered has seen every cell."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells  # not stripped, which would take as long as parsing them
        self._strays: list[pl.Series] = []  # of each reading that has been tried

    @functools.cached_property
    def _some(self) -> list[str]:
        """Cells that hold something, from all over the column. A list, as each step in Polars has a fixed cost."""
        some = [cell.strip() for cell in _spread(self.cells, _SAMPLE_SIZE).to_list() if not is_missing_cell(cell)]
        if len(self.cells) >= 2 * _SAMPLE_SIZE and len(some) < _SAMPLE_SIZE // 4:
            filled = self.cells.filter(~is_missing_value(self.cells))
            return [cell.strip() for cell in _spread(filled, _SAMPLE_SIZE).to_list()]
        return some

    @functools.cached_property
    def sample(self) -> pl.Series:
        return pl.Series(self.cells.name, self._some, pl.String)

    def readings(self, expected: str | None) -> list[Reading]:
        """Those of the expected format's kind that fit best, however badly; or, with none expected, any that fit."""
        if expected is None:
            return self._discover()
        if expected in CONVENTIONS and (plain := self._plain_numbers()):
            return [plain]
        if is_number_format(expected):
            unit = unit_of(expected)
            has_lost_sign = unit == "%" and len(self.sample) and not self.sample.str.contains("%").any()
            return self._numbers(unit if unit and not has_lost_sign else common_unit(self.sample))
        if is_date_format(expected):
            stored = self.read(expected)
            return [stored] if stored.strays.is_empty() else _best([stored, *self.dates(besides=expected)])
        return [self.read(expected)]

    def witnesses(self, expected: str | None) -> pl.Series:
        """A few of the cells, among which `readings` finds the formats that it finds among them all."""
        if expected and (is_number_format(expected) or is_date_format(expected)):
            self.readings(expected)
        strays = [some.unique().sort() for some in self._strays]
        telling = [some.filter(some.str.contains(shape)) for some in strays for shape in _TELLING_SHAPES]
        few = pl.concat([self.cells.clear(), *(_spread(some, _FEW_STRAYS) for some in telling)])
        return pl.concat([self.sample, few.unique(maintain_order=True)])

    def read(self, spelling: str) -> Reading:
        reading = self._read(spelling)
        if len(reading.strays):
            self._strays.append(reading.strays)
        return reading

    def _read(self, spelling: str) -> Reading:
        if is_number_format(spelling):
            return Reading(spelling, *parse_numbers(self.cells, convention_of(spelling), unit_of(spelling)))
        if is_date_format(spelling):
            return Reading(spelling, *parse_dates(self.cells, spelling))
        if spelling == "boolean":
            words = self.cells.str.strip_chars().str.to_lowercase()
            values = words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
            unread = self.cells.filter(values.is_null())
            return Reading(spelling, values, unread.filter(~is_missing_value(unread)))
        if spelling == "verbatim":
            return Reading(spelling, self.cells.str.strip_chars().replace("", None))
        strings = self._strings(may_be_codes=spelling == "label")
        if spelling == "label":
            return Reading(spelling, _as_labels(strings))
        return Reading(spelling, strings.cast(pl.Categorical) if spelling == "category" else strings)

    def _discover(self) -> list[Reading]:
        sample = self.sample
        if sample.is_empty():
            strings = self._strings(may_be_codes=False)
            return [Reading("string" if strings.count() else "", strings)]
        fitting: list[Reading] = []
        has_digits = bool(re.search(r"\d", "".join(self._some)))
        if plain := self._plain_numbers():
            fitting = [] if self._holds_codes(plain) else [plain]
        elif months := [MONTHS[shape] for shape in MONTHS if all(re.fullmatch(shape, cell) for cell in self._some)]:
            fitting = [reading for reading in map(self.read, months) if reading.strays.is_empty()]
        elif all(map(_IP_ADDRESS.fullmatch, self._some)):  # whose dots could pass for marks between thousands
            fitting = []
        elif has_digits and 2 * sample.str.contains(DATE_SHAPE).sum() > len(sample):
            fitting = [reading for reading in _best(self.dates()) if _outweighs_strays(reading)]
        elif has_digits and 2 * sample.str.contains(NUMBER_SHAPE).sum() > len(sample):
            numbers = self._numbers(common_unit(sample))
            if not self._holds_codes(numbers[0]):
                fitting = [reading for reading in numbers if _outweighs_strays(reading) or reading.mixes_marks]
        elif all(cell.lower() in _SPREADSHEET_TRUTHS for cell in self._some):
            fitting = [reading for reading in [self.read("boolean")] if reading.strays.is_empty()]
        return fitting or [Reading("string", self._strings(may_be_codes=True))]

    def _plain_numbers(self) -> Reading | None:
        """The short way to the usual case: numbers as a program writes them, that leave no doubt."""
        if not all(map(_PLAIN_NUMBER.fullmatch, self._some)):
            return None
        has_point = any("." in cell and not re.fullmatch(EITHER_MARK, cell) for cell in self._some)
        if not has_point and any("." in cell for cell in self._some):
            return None
        reading = self.read(POINT if has_point else WHOLE)
        return None if len(reading.strays) else reading

    def _numbers(self, unit: str) -> list[Reading]:
        def read(convention: str) -> Reading:
            return self.read(f"{convention} {unit}".strip())

        def sample_fits(convention: str) -> bool:
            return parse_numbers(self.sample, convention, unit)[1].is_empty()

        if sample_fits(WHOLE) and (whole := read(WHOLE)).strays.is_empty():
            return [whole]
        suited = [convention for convention in (POINT, COMMA) if sample_fits(convention)]
        if len(suited) == 1 and (only := read(suited[0])).strays.is_empty():
            return [only]
        best = _best([read(convention) for convention in CONVENTIONS])
        if best[0].convention == WHOLE or (len(best) == 2 and best[0].values.equals(best[1].values)):
            return [dataclasses.replace(best[0], format=f"{WHOLE} {unit}".strip())]
        return best

    def dates(self, besides: str = "") -> list[Reading]:
        return [self.read(pattern) for pattern in likely_patterns(self.sample) if pattern != besides]

    def _holds_codes(self, numbers: Reading) -> bool:
        """Digits that a number would lose: zeros in front, or more than an integer holds."""
        if numbers.values.dtype != pl.Int64:
            return all(map(str.isdecimal, self._some)) and max(map(len, self._some)) > 18
        return bool(self.cells.filter(self.cells < "1").str.contains(r"^ *0[0-9]").any())  # `<` is much the quicker

    def _strings(self, may_be_codes: bool) -> pl.Series:
        strings, distinct = self.cells, self.cells.unique().drop_nulls()
        if not (tidy := _tidy(distinct)).equals(distinct):
            strings, distinct = strings.replace_strict(distinct, tidy), tidy.unique()
        short = distinct if len(distinct) < _SAMPLE_SIZE else distinct.filter(distinct.is_in(MISSING_STRINGS))
        marks = set(short.to_list()) & MISSING_STRINGS
        if "NA" in marks and may_be_codes:  # North America or Namibia, among other codes of two capitals
            others = distinct.filter(~distinct.is_in(marks))
            if len(others) >= 2 and others.str.contains("^[A-Z]{2}$").all():
                marks.remove("NA")
        return strings.set(strings.is_in(marks).fill_null(False), None) if marks else strings


def _tidy(strings: pl.Series) -> pl.Series:
    tidy = (
        pl.first()
        .str.strip_chars("\0")
        .str.strip_chars()
        .str.normalize("NFC")
        .str.replace_all("\xa0", " ", literal=True)
    )
    return strings.to_frame().select(tidy).to_series()


def _spread(cells: pl.Series, count: int) -> pl.Series:
    """About so many, evenly. The step is odd, so as not to follow rows that alternate."""
    return cells[np.arange(0, len(cells), len(cells) // count | 1)] if len(cells) else cells


def _best(readings: list[Reading]) -> list[Reading]:
    fewest = min((len(reading.strays) for reading in readings), default=0)
    return [reading for reading in readings if len(reading.strays) == fewest]


def _outweighs_strays(reading: Reading) -> bool:
    """1, 2, 3, 4 and "5+" are categories; a measurement with a few words among it is not."""
    if reading.strays.is_empty():
        return True
    distinct = reading.values.n_unique()
    is_measurement = reading.values.dtype != pl.Int64 or distinct > _FEW_LEVELS
    return is_measurement and are_few(len(reading.strays), reading.strays.n_unique(), reading.values.count(), distinct)


def _as_labels(strings: pl.Series) -> pl.Series:
    """Numbers if they all are, unless that would lose a zero in front or join 1.1 and 1.10."""
    distinct = strings.unique().drop_nulls()
    if distinct.is_empty() or not distinct.str.contains(r"^[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$").all():
        return strings
    if not distinct.str.contains(".", literal=True).any():
        return strings.cast(pl.Int64)
    numbers = distinct.cast(pl.Float64)
    return strings.cast(pl.Float64) if numbers.n_unique() == len(distinct) or (numbers % 1 == 0).all() else strings


def declared_format(dtype: pl.DataType) -> str:
    """The format of a column that came with its type."""
    if dtype.is_numeric():
        return WHOLE if dtype.is_integer() else POINT
    if dtype in (pl.Date, pl.Datetime):
        return ISO
    return {pl.Boolean: "boolean", pl.String: "string", pl.Categorical: "category"}.get(dtype.base_type(), "")
