"""Cuts by several counts, by height, by level and with a least size."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone

from gpuclust import (
    FINCH,
    AgglomerativeClustering,
    Birch,
    StreamingFINCH,
    StreamingHAC,
    cut,
    linkage,
    load,
    save,
)
from tests.oracles import canonical, host
from tests.samples import sample

SAVED = Path(__file__).parent / "saved"


def naive_cut(Z, k, size, weight=None):
    """Try each cut from the top, and keep the first with k large clusters, or with the most."""
    best, most = None, -1
    for parts in range(1, len(Z) + 2):
        labels = cut(Z, parts)
        large = np.bincount(labels, weight) >= size
        if most < large.sum() <= k:
            best, most = np.where(large[labels], labels, -1), large.sum()
    return best


def assert_same_partition(labels, expected):
    assert_array_equal(host(labels) == -1, expected == -1)
    assert_array_equal(canonical(labels), canonical(expected))
    assert set(host(labels).tolist()) - {-1} == set(range(len(set(expected) - {-1})))


def test_a_list_gives_a_column_for_each_cut(asarray):
    Z = linkage(sample("mixture", 60, 3), "average")
    for counts in ([2, 5, 10], range(2, 4), asarray([7])):
        labels = cut(asarray(Z), counts)
        assert type(labels) is type(asarray(Z))
        assert_array_equal(host(labels).T, [cut(Z, int(k)) for k in counts])
    assert_array_equal(cut(Z, height=[1, 2.5]).T, [cut(Z, height=1), cut(Z, height=2.5)])
    assert cut(Z, []).shape == (60, 0)
    for counts, message in [([2, 61], "more than"), ([2.5], "int"), ([[2]], "int")]:
        with pytest.raises(ValueError, match=message):
            cut(Z, counts)


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_the_least_size_matches_a_naive_search(method):
    rng = np.random.default_rng(0)
    for _ in range(20):
        Z = linkage(rng.standard_t(2, size=(40, 2)), method)
        k, size = rng.integers(1, 8, 2)
        expected = naive_cut(Z, k, size)
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_same_partition(cut(Z, k, min_cluster_size=size), expected)
        assert len(caught) == (len(set(expected) - {-1}) < k)
        plain = cut(Z, height=1.0)
        expected = np.where(np.bincount(plain)[plain] >= size, plain, -1)
        assert_same_partition(cut(Z, height=1.0, min_cluster_size=size), expected)


@pytest.mark.parametrize("size", [0, -1, "2", True, np.nan, 6])
def test_a_bad_least_size_is_refused(size):
    with pytest.raises(ValueError, match="min_cluster_size"):
        cut(linkage(sample("noise", 5, 2)), 1, min_cluster_size=size)


@pytest.fixture(params=[AgglomerativeClustering, FINCH, StreamingFINCH, Birch, StreamingHAC])
def kind(request):
    return request.param


def blobs(k, size, d=2, seed=0):
    """Return round clusters, well apart along a diagonal or at the corners of a simplex."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(k * size) % k)
    centres = 20 * (np.eye(k, d) if d >= k else np.arange(k)[:, None] * np.ones(d))
    return centres[y] + rng.normal(size=(k * size, d)), y


def with_strays(X, y):
    strays = np.array([[1000.0, 1000], [1001, 1000], [1000, 1002]])
    return np.vstack([X, strays]), np.append(y, [-1] * 3)


def reloaded(model, folder):
    save(model, folder / "model")
    return load(folder / "model")


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize("kind", [AgglomerativeClustering, Birch, StreamingHAC])
def test_strays_take_no_cluster(asarray, kind, n_clusters, tmp_path):
    X, y = with_strays(*blobs(3, 30))
    model = kind(n_clusters=n_clusters, min_cluster_size=5).fit(asarray(X))
    assert type(model.labels_) is type(asarray(X))
    for one in (model, model.cut(2).cut(3), reloaded(model, tmp_path)):
        assert one.n_clusters_ == one.candidates_[0].n_clusters == 3
        assert_same_partition(one.labels_, y)
        assert_array_equal(one.predict(X), host(model.labels_))
        if hasattr(one, "cluster_ids_"):
            assert one.cluster_ids_.shape == (3,)


@pytest.mark.parametrize("kind", [FINCH, StreamingFINCH])
def test_finch_refines_until_enough_clusters_are_large(asarray, kind, tmp_path):
    X = np.random.default_rng(3).standard_t(2, size=(150, 2))
    model = kind(n_clusters=4, min_cluster_size=12).fit(asarray(X))
    plain = FINCH().fit(X)
    for k in range(4, 20):
        labels = plain.cut(k).labels_
        large = np.bincount(labels) >= 12
        if large.sum() == 4:
            break
    assert k > 4
    for one in (model, reloaded(model, tmp_path)):
        assert_same_partition(one.labels_, np.where(large[labels], labels, -1))
        assert_array_equal(one.predict(X), host(model.labels_))
    auto = model.cut("auto")
    assert auto.n_clusters_ == model.candidates_[0].n_clusters
    assert_array_equal(host(auto.labels_), host(model.cut(auto.n_clusters_).labels_))


