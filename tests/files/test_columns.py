"""What a column means: decided from all its cells, stored in a model, and reused."""

import datetime as dt
import pickle

import polars as pl
import pytest
from sklearn.model_selection import train_test_split

import fenlei
from contract.estimators import make, target_for
from fenlei import GradientBoostingClassifier, read_table
from fenlei.table.files.notes import FileWarning

pytestmark = pytest.mark.filterwarnings("error::fenlei.table.files.notes.FileWarning")


@pytest.fixture
def read(tmp_path):
    def read_columns(separator=";", like=None, formats=None, **columns):
        columns["y"] = [row % 2 for row in range(len(next(iter(columns.values()))))]
        pl.DataFrame(columns).write_csv(tmp_path / "table.csv", separator=separator)
        return read_table(tmp_path / "table.csv", like, formats=formats)

    return read_columns


@pytest.fixture
def train(read):
    def fit(**columns):
        table = read(**columns)
        return GradientBoostingClassifier(n_estimators=1).fit(table.drop("y"), table["y"])

    return fit


DAY = dt.date(2024, 1, 31)
MEANINGS = [
    (["1", " ", "?", "NA", "N/A", "#DIV/0!", " 2 "], [1, None, None, None, None, None, 2], "number"),
    (["1.5", "NaN", "1e3", "-"], [1.5, None, 1000, None], "decimal-point"),
    (["16.100", "2.5"], [16.1, 2.5], "decimal-point"),
    (["16.100", "0.250"], [16.1, 0.25], "decimal-point"),
    (["16.100", "2,5"], [16100, 2.5], "decimal-comma"),
    (["16.100", "1.000.000"], [16100, 1e6], "decimal-comma"),
    (["1,234.5", "(2,000)", "12,34,567"], [1234.5, -2000, 1234567], "decimal-point"),
    (["1\xa0234,5", "−3"], [1234.5, -3], "decimal-comma"),
    (["1,5-", "2"], [-1.5, 2], "decimal-comma"),
    (["1'234", "１２"], [1234, 12], "number"),
    (["$1,200.50", "-$3"], [1200.5, -3], "decimal-point $"),
    (["R$ 1.234,50", "R$ 3"], [1234.5, 3], "decimal-comma R$"),
    (["2024-01", "2023-12"], [dt.date(2024, 1, 1), dt.date(2023, 12, 1)], "%Y-%m"),
    (["2011-12", "2012-13"], None, "string"),
    (["01/2024"], [dt.date(2024, 1, 1)], "%m/%Y"),
    (["Jan 2024", "March 2024"], [dt.date(2024, 1, 1), dt.date(2024, 3, 1)], "%B %Y"),
    (["Dec-2011"], [dt.date(2011, 12, 1)], "%B-%Y"),
    (["Spring 2024", "May 2024"], None, "string"),
    (["1.2.3", "2.10.1", "2.10.11"], None, "string"),
    (["1/31/49", "1/31/50"], [dt.date(2049, 1, 31), dt.date(1950, 1, 31)], "%m/%d/%y"),
    (["31JAN2024"], [DAY], "%d %B %Y"),
    (["2024. 1. 31."], [DAY], "%Y.%m.%d."),
    (["Wednesday, January 31, 2024"], [DAY], "%A, %B %d, %Y"),
    (["Wed, 31 Jan 2024 10:00:00 GMT"], [dt.datetime(2024, 1, 31, 10)], "%A, %d %B %Y"),
    ([" $ -   ", "$-", " $ 1,200.50 ", " $ (35.00)", "-"], [0, 0, 1200.5, -35, None], "decimal-point $"),
    ([" -   € ", " -   € ", " 1.200,50 € "], [0, 0, 1200.5], "decimal-comma €"),
    (["12,5 kg", "3 kg"], [12.5, 3], "decimal-comma kg"),
    (["1.5K", "3.25K", "15K", "950", "2M"], [1500, 3250, 15_000, 950, 2e6], "decimal-point K"),
    (["3万", "12万", "8000"], [30_000, 120_000, 8000], "number 万"),
    (["00123", "456"], ["00123", "456"], "string"),
    (["89012345678901234567890", "89012345678901234567891"], None, "string"),
    (["1", "2", "3", "5+"], None, "string"),
    (["None", "unknown", "?", "NA"], ["None", "unknown", None, None], "string"),
    (["EU", "NA", "AS"], None, "string"),
    (["e\u0301 ", "é\0"], ["é", "é"], "string"),
    (["TRUE", "false", "?"], [True, False, None], "boolean"),
    (["31/01/2024", "1/2/2024"], [DAY, dt.date(2024, 2, 1)], "%d/%m/%Y"),
    (["1/31/24", "1/2/24"], [DAY, dt.date(2024, 1, 2)], "%m/%d/%y"),
    (["01.02.2024", "NA"], [dt.date(2024, 2, 1), None], "%d.%m.%Y"),
    (["1. 2. 2024"], [dt.date(2024, 2, 1)], "%d.%m.%Y"),
    (["31 Jan 2024", "31 January 2024"], [DAY, DAY], "%d %B %Y"),
    (["2024年1月31日"], [DAY], "%Y年%m月%d日"),
    (["2024-01-31", "2024-01-31T12:00:00+02:00"], [dt.datetime(2024, 1, 31, h) for h in (0, 10)], "%Y-%m-%d"),
    (["1/31/2024 3:04 PM"], [dt.datetime(2024, 1, 31, 15, 4)], "%m/%d/%Y"),
    (["9:30", "17:00:05"], [dt.time(9, 30), dt.time(17, 0, 5)], "%H:%M"),
]


