import datetime as dt
import decimal
import io
import json
import re
import zipfile

import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io.arff
import xlsxwriter
from files.samples import ARFF, LIBSVM, PACKERS, TABLE, table_bytes, zipped
from polars.testing import assert_frame_equal

from fenlei import GradientBoostingClassifier, LogisticRegression, read_table
from fenlei.table.files.notes import FileWarning
from fenlei.table.files.reading import read_batches


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", **options)

    return read_content


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.CSV.gz", "a.parquet", "a.xlsx", "a.jsonl"])
def test_what_is_written_is_read_back(read, name):
    assert_frame_equal(read(table_bytes(TABLE, name)), TABLE, rel_tol=1e-15, abs_tol=0)


def test_sheets(read):
    content = workbook(
        notes=[["Read me"]], first=[["Report"], [], TABLE.columns, *TABLE.rows()], second=[["a"], [1.5], ["NA"]]
    )
    with pytest.warns(FileWarning, match="read the sheet 'first'"):
        assert_frame_equal(read(content), TABLE)
    assert read(content, sheet="second")["a"].to_list() == read(content, sheet=3)["a"].to_list() == [1.5, None]
    with pytest.raises(ValueError, match="the sheets are 'notes', 'first', 'second'"):
        read(content, sheet="third")


def test_json(read):
    assert_frame_equal(read(TABLE.write_ndjson()), TABLE, check_exact=True)
    assert_frame_equal(read(json.dumps(TABLE.to_dicts(), default=str, indent=1)), TABLE)
    nested = read('{"a": {"b": 1}, "tags": ["x", "y"]}\n\n{"late": 2}\n')
    assert nested.to_dict(as_series=False) == {"a.b": [1, None], "tags": ["x y", None], "late": [None, 2]}
    with pytest.raises(ValueError, match="line 2 is not valid JSON"):
        read('{"a": 1}\n{"a": }\n')


def test_a_file_s_own_numbers_have_no_marks_between_thousands(read):
    table = read("x;y\n2,5;0\n3;1\n")
    model = GradientBoostingClassifier(n_estimators=1).fit(table.drop("y"), table["y"])
    for cell, number in ((1.234, 1.234), ("1.234", 1234)):
        assert read(json.dumps({"x": cell}), like=model)["x"][0] == number
        assert read(workbook(only=[["x"], [cell]]), like=model)["x"][0] == number


def test_parquet_s_structs_lists_and_unused_strings(read):
    table = pl.DataFrame({"code": ["1", "NA"], "a": [{"b": 1}, {"b": 2}], "tags": [["x", "y"], ["z"]]})
    content = table_bytes(table, "a.parquet")
    assert read(content).rows() == [(1, 1, "x y"), (None, 2, "z")]
    assert read(content, unused=["code"]).rows() == [("1", 1, "x y"), ("NA", 2, "z")]


def test_a_folder_of_parquet_files(tmp_path):
    parts = {"year=2023/b.parquet": {"x": [1], "y": [0]}, "year=2024/a.parquet": {"y": [1], "x": [2.5]}}
    for name, columns in (parts | {"_temporary/c.parquet": {"z": [1]}}).items():
        pl.DataFrame(columns).write_parquet(tmp_path / name, mkdir=True)
    table = read_table(tmp_path)
    assert table.to_dict(as_series=False) == {"x": [1, 2.5], "y": [0, 1], "year": [2023, 2024]}
    model = GradientBoostingClassifier(n_estimators=1).fit(table.drop("y"), table["y"])
    assert_frame_equal(pl.concat(read_batches(tmp_path, model)), table)
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "year=2024" / "d.parquet")
    with pytest.raises(ValueError, match="has the column 'y'"):
        read_table(tmp_path)


def test_arff(read):
    table = read(ARFF)
    assert table.columns == ["the size", "colour", "note", "seen"]
    assert table.rows() == [
        (1.5, "dark blue", "it's, a\nnote", dt.datetime(2024, 2, 1, 10, 30)),
        (None, "NA", "?", None),
        (0, "red", "x", None),
    ]
    for line, cause in (("1,red", "line 11"), ("{9 1}", "line 11"), ("1,green,x,?", "'green' in row 4")):
        with pytest.raises(ValueError, match=cause):
            read(ARFF + line)


@pytest.mark.shared
def test_arff_against_scipy(data_folder):
    path = data_folder / "raw" / "contact-lenses.arff"
    assert read_table(path).rows() == [
        tuple(map(bytes.decode, row)) for row in scipy.io.arff.loadarff(path)[0].tolist()
    ]


