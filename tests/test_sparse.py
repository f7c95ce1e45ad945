"""Sparse rows give what their dense form does, and are never made dense."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import cophenet

import gpuclust
from gpuclust import FINCH, HDBSCAN, AgglomerativeClustering, linkage, nearest_neighbors
from gpuclust.metrics import sampled_silhouette

METRICS = ["euclidean", "cosine"]


def table(n=300, d=90, counts=False, seed=0):
    """Return rows of about 5 entries. Counts tie often, and some rows repeat."""
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 3, (n, d)) if counts else rng.normal(1, 1, (n, d))
    X = values * (rng.random((n, d)) < 4 / d)
    X[np.arange(n), rng.integers(0, d, n)] = 1 if counts else rng.random(n) + 1
    X[-3:] = X[5]
    return X.astype(float)


def assert_same_neighbors(ours, theirs):
    assert_array_equal(ours[0], theirs[0])
    assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize("metric", [*METRICS, "sqeuclidean"])
@pytest.mark.parametrize("d", [7, 64, 65, 1000])
@pytest.mark.parametrize("counts", [False, True])
def test_neighbors_equal_the_dense_ones_to_the_bit(metric, d, counts):
    X, Y = table(200, d, counts), table(70, d, counts, seed=1)
    S, T = sparse.csr_array(X), sparse.csc_matrix(Y)
    assert_same_neighbors(nearest_neighbors(S, metric=metric), nearest_neighbors(X, metric=metric))
    expected = nearest_neighbors(X, Y, metric=metric)
    for pair in ((S, T), (X, T), (S, Y)):
        assert_same_neighbors(nearest_neighbors(*pair, metric=metric), expected)


@pytest.mark.parametrize("k", [1, 12, 280])
def test_several_neighbors(k):
    X = table(counts=True)
    S = sparse.csr_array(X)
    for metric in METRICS:
        assert_same_neighbors(*(nearest_neighbors(rows, k=k, metric=metric) for rows in (S, X)))
    assert_same_neighbors(nearest_neighbors(S[:9], S, k=k), nearest_neighbors(X[:9], X, k=k))


def test_a_large_offset_costs_no_digits():
    X = table()
    X[:, 0] = 1e9
    assert_same_neighbors(nearest_neighbors(sparse.csr_array(X)), nearest_neighbors(X))


def test_any_format_and_untidy_entries():
    X = table(40, counts=True)
    X[7] = 0
    expected = nearest_neighbors(X)
    for form in ("coo", "lil", "dok", "bsr", "csc"):
        assert_same_neighbors(
            nearest_neighbors(sparse.csr_array(X, dtype=int).asformat(form)), expected
        )
    rows, columns = np.nonzero(X + np.eye(*X.shape))
    halves = np.tile(X[rows, columns] / 2, 2)
    repeated = sparse.coo_array((halves, (np.tile(rows, 2), np.tile(columns, 2))), shape=X.shape)
    assert_same_neighbors(nearest_neighbors(repeated), expected)
    assert_array_equal(repeated.data, halves)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("method", ["single", "complete", "weighted"])
def test_trees_equal_the_dense_ones_through_ties(method, metric):
    X = table(counts=True)
    assert_array_equal(linkage(sparse.csr_array(X), method, metric), linkage(X, method, metric))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("method", ["average", "ward", "centroid", "median", "intra"])
def test_trees_on_means(method, metric, any_route):
    X = table(200, 30)
    weight = np.arange(200) % 4
    ours, theirs = (
        AgglomerativeClustering(5, linkage=method, metric=metric).fit(rows, sample_weight=weight)
        for rows in (sparse.csr_array(X), X)
    )
    assert_allclose(cophenet(ours.linkage_matrix_), cophenet(theirs.linkage_matrix_), atol=1e-12)


def test_a_small_budget_changes_nothing():
    S = sparse.csr_array(table())
    assert_array_equal(linkage(S, "average", memory_budget=1e5), linkage(S, "average"))


def test_optimal_ordering_and_connectivity():
    X = table(60, 20)
    S = sparse.csr_array(X)
    assert_array_equal(
        linkage(S, "complete", "euclidean", True), linkage(X, "complete", "euclidean", True)
    )
    two_chains = sparse.eye_array(60, k=2)
    for method in ("single", "average"):
        model = AgglomerativeClustering(4, linkage=method, connectivity=two_chains)
        assert_allclose(model.fit(S).linkage_matrix_, model.fit(X).linkage_matrix_)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("representative", ["mean", "mean_of_means", "prototype"])
@pytest.mark.parametrize("counts", [False, True])
def test_finch(metric, representative, counts):
    X = table(counts=counts)
    options = {"metric": metric, "representative": representative, "early_exit": counts}
    ours, theirs = FINCH(**options).fit(sparse.csr_array(X)), FINCH(**options).fit(X)
    assert_array_equal(ours.partitions_, theirs.partitions_)
    assert_array_equal(ours.labels_, theirs.labels_)
    for k in () if counts else (3, 20, 200, "auto"):
        assert_array_equal(ours.cut(k).labels_, theirs.cut(k).labels_)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("counts", [False, True])
def test_hdbscan(metric, counts):
    X = table(d=20, counts=counts)
    ours, theirs = (
        HDBSCAN(3, metric=metric, store_centers="both").fit(rows)
        for rows in (sparse.csr_array(X), X)
    )
    assert_array_equal(ours.linkage_matrix_, theirs.linkage_matrix_)
    assert ours.n_clusters_ > 1
    assert_allclose(ours.centroids_, theirs.centroids_)
    assert_array_equal(ours.medoids_, theirs.medoids_)


@pytest.mark.parametrize(
    "model", [FINCH(6, metric="cosine"), AgglomerativeClustering(6), HDBSCAN(3)]
)
def test_predict_and_saving(model, tmp_path):
    X, new = table(), table(50, seed=1)
    expected = model.fit(X).predict(new), model.score_samples(new), model.cut(2).labels_
    model.fit(sparse.csr_array(X))
    gpuclust.save(model, tmp_path / "model")
    for twin in (model, gpuclust.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(sparse.coo_array(new)), expected[0])
        assert_array_equal(twin.predict(new), expected[0])
        assert_array_equal(twin.score_samples(sparse.csr_array(new)), expected[1])
        assert_array_equal(twin.cut(2).labels_, expected[2])


@pytest.mark.parametrize("metric", METRICS)
def test_describe_and_silhouette(metric):
    X, labels = table(), np.arange(300) % 7 * 2
    S = sparse.csr_array(X)
    pairs = zip(*(gpuclust.describe(rows, labels, metric=metric) for rows in (S, X)), strict=True)
    for ours, theirs in pairs:
        assert_allclose(ours, theirs)
    expected = sampled_silhouette(X, labels, 100, metric=metric)
    assert sampled_silhouette(S, labels, 100, metric=metric) == pytest.approx(expected)


def test_wide_rows_are_never_dense(tmp_path):
    narrow = sparse.csr_array(table(700, 400))

    def use(X):
        model = FINCH(30, metric="cosine").fit(X)
        gpuclust.save(model, tmp_path / "model")
        assert_array_equal(gpuclust.load(tmp_path / "model").predict(X), model.labels_)
        for method in ("single", "complete", "ward", "centroid"):
            linkage(X, method)
        sampled_silhouette(X, model.labels_)

    use(narrow)  # Compile first.
    wide = sparse.csr_array((narrow.data, narrow.indices * 250, narrow.indptr), (700, 100_000))
    tracemalloc.start()
    try:
        use(wide)
        assert tracemalloc.get_traced_memory()[1] < 700 * 100_000 * 8 / 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", [gpuclust.Birch(), gpuclust.StreamingHAC()])
def test_dense_centres_that_cannot_fit_are_refused_before_any_row_is_read(model, monkeypatch):
    monkeypatch.setattr("gpuclust._backends.memory.free_bytes", lambda like: 3 * 10**8)
    X = sparse.eye_array(3000, 50_000, format="csr") * np.nan
    for method in (model.fit, model.partial_fit):
        with pytest.raises(MemoryError, match=r"centres in 50,000 columns, needs [\d,]+ bytes"):
            method(X)
    with pytest.raises(MemoryError, match="Describing 3,000 clusters"):
        gpuclust.describe(X, np.arange(3000))


def test_refusals():
    X = table(20)
    with pytest.raises(ValueError, match="sparse, so it cannot use the metric 'correlation'"):
        linkage(sparse.csr_array(X), metric="correlation")
    with pytest.raises(ValueError, match="every value is 0 or 1"):
        FINCH(metric="jaccard").fit(sparse.csr_array(X))
    with pytest.raises(ValueError, match="linear_sum"):
        linkage(sparse.csr_array(X), "linear_sum")
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes"):
        FINCH().fit(sparse.csr_array((3, 2**45)))
    X[3] = 0
    with pytest.raises(ValueError, match="row 3 is all zeros"):
        nearest_neighbors(sparse.csr_array(X), metric="cosine")
    X[4, 0] = np.nan
    with pytest.raises(ValueError, match="NaN or infinity, first in row 4"):
        linkage(sparse.csr_array(X))
