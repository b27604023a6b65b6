import json
import subprocess
import sys

import polars as pl
import pytest
from numpy.testing import assert_allclose
from storage.saved_models import CASES, FOLDER, ROWS, rows_for

import fenlei
from contract.estimators import output


@pytest.mark.parametrize("name", CASES)
def test_a_file_from_an_earlier_release_predicts_as_it_did(name):
    paths = list(FOLDER.rglob(f"{name}.fenlei"))
    assert paths, "add one with: PYTHONPATH=tests python -m storage.saved_models"
    for path in paths:
        model, expected = fenlei.load(path), json.loads(path.with_suffix(".json").read_text())
        assert type(model) is CASES[name].kind
        rows = rows_for(model, pl.read_parquet(path.with_name(ROWS)))
        assert_allclose(output(model, rows), expected, rtol=1e-4, atol=1e-5)


LOAD_EACH_AFRESH = """
import importlib, sys
for path in sys.argv[1:]:
    importlib.import_module("fenlei").load(path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "fenlei"]:
        del sys.modules[name]
"""


@pytest.mark.whole_program
def test_a_file_opens_with_nothing_else_imported():
    """A record is known only once its module is imported, which other tests have done in this process."""
    paths = [FOLDER / f"{name}.fenlei" for name in CASES]
    run = subprocess.run([sys.executable, "-c", LOAD_EACH_AFRESH, *paths], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
