import json

import polars as pl
from numpy.testing import assert_allclose
from storage.saved_models import FOLDER, ROWS

import fenlei
from contract.estimators import every_estimator, output


@every_estimator
def test_a_file_from_an_earlier_release_predicts_as_it_did(kind):
    paths = list(FOLDER.rglob(f"{kind.__name__}.fenlei"))
    assert paths, "add one with: PYTHONPATH=tests python -m storage.saved_models"
    for path in paths:
        model, expected = fenlei.load(path), json.loads(path.with_suffix(".json").read_text())
        assert type(model) is kind
        assert_allclose(output(model, pl.read_parquet(ROWS)), expected, rtol=1e-4, atol=1e-5)