def test_a_least_size_that_all_clusters_have_changes_nothing(kind):
    X = sample("mixture", 300, 3)
    for k in (1, 4, 9, 200):
        plain = kind(n_clusters=k).fit(X).labels_
        assert_array_equal(kind(n_clusters=k, min_cluster_size=1).fit(X).labels_, plain)


def test_sizes_out_of_reach(kind):
    X, _ = blobs(3, 30)
    with pytest.warns(UserWarning, match="only 3"):
        assert kind(n_clusters=5, min_cluster_size=25).fit(X).n_clusters_ == 3
    with pytest.raises(ValueError, match="min_cluster_size=91 is more than"):
        kind(min_cluster_size=91).fit(X)
    with pytest.raises(ValueError, match="whole number or 'auto'"):
        kind(n_clusters="many").fit(X)


def test_a_size_is_a_mass(tmp_path):
    X, y = with_strays(*blobs(3, 30))
    X[-1] *= -1
    weight = np.append(np.full(92, 0.5), 6)
    y[-1] = 3
    for kind in (AgglomerativeClustering, Birch, StreamingHAC):
        model = kind(n_clusters=2, min_cluster_size=6).fit(X, sample_weight=weight)
        assert_same_partition(reloaded(model, tmp_path).cut(4).labels_, y)


@pytest.mark.parametrize(
    "options",
    [{"refine": 2}, {"global_clustering": "kmeans"}, {"n_clusters": None, "threshold": 4.0}],
)
def test_outliers_under_birchs_other_global_steps(asarray, options, tmp_path):
    X, y = with_strays(*blobs(3, 30))
    model = Birch(min_cluster_size=5, **options).fit(asarray(X))
    assert_same_partition(reloaded(model, tmp_path).labels_, y)
    assert_same_partition(model.predict(X), y)
    assert host(model.cluster_features_.count).tolist() == [30] * 3


@pytest.mark.parametrize("kind", [Birch, StreamingHAC, StreamingFINCH])
def test_a_young_stream_has_only_outliers(kind, tmp_path):
    X, y = blobs(3, 30)
    model = kind(n_clusters=3, min_cluster_size=10).partial_fit(X[:5])
    assert (model.n_clusters_, len(model.cluster_ids_)) == (0, 0)
    assert model.labels_.tolist() == model.predict(X[:5]).tolist() == [-1] * 5
    model = reloaded(model, tmp_path).partial_fit(X[5:])
    assert_same_partition(model.predict(X), y)
    assert len(set(model.cluster_ids_)) == 3


def test_a_stray_row_costs_a_fading_stream_no_cluster_and_no_id():
    X, _ = blobs(3, 5000)
    X[2000] = 1000
    centres = np.array([[0.0, 0], [20, 20], [40, 40]])
    model, seen = Birch(n_clusters=3, half_life=2000, min_cluster_size=20), set()
    for batch in np.split(X, 30):
        labels = model.partial_fit(batch).predict(centres)
        assert sorted(labels) == [0, 1, 2]
        seen.add(tuple(model.cluster_ids_[labels]))
    assert len(seen) == 1


@pytest.mark.parametrize("kind", [AgglomerativeClustering, Birch, StreamingHAC])
@pytest.mark.parametrize("size", [None, 8])
def test_an_estimator_is_cut_at_a_height_as_its_tree_is(kind, size, tmp_path):
    X = sample("mixture", 90, 3)
    model = kind(n_clusters=2, min_cluster_size=size, linkage="centroid").fit(X)
    Z = model.linkage_matrix_
    twin = model.cut(height=Z[-9, 2])
    for one in (twin, reloaded(twin, tmp_path)):
        labels = getattr(one, "subcluster_labels_", one.labels_)
        assert_array_equal(labels, cut(Z, height=Z[-9, 2], min_cluster_size=size))
    assert model.n_clusters == model.n_clusters_ == 2
    for arguments in ({}, {"n_clusters": 2, "height": 1.0}):
        with pytest.raises(ValueError, match="exactly one"):
            model.cut(**arguments)


