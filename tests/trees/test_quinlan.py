import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io.arff
from numpy.testing import assert_allclose

from fenlei import C45Classifier, ID3Classifier

WEKA = Path("/usr/share/java/weka.jar")


def read_arff(path):
    frame = pd.DataFrame(scipy.io.arff.loadarff(path)[0])
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].map(lambda cell: cell.decode().strip("'")).replace("?", None)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


@pytest.mark.shared
def test_the_weather_example(data_folder):
    X, y = read_arff(data_folder / "raw" / "weather.nominal.arff")
    model = ID3Classifier().fit(X, y)
    table = model.split_table(X, y).to_pandas().set_index("column")
    assert_allclose(table.entropy, 0.940, atol=5e-4)
    assert_allclose(
        table.gain[["outlook", "humidity", "windy", "temperature"]], [0.247, 0.152, 0.048, 0.029], atol=5e-4
    )
    assert table.gain_ratio["outlook"] == pytest.approx(0.156, abs=5e-4)
    assert table.gini["outlook"] == pytest.approx(12 / 35)
    assert model.get_n_leaves() == 5
    sunny = model.split_table(X, y, node=3).to_pandas().set_index("column")
    assert_allclose(sunny.gain[["humidity", "temperature", "windy"]], [0.971, 0.571, 0.020], atol=5e-4)


def leaves(text):
    """Each leaf that has rows, as its tests → (weight, weight in other classes)."""
    found, path = {}, []
    for line in text.strip().splitlines():
        test, _, outcome = line.replace("|   ", "").partition(": ")
        name, relation, value = test.split()
        path[line.count("|") :] = [(name, relation, round(float(value), 5) if relation != "=" else value)]
        if outcome and float((sizes := re.search(r"\((.*)\)", outcome)[1].split("/"))[0]):
            found[tuple(path)] = [float(sizes[0]), float(sizes[1]) if sizes[1:] else 0]
    return found


def assert_as_j48(X, y, folder, model, *options):
    """Both get the columns and the levels under plain names."""
    if not (WEKA.exists() and shutil.which("java")):
        pytest.skip("Weka is not installed")
    frame, header = pd.DataFrame(), ["@relation test"]
    for number, (_, column) in enumerate(X.assign(target=y).items()):
        kind = "numeric"
        if column.dtype.kind not in "if":
            levels = {level: f"v{code}" for code, level in enumerate(sorted(column.dropna().unique()))}
            column, kind = column.map(levels), "{" + ",".join(levels.values()) + "}"
        frame[f"a{number}"] = column
        header.append(f"@attribute a{number} {kind}")
    rows = frame.to_csv(header=False, index=False, na_rep="?")
    (folder / "rows.arff").write_text("\n".join([*header, "@data", rows]))
    command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", folder / "rows.arff", "-no-cv", *options]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected = leaves(re.search(r"-----\n(.*?)Number of Leaves", output, re.DOTALL)[1])
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    actual = leaves(model.fit(X, y).export_text())
    model.tree_.validate()
    assert actual.keys() == expected.keys()
    assert_allclose([actual[path] for path in expected], list(expected.values()), atol=0.011)
    right = int(re.search(r"Correctly Classified Instances\s+(\d+)", output)[1])
    assert (model.predict(X) == y).sum() == pytest.approx(right, abs=len(y) // 500)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["vote", "labor", "contact-lenses"])
def test_c45_builds_j48s_tree_on_wekas_files(name, data_folder, tmp_path):
    assert_as_j48(*read_arff(data_folder / "raw" / f"{name}.arff"), tmp_path, C45Classifier())


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "parameters", "options"),
    [
        ("soybean", {}, []),
        ("credit_g", {}, []),
        ("vehicle", {}, []),
        ("adult", {}, []),
        (
            "credit_g",
            {"subtree_raising": False, "confidence": 0.1, "min_samples_leaf": 4},
            ["-S", "-C", "0.1", "-M", "4"],
        ),
        ("soybean", {"prune": False}, ["-U"]),
    ],
)
def test_c45_builds_j48s_tree(name, parameters, options, public_set, tmp_path):
    X, y = public_set(name)
    assert_as_j48(X[:4000], y[:4000], tmp_path, C45Classifier(**parameters), *options)


def two_level_table():
    rows = [("a", "p", 0)] * 6 + [("a", "q", 1)] * 3 + [("b", "p", 1)] * 9 + [("b", "q", 1)] * 3 + [("b", "r", 1)] * 6
    X = pd.DataFrame(rows, columns=["first", "second", "y"])
    return X, X.pop("y")


def test_a_missing_cell_spreads_in_c45_and_stops_in_id3():
    X, y = two_level_table()
    new = pd.DataFrame({"first": [None, "a"], "second": ["p", "r"]})
    assert_allclose(C45Classifier().fit(X, y).predict_proba(new)[:, 0], [9 / 27, 6 / 9])
    assert_allclose(ID3Classifier().fit(X, y).predict_proba(new)[:, 0], [6 / 27, 6 / 9])


def test_c45_does_not_depend_on_the_scale_of_fractional_weights():
    X, y = two_level_table()
    assert C45Classifier().fit(X, y, np.full(27, 1 / 27)).export_text() == C45Classifier().fit(X, y).export_text()


def test_id3_goes_on_through_a_split_without_gain():
    X = pd.DataFrame({"a": list("ppqq"), "b": list("pqpq")})
    assert ID3Classifier().fit(X, [0, 1, 1, 0]).predict(X).tolist() == [0, 1, 1, 0]


def test_the_split_table_of_c45_has_its_corrections():
    X = pd.DataFrame({"size": [1, 2, 3, 4, 5, 6, 7, 8, np.nan, np.nan]})
    y = [0, 0, 0, 0, 1, 1, 1, 1, 0, 1]
    row = C45Classifier().fit(X, y).split_table(X, y).row(0, named=True)
    assert row["test"] == "size <= 4 | > 4"
    assert row["gain"] == pytest.approx(0.8 - np.log2(5) / 10)
    assert row["split_information"] == pytest.approx(-0.8 * np.log2(0.4) - 0.2 * np.log2(0.2))
