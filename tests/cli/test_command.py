import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fenlei
from fenlei.cli.display import print_table

QUICKLY = "--trials 1"


@pytest.fixture
def trained(run):
    return json.loads(run(f"train penguins.csv --target species --json {QUICKLY}").out)


def test_train_and_show_say_the_same(run, trained):
    assert (trained["rows"], trained["findings"], trained["file"]) == (344, [], "penguins.fenlei")
    assert (trained["columns"]["island"], trained["columns"]["body_mass_g"]) == ("category", "number")
    for name, better in (("log_loss", np.less), ("accuracy", np.greater), ("roc_auc", np.greater)):
        scores = trained["estimate"][name]
        assert scores["low"] <= scores["value"] <= scores["high"]
        assert better(scores["value"], scores["baseline"])
    assert json.loads(run("show penguins.fenlei --json").out) == trained | {"format_version": 1}
    assert f"{trained['estimate']['accuracy']['low']:.4f} to" in run("show penguins.fenlei").out


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "out.xlsx"])
def test_predict_on_reordered_columns(run, trained, out):
    table = pl.read_csv("penguins.csv", null_values="NA")
    table.reverse().select(table.columns[:0:-1]).write_csv("next.csv", separator=";", decimal_comma=True)
    Path(out).write_text("an earlier output")
    run(f"predict penguins.fenlei next.csv --out {out}")
    result = fenlei.read_table(out).reverse()
    assert result.columns == ["prediction", "probability_Adelie", "probability_Chinstrap", "probability_Gentoo"]
    assert (result["prediction"] == table["species"]).mean() > 0.98
    assert_allclose(result[:, 1:].to_numpy(), fenlei.load("penguins.fenlei").predict_proba(table))


def test_ids_labels_and_dates_go_through(run):
    rows = [f"{row:05},{row % 28 + 1}/{row % 12 + 1}/2024,[b],{['FALSE', 'TRUE'][row % 12 < 6]}" for row in range(200)]
    Path("a.csv").write_text("\n".join(["[/]ref,day,tag,y", *rows, "99999,1/1/2024,[b],"]))
    shown = run(f"train a.csv --target -1 {QUICKLY}").out
    assert all(text in shown for text in ("date (%d/%m/%Y)", "'[/]ref' identifies rows", "1 row has no label"))
    Path("b.csv").write_text("day,[/]ref,tag\n11/02/2024,00123,new\n02/11/2024,=1+1,[b]\n")
    printed = run("predict a.fenlei b.csv")
    rows = [line.split(",")[:2] for line in printed.out.splitlines()]
    assert rows == [["[/]ref", "prediction"], ["00123", "TRUE"], ["'=1+1", "FALSE"]]
    assert "1 cell(s) of 'tag'" in printed.err


def test_predict_gives_the_same_in_batches_and_names_another_unit(run, trained, monkeypatch):
    table = pl.concat([fenlei.read_table("penguins.csv")] * 3).with_columns(pl.col("body_mass_g") / 1000)
    table.with_row_index("id").write_csv("kilograms.csv")
    monkeypatch.setattr("fenlei.selection.prediction._SAMPLE_ROWS", 300)
    whole = run("predict penguins.fenlei kilograms.csv")
    assert "'body_mass_g' is typically 4" in whole.err
    monkeypatch.setattr("fenlei.table.files.delimited.BLOCK_BYTES", 4000)
    monkeypatch.setattr("fenlei.table.files.layout._ROWS_ABOVE_TOTALS", 20)
    in_batches = run("predict penguins.fenlei kilograms.csv")
    assert in_batches.out == whole.out
    assert whole.err.endswith(in_batches.err.splitlines(keepends=True)[-1])


def test_evaluate(run, trained):
    result = json.loads(run("evaluate penguins.fenlei penguins.csv --json").out)
    assert np.sum(result["confusion"], axis=1).tolist() == [152, 68, 124]
    assert_allclose(result["metrics"]["accuracy"]["value"], np.trace(result["confusion"]) / 344)
    assert min(result["precision"] + result["recall"]) > 0.95
    assert "Confusion matrix" in run("evaluate penguins.fenlei penguins.csv").out


def test_a_model_from_python_and_a_file_without_a_header(run):
    table = fenlei.read_table("penguins.csv")
    model = fenlei.GradientBoostingClassifier(n_estimators=20).fit(table.drop("species"), table["species"])
    fenlei.save(model, "python.fenlei")
    assert json.loads(run("evaluate python.fenlei penguins.csv --json").out)["metrics"]["accuracy"]["value"] > 0.98
    table.drop("species").write_csv("bare.csv", include_header=False)
    assert run("predict python.fenlei bare.csv").out == run("predict python.fenlei penguins.csv").out


