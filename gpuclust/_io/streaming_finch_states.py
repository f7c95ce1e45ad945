"""The saved state of ``StreamingFINCH``."""

import numpy as np

from gpuclust._backends.devices import ArrayOrigin
from gpuclust._estimators.streaming_finch import StreamingFINCH
from gpuclust._estimators.streaming_finch_results import HierarchyResults, RowLineage
from gpuclust._finch.choice import Cut
from gpuclust._finch.levels import REPRESENTATIVES
from gpuclust._finch.streaming.hierarchy import Hierarchy
from gpuclust._finch.streaming.undo import Snapshot
from gpuclust._io.record import Record, State
from gpuclust._io.shared_states import metric_state, restore_count, restore_metric, restore_min_size
from gpuclust._typing import HostArray


def streaming_finch_state(model: StreamingFINCH) -> State:
    """Return the rows, and each level's links and lasting ids."""
    results = model._current
    snapshot = results.hierarchy.snapshot()
    assert snapshot.first_neighbors is not None
    levels = zip(snapshot.first_neighbors, snapshot.cluster_ids, strict=True)
    lineage = results.lineage
    return {
        "rows": snapshot.rows,
        "row_ids": snapshot.row_ids,
        "metric": metric_state(snapshot.metric),
        "representative": snapshot.representative,
        "levels": [{"first_neighbors": links, "cluster_ids": ids} for links, ids in levels],
        "n_rows_seen": snapshot.n_rows_seen,
        "n_ids_issued": snapshot.n_ids_issued,
        "n_clusters": results.cut.n_clusters,
        "min_cluster_size": results.cut.min_size,
        "level": results.cut.level,
        "caps_default_level": results.cut.caps_default_level,
        "lineage": lineage and {"row_ids": lineage.row_ids, "cluster_ids": lineage.cluster_ids},
    }


def restore_streaming_finch(model: StreamingFINCH, saved: Record) -> None:
    """Give a model its results."""
    snapshot = _restore_snapshot(saved, model.n_features_in_)
    hierarchy = Hierarchy.rebuild(snapshot)
    if snapshot.first_neighbors is not None:
        sizes = [level.count for level in hierarchy.levels[1:]]
        one_each = sizes == [len(ids) for ids in snapshot.cluster_ids]
        saved.require(one_each, "levels", "does not have an id for each cluster")
    lineage = None
    if saved.has("lineage"):
        last = saved.record("lineage")
        row_ids = _restore_row_ids(last, snapshot.n_rows_seen)
        ids = last.integers("cluster_ids", row_ids.shape, 0, snapshot.n_ids_issued - 1)
        lineage = RowLineage(row_ids, ids)
    n_levels = len(hierarchy.levels[1:-1])
    cut = Cut(
        n_clusters=restore_count(saved),
        min_size=restore_min_size(saved),
        level=saved.integer("level", 0, n_levels - 1) if saved.has("level") else None,
        caps_default_level=saved.has("caps_default_level") and saved.flag("caps_default_level"),
    )
    model._results = HierarchyResults(ArrayOrigin(), hierarchy, cut, lineage)


def _restore_snapshot(saved: Record, d: int) -> Snapshot:
    n_rows_seen = saved.integer("n_rows_seen")
    n_ids_issued = saved.integer("n_ids_issued")
    row_ids = _restore_row_ids(saved, n_rows_seen)
    metric = restore_metric(saved.record("metric"), d)
    saved.require(metric.is_searchable and metric.whitener is None, "metric", "is not for streams")
    levels = saved.records("levels")
    cluster_ids = [level.integers("cluster_ids", (None,), 0, n_ids_issued - 1) for level in levels]
    all_ids = np.concatenate([row_ids[:0], *cluster_ids])
    saved.require(len(np.unique(all_ids)) == len(all_ids), "levels", "repeats an id")
    linked = all(level.has("first_neighbors") for level in levels)
    return Snapshot(
        rows=saved.floats("rows", (len(row_ids), d)),
        row_ids=row_ids,
        first_neighbors=[_restore_links(level) for level in levels] if linked else None,
        cluster_ids=cluster_ids,
        metric=metric,
        representative=saved.text("representative", REPRESENTATIVES),
        n_rows_seen=n_rows_seen,
        n_ids_issued=n_ids_issued,
    )


def _restore_row_ids(saved: Record, n_rows_seen: int) -> HostArray:
    row_ids = saved.integers("row_ids", (None,), 0, n_rows_seen - 1)
    saved.require((np.diff(row_ids) > 0).all(), "row_ids", "does not ascend")
    return row_ids


def _restore_links(level: Record) -> HostArray:
    links = level.integers("first_neighbors", (None,))
    n = len(links)
    sound = n > 1 and links.max() < n and (links != np.arange(n)).all()
    level.require(sound, "first_neighbors", "does not link each node to another")
    return links
