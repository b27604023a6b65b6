import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fenlei import KNeighborsClassifier

METRICS = [("euclidean", 2), ("manhattan", 1), ("minkowski", 3), ("minkowski", 1.5), ("chebyshev", np.inf)]


def naive(X, queries, p=2):
    return np.linalg.norm(queries[:, None] - X, p, axis=2)


def fit(X, k=5, **options):
    return KNeighborsClassifier(k, **{"standardize": False} | options).fit(X, np.arange(X.shape[0]) % 2)


def assert_nearest(model, queries, expected, k):
    distances, rows = model.kneighbors(queries, k)
    assert_array_equal(rows, np.argsort(expected, axis=1, kind="stable")[:, :k])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :k], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_minkowski_neighbours_equal_a_naive_search(algorithm, metric, p):
    X, queries = np.split(np.random.default_rng(0).normal(size=(800, 7)), [701])
    assert_nearest(fit(X, metric=metric, p=p, algorithm=algorithm), queries, naive(X, queries, p), 9)


@given(
    st.integers(2, 400),
    st.sampled_from([1, 2, 3, 17, 130]),
    st.sampled_from([0, 1.7e9]),
    st.sampled_from(["brute", "kd_tree"]),
    st.integers(0, 99),
)
def test_duplicates_ties_and_offsets(count, width, offset, algorithm, seed):
    random = np.random.default_rng(seed)
    distinct = random.integers(0, 4, (count, width)) + offset + 0.0
    X, queries = distinct[random.integers(0, count, count)], distinct[:40]
    assert_nearest(fit(X, algorithm=algorithm), queries, naive(X, queries), random.integers(1, count + 1))


@pytest.mark.parametrize("unit", [1e-40, 1e-14, 1, 1e14, 1e40])
def test_tight_clusters_far_apart_in_any_unit(unit):
    """Sixteen bits cannot tell the rows of a cluster apart, so all of it has to be measured."""
    random = np.random.default_rng(0)
    points = (random.normal(size=(4, 20))[random.integers(0, 4, 700)] + random.normal(size=(700, 20)) * 2e-5) * unit
    X, queries = np.split(points, [600])
    queries[0] *= 1e3
    assert_array_equal(fit(X).kneighbors(queries)[1], np.argsort(naive(X, queries), axis=1)[:, :5])


def test_a_tree_built_on_several_threads():
    X, queries = np.split(np.random.default_rng(0).exponential(size=(20_050, 2)), [20_000])
    assert_nearest(fit(X, n_jobs=3), queries, naive(X, queries), 4)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("k", [3, 40])
def test_many_sorted_float32_rows_among_themselves(algorithm, k):
    X = np.sort(np.random.default_rng(0).normal(size=(1500, 1)), axis=0) + np.random.default_rng(1).random((1500, 4))
    X = X.astype(np.float32)
    expected = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    assert_nearest(fit(X, algorithm=algorithm), None, expected, k)


@pytest.mark.parametrize("unit", [1e-40, 1e-14, 1, 1e13, 1e40])
@pytest.mark.parametrize("shape", ["sheet", "line", "grid", "constant", "narrow"])
def test_chunks_that_their_shadows_rule_out_hold_no_neighbour(shape, unit):
    """On a line or a grid, a shadow is exactly as far as its point, so rounding could lose a tie."""
    random, count = np.random.default_rng(0), 4500
    X = {
        "sheet": np.tanh(random.normal(size=(count, 3)) @ random.normal(size=(3, 30))),
        "line": np.outer(random.integers(0, 2000, count), np.ones(16)),
        "grid": np.pad(random.integers(0, 12, (count, 3)) + 1e9, [(0, 0), (0, 20)]),
        "constant": np.ones((count, 12)),
        "narrow": random.normal(size=(count, 2)),
    }[shape] * 2.0 ** np.rint(np.log2(unit))
    X, queries = X[100:], np.vstack([X[:99], X[99] + 1024 * np.ptp(X, axis=0)])
    model = fit(X, algorithm="brute")
    for k in (1, 5, 300):
        assert_array_equal(model.kneighbors(queries, k)[1], np.argsort(cdist(queries, X), kind="stable")[:, :k])


def test_a_sorted_index_leaves_each_row_out_of_its_own_list():
    random = np.random.default_rng(0)
    X = np.tanh(random.normal(size=(4200, 4)) @ random.normal(size=(4, 20))).astype(np.float32)
    assert_nearest(fit(X, n_jobs=3), None, cdist(X, X) + np.diag(np.full(len(X), np.inf)), 3)


def test_a_query_too_long_to_round():
    X = np.random.default_rng(0).normal(size=(300, 20)) * 1e13
    assert_nearest(fit(X), X[:9] * 1e3, naive(X, X[:9] * 1e3), 5)


@pytest.mark.parametrize(("metric", "p"), [("l1", 1), ("cityblock", 1), ("l2", 2)])
def test_scikit_learns_other_names_for_metrics(metric, p):
    X = np.random.default_rng(0).normal(size=(50, 3))
    assert_nearest(fit(X, metric=metric, p=5), X, naive(X, X, p), 4)


