"""Reading a user's table through a schema, into the typed view."""

import collections
import difflib
import math
from typing import Any

import numpy as np
import scipy.sparse

from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.compute.transpose import transposed
from fenlei.table.categories import UNSEEN
from fenlei.table.cells import Kind, to_name, to_number
from fenlei.table.schema import Schema
from fenlei.table.series import as_numbers
from fenlei.table.sources import Source, SparseSource, open_source
from fenlei.table.spelled import read_spelled
from fenlei.table.typed import Table, first_infinity, read_only

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_FEW_ROWS = 4  # up to here, reading cell by cell beats the overhead of a frame's columns
_TILE_ROWS, _BLOCK_ROWS = 64, 8192
_CELLS_WORTH_A_THREAD = 1 << 20

type _Coded = tuple[np.ndarray, np.ndarray]  # each row's code, or −1 if it is missing; and the number that each means


def encode(schema: Schema, data: Any, model_name: str = "the model", threads: int = 1) -> Table:
    """Columns are matched by name where both sides have names, and otherwise by position."""
    cells = data.data if type(data) is Source else data
    if (
        type(cells) is np.ndarray
        and cells.dtype in _FLOATS
        and cells.shape[1:] == schema.plain_row_shape
        and len(cells)
    ):
        table = Table(schema, cells if cells.flags.c_contiguous else transposed(cells.T, threads), None)
    else:
        source = open_source(data)
        reader = _Reader(schema, source, _locate(schema, source, model_name))
        table = Table(schema, reader.dense(threads), reader.sparse(), reader.unseen)
    if (at := _find_infinity(table.dense, threads)) >= 0:
        raise _infinity_error(schema, schema.dense_columns[at % table.dense_count])
    if table.sparse is not None and (at := first_infinity(read_only(table.sparse.data[None]))) >= 0:
        raise _infinity_error(schema, schema.sparse_columns[table.sparse.indices[at]])
    return table


def _infinity_error(schema: Schema, column: int) -> ValueError:
    return ValueError(f"column {schema.name(column)!r} contains infinity")


def _find_infinity(cells: np.ndarray, threads: int) -> int:
    """Its position in a row, plus some whole rows; or −1."""
    if cells.size <= _CELLS_WORTH_A_THREAD:
        return first_infinity(cells)
    rows = _CELLS_WORTH_A_THREAD // cells.shape[1] + 1
    found = parallel_blocks(lambda start, stop: first_infinity(cells[start:stop]), len(cells), rows, threads)
    return next((at for at in found if at >= 0), -1)


