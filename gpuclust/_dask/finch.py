"""FINCH's steps on representatives that stay with the workers.

The driver holds only links and labels. To merge a cluster, its members go to one worker, which
does what one machine would: so the levels are the same to the bit.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import on_device_of, to_device
from gpuclust._backends.transfer import clusters_to_host, to_host
from gpuclust._core.clusters import Clusters, concatenate, readonly_subset
from gpuclust._core.metrics import Metric
from gpuclust._dask.chunks import Chunks, Delayed
from gpuclust._dask.neighbors import Partitioned, check_range, nearest
from gpuclust._dask.neighbors import nearest_neighbors as lazy_neighbors
from gpuclust._finch.levels import Level, Steps, levels_of
from gpuclust._typing import Array, Device, HostArray

#: The most values in a level's means that the driver takes, to refine them.
MOST_GATHERED = 1 << 24


class SpreadSteps(Steps):
    """Each step, as tasks that call the plain step on one part."""

    def __init__(self, metric: Metric, device: Device, size: int) -> None:
        super().__init__(metric)
        self.plain, self.device, self.size = Steps(metric), device, size

    def points(self, centres: Partitioned) -> Partitioned:
        """Return what the metric compares."""
        return centres.mapped(self.plain.points) if self.metric.is_angular else centres

    def links(self, points: Partitioned) -> HostArray:
        """Return each point's first neighbour."""
        found = dask.compute(*(f[0] for f in nearest(points, None, self.metric, self.device)))
        return np.concatenate(found)

    def merged(
        self, clusters: Partitioned, parent: Array, leaders: Array, equally: bool
    ) -> Partitioned:
        """Return one cluster for each parent."""
        merge, parts, sizes = partial(self.plain.merged, equally=equally), [], []
        for members, labels, _, count in self._families(parent):
            firsts = np.unique(labels, return_index=True)[1]
            parts.append(_task(merge, _taken(clusters, members), labels, firsts))
            sizes.append(count)
        return Partitioned(list(dask.persist(*parts)), tuple(sizes))

    def prototypes(self, originals: Partitioned, points: Partitioned, labels: Array) -> Partitioned:
        """Return the member of each cluster that is nearest to its point."""
        parts, sizes = [], []
        for members, local, first, count in self._families(labels):
            sides = _taken(originals, members), _taken(points, first + np.arange(count))
            parts.append(_task(self.plain.prototypes, *sides, local))
            sizes.append(count)
        return Partitioned(list(dask.persist(*parts)), tuple(sizes))

    def gaps(self, points: Partitioned, others: Partitioned, ids: Array) -> HostArray:
        """Return the distance from each point to ``others[ids]``."""
        pieces = zip(points.parts, np.split(ids, points.starts[1:]), strict=True)
        tasks = [
            _task(self.plain.gaps, part, _taken(others, some), np.arange(len(some)), host=True)
            for part, some in pieces
        ]
        return np.concatenate(dask.compute(*tasks))

    def widest(self, points: Partitioned, link: Array) -> float:
        """Return the longest distance between points that share a first neighbour."""
        families = self._families(np.unique(link, return_inverse=True)[1])
        tasks = [_task(self.plain.widest, _taken(points, f[0]), f[1]) for f in families]
        return float(max(dask.compute(*tasks)))

    def _families(self, labels: HostArray) -> Iterator[tuple[HostArray, HostArray, int, int]]:
        """Yield runs of whole labels: the members, their labels from 0, the first and the count."""
        members = backend_of(labels).grouped(labels)[0]
        ends = np.cumsum(np.bincount(labels))
        runs = (ends - 1) // (2 * self.size)  # A cluster has two members at least.
        firsts = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(ends)], strict=True):
            some = members[ends[first - 1] if first else 0 : ends[stop - 1]]
            yield some, labels[some] - first, first, stop - first


def _task(step: Callable[..., Any], *arguments: Any, host: bool = False) -> Delayed:
    return dask.delayed(partial(_step, step, host))(*arguments)


def _step(step: Callable[..., Any], host: bool, clusters: Clusters, *rest: Any) -> Any:
    """Call a step with its index arrays on its clusters' device."""
    like = clusters.mean
    with on_device_of(like):
        moved = (to_device(a, like) if isinstance(a, np.ndarray) else a for a in rest)
        result = step(clusters, *moved)
        return to_host(result) if host else result


def _taken(spread: Partitioned, ids: HostArray) -> Delayed:
    """Return a task that gathers ``spread[ids]`` on one worker."""
    starts, order = spread.starts, np.argsort(ids, kind="stable")
    pieces = np.split(ids[order], np.searchsorted(ids[order], starts[1:]))
    parts = [
        _task(readonly_subset, part, some - start)
        for part, some, start in zip(spread.parts, pieces, starts, strict=True)
        if len(some)
    ]
    return _task(readonly_subset, dask.delayed(_joined)(*parts), np.argsort(order))


def _joined(*parts: Clusters) -> Clusters:
    half = len(parts) // 2
    return concatenate(_joined(*parts[:half]), _joined(*parts[half:])) if half else parts[0]


def spread_levels(
    chunks: Chunks,
    metric: Metric,
    representative: str,
    early_exit: bool,
    first: HostArray | None,
    device: Device,
) -> list[Level]:
    """Return the levels on the host. The means of a level too large to gather have no columns."""
    rows = Partitioned.of(chunks, metric, unit=False)
    check_range(rows).compute()
    steps = SpreadSteps(metric, device, max(chunks.sizes))
    levels = levels_of(rows, np.arange(chunks.n), steps, representative, early_exit, first)
    gathered = []
    for labels, spread in levels:
        whole = sum(spread.sizes) * chunks.d <= MOST_GATHERED or spread is levels[-1].clusters
        parts = dask.compute(*spread.mapped(_to_driver, chunks.d if whole else 0).parts)
        gathered.append(Level(labels, _joined(*parts)))
    return gathered


def _to_driver(part: Clusters, columns: int) -> Clusters:
    return clusters_to_host(
        part._replace(mean=part.mean[:, :columns], residual=part.residual[:, :columns])
    )


def lazily(values: HostArray, chunks: Chunks) -> Any:
    """Return results for each row as a Dask array, in the rows' chunks and library."""
    array = da.from_array(values, (chunks.sizes, *values.shape[1:]), name=False)
    return array.map_blocks(chunks.origin.receive, meta=chunks.origin.receive(values[:0]))


def labels_of_nearest(X: Any, rows: Any, labels: Any, metric: Metric, device: Device) -> Any:
    """Return, lazily, the label of the nearest of some chunked rows."""
    ids = lazy_neighbors(X, rows, metric, device)[0]
    return da.map_blocks(_looked_up, ids, dask.delayed(labels), meta=ids._meta)


def _looked_up(ids: Array, labels: HostArray) -> Array:
    return to_device(labels[to_host(ids)], ids)