def test_columns_are_standardised():
    X, queries = np.split(np.random.default_rng(0).normal(size=(300, 3)) * [1, 1e6, 1e-3], [250])
    assert_nearest(fit(X, standardize=True), queries, cdist(queries, X, "seuclidean", V=X.var(axis=0)), 5)


@pytest.mark.parametrize(("metric", "p"), [*METRICS, ("cosine", 2)])
def test_sparse_rows(metric, p):
    rows = scipy.sparse.random_array((260, 30), density=0.5, rng=0, format="csr")
    X, queries = rows[:200], rows[200:]
    dense = X.toarray(), queries.toarray()
    expected = cdist(*dense[::-1], "cosine") if metric == "cosine" else naive(*dense, p)
    model = fit(X, metric=metric, p=p)
    assert_allclose(model.kneighbors()[0], model.kneighbors(X, 6)[0][:, 1:])
    assert_allclose(model.kneighbors(queries)[0], np.sort(expected, axis=1)[:, :5])
    assert_allclose(np.take_along_axis(expected, model.kneighbors(queries)[1], 1), np.sort(expected, axis=1)[:, :5])


def test_cosine_and_rows_of_zeros():
    X, queries = np.split(np.random.default_rng(0).normal(size=(300, 6)) + 1, [250])
    model = fit(X, metric="cosine")
    assert_nearest(model, queries, cdist(queries, X, "cosine"), 5)
    assert_allclose(model.kneighbors(np.zeros((1, 6)))[0], 1)


def test_mahalanobis():
    random = np.random.default_rng(0)
    X, queries = np.split(random.normal(size=(300, 4)) @ random.normal(size=(4, 4)) * [1, 50, 1, 0.1], [250])
    own, other = np.cov(X.T), np.cov(queries.T)
    for options, covariance in ((None, own), ({"V": other}, other), ({"VI": np.linalg.inv(other)}, other)):
        expected = cdist(queries, X, "mahalanobis", VI=np.linalg.inv(covariance))
        assert_nearest(fit(X, metric="mahalanobis", metric_params=options), queries, expected, 5)


def test_gower_skips_missing_cells():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.normal(size=90), "b": random.normal(size=90) * 9, "c": random.choice([*"xyz"], 90)}
    )
    frame = frame.mask(random.random(frame.shape) < 0.25)
    X, queries = frame[:70], frame[70:]

    def gower(one, other):
        terms = [
            float(one[name] != other[name]) if name == "c" else abs(one[name] - other[name]) / spans[name]
            for name in "abc"
            if pd.notna(one[name]) and pd.notna(other[name])
        ]
        return np.mean(terms) if terms else 1.0

    spans = {name: X[name].max() - X[name].min() for name in "ab"}
    expected = np.array([[gower(query, row) for row in X.to_dict("records")] for query in queries.to_dict("records")])
    assert_nearest(fit(X, metric="gower"), queries, expected, 6)


def test_training_rows_are_not_their_own_neighbours():
    X = np.random.default_rng(0).integers(0, 3, (80, 3)).astype(float)
    assert_nearest(fit(X), None, naive(X, X) + np.diag(np.full(80, np.inf)), 7)


def test_row_numbers_are_the_users_even_after_rows_of_no_weight():
    model = KNeighborsClassifier(1).fit([[0], [1], [2], [3]], [0, 0, 1, 1], sample_weight=[0, 1, 0, 1])
    assert model.kneighbors([[0], [3]], return_distance=False).tolist() == [[1], [3]]


def test_changing_the_table_after_the_fit_changes_nothing():
    X = np.random.default_rng(0).normal(size=(50, 3))
    queries, model = X.copy(), fit(X)
    expected = model.kneighbors(queries)[0]
    X[:] = 0
    assert_array_equal(model.kneighbors(queries)[0], expected)


def test_bad_requests_name_their_cause():
    X = np.arange(8.0).reshape(4, 2)
    for action, cause in (
        (lambda: fit(X).kneighbors(X, 5), "from 1 to 4"),
        (lambda: fit(X, metric_params={"VI": 1}), "takes no 'VI'"),
        (lambda: fit(X, metric="mahalanobis", metric_params={"V": -np.eye(2)}), "semi-definite"),
        (lambda: fit(scipy.sparse.csr_array(X), metric="gower"), "neither text nor a sparse"),
        (lambda: fit(X).predict(X * 1e200), "overflow"),
    ):
        with pytest.raises(ValueError, match=cause):
            action()


def test_rows_too_wide_for_one_stretch_of_sums():
    random = np.random.default_rng(0)
    X, queries = np.split(random.normal(size=(130, 2501)) * np.repeat([1, 3], [2000, 501]), [120])
    X[3, 7], queries[0] = 1e4, X[5] + 1e-9
    assert_nearest(fit(X), queries, cdist(queries, X), 5)


@pytest.mark.parametrize("levels", [100, 2000])
def test_a_large_category_beside_numbers_whether_made_dense_or_not(levels):
    random = np.random.default_rng(0)
    codes, numbers = np.arange(2040) % levels, random.normal(size=(2040, 2))
    X = pd.DataFrame(numbers, columns=["a", "b"]).assign(c=pd.Categorical(codes))
    points = np.hstack([numbers, np.eye(levels)[codes]])
    assert_nearest(fit(X[:2000]), X[2000:], cdist(points[2000:], points[:2000]), 5)
