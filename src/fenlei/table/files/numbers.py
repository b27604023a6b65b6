"""Numbers as people write them. A format is a convention and perhaps a unit, as in "decimal-comma €"."""

import math

import polars as pl

from fenlei.table.files.marks import is_missing_cell, is_missing_value

WHOLE, POINT, COMMA = "number", "decimal-point", "decimal-comma"  # whole numbers reveal no decimal mark
CONVENTIONS = (WHOLE, POINT, COMMA)
_CURRENCY = r"([A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|Rs\.?|kr\.?)"  # those that go before the number
_NO_MONEY = r"^(\p{Sc}\s*-|-\s*\p{Sc})$"  # zero, in a spreadsheet's accounting format
NUMBER_SHAPE = (
    rf"^[-+−(]?\s?({_CURRENCY}\s?)?[-+−(]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\)?(\s?[^\d\s][^\d]{{0,11}})?$|{_NO_MONEY}"
)
EITHER_MARK = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 16.100 may be 16.1 or 16100

_UNIT = rf"^[-+(]?\s?{_CURRENCY}|(?:\d\s?|^-\s*)([\p{{L}}\p{{Sc}}%°][^\d]{{0,11}})$"
_MAGNITUDES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "bn": 10**9, "万": 10**4, "亿": 10**8}
_MAGNITUDE = rf"\s?({'|'.join(_MAGNITUDES)})\s*$"
_UNMARKED_FLOAT = r"^[-+]?([0-9]+([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
_GROUP_MARKS = {WHOLE: "[ '’]", POINT: "[, '’]", COMMA: "[. '’]"}
_FRACTIONS = {WHOLE: "", POINT: r"(\.\d*)?([eE][-+]?\d+)?", COMMA: r"(,\d*)?([eE][-+]?\d+)?"}


def common_unit(cells: pl.Series) -> str:
    """The currency sign or the unit that most of the cells carry, if there is one."""
    parts = cells.str.normalize("NFKC").str.extract_groups(_UNIT).struct.unnest()
    units = parts["1"].fill_null(parts["2"]).drop_nulls()
    commonest = units.mode().min()
    return str(commonest) if len(units) and 2 * (units == commonest).sum() > len(cells) else ""


def parse_numbers(cells: pl.Series, convention: str, unit: str) -> tuple[pl.Series, pl.Series]:
    """The column's values, and the cells that are neither such numbers nor marks for a missing one."""
    values = _cast(cells, convention)
    if values.null_count() == cells.null_count():
        return values, cells.clear()
    is_unread = values.is_null() & cells.is_not_null()
    rest = cells.filter(is_unread)
    if len(spellings := rest.unique()) < 20 and all(map(is_missing_cell, spellings)):
        return values, cells.clear()
    if unit in _MAGNITUDES:
        factors = rest.str.extract(_MAGNITUDE).replace_strict(_MAGNITUDES, default=1, return_dtype=pl.Int64)
        parsed = _cast(_bare(rest.str.replace(_MAGNITUDE, ""), convention, ""), convention) * factors
    else:
        parsed = _cast(_bare(rest, convention, unit), convention)
    if convention == WHOLE and parsed.has_nulls():  # 1e+05, as R writes 100000, has no mark either
        floats = _cast(rest.str.strip_chars().str.extract(_UNMARKED_FLOAT, 0), POINT)
        if (parsed.is_null() & floats.is_not_null()).any():
            values, parsed = values.cast(pl.Float64), parsed.cast(pl.Float64).fill_null(floats)
    unparsed = rest.filter(parsed.is_null())
    return values.scatter(is_unread.arg_true(), parsed), unparsed.filter(~is_missing_value(unparsed))


def without_nan(floats: pl.Series) -> pl.Series:
    if not math.isnan(floats.sum()):
        return floats
    return pl.Series(floats.name, floats.to_numpy(), floats.dtype, nan_to_null=True)  # much quicker than `fill_nan`


def _cast(cells: pl.Series, convention: str) -> pl.Series:
    if convention == WHOLE:
        return cells.cast(pl.Int64, strict=False)
    if convention == POINT:
        return without_nan(cells.cast(pl.Float64, strict=False))
    values = _cast(cells.str.replace(",", ".", literal=True), POINT)
    return values.set(cells.str.contains(".", literal=True).fill_null(False), None)


def _bare(cells: pl.Series, convention: str, unit: str) -> pl.Series:
    """Without the unit and the marks between thousands; null where those are not in their proper places."""
    group = _GROUP_MARKS[convention]
    text = pl.first().str.strip_chars().str.normalize("NFKC").str.replace("−", "-", literal=True)
    if unit:
        text = text.str.replace(_NO_MONEY, "0").str.replace(rf"\s?{pl.escape_regex(unit)}\s?", "")
    text = text.str.replace(r"^\((.*)\)$", "-$1")  # as accountants write a negative amount
    text = text.str.replace(r"^(\d.*)-$", "-$1")  # and as SAP does
    proper = rf"^[-+]?([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d*){_FRACTIONS[convention]}$"
    cleaned = cells.to_frame().select(text)
    return cleaned.select(pl.when(pl.first().str.contains(proper)).then(pl.first().str.replace_all(group, "")))[:, 0]
