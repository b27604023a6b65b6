"""The tables that contenders race on, each split 70/30 as the reference results were."""

import dataclasses
import gzip
import os
import runpy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("FENLEI_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
SCRATCH = Path(tempfile.gettempdir()) / "fenlei-benchmarks"


@dataclasses.dataclass
class Data:
    """Arrays if every column is a number, and otherwise pandas frames with category dtypes."""

    X: object
    y: np.ndarray
    X_test: object
    y_test: np.ndarray

    def transformed(self, function):
        return dataclasses.replace(self, X=function(self.X), X_test=function(self.X_test))

    def coded(self):
        """Categories as integers, for peers that take only numbers."""
        if not isinstance(self.X, pd.DataFrame):
            return self
        return self.transformed(
            lambda X: np.ascontiguousarray(X.apply(lambda c: c.cat.codes if c.dtype == "category" else c), float)
        )

    def standardised(self):
        """Categories as 0/1 columns, and numbers with mean 0 and deviation 1."""
        if not isinstance(self.X, pd.DataFrame):
            mean, deviation = self.X.mean(axis=0), self.X.std(axis=0)
            return self.transformed(lambda X: (X - mean) / np.where(deviation > 0, deviation, 1))
        numbers = self.X.select_dtypes("number")
        mean, deviation = numbers.mean(), numbers.std(ddof=0).replace(0, 1)

        def encode(X):
            scaled = X.assign(**((X[numbers.columns] - mean) / deviation).fillna(0))
            return np.ascontiguousarray(pd.get_dummies(scaled), float)

        return self.transformed(encode)


def load(name):
    """`adult` and the like; `synthetic:ROWS` or `synthetic:ROWSxCOLUMNS`; `fashion:ROWS`."""
    family, _, size = name.partition(":")
    if family == "synthetic":
        return _synthetic(*map(int, size.split("x")))
    if family == "fashion":
        rows = int(size)
        X, y, X_test, y_test = (*_fashion("train", rows), *_fashion("t10k", rows // 2))
        return Data(X, y, X_test, y_test)
    train, test = runpy.run_path(DATA / "split.py")["train_test"](DATA / f"{name}.parquet")
    X = pd.concat([train, test])
    y = X.pop("target")
    y = y.to_numpy(float) if name.startswith("counts/") else pd.factorize(y, sort=True)[0]
    strings = X.select_dtypes(exclude="number").columns
    if len(strings):
        X = X.astype({column: "category" for column in strings if column != "text"})
    else:
        X = np.ascontiguousarray(X, float)
    return Data(X[: len(train)], y[: len(train)], X[len(train) :], y[len(train) :])


def _synthetic(rows, columns=28):
    """Kept on disk, so that making it does not count towards a contender's memory."""
    path = SCRATCH / f"synthetic-{rows}x{columns}.npz"
    if not path.exists():
        from sklearn.datasets import make_classification

        informative = max(2, min(20, columns * 5 // 7))
        X, y = make_classification(
            rows + min(rows // 4, 100_000),
            columns,
            n_informative=informative,
            n_redundant=min(4, columns - informative),
            flip_y=0.05,
            random_state=0,
        )
        SCRATCH.mkdir(exist_ok=True)
        np.savez(path, X=X.astype(np.float32, order="C"), y=y)
    with np.load(path) as arrays:
        X, y = arrays["X"], arrays["y"]
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


def _fashion(part, rows):
    def read(name, header):
        return np.frombuffer(
            gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    return read("images-idx3", 16).reshape(-1, 784)[:rows].astype(np.float32), read("labels-idx1", 8)[:rows].astype(int)
