"""``k`` neighbours against a brute force and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import neighbors

from gpuclust import AgglomerativeClustering, kneighbors_graph, nearest_neighbors
from gpuclust._core.clusters import from_rows
from gpuclust._neighbors import k_nearest
from tests.oracles import host, squared_distances
from tests.samples import SHAPES, sample


def brute_k_nearest(X, Y, k):
    d2 = np.array([squared_distances(x, X if Y is None else Y) for x in X])
    if Y is None:
        np.fill_diagonal(d2, np.inf)
    ids = np.argsort(d2, axis=1, kind="stable")[:, :k]
    return ids, np.take_along_axis(d2, ids, axis=1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(300, 3, 7), (900, 24, 1), (900, 70, 15), (400, 40, 300)]
)
def test_equals_brute_force(shape, n, d, k):
    X = sample(shape, n, d)
    found = k_nearest.k_nearest_neighbors(from_rows(X), None, k)
    assert_array_equal(found, brute_k_nearest(X, None, k))


@pytest.mark.parametrize("shape", ["mixture", "grid", "copies"])
@pytest.mark.parametrize("k", [1, 6, 90])
def test_against_other_rows_in_several_blocks(strict, monkeypatch, shape, k):
    monkeypatch.setattr(k_nearest, "_MOST_PLACES", 40 * k)
    X, Y = np.split(sample(shape, 140, 8), [50])
    for put in (np.array, strict):
        found = k_nearest.k_nearest_neighbors(from_rows(put(X)), from_rows(put(Y)), k)
        assert_array_equal([host(part) for part in found], brute_k_nearest(X, Y, k))


def test_many_identical_rows():
    ids, d2 = k_nearest.k_nearest_neighbors(from_rows(np.ones((100_000, 3))), None, 3)
    assert ids[[0, 2, -1]].tolist() == [[1, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert not d2.any()


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "minkowski", "seuclidean", "canberra"])
def test_metrics_equal_scipys(asarray, metric):
    X = sample("mixture", 80, 5)
    options = {"minkowski": {"p": 3}, "seuclidean": {"V": X.var(axis=0, ddof=1)}}.get(metric, {})
    distances = cdist(X, X, metric, **options) + np.diag(np.full(80, np.inf))
    ids, found = map(host, nearest_neighbors(asarray(X), k=4, metric=metric, p=3))
    assert_array_equal(ids, distances.argsort(axis=1)[:, :4])
    assert_allclose(found, np.sort(distances, axis=1)[:, :4], rtol=1e-9)


@pytest.mark.parametrize("k", [5, 280])
@pytest.mark.parametrize("metric", ["euclidean", "jaccard"])
def test_bits_dense_and_sparse(metric, k):
    X = (np.random.default_rng(0).random((300, 40)) < 0.2).astype(float)
    distances = cdist(X, X, metric) + np.diag(np.full(300, np.inf))
    for rows in (X, csr_array(X)):
        ids, found = nearest_neighbors(rows, k=k, metric=metric)
        assert_array_equal(ids, distances.argsort(axis=1, kind="stable")[:, :k])
        assert_allclose(found, np.sort(distances, axis=1)[:, :k])


@pytest.mark.parametrize("chunks", [((1, 9, 50), 4), (60, 4)])
def test_dask_equals_memory(chunks):
    dask = pytest.importorskip("dask")
    X = sample("grid", 60, 4)
    lazy = pytest.importorskip("dask.array").from_array(X, chunks)
    assert_array_equal(dask.compute(*nearest_neighbors(lazy, k=12)), nearest_neighbors(X, k=12))
    found = dask.compute(*nearest_neighbors(X[:7], lazy, k=12))
    assert_array_equal(found, nearest_neighbors(X[:7], X, k=12))
    assert (kneighbors_graph(lazy, 3) != kneighbors_graph(X, 3)).nnz == 0


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize(("k", "include_self"), [(1, True), (6, True), (6, False)])
def test_the_graph_equals_scikit_learns(mode, k, include_self):
    X = sample("mixture", 100, 4)
    ours = kneighbors_graph(X, k, mode=mode, include_self=include_self)
    theirs = neighbors.kneighbors_graph(X, k, mode=mode, include_self=include_self)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


@pytest.mark.filterwarnings("error")
def test_the_graph_feeds_other_estimators():
    X = sample("noise", 100, 4)
    graph = kneighbors_graph(X, 6, mode="distance")
    fitted = neighbors.NearestNeighbors(n_neighbors=5, metric="precomputed").fit(graph)
    assert_array_equal(fitted.kneighbors(graph)[1], nearest_neighbors(X, k=5)[0])
    model = AgglomerativeClustering(3, connectivity=kneighbors_graph(X, 6))
    assert model.fit(X).n_connected_components_ == 1


@pytest.mark.parametrize(("k", "message"), [(0, "k"), (1.5, "k"), (3, "only 2 to choose from")])
def test_bad_counts_are_refused(k, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(np.eye(3), k=k)
