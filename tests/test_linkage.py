import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from gpuclust import cut, linkage
from gpuclust._core.linkages import LINKAGES
from tests.oracles import assert_greedy, assert_same_tree, canonical, host
from tests.samples import col, sample

ON_ROWS = ["single", "complete", "average", "weighted"]
SCIPY = [*ON_ROWS, "ward", "centroid", "median"]
METRICS = [
    "sqeuclidean",
    "cosine",
    "correlation",
    "seuclidean",
    "mahalanobis",
    "cityblock",
    "chebyshev",
    "minkowski",
    "canberra",
]


@pytest.mark.parametrize("method", SCIPY)
def test_equals_scipy(asarray, any_route, method):
    X = sample("mixture", 150, 9).astype(np.float32)
    Z = linkage(asarray(X), method)
    assert type(Z) is type(asarray(X))
    assert_same_tree(Z, hierarchy.linkage(X.astype(float), method))


@pytest.mark.parametrize("method", SCIPY)
@pytest.mark.parametrize(
    ("shape", "d"), [("noise", 2), ("mixture", 24), ("tails", 10), ("noise", 100)]
)
def test_large_inputs_equal_scipy(method, shape, d):
    X = sample(shape, 3100, d)
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ON_ROWS)
@pytest.mark.parametrize("metric", METRICS)
def test_metrics_equal_scipy(asarray, large_routes, method, metric):
    X, options = sample("mixture", 70, 8), {"p": 1.5} if metric == "minkowski" else {}
    expected = hierarchy.linkage(pdist(X, metric, **options), method)
    assert_same_tree(linkage(asarray(X), method, metric, **options), expected)


@pytest.mark.parametrize("method", [name for name in LINKAGES if name != "linear_sum"])
def test_condensed_input_equals_rows(asarray, method):
    X = sample("mixture", 211, 5)
    assert_same_tree(linkage(asarray(pdist(X)), method), linkage(X, method))


@pytest.mark.parametrize("method", SCIPY)
def test_condensed_ties_merge_a_cheapest_pair(method):
    X = sample("grid", 40, 3)
    assert_greedy(linkage(pdist(X), method), X, method)


@pytest.mark.parametrize("method", ["complete", "average", "weighted"])
def test_a_small_budget_is_still_exact(asarray, large_routes, method):
    X = sample("mixture", 300, 6)
    Z = linkage(asarray(X), method, memory_budget=8 * 304 * 40)
    assert_same_tree(Z, hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ["complete", "average"])
def test_a_chain_on_a_device_finishes_on_the_host(strict, large_routes, method):
    X = 1.5 ** np.arange(60.0)[:, None]
    Z = linkage(strict(X), method, memory_budget=8 * 64 * 16)
    assert_same_tree(Z, hierarchy.linkage(X, method))


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="needs 89,600 bytes, and 1,000 is the memory budget"):
        linkage(pdist(sample("noise", 100, 2)), "average", memory_budget=1000)
    with pytest.raises(MemoryError, match="needs 11,999,996,000,000 bytes"):
        linkage(np.ones((10**6, 1)), "average", "canberra")


@pytest.mark.parametrize("method", [name for name in LINKAGES if name != "linear_sum"])
def test_weights_equal_repeated_rows(asarray, any_route, method):
    X, weight = sample("noise", 50, 3), np.arange(50) % 4
    Z = host(linkage(asarray(X), method, sample_weight=asarray(weight)))
    repeated = linkage(np.repeat(X, weight, axis=0), method)
    assert hierarchy.is_valid_linkage(Z)
    assert_allclose(Z[Z[:, 2] > 0, 2], repeated[repeated[:, 2] > 0, 2], rtol=1e-9)
    assert_array_equal(np.repeat(cut(Z, 2), weight), cut(repeated, 2))
    assert_same_tree(linkage(pdist(X), method, sample_weight=weight), Z)


def test_weights_by_hand():
    Z = linkage(col(0, 2, 4.2), "ward", sample_weight=[3, 1, 1])
    assert_allclose(Z[:, 2], [2.2, 4.8025], atol=1e-4)


@pytest.mark.parametrize("method", LINKAGES)
def test_scipy_takes_the_matrix(method):
    X = sample("copies", 90, 3)
    Z = linkage(X, method)
    assert sorted(hierarchy.dendrogram(Z, no_plot=True)["leaves"]) == list(range(90))
    assert hierarchy.cophenet(Z).max() == Z[:, 2].max()
    for level in Z[::9, 2]:
        assert_array_equal(
            canonical(cut(Z, height=level)), canonical(hierarchy.fcluster(Z, level, "distance"))
        )


@pytest.mark.parametrize("method", SCIPY)
def test_identical_rows_make_a_shallow_tree(method):
    Z = linkage(np.ones((200_000, 2)), method)
    assert not Z[:, 2].any()
    node, depth = len(Z) - 1, 0
    while node >= 0:
        node, depth = int(Z[node, 1]) - 200_000, depth + 1
    assert depth <= 18


@pytest.mark.parametrize("method", ["ward", "single", "inter", "centroid"])
@pytest.mark.parametrize(("power", "d"), [(1, 1), (2, 1), (1, 64), (2, 64)])
def test_chains(method, power, d):
    direction = sample("noise", 1, d)
    Z = linkage(np.arange(50_000.0)[:, None] ** power * direction, method)
    assert np.count_nonzero(np.diff(cut(Z, 100))) == 99


def test_inversions(asarray):
    Z = linkage(asarray([[0, 0], [2, 0], [1, 1.8], [9, 9]]), "centroid")
    assert_allclose(host(Z)[:, 2], [2, 1.8, 11.6])
    assert [len(set(host(cut(Z, k)))) for k in range(1, 5)] == [1, 2, 3, 4]


def test_exactly_k_clusters_on_a_grid():
    Z = linkage(np.indices((6, 6)).reshape(2, -1).T, "ward")
    assert [cut(Z, k).max() + 1 for k in range(1, 37)] == list(range(1, 37))


def test_a_cut_includes_its_height():
    assert cut(linkage(col(0, 1, 3)), height=1).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linkage(col(1, 2), "nearest"), "Unknown linkage 'nearest'"),
        (lambda: linkage(col(1, 2), metric="euclidian"), "Unknown metric 'euclidian'"),
        (lambda: linkage(col(1, 2), "ward", "cosine"), "needs the Euclidean metric"),
        (lambda: linkage(col(1, 2), "intra", "cityblock"), "cannot use the metric 'cityblock'"),
        (lambda: linkage(col(1)), "at least 2 rows"),
        (lambda: linkage([1.0, 2.0]), "condensed"),
        (lambda: linkage([1.0, np.nan, 2.0]), r"y\[1\] is nan"),
        (lambda: linkage([1.0], "linear_sum"), "needs rows"),
        (lambda: linkage(col(1, 2), "density", sample_weight=[1, 0.5]), "row 1 has 0.5"),
        (lambda: linkage(col(1, 2), sample_weight=[1, -1]), "in row 1"),
        (lambda: linkage(np.ones((5, 2)), metric="mahalanobis"), "can be inverted"),
        (lambda: linkage(col(1, 1e9), metric="minkowski", p=90), "lower p"),
        (lambda: cut([[0, 7, 1, 2]], 1), "not a linkage matrix"),
        (lambda: cut([[0, 0, 1, 2]], 1), "not a linkage matrix"),
        (lambda: cut([[0, 1, 1, 2]]), "exactly one"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