@kernel
def _interleave(
    numbers: np.ndarray,
    codes: np.ndarray,
    features: np.ndarray,
    meanings: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write `numbers` and then `codes`, both [columns, rows], to `features` of `out`, a tile of rows at a time."""
    for top in range(0, len(out), _TILE_ROWS):
        rows = out[top : top + _TILE_ROWS]
        for at in range(len(numbers)):
            feature, cells = np.uint64(features[at]), numbers[at, top:]
            for row in range(len(rows)):
                rows[row, feature] = cells[row]
        for at in range(len(codes)):
            feature, own, start = np.uint64(features[len(numbers) + at]), codes[at, top:], starts[at]
            for row in range(len(rows)):
                rows[row, feature] = meanings[np.uint64(start + own[row])]


def _fill(dense: np.ndarray, numbers: dict[int, np.ndarray], coded: dict[int, _Coded], threads: int) -> None:
    """Write whole columns, by feature."""
    features = np.array([*numbers, *coded], np.int64)
    # Each column's meanings follow a NaN, which is what code −1 means.
    meanings = np.concatenate([[], *(part for _, own in coded.values() for part in ([math.nan], own))])
    starts = np.cumsum([1, *(len(own) + 1 for _, own in coded.values())])

    def block(start: int, stop: int) -> None:
        some_numbers = np.array([cells[start:stop] for cells in numbers.values()], np.float64).reshape(-1, stop - start)
        some_codes = np.array([codes[start:stop] for codes, _ in coded.values()], np.int32).reshape(-1, stop - start)
        _interleave(some_numbers, some_codes, features, meanings, starts, dense[start:stop])

    parallel_blocks(block, len(dense), _BLOCK_ROWS, threads if dense.size > _CELLS_WORTH_A_THREAD else 1)


def _locate(schema: Schema, source: Source, model_name: str) -> np.ndarray | None:
    """Where each of the schema's columns is in the source; None if each is in its own place."""
    if schema.names is None or source.names is None:
        if source.width != schema.width:
            raise ValueError(
                f"X has {source.width} features, but {model_name} is expecting {schema.width} features as input"
            )
        return None
    if schema.names == source.names:
        return None
    places = {name: place for place, name in enumerate(source.names)}
    located = np.array([places.get(name, -1) for name in schema.names])
    if absent := [schema.name(column) for column in np.flatnonzero((located < 0) & (schema.kinds != Kind.IGNORED))]:
        listed = ", ".join(map(repr, absent[:10])) + (f" and {len(absent) - 10} more" if len(absent) > 10 else "")
        near = difflib.get_close_matches(absent[0], set(source.names) - set(schema.names), 1)
        raise ValueError(
            f"the table lacks the column{'s' * (len(absent) > 1)} {listed}, which {model_name} was trained on"
            + (f" (it has {near[0]!r})" if near else "")
        )
    return located


class _Reader:
    def __init__(self, schema: Schema, source: Source, places: np.ndarray | None) -> None:
        self.schema, self.source, self._places = schema, source, places
        self.unseen: dict[str, int] = collections.Counter()

    def places(self, columns: np.ndarray) -> np.ndarray:
        return columns if self._places is None else self._places[columns]

    def dense(self, threads: int) -> np.ndarray:
        schema, source = self.schema, self.source
        if not len(columns := schema.dense_columns):
            return np.empty((source.row_count, 0))
        places, kinds = self.places(columns), schema.kinds[columns]
        if source.row_count <= _FEW_ROWS and not isinstance(source, SparseSource):
            return self._cell_by_cell(columns.tolist(), places.tolist(), kinds.tolist())
        declared = source.declared_kinds[places]
        plain = (kinds <= Kind.BOOLEAN) & ((declared == Kind.NUMBER) | (declared == Kind.BOOLEAN))
        block: Any = source.numbers(places[plain]) if plain.any() else None
        if scipy.sparse.issparse(block):
            block = block.toarray()
        if block is not None and plain.all():
            return block if block.flags.c_contiguous else transposed(block.T, threads)
        dense = np.empty((source.row_count, len(columns)))
        if block is not None:
            dense[:, plain] = block
        features = range(len(columns)) if block is None else np.flatnonzero(~plain).tolist()
        _fill(dense, *self._columns({at: (int(columns[at]), int(places[at])) for at in features}), threads)
        return dense

    def _cell_by_cell(self, columns: list[int], places: list[int], kinds: list[int]) -> np.ndarray:
        rows = []
        for row in self.source.rows(_FEW_ROWS):
            values = [
                cell if type(cell := row[place]) is float and not kind else self._cell(cell, column, kind)
                for place, column, kind in zip(places, columns, kinds, strict=True)
            ]
            for feature in np.flatnonzero(self.schema.level_counts).tolist() if UNSEEN in values else ():
                if values[feature] == UNSEEN:
                    values[feature] = math.nan
                    self.unseen[self.schema.name(columns[feature])] += 1
            rows.append(values)
        return np.array(rows)

    def _cell(self, cell: object, column: int, kind: int) -> float:
        if kind == Kind.CATEGORY:
            return self.schema.categories[column].code(cell)
        if kind == Kind.EMPTY:  # no model has learned what a value here means
            return math.nan
        if column in self.schema.spellings and (read := read_spelled([cell], self.schema.spellings[column], kind)):
            return read[cell]
        try:
            return to_number(cell, kind)
        except ValueError, OverflowError:
            wanted = Kind(kind).name.lower()
            raise ValueError(f"column {self.schema.name(column)!r} holds {cell!r}, which is not a {wanted}") from None

    def _columns(self, wanted: dict[int, tuple[int, int]]) -> tuple[dict[int, np.ndarray], dict[int, _Coded]]:
        """From each feature's column and its place in the source: those that are numbers already, and the others."""
        categories, numbers, coded = self.schema.categories, {}, {}
        known = self.source.coded(
            {at: categories[column].levels for column, at in wanted.values() if column in categories}
        )
        for feature, (column, place) in wanted.items():
            kind, declared = int(self.schema.kinds[column]), int(self.source.declared_kinds[place])
            if column in categories:
                coded[feature] = self._levels(column, *known[place])
            elif declared == kind or (kind <= Kind.BOOLEAN and 0 <= declared <= Kind.BOOLEAN):
                numbers[feature] = as_numbers(self.source.column(place))
            else:
                codes, distinct = self.source.factorized(place)
                spelling = self.schema.spellings.get(column)
                read = read_spelled(distinct, spelling, kind) if spelling else {}
                meanings = [read[cell] if cell in read else self._cell(cell, column, kind) for cell in distinct]
                coded[feature] = codes, np.array(meanings, float)
        return numbers, coded

    def _levels(self, column: int, codes: np.ndarray, cells: list[Any]) -> _Coded:
        meanings = self.schema.categories[column].codes(cells)
        if (unseen := meanings == UNSEEN).any():
            meanings[unseen] = math.nan
            if count := int(np.count_nonzero(np.append(unseen, False)[codes])):
                self.unseen[self.schema.name(column)] = count
        return codes, meanings

    def sparse(self) -> scipy.sparse.csr_array | None:
        schema, source = self.schema, self.source
        if not len(schema.sparse_columns):
            return None
        if schema.is_sparse:
            block = source.numbers(self.places(schema.sparse_columns))
            if block is None:
                raise ValueError("the model was trained on a sparse matrix, so X must hold numbers")
            return block if scipy.sparse.issparse(block) else scipy.sparse.csr_array(block)
        texts = np.array(sorted(schema.vocabularies))
        blocks = []
        for column, place in zip(texts.tolist(), self.places(texts).tolist(), strict=True):
            codes, distinct = source.factorized(place)
            blocks.append(schema.vocabularies[column].count([*map(to_name, distinct), ""])[codes])
        return scipy.sparse.hstack(blocks, format="csr")
