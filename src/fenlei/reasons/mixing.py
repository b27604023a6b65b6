"""Rows made of the cells of two others. Asking a model about them shows what a column does, whatever the model."""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from fenlei.base.estimator import Classifier, Estimator, Regressor
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_BLOCK_CELLS = 1 << 21


def require_predictor(model: object, function: str) -> None:
    if not isinstance(model, Classifier | Regressor):
        raise ValueError(f"{function} takes one of fenlei's classifiers or regressors, not a {type(model).__name__}")
    model.require_fitted()


def outputs(model: Estimator, table: Table, threads: int) -> np.ndarray:
    """[rows, outputs]: probabilities; 1 for the predicted class if the model has none; or a regressor's prediction."""
    if not isinstance(model, Classifier):
        assert isinstance(model, Regressor)
        return model.predict_table(table, threads)[:, None]
    if hasattr(model, "predict_proba"):
        return model.proba_table(table, threads)
    return np.equal.outer(model.predict_table(table, threads), np.arange(len(model.classes_))).astype(float)


def some_rows(count: int, most: int, random: np.random.Generator) -> np.ndarray:
    return np.arange(count) if count <= most else np.sort(random.choice(count, most, replace=False))


def blank_row(schema: Schema) -> Table:
    """Every cell is missing, or zero in a sparse matrix."""
    sparse = scipy.sparse.csr_array((1, len(schema.sparse_columns))) if len(schema.sparse_columns) else None
    return Table(schema, np.full((1, len(schema.dense_columns)), np.nan), sparse)


def block_rows(table: Table) -> int:
    """How many rows like those of `table` to make at a time."""
    entries = 0 if table.sparse is None else 4 * table.sparse.nnz // len(table)
    return _BLOCK_CELLS // (table.dense_count + entries + 16) + 1


def _entries(sparse: scipy.sparse.csr_array, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The row and the user's column of each stored entry."""
    return np.repeat(np.arange(len(table)), np.diff(sparse.indptr)), table.schema.sparse_columns[sparse.indices]


def differences(own: Table, other: Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cells in which two tables differ, by row and then by column."""
    schema = own.schema
    rows, features = np.nonzero((own.dense != other.dense) & ~(np.isnan(own.dense) & np.isnan(other.dense)))
    if own.sparse is None:
        return rows, schema.dense_columns[features]
    sparse_rows, columns = _entries(own.sparse != other.sparse, own)
    cells = np.union1d(rows * schema.width + schema.dense_columns[features], sparse_rows * schema.width + columns)
    return np.divmod(cells, schema.width)


def mixed(own: Table, other: Table, is_other: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Table:
    """`own`, but with the cells of `other` where `is_other(rows, columns)` holds. Its arguments broadcast."""
    dense = np.where(is_other(np.arange(len(own))[:, None], own.schema.dense_columns), other.dense, own.dense)
    if own.sparse is None or other.sparse is None:
        return Table(own.schema, dense, None)
    kept, taken = own.sparse.copy(), other.sparse.copy()
    kept.data[is_other(*_entries(kept, own))] = 0
    taken.data[~is_other(*_entries(taken, other))] = 0
    return Table(own.schema, dense, kept + taken)
