"""Distances and metrics as people give them, and at the ends of float64's range."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.linalg import block_diag
from scipy.spatial import distance
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import pairwise

from gpuclust import (
    FINCH,
    AgglomerativeClustering,
    Birch,
    StreamingFINCH,
    StreamingHAC,
    cut,
    linkage,
    nearest_neighbors,
)
from gpuclust._core import metrics
from gpuclust._validation import inputs
from tests.oracles import assert_same_tree, canonical, host
from tests.samples import col, sample


def precomputed(square, method="average", **options):
    return AgglomerativeClustering(metric="precomputed", linkage=method, **options).fit(square)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stored", [None, np.float64])
def test_rounding_in_one_minus_similarity_is_accepted(dtype, stored):
    X = sample("noise", 30, 50)
    X = np.vstack([X, 3 * X]).astype(dtype)
    square = np.asarray(1 - pairwise.cosine_similarity(X), stored)
    given, condensed = square.copy(), squareform(square, checks=False)
    assert condensed.min() < 0
    expected = hierarchy.linkage(X, "average", "cosine")[:, 2]
    model = precomputed(square)
    assert_allclose(model.distances_, expected, atol=1e-6)
    assert model.distances_.min() == 0
    assert_allclose(linkage(condensed, "average")[:, 2], expected, atol=1e-6)
    assert_array_equal(model.predict(square), model.labels_)
    assert_array_equal(square, given)
    with pytest.warns(UserWarning, match="precomputed"):
        AgglomerativeClustering().fit(square)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_truly_negative_distance_is_refused(scale):
    condensed = scale * np.array([-0.5, 1, 2])
    with pytest.raises(ValueError, match=r"y\[0\] is -"):
        linkage(condensed)
    with pytest.raises(inputs.RowError, match="row 0 of X has -"):
        precomputed(squareform(condensed))


@pytest.mark.parametrize("similar", [pairwise.cosine_similarity, pairwise.rbf_kernel])
def test_similarities_are_refused(similar):
    X = sample("noise", 20, 3)
    for call in (
        lambda: precomputed(similar(X)),
        lambda: precomputed(np.triu(similar(X))),
        lambda: linkage(X, metric=similar),
        lambda: FINCH(metric=similar).fit(X),
    ):
        with pytest.raises(ValueError, match="1 - S"):
            call()


@pytest.mark.parametrize("far", [1e6, 1e30])
def test_symmetry_is_judged_entry_by_entry(far):
    with pytest.raises(ValueError, match="row 0 of X has 1 where its column has 50"):
        precomputed([[0, 1, far], [50, 0, far], [far, far, 0]])


@pytest.mark.parametrize("method", ["single", "average", "ward", "centroid", "median"])
@pytest.mark.parametrize("part", [np.triu, np.tril, np.asarray])
def test_a_matrix_or_a_triangle_gives_scipys_tree(method, part):
    X = sample("noise", 40, 3)
    model = precomputed(part(cdist(X, X)), method)
    assert_same_tree(model.linkage_matrix_, hierarchy.linkage(X, method))


def test_what_distances_cannot_give_is_refused():
    square = squareform([1.0, 2, 3])
    with pytest.raises(ValueError, match="cannot use the metric 'precomputed'"):
        precomputed(square, "linear_sum")
    with pytest.raises(ValueError, match="needs rows"):
        precomputed(square, "ward", connectivity=np.ones((3, 3)))


@pytest.mark.parametrize(
    "function",
    [
        pairwise.manhattan_distances,
        partial(pairwise.pairwise_distances, metric="l1"),
        lambda X: cdist(X, X, "cityblock"),
        lambda *pair: np.abs(pair[0] - pair[1]).sum(),
        distance.cityblock,
    ],
)
def test_metric_functions_of_tables_and_of_pairs(function):
    X, new = sample("noise", 30, 3), sample("noise", 9, 3, seed=1)
    model = AgglomerativeClustering(4, metric=function, linkage="average").fit(X)
    assert_same_tree(model.linkage_matrix_, hierarchy.linkage(X, "average", "cityblock"))
    nearest = cdist(new, X, "cityblock").argmin(axis=1)
    assert_array_equal(model.predict(new), model.labels_[nearest])
    ours, named = (FINCH(3, metric=metric).fit(X) for metric in (function, "cityblock"))
    assert_array_equal(ours.labels_, named.labels_)


def test_every_alias_of_scipys_is_known():
    for name, info in distance._METRICS.items():
        for alias in info.aka:
            assert metrics.Metric.named(alias, 3).name == name


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_unconnected_parts_stay_apart_unless_forced(method):
    X, graph = col(0, 0.1, 0.2, 0.3), block_diag(np.ones((2, 2)), np.ones((2, 2)))
    model = AgglomerativeClustering(None, distance_threshold=1, linkage=method, connectivity=graph)
    assert canonical(model.fit(X).labels_).tolist() == [0, 0, 1, 1]
    with pytest.warns(UserWarning, match="2 connected components"):
        assert model.cut(1).n_clusters_ == 1
    assert model.set_params(connectivity=np.eye(4)).fit(X).n_clusters_ == 4


@pytest.mark.parametrize(
    "model", [AgglomerativeClustering, FINCH, StreamingFINCH, Birch, StreamingHAC]
)
@pytest.mark.parametrize("dtype", ["Int64", "Float64", object])
def test_pandas_missing_values_name_their_row(model, dtype):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1, 2, pd.NA, 4], "b": [1, 2, 3, 4]}, dtype=dtype)
    with pytest.raises(inputs.RowError, match="row 2") as caught:
        model(n_clusters=2).fit(frame)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.row == 2
    assert "row 3" in error.message(3)


@pytest.mark.parametrize("bad", [0, -1, 1.5, True, "2", np.nan])
def test_bad_scalars_are_refused_by_name(bad):
    with pytest.raises(ValueError, match="n_clusters"):
        cut([[0, 1, 1, 2]], bad)


def minkowski(p):
    return {"metric": "minkowski", "p": p}


@pytest.mark.parametrize(
    ("X", "p"),
    [
        (col(0, 1e9, 3e9), 90),
        (col(0, 2e-4, 1.1e-4, 1), 90),
        (sample("noise", 5, 64), 0.005),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        nearest_neighbors,
        lambda X, **how: nearest_neighbors(X[:1], X[1:], **how),
        lambda X, **how: linkage(X, "average", **how),
        lambda X, **how: FINCH(**how).fit(X),
        lambda X, **how: StreamingFINCH(**how).partial_fit(X),
        lambda X, **how: Birch(n_clusters=2, threshold=0, linkage="average", **how).fit(X).labels_,
    ],
)
def test_minkowski_outside_float64_is_refused(X, p, call):
    with pytest.raises(ValueError, match="range of float64"):
        call(X, **minkowski(p))


@pytest.mark.parametrize("X", [col(0, 1e9, 3e9, 4e9), col(0, 1, 1e-5, 2)])
def test_minkowski_outside_float64_is_refused_across_chunks(X):
    chunks = pytest.importorskip("dask.array").from_array(X, chunks=2)
    with pytest.raises(ValueError, match="range of float64"):
        nearest_neighbors(chunks, **minkowski(90))[0].compute(scheduler="sync")


@pytest.mark.parametrize("new", [1e9, 1e-5])
def test_minkowski_outside_float64_is_refused_by_predict(new):
    model = AgglomerativeClustering(linkage="single", **minkowski(90)).fit(col(0, 1, 5))
    with pytest.raises(ValueError, match="range of float64"):
        model.predict(col(new))


def test_a_high_power_inside_float64_is_answered(asarray):
    X = asarray(col(0, 0.02, 0.011, 1, 1))
    ids, distances = nearest_neighbors(X, **minkowski(90))
    assert host(ids).tolist() == [2, 2, 1, 4, 3]
    assert_allclose(host(distances), [0.011, 0.009, 0.009, 0, 0])
    assert_allclose(host(linkage(X, **minkowski(90)))[:, 2], [0, 0.009, 0.011, 0.98])


def test_a_matrix_that_cannot_fit_is_refused_before_any_distance():
    def never(a, b):
        raise AssertionError("a distance was computed")

    with pytest.raises(MemoryError):
        linkage(sample("noise", 100, 2), "average", never, memory_budget=100_000)


def test_scipys_metrics_in_steps_equal_one_call(monkeypatch):
    monkeypatch.setattr(metrics, "_ONE_CALL", 500)
    X, metric = sample("noise", 50, 4), metrics.Metric.named("canberra")
    assert_allclose(metric.condensed(X), pdist(X, "canberra"), rtol=1e-15)
    assert_array_equal(metric.between(X[:20], X), cdist(X[:20], X, "canberra"))


@pytest.mark.parametrize("metric", ["cosine", "correlation", "seuclidean"])
@pytest.mark.parametrize(
    "call",
    [
        lambda X, metric: FINCH(metric=metric).fit(X),
        lambda X, metric: AgglomerativeClustering(metric=metric).fit(X),
        lambda X, metric: nearest_neighbors(X, metric=metric),
    ],
)
def test_the_memory_check_covers_the_job(monkeypatch, metric, call):
    X, counted = sample("mixture", 3000, 256).astype(np.float32), []
    call(X, metric)  # Compiling takes memory of its own.
    monkeypatch.setattr(inputs, "require", lambda needed, *_: counted.append(needed))
    tracemalloc.start()
    call(X, metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= sum(counted)


def test_a_weight_is_a_repeat_that_has_already_merged():
    X = col(1, 2.5, 9)
    weighted = linkage(X, "linear_sum", sample_weight=[3, 1, 1])
    assert weighted[:, 2].tolist() == [(3 - 2.5) ** 2, (9 - 5.5) ** 2]
