import json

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
