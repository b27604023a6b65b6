import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fenlei

TRAIN = "train churn.csv --target churned --models linear --trials 1"


@pytest.fixture
def churn(run):
    random = np.random.default_rng(0)
    usage = random.normal(size=600)
    left = random.random(600) < 1 / (1 + np.exp(1 - usage))
    table = pl.DataFrame(
        {
            "shop": random.integers(30, size=600),
            "day": np.datetime64("2024-01-01") + random.permutation(600),
            "usage": usage,
            "size": random.integers(1, 4, 600),
            "refund, paid": left * random.gamma(2, 20, 600),
            "churned": np.where(left, "yes", "no"),
        }
    )
    table.write_csv("churn.csv")
    return table


def test_a_leaks_option_can_be_copied_and_new_rows_without_it_are_noticed(run, churn):
    (leak,) = json.loads(run(f"{TRAIN} --json").out)["findings"]
    churn.with_columns(pl.lit(None).alias("refund, paid")).write_csv("next.csv")
    assert "'refund, paid' is empty here" in run("predict churn.fenlei next.csv").err
    result = json.loads(run(f"{TRAIN} --json", *shlex.split(leak["message"].partition("train again with ")[2])).out)
    assert (result["findings"], result["columns"]["refund, paid"]) == ([], "ignored")
    assert run("predict churn.fenlei next.csv").out.startswith("prediction,")


def test_the_options_are_those_of_python(run, churn):
    options = "--weight size --group shop --time day --ignore 5 --metric AUC --positive NO --cost yes=3 --seed 7"
    shown = run(f"{TRAIN} {options} --max-predict-time 60 --report page.html").out
    expected = fenlei.AutoClassifier(
        models=["linear"], trials=1, metric="roc_auc", positive="no", costs={"yes": 3}, random_state=7
    ).fit(churn["day", "usage"], churn["churned"], churn["size"], churn["shop"], churn["day"])
    model = fenlei.load("churn.fenlei")
    assert_allclose(model.oof_proba_, expected.oof_proba_)
    assert_array_equal(model.predict(churn["day", "usage"]), expected.predict(churn))
    assert all(words in shown for words in ("positive class is no", "0.75", "ROC AUC", "later than", "100%"))
    assert "--cost yes=3" in Path("page.html").read_text()


def test_a_terminal_gets_a_live_leaderboard_and_a_log_gets_lines(run, churn, monkeypatch):
    assert "by logistic regression" in run(TRAIN).err
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert all(words in run(TRAIN).err for words in ("Leaderboard", "logistic regression", "Ctrl-C"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--cost 3", "LABEL=COST"),
        ("--cost maybe=3", "not among the classes"),
        ("--positive maybe", "not among the classes"),
        ("--metric speed", "'roc_auc'"),
        ("--trials 0", "trials"),
        ("--ignore usag", "did you mean 'usage'"),
        ("--group churned", "is the target"),
        ("--weight usage", "negative"),
        ("--report churn.fenlei", "are both"),
    ],
)
def test_a_mistake_gets_one_line(run, churn, options, cause):
    printed = run(f"{TRAIN} {options}", status=2)
    assert printed.err.count("\n") == 1
    assert cause in printed.err
