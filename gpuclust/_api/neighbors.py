"""``nearest_neighbors`` and ``kneighbors_graph``."""

from functools import partial
from typing import Any

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.devices import ArrayOrigin, to_device
from gpuclust._backends.routing import entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._core.clusters import from_rows
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._neighbors.by_metric import nearest
from gpuclust._typing import Array, Device
from gpuclust._uncompiled.jobs import uncompiled_if_small
from gpuclust._validation import inputs


@uncompiled_if_small
@entry_point
def nearest_neighbors(
    X: Any,
    Y: Any = None,
    *,
    k: int | None = None,
    metric: MetricLike = "euclidean",
    p: float = 2.0,
    verbose: bool = False,
    device: Device = "auto",
) -> tuple[Array, Array]:
    """Find each row's exact nearest neighbour, or ``k`` nearest. Ties go to the lower index.

    Parameters
    ----------
    X : array of shape (n, d)
        The rows to find neighbours for.
    Y : array of shape (m, d), optional
        The rows to search. By default, the other rows of ``X``.
    k : int, optional
        How many neighbours to find. Up to 256 take the fast paths.
    metric : str or callable
        Any metric of SciPy's. Variances come from the rows that are searched.
    p : float
        The power of the Minkowski metric.
    verbose : bool
        Show a progress bar on standard error, unless the result is lazy.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Returns
    -------
    indices, distances : arrays of shape (n,), or with ``k`` (n, k), nearest first
        In the library of ``X`` and on its device. They are lazy if either input is a Dask
        collection.

    Examples
    --------
    >>> nearest_neighbors([[0.0], [1.0], [5.0]])
    (array([1, 0, 1]), array([1., 1., 4.]))
    >>> nearest_neighbors([[0.0], [1.0], [5.0]], k=2)[0].tolist()
    [[1, 2], [0, 2], [1, 0]]
    """
    measure, origin = row_metric(metric, p, "nearest_neighbors"), ArrayOrigin.of(X)
    if inputs.is_dask(X) or inputs.is_dask(Y):
        from gpuclust._dask import neighbors

        return neighbors.nearest_neighbors(X, Y, measure, device, k)
    bar = partial(progress.shown, verbose, "nearest neighbours")
    if Y is None:
        with inputs.working_rows(X, device, measure, takes_float32=True) as rows:
            inputs.check_neighbor_count(k, rows.shape[0], None, rows)
            measure = measure.fitted(rows)
            with bar(rows.shape[0], progress.QUERIES):
                found = nearest(from_rows(inputs.transformed(rows, measure)), None, measure, k)
            return origin.receive(found[0]), origin.receive(found[1])
    X, others = inputs.as_pair_of_rows(X, Y, measure)
    with inputs.working_rows(X, device, measure, others.shape[0]) as rows:
        if rows.shape[1] != others.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} columns, but Y has {others.shape[1]}.")
        inputs.check_neighbor_count(k, rows.shape[0], others.shape[0], rows)
        others = inputs.as_float64(to_device(others, rows))
        inputs.require_copies(others, 4 if measure.transforms_rows else 1, rows)
        inputs.check_values(others, "Y")
        measure = measure.fitted_for(rows, others)
        queries, points = (
            inputs.transformed(rows, measure),
            inputs.transformed(others, measure, "Y"),
        )
        with bar(rows.shape[0], progress.QUERIES):
            found = nearest(from_rows(queries), from_rows(points), measure, k)
        return origin.receive(found[0]), origin.receive(found[1])


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "euclidean",
    p: float = 2.0,
    include_self: bool = False,
    verbose: bool = False,
    device: Device = "auto",
) -> Any:
    """Return the exact graph from each row to its nearest neighbours, as scikit-learn's does.

    Parameters
    ----------
    X : array of shape (n, d)
    n_neighbors : int
        The entries in each row of the graph.
    mode : {"connectivity", "distance"}
        Whether an entry is 1, or the distance. A distance of 0 is stored too.
    metric, p, verbose, device
        As in :func:`nearest_neighbors`.
    include_self : bool
        Count each row as its own first neighbour, as scikit-learn's ``"precomputed"`` inputs do.

    Returns
    -------
    scipy.sparse.csr_matrix of shape (n, n)
        On the host, with each row's entries nearest first.

    Examples
    --------
    >>> kneighbors_graph([[0.0], [1.0], [5.0]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    from scipy.sparse import csr_matrix

    inputs.one_of(mode, "mode", ("connectivity", "distance"))
    width = inputs.whole_number(n_neighbors, "n_neighbors")
    found = nearest_neighbors(
        X, k=max(1, width - include_self), metric=metric, p=p, verbose=verbose, device=device
    )
    if inputs.is_dask(X):
        import dask

        found = dask.compute(*found)
    ids, distances = (to_host(inputs.as_array(part)) for part in found)
    n = len(ids)
    if include_self:
        ids = np.column_stack([np.arange(n), ids])[:, :width]
        distances = np.column_stack([np.zeros(n), distances])[:, :width]
    entries = distances.ravel() if mode == "distance" else np.ones(ids.size)
    return csr_matrix((entries, ids.ravel(), np.arange(n + 1) * width), shape=(n, n))


def row_metric(metric: MetricLike, p: float, user: str) -> Metric:
    """Return the metric for something that needs the rows themselves."""
    measure = Metric.named(metric, p)
    if measure.name == "precomputed":
        raise ValueError(f"{user} needs rows, so it cannot use the metric 'precomputed'.")
    return measure
