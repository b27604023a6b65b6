import bz2
import datetime as dt
import gzip
import io
import lzma
import zipfile

import polars as pl

from fenlei.table.files.writing import write_table

TABLE = pl.DataFrame(
    {
        "id": ["007", "008", "009"],
        "x": [1 / 3, 1e-12, None],
        "n": [1, 2, 3],
        "day": [dt.date(2024, 2, day) for day in (1, 2, 3)],
        "ok": [True, False, None],
        "city": ["北京", "Köln", "Köln"],
    }
)
ARFF = r"""% a comment
@RELATION demo
@attribute 'the size' NUMERIC
@attribute colour { red, 'dark blue', NA }
@attribute note string
@attribute seen date "dd/MM/yyyy HH:mm"
@data
1.5, 'dark blue', 'it\'s, a\nnote', "01/02/2024 10:30"  % so is this
?,NA,'?',?
{2 x, 3 ?}
"""
LIBSVM = "+1 1:0.5 3:-2 # first\n-1 2:1e-3\n"


def table_bytes(table, name):
    file = io.BytesIO()
    write_table(table.iter_slices(2), file, name)
    return file.getvalue()


def zipped(content, *names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names or ("data/", "data/table", "__MACOSX/data/._table"):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zip": zipped}
