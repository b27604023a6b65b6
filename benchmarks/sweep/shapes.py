"""The sweep's tables. Each is drawn from a seed, so that every library's process makes the same one."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.datasets import Data

MOST_TEST_ROWS = 100_000
LEVEL_COUNTS = (2, 2, 3, 3, 4, 5, 6, 8, 10, 12, 20, 30, 50, 200)
TERMS_IN_A_TEXT = 50


@dataclasses.dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    classes: int = 2
    dtype: type = np.float32
    missing_share: float = 0
    has_categories: bool = False  # its first columns have LEVEL_COUNTS levels
    is_sparse: bool = False

    @property
    def cells_in_a_row(self):
        return TERMS_IN_A_TEXT if self.is_sparse else self.columns


SHAPES = {
    "200 rows": Shape(200, 20),
    "1M rows": Shape(1_000_000, 10),
    "20k columns": Shape(200, 20_000),
    "text": Shape(10_000, 30_000, dtype=np.float64, is_sparse=True),
    "categories": Shape(20_000, len(LEVEL_COUNTS) + 3, has_categories=True),
    "missing": Shape(20_000, 30, missing_share=0.8),
    "100 classes": Shape(10_000, 20, classes=100),
    "float64": Shape(20_000, 40, classes=3, dtype=np.float64),
}


def _terms(shape, rows, random):
    """Words by Zipf's law, in rows of unit length."""
    words = (shape.columns ** random.random(rows * TERMS_IN_A_TEXT)).astype(np.int32) - 1
    bounds = np.arange(rows + 1, dtype=np.int32) * TERMS_IN_A_TEXT
    X = scipy.sparse.csr_array((np.ones(len(words)), words, bounds), shape=(rows, shape.columns))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(X.multiply(X).sum(axis=1)), np.diff(X.indptr))
    return X, X[:, :300] @ random.standard_normal((300, shape.classes))


def _numbers(shape, rows, random):
    """Correlated columns, of which the first twenty bear on the scores, with a product and a step besides."""
    X = random.standard_normal((rows, shape.columns), shape.dtype)
    X += random.standard_normal((rows, 1), shape.dtype) / 2
    effects = X[:, :20].copy()
    effects[:, 0] *= effects[:, 1]
    effects[:, 2] = np.sign(effects[:, 2])
    for column, levels in enumerate(LEVEL_COUNTS if shape.has_categories else ()):
        codes = (levels * random.random(rows) ** 2).astype(int)
        X[:, column], effects[:, column] = codes, random.standard_normal(levels)[codes]
    if shape.missing_share:
        is_missing = random.random(X.shape) < shape.missing_share
        X[is_missing], effects[is_missing[:, :20]] = np.nan, 0
    return X, effects @ random.standard_normal((effects.shape[1], shape.classes))


@functools.lru_cache(1)
def _draw(shape):
    rows, random = shape.rows + min(shape.rows, MOST_TEST_ROWS), np.random.default_rng(0)
    X, scores = (_terms if shape.is_sparse else _numbers)(shape, rows, random)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    labels = (3 * scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    labels[: 5 * shape.classes] = np.arange(5 * shape.classes) % shape.classes  # so that each fold has each class
    means = np.exp(1 + np.tanh(scores[:, 0]))
    amounts, counts = scores[:, 0] + random.normal(0, 0.5, rows), random.poisson(random.gamma(2, means / 2)) * 1.0
    return X, {"class": labels, "amount": amounts, "count": counts}


def _as_frame(X, shape, interface):
    columns = {f"x{position}": column for position, column in enumerate(X.T)}
    for name, levels in zip(columns, LEVEL_COUNTS if shape.has_categories else (), strict=False):
        columns[name] = pd.Categorical.from_codes(columns[name].astype(int), [f"level {n}" for n in range(levels)])
    if interface == "pandas":
        return pd.DataFrame(columns)
    import polars as pl

    return pl.DataFrame(
        [
            pl.Series(name, column.tolist(), pl.Enum(column.categories))
            if hasattr(column, "codes")
            else pl.Series(name, column)
            for name, column in columns.items()
        ]
    )


def make(shape, rows, interface="array", target="class", positive=False):
    """The first `rows` rows to learn from, and as many others to predict, up to MOST_TEST_ROWS."""
    X, targets = _draw(shape)
    train, test = slice(rows), slice(shape.rows, shape.rows + rows)
    data = Data(X[train], targets[target][train], X[test], targets[target][test])
    if positive and not shape.is_sparse:
        data = data.transformed(lambda X: np.abs(X).round())
    return data if interface == "array" else data.transformed(lambda X: _as_frame(X, shape, interface))
