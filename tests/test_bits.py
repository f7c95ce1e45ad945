"""Hamming, Jaccard and Dice on rows of 0 and 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import adjusted_rand_score, silhouette_score

import gpuclust
from gpuclust import FINCH, HDBSCAN, AgglomerativeClustering, Birch, linkage, nearest_neighbors
from gpuclust._backends.transfer import to_host
from gpuclust._core.bits import jaccard_from_dice
from gpuclust._core.clusters import from_rows
from gpuclust._core.metrics import Metric
from gpuclust._finch.by_products import merge_by_products
from gpuclust.metrics import sampled_silhouette

each_metric = pytest.mark.parametrize("metric", ["hamming", "jaccard", "dice"])


def bits(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d)) < rng.uniform(0.05, 0.6, (n, 1))
    X[:, 0] |= ~X.any(axis=1)
    return X


def noisy_patterns():
    rng = np.random.default_rng(0)
    classes = np.arange(400) % 4
    return (rng.random((4, 40)) < 0.5)[classes] ^ (rng.random((400, 40)) < 0.08), classes


@each_metric
@pytest.mark.parametrize(("n", "d"), [(50, 4), (500, 70)])
def test_neighbors_are_scipys_to_the_bit(metric, n, d, asarray):
    X, Y = bits(n, d), bits(n // 2, d, seed=1)
    among_own = squareform(pdist(X, metric)) + np.diag(np.full(n, np.inf))
    for others, distances in ((None, among_own), (asarray(Y), cdist(X, Y, metric))):
        ids, found = map(to_host, nearest_neighbors(asarray(X), others, metric=metric))
        assert_array_equal(ids, distances.argmin(axis=1))
        assert_array_equal(found, distances.min(axis=1))
        ids, found = map(to_host, nearest_neighbors(asarray(X), others, k=6, metric=metric))
        assert_array_equal(ids, distances.argsort(axis=1, kind="stable")[:, :6])
        assert_array_equal(found, np.sort(distances, axis=1)[:, :6])


def test_jaccard_is_rounded_once():
    rng = np.random.default_rng(0)
    total = np.append(rng.integers(1, 10**6, 5000), rng.integers(1, 300, 5000))
    differing = rng.integers(0, total + 1)
    assert_array_equal(jaccard_from_dice(differing / total), 2 * differing / (total + differing))


@pytest.mark.parametrize("metric", ["jaccard", "dice"])
def test_empty_rows_are_together_and_far_from_the_rest(metric):
    X = bits(400, 70)
    X[[3, 9]] = False
    assert nearest_neighbors(X, metric=metric)[0][[3, 9]].tolist() == [9, 3]
    ids, distances = nearest_neighbors(X[4:], metric=metric)
    assert (ids[5], distances[5]) == (0, 1)
    assert linkage(X, "average", metric)[[0, -1], 2] == pytest.approx([0, 1])


@each_metric
@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
def test_trees_equal_those_of_the_distances(metric, method, any_route):
    X = bits(150, 300)
    expected = linkage(pdist(X, metric), method)
    assert_array_equal(linkage(X, method, metric), expected)
    assert_array_equal(linkage(sparse.csr_array(X), method, metric), expected)
    assert_array_equal(linkage(X, method, metric, memory_budget=3e4), expected)


@each_metric
@pytest.mark.parametrize("alpha", [1.0, 1.3])
def test_hdbscan(metric, alpha):
    X, _ = noisy_patterns()
    expected = HDBSCAN(metric="precomputed", alpha=alpha).fit(squareform(pdist(X, metric)))
    for rows in (X, sparse.csr_array(X)):
        ours = HDBSCAN(metric=metric, alpha=alpha).fit(rows)
        assert_array_equal(ours.linkage_matrix_, expected.linkage_matrix_)


def test_other_values_are_left_to_scipy():
    X = np.random.default_rng(0).integers(0, 4, (40, 12))
    assert_array_equal(linkage(X, "average", "hamming"), linkage(pdist(X, "hamming"), "average"))
    found = nearest_neighbors(X, X > 1, metric="hamming")[1]
    assert_array_equal(found, cdist(X, X > 1, "hamming").min(axis=1))


@each_metric
def test_means_have_a_sound_distance(metric):
    X, classes = noisy_patterns()
    assert adjusted_rand_score(classes, FINCH(metric=metric).fit_predict(X)) > 0.95
    for model in (FINCH(4, metric=metric), FINCH(4, metric=metric, representative="prototype")):
        assert adjusted_rand_score(classes, model.fit_predict(X)) == 1
    birch = Birch(n_clusters=4, metric=metric, linkage="average", max_subclusters=100).fit(X)
    assert adjusted_rand_score(classes, birch.labels_) == 1
    assert -0.6 < birch.score_samples(X).min() < 0
    dense, thin = (FINCH(9, metric=metric).fit(rows) for rows in (X, sparse.csr_array(X)))
    assert_array_equal(dense.partitions_, thin.partitions_)


def test_refining_merges_the_means_that_are_closest():
    rng = np.random.default_rng(0)
    mean, weight = rng.random((30, 8)), rng.integers(1, 9, 30).astype(float)
    merges = merge_by_products(from_rows(mean, weight), 2, Metric("dice", n_bits=8))
    live = list(range(30))
    for a, b in zip(merges.left, merges.right, strict=True):
        lengths = np.square(mean[live]).sum(axis=1)
        dice = cdist(mean[live], mean[live], "sqeuclidean") / (lengths[:, None] + lengths)
        assert divmod((dice + 9 * np.eye(len(live))).argmin(), len(live)) == (
            live.index(a),
            live.index(b),
        )
        mean[a] = np.average(mean[[a, b]], axis=0, weights=weight[[a, b]])
        weight[a] += weight[b]
        live.remove(b)


def test_means_of_anything_else_are_refused():
    X = np.random.default_rng(0).integers(0, 3, (60, 12))
    for model in (FINCH(), Birch(linkage="average", max_subclusters=10)):
        for rows in (X, X / 2):
            with pytest.raises(ValueError, match="one-hot"):
                model.set_params(metric="hamming").fit(rows)
        with pytest.raises(ValueError, match="no yule distance"):
            model.set_params(metric="yule").fit(X > 0)


def test_a_stream_refuses_other_values_before_they_enter():
    X, classes = noisy_patterns()
    model = Birch(n_clusters=4, metric="hamming", linkage="average", refresh_every=200)
    model.partial_fit(X[:200]).partial_fit(X[200:])
    for rows in (2 * X[:1], 2 * X):
        with pytest.raises(ValueError, match="every value is 0 or 1"):
            model.partial_fit(rows)
    assert adjusted_rand_score(classes, model.partial_fit().predict(X)) == 1


@each_metric
def test_predict_saving_and_scores(metric, tmp_path):
    X, new = bits(120, 50), bits(30, 50, seed=1)
    distances = cdist(new, X, metric)
    for model in (FINCH(5), AgglomerativeClustering(5, linkage="average")):
        gpuclust.save(model.set_params(metric=metric).fit(X), tmp_path / "model")
        opened = gpuclust.load(tmp_path / "model")
        assert_array_equal(opened.predict(new), model.labels_[distances.argmin(axis=1)])
        assert_array_equal(opened.score_samples(new), -distances.min(axis=1))
        assert_array_equal(opened.cut(3).labels_, model.cut(3).labels_)
    square = squareform(pdist(X, metric))
    expected = silhouette_score(square, model.labels_, metric="precomputed")
    for rows in (X, sparse.csr_array(X)):
        assert_allclose(sampled_silhouette(rows, model.labels_, metric=metric), expected)


@pytest.mark.parametrize("method", ["agglomerative", "finch", "birch"])
def test_the_command(command, tmp_path, method):
    X, classes = noisy_patterns()
    np.savetxt(tmp_path / "bits.csv", X, "%d", ",")
    options = ["--metric", "dice", "-k", 4, "--method", method]
    options += [] if method == "finch" else ["--linkage", "complete"]
    summary = command("cluster", tmp_path / "bits.csv", *options)
    expected = silhouette_score(X, classes, metric="dice")
    assert summary["quality"]["silhouette"] == pytest.approx(expected, abs=0.01)


def test_dask():
    da = pytest.importorskip("dask.array")
    X, _ = noisy_patterns()
    spread = FINCH(metric="jaccard").fit(da.from_array(X, (150, -1)))
    assert_array_equal(spread.partitions_, FINCH(metric="jaccard").fit(X).partitions_)
