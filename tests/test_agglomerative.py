import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster
from sklearn.neighbors import kneighbors_graph

from gpuclust import AgglomerativeClustering, linkage
from gpuclust._core.linkages import LINKAGES
from tests.oracles import assert_same_tree, canonical, host
from tests.samples import col, sample

SKLEARN = ["ward", "complete", "average", "single"]


@pytest.mark.parametrize("method", SKLEARN)
@pytest.mark.parametrize("stop", [{"n_clusters": 6}, {"n_clusters": None, "distance_threshold": 3}])
def test_equals_scikit_learn(asarray, method, stop):
    X, options = sample("mixture", 200, 4), {"linkage": method, "compute_distances": True, **stop}
    ours = AgglomerativeClustering(**options).fit(asarray(X))
    theirs = cluster.AgglomerativeClustering(**options).fit(X)
    assert_array_equal(canonical(ours.labels_), canonical(theirs.labels_))
    assert_array_equal(host(ours.children_), np.sort(theirs.children_))
    assert_allclose(host(ours.distances_), theirs.distances_, rtol=1e-9)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("method", SKLEARN)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_connectivity_equals_scikit_learn(method, metric):
    X = sample("noise", 300, 3)
    options = {"linkage": method, "metric": "euclidean" if method == "ward" else metric}
    options |= {"connectivity": lambda rows: kneighbors_graph(rows, 6), "compute_distances": True}
    ours = AgglomerativeClustering(5, **options).fit(X)
    theirs = cluster.AgglomerativeClustering(5, **options).fit(X)
    assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert_allclose(ours.distances_, theirs.distances_, rtol=1e-9)
    assert_array_equal(canonical(ours.labels_), canonical(theirs.labels_))


@pytest.mark.parametrize("method", LINKAGES)
def test_a_complete_graph_constrains_nothing(method):
    X = sample("noise", 60, 3)
    model = AgglomerativeClustering(linkage=method, connectivity=np.ones((60, 60))).fit(X)
    assert_same_tree(model.linkage_matrix_, linkage(X, method))


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted", "ward"])
@pytest.mark.parametrize("precomputed", [False, True])
def test_separate_parts_merge_by_the_plain_linkage(any_route, method, precomputed):
    X = sample("noise", 60, 2) + 100 * np.repeat(sample("noise", 6, 2, seed=1), 10, axis=0)
    model = AgglomerativeClustering(
        6, linkage=method, connectivity=block_diag(*[np.ones((10, 10))] * 6)
    )
    if precomputed and method != "ward":
        model.set_params(metric="precomputed").fit(cdist(X, X))
    else:
        model.fit(X)
    assert model.n_connected_components_ == 6
    assert_same_tree(model.linkage_matrix_, hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", SKLEARN)
def test_separate_parts_merge_last(method):
    graph = block_diag(np.ones((2, 2)), np.ones((2, 2)))
    model = AgglomerativeClustering(2, linkage=method, connectivity=graph).fit(col(0, 10, 0.1, 20))
    assert canonical(model.labels_).tolist() == [0, 0, 1, 1]
    assert hierarchy.is_monotonic(model.linkage_matrix_)


def test_precomputed(asarray):
    X, new = sample("mixture", 80, 3), sample("mixture", 80, 3) + 0.1
    model = AgglomerativeClustering(4, metric="precomputed", linkage="average").fit(
        asarray(cdist(X, X))
    )
    plain = AgglomerativeClustering(4, linkage="average").fit(X)
    assert_same_tree(model.linkage_matrix_, plain.linkage_matrix_)
    assert_array_equal(host(model.predict(asarray(cdist(new, X)))), plain.predict(new))
    with pytest.raises(ValueError, match="symmetric"):
        model.fit(cdist(X, X) * np.arange(1, 81))


@pytest.mark.parametrize("metric", ["cosine", "correlation", "seuclidean", "mahalanobis"])
def test_ward_takes_the_transform_metrics(asarray, metric):
    X = sample("mixture", 90, 5) * [1, 2, 3, 4, 5]
    model = AgglomerativeClustering(4, metric=metric).fit(asarray(X))
    distances = pdist(X, metric)
    chords = np.sqrt(2 * distances) if metric in ("cosine", "correlation") else distances
    assert_same_tree(model.linkage_matrix_, hierarchy.linkage(chords, "ward"))
    assert_array_equal(host(model.predict(asarray(X))), host(model.labels_))


@pytest.mark.parametrize("metric", ["cityblock", "hamming"])
def test_ward_refuses_the_other_metrics_by_name(metric):
    with pytest.raises(ValueError, match=f"cannot use the metric '{metric}'"):
        AgglomerativeClustering(metric=metric).fit(col(0, 1, 2))


def test_a_threshold_excludes_its_height():
    model = AgglomerativeClustering(None, linkage="single", distance_threshold=1).fit(col(0, 1, 3))
    assert model.n_clusters_ == 3


def test_copies_merge_at_height_zero(asarray):
    model = AgglomerativeClustering(2).fit(asarray(col(7, 3, 7, 3, 7)))
    assert host(model.distances_)[:3].tolist() == [0, 0, 0]


def test_memory_caches_the_tree(tmp_path):
    X = sample("noise", 30, 2)
    first = AgglomerativeClustering(3, memory=str(tmp_path)).fit(X)
    again = AgglomerativeClustering(5, memory=str(tmp_path)).fit(X)
    assert len(list(tmp_path.rglob("output.pkl"))) == 1
    assert_array_equal(first.cut(5).labels_, again.labels_)
