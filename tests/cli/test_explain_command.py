import io

import polars as pl
import pytest
from numpy.testing import assert_allclose

import fenlei


def save(model, **more_columns):
    table = fenlei.read_table("penguins.csv").with_columns(**more_columns)
    fenlei.save(model.fit(table.drop("species"), table["species"]), "model")
    return table


@pytest.mark.parametrize(
    ("model", "options", "meaning"),
    [
        (fenlei.RandomForestClassifier(5), "", "probability"),
        (fenlei.NaiveBayesClassifier(), "--background penguins.csv", "runner-up"),
        (fenlei.KNeighborsClassifier(), "", "probability"),
        (fenlei.DecisionTreeClassifier(), "--samples 4 --background penguins.csv", "probability"),
    ],
)
def test_explain_writes_the_predictions_and_reasons_that_add_up(run, model, options, meaning):
    save(model)
    printed = run(f"explain model penguins.csv --reasons 2 {options}")
    written, predictions = (pl.read_csv(io.StringIO(text.out)) for text in (printed, run("predict model penguins.csv")))
    assert written[:, : predictions.width].equals(predictions) and meaning in printed.err
    assert "reason_2" in written and "reason_3" not in written
    total = written.select(pl.sum_horizontal(pl.col("^(effect_.|other_effects|baseline)$"))).to_series()
    assert_allclose(total, written["output"], atol=1e-5)
    if meaning == "probability":
        assert_allclose(total, predictions.drop("prediction").max_horizontal(), atol=1e-5)


def test_a_reason_is_never_a_formula(run):
    table = save(fenlei.ID3Classifier(), **{"=SUM(A1)": pl.col("species")})
    table.write_csv("data.csv")
    run("explain model data.csv --out reasons.csv")
    first = pl.read_csv("reasons.csv")["reason_1"][0]
    assert first.endswith("=SUM(A1) = Adelie") and not first.startswith("=")


def test_explain_refuses_to_write_over_its_background(run):
    save(fenlei.GaussianNB()).write_csv("rows.csv")
    assert "is an input" in run("explain model penguins.csv --background rows.csv --out rows.csv", status=2).err
