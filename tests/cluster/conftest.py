import dask
import numpy as np
import polars as pl
import pytest

from fenlei.cluster.connection import connect


@pytest.fixture(scope="package")
def client():
    """Real worker processes on loopback, which their nannies restart."""
    # By default Dask closes a nanny whose worker is down 15 s after any death, as one that is killed twice may be.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}), connect("local") as client:
        client.cluster.scale(2)
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="package")
def table():
    """Sorted by label, and with levels and values that only the last rows have, as files often are."""
    random, rows = np.random.default_rng(0), 13_000
    numbers, town, shop = random.normal(size=(rows, 3)), random.integers(0, 5, rows), random.integers(0, 400, rows)
    signal = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + np.sin(shop) + town / 3 + random.logistic(size=rows)
    frame = pl.DataFrame(
        {
            "a": numbers[:, 0],
            "b": np.where(random.random(rows) < 0.1, np.nan, numbers[:, 1]),
            "c": numbers[:, 2] + 1e6,
            "town": [f"town {code}" for code in np.where(signal > 6, 5, town)],
            "shop": [f"s{code}" for code in shop],
            "weight": random.integers(0, 3, rows),
            "count": random.poisson(np.exp(signal / 6)),
            "grade": np.array(["low", "mid", "top"])[np.digitize(signal, [0, 2])],
        }
    )
    return frame.sort("grade", maintain_order=True)


@pytest.fixture(scope="package")
def folder(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("table")
    for index, (start, stop) in enumerate([(0, 100), (100, 100), (100, 9000), (9000, None)]):
        table[start:stop].write_parquet(path / f"part-{index}.parquet")
    (path / "_SUCCESS").touch()
    return path
