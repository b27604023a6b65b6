import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fenlei
from fenlei.table.cells import Kind

AMOUNTS = np.random.default_rng(0).uniform(0, 5000, 60).round(2)
DAYS = [datetime.datetime(2024, 1, 1) + datetime.timedelta(int(amount) // 10) for amount in AMOUNTS]
Y = AMOUNTS > 2500
SPELLED = {
    "money": (AMOUNTS, [f"${amount:,.2f}" for amount in AMOUNTS]),
    "comma": (AMOUNTS, [f"{amount:.2f}".replace(".", ",") for amount in AMOUNTS]),
    "marks": (np.r_[np.nan, np.nan, AMOUNTS[2:] // 1], ["?", "-", *(f"{amount // 1:.0f}" for amount in AMOUNTS[2:])]),
    "iso": (DAYS, [f"{day:%Y-%m-%d}" for day in DAYS]),
    "day first": (DAYS, [f"{day:%d/%m/%Y}" for day in DAYS]),
    "clock": (AMOUNTS // 1 * 10, [f"{datetime.timedelta(seconds=amount // 1 * 10)}" for amount in AMOUNTS]),
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("case", SPELLED)
def test_strings_give_the_model_of_their_values(frame, case, tmp_path):
    values, strings = (frame({"a": cells}) for cells in SPELLED[case])
    expected = fenlei.LogisticRegression().fit(values, Y).predict_proba(values)
    fenlei.save(fenlei.LogisticRegression().fit(strings, Y), tmp_path / "model")
    model = fenlei.load(tmp_path / "model")
    assert_allclose(model.predict_proba(strings), expected)
    assert_allclose(model.predict_proba(values), expected)
    assert_allclose([model.predict_proba({"a": cell})[0] for cell in SPELLED[case][1][:5]], expected[:5])
    pl.DataFrame({"a": SPELLED[case][1], "b": Y}).write_csv(tmp_path / "table.csv")
    assert_allclose(model.predict_proba(fenlei.read_table(tmp_path / "table.csv", like=model)), expected)
    with pytest.raises(ValueError, match="'a' holds 'soon'"):
        model.predict({"a": "soon"})


@pytest.mark.parametrize(
    ("form", "cell", "value"),
    [("${}", "$12.50", 12.5), ("${}", "$1,200", 1200), ("{}%", "12.5%", 12.5), ("{} kg", "1.5 kg", 1.5)],
)
def test_whole_amounts_in_training_allow_fractions_later(form, cell, value):
    model = fenlei.LinearRegression().fit(pd.DataFrame({"a": [*map(form.format, range(40))]}), np.arange(40))
    assert_allclose(model.predict({"a": cell}), value)
    assert_allclose(model.predict(pd.DataFrame({"a": [cell, form.format(3)] * 5})), [value, 3] * 5)


def test_network_addresses_are_no_numbers(tmp_path):
    frame = pl.DataFrame({"a": [f"192.168.{100 + at}.{250 - at}" for at in range(60)], "b": Y})
    frame.write_csv(tmp_path / "table.csv")
    assert fenlei.read_table(tmp_path / "table.csv").equals(frame)
    assert fenlei.GaussianNB().fit(frame[["a"]], Y).schema_.kind(0) != Kind.NUMBER


def test_the_search_does_not_take_money_for_an_id():
    X = pd.DataFrame({"amount": SPELLED["money"][1], "noise": np.arange(60) % 7})
    assert_array_equal(fenlei.AutoClassifier(trials=1, models=["trees"]).fit(X, Y).predict(X), Y)


@pytest.mark.parametrize("cells", [np.arange(60), np.r_[np.nan, np.arange(59)], np.arange(60) % 5 / 2])
def test_codes_and_a_few_levels_stay_categories(cells):
    assert fenlei.GaussianNB().fit(pd.DataFrame({"a": [*map(str, cells)]}), Y).schema_.kind(0) == Kind.CATEGORY


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{at % 12 + 1:02}/{at % 5 + 1:02}/2024" for at in range(60)], "may be %d/%m/%Y or %m/%d/%Y"),
        (["refused", *map(str, AMOUNTS[1:])], "'refused' is none"),
    ],
)
def test_a_doubtful_column_is_named(cells, cause):
    with pytest.warns(UserWarning, match=cause):
        assert fenlei.GaussianNB().fit(pd.DataFrame({"a": cells}), Y).schema_.kind(0) == Kind.CATEGORY
