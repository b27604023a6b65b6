"""Where the table is among a file's rows: below titles and notes, with or without a header, above totals."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from fenlei.table.files.expectations import Expectations, plain_name
from fenlei.table.files.marks import MISSING_VALUES
from fenlei.table.files.notes import warn

type Row = Sequence[str]

HEAD_ROWS = 200  # the layout is decided from these
_MOST_ROWS_ABOVE = 60
_ROWS_ABOVE_TOTALS = 1000
_VALUE = re.compile(r"[-+−($€£¥]{0,2} ?[.,]?\d[\d\W]*([eE][-+]?\d+|T\d[\d\W]*Z?)?|true|false", re.IGNORECASE)
_TOTAL = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|итого|合计|总计|合計|總計|합계)\W*", re.IGNORECASE
)


@dataclasses.dataclass
class Layout:
    header: Row | None
    first_row: int  # the position of the first row of data


def filled(row: Row) -> int:
    return sum(map(bool, row))


def is_blank(row: Iterable[object]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in row)


class _Body:
    """What the rows well inside the table look like, so that names can be told from data."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.columns = [collections.Counter(column) for column in itertools.zip_longest(*rows, fillvalue="")]
        self.value_columns, self.level_columns = [], []
        self.width = 0
        for position, counts in enumerate(self.columns):
            cells = [cell for cell in counts if cell.lower() not in MISSING_VALUES]
            total = sum(counts[cell] for cell in cells)
            self.width += counts[""] < len(rows)
            if cells and sum(counts[cell] for cell in cells if _VALUE.fullmatch(cell)) > 0.6 * total:
                self.value_columns.append(position)
            elif cells and 2 * len(cells) <= total:
                self.level_columns.append(position)

    def evidence(self, row: Row) -> tuple[int, list[str], int, int]:
        """Over the columns of numbers and dates: words, and values. Over the categories: new cells, and known ones."""
        over_values = [row[at] for at in self.value_columns if at < len(row) and row[at].lower() not in MISSING_VALUES]
        values = [cell for cell in over_values if _VALUE.fullmatch(cell)]
        itself = any(row is other for other in self.rows)
        known = [self.columns[at][row[at]] > itself for at in self.level_columns if at < len(row) and row[at]]
        return len(over_values) - len(values), values, len(known) - sum(known), sum(known)

    def is_names(self, row: Row) -> bool:
        words, values, new, known = self.evidence(row)
        if not values:
            return words > 0 or new >= known
        if words > len(values) or list(row) == [str(position) for position in range(len(row))]:
            return True
        # Names may be numbers: years, wavelengths, or pandas' 0, 1, 2.
        numbers = [float(cell) for cell in values if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell)]
        is_ordered = len(numbers) == len(values) and all(a < b for a, b in itertools.pairwise(numbers))
        return not known and len(set(row)) == len(row) and (words > 0 or (new > 0 and is_ordered and len(values) > 2))

    def is_units(self, row: Row) -> bool:
        if all(re.fullmatch(r"[-–=]*", cell) for cell in row):  # "no unit", or a rule under the names
            return True
        words, values, _, known = self.evidence(row)
        has_digits = any(re.match(r".*\d\d", row[at]) for at in self.value_columns if at < len(row))
        return words > 0 and not values and not known and not has_digits


