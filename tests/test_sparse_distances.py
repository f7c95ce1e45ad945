"""With ``precomputed``, a sparse matrix is a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import radius_neighbors_graph

import gpuclust
from gpuclust import HDBSCAN, AgglomerativeClustering, cut, linkage

METHODS = ["single", "complete", "average", "weighted"]


def graph(n, *edges):
    rows, columns, distances = zip(*edges, strict=True)
    return sparse.coo_array((np.array(distances, float), (rows, columns)), shape=(n, n))


def model(n_clusters=2, linkage="average", **options):
    return AgglomerativeClustering(n_clusters, metric="precomputed", linkage=linkage, **options)


CHAIN = graph(4, (0, 1, 1), (1, 2, 5), (2, 3, 2))


@pytest.mark.parametrize("method", METHODS)
def test_an_absent_pair_is_no_neighbor(method):
    for given in (CHAIN, CHAIN.T.tocsr(), CHAIN + CHAIN.T):
        fitted = model(linkage=method).fit(given)
        assert_array_equal(fitted.labels_, [1, 1, 0, 0])
        assert_array_equal(fitted.distances_, [1, 2, 5])


@pytest.mark.parametrize("method", METHODS)
def test_a_whole_graph_is_the_dense_matrix(method):
    distances = pdist(np.random.default_rng(0).normal(size=(60, 3)))
    ours = linkage(sparse.csr_array(squareform(distances)), method, "precomputed")
    assert_allclose(ours, hierarchy.linkage(distances, method))


def test_single_linkage_of_a_radius_graph_is_right_up_to_the_radius():
    X = np.random.default_rng(0).normal(size=(200, 2))
    ours = linkage(radius_neighbors_graph(X, 0.3, mode="distance"), metric="precomputed")
    theirs = hierarchy.linkage(X)
    within = theirs[:, 2] <= 0.3
    assert_allclose(ours[within], theirs[within])
    assert np.isinf(ours[~within, 2]).all()
    assert hierarchy.is_valid_linkage(ours)


def test_hdbscan():
    X = np.random.default_rng(0).normal(size=(90, 2)) + np.arange(90)[:, None] % 3 * 20
    square = squareform(pdist(X))
    fit = HDBSCAN(10, 4, metric="precomputed").fit
    assert_array_equal(fit(sparse.csr_array(square)).linkage_matrix_, fit(square).linkage_matrix_)
    X[0] = 100  # With no neighbours, it is noise.
    expected = HDBSCAN(10, 4).fit_predict(X)
    fitted = fit(radius_neighbors_graph(X, 8.0, mode="distance"))
    assert adjusted_rand_score(fitted.labels_, expected) == 1
    assert (fitted.n_clusters_, fitted.labels_[0], fitted.outlier_scores_[0]) == (3, -1, 1)


def test_the_components_are_the_first_candidate():
    assert model("auto").fit(sparse.block_diag([CHAIN] * 3)).n_clusters_ == 3


def test_a_stored_zero_is_a_distance():
    tree = linkage(graph(3, (1, 2, 0), (0, 1, 4), (1, 1, 0)), metric="precomputed")
    assert_array_equal(tree[:, 2], [0, 4])


def test_components(tmp_path):
    parts = graph(6, (1, 2, 1), (2, 3, 1), (4, 5, 1))
    with pytest.warns(UserWarning, match="3 connected components"):
        fitted = model().fit(parts)
    assert_array_equal(fitted.labels_, [0, 0, 0, 0, 1, 1])
    assert model(None, distance_threshold=1e9).fit(parts).n_clusters_ == 3
    assert cut(fitted.linkage_matrix_, height=1e300).max() == 2
    gpuclust.save(fitted, tmp_path / "model")
    assert_array_equal(gpuclust.load(tmp_path / "model").distances_, fitted.distances_)


def test_a_small_component_is_in_no_cluster():
    parts = sparse.block_diag([CHAIN] * 3 + [graph(3, (0, 1, 1))])
    fitted = model("auto", min_cluster_size=3).fit(parts)
    assert fitted.candidates_[0] == (3, 0.8)
    assert_array_equal(fitted.labels_, np.repeat([2, 1, 0, -1], [4, 4, 4, 3]))
    with pytest.warns(UserWarning, match="5 connected components"):
        merged = fitted.cut(2)
    by_density = HDBSCAN(3, 1, metric="precomputed").fit(parts).cut(2)
    for twin in (merged, by_density):
        assert_array_equal(np.sort(np.bincount(twin.labels_[:12])), [4, 8])
        assert_array_equal(twin.labels_[12:], -1)


def test_connectivity_removes_edges():
    fitted = model(connectivity=graph(4, (1, 0, 1), (1, 2, 1), (0, 3, 1))).fit(CHAIN)
    assert_array_equal(fitted.labels_, [0, 0, 0, 1])


def test_predict_takes_the_nearest_stored_distance():
    fitted = model().fit(CHAIN)
    new = graph(4, (0, 0, 3), (0, 3, 2), (1, 1, 0), (1, 2, 1), (3, 1, 7), (3, 2, 7))
    assert_array_equal(fitted.predict(new), [0, 1, -1, 1])
    assert_array_equal(fitted.score_samples(new), [-2, 0, -np.inf, -7])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (graph(3, (0, 1, 1), (1, 0, 2)), "symmetric where both are stored, but row 0"),
        (graph(3, (0, 1, 1), (2, 0, -2)), "row 2 of X has -2"),
        (graph(3, (0, 1, 1), (2, 0, np.nan)), "row 2 of X has nan"),
        (graph(3, (0, 1, 0.5), (1, 1, 1)), "row 1 is at a distance of 1 from itself"),
        (sparse.csr_array((3, 4)), "must be square"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(ValueError, match=message):
        model().fit(given)


def test_what_needs_every_pair_is_refused():
    with pytest.raises(ValueError, match="Use single, complete, average or weighted"):
        model(linkage="ward").fit(CHAIN)
    with pytest.raises(ValueError, match="every pair"):
        gpuclust.describe(CHAIN, [0, 0, 1, 1], metric="precomputed")