@pytest.mark.parametrize("kind", [FINCH, StreamingFINCH])
def test_finch_is_cut_at_a_level(kind, tmp_path):
    X = sample("noise", 200, 2)
    model = kind().fit(X)
    for level in (0, 1, -1):
        twin = reloaded(model.cut(level=level), tmp_path)
        assert_array_equal(twin.labels_, model.partitions_[:, level])
        assert twin.n_clusters == model.level_sizes_[level]
    finest = model.partitions_[:, 0]
    expected = np.where(np.bincount(finest)[finest] >= 4, finest, -1)
    assert_same_partition(kind(min_cluster_size=4).fit(X).cut(level=0).labels_, expected)
    with pytest.raises(ValueError, match="level=9 is no index"):
        model.cut(level=9)


def naive_score(Z, k):
    """Average, over the rows, 1 less the ratio of the heights that begin and end their cluster."""
    apart = squareform(cophenet(Z))
    same = cut(Z, k)[:, None] == cut(Z, k)
    formed = np.where(same, apart, 0).max(axis=1)
    merged = np.where(same, np.inf, apart).min(axis=1)
    return np.where(same.sum(axis=1) > 1, 1 - formed / merged, 0).mean()


@pytest.mark.parametrize("method", ["ward", "average"])
def test_candidates_carry_the_scores_of_the_definition(method):
    model = AgglomerativeClustering("auto", linkage=method).fit(sample("noise", 100, 2))
    Z = model.linkage_matrix_
    counts, scores = zip(*model.candidates_, strict=True)
    assert len(set(counts)) == 5
    assert list(scores) == sorted(scores, reverse=True)
    assert scores == pytest.approx([naive_score(Z, k) for k in counts])
    assert model.n_clusters_ == counts[0] == max(range(2, 21), key=lambda k: naive_score(Z, k))
    assert_array_equal(cut(Z, "auto"), model.labels_)


@pytest.mark.parametrize(("k", "size", "d"), [(2, 200, 2), (4, 6, 4), (7, 60, 2), (12, 50, 30)])
def test_auto_finds_clear_clusters(kind, k, size, d):
    X, y = blobs(k, size, d)
    assert_same_partition(kind(n_clusters="auto").fit(X).labels_, y)


def test_auto_under_other_metrics_and_with_a_subcluster_for_each_cluster():
    X, y = blobs(5, 40, 8)
    scaled = X * np.random.default_rng(0).uniform(1, 2, (200, 1))
    for kind in (AgglomerativeClustering, FINCH, Birch):
        assert_same_partition(kind(n_clusters="auto", metric="cosine").fit(scaled).labels_, y)
    model = AgglomerativeClustering("auto", metric="precomputed", linkage="average")
    assert_same_partition(model.fit(squareform(pdist(X))).labels_, y)
    assert_same_partition(Birch(n_clusters="auto", threshold=5.0).fit(X).labels_, y)


def test_a_windows_latest_rows_do_not_flatter_its_subclusters():
    X = np.random.default_rng(0).normal(size=(20_240, 2))
    X[::2] += [4, 0]
    assert StreamingHAC("auto").fit(X).n_clusters_ == 2


def test_auto_does_more_than_set_a_stray_apart():
    X, y = with_strays(*blobs(3, 100))
    labels = AgglomerativeClustering("auto", linkage="average").fit(X).labels_
    assert_array_equal(canonical(labels[:300]), canonical(y[:300]))


@pytest.mark.parametrize("X", [np.zeros((1, 2)), np.eye(2), np.ones((30, 2))])
def test_auto_with_nothing_to_split(kind, X):
    model = kind(n_clusters="auto").fit(X)
    assert (model.n_clusters_, model.candidates_) == (1, [(1, 0.0)])


@pytest.mark.parametrize("kind", [FINCH, Birch, StreamingHAC])
def test_choices_on_dask(kind):
    X, y = with_strays(*blobs(3, 30))
    chunks = pytest.importorskip("dask.array").from_array(X, (40, 2))
    model = kind(n_clusters="auto", min_cluster_size=5).fit(chunks)
    expected = FINCH("auto", min_cluster_size=5).fit(X).labels_ if kind is FINCH else y
    assert_same_partition(model.labels_.compute(), expected)
    assert_same_partition(model.predict(chunks).compute(), expected)


def test_finchs_default_level_is_capped_but_not_in_a_stream_from_format_1(tmp_path):
    centres = np.random.default_rng(0).uniform(size=(150, 2))
    X = np.repeat(centres, 24, axis=0)
    assert FINCH().fit(X).n_clusters_ <= 1.5 * len(X) ** 0.5
    older = load(SAVED / "1" / "streaming_finch.gpuclust").set_params(
        n_clusters=None, max_samples=len(X)
    )
    older = reloaded(older, tmp_path).partial_fit(np.column_stack([X, np.ones(len(X))]))
    assert older.n_clusters_ == 150
    assert clone(older).fit(np.column_stack([X, np.ones(len(X))])).n_clusters_ < 150
