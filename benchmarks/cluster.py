"""Fits on a Dask cluster of one-thread workers on this machine, from a folder of Parquet files.

python -m benchmarks.cluster memory|boosting|search [PAGE]
"""

import contextlib
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.boosting import LEAVES, RATE
from benchmarks.datasets import SCRATCH, load
from benchmarks.racer import duration, publish, scores

COLUMNS, FILE_ROWS, ROUNDS = 28, 250_000, 50


def rows_of(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((COLUMNS, FILE_ROWS), np.float32)
    signal = (X[:6] * X[6:12]).sum(axis=0) / 2 + np.sin(2 * X[12:16]).sum(axis=0) + X[16:20].sum(axis=0) / 2
    return pl.DataFrame(X, orient="col").with_columns(y=(signal > random.logistic(size=FILE_ROWS)).astype(np.int8))


def folder(rows):
    path = SCRATCH / f"parquet-{rows}"
    if not path.exists():
        draft = path.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        for seed in range(rows // FILE_ROWS):
            rows_of(seed).write_parquet(draft / f"{seed:03}.parquet", compression="uncompressed")
        draft.rename(path)
    return path


@contextlib.contextmanager
def cluster(workers):
    from distributed import Client

    os.environ["POLARS_MAX_THREADS"] = "1"  # the workers inherit it
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "silence_logs": "CRITICAL"}
    with Client(n_workers=workers, direct_to_workers=True, **options) as client:
        yield client


def fenlei(client, path, rounds):
    from fenlei import GradientBoostingClassifier

    model = GradientBoostingClassifier(n_estimators=rounds, max_leaf_nodes=LEAVES, learning_rate=RATE, random_state=0)
    return model.fit(path, "y").predict_proba


def _dask_table(path):
    import dask.dataframe as dd

    frame = dd.read_parquet(path).persist()
    return frame.drop(columns="y"), frame["y"]


def lightgbm(client, path, rounds):
    from lightgbm import DaskLGBMClassifier

    model = DaskLGBMClassifier(client=client, n_estimators=rounds, num_leaves=LEAVES, learning_rate=RATE, verbose=-1)
    return model.fit(*_dask_table(path)).to_local().predict_proba


def xgboost(client, path, rounds):
    from xgboost import dask

    options = {"objective": "binary:logistic", "grow_policy": "lossguide", "max_leaves": LEAVES, "max_depth": 0}
    table = dask.DaskQuantileDMatrix(client, *_dask_table(path))
    return dask.train(client, options | {"eta": RATE}, table, rounds)["booster"].inplace_predict


def boosting(rows=4_000_000):
    from fenlei.cluster.residents import Residents

    path, test = folder(rows), rows_of(10**6).to_pandas()
    y = test.pop("y").to_numpy()
    yield "| Contender | Log loss | Reading and fit | For each tree |"
    yield "| --- " * 4 + "|"
    for name, workers, fit in (
        ("fenlei", 2, fenlei),
        ("fenlei", 1, fenlei),
        ("LightGBM", 2, lightgbm),
        ("XGBoost", 2, xgboost),
    ):
        with cluster(workers) as client:
            fit(client, folder(2 * FILE_ROWS), 1)  # so that the workers have imported the library
            Residents.traffic.__init__()
            start = time.perf_counter()
            predict = fit(client, path, ROUNDS)
            seconds, sent = time.perf_counter() - start, Residents.traffic
        out, back = (count / ROUNDS / workers for count in (sent.bytes_out, sent.bytes_back))
        each = f"{sent.round_trips / ROUNDS:.0f} round trips; "
        each += f"to a worker {out / 1e3:.0f} kB, from it {back / 1e6:.1f} MB"
        contender, loss = f"{name}, {workers} worker{'s' * (workers > 1)}", scores(predict(test), y)["log loss"]
        yield f"| {contender} | {loss:.5f} | {duration(seconds)} | {each * bool(sent.round_trips)} |"


def search(trials=12):
    from fenlei import AutoClassifier

    data = load("spam")
    yield "| Workers | Log loss | The search |"
    yield "| --- " * 3 + "|"
    for workers in (2, 1):
        with cluster(workers) as client:
            model = AutoClassifier(trials=trials, random_state=0)
            model.fit(data.X[:300], data.y[:300], client=client)  # so that the workers have loaded the kernels
            start = time.perf_counter()
            model.fit(data.X, data.y, client=client)
            seconds = time.perf_counter() - start
        loss = scores(model.predict_proba(data.X_test), data.y_test)["log loss"]
        yield f"| {workers} | {loss:.5f} | {duration(seconds)} |"


def memory(rows=20_000_000, rounds=10):
    """Proportional set sizes, so that a library which the processes share counts once."""
    path, peak, done = folder(rows), [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak[:] = max(peak, [process.memory_full_info().pss for process in processes], key=sum)

    with cluster(2) as client:
        threading.Thread(target=watch).start()
        try:
            fenlei(client, path, rounds)
        finally:
            done.set()
    yield "| Job | Peak MB, all processes | The driver and scheduler among them |"
    yield "| --- " * 3 + "|"
    yield f"| Boosting, {rows:,} × {COLUMNS} | {sum(peak) / 2**20:.0f} | {peak[0] / 2**20:.0f} |"


if __name__ == "__main__":
    lines = list({"boosting": boosting, "memory": memory, "search": search}[sys.argv[1]]())
    print(*lines, sep="\n")
    for page in sys.argv[2:]:
        publish(Path(page), f"cluster-{sys.argv[1]}", lines)
