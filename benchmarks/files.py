"""Reading and typing a CSV file, against Polars' own reader; and `fenlei predict` on a long file.

A set is a style and a size: `clean:500MB`, `european:500MB`, `clean:10000000` (rows), `parquet:10000000`.
"""

import concurrent.futures
import contextlib
import datetime

import numpy as np
import polars as pl

from benchmarks.datasets import SCRATCH
from benchmarks.racer import Entry, Race

DAYS = ("joined", "last_seen")
EUROPEAN = {"separator": ";", "decimal_comma": True}
LEVEL_COUNTS = {"plan": 3, "region": 40, "product": 5000}
BLOCK_ROWS = 200_000
MODEL, PEER_MODEL, PREDICTIONS = (SCRATCH / name for name in ("churn.fenlei", "churn.txt", "predictions.csv"))


def levels(name):
    return [f"{name} {level}" for level in range(LEVEL_COUNTS[name])]


def customers(rows, with_dates):
    random = np.random.default_rng(0)
    columns = {f"amount_{at}": random.lognormal(3, 2, rows).round(2 + at % 4) for at in range(10)}
    columns |= {f"count_{at}": random.integers(0, 10 ** (at + 1), rows) for at in range(4)}
    columns |= {name: random.choice(levels(name), rows) for name in LEVEL_COUNTS}
    for name in DAYS if with_dates else ():
        columns[name] = np.datetime64(datetime.date(2015, 1, 1)) + random.integers(0, 3650, rows).astype("m8[D]")
    risk = np.log(columns["amount_0"] + 1) + 2 * (columns["plan"] == "plan 0") + random.logistic(size=rows)
    return pl.DataFrame(columns | {"churn": np.where(risk > 4, "yes", "no")})


def load(name):
    """The file's path. Another process writes it, so that this one's peak memory stays the contender's."""
    style, size = name.split(":")
    path = SCRATCH / f"{style}-{size}"
    if not (path.exists() and MODEL.exists()):
        SCRATCH.mkdir(exist_ok=True)
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            pool.submit(write_files, path, style, size).result()
    return path


def write_files(path, style, size):
    """The table is one block of rows, repeated. Both models have 100 trees of 31 leaves."""
    table = customers(BLOCK_ROWS, style == "european")
    options = EUROPEAN | {"date_format": "%d.%m.%Y"} if style == "european" else {}
    header, block = table.write_csv(**options).encode().split(b"\n", 1)
    blocks = round(int(size[:-2]) * 1e6 / len(block) if size.endswith("MB") else int(size) / BLOCK_ROWS)
    if style == "parquet":
        pl.concat([table] * blocks).write_parquet(path)
    else:
        path.write_bytes(header + b"\n" + block * blocks)
    if not MODEL.exists():
        import lightgbm

        import fenlei

        known = customers(20_000, with_dates=False)
        peer = lightgbm.Dataset(as_matrix(known), known["churn"].eq("yes").to_numpy(), categorical_feature=[14, 15, 16])
        lightgbm.train({"objective": "binary", "verbose": -1}, peer).save_model(PEER_MODEL)
        model = fenlei.GradientBoostingClassifier(n_estimators=100, max_leaf_nodes=31, early_stopping=False)
        fenlei.save(model.fit(known.drop("churn"), known["churn"]), MODEL)


def as_matrix(table):
    codes = [pl.col(name).cast(pl.Enum(levels(name))).to_physical() for name in LEVEL_COUNTS]
    return table.drop("churn").with_columns(codes).to_numpy()


def entry(read):
    return Entry(read, lambda frame: {"rows": frame.height, "mean amount": frame["amount_0"].mean()})


def ours(path, threads):
    from fenlei import read_table

    return entry(lambda: read_table(path))


def polars(path, threads):
    """Polars is told the format that fenlei has to find out."""
    if path.name.startswith("clean"):
        return entry(lambda: pl.read_csv(path))
    return entry(lambda: pl.read_csv(path, **EUROPEAN).with_columns(pl.col(DAYS).str.to_date("%d.%m.%Y")))


def prediction_entry(predict):
    scores = pl.len().alias("rows"), pl.col("probability_yes").mean().alias("mean probability")
    return Entry(predict, lambda _: pl.scan_csv(PREDICTIONS).select(scores).collect().row(0, named=True))


def our_command(path, threads):
    from fenlei.cli.main import main

    def predict():
        with contextlib.suppress(SystemExit):
            PREDICTIONS.unlink(missing_ok=True)
            main(["predict", str(MODEL), str(path), "--out", str(PREDICTIONS)])

    return prediction_entry(predict)


def lightgbm_script(path, threads):
    """What a user would write: read the whole file, predict, and write the same columns."""
    import lightgbm

    def predict():
        table = pl.read_parquet(path) if path.name.startswith("parquet") else pl.read_csv(path)
        yes = lightgbm.Booster(model_file=PEER_MODEL).predict(as_matrix(table), num_threads=threads)
        labels = pl.Series(["no", "yes"]).gather((yes > 0.5).astype(int))
        pl.DataFrame({"prediction": labels, "probability_no": 1 - yes, "probability_yes": yes}).write_csv(PREDICTIONS)

    return prediction_entry(predict)


RACES = {
    "reading": Race(["clean:500MB", "european:500MB"], {"fenlei": ours, "Polars": polars}, load=load),
    "streaming": Race(
        ["clean:10000000", "parquet:10000000"],
        {"fenlei": our_command, "Polars and LightGBM": lightgbm_script},
        load=load,
    ),
}