def test_libsvm_has_the_columns_of_training(read):
    table = read(LIBSVM)
    assert table.rows() == [(1, 0.5, 0, -2), (-1, 0, 0.001, 0)]
    model = GradientBoostingClassifier(n_estimators=1).fit(table.drop("label"), table["label"])
    assert read("0 1:7\n", like=model).row(0, named=True) == {
        "label": 0,
        "feature_1": 7,
        "feature_2": 0,
        "feature_3": 0,
    }


def test_text_stays_text_in_a_spreadsheet():
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", "{=A1}", "http://example.com", "-1", "-", "00123", "<r><f>&</r>"]
    table = pl.DataFrame({"=name": cells})
    defused = ["'=name", "'=1+1", "'@SUM(A1)", "'+cmd|x", *cells[3:]]
    assert table_bytes(table, "a.csv").decode().splitlines() == defused
    sheet = zipfile.ZipFile(io.BytesIO(table_bytes(table, "a.xlsx"))).read("xl/worksheets/sheet1.xml")
    assert sheet.count(b't="inlineStr"') == len(cells) + 1
    assert pl.read_excel(table_bytes(table, "a.xlsx"))["=name"].to_list() == cells
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_compressed_file(read, packing, name):
    assert_frame_equal(read(PACKERS[packing](table_bytes(TABLE, name))), TABLE)


def test_what_holds_no_one_table_is_named(read):
    with pytest.raises(ValueError, match="a zip of 2 files"):
        read(zipped(b"a,b\n1,2\n", "train.csv", "test.csv"))
    with pytest.raises(ValueError, match="HTML or XML"):
        read("<html><table>\n<tr><td>1</td><td>x y</td></tr>\n")


def test_quotes_after_a_backslash(read):
    table = read("a,note,y\n" + "".join(f'{row},"say \\"hi\\", ok",p\n' for row in range(3)))
    assert table.rows(named=True)[2] == {"a": 2, "note": 'say "hi", ok', "y": "p"}


def test_a_null_in_place_of_an_object(read):
    table = read('{"n": 1, "address": {"city": "Köln"}}\n{"n": 2, "address": null}\n')
    assert table.to_dict(as_series=False) == {"n": [1, 2], "address.city": ["Köln", None]}
    model = GradientBoostingClassifier(n_estimators=1).fit(table, [0, 1])
    assert read('{"n": 3, "address": null}', like=model).rows(named=True) == [{"n": 3, "address.city": None}]


@pytest.mark.parametrize(
    ("pattern", "cell", "value"),
    [
        ("yyyy-MM-dd'T'HH:mm:ss.SSS", "2001-04-03T12:12:12.123", dt.datetime(2001, 4, 3, 12, 12, 12, 123_000)),
        ("yyyy-MM-dd'T'HH:mm:ssZ", "2001-04-03T12:12:12+0200", dt.datetime(2001, 4, 3, 10, 12, 12)),
        ("yyyy-MM-dd hh:mm a", "2001-04-03 01:12 PM", dt.datetime(2001, 4, 3, 13, 12)),
        ("d/M/yyyy", "3/4/2001", dt.date(2001, 4, 3)),
        ("dd MMMM yyyy", "03 April 2001", dt.date(2001, 4, 3)),
        ("dd-MMM-yy", "03-Apr-01", dt.date(2001, 4, 3)),
        ("EEE MMM dd yyyy", "Tue Apr 03 2001", dt.date(2001, 4, 3)),
        ("'day' D yyyy", "day 93 2001", dt.date(2001, 4, 3)),
        ("HH:mm:ss", "12:13:14", dt.time(12, 13, 14)),
    ],
)
def test_arff_dates_have_java_s_patterns(read, pattern, cell, value):
    assert read(f'@relation r\n@attribute d date "{pattern}"\n@data\n"{cell}"\n').item() == value


def test_an_arff_date_field_that_is_not_read_is_named(read):
    with pytest.raises(ValueError, match="holds 'ww'"):
        read("@relation r\n@attribute d date yyyy-ww\n@data\n2001-14\n")


def test_arff_comments_escapes_and_omitted_dates_are_as_in_weka(read):
    header = "@relation r\n@attribute d date\n@attribute e {a,b} % {c}\n@attribute s string\n@data\n"
    table = read(header + "{1 b,2 'a\\101\\%'} % {x}\n2001-04-03T12:12:12,a,x% c\n")
    assert table.rows() == [(dt.datetime(1970, 1, 1), "b", "aA%"), (dt.datetime(2001, 4, 3, 12, 12, 12), "a", "x")]


@pytest.mark.parametrize(("pattern", "cell"), [("%H:%M:%S", "13:30:00"), ("%I:%M %p", "01:30 PM")])
def test_a_given_pattern_of_a_time_of_day(read, pattern, cell):
    assert read(f"at,n\n{cell},1\n", formats={"at": pattern})["at"][0] == dt.time(13, 30)