def find_layout(head: list[Row], expectations: Expectations) -> Layout:
    """`head` is the first rows, their cells stripped."""
    positions = [position for position, row in enumerate(head) if filled(row)]
    if not positions:
        raise ValueError("it is empty")
    body = _Body([head[at] for at in positions[min(max(len(positions) // 3, 1), len(positions) - 1) :]])
    wide = [at for at in positions[:_MOST_ROWS_ABOVE] if 2 * filled(head[at]) > body.width] or positions
    header = None if expectations.header is False else _find_header(head, wide, body, expectations)
    if header is None:
        # Only a line with one cell is taken for a title: a row of data may have many missing.
        return Layout(None, next(at for at in positions if filled(head[at]) > 1 or at == wide[0]))
    below = [at for at in positions if at > header]
    if len(below) > 1 and expectations.header is None and body.is_units(head[below[0]]):
        warn(f"the row below the header ({', '.join(filter(None, head[below[0]]))[:60]}) holds no data and is left out")
        return Layout(head[header], below[0] + 1)
    return Layout(head[header], header + 1)


def _find_header(head: list[Row], wide: list[int], body: _Body, expectations: Expectations) -> int | None:
    def known_names(at: int) -> int:
        names = {plain_name(cell) for cell in head[at] if not _VALUE.fullmatch(cell)}
        return len(names & expectations.known_names.keys())

    def variety(at: int) -> int:
        return len(set(head[at]) - {""})

    # Titles, notes and the names of groups of columns all have fewer different cells than the header below them.
    rising = [wide[0]]
    for at in wide[1:]:
        if variety(at) > variety(rising[-1]):
            rising.append(at)
    best = max(rising, key=known_names)
    if known_names(best) and (body.is_names(head[best]) or 2 * known_names(best) > filled(head[best])):
        return best
    header = None
    for at in rising:
        is_names = body.is_names(head[at])
        if header is None and not is_names and filled(head[at]) >= body.width:
            break
        if is_names and (header is None or body.value_columns or not all(map(filled, head[header:at]))):
            header = at
    return wide[0] if header is None and expectations.header else header


def without_repeated_headers(frames: Iterable[pl.DataFrame], header: Row) -> Iterator[pl.DataFrame]:
    """Files that were joined end to end have these."""
    named, count = [(at, cell) for at, cell in enumerate(header) if cell], 0
    for frame in frames:
        # The second name, since the first may follow a byte-order mark.
        could_be = len(named) > 1 and pl.Float64 not in frame.dtypes
        if could_be and frame.to_series(named[1][0]).alias("cells").str.contains(named[1][1], literal=True).any():
            is_header = pl.all_horizontal(pl.nth(at).str.strip_chars(' \ufeff"') == cell for at, cell in named)
            height, frame = frame.height, frame.remove(is_header)
            count += height - frame.height
        if frame.height:
            yield frame
    if count:
        warn(f"{count:,} row(s) repeat the header and are left out")


def without_totals(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """A table's parts, less a last row that starts with a word such as "Total", unless the rows above have it too."""
    held = None
    for frame in frames:
        if held is not None and frame.height >= _ROWS_ABOVE_TOTALS:
            yield held
        elif held is not None:
            frame = pl.concat([held, frame])
            if frame.height > 2 * _ROWS_ABOVE_TOTALS:
                yield frame.head(-_ROWS_ABOVE_TOTALS)
                frame = frame.tail(_ROWS_ABOVE_TOTALS)
        held = frame
    if held is None:
        return
    last = ["" if cell is None else str(cell).strip() for cell in held.row(-1)] if held.height > 1 else []
    if _TOTAL.fullmatch(first := next(filter(None, last), "")):
        column = held.to_series(last.index(first)).tail(_ROWS_ABOVE_TOTALS)
        if (column == column[-1]).sum() == 1:
            warn(f"the last row ({first!r}) holds totals and is left out")
            held = held.head(-1)
            while held.height and is_blank(held.row(-1)):
                held = held.head(-1)
    yield held


def without_empty_columns(frame: pl.DataFrame, unnamed: Sequence[str]) -> pl.DataFrame:
    """Less those that have neither a name nor a value."""
    empty = [name for name in unnamed if not frame[name].cast(pl.String).str.strip_chars().str.len_bytes().sum()]
    return frame.drop(empty) if empty else frame


def name_columns(layout: Layout, width: int, expectations: Expectations) -> tuple[list[str], list[str]]:
    """The names of all the columns, and of those that the file left unnamed."""
    if layout.header is None:
        names = expectations.name_by_position(width)
        return names, [] if expectations.stored else names[-1:]
    header = [*layout.header, *[""] * (width - len(layout.header))]
    names = expectations.name_columns(header)
    return names, [
        name for name, cell in zip(names, header, strict=True) if not cell and name not in expectations.stored
    ]
