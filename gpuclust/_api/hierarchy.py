"""``linkage`` and ``cut``."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.devices import ArrayOrigin
from gpuclust._backends.memory import require
from gpuclust._backends.routing import check_device, entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import gather
from gpuclust._core.candidates import rank_cuts
from gpuclust._core.cuts import cut_to_large, without_small
from gpuclust._core.dendrogram import flat_labels, subtree_heights
from gpuclust._core.linkages import Linkage, linkage_named
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._linkage.agglomerate import (
    linkage_job,
    takes_float32,
    tree_of_distances,
    tree_of_rows,
)
from gpuclust._linkage.graph_distances import tree_of_edges
from gpuclust._linkage.leaf_ordering import optimally_ordered, ordering_bytes, reordered_matrix
from gpuclust._native.pairwise import distance_matrix
from gpuclust._neighbors.distance_rows import DistanceRows, needs_distance_rows
from gpuclust._typing import Array, Device, HostArray
from gpuclust._uncompiled.jobs import uncompiled_if_small
from gpuclust._validation import inputs, sparse
from gpuclust._validation.cuts import as_min_size, check_one_cut, count_or_auto, warn_if_few_large


@uncompiled_if_small
@entry_point
def linkage(
    y: Any,
    method: str = "single",
    metric: MetricLike = "euclidean",
    optimal_ordering: bool = False,
    *,
    sample_weight: Any = None,
    p: float = 2.0,
    memory_budget: float | None = None,
    verbose: bool = False,
    device: Device = "auto",
) -> Array:
    """Cluster hierarchically, as :func:`scipy.cluster.hierarchy.linkage` does.

    Parameters
    ----------
    y : array of shape (n, d), or (n (n - 1) / 2,)
        Rows, which may be sparse, or condensed distances. With ``metric="precomputed"``, a sparse
        graph of distances.
    method : str
        ``single``, ``complete``, ``average``, ``weighted``, ``ward``, ``centroid``, ``median``,
        ``inter``, ``intra``, ``density`` or ``linear_sum``.
    metric : str or callable
        Any metric of SciPy's, ``haversine``, ``spearman``, or a function of two rows or of a table.
        Ignored for condensed distances.
    optimal_ordering : bool
        Flip subtrees so that the distances between successive leaves have the least sum.
    sample_weight : array of shape (n,), optional
        A whole weight acts as that many copies of the row, already merged.
    p : float
        The power of the Minkowski metric.
    memory_budget : float, optional
        The most bytes to spend on stored distances. The default is a share of what is free.
    verbose : bool
        Show a progress bar on standard error.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Returns
    -------
    array of shape (n - 1, 4)
        SciPy's linkage matrix, in the library of ``y`` and on its device.

    Examples
    --------
    >>> linkage([[0.0], [1.0], [5.0]], "complete")
    array([[0., 1., 1., 2.],
           [2., 3., 5., 3.]])
    """
    how = linkage_named(method)
    budget = inputs.as_budget(memory_budget)
    bar = partial(progress.shown, verbose, f"{how.name} linkage")
    is_sparse_input = sparse.is_sparse_matrix(y)
    array = y if is_sparse_input else inputs.as_array(y, "y")
    if is_sparse_input and Metric.named(metric, p).name == "precomputed":
        check_device(device)
        if optimal_ordering:
            raise ValueError("optimal_ordering needs the distance of every pair, but y is sparse.")
        edges = sparse.as_edges(y, "y")
        with bar(y.shape[0] - 1, "merges"):
            tree, _ = tree_of_edges(
                edges, inputs.weights_or_ones(sample_weight, y.shape[0], how), how
            )
    elif array.ndim == 1 and not is_sparse_input:
        check_device(device)
        distances = inputs.as_distances(array, "y")
        if optimal_ordering:
            _require_ordering(math.isqrt(2 * len(distances)) + 1, 0, budget)
        with bar(math.isqrt(2 * len(distances)), "merges"):
            tree = _from_condensed(distances, how, sample_weight, budget)
        if optimal_ordering:
            tree = optimally_ordered(tree, partial(reordered_matrix, distances))
    else:
        measure = _metric_for(how, metric, p)
        inputs.check_shape(array.shape, "y")
        job = linkage_job(array.shape[0], array.shape[1], how, measure)
        as_is = takes_float32(how, measure) and not optimal_ordering
        with inputs.working_rows(
            array, device, measure, name="y", job=job, takes_float32=as_is
        ) as rows:
            if rows.shape[0] < 2:
                raise ValueError("y must have at least 2 rows.")
            inputs.warn_if_distances(rows)
            weight = inputs.weights_to_device(
                inputs.as_weights(sample_weight, rows.shape[0], how), rows
            )
            measure = measure.fitted(rows, weight)
            points = inputs.transformed(rows, measure, "y")
            if optimal_ordering:
                n = rows.shape[0]
                _require_ordering(n, 0 if measure.is_searchable else 4 * n * n, budget)
            with bar(rows.shape[0] - 1, "merges"):
                tree = tree_of_rows(points, weight, how, measure, budget)
            if optimal_ordering:
                tree = optimally_ordered(tree, partial(_matrix_of, to_host(points), measure))
    return ArrayOrigin.of(y).receive(tree)


def _metric_for(how: Linkage, metric: MetricLike, p: float) -> Metric:
    measure = Metric.named(metric, p)
    if measure.name == "precomputed":
        raise ValueError("linkage takes distances in condensed form: see SciPy's squareform.")
    if how.root and measure.name != "euclidean":
        raise ValueError(
            f"As in SciPy, the {how.name} linkage needs the Euclidean metric, not {metric!r}. "
            "AgglomerativeClustering also takes cosine, correlation, seuclidean and mahalanobis."
        )
    how.check(measure)
    return measure


def _from_condensed(
    distances: HostArray, how: Linkage, sample_weight: Any, budget: int | None
) -> HostArray:
    n = (1 + math.isqrt(1 + 8 * len(distances))) // 2
    if n < 2 or n * (n - 1) != 2 * len(distances):
        raise ValueError(
            f"y is 1-D, so it is taken as condensed distances, but its length {len(distances)} is "
            "not n(n - 1)/2 for any n from 2. For one column of values, use y.reshape(-1, 1)."
        )
    if how.name == "linear_sum":
        raise ValueError("The linear_sum linkage needs rows: distances do not give their sums.")
    return tree_of_distances(distances, inputs.weights_or_ones(sample_weight, n, how), how, budget)


def _require_ordering(n: int, extra_bytes: int, budget: int | None) -> None:
    require(ordering_bytes(n) + extra_bytes, budget, f"The optimal ordering of {n:,} rows")


def _matrix_of(points: HostArray, metric: Metric, rows: HostArray) -> HostArray:
    """Return the distances between points in some order, up to a constant factor."""
    if metric.is_searchable and needs_distance_rows(points, metric):
        return DistanceRows(gather(points, rows), metric).matrix()
    if metric.is_searchable:
        return distance_matrix(points[rows], metric.power, metric.degree)
    return reordered_matrix(metric.condensed(points), rows)


@uncompiled_if_small
def cut(
    Z: Any,
    n_clusters: int | str | Iterable[int] | None = None,
    *,
    height: float | Iterable[float] | None = None,
    min_cluster_size: float | None = None,
) -> Array:
    """Turn a linkage matrix into labels.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix, from :func:`linkage` or from SciPy.
    n_clusters : int, list of int or "auto", optional
        Undo the last merges until exactly this many clusters remain, whatever the ties.
        ``"auto"`` takes the cut whose clusters last longest in the tree.
    height : float or list of float, optional
        Or keep the subtrees that have no merge above this height, as SciPy's ``fcluster`` does.
    min_cluster_size : int, optional
        Rows in smaller clusters get the label -1, and ``n_clusters`` counts only the others. The
        cut is the highest that has so many. If none has, it is one with the most, with a warning.

    Returns
    -------
    array of shape (n,), or (n, cuts) for a list
        Labels from 0, which is the cluster that formed last. Single rows come at the end.

    Examples
    --------
    >>> cut(linkage([[0.0], [9.0], [1.0]]), 2)
    array([0, 1, 0])
    >>> Z = linkage([[0.0], [1.0], [8.0], [10.0], [99.0]])
    >>> cut(Z, [2, 3]).T
    array([[0, 0, 0, 0, 1],
           [1, 1, 0, 0, 2]])
    >>> cut(Z, 2, min_cluster_size=2)
    array([ 1,  1,  0,  0, -1])
    """
    check_one_cut(n_clusters, height, "height")
    tree = as_tree(Z)
    min_size = as_min_size(min_cluster_size, len(tree) + 1)
    cut_at, wanted = (cut_tree, n_clusters) if height is None else (_cut_at_height, height)
    if not isinstance(wanted, list | tuple | range) and getattr(wanted, "ndim", 0) == 0:
        return ArrayOrigin.of(Z).receive(cut_at(tree, wanted, min_size))
    if not isinstance(wanted, list | tuple):
        wanted = to_host(inputs.as_array(wanted)).tolist()
    labels = np.empty((len(tree) + 1, len(wanted)), np.int64)
    for column, value in enumerate(wanted):
        labels[:, column] = cut_at(tree, value, min_size)
    return ArrayOrigin.of(Z).receive(labels)


def cut_tree(
    tree: HostArray, n_clusters: Any, min_size: float | None = None, weight: HostArray | None = None
) -> HostArray:
    """Return labels for a number of clusters that a user chose, or for ``"auto"``."""
    if count_or_auto(n_clusters) == "auto":
        n_clusters = rank_cuts(tree, min_size, weight)[0].n_clusters
    k = inputs.cluster_count(n_clusters, len(tree) + 1)
    inputs.warn_if_few_distinct(k, int(np.count_nonzero(subtree_heights(tree))) + 1)
    labels = cut_to_large(tree, k, min_size, weight)
    warn_if_few_large(k, int(labels.max()) + 1, min_size)
    return labels


def _cut_at_height(tree: HostArray, height: Any, min_size: float | None) -> HostArray:
    done = subtree_heights(tree) <= inputs.real_number(height, "height")
    return without_small(flat_labels(tree, done), min_size)


def as_tree(Z: Any) -> HostArray:
    """Return a linkage matrix on the host, if it is one."""
    tree: HostArray = inputs.as_float64(to_host(inputs.as_array(Z, "Z")))
    if tree.ndim != 2 or tree.shape[1] != 4:
        raise ValueError(f"A linkage matrix has shape (n - 1, 4), not {tree.shape}.")
    children, made = tree[:, :2], len(tree) + 1 + np.arange(len(tree))[:, None]
    valid = ((children >= 0) & (children < made) & (children == np.floor(children))).all()
    if not valid or (np.bincount(children.astype(np.int64).ravel()) > 1).any():
        raise ValueError("Z is not a linkage matrix: each row must join two clusters that exist.")
    if np.isnan(tree[:, 2]).any():
        raise ValueError("Z has a height that is NaN.")
    return tree
