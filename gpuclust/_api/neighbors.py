"""``nearest_neighbors``."""

from typing import Any

from gpuclust._backends.devices import ArrayOrigin, to_device
from gpuclust._backends.routing import entry_point
from gpuclust._core.clusters import from_rows
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._neighbors.by_metric import nearest
from gpuclust._typing import Array, Device
from gpuclust._validation import inputs


@entry_point
def nearest_neighbors(
    X: Any,
    Y: Any = None,
    *,
    metric: MetricLike = "euclidean",
    p: float = 2.0,
    device: Device = "auto",
) -> tuple[Array, Array]:
    """Find each row's exact nearest neighbour. Ties go to the lower index.

    Parameters
    ----------
    X : array of shape (n, d)
        The rows to find neighbours for.
    Y : array of shape (m, d), optional
        The rows to search. By default, the other rows of ``X``.
    metric : str or callable
        Any metric of SciPy's. Variances come from the rows that are searched.
    p : float
        The power of the Minkowski metric.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Returns
    -------
    indices, distances : arrays of shape (n,)
        In the library of ``X`` and on its device. They are lazy if either input is a Dask
        collection.

    Examples
    --------
    >>> nearest_neighbors([[0.0], [1.0], [5.0]])
    (array([1, 0, 1]), array([1., 1., 4.]))
    """
    measure, origin = row_metric(metric, p, "nearest_neighbors"), ArrayOrigin.of(X)
    if inputs.is_dask(X) or inputs.is_dask(Y):
        from gpuclust._dask import neighbors

        return neighbors.nearest_neighbors(X, Y, measure, device)
    if Y is None:
        with inputs.working_rows(X, device, measure) as rows:
            if rows.shape[0] < 2:
                raise ValueError("X must have at least 2 rows, for each to have a neighbour.")
            measure = measure.fitted(rows)
            found = nearest(from_rows(inputs.transformed(rows, measure)), None, measure)
            return origin.receive(found[0]), origin.receive(found[1])
    X, others = inputs.as_pair_of_rows(X, Y, measure)
    with inputs.working_rows(X, device, measure, others.shape[0]) as rows:
        if rows.shape[1] != others.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} columns, but Y has {others.shape[1]}.")
        others = inputs.as_float64(to_device(others, rows))
        inputs.require_copies(others, 4 if measure.transforms_rows else 1, rows)
        inputs.check_values(others, "Y")
        measure = measure.fitted_for(rows, others)
        queries, points = (
            inputs.transformed(rows, measure),
            inputs.transformed(others, measure, "Y"),
        )
        found = nearest(from_rows(queries), from_rows(points), measure)
        return origin.receive(found[0]), origin.receive(found[1])


def row_metric(metric: MetricLike, p: float, user: str) -> Metric:
    """Return the metric for something that needs the rows themselves."""
    measure = Metric.named(metric, p)
    if measure.name == "precomputed":
        raise ValueError(f"{user} needs rows, so it cannot use the metric 'precomputed'.")
    return measure
