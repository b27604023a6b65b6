"""A fit on shards against the same fit on one machine."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fenlei
from contract.estimators import output
from fenlei import GradientBoostingClassifier, GradientBoostingRegressor, NaiveBayesClassifier, RandomForestClassifier
from fenlei.ensemble import sharded_forest
from fenlei.ensemble.boosting import problem, sharded, targets
from fenlei.linear import fitting

pytestmark = [pytest.mark.whole_program, pytest.mark.usefixtures("client")]
SMALL = {"n_estimators": 4, "max_leaf_nodes": 7, "random_state": 0}


def assert_same_as_in_memory(model, folder, table, target, weight=None, rtol=1e-9):
    X = table.drop(target, *[weight] * bool(weight))
    in_memory = clone(model).fit(X, table[target], weight and table[weight])
    assert_allclose(output(model.fit(folder, target, weight), X), output(in_memory, X), rtol=rtol, atol=rtol / 1000)


@pytest.mark.parametrize(
    ("model", "target", "weight"),
    [
        (GradientBoostingClassifier(**SMALL, subsample=0.7, max_features=0.5, category_pairs=True), "grade", "weight"),
        (GradientBoostingClassifier(**SMALL, early_stopping=True, class_weight="balanced"), "grade", None),
        (GradientBoostingRegressor(**SMALL, monotonic_cst={"c": 1}, l1_regularization=1), "count", None),
        (GradientBoostingRegressor(**SMALL, loss="poisson"), "count", "weight"),
        (fenlei.LogisticRegression(), "grade", "weight"),
        (fenlei.LogisticRegression(multi_class="sequential", l1_ratio=1, alpha=5), "grade", None),
        (fenlei.NegativeBinomialRegressor(), "count", "weight"),
        (NaiveBayesClassifier(), "grade", "weight"),
        (NaiveBayesClassifier(numbers="kernel"), "grade", None),
        (RandomForestClassifier(5, max_depth=6, random_state=0), "grade", None),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else None,
)
def test_a_folder_gives_the_model_of_one_machine(model, target, weight, folder, table):
    assert_same_as_in_memory(model, folder, table, target, weight)


def test_a_head_start_takes_the_same_rows_from_the_shards(folder, table, monkeypatch):
    for name, value in {"_STRIDE": 2, "_FEWEST_THINNED_ROWS": 2000, "_THINNED_ROWS_PER_COLUMN": 1}.items():
        monkeypatch.setattr(fitting, name, value)
    monkeypatch.setattr(fitting, "_WIDEST_CHECKED", 500)
    assert_same_as_in_memory(fenlei.PoissonRegressor(alpha=0.1), folder, table, "count", "weight")


def test_exposure_and_standard_errors_follow_the_rows_to_their_shards(folder, table):
    exposure, X = np.linspace(1, 3, len(table)), table.drop("count", "weight")
    model = fenlei.PoissonRegressor().fit(folder, "count", "weight", exposure=exposure)
    in_memory = fenlei.PoissonRegressor().fit(X, table["count"], table["weight"], exposure=exposure)
    for column in ("coefficient", "std_error"):
        assert_allclose(model.summary().table[column], in_memory.summary().table[column], rtol=1e-6)


def test_so_does_a_fit_that_saves_memory_as_on_a_huge_table(folder, table, monkeypatch):
    monkeypatch.setattr(targets, "_MOST_EXACT_REPEATS", 0)
    monkeypatch.setattr(problem, "_MOST_BINS_HELD_TWICE", 0)
    monkeypatch.setattr(sharded, "HISTOGRAM_BYTES", 0)
    assert_same_as_in_memory(GradientBoostingClassifier(**SMALL), folder, table, "grade")
    two_classes = GradientBoostingClassifier(**SMALL, class_weight={"mid": 0}, early_stopping=True)
    assert_same_as_in_memory(two_classes, folder, table, "grade")


def test_a_dask_frame_with_text_and_validation_rows_in_memory(table, tmp_path):
    X = table.with_columns(note=pl.format("sold at {} in {} as {}", "shop", "town", "weight")).to_pandas()
    y = X.pop("grade") == "top"
    held = {"X_val": X[::9], "y_val": y[::9]}
    spread = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = GradientBoostingClassifier(**SMALL).fit(spread.drop(columns="y"), spread["y"], **held)
    in_memory = GradientBoostingClassifier(**SMALL).fit(X, y, **held)
    assert_allclose(model.validation_loss_, in_memory.validation_loss_)
    fenlei.save(model, tmp_path / "model")
    assert_allclose(fenlei.load(tmp_path / "model").predict_proba(X), in_memory.predict_proba(X))


def test_each_tree_of_a_large_forest_sees_rows_from_all_the_sorted_files(folder, table, monkeypatch):
    monkeypatch.setattr(sharded_forest, "MOST_PART_CELLS", 0)
    monkeypatch.setattr(sharded_forest, "FEWEST_PART_ROWS", 4400)
    trees = RandomForestClassifier(6, max_depth=3, bootstrap=False).fit(folder, "grade").trees_
    shares = table["grade"].value_counts(normalize=True).sort("grade")["proportion"]
    assert_allclose(trees.cover[trees.bounds[:-1]], len(table) / 3, atol=1)
    assert_allclose(trees.value[trees.bounds[:-1]], np.tile(shares, (6, 1)), atol=1e-3)


def test_files_may_differ_in_column_order_and_number_type_and_be_partitioned_by_the_label(tmp_path):
    for label, frame in {"a": {"x": [1, 2], "z": [0, 1]}, "b": {"z": [1, 0], "x": [7.5, 8.25]}}.items():
        (tmp_path / f"y={label}").mkdir()
        pl.DataFrame(frame).write_parquet(tmp_path / f"y={label}" / "0.parquet")
    model = NaiveBayesClassifier().fit(tmp_path, "y")
    assert_array_equal(model.classes_, ["a", "b"])
    assert_allclose(model.theta_, [[1.5, 0.5], [7.875, 0.5]])


def test_what_cannot_work_names_its_cause(folder, tmp_path):
    for model, target, cause in (
        (fenlei.SVC(), "grade", "SVC needs its table in memory"),
        (GradientBoostingRegressor(loss="huber", **SMALL), "count", "squared or Poisson"),
        (fenlei.LogisticRegression(alpha="cv"), "grade", "alpha='cv' needs its table in memory"),
        (NaiveBayesClassifier(), "grades", "no column 'grades'"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.fit(folder, target)
    with pytest.raises(ValueError, match="not a folder with Parquet files"):
        NaiveBayesClassifier().fit(tmp_path, "y")
    pl.DataFrame({"x": [1.0, np.inf], "y": [0, 1]}).write_parquet(tmp_path / "0.parquet")
    with pytest.raises(ValueError, match="'x' contains infinity"):
        NaiveBayesClassifier().fit(tmp_path, "y")
    pl.DataFrame({"y": [0, 1]}).write_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"only one of .* has the column 'x'"):
        NaiveBayesClassifier().fit(tmp_path, "y")
