"""Every public route gives the CPU's answer on a GPU, and on one that is not the current one.

A route takes a function that puts an array where the work should be, and returns arrays.
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuclust
from gpuclust import (
    FINCH,
    HDBSCAN,
    AgglomerativeClustering,
    Birch,
    ClusterFeatures,
    StreamingFINCH,
    StreamingHAC,
    linkage,
    metrics,
    nearest_neighbors,
)
from gpuclust._backends import self_test
from gpuclust._core.linkages import LINKAGES
from tests.oracles import host
from tests.samples import sample

pytestmark = pytest.mark.filterwarnings("error:The GPU failed")

X = sample("mixture", 70, 9)
X[50:55] = X[:5]
PLANE = sample("noise", 60, 2)
WEIGHTS = np.random.default_rng(0).choice([0.0, 1.0, 2.0, 3.0], len(X))
LABELS = np.arange(len(X)) % 5
ROUTES = {}


def route(name, *cases):
    """Register a route, or one for each case."""

    def register(function):
        for case in cases:
            ROUTES[f"{name} {case}"] = lambda put, folder, case=case: function(put, folder, case)
        if not cases:
            ROUTES[name] = function

    return register


def reloaded(model, folder):
    gpuclust.save(model, folder / "model.gpuclust")
    return gpuclust.load(folder / "model.gpuclust")


def unpickled(model):
    return pickle.loads(pickle.dumps(model))


@route(
    "neighbours",
    *("euclidean", "cosine", "correlation", "seuclidean", "mahalanobis"),
    *("cityblock", "chebyshev", "minkowski", "canberra"),
)
def _(put, _, metric):
    own = nearest_neighbors(put(X), metric=metric, p=3)
    return *own, *nearest_neighbors(put(X[:20] + 0.1), put(X), metric=metric, p=3)


@route("k neighbours", 1, 5, 20)
def _(put, _, k):
    own = nearest_neighbors(put(X), k=k)
    graph = gpuclust.kneighbors_graph(put(PLANE), k, mode="distance", metric="cityblock")
    return *own, *nearest_neighbors(put(X[:9] + 0.1), put(X), k=k), graph.toarray()


@route("dtype", "float16", "float32", "int32", "uint8", "bool")
def _(put, _, dtype):
    return nearest_neighbors(put(np.abs(X[:30]).astype(dtype)))


@route("views")
def _(put, _):
    views = put(np.asfortranarray(X)), put(X)[:, :1], put(X)[::-2, ::2], put(X[:, :8])[1:, ::2]
    return [nearest_neighbors(view)[0] for view in views]


@route("tiny")
def _(put, _):
    neighbours = *nearest_neighbors(put(X[:2])), *nearest_neighbors(put(np.zeros((5, 9))))
    trees = linkage(put(np.zeros((50, 9))), "average"), linkage(put(X[:9]), "ward")
    return *neighbours, *trees, FINCH().fit(put(X[:1])).labels_


@route("linkage", *LINKAGES)
def _(put, _, method):
    tree = linkage(put(X), method, sample_weight=put(WEIGHTS))
    return tree, gpuclust.cut(tree, 4), linkage(put(PLANE), method)


@route("linkage under a budget", "complete", "average")
def _(put, _, method):
    return [linkage(put(X), method, "cityblock", memory_budget=11_000)]


@route("FINCH", "mean", "mean_of_means", "prototype", "prototype_of_means")
def _(put, _, representative):
    metric = "cosine" if representative == "prototype" else "euclidean"
    model = FINCH(metric=metric, representative=representative, early_exit=representative == "mean")
    model.fit(put(X))
    cuts = model.cut(7).labels_, model.cut(50).labels_
    return model.partitions_, model.labels_, model.predict(put(X[:9])), model.predict(X[:1]), *cuts


@route("HDBSCAN", "euclidean", "cosine", "cityblock")
def _(put, folder, metric):
    rows = PLANE if metric == "cityblock" else X
    model = HDBSCAN(4, metric=metric, store_centers="both").fit(put(rows))
    scores = model.probabilities_, model.outlier_scores_, model.score_samples(put(rows[:9] + 1))
    labels = model.labels_, model.cut(2).labels_, model.dbscan_clustering(4.0)
    new = model.predict(put(2 * rows[:9])), reloaded(model, folder).predict(put(rows[:9]))
    return model.linkage_matrix_, model.medoids_, *scores, *labels, *new


@route("kind of data", "hamming", "jaccard", "haversine", "spearman")
def _(put, folder, metric):
    rows = {"haversine": np.tanh(PLANE), "spearman": X}.get(metric, np.median(X, axis=0) < X)
    if rows.dtype == bool:
        rows[7] = False
    model = FINCH(3, metric=metric).fit(put(rows))
    trees = [linkage(put(rows), method, metric) for method in ("single", "average")]
    labels = model.partitions_, model.labels_, reloaded(model, folder).predict(put(rows[:9]))
    return *nearest_neighbors(put(rows), metric=metric), *trees, *labels


@route("approximate FINCH")
def _(put, _):
    rows = sample("noise", 400, 7) + 30 * np.eye(7)[np.arange(400) % 7]
    return [FINCH(neighbors="approximate").fit(put(rows)).partitions_]


@route("AgglomerativeClustering")
def _(put, folder):
    model = AgglomerativeClustering(4, metric="seuclidean", memory=str(folder)).fit(put(X))
    models = model, model.cut(3), unpickled(model), reloaded(model, folder)
    return model.labels_, model.children_, *(each.predict(put(X)) for each in models)


@route("connectivity")
def _(put, _):
    return [AgglomerativeClustering(4, connectivity=put(np.eye(70, k=1))).fit(put(X)).labels_]


@route("precomputed")
def _(put, _):
    distances = put(np.abs(PLANE[:, :1] - PLANE[:, 0]))
    model = AgglomerativeClustering(4, metric="precomputed", linkage="average").fit(distances)
    return model.labels_, model.predict(distances)


@route("Birch", "tree", "batch")
def _(put, folder, algorithm):
    model = Birch(algorithm=algorithm, max_subclusters=20, refine=1, scale="standard")
    model.fit(put(X), sample_weight=put(WEIGHTS))
    predictions = [each.predict(put(X)) for each in (model, reloaded(model, folder))]
    results = model.labels_, model.transform(put(X)), model.cluster_centers_, model.cut(2).labels_
    return *results, *predictions, host(unpickled(model).labels_), model.subcluster_features_.radius


@route("Birch in batches", "tree", "batch")
def _(put, _, algorithm):
    rows = sample("mixture", 330, 9)
    ours, theirs = (Birch(algorithm=algorithm, threshold=2.5, half_life=16) for _ in range(2))
    for batch in np.split(rows, [100, 110, 300]):
        ours.partial_fit(put(batch))
    labels, centres = ours.labels_, ours.subcluster_centers_
    return labels, centres, ours.merge(theirs.fit(put(X))).cluster_centers_


@route("StreamingHAC")
def _(put, _):
    return [StreamingHAC(4, min_window=45, max_window=60).fit(put(X)).labels_]


@route("StreamingFINCH")
def _(put, folder):
    rows = sample("noise", 200, 9)
    model = StreamingFINCH().fit(put(rows[:120]))
    for batch in np.split(rows[120:], [30, 32, 60]):
        model.partial_fit(put(batch))
    model.remove(put(np.arange(20)))
    results = model.partitions_, model.predict(put(X[:9])), reloaded(model, folder).partitions_
    return *results, unpickled(model).partial_fit(put(X[:20])).partitions_


@route("choice", "AgglomerativeClustering", "FINCH", "StreamingFINCH", "Birch", "StreamingHAC")
def _(put, folder, name):
    model = getattr(gpuclust, name)(n_clusters="auto", min_cluster_size=3).fit(put(X))
    other = model.cut(level=0) if "FINCH" in name else model.cut(height=9.0)
    scores = [each.score_samples(put(X[:9] + 1)) for each in (model, reloaded(model, folder))]
    return model.labels_, other.labels_, np.array(model.candidates_), *scores


@route("refresh_every", "tree", "batch")
def _(put, folder, algorithm):
    model = Birch(algorithm=algorithm, metric="cosine", refresh_every=25)
    for batch in np.split(X, [30, 31, 60]):
        model.partial_fit(put(batch))
    models = model, reloaded(model, folder), unpickled(model)
    return model.labels_, *(each.score_samples(put(X[:9])) for each in models)


@route("refining with outliers")
def _(put, _):
    rows = put(np.vstack([X, X[:1] + 1000]))
    return [Birch(min_cluster_size=3, refine=1).fit(rows).labels_]


@route("features")
def _(put, _):
    features = ClusterFeatures.from_rows(put(X), put(LABELS))
    shown = features.mean, features.radius, features.diameter, features.variance
    return *shown, features[1:3].merge(features[:2]).sse, gpuclust.merge_costs(features, put(X[:4]))


@route("scores")
def _(put, _):
    scores = metrics.mean_variance, metrics.sampled_silhouette
    about = gpuclust.describe(put(X), put(LABELS))
    return np.array([score(put(X), put(LABELS)) for score in scores]), about.central_rows


@route("Dask", "neighbours", "FINCH", "Birch", "StreamingHAC")
def _(put, _, job):
    dask = pytest.importorskip("dask")
    chunks = pytest.importorskip("dask.array").from_array(
        put(X), (40, -1), asarray=False, name=False
    )
    with dask.config.set(scheduler="sync"):
        if job == "neighbours":
            results = *nearest_neighbors(chunks), *nearest_neighbors(put(X[:9]), chunks)
        elif job == "FINCH":
            model = FINCH(early_exit=True, representative="prototype").fit(chunks)
            results = model.partitions_, model.predict(chunks), model.predict(put(X[:9]))
        elif job == "Birch":
            model = Birch(algorithm="batch", threshold=2.0, refine=1)
            model.fit(chunks, sample_weight=put(WEIGHTS))
            results = (
                model.labels_,
                model.transform(chunks),
                model.score_samples(chunks),
                model.cluster_centers_,
            )
        else:
            results = [StreamingHAC(4).fit(chunks).labels_]
        # Dask joins the chunks on the current device, so each is brought back alone.
        return dask.compute(*(to_host_lazily(result) for result in results))


def to_host_lazily(result):
    if not hasattr(result, "map_blocks"):
        return host(result)
    return result.map_blocks(host, meta=np.empty((0,) * result.ndim, result.dtype))


@pytest.fixture
def small_routes(monkeypatch):
    """Let inputs as small as these take the routes of large ones."""
    monkeypatch.setattr("gpuclust._validation.blocks.BLOCK", 400)
    monkeypatch.setattr("gpuclust._neighbors.approximate.FEWEST", 300)
    monkeypatch.setattr("gpuclust._neighbors.approximate._SAMPLE", 40)
    monkeypatch.setattr("gpuclust._streaming.windowed_hac.SMALL", 32)
    monkeypatch.setattr("gpuclust._finch.streaming.level.MANY", 16)
    monkeypatch.setattr("gpuclust._linkage.pairwise.stages.SMALL", 32)
    monkeypatch.setattr("gpuclust._linkage.pairwise.stages.matrix_size", lambda *_: 30)


@pytest.mark.parametrize("backend", ["fused", "portable"])
@pytest.mark.parametrize("name", ROUTES)
def test_route_equals_the_cpus(request, cupy, small_routes, monkeypatch, tmp_path, name, backend):
    if backend == "fused":
        request.getfixturevalue("fused")
    else:
        monkeypatch.setattr(self_test, "backend_for_gpu", lambda device: self_test.array_api)
    device = cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1)

    def put(array):
        with device:
            return cupy.asarray(array)

    found, expected = ROUTES[name](put, tmp_path), ROUTES[name](np.array, tmp_path)
    assert cupy.cuda.Device().id == 0
    for ours, theirs in zip(found, expected, strict=True):
        assert not isinstance(ours, cupy.ndarray) or ours.device == device
        # Only what passes through a library's eigenvectors, or its `pow`, may differ in a last bit.
        assert_allclose(host(ours), theirs, rtol=1e-11, atol=1e-14)