@pytest.mark.parametrize(("cells", "values", "spelling"), MEANINGS)
def test_meanings(read, cells, values, spelling):
    table = read(x=cells)
    assert (table["x"].to_list(), table.column_formats["x"]) == (values or cells, spelling)


@pytest.mark.parametrize(
    ("usual", "last", "first_value"),
    [
        ("16.100", "2,5", 16100),
        ("12", "0.5", 12),
        ("120", "007", "120"),
        ("01/02/2024", "1/31/2024", dt.date(2024, 1, 2)),
    ],
)
def test_the_last_cell_can_decide(read, usual, last, first_value):
    assert read(x=[usual] * 3001 + [last])["x"][0] == first_value


def test_an_ambiguous_column_follows_its_file_or_is_refused(read):
    assert read(x=["16.100", "7"], other=["2,5", "1"])["x"][0] == 16100
    assert read(x=["16.100", "7"], other=["2.5", "1"])["x"][0] == 16.1
    assert read(",", x=["16.100", "7"])["x"][0] == 16.1
    assert read(x=["01/02/2024"], other=["31/01/2024"])["x"][0] == dt.date(2024, 2, 1)
    with pytest.raises(ValueError, match=r"'x' is ambiguous: '16.100' in row 2 .* --format 'x=decimal-comma'"):
        read(x=["7", "16.100"])
    with pytest.raises(ValueError, match=r"'01/02/2024' in row 1 may be 2024-02-01 or 2024-01-02"):
        read(x=["01/02/2024"])


def test_formats_can_be_given(read, train):
    assert read(x=["01/02/2024"], formats={"x": "%m/%d/%Y"})["x"][0] == dt.date(2024, 1, 2)
    assert read(x=["16.100"], formats={"1": "decimal-comma"})["x"][0] == 16100
    assert read(x=["007", "12"], formats={"x": "number"})["x"].to_list() == [7, 12]
    model = train(x=["1.5", "2.5"], z=["red", "red wine"], formats={"x": "category", "z": "text"})
    assert [model.schema_.kind(column).name for column in range(2)] == ["CATEGORY", "TEXT"]
    with pytest.raises(ValueError, match="'colour' is not a format"):
        read(x=["1"], formats={"x": "colour"})


def test_a_few_words_among_numbers_are_missing_and_named(read):
    with pytest.warns(FileWarning, match="'about 12' in row 31"):
        assert read(x=[*map(str, range(30)), "about 12"])["x"].to_list() == [*range(30), None]


@pytest.mark.parametrize("cells", [["1.5", "2.5", "3,5"], ["25/01/2024", "26/01/2024", "01/27/2024"]])
def test_a_column_of_two_formats_is_refused(read, cells):
    with pytest.raises(ValueError, match="in row 3"):
        read(x=cells)


@pytest.mark.parametrize("kind", [GradientBoostingClassifier, fenlei.AutoClassifier])
def test_a_model_stores_the_formats_of_its_file(kind, read, tmp_path):
    table = read(day=[f"{day}/01/2024" for day in range(1, 31)], x=[f"{row},5" for row in range(30)])
    fenlei.save(make(kind).fit(table.drop("y"), target_for(kind, table["y"].to_numpy())), tmp_path / "model")
    later = read(like=fenlei.load(tmp_path / "model"), day=["01/02/2024"], x=["16.100"])
    assert later.row(0)[:2] == (dt.date(2024, 2, 1), 16100)


def test_formats_survive_the_usual_steps(read):
    table = read(x=["1,5", "2", "3", "4"])
    for part in (
        table.filter(pl.col("x") > 2).select("x"),
        table[:2, ["x"]],
        train_test_split(table)[0],
        pickle.loads(pickle.dumps(table)),
    ):
        assert part.column_formats["x"] == "decimal-comma"


