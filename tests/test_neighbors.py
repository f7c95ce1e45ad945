import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust import nearest_neighbors
from gpuclust._core.clusters import from_rows
from gpuclust._neighbors.nearest import nearest_across
from tests.oracles import brute_neighbors, host
from tests.samples import SHAPES, col, sample

DATA = [
    "iris_uci",
    "wine",
    "wdbc",
    "bcw_original",
    "abalone",
    "aggregation",
    "compound",
    "mice_protein",
    "mnist_test",
    "covtype",
    "kddcup99_10pct",
    "birch1",
    "banking77_minilm",
    "outdoor_stream",
]
METRICS = [
    "euclidean",
    "sqeuclidean",
    "cosine",
    "correlation",
    "seuclidean",
    "mahalanobis",
    "cityblock",
    "chebyshev",
    "canberra",
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 19])
def test_equals_brute_force_to_the_bit(asarray, shape, d):
    X, Y = np.split(sample(shape, 701, d), [450])
    for others in (None, Y):
        found = nearest_neighbors(asarray(X), None if others is None else asarray(others))
        for ours, expected in zip(found, brute_neighbors(X, others), strict=True):
            assert type(ours) is type(asarray(X))
            assert_array_equal(host(ours), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "d"), [(20_011, 3), (9001, 12), (3001, 130)])
def test_large_inputs_equal_brute_force(shape, n, d):
    X, rows = sample(shape, n, d), np.arange(0, n // 2, n // 100)
    ids, distances = nearest_neighbors(X)
    assert_array_equal((ids[rows], distances[rows]), brute_neighbors(X, rows=rows))
    X, Y = X[::2], X[1::2]
    ids, distances = nearest_neighbors(X, Y)
    assert_array_equal((ids[rows], distances[rows]), brute_neighbors(X, Y, rows))


@pytest.mark.parametrize("name", DATA)
def test_real_data(dataset, name):
    X = dataset(name)[0]
    rows = np.random.default_rng(0).permutation(len(X))[: max(12, 10**8 // X.size)]
    ids, distances = nearest_neighbors(X)
    assert_array_equal((ids[rows], distances[rows]), brute_neighbors(X, rows=rows))


@pytest.mark.parametrize("metric", [*METRICS, "minkowski", lambda a, b: np.abs(a - b).sum() ** 2])
def test_metrics_equal_scipy(asarray, metric):
    X, options = sample("mixture", 120, 7), {"p": 3.0} if metric == "minkowski" else {}
    expected = squareform(pdist(X, metric, **options)) + np.diag(np.full(len(X), np.inf))
    ids, distances = nearest_neighbors(asarray(X), metric=metric, **options)
    assert_array_equal(host(ids), expected.argmin(axis=1))
    assert_allclose(host(distances), expected.min(axis=1), rtol=1e-9)


def test_variances_come_from_the_rows_searched():
    X, Y = sample("noise", 30, 4) * [9, 1, 1, 1], sample("noise", 50, 4, seed=1)
    expected = cdist(X, Y, "seuclidean", V=Y.var(axis=0, ddof=1))
    assert_allclose(nearest_neighbors(X, Y, metric="seuclidean")[1], expected.min(axis=1))


@pytest.mark.parametrize(
    ("alias", "name"), [("l1", "cityblock"), ("manhattan", "cityblock"), ("l2", "euclidean")]
)
def test_aliases(alias, name):
    X = sample("noise", 40, 3)
    assert_array_equal(nearest_neighbors(X, metric=alias), nearest_neighbors(X, metric=name))


def test_negative_zero_is_a_copy_of_zero(asarray):
    assert host(nearest_neighbors(asarray(col(5, -0.0, 0.0, 0.0)))[0]).tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize("n", [46_341, 65_537])
def test_offsets_do_not_overflow(n):
    assert_array_equal(nearest_neighbors(sample("line", n, 8))[0], np.abs(np.arange(n) - 1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("q", "m", "d"), [(70, 1000, 60), (1001, 777, 9), (1500, 3, 800)])
def test_one_product_serves_both_directions(shape, q, m, d):
    X, Y = np.split(sample(shape, q + m, d), [q])
    found = nearest_across(from_rows(X), from_rows(Y), 2.0)
    for (ids, d2), expected in zip(
        found, (brute_neighbors(X, Y), brute_neighbors(Y, X)), strict=True
    ):
        assert_array_equal((ids, np.sqrt(d2)), expected)
