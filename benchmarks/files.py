"""Reading and typing a CSV file, against Polars' own reader. `clean:500` and `european:500` are files of 500 MB."""

import datetime

import numpy as np
import polars as pl

from benchmarks.datasets import SCRATCH
from benchmarks.racer import Entry, Race

DAYS = ("joined", "last_seen")
EUROPEAN = {"separator": ";", "decimal_comma": True}


def customers(rows, with_dates):
    random = np.random.default_rng(0)
    columns = {f"amount_{at}": random.lognormal(3, 2, rows).round(2 + at % 4) for at in range(10)}
    columns |= {f"count_{at}": random.integers(0, 10 ** (at + 1), rows) for at in range(4)}
    for name, levels in (("plan", 3), ("region", 40), ("product", 5000)):
        columns[name] = np.array([f"{name} {level}" for level in range(levels)])[random.integers(0, levels, rows)]
    for name in DAYS if with_dates else ():
        columns[name] = np.datetime64(datetime.date(2015, 1, 1)) + random.integers(0, 3650, rows).astype("m8[D]")
    return pl.DataFrame(columns | {"churn": random.choice(["yes", "no"], rows)})


def load(name):
    """The file's path. It is one block of 200,000 rows, repeated."""
    style, megabytes = name.split(":")
    path = SCRATCH / f"{style}-{megabytes}.csv"
    if not path.exists():
        options = EUROPEAN | {"date_format": "%d.%m.%Y"} if style == "european" else {}
        header, block = customers(200_000, style == "european").write_csv(**options).encode().split(b"\n", 1)
        SCRATCH.mkdir(exist_ok=True)
        path.write_bytes(header + b"\n" + block * max(1, round(int(megabytes) * 1e6 / len(block))))
    return path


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


RACES = {"reading": Race(["clean:500", "european:500"], {"fenlei": ours, "Polars": polars}, load=load)}
