"""LIBSVM's format: a label, then `index:value` for each feature that is not zero."""

import io
import re

import numpy as np
import polars as pl
lazy from sklearn.datasets import load_svmlight_file

from fenlei.table.files.cells import Cells
from fenlei.table.files.expectations import Expectations
from fenlei.table.files.limits import check_shape

_LABELS = r"\d++(,\d++)++"
_PAIR = r"\d++:[-+.\deE]++"
_SAYS_LITTLE = rf"#[^\r\n]*+|({_LABELS}|[-+]?\d++|({_PAIR}[ \t]*+)++)(?=\s*?[\r\n])"  # no features, or no label
SIGNATURE = re.compile(
    rf"(\s*+({_SAYS_LITTLE}))*+\s*+({_LABELS}|[-+]?[.\d]++([eE][-+]?\d++)?)[ \t]++(qid:\d+[ \t]+)?{_PAIR}(\s|#|\Z)"
)
_NOT_ONE_LABEL = re.compile(rf"[ \t]*+({_LABELS}|{_PAIR})(\s|\Z)")


def read_libsvm(text: str, expectations: Expectations) -> Cells:
    """The columns are `label`, then `feature_1` and so on: up to the highest index in the file or in the model."""
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):
        if _NOT_ONE_LABEL.match(line):
            raise ValueError(
                f"it is a multi-label LIBSVM file: line {number} ({line[:40]!r}) has several labels or none, "
                "and each row must have one; make a file for each label"
            )
    try:
        matrix, labels = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"it starts as a LIBSVM file, but: {error}") from None
    known = [int(found[1]) for name in expectations.stored if (found := re.fullmatch(r"feature_(\d{1,9})", name))]
    indices = range(min([1, *known, matrix.indices.min(initial=1)]), max([matrix.shape[1] - 1, *known]) + 1)
    check_shape(len(labels), len(indices), len(text))
    matrix.resize(len(labels), indices.stop)
    features = pl.from_numpy(matrix[:, indices.start :].toarray("F"), [f"feature_{at}" for at in indices], orient="row")
    is_whole = (np.abs(labels) < 2**53).all() and (labels % 1 == 0).all()
    return Cells(features.insert_column(0, pl.Series("label", labels.astype(np.int64) if is_whole else labels)))