def test_show_finds_training_rows_in_a_nested_model(run, trained, monkeypatch):
    assert "training rows" not in run("show penguins.fenlei").out
    monkeypatch.setattr(fenlei.GradientBoostingClassifier, "holds_training_rows", True, raising=False)
    assert "contains training rows" in run("show penguins.fenlei").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train nothing.csv --target y", "nothing.csv: No such file"),
        ("train . --target y --out m", "not a folder with Parquet files"),
        ("train penguins.csv", "--target"),
        ("train penguins.csv --target spices", "did you mean 'species'"),
        ("train penguins.csv --target 9", "1 to 8"),
        ("train odd.csv --target same", "'same' has only one class"),
        ("train odd.csv --target row", "nearly a class per row"),
        ("train penguins.csv --target 1 --budget 0", "budget"),
        ("train penguins.csv --target 1 --models tea", "no model named 'tea'"),
        ("train penguins.csv --target 1 --out penguins.csv", "is an input"),
        ("train penguins.csv --target 1 --out link.csv", "is an input"),
        ("train penguins.csv --target 1 --out no/folder", "cannot write"),
        ("predict penguins.fenlei odd.csv --out out.csv", "lacks the columns 'island'"),
        ("predict penguins.fenlei penguins.csv --out penguins.fenlei", "is an input"),
        ("predict penguins.fenlei nothing.csv --out out.csv", "nothing.csv: No such file"),
        ("predict penguins.fenlei . --out out.parquet", "part of the input"),
        ("predict penguins.fenlei penguins.csv --out out.xls", "cannot write .xls"),
        ("predict penguins.csv penguins.csv", "not a fenlei model"),
        ("evaluate penguins.fenlei odd.csv", "no column 'species'"),
        ("show nothing", "No such file"),
        ("fly", "No such command"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, trained, line, cause):
    Path("odd.csv").write_text("row,same\n" + "".join(f"{row},a\n" for row in range(30)))
    Path("link.csv").symlink_to("penguins.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = run(line, status=2)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert cause in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fenlei", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "train" in result.stdout
    assert imported & {"typer", "numba", "sklearn", "polars", "numpy"} == {"typer"}


RAW = {
    "weather.nominal.arff": ("play", 14, []),
    "contact-lenses.arff": ("contact-lenses", 24, []),
    "labor.arff": ("class", 57, []),
    "vote.arff": ("Class", 435, []),
    "ReutersCorn-test.arff": ("class-att", 604, []),
    "Corel5k-test-sparse.arff": ("sky", 500, []),
    "heart_scale": ("1", 270, []),
    "bank-additional.csv": ("y", 4118, []),  # one line lacks a field
    "breast-cancer-wisconsin.data": ("-1", 699, ["column_1"]),
    "adult-first-5000.data": ("-1", 5000, []),
    "titanic.csv": ("Survived", 891, ["PassengerId"]),
}


@pytest.mark.shared
@pytest.mark.parametrize("name", RAW)
def test_files_as_users_have_them(run, data_folder, name):
    target, rows, ids = RAW[name]
    result = json.loads(run(f"train --target {target} --json --out m {QUICKLY}", data_folder / "raw" / name).out)
    assert (result["rows"], [name for name, kind in result["columns"].items() if kind == "ignored"]) == (rows, ids)
    scored = json.loads(run("evaluate --json m", data_folder / "raw" / name).out)["metrics"]["log_loss"]
    assert scored["value"] < scored["baseline"]


@pytest.mark.shared
def test_adult_from_csv(run, data_folder):
    table = pl.read_parquet(data_folder / "adult.parquet")
    table[:32561].write_csv("adult.csv")
    table[32561:].select(table.columns[-2::-1]).write_csv("next.csv")
    run(f"train adult.csv --target target {QUICKLY}")
    run("predict adult.fenlei next.csv --out out.csv")
    assert (pl.read_csv("out.csv")["prediction"] == table["target"][32561:]).mean() > 0.86


def test_an_ignored_column_is_never_a_reason_to_refuse(run):
    Path("a.csv").write_text(
        "joined,x,y\n" + "".join(f"1/{row % 9 + 1}/2024,{row % 5},{row % 2}\n" for row in range(40))
    )
    line = f"train a.csv --target y --json --models bayes {QUICKLY}"
    assert "ambiguous" in run(line, status=2).err
    assert json.loads(run(line, "--ignore", "Joined").out)["columns"] == {"joined": "ignored", "x": "number"}


def test_a_wide_table_is_not_squeezed_on_a_dumb_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    print_table(range(30), [[1234567] * 30])
    assert capsys.readouterr().out.count("1234567") == 30
