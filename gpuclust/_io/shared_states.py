"""The saved form of what several estimators hold: clusters, a metric and a choice of device."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust._backends.devices import cuda_problem
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._core.arrays import is_sparse
from gpuclust._core.clusters import Clusters
from gpuclust._core.metrics import Metric
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._io.record import Record, State
from gpuclust._typing import Array
from gpuclust._validation.sparse import as_sparse_rows, is_sparse_matrix

#: Wide of what any stream reaches, yet narrow enough that Ward's costs are finite.
LIGHTEST, HEAVIEST, LARGEST_SSE = 1e-60, 1e60, 1e250
LARGEST_FLOAT = sys.float_info.max


def clusters_state(clusters: Clusters) -> State:
    """Return cluster features, in the order that they stand in."""
    clusters = clusters_to_host(clusters)
    if is_sparse(clusters.mean):
        return {"weight": clusters.weight, "mean": rows_state(clusters.mean), "sse": clusters.sse}
    return {
        "weight": clusters.weight,
        "mean": clusters.mean,
        "residual": np.broadcast_to(clusters.residual, clusters.mean.shape),
        "sse": clusters.sse,
    }


def rows_state(rows: Array) -> Any:
    """Return rows as an array, or as SciPy's sparse one."""
    return rows.by_column() if is_sparse(rows) else rows


def restore_rows(saved: Record, name: str, n: int | None, d: int) -> Array:
    """Return dense or sparse rows, of any number if ``n`` is None."""
    matrix: Any = saved.fields.get(name)
    if not is_sparse_matrix(matrix):
        return saved.floats(name, (n, d))
    fits = matrix.ndim == 2 and matrix.shape[1] == d > FEW_COLUMNS and n in (None, matrix.shape[0])
    saved.require(fits, name, f"has shape {matrix.shape}")
    Record({name: matrix.data}, saved.path).floats(name, (None,))
    return as_sparse_rows(matrix, name)


def restore_clusters(
    saved: Record, d: int, count: int | None = None, sparse: bool = False
) -> Clusters:
    """Return clusters in ``d`` columns, numbered as they stand. Sparse ones have no residuals."""
    weight = saved.floats("weight", (count,), LIGHTEST, HEAVIEST)
    n = len(weight)
    mean = restore_rows(saved, "mean", n, d)
    saved.require(is_sparse(mean) == sparse, "mean", "is not stored as the rows are")
    residual = np.zeros((1, d)) if sparse else saved.floats("residual", (n, d))
    return Clusters(weight, mean, residual, saved.floats("sse", (n,), 0, LARGEST_SSE), np.arange(n))


def metric_state(metric: Metric) -> State:
    """Return a metric, with what it has learnt."""
    return {
        "name": metric.name,
        "p": metric.power,
        "origin": metric.origin,
        "whitener": metric.whitener,
    }


def restore_metric(saved: Record, d: int) -> Metric:
    """Return a metric over ``d`` columns."""
    metric = Metric.named(saved.text("name"), saved.number("p"))
    if not saved.has("whitener"):
        return metric
    shape = (d, d) if metric.name == "mahalanobis" else (d,)
    whitener = saved.floats("whitener", shape, -LARGEST_FLOAT, LARGEST_FLOAT)
    return replace(metric, origin=saved.floats("origin", (d,)), whitener=whitener)


def restore_count(saved: Record) -> int | str | None:
    """Return ``n_clusters``: a number, ``"auto"`` or None."""
    if isinstance(saved.fields.get("n_clusters"), str):
        return saved.text("n_clusters", ("auto",))
    return saved.integer("n_clusters", 1) if saved.has("n_clusters") else None


def restore_min_size(saved: Record) -> float | None:
    """Return ``min_cluster_size``."""
    return saved.number("min_cluster_size") if saved.has("min_cluster_size") else None


def usable_device(device: Any) -> Any:
    """Let a model that asked for a GPU do without, where there is none."""
    return "auto" if device == "cuda" and cuda_problem() else device
