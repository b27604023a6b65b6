import os
from pathlib import Path

import pytest
from hypothesis import settings

DATA = Path(os.environ.get("FENLEI_DATA", Path(__file__).parents[2] / "shared" / "data"))

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not DATA.is_dir():
        pytest.skip("the public data sets are not here")


@pytest.fixture
def data_folder(request):
    assert request.node.get_closest_marker("shared"), "mark this test as shared"
    return DATA


@pytest.fixture
def public_set(data_folder):
    """Reads a public data set by name, as a pandas frame and its target."""
    import pandas as pd

    def read(name):
        X = pd.read_parquet(data_folder / f"{name}.parquet")
        return X, X.pop("target")

    return read
