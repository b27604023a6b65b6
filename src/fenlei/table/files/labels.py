"""A column of labels in which one class is spelled in several ways, as yes, Yes and YES."""

import collections

import polars as pl

from fenlei.table.cells import loose_name
from fenlei.table.files.notes import format_option, warn

_SHORTEST_WORD = 3  # in a shorter label, case may be the point: the letters a and A, the genotypes Aa and AA
_ANSWERS = {"yes", "no", "y", "n", "t", "f"}
_MOST_SPELLINGS = 10_000  # more are no classes


def with_one_spelling(labels: pl.Series, column: str) -> pl.Series:
    """Labels that differ only in case or spacing take the commonest spelling, unless one class would be left."""
    cells = labels.alias("cells")  # Polars would take a name such as * for a pattern
    if cells.dtype != pl.String or cells.n_unique() > _MOST_SPELLINGS:
        return labels
    spellings = collections.defaultdict(list)
    for label, _ in sorted(cells.drop_nulls().value_counts().rows(), key=lambda row: (-row[1], row[0])):
        spellings[loose_name(label)].append(label)
    changes = {
        other: usual
        for name, (usual, *others) in spellings.items()
        if (len(name) >= _SHORTEST_WORD and any(map(str.isalpha, usual))) or _ANSWERS.issuperset(spellings)
        for other in others
    }
    if not changes or len(spellings) == 1:
        return labels
    listed = ", ".join(f"{other!r} as {usual!r}" for other, usual in list(changes.items())[:5])
    warn(f"column {column!r} is read with {listed}; {format_option(column, 'verbatim')} keeps them apart", column)
    return cells.replace(changes).alias(labels.name)
