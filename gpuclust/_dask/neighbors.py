"""Exact nearest neighbours, by searching every pair of chunks."""

import math
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from gpuclust._backends.devices import ArrayOrigin, clusters_to_device, on_device_of
from gpuclust._backends.routing import entry_point, select_device
from gpuclust._backends.transfer import to_host
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import DISTANCE
from gpuclust._core.metrics import Metric
from gpuclust._dask.chunks import Chunks, Delayed, in_a_tree
from gpuclust._neighbors.by_metric import check_underflow, k_nearest_costs, nearest_costs
from gpuclust._neighbors.nearest import nearest_across
from gpuclust._typing import Array, Device, HostArray
from gpuclust._validation import inputs
from gpuclust._validation.blocks import Blocks


class Partitioned(NamedTuple):
    """Clusters in order, in parts that stay on the workers."""

    parts: list[Delayed]
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, chunks: Chunks, metric: Metric, unit: bool = True) -> "Partitioned":
        """Return checked rows, transformed as ``inputs.transformed`` does."""
        if metric.name in ("seuclidean", "mahalanobis"):
            raise ValueError(
                f"The metric {metric.name!r} cannot be distributed. Standardise or whiten the "
                "rows with Dask, and use the Euclidean metric."
            )
        return cls(chunks.each(partial(_checked, metric, unit)), chunks.sizes)

    @property
    def starts(self) -> list[int]:
        """Where each part begins."""
        return [0, *np.cumsum(self.sizes[:-1], dtype=np.int64).tolist()]

    def mapped(self, function: Any, *more: Any) -> "Partitioned":
        """Return what a function makes of each part."""
        call = dask.delayed(partial(_apply, function, *more))
        return self._replace(parts=[call(part) for part in self.parts])


def _apply(function: Any, *arguments: Any) -> Any:
    *more, part = arguments
    with on_device_of(part.mean):
        return function(part, *more)


def _checked(metric: Metric, unit: bool, blocks: Blocks) -> Clusters:
    blocks.step = blocks.n
    for _, rows in blocks.read("auto"):
        points = from_rows(inputs.transformed(rows, metric, "X", unit, blocks.first_row))
        points = points._replace(first_row=points.first_row + blocks.first_row)
    return points


def check_range(points: Partitioned) -> Delayed:
    """Return a task that refuses data that is too small as a whole."""
    sizes = points.mapped(lambda part: inputs.check_values(part.mean, whole=False)).parts
    return dask.delayed(inputs.check_range)(in_a_tree(max, sizes))


def nearest(
    queries: Partitioned, points: Partitioned | None, metric: Metric, device: Device
) -> list[Delayed]:
    """Return, for each part of the queries, a task that gives what ``nearest_costs`` does."""
    search = dask.delayed(partial(_search, metric, device))
    found: list[list[Delayed]] = [[] for _ in queries.parts]
    starts = queries.starts
    for i, ours in enumerate(queries.parts):
        if points is not None:
            for theirs, start in zip(points.parts, points.starts, strict=True):
                found[i].append(search(ours, theirs, starts[i], start, both_ways=False)[0])
            continue
        found[i].append(search(ours, None, starts[i], starts[i], both_ways=False)[0])
        for j in range(i + 1, len(queries.parts)):
            task = search(ours, queries.parts[j], starts[i], starts[j], both_ways=True)
            found[i].append(task[0])
            found[j].append(task[1])
    return [in_a_tree(_better, parts) for parts in found]


@entry_point
def _search(
    metric: Metric,
    device: Device,
    ours: Clusters,
    theirs: Clusters | None,
    our_start: int,
    their_start: int,
    both_ways: bool,
) -> list[tuple[HostArray, HostArray]]:
    """Search theirs for ours, or ours among themselves; and if ``both_ways``, ours for theirs."""
    q, d = ours.mean.shape
    m = (theirs or ours).mean.shape[0]
    if theirs is None and q == 1:
        return [(np.array([-1]), np.array([math.inf]))]
    like = select_device(ours.mean[:1, :], device, inputs.search_job(q, m, d, metric))
    with on_device_of(like):
        ours, theirs = clusters_to_device(ours, like), theirs and clusters_to_device(theirs, like)
        if theirs is None or not both_ways:
            found = [nearest_costs(ours, theirs, metric)]
        elif metric.is_searchable and metric.cost == DISTANCE:
            found = nearest_across(ours, theirs, metric.power)
            check_underflow(ours, theirs, *found[0], metric)
            check_underflow(theirs, ours, *found[1], metric)
        else:
            found = [nearest_costs(ours, theirs, metric), nearest_costs(theirs, ours, metric)]
        pairs = zip(found, (their_start, our_start), strict=False)
        return [(to_host(ids) + start, to_host(costs)) for (ids, costs), start in pairs]