@pytest.mark.parametrize("content", ["1 1:2", "1\tqid:7\t1:2\n", "1 1:2#note\n"])
def test_libsvm_s_first_line(read, content):
    assert read(content).rows(named=True) == [{"label": 1, "feature_1": 2}]


def test_half_a_character_in_json(read):
    table = read(r'{"a\ud83d": "x\ud83d", "b": "\ud83d\ude00"}')
    assert table.rows(named=True) == [{"a\ufffd": "x\ufffd", "b": "😀"}]


@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-32-be"])
def test_utf_32_without_a_mark(read, encoding):
    assert read("a,b\n1,é\n2,x\n".encode(encoding)).rows() == [(1, "é"), (2, "x")]


def test_parquet_s_nested_columns_are_as_in_json(read):
    row = {"*": [[1, 2], [3]], "^a$": {"b": 1}, "items": [{"n": 1, "name": "x"}, {"n": 2, "name": "y"}]}
    expected = [{"*": "1 2 3", "^a$.b": 1, "items": "1 x 2 y"}]
    assert read(table_bytes(pl.DataFrame([row]), "a.parquet")).rows(named=True) == expected
    assert read(json.dumps(row)).rows(named=True) == expected


def test_parquet_s_maps_and_arrays(read):
    table = pl.DataFrame(
        {"map": [{"k": 1}, None], "array": [[1, 2], None]},
        {"map": pl.Map(pl.String, pl.Int64), "array": pl.Array(pl.Int64, 2)},
    )
    assert read(table_bytes(table, "a.parquet")).rows() == [("k 1", "1 2"), (None, None)]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.xlsx", "a.xlsx.gz"])
def test_ids_of_types_that_only_parquet_holds(read, name):
    tagged = pl.Series(["x"]).ext.to(pl.Extension("arrow.json", pl.String))
    table = pl.DataFrame({"uuid": [b"\xff\x0a"], "span": [dt.timedelta(days=1, hours=2)], "tagged": tagged})
    assert read(table_bytes(table, name), header=True).rows() == [("ff0a", "P1DT2H", "x")]


def test_a_spreadsheet_shows_each_value_whole():
    values = [dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 10, 30), dt.time(10, 30)]
    unfit = [dt.date(1850, 1, 2), 10**16 + 1, decimal.Decimal(10**19 + 1)]
    table = pl.DataFrame([[*values, *unfit]], ["a", "b", "c", "*", "^e$", "f"], orient="row")
    content = table_bytes(table, "a.xlsx")
    styles = zipfile.ZipFile(io.BytesIO(content)).read("xl/styles.xml").decode()
    assert re.findall('formatCode="(.*?)"', styles) == ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss"]
    cells = fastexcel.read_excel(content).load_sheet(0).to_polars().row(0)
    assert (cells[0].date(), cells[1], cells[2].time(), *cells[3:]) == (*values, *map(str, unfit))


def test_a_sheet_reads_as_its_csv_with_percentages_blank_rows_and_new_errors(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        built_in, own, literal = (book.add_format({"num_format": code}) for code in (9, "0.000%", '0"%"'))
        sheet.write_row(0, 0, ["a", "b", "c", "d"])
        for row, (a, b) in {1: (0.07, 0.01234), 3: (-0.25, 0.02345), 4: (1, 0.03456)}.items():
            sheet.write(row, 0, a, built_in)
            sheet.write_formula(row, 1, f"={b}", own, b)
            sheet.write(row, 2, row, literal)
            sheet.write_formula(row, 3, "=1", None, "#REF!" if row == 3 else row)
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(spilled := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"#REF!", b"#SPILL!"))
    with pytest.warns(FileWarning, match=r"1 empty row\(s\) inside the table"):
        table = read(spilled.getvalue())
    expected = read("a,b,c,d\n7%,1.234%,1,1\n\n-25%,2.345%,3,\n100%,3.456%,4,4\n")
    assert_frame_equal(table, expected)
    assert table.column_formats == expected.column_formats


@pytest.mark.parametrize(("cell", "value"), [("1e+05", 1e5), ("1e-05", 1e-5), ("9" * 20, 1e20)])
def test_a_number_without_a_mark_is_read_in_batches_as_in_training(read, tmp_path, cell, value):
    table = read("salary,y\n" + "".join(f"{cell if at == 700 else at},{at % 2}\n" for at in range(1, 1000)))
    model = GradientBoostingClassifier(n_estimators=1).fit(table.drop("y"), table["y"])
    assert pl.concat(read_batches(tmp_path / "table", model))["salary"][699] == table["salary"][699] == value


