"""Past a limit a file is refused; and a damaged one is read or refused, but nothing else."""

import gzip
import io
import os
import subprocess
import sys

import numpy as np
import pytest
import xlsxwriter
from files.samples import ARFF, LIBSVM, PACKERS, TABLE, table_bytes

from fenlei import GradientBoostingClassifier, read_table
from fenlei.table.files.reading import read_batches


def far_corner():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1), sheet.write(1_048_575, 16_383, 1)
    return file.getvalue()


PAST_A_LIMIT = {
    "columns": lambda: "a," * 100_001 + "\n" + "1," * 100_001,
    "cell": lambda: "a,b\n1," + "x" * 10_000_001,
    "nesting": lambda: '{"a":' * 40 + "1" + "}" * 40,
    "deep nesting": lambda: '{"a":' * 100_000,
    "index": lambda: "1 2000000000:1\n",
    "sparse cells": lambda: "1 99999:1\n" * 10_000,
    "keys": lambda: "".join(f'{{"k{row}":1}}\n' for row in range(30_000)),
    "corner": far_corner,
    "gzip": lambda: gzip.compress(b"1,2\n" * 250_000) * 1000,
    "short lines": lambda: "a," * 1999 + "a\n" + ("1," * 1999 + "1\n") * 200 + "1\n" * 1_000_000,
    "sparse attributes": lambda: "@relation a\n" + "@attribute a real\n" * 9999 + "@data\n" + "{}\n" * 100_000,
}


CAPPED = """
import resource, sys
from fenlei import read_table

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
for path in sys.argv[1:]:
    try:
        print(path, read_table(path).shape)
    except ValueError as error:
        print(error)
"""


@pytest.mark.whole_program
def test_past_a_limit_under_a_cap_on_memory_and_time(tmp_path):
    paths = [tmp_path / name for name in PAST_A_LIMIT]
    for path in paths:
        content = PAST_A_LIMIT[path.name]()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    two_threads = os.environ | {"POLARS_MAX_THREADS": "2", "NUMBA_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", CAPPED, *paths], env=two_threads, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for path, line in zip(paths, run.stdout.splitlines(), strict=True):
        assert "limit" in line.removeprefix(str(path)), line


def test_quotes_that_never_pair_up_take_no_quadratic_time(tmp_path):
    (tmp_path / "table").write_text("a,b\n" + "1,x\n" * 300 + 'a","b\n' * 20_000)
    with pytest.raises(ValueError, match="quotes do not pair up"):
        read_table(tmp_path / "table")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz"])
def test_a_cut_file_is_refused(tmp_path, name):
    whole = table_bytes(TABLE, name)
    for end in np.linspace(20, len(whole) - 1, 12).astype(int):
        (tmp_path / "table").write_bytes(whole[:end])
        with pytest.raises(ValueError, match=r"damaged|cannot be read as Parquet"):
            read_table(tmp_path / "table")


# No Parquet: Polars itself ends the process when a damaged page claims an absurd size.
SEEDS = {
    "csv": TABLE.write_csv().encode(),
    "european": 'Title\n\na;b;c\n1.234,5 €;31/01/2024 10:00;"x ""y"""\n2,5 €;01/02/2024;z\nTotal;;\n'.encode(),
    "arff": ARFF.encode(),
    "libsvm": LIBSVM.encode(),
    "json": TABLE.write_ndjson().encode(),
    "xlsx": table_bytes(TABLE, "a.xlsx"),
} | {packing: pack(table_bytes(TABLE, "a.csv")) for packing, pack in PACKERS.items()}


def mutated(content, random):
    data = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at, other = sorted(random.integers(len(data) + 1, size=2))
        pieces = [b"", bytes([random.choice(list(b"\"',;\t\n\r {}%?:.-0\\\0\xff"))]), data[other : other + 12]]
        data[at : at + random.choice([0, 1, 1, 5])] = pieces[random.integers(3)]
    return bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_mutated_file_is_read_or_refused(tmp_path, seed):
    path, random = tmp_path / "table", np.random.default_rng(0)
    path.write_bytes(SEEDS[seed])
    table = read_table(path)
    model = GradientBoostingClassifier(n_estimators=1).fit(table, np.arange(table.height) % 2)
    for turn in range(int(os.environ.get("FENLEI_FUZZ", 30))):
        path.write_bytes(mutated(SEEDS[seed], random))
        try:
            heights = [frame.height for frame in ([read_table(path)] if turn % 2 else read_batches(path, model))]
        except ValueError as error:
            assert "\n" not in str(error)
            assert str(error).startswith(str(path))
        else:
            assert sum(heights) > 0
