"""A CSV file, saved as people and spreadsheets save it, gives the table that the clean file gives."""

import csv
import datetime
import gzip
import io
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fenlei import read_table
from fenlei.table.files.notes import FileWarning

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [
    [f"{row + 7:05}", ["Zoë Müller", "Doe, J", "Françoise"][row % 3], 1000.5 + 31.25 * row, row, "ab"[row % 2]]
    for row in range(60)
]
NAMES = ["id", "name", "amount", "visits", "y"]
TABLE = pl.DataFrame(ROWS, NAMES, orient="row")


def written(rows=(NAMES, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def read(tmp_path, content, **options):
    (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / "table", **options)


CLEAN = written()
SAME = {
    "clean": CLEAN,
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "spaces": written(delimiter=" "),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "a space after each comma": written(delimiter=";", quoting=csv.QUOTE_STRINGS).replace(";", ", "),
    "Windows line ends": written(lineterminator="\r\n"),
    "old Mac line ends": written(lineterminator="\r"),
    "title": "Customers in 2024\n\n" + CLEAN,
    "title from a spreadsheet": "Customers,,,,\n,,,,\n" + CLEAN + ",,,,\n,,,,\n",
    "export details": "Exported,2024-05-01\nBy,Ann\n" + CLEAN,
    "names of groups": "who,who,what,what,what\n" + CLEAN,
    "comments": "# made by a script, twice\n# really\n" + CLEAN,
    "sep line": "sep=;\n" + written(delimiter=";"),
    "lines of spaces": CLEAN.replace("\n00010", "\n   \n\n00010") + "\n \n",
    "blank lines": CLEAN.replace("\n00010", "\n\n00010") + "\n\n",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on the rows only": written([NAMES, *([*row, ""] for row in ROWS)]),
    "decimal commas": written(delimiter=";").replace(".", ","),
    "gzip": gzip.compress(CLEAN.encode()),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le")},
}


@pytest.mark.parametrize("variant", SAME)
def test_the_same_table(tmp_path, variant):
    assert_frame_equal(read(tmp_path, SAME[variant]), TABLE)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN + "Total,,115342.5,1770,\n", "totals"),
        (CLEAN.encode("cp1252"), "read as Windows-1252"),
        (CLEAN.replace("\n00010", "\n\ufeff" + ",".join(NAMES) + "\n00010"), "1 row.* repeat the header"),
        (CLEAN + "\n(60 rows)\n", "line 63"),
        (written([NAMES, ["", "", "EUR", "times", ""], *ROWS]), "below the header"),
        (written([NAMES, ["", "", "-", "-", ""], *ROWS]), "below the header"),
    ],
)
def test_what_the_reader_decides_is_named(tmp_path, content, note):
    with pytest.warns(FileWarning, match=note):
        assert_frame_equal(read(tmp_path, content), TABLE)


@pytest.mark.parametrize(("encoding", "cities"), [("gbk", ["北京市", "广州市"]), ("big5", ["臺北市", "高雄市"])])
def test_chinese_encodings(tmp_path, encoding, cities):
    content = written([["城市", "人口"], *([cities[row % 2], row] for row in range(20))]).encode(encoding)
    with pytest.warns(FileWarning, match="--encoding"):
        assert read(tmp_path, content)["城市"].to_list() == cities * 10


def test_an_accent_far_down_and_the_encoding_option(tmp_path):
    content = "city,n\n" + "Rome,1\n" * 40_000 + "Zürich,2\n"
    with pytest.warns(FileWarning, match="--encoding"):
        assert read(tmp_path, content.encode("cp1252"))["city"][-1] == "Zürich"
    assert read(tmp_path, "a,b\nЯ,1\n".encode("koi8-r"), encoding="koi8-r")["a"][0] == "Я"
    with pytest.raises(ValueError, match="--encoding"):
        read(tmp_path, content.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "has_header"),
    [
        (ROWS, False),
        ([["00001", "", "", 5, ""], *ROWS], False),
        ([["ab"[row % 2], "xyz"[row % 3]] for row in range(30)], False),
        ([["x", "y"], *(["ab"[row % 2], "yn"[row % 2]] for row in range(30))], True),
        ([[0, 1, 2], *([row * 0.5, 3 * row, row % 2] for row in range(30))], True),
        ([[2019, 2020, 2021, "y"], *([row * 0.5, 3 * row, row, row % 2] for row in range(30))], True),
        ([[400, 410, 420, "kind"], *([row * 0.5, 3 * row, row, "ab"[row % 2]] for row in range(30))], True),
        ([["a", "b"], [1, "x"]], True),
        ([["", "a", "b"], [0, 1.5, "x"], [1, 2.5, "y"]], True),
    ],
)
def test_a_header_is_told_from_data(tmp_path, rows, has_header):
    table = read(tmp_path, written(rows))
    assert table.height == len(rows) - has_header
    assert table.columns[1] == (str(rows[0][1]) if has_header else "column_2")


