"""Rows that are not independent: copies of a row, and many rows of one customer. Folds must keep them together."""

import dataclasses
import re

import numpy as np
from scipy.special import pdtrc

from fenlei.base.sample import Sample
from fenlei.compute.draws import random_bits
from fenlei.compute.jit import kernel
from fenlei.compute.threads import parallel_blocks
from fenlei.selection.findings import Finding
from fenlei.selection.ids import is_id_name, words_of
from fenlei.table.cells import Kind
from fenlei.table.typed import Table, read_only

_ENTITY_NAME = re.compile(
    r"\b(cust(omer)?|client|patient|user|account|member|subject|person|household)s?\b|客户|用户|患者"
)
_MOST_CELLS_TO_SCREEN = 500_000
_FEWEST_ENTITIES = 15
_MOST_ROWS_OF_ONE = 40
_MOST_ROWS_OF_A_NAMED_ONE = 1000
_LEAST_AGREEMENT, _LEAST_AGREEMENT_IF_NAMED = 0.5, 0.15
_LEAST_DEVIATIONS = 4
_DEPENDENCE = 3  # real columns go together, which makes more rows alike
_RARE = 0.005


@dataclasses.dataclass(eq=False)
class Repeats:
    groups: np.ndarray | None  # one for each row of the sample; None if the folds need not mind them
    finding: Finding
    id_column: int | None = None  # that only names the entities, and so is no feature


def _agreement(values: np.ndarray, y: np.ndarray, most_rows: int, is_ordered: bool, scale: float) -> float:
    """How far rows of one value share their label: 0 if no more than others do, or if unsure; and 1 if always.

    The others are rows of the next value if the column is ordered, so that a measurement that merely predicts the label
    gets 0. Rows come in random order, and are 1 in `scale` of the table's.
    """
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if len(order) < len(values) / 2:
        return 0.0
    is_same, agrees = values[order[1:]] == values[order[:-1]], y[order[1:]] == y[order[:-1]]
    sizes = np.diff(np.flatnonzero(np.concatenate([[True], ~is_same, [True]])))
    is_small = np.repeat(sizes <= max(most_rows / scale, 5), sizes)[1:]
    pairs = is_same & is_small
    # A value of two rows gives one pair; in a part of the table, far fewer.
    if len(sizes) < _FEWEST_ENTITIES or pairs.sum() < max(_FEWEST_ENTITIES, 0.3 * len(order) / scale):
        return 0.0
    chance = np.sum((np.bincount(y[order[1:]][pairs]) / pairs.sum()) ** 2)
    others = max(chance, agrees[~is_same].mean()) if is_ordered else chance
    excess, spread = agrees[pairs].mean() - others, np.sqrt(others * (1 - others) / pairs.sum())
    return float(excess / (1 - others)) if excess > _LEAST_DEVIATIONS * spread > 0 else 0.0


def repeated_entities(sample: Sample, random: np.random.Generator) -> Repeats | None:
    table, schema = sample.table, sample.table.schema

    def agreement(feature: int, rows: np.ndarray) -> float:
        """As a multiple of what it takes."""
        name = schema.name(schema.dense_columns[feature])
        is_named = bool(_ENTITY_NAME.search(words_of(name))) and (is_id_name(name) or " " not in words_of(name))
        is_ordered = not (schema.level_counts[feature] or is_named or is_id_name(name))
        most_rows = _MOST_ROWS_OF_A_NAMED_ONE if is_named else _MOST_ROWS_OF_ONE
        found = _agreement(table.dense[rows, feature], sample.y[rows], most_rows, is_ordered, len(sample) / len(rows))
        least = _LEAST_AGREEMENT_IF_NAMED if is_named else _LEAST_AGREEMENT
        return found / least + 2 * (found >= least and not is_ordered)  # an id outranks a value that goes with it

    every = random.permutation(len(sample))
    some = every[: max(2000, _MOST_CELLS_TO_SCREEN // max(table.dense_count, 1))]
    ordered = np.sort(table.dense[some], axis=0)
    repeats = np.count_nonzero(ordered[1:] == ordered[:-1], axis=0)
    kinds = schema.kinds[schema.dense_columns]
    is_possible = (repeats >= _FEWEST_ENTITIES) & (len(some) - repeats >= _FEWEST_ENTITIES) & (kinds != Kind.DATE)
    screened = {feature: agreement(feature, some) for feature in np.flatnonzero(is_possible).tolist()}
    for feature in sorted(screened, key=screened.__getitem__, reverse=True)[:2]:
        if screened[feature] >= 0.8 and (strength := agreement(feature, every)) >= 1:
            return _entities(table, feature, names_them=strength > 3)
    return None


def _entities(table: Table, feature: int, names_them: bool) -> Repeats:
    column = int(table.schema.dense_columns[feature])
    _, groups, sizes = np.unique(table.dense[:, feature], return_inverse=True, return_counts=True, equal_nan=False)
    name, is_dropped = table.schema.name(column), names_them and table.feature_count > 1
    message = (
        f"Each value of {name!r} has about {sizes.mean():.1f} rows, which mostly share their label, as one customer's "
        f"would. Folds keep those rows together{', and the column is not used as a feature' * is_dropped}, so the "
        "score is for new ones. To turn this off, pass --group ''."
    )
    return Repeats(groups, Finding(kind="groups", columns=[name], message=message), column if is_dropped else None)


@kernel
def _hash_rows(words: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        total = np.uint64(0)
        for at in range(words.shape[1]):
            total += random_bits(words[row, at], at)
        hashes[row] = total


def _row_hashes(table: Table, threads: int) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    if table.dense_count:
        words = read_only(table.dense.view(np.uint32))
        parallel_blocks(
            lambda start, stop: _hash_rows(words[start:stop], hashes[start:stop]), len(table), 1 << 16, threads
        )
    if table.sparse is not None:
        hashes += (table.sparse @ np.random.default_rng(0).random(table.sparse.shape[1])).view(np.uint64)
    return hashes


def _copies_by_chance(table: Table, random: np.random.Generator) -> float:
    """How many pairs of rows would be alike if the columns were independent. Texts are alike only by being empty."""
    rows = random.permutation(len(table))[: max(2000, _MOST_CELLS_TO_SCREEN // max(table.dense_count, 1))]
    some, chance = table.take(rows), 1.0
    for values in some.dense.T:
        chance *= np.sum((np.unique(values, return_counts=True)[1] / len(rows)) ** 2)
    if some.sparse is not None:
        chance *= np.mean(np.diff(some.sparse.indptr) == 0) ** 2
    return chance * len(table) ** 2 / 2


def duplicate_rows(sample: Sample, can_group: bool, random: np.random.Generator, threads: int) -> Repeats | None:
    """Rows alike in every feature, unless the columns have so few values that chance explains it."""
    table = sample.table
    hashes = _row_hashes(table, threads)
    ordered = np.sort(hashes)
    copies = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    if not copies or pdtrc(copies - 1, _DEPENDENCE * _copies_by_chance(table, random)) > _RARE:
        return None
    _, _, groups, sizes = np.unique_all(hashes)
    # Very many alike are a common case, such as all zeros, and new rows will be alike too.
    groups = np.where(sizes[groups] > _MOST_ROWS_OF_ONE, len(sizes) + np.arange(len(groups)), groups)
    counted = "1 row repeats" if copies == 1 else f"{copies:,} rows repeat"
    message = f"{counted} another in every feature. Such rows are kept" + (
        ", and held out together with their copies, so that no model is scored on a row that it learned."
        if can_group
        else "."
    )
    return Repeats(groups if can_group else None, Finding(kind="duplicates", columns=[], message=message))
