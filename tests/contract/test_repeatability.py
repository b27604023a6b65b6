import dataclasses

import pytest
from numpy.testing import assert_array_equal

import fenlei
from contract.estimators import every_estimator, make, mixed, output, target_for


@every_estimator
def test_one_seed_gives_one_model_on_any_number_of_threads(kind):
    X, y = mixed(rows=1500)
    outputs = [output(make(kind, n_jobs=threads).fit(X, target_for(kind, y)), X) for threads in (1, 2, 3)]
    assert_array_equal(outputs[0], outputs[1])
    assert_array_equal(outputs[0], outputs[2])


@every_estimator
def test_a_saved_model_comes_back_whole(kind, tmp_path):
    X, y = mixed()
    X["note"] = [f"customer note number {row} about class {label}" for row, label in enumerate(y)]
    model = make(kind).fit(X, target_for(kind, y))
    fenlei.save(model, tmp_path / "model")
    loaded = fenlei.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert set(vars(loaded)) == set(vars(model)) <= {field.name for field in dataclasses.fields(model)}
    assert_array_equal(output(loaded, X), output(model, X))


@every_estimator
def test_an_unfitted_model_is_not_saved(kind, tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        fenlei.save(make(kind), tmp_path / "model")
    assert not list(tmp_path.iterdir())