def test_prediction_keeps_the_kinds_of_training(read, train):
    model = train(code=["007", "12"], region=["EU", "AS"], amount=["1.5", "2"])
    later = read(like=model, CODE=["12", "13"], region=["NA", "EU"], amount=["007", "16.100"], extra=["01/02/2024"] * 2)
    assert later.drop("y").rows() == [("12", None, 7, "01/02/2024"), ("13", "EU", 16.1, "01/02/2024")]
    assert later.columns[0] == "code"
    assert read(like=train(region=["EU", "AS", "NA"]), region=["NA"])["region"][0] == "NA"
    with pytest.raises(ValueError, match="'amount' holds 'high' in row 1"):
        read(like=model, amount=["high", "low"])


def test_a_later_file_may_only_change_a_format_where_it_leaves_no_doubt(read, train):
    model = train(day=["31/01/2024", "30/01/2024"], a=["1.5", "2"], b=["1.5", "2"])
    assert read(like=model, a=["2,5"], b=["1,250"]).row(0)[:2] == (2.5, 1.25)
    with pytest.warns(FileWarning, match="in training it was %d/%m/%Y"):
        assert read(like=model, day=["2024-01-31"])["day"][0] == DAY
    with pytest.raises(ValueError, match="'01/13/2024' in row 3"):
        read(like=model, day=["01/02/2024", "01/03/2024", "01/13/2024"])
    with pytest.raises(ValueError, match="percentages"):
        read(like=model, a=["12%"])


def test_a_model_from_a_frame_gives_its_kinds(read):
    frame = pl.DataFrame({"zip": ["10115", "20095"], "n": [1.0, 2.0], "day": [DAY, DAY]})
    model = GradientBoostingClassifier(n_estimators=1).fit(frame, [0, 1])
    assert read(like=model, zip=["10115"], n=["007"], day=["2024-01-31"]).row(0)[:3] == ("10115", 7, DAY)


@pytest.mark.parametrize("note", ["plain", "a. b."])
def test_a_late_mark_between_thousands(read, note):
    assert read(x=["2,5"] * 3001 + ["1.200"], note=[note] * 3002)["x"][-1] == 1200


def test_padded_cells(read):
    table = read(a=[" 1", "2 "], b=[" 1,5 ", " "], c=[" 31/01/2024 ", None], d=[" x", "x"], e=[" 01", " 02"])
    assert table.drop("y").rows() == [(1, 1.5, DAY, "x", "01"), (2, None, None, "x", "02")]


def test_dates_that_a_spreadsheet_shows_as_numbers(read, train):
    with pytest.warns(FileWarning, match="read as serial-date"):
        later = read(like=train(day=["31/01/2024", "30/01/2024"]), day=["45322", "45322,75"])
    assert later["day"].to_list() == [dt.datetime(2024, 1, 31, hour) for hour in (0, 18)]
    assert read(day=["45322"], formats={"day": "serial-date"})["day"][0] == DAY


def test_percentages_that_lost_their_sign_are_refused(read, train):
    model = train(rate=["45%", "2.5%"])
    assert read(like=model, rate=["12 %"])["rate"][0] == 12
    with pytest.raises(ValueError, match="holds no percentages"):
        read(like=model, rate=["0.12"])


def test_a_column_that_the_model_does_not_use_is_never_refused(read, train):
    later = read(like=train(first_name=["a", "b"]), **{"First Name": ["a"] * 3}, other=["1.5", "2.5", "3,5"])
    assert later.row(2)[:2] == ("a", "3,5")
    assert later.columns[0] == "first_name"


@pytest.mark.parametrize(
    ("cells", "labels"), [(["Yes", "yes", "Yes", "No", "NO", "No"], "Yes Yes Yes No No No"), ([*"yYyn"], "y y y n")]
)
def test_a_label_has_one_spelling(read, cells, labels):
    with pytest.warns(FileWarning, match="verbatim"):
        assert read(x=cells, formats={"x": "label"})["x"].to_list() == labels.split()
    assert read(x=cells, formats={"x": "verbatim"})["x"].to_list() == cells


@pytest.mark.parametrize(
    "cells", [["a", "A", "y", "Y"], ["AA", "Aa", "aa"], ["lower", "LOWER"], ["1.1", "1.10", "2"], ["a b", "a_b", "c"]]
)
def test_labels_whose_case_is_their_meaning(read, cells):
    assert read(x=cells, formats={"x": "label"})["x"].to_list() == cells
