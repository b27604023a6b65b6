"""A file gives the same values in blocks and batches of any size, and Polars' blocks the same as Python's."""

import gzip
import io
import re
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fenlei import GradientBoostingClassifier, read_table
from fenlei.table.files import batches, delimited, parquet
from fenlei.table.files.reading import read_batches

FEATURES = ["n", "x", "day", "note"]
ROWS = 400


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("training") / "table.csv"
    path.write_text("n;x;day;note;y\n1;2.5;31/01/2024;a;0\n2;3;30/01/2024;b;1\n")
    table = read_table(path)
    return GradientBoostingClassifier(n_estimators=1).fit(table.drop("y"), table["y"])


def outcome(read):
    """The rows and the warnings, or else the column or line that the refusal names."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return read(), sorted(str(record.message) for record in caught)
        except ValueError as error:
            return re.sub(r"(column '\w+' \w+).*", r"\1", str(error))


def text(late=(), usual=("7", "2.5", "01/02/2024", "a"), end=""):
    """`late` replaces lines far below the first block."""
    lines = [";".join([*usual, str(row)]) for row in range(ROWS)]
    lines[300 : 300 + len(late)] = late
    return "\n".join(["n;x;day;note;id", *lines, end])


FILES = {
    "plain": text(),
    "a late fraction": text(["7.5;2.5;01/02/2024;a;1"]),
    "a late proof of decimal commas": text(["7;2,5;01/02/2024;a;1"], ("7", "1.250", "01/02/2024", "a")),
    "a late proof in another column": text(["7,5;1;01/02/2024;a;1"], ("7", "1.250", "01/02/2024", "a")),
    "a late ambiguity": text(["16.100;1;01/02/2024;a;1"], ("7", "1", "01/02/2024", "a")),
    "two marks": text(["7;2,5;01/02/2024;a;1"]),
    "a late date the other way round": text(["7;2.5;01/13/2024;a;1"]),
    "other dates throughout": text(usual=("7", "2.5", "2024-02-01", "a")),
    "a few words": text(["refused;2.5;0000-00-00;a;1"] * 40),
    "many words": text([f"word {row};2.5;;a;1" for row in range(40)]),
    "an empty start": text(["7;2.5;01/02/2024 10:30;a;1"], ("", "", "", "")),
    "rows of many lines": text(['7;2.5;;"a\n\n;b;""c""\n";1'] * 50),
    "rows of many lines among stray quotes": text(['7;2.5;;5";1', '7;2.5;;"a' + "\nb" * 2500 + '";1'] * 2),
    "an open quote": text(['7;2.5;;"a;1']),
    "misfits": text(["7;2.5", "", ";;;;", "7;2.5;;a;1;2"], end="(400 rows)"),
    "too many misfits": text(["7;2.5"] * 50),
    "totals": text(end="Total;1;;;"),
    "old Mac line ends": text().replace("\n", "\r"),
    "a late accent": text(["7;2.5;;Zürich;1"]).encode("cp1252"),
    "UTF-16 in gzip": gzip.compress(text(["7;2.5;;北京;1"]).encode("utf-16")),
}
packed = io.BytesIO()
pl.read_csv(FILES["a few words"].encode(), separator=";", schema_overrides={"n": pl.String}).write_parquet(packed)
FILES["Parquet"] = packed.getvalue()


@pytest.fixture
def small_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 1500)
        monkeypatch.setattr(parquet, "BATCH_CELLS", 300)
        monkeypatch.setattr(batches, "_MOST_WITNESSES", 250)
        monkeypatch.setattr("fenlei.table.files.layout._ROWS_ABOVE_TOTALS", 20)

    return shrink


@pytest.mark.parametrize("name", FILES)
def test_batches_hold_what_the_whole_does(model, name, tmp_path, small_batches):
    def in_batches():
        frames = list(read_batches(path, model))
        assert len(frames) >= 3
        return pl.concat(frames, how="vertical_relaxed").select(FEATURES).rows()

    path = tmp_path / "table"
    path.write_bytes(FILES[name].encode() if isinstance(FILES[name], str) else FILES[name])
    whole = outcome(lambda: read_table(path, model).select(FEATURES).rows())
    small_batches()
    assert outcome(in_batches) == whole
    assert outcome(lambda: read_table(path, model).select(FEATURES).rows()) == whole


@pytest.mark.parametrize(("late", "ids"), [("5", [0, 5]), ("007", ["0", "007"])])
def test_ids_are_integers_only_if_all_are(model, tmp_path, small_batches, late, ids):
    (tmp_path / "table").write_text(text([f"7;2.5;;a;{late}"]))
    small_batches()
    assert pl.concat(read_batches(tmp_path / "table", model))["id"].gather([0, 300]).to_list() == ids


def test_an_ambiguity_is_named_by_its_row(model, tmp_path, small_batches):
    (tmp_path / "table").write_text(text(["7;1;;a;1", "16.100;1;;a;1"]).replace("2.5", "1"))
    model = GradientBoostingClassifier(n_estimators=1).fit(pl.DataFrame({"n": np.arange(2)}), [0, 1])
    small_batches()
    with pytest.raises(ValueError, match=r"'16\.100' in row 302"):
        list(read_batches(tmp_path / "table", model))


@settings(max_examples=150)
@given(st.lists(st.sampled_from([",", ",", "\n", "\r\n", "\r", '"', '""', " ", "a", "1.5", "1.5,a,b\n"]), max_size=9))
def test_polars_reads_only_what_it_reads_as_python_does(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("csv") / "table"
    path.write_bytes(("x,y,z\n" + "2.5,a,b\n" * 250 + "".join(pieces) + "\n2.5,a,b").encode())
    fast = outcome(lambda: read_table(path).rows())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "read_regular", lambda *_: None)
        assert outcome(lambda: read_table(path).rows()) == fast