def test_header_option_and_odd_names(tmp_path):
    assert read(tmp_path, "a,b\nc,d\n", header=False).height == 2
    assert read(tmp_path, "1,5\n2,3\n4,4\n", header=True).columns == ["1", "5"]
    assert read(tmp_path, "a, a ,,^b$,*\n1,2,3,4,5\n").columns == ["a", "a_2", "column_3", "^b$", "*"]
    assert read(tmp_path, '"a" "b"\n"r1" 5 6\n"r2" 7 8\n').row(1, named=True) == {"column_1": "r2", "a": 7, "b": 8}


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("place", [3, 1500])
def test_a_quote_inside_a_field_is_text(tmp_path, separator, place):
    for odd in (['5" disk', "x", '3" nail'], ['"Big" Joe', "x", "x"], ['"Unclosed', "x", "x"], ['"a" and "b"']):
        notes = ["x"] * place + odd + ["x"] * 5
        table = read(
            tmp_path, f"n{separator}note\n" + "".join(f"{n}{separator}{note}\n" for n, note in enumerate(notes))
        )
        assert table.rows() == list(enumerate(notes))


@pytest.mark.parametrize("line", ["7,a", "7,1.5,a,b"])
@pytest.mark.parametrize("place", [3, 1500])
def test_a_line_with_other_fields_is_never_shifted(tmp_path, line, place):
    lines = ["n,x,y", *["1,2.5,a"] * place, line, *["1,2.5,"] * 100]
    with pytest.warns(FileWarning, match=f"line {place + 2} has"):
        table = read(tmp_path, "\n".join(lines))
    assert (table.height, table.row(place)) == (place + 101, (None, None, None))
    with pytest.raises(ValueError, match="line 4 has"):
        read(tmp_path, "\n".join([*lines[:3], line]))


def test_one_column_keeps_its_rows(tmp_path):
    table = read(tmp_path, 'note\nhello there you\n\n"a, b"\nfine\n\n')
    assert table["note"].to_list() == ["hello there you", None, "a, b", "fine"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_frame_equal(read_table("-"), TABLE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "empty"), (" \n\n", "empty"), ("a,b\n", "no rows"), (bytes(range(256)) * 9, "not a table")],
)
def test_no_table(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


@given(
    st.lists(st.text('ab ,;"\n\t|é', max_size=8).map(lambda text: f"x{text}x"), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, notes, separator, line_end):
    day = datetime.date(2024, 1, 31)
    rows = [(number, note, day) for number, note in enumerate(notes)]
    content = written([("n", "note", "day"), *rows], delimiter=separator, lineterminator="\r\n")
    assert read(tmp_path_factory.mktemp("csv"), re.sub("\r\n", line_end, content)).rows() == rows


@pytest.mark.parametrize("end", ["", ",\n,\n", "\n\n"])
def test_a_row_of_missing_cells_keeps_its_place(tmp_path, end):
    assert read(tmp_path, "a,b\n1,2.5\n,\n3,4\n" + end).rows() == [(1, 2.5), (None, None), (3, 4)]


def test_an_empty_row_above_the_totals_goes_with_them(tmp_path):
    with pytest.warns(FileWarning, match="totals"):
        assert_frame_equal(read(tmp_path, CLEAN + ",,,,\nTotal,,115342.5,1770,\n,,,,\n"), TABLE)
