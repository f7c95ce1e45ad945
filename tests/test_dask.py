"""Dask collections, on the threaded scheduler and on a real cluster of processes."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import FINCH, Birch, ClusterFeatures, StreamingHAC, nearest_neighbors
from gpuclust._finch.levels import REPRESENTATIVES
from tests.oracles import host, sse
from tests.samples import P, sample

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def chunked(X, rows=170):
    return da.from_array(X, chunks=(rows, 2))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    import dask

    with dask.config.set(scheduler=client), client.as_current():
        yield client


@pytest.mark.parametrize("shape", ["mixture", "grid", "copies"])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "canberra"])
def test_neighbors_are_exact_and_lazy(shape, metric):
    X, Y = sample(shape, 511, 3), sample(shape, 200, 3, seed=1)
    for arrays, lazy in [
        ((X,), (chunked(X),)),
        ((X, Y), (chunked(X), Y)),
        ((Y, X), (Y, chunked(X))),
    ]:
        found = nearest_neighbors(*lazy, metric=metric)
        assert all(isinstance(part, da.Array) for part in found)
        assert_array_equal(da.compute(*found), nearest_neighbors(*arrays, metric=metric))


@pytest.mark.parametrize("representative", REPRESENTATIVES)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ("grid", {}),
        ("offset", {"n_clusters": 5}),
        ("mixture", {"metric": "cosine", "early_exit": True}),
    ],
)
def test_finch_equals_one_machines(representative, shape, options):
    X, model = sample(shape, 600, 4), FINCH(representative=representative, **options)
    partitions, labels = model.fit(X).partitions_, model.labels_
    assert isinstance(model.fit(chunked(X, 70)).labels_, da.Array)
    assert_array_equal(model.partitions_, partitions)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(chunked(X)).compute(), labels)
    assert_array_equal(model.predict(X[:9]), labels[:9])


@pytest.mark.parametrize(
    "model",
    [
        Birch(n_clusters=7, max_subclusters=100),
        Birch(n_clusters=7, max_subclusters=100, algorithm="batch", refine=1),
        StreamingHAC(7),
    ],
)
def test_summaries_on_a_cluster(on_cluster, model):
    X = sample("mixture", 8000, 4)
    alone = ClusterFeatures.from_rows(X, model.fit(X).labels_).sse.sum()
    labels, centres = model.fit(chunked(X, 1000)).labels_, model.subcluster_centers_
    assert isinstance(labels, da.Array)
    assert ClusterFeatures.from_rows(X, labels.compute()).sse.sum() < 1.03 * alone
    assert_array_equal(model.predict(chunked(X, 3000)).compute(), labels.compute())
    assert_allclose(model.cut(1).cluster_features_.sse, sse(X))
    with da.core.config.set(scheduler="synchronous"):
        assert_array_equal(model.fit(chunked(X, 1000)).subcluster_centers_, centres)


def die_once(block, flag, block_id=None):
    if block_id[0] == 3 and not flag.exists():
        flag.touch()
        os._exit(1)
    return block


@pytest.mark.parametrize("model", [Birch(max_subclusters=50), FINCH()])
def test_a_killed_worker_changes_nothing(on_cluster, tmp_path, model):
    X = sample("mixture", 3000, 3)
    rows = da.from_array(X, chunks=(500, 3))
    expected = model.fit(rows if isinstance(model, Birch) else X).labels_
    model.fit(rows.map_blocks(die_once, tmp_path / "died", meta=X[:0]))
    assert (tmp_path / "died").exists()
    assert_array_equal(model.labels_, expected)


def test_scaling_weights_and_ageing():
    X, weight = sample("mixture", 900, 3), np.arange(900) // 200
    model = Birch(scale="standard", n_clusters=1).fit(chunked(X), sample_weight=da.asarray(weight))
    assert_allclose(model.cluster_centers_[0], np.average(X, axis=0, weights=weight))
    assert_allclose(model.cluster_features_.sse, 3 * weight.sum())
    assert_allclose(model.transform(chunked(X)).compute(), model.transform(X))
    aged = StreamingHAC(1, half_life=300).partial_fit(X[:100]).partial_fit(chunked(X[100:]))
    assert_allclose(aged.cluster_features_.count, np.sum(0.5 ** (np.arange(900) / 300)))


def test_dataframes_and_unknown_chunk_sizes():
    frames, pandas = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    table = pandas.DataFrame(sample("mixture", 500, 2), columns=["a", "b"])
    lazy, kept = frames.from_pandas(table, npartitions=4), table.a > 0
    model = Birch().fit(lazy[lazy.a > 0])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_array_equal(model.labels_.compute(), model.predict(table[kept]))
    assert_array_equal(FINCH().fit(lazy).labels_, FINCH().fit(table).labels_)


@pytest.mark.gpu
def test_chunks_on_a_gpu():
    from tests.conftest import converter

    X = sample("mixture", 2000, 8)
    rows = da.from_array(converter("cupy")(X), chunks=(500, 8), asarray=False)
    assert_array_equal(host(FINCH().fit(rows).labels_.compute()), FINCH().fit(X).labels_)
    model = Birch(algorithm="batch").fit(rows)
    assert_array_equal(host(model.labels_.compute()), model.predict(X))


def test_a_model_from_one_machine_predicts_lazily():
    X = sample("mixture", 400, 3)
    model = gpuclust.AgglomerativeClustering(5).fit(X)
    assert_array_equal(model.predict(chunked(X)).compute(), model.labels_)


@pytest.mark.parametrize(
    "call",
    [
        gpuclust.linkage,
        gpuclust.AgglomerativeClustering().fit,
        gpuclust.StreamingFINCH().fit,
        FINCH(neighbors="approximate").fit,
        FINCH(metric="mahalanobis").fit,
        FINCH(7).fit,
    ],
)
def test_what_cannot_be_distributed_says_so(call):
    with pytest.raises((TypeError, ValueError), match="cannot be distributed"):
        call(da.from_array(P, chunks=3))


@pytest.mark.parametrize("model", [Birch(), FINCH()])
def test_bad_values_are_named_by_their_row_in_the_whole(model):
    X = sample("noise", 500, 2)
    with pytest.raises(ValueError, match="outside the range"):
        model.fit(chunked(X * 1e-200))
    X[444, 1] = np.inf
    with pytest.raises(ValueError, match="row 444"):
        model.fit(chunked(X))
