import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from fenlei import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

X = pd.DataFrame(
    {"plan": ["basic"] * 4 + ['"gold"', "silver"] * 3, "age": [20, 30, 50, np.nan, 20, 30, 50, 60, 70, 25]}
)
y = ["stays", "stays", "leaves", "leaves"] + ["upgrades"] * 6


def test_text_rules_and_graph_use_the_users_words():
    model = DecisionTreeClassifier().fit(X, y)
    assert model.export_text() == (
        "plan = basic\n|   age <= 40: stays (2)\n|   age > 40 or missing: leaves (2)\nplan != basic: upgrades (6)\n"
    )
    assert model.export_text(max_depth=1).startswith("plan = basic: leaves (4/2) …\n")
    assert model.export_rules()[1] == "IF plan = basic AND (age > 40 or missing) THEN leaves (2)"
    assert model.decision_steps(X[:1]) == [["plan = basic", "age <= 40"]]
    assert '0 -> 1 [label="= \\"gold\\""];' in ID3Classifier().fit(X, y).export_graphviz()


@pytest.mark.parametrize(
    ("column", "tests"),
    [
        (pd.to_datetime(["2020-01-01", "2020-01-03"]), ["<= 2020-01-02", "> 2020-01-02"]),
        ([False, True], ["= False", "= True"]),
        ([np.nan, 3], ["is missing", "is not missing"]),
        ([1.7e9, 1.7e9 + 1], ["<= 1700000000.5", "> 1700000000.5"]),
    ],
)
def test_each_kind_of_column_reads_naturally(column, tests):
    text = DecisionTreeRegressor().fit(pd.DataFrame({"c": column}), [0, 2.5]).export_text()
    assert text == f"c {tests[0]}: 0 (1)\nc {tests[1]}: 2.5 (1)\n"


def test_a_tree_without_a_split():
    model = DecisionTreeClassifier().fit(np.ones((4, 1)), [0, 1, 1, 1])
    assert (model.export_text(), model.export_rules()) == ("1 (4/1)\n", ["IF true THEN 1 (4/1)"])
    assert model.feature_importances_.tolist() == [0]
    assert model.split_table(np.ones((4, 1)), [0, 1, 1, 1])["gain"].to_list() == [None]


def test_the_split_table_of_cart():
    table = DecisionTreeClassifier().fit(X, y).split_table(X, y)
    assert table["gini"][0] == pytest.approx(0.4 * 0.5)
    assert table["gain_ratio"][0] == pytest.approx(1)


def test_mistakes_are_named():
    with pytest.raises(NotFittedError):
        ID3Classifier().export_text()
    with pytest.raises(ValueError, match="no node 9"):
        DecisionTreeClassifier().fit(X, y).split_table(X, y, node=9)
