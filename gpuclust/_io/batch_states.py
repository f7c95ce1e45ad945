"""The saved states of the estimators that take all their rows at once."""

import math
from dataclasses import replace

import numpy as np

from gpuclust._api.hierarchy import as_tree
from gpuclust._backends.devices import ArrayOrigin
from gpuclust._core.arrays import is_sparse
from gpuclust._estimators.agglomerative import AgglomerativeClustering
from gpuclust._estimators.base import FittedRows
from gpuclust._estimators.finch import FINCH
from gpuclust._estimators.hdbscan import HDBSCAN
from gpuclust._finch.levels import Level, partitions
from gpuclust._io.record import Record, State
from gpuclust._io.shared_states import (
    HEAVIEST,
    clusters_state,
    metric_state,
    restore_clusters,
    restore_metric,
    restore_rows,
    rows_state,
)
from gpuclust._validation.inputs import as_float64
from gpuclust._validation.sparse import check_metric


def agglomerative_state(model: AgglomerativeClustering) -> State:
    """Return the rows, the tree and its cut."""
    return _rows_state(model._fitted) | {
        "linkage_matrix": model.linkage_matrix_,
        "labels": model.labels_,
        "sample_weight": model._fitted.weight,
        "n_connected_components": model.n_connected_components_,
    }


def restore_agglomerative(model: AgglomerativeClustering, saved: Record) -> None:
    """Give a model its fitted attributes."""
    model._fitted = _restore_rows(saved, model.n_features_in_)
    n = len(model._fitted.rows)
    tree = as_tree(saved.floats("linkage_matrix", (n - 1, 4), -math.inf, math.inf))
    model.linkage_matrix_ = tree
    model.children_ = tree[:, :2].astype(np.int64)
    model.distances_ = tree[:, 2].copy()
    model.n_leaves_ = n
    model.n_connected_components_ = saved.integer("n_connected_components", 1, n)
    model.labels_ = saved.integers("labels", (n,), -1, n - 1)
    if saved.has("sample_weight"):
        weight = saved.floats("sample_weight", (n,), 0, HEAVIEST)
        model._fitted = replace(model._fitted, weight=weight)
    model.n_clusters_ = int(model.labels_.max()) + 1


def finch_state(model: FINCH) -> State:
    """Return the rows, the levels and the chosen labels."""
    if model._chunks is not None:
        raise TypeError("This FINCH cannot be saved: its rows are in Dask. Store its labels_.")
    levels = [
        {"labels": level.labels, "clusters": clusters_state(level.clusters)}
        for level in model._levels
    ]
    recall = None if math.isnan(model.neighbor_recall_) else model.neighbor_recall_
    return _rows_state(model._fitted) | {
        "levels": levels,
        "labels": model._chosen.labels,
        "neighbor_recall": recall,
    }


def restore_finch(model: FINCH, saved: Record) -> None:
    """Give a model its fitted attributes."""
    model._fitted = _restore_rows(saved, model.n_features_in_)
    model._chunks = None
    n, d = model._fitted.rows.shape
    sparse = is_sparse(model._fitted.rows)
    model._levels = []
    model.level_sizes_ = []
    for level in saved.records("levels"):
        n_below = model.level_sizes_[-1] if model.level_sizes_ else n
        labels = level.integers("labels", (n,), 0, n_below - 2)
        used, first_rows = np.unique(labels, return_index=True)
        level.require(used[-1] == len(used) - 1, "labels", "skips a cluster")
        clusters = restore_clusters(level.record("clusters"), d, len(used), sparse)
        model._levels.append(Level(labels, clusters._replace(first_row=first_rows)))
        model.level_sizes_.append(len(used))
    model.partitions_ = partitions(model._levels, np.arange(n))
    model.labels_ = saved.integers("labels", (n,), -1, n - 1)
    model._chosen = Level(model.labels_.copy(), None)
    model.n_clusters_ = int(model.labels_.max()) + 1
    measured = saved.has("neighbor_recall")
    model.neighbor_recall_ = saved.number("neighbor_recall", 0, 1) if measured else math.nan


def hdbscan_state(model: HDBSCAN) -> State:
    """Return the rows, the tree, the clusters and the rows' scores."""
    return _rows_state(model._fitted) | {
        "linkage_matrix": model.linkage_matrix_,
        "labels": model.labels_,
        "probabilities": model.probabilities_,
        "outlier_scores": model.outlier_scores_,
        "max_distances": model._max_distances,
        "centroids": getattr(model, "centroids_", None),
        "medoids": getattr(model, "medoids_", None),
    }


def restore_hdbscan(model: HDBSCAN, saved: Record) -> None:
    """Give a model its fitted attributes."""
    d = model.n_features_in_
    model._fitted = _restore_rows(saved, d)
    n = len(model._fitted.rows)
    model.linkage_matrix_ = as_tree(saved.floats("linkage_matrix", (n - 1, 4), 0, math.inf))
    model._max_distances = saved.floats("max_distances", (None,), 0, math.inf)
    model.n_clusters_ = len(model._max_distances)
    model.labels_ = saved.integers("labels", (n,), -1, model.n_clusters_ - 1)
    model.probabilities_ = saved.floats("probabilities", (n,), 0, 1)
    model.outlier_scores_ = saved.floats("outlier_scores", (n,), 0, 1)
    for name in ("centroids", "medoids"):
        if saved.has(name):
            setattr(model, f"{name}_", saved.floats(name, (model.n_clusters_, d)))


def _rows_state(fitted: FittedRows) -> State:
    return {"rows": rows_state(as_float64(fitted.rows)), "metric": metric_state(fitted.metric)}


def _restore_rows(saved: Record, d: int) -> FittedRows:
    metric = restore_metric(saved.record("metric"), d)
    if metric.name == "precomputed":
        rows = saved.floats("rows", (d, 0))
    else:
        rows = restore_rows(saved, "rows", None, 3 if metric.name == "haversine" else d)
    if metric.is_for_bits:
        metric = metric.fitted(rows)
    if is_sparse(rows):
        check_metric(rows, metric, "rows")
    saved.require(len(rows), "rows", "is empty")
    return FittedRows(rows, metric, ArrayOrigin())
