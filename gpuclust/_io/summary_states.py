"""The saved states of ``Birch`` and ``StreamingHAC``: a stream, and what has been read from it."""

from gpuclust._backends.devices import ArrayOrigin
from gpuclust._core.linkages import LINKAGES
from gpuclust._estimators.incremental import if_computed
from gpuclust._estimators.summarising import Summarising
from gpuclust._estimators.summary_results import LastBatch, SummaryResults
from gpuclust._io.record import Record, State
from gpuclust._io.shared_states import (
    clusters_state,
    metric_state,
    restore_clusters,
    restore_count,
    restore_metric,
    restore_min_size,
    usable_device,
)
from gpuclust._io.stream_states import restore_stream, stream_state
from gpuclust._streaming.global_clustering import GlobalClustering, GlobalParams, Lineage
from gpuclust._streaming.refining import Refined


def summary_state(model: Summarising) -> State:
    """Return the stream, with any results that were read, so that they need not be found again."""
    results = model._results
    nearest = results.nearest_subclusters()
    state: State = {
        "stream": stream_state(results.stream),
        "refreshed_stream": results.snapshot and stream_state(results.snapshot),
        "global_params": _params_state(results.params),
        "nearest_subclusters": nearest,
        "lineage": results.lineage and _lineage_state(results.lineage),
        "refined": results.refined and _refined_state(results.refined),
    }
    if clustering := if_computed(results, "clustering"):
        state["subcluster_labels"] = if_computed(clustering, "labels")
        if results.clustered_stream.backlog.n_rows:
            state["finished_stream"] = stream_state(clustering.stream)
    return state


def restore_summary(model: Summarising, saved: Record, kinds: tuple[str, ...]) -> None:
    """Give a model its results. Its summary must be of one of some kinds."""
    d = model.n_features_in_
    stream = restore_stream(saved.record("stream"), d, kinds)
    params = _restore_params(saved.record("global_params"), d)
    results = SummaryResults(ArrayOrigin(), stream, params)
    if saved.has("refreshed_stream"):
        results.snapshot = restore_stream(saved.record("refreshed_stream"), d, kinds)
        earlier = results.snapshot.n_rows <= stream.n_rows
        saved.require(earlier, "refreshed_stream", "has more rows than the stream")
    if saved.has("finished_stream"):
        finished = restore_stream(saved.record("finished_stream"), d, kinds)
        whole = finished.seen == finished.n_rows == results.clustered_stream.n_rows > 0
        saved.require(whole, "finished_stream", "does not hold the stream's rows")
        results.clustering = GlobalClustering(finished, params)
    if saved.has("subcluster_labels"):
        m = len(results.clustering.subclusters.weight)
        labels = saved.integers("subcluster_labels", (m,), -1, m - 1)
        whole = len(set(labels) - {-1}) == labels.max() + 1
        saved.require(whole, "subcluster_labels", "skips a cluster")
        results.clustering.labels = labels
    if saved.has("nearest_subclusters"):
        m = len(results.clustering.subclusters.weight)
        nearest = saved.integers("nearest_subclusters", (None,), 0, m - 1)
        results.last_batch = LastBatch(nearest=nearest)
    if saved.has("lineage"):
        results.lineage = _restore_lineage(saved.record("lineage"), results, d)
    if saved.has("refined"):
        results.refined = _restore_refined(saved.record("refined"), results, d)
    model._results = results


def _params_state(params: GlobalParams) -> State:
    return {
        "n_clusters": params.n_clusters,
        "linkage": params.linkage,
        "metric": metric_state(params.metric),
        "kmeans_seed": params.kmeans_seed,
        "device": params.device,
        "min_cluster_size": params.min_size,
        "height": params.height,
    }


def _restore_params(saved: Record, d: int) -> GlobalParams:
    linkage = saved.text("linkage", LINKAGES)
    metric = restore_metric(saved.record("metric"), d)
    saved.require(metric.name != "precomputed", "metric", "is not between rows")
    LINKAGES[linkage].check(metric)
    return GlobalParams(
        n_clusters=restore_count(saved),
        linkage=linkage,
        metric=metric,
        kmeans_seed=saved.integer("kmeans_seed", 0, 2**32 - 1)
        if saved.has("kmeans_seed")
        else None,
        device=usable_device(saved.text("device", ("auto", "cpu", "cuda"))),
        min_size=restore_min_size(saved),
        height=saved.number("height") if saved.has("height") else None,
    )


def _lineage_state(lineage: Lineage) -> State:
    return {
        "subclusters": clusters_state(lineage.subclusters),
        "subcluster_ids": lineage.subcluster_ids,
        "n_rows_seen": lineage.n_rows_seen,
        "n_ids_issued": lineage.n_ids_issued,
        "cluster_ids": lineage.cluster_ids,
    }


def _restore_lineage(saved: Record, results: SummaryResults, d: int) -> Lineage:
    n_ids_issued = saved.integer("n_ids_issued")
    subclusters = restore_clusters(saved.record("subclusters"), d)
    saved.require(len(subclusters.weight), "subclusters", "is empty")
    cluster_ids = None
    if saved.has("cluster_ids"):
        k = int(results.clustering.labels.max()) + 1
        cluster_ids = saved.integers("cluster_ids", (k,), 0, n_ids_issued - 1)
    return Lineage(
        subclusters=subclusters,
        subcluster_ids=saved.integers(
            "subcluster_ids", subclusters.sse.shape, -1, n_ids_issued - 1
        ),
        n_rows_seen=saved.integer("n_rows_seen", 0, results.stream.n_rows),
        n_ids_issued=n_ids_issued,
        cluster_ids=cluster_ids,
    )


def _refined_state(refined: Refined) -> State:
    return {
        "centers": refined.centres,
        "clusters": clusters_state(refined.clusters),
        "labels": refined.labels,
    }


def _restore_refined(saved: Record, results: SummaryResults, d: int) -> Refined:
    k = int(results.clustering.labels.max()) + 1
    labels = None
    if (nearest := results.last_batch.nearest) is not None:
        labels = saved.integers("labels", nearest.shape, -1, k - 1)
    clusters = restore_clusters(saved.record("clusters"), d, k)
    return Refined(saved.floats("centers", (k, d)), clusters, labels)