def test_parquet_s_strings_are_read_as_a_csv_s(read, tmp_path):
    strings = pl.DataFrame(
        {
            "day": ["31/01/2024", "01/02/2024", None],
            "amount": ["$1,200.50", "$3", "?"],
            "n": ["1", "2", "30"],
            "zip": ["007", "008", "009"],
            "city": [" Köln", "Köln", "N/A"],
        }
    )
    expected, table = read(strings.write_csv()), read(table_bytes(strings, "a.parquet"))
    assert table.row(0) == (dt.date(2024, 1, 31), 1200.5, 1, "007", "Köln")
    assert_frame_equal(table, expected)
    assert table.column_formats == expected.column_formats
    model = GradientBoostingClassifier(n_estimators=1).fit(table, [0, 1, 0])
    strings[1].with_columns(id=pl.lit("12")).write_parquet(tmp_path / "later")
    assert pl.concat(read_batches(tmp_path / "later", model)).rows() == [(*table.row(1), "12")]
    with pytest.raises(ValueError, match="'day' is ambiguous"):
        read_table(tmp_path / "later")


def test_a_list_of_numbers_is_no_number_with_spaces_between_thousands(read):
    table = pl.DataFrame({"items": [[101, 205], [7, 300, 412]]})
    for name in ("a.parquet", "a.jsonl"):
        assert read(table_bytes(table, name))["items"].to_list() == ["101 205", "7 300 412"]


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+01:00", "Asia/Kolkata"])
def test_parquet_s_times_in_any_zone(tmp_path, zone):
    moment = dt.datetime(2024, 1, 2, 22, 30, tzinfo=dt.UTC)
    kind = pa.timestamp("ms", zone)
    columns = {
        "at": pa.array([moment], kind),
        "in": pa.array([{"at": moment}], pa.struct({"at": kind})),
        "all": pa.array([[moment]], pa.list_(kind)),
    }
    pq.write_table(pa.table(columns), tmp_path / "table")
    at, inner, listed = read_table(tmp_path / "table").row(0)
    assert at == inner == dt.datetime.fromisoformat(listed) == moment


@pytest.mark.parametrize(
    ("content", "line"),
    [("1,3 4:0.5 5:1\n2 1:2\n", 1), ("2 1:2\n1,3 4:0.5\n", 2), (" 1:2 3:1\n1,3 4:0.5\n", 1), ("1,3\n2 4:0.5\n", 1)],
)
def test_multi_label_libsvm_is_refused(read, content, line):
    with pytest.raises(ValueError, match=f"multi-label LIBSVM file: line {line} "):
        read(content)


def test_a_date_and_a_time_are_not_libsvm(read):
    assert read("2024-01-02 10:30\n2024-01-03 11:30\n").row(0) == (dt.date(2024, 1, 2), dt.time(10, 30))
    assert read("1,2024-01-02 10:30\n2,2024-01-03 11:30\n").row(0) == (1, dt.datetime(2024, 1, 2, 10, 30))


@pytest.mark.parametrize("code", [46, "[h]:mm", "[HH]:MM:SS", "[mm]:ss", 20, "hh:mm:ss;@"])
def test_durations_in_a_sheet_and_in_its_csv(read, code):
    spans = [dt.timedelta(hours=hours) for hours in (6, 24, 36.5, 1682.0001, -1.5)]
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column(
            0, 0, ["span", *(span / dt.timedelta(1) for span in spans)], book.add_format({"num_format": code})
        )
    assert read(file.getvalue())["span"].to_list() == spans
    assert read("span\n6:00:00\n24:00:00\n36:30:00\n1682:00:00.36\n-1:30:00\n")["span"].to_list() == spans


def test_a_date_of_which_a_sheet_shows_only_the_time_stays_a_date(read):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "h:mm"}) as book:
        book.add_worksheet().write_column(0, 0, ["at", moment := dt.datetime(2024, 1, 2, 10, 30)])
    assert read(file.getvalue()).item() == moment


def test_a_duration_is_on_one_scale_below_and_above_a_day(read):
    short = read("span\n1:00\n2:00\n20:00\n22:00\n")
    model = LogisticRegression().fit(short, [0, 0, 1, 1])
    chances = model.predict_proba(read("span\n2:00\n30:00\n", like=model))
    assert chances[0] == pytest.approx(model.predict_proba(short)[1])
    assert model.classes_[chances[1].argmax()] == 1


def test_minutes_beside_hours_are_not_taken_for_hours(read):
    assert read("lap\n45:30\n59:10\n1:02:03\n")["lap"].to_list() == ["45:30", "59:10", "1:02:03"]


def test_what_differs_by_an_apostrophe_stays_distinct_in_csv():
    table = pl.DataFrame({"=a": ["=b", "'b"], "'=a": ["'=b", "''=b"]})
    assert table_bytes(table, "a.csv").decode().splitlines() == ["'=a,''=a", "'=b,''=b", "'b,'''=b"]
