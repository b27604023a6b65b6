"""The schema and the views of a table, against pandas and scikit-learn."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import StandardScaler

from fenlei.table.bins import learn_binning
from fenlei.table.cells import Kind
from fenlei.table.encoding import encode
from fenlei.table.hyperplanes import Hyperplanes
from fenlei.table.matrix import MatrixRecipe
from fenlei.table.ranks import Ranks
from fenlei.table.schema import infer_schema
from fenlei.table.sources import open_source
from fenlei.table.text import Terms

COLUMNS = {
    "amount": [1.5, None, 3.0, 4.0, 1.5, 9.0],
    "paid": [True, False, True, True, False, True],
    "day": [datetime.datetime(1970, 1, day) for day in range(1, 7)],
    "town": ["b", "a", None, "b", "东", "a"],
}


def typed(data):
    return encode(infer_schema(open_source(data), {}), data)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_each_library_gives_the_same_typed_view(library):
    table = typed(library(COLUMNS))
    assert table.schema.kinds.tolist() == [Kind.NUMBER, Kind.BOOLEAN, Kind.DATE, Kind.CATEGORY]
    expected = [[1.5, np.nan, 3, 4, 1.5, 9], [1, 0, 1, 1, 0, 1], 86400 * np.arange(6), [1, 0, np.nan, 1, 2, 0]]
    assert_array_equal(table.dense.T, expected)
    for row in range(6):
        one = encode(table.schema, {name: cells[row] for name, cells in COLUMNS.items()})
        assert_array_equal(one.dense[0], table.dense[row])


def test_the_matrix_is_scaled_imputed_marked_and_one_hot():
    frame = pd.DataFrame(COLUMNS).drop(columns="day")
    table, weights = typed(frame), np.arange(1.0, 7)
    recipe = MatrixRecipe.learn(table, weights, standardize=True)
    scaled = StandardScaler().fit(frame[["amount", "paid"]], sample_weight=weights).transform(frame[["amount", "paid"]])
    marks = frame[["amount", "town"]].isna()
    expected = np.column_stack([np.nan_to_num(scaled), marks, pd.get_dummies(frame["town"])])
    assert_allclose(recipe.apply(table, np.float64).merged(), expected)
    assert recipe.column_names()[1:5] == ["paid", "amount is missing", "town is missing", "town = a"]


@given(st.lists(st.lists(st.text("abc中文", min_size=1, max_size=3), min_size=1, max_size=6), min_size=1, max_size=8))
def test_n_grams_are_counted_as_scikit_learn_counts_them(documents):
    documents = [" ".join(words) for words in documents]
    documents += documents[:1]
    for by_words, options, given_to_peer in (
        (True, {"ngram_range": (1, 2), "token_pattern": r"\w+"}, documents),
        (False, {"ngram_range": (1, 4), "analyzer": "char"}, [f" {document} " for document in documents]),
    ):
        terms, peer = Terms.learn(documents, by_words), CountVectorizer(min_df=2, **options).fit(given_to_peer)
        assert terms.terms == peer.get_feature_names_out().tolist()
        assert_array_equal(terms.count(documents).toarray(), peer.transform(given_to_peer).toarray())


@given(st.integers(0, 1000), st.integers(2, 255), st.integers(1, 600))
def test_bins_keep_the_order_of_values_and_part_few_values_exactly(seed, most_bins, distinct):
    random = np.random.default_rng(seed)
    values = 1.7e9 + random.integers(0, distinct, 2000) * 1e-3
    values[:20] = np.nan
    table = typed(values[:, None])
    binning = learn_binning(table, np.ones(len(table)), most_bins, 1)
    bins = binning.dense_bins(table.dense, np.arange(1), 1)[0]
    assert_array_equal(bins, np.where(np.isnan(values), 0, 1 + np.searchsorted(binning.cuts, values)))
    assert bins.max() <= most_bins
    if distinct <= most_bins:
        assert len(set(bins[20:])) == len(set(values[20:]))


FRAMES_OF_LEVELS = {
    "pandas": lambda cells, levels: pd.DataFrame({"c": pd.Categorical(cells, levels)}),
    "Enum": lambda cells, levels: pl.DataFrame({"c": cells}, {"c": pl.Enum(levels)}),
    "Categorical": lambda cells, _: pl.DataFrame({"c": cells}, {"c": pl.Categorical}),
    "String": lambda cells, _: pl.DataFrame({"c": cells}, {"c": pl.String}),
}


@pytest.mark.parametrize("frame", FRAMES_OF_LEVELS.values(), ids=FRAMES_OF_LEVELS)
@pytest.mark.parametrize("cells", [["b", None, "a"], ["b", "A ", None, "new", " "]])
@pytest.mark.parametrize("rows", [1, 6, 9000])
def test_categories_are_read_by_value_whatever_their_dtype_declares(frame, cells, rows):
    declared = ["unused", "new", "b", " ", "a", "A "]
    schema = infer_schema(open_source(frame(["a", "b"], declared)), {})
    assert schema.levels(0) == ["a", "b"]
    cells = (cells * rows)[:rows]
    table = encode(schema, frame(cells, declared))
    assert_array_equal(table.dense[:, 0], [{"a": 0, "A ": 0, "b": 1}.get(cell, np.nan) for cell in cells])
    assert table.unseen == ({"c": cells.count("new")} if "new" in cells else {})


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("other", [1.5, "a"])
def test_one_row_of_a_frame_is_read_as_in_a_batch(library, other):
    grades = np.arange(9, dtype=np.float32) / 10
    frame = library.DataFrame({"id": 2**60 + np.arange(9), "grade": grades, "other": [other] * 9})
    schema = infer_schema(open_source(frame), {0: Kind.CATEGORY, 1: Kind.CATEGORY})
    assert_array_equal(encode(schema, frame[3:4]).dense, encode(schema, frame).dense[3:4])


def test_infinity_is_named_in_a_table_that_threads_share():
    X = np.zeros((400_000, 7), np.float32)
    X[-3, 5] = np.inf
    with pytest.raises(ValueError, match="'x5' contains infinity"):
        encode(infer_schema(open_source(X), {}), X, threads=2)


def test_ranks_are_exact_even_for_neighbouring_floats():
    random = np.random.default_rng(0)
    steps = random.integers(-20, 20, (300, 1))
    X = np.hstack([steps, 1 + steps * 2.0**-52, steps * 5e-324, random.normal(size=(300, 2)).round(1), -0.0 * steps])
    X[random.random(X.shape) < 0.1] = np.nan
    keys = Ranks.of(encode(infer_schema(open_source(X), {}), X), 1).keys
    found = keys.narrow[: X.size].reshape(X.T.shape).T
    assert_array_equal(found, np.nan_to_num(rankdata(X, "dense", axis=0, nan_policy="omit")))
    assert_array_equal(keys.values[keys.value_bounds[:-1] + found], np.where(np.isnan(X), -np.inf, X))


@pytest.mark.parametrize("planes", [1, 3, 37])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_hyperplanes_give_the_product_with_the_matrix_view(planes, is_sparse):
    random = np.random.default_rng(0)
    X = np.hstack([random.integers(0, (3, 9), (2000, 2)), 1e9 * (not is_sparse) + random.normal(size=(2000, 9))])
    X[:, :5][random.random((2000, 5)) < 0.1] = np.nan
    X[-1, -1] = np.nan  # in a column that had none missing in training
    X = scipy.sparse.csr_array(X) if is_sparse else X
    table = encode(infer_schema(open_source(X), {0: Kind.CATEGORY, 1: Kind.CATEGORY}), X)
    recipe = MatrixRecipe.learn(table.take(slice(1000)), np.ones(1000), standardize=True, most_dense_levels=4)
    weights, intercepts = random.normal(size=(planes, recipe.width)), random.normal(size=planes)
    expected = recipe.apply(table, np.float64).merged() @ weights.T + intercepts
    assert_allclose(Hyperplanes(recipe, weights, intercepts).outputs(table, 2), expected, atol=1e-12)