def _better(
    a: tuple[HostArray, HostArray], b: tuple[HostArray, HostArray]
) -> tuple[HostArray, HostArray]:
    """Keep the cheaper; of equals, ``a``'s, which is the earlier."""
    return np.where(b[1] < a[1], b[0], a[0]), np.minimum(a[1], b[1])


def k_nearest(
    queries: Partitioned, points: Partitioned | None, metric: Metric, device: Device, k: int
) -> list[Delayed]:
    """Return, for each part of the queries, a task that gives what ``k_nearest_costs`` does."""
    search = dask.delayed(partial(_search_k, metric, device, k))
    targets = points or queries
    return [
        in_a_tree(
            partial(_best_k, k),
            [
                search(ours, None if points is None and i == j else theirs, start)
                for j, (theirs, start) in enumerate(zip(targets.parts, targets.starts, strict=True))
            ],
        )
        for i, ours in enumerate(queries.parts)
    ]


@entry_point
def _search_k(
    metric: Metric, device: Device, k: int, ours: Clusters, theirs: Clusters | None, start: int
) -> tuple[HostArray, HostArray]:
    """Find ``k`` neighbours in one part, or as many as it has."""
    q, d = ours.mean.shape
    m = q - 1 if theirs is None else theirs.mean.shape[0]
    if m == 0:
        return np.empty((q, 0), np.int64), np.empty((q, 0))
    like = select_device(ours.mean[:1, :], device, inputs.search_job(q, m, d, metric))
    with on_device_of(like):
        ours, theirs = clusters_to_device(ours, like), theirs and clusters_to_device(theirs, like)
        ids, costs = k_nearest_costs(ours, theirs, metric, min(k, m))
        return to_host(ids) + start, to_host(costs)


def _best_k(
    k: int, a: tuple[HostArray, HostArray], b: tuple[HostArray, HostArray]
) -> tuple[HostArray, HostArray]:
    """Keep the ``k`` cheapest; of equals, ``a``'s, which are the earlier."""
    ids, costs = np.hstack([a[0], b[0]]), np.hstack([a[1], b[1]])
    order = np.argsort(costs, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(costs, order, axis=1)


def nearest_neighbors(
    X: Any, Y: Any, metric: Metric, device: Device, k: int | None = None
) -> tuple[Any, Any]:
    """Return lazy indices and distances, in the chunks of ``X``."""
    ours, theirs = Chunks(X), None if Y is None else Chunks(Y)
    inputs.check_neighbor_count(k, ours.n, theirs.n if theirs else None, in_memory=False)
    if theirs is not None and ours.d != theirs.d:
        raise ValueError(f"X has {ours.d} columns, but Y has {theirs.d}.")
    queries, points = (
        Partitioned.of(ours, metric),
        Partitioned.of(theirs, metric) if theirs else None,
    )
    report, verdict = (
        dask.delayed(partial(_report, metric, ours.origin)),
        check_range(points or queries),
    )
    if k is None:
        parts = nearest(queries, points, metric, device)
    else:
        parts = k_nearest(queries, points, metric, device, k)
    found = [report(part, verdict) for part in parts]
    ids = ours.lazy([part[0] for part in found], np.int64, k or 0)
    return ids, ours.lazy([part[1] for part in found], np.float64, k or 0)


def _report(
    metric: Metric, origin: ArrayOrigin, found: tuple[HostArray, HostArray], _: None
) -> tuple[Array, Array]:
    distances = metric.report(found[1]) if metric.is_searchable else found[1]
    return origin.receive(found[0]), origin.receive(distances)
