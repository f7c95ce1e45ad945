"""The window of Tu, Lu, Yuan, Tang and Yang: fill it with rows, merge it down, and repeat."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import clusters_to_device
from gpuclust._backends.memory import require
from gpuclust._backends.routing import HOST_JOB, Job
from gpuclust._backends.transfer import asarray_like, clusters_to_host
from gpuclust._core.clusters import Clusters, empty_clusters, section, subset
from gpuclust._core.criteria import DENSITY, DISTANCE, MEAN, SUM, WARD
from gpuclust._core.dendrogram import Merges, concatenate_merges
from gpuclust._core.linkages import LINKAGES
from gpuclust._core.metrics import Metric
from gpuclust._jit import ZERO, kernel
from gpuclust._linkage.agglomerate import centres_for, linkage_job, merge_means
from gpuclust._linkage.greedy.bounds import Workspace, merge_all, workspace
from gpuclust._linkage.greedy.queue import DEAD, LOGGED
from gpuclust._native.clusters import absorb, copy_cluster
from gpuclust._neighbors.duplicates import first_duplicates
from gpuclust._typing import Array, HostArray

SMALL = 1024  # places
WINDOW_LINKAGES = ("ward", "centroid", "density", "intra", "inter", "linear_sum")


@dataclass
class Window:
    """Clusters in order of age. It merges only when a row finds it full."""

    linkage: str
    min_size: int
    max_size: int
    held: Clusters  # on the host; room for ``max_size`` comes when it is needed
    count: int = 0
    block: ClassVar[int] = 1

    def job(self, n_rows: int) -> Job:
        """Return what it takes to insert some rows, for choosing a device."""
        method = LINKAGES[self.linkage]
        job = linkage_job(self.max_size, self.held.mean.shape[1], method, Metric("euclidean"))
        return HOST_JOB if self.on_host else job._replace(queries=n_rows)

    @property
    def on_host(self) -> bool:
        """Whether a device is no use."""
        return self.max_size <= SMALL

    def subclusters(self) -> Clusters:
        """Return a copy of the clusters."""
        return subset(self.held, np.arange(self.count))

    def emptied(self) -> Self:
        """Return a window like this one with nothing in it."""
        return replace(self, held=empty_clusters(0, self.held.mean.shape[1]), count=0)

    def copy(self) -> Self:
        """Return a window that shares no memory with this one."""
        return replace(self, held=Clusters(*(part.copy() for part in self.held)))

    def insert(self, incoming: Clusters) -> None:
        """Let clusters in, in order."""
        like, incoming = incoming.first_row, clusters_to_host(incoming)
        n, d = incoming.mean.shape
        check_weights(incoming.weight, self.linkage)
        if self.count + n > self.max_size:
            self._check_costs(incoming)
        if (needed := min(self.count + n, self.max_size)) > len(self.held.first_row):
            room = min(2 * needed, self.max_size)
            require(room * (80 * d + 200), None, f"A window of {room:,} clusters")
            held, self.held = self.subclusters(), empty_clusters(room, d)
            _append(self.held, 0, held, 0)
        self.count, taken = _append(self.held, self.count, incoming, 0)
        if taken < n and self.on_host:
            criterion = LINKAGES[self.linkage].criterion
            compared = empty_clusters(self.max_size, d) if criterion.placement == SUM else self.held
            work, step = workspace(compared, criterion), max(1, 10**8 // self._effort(d))
            for start in range(taken, n, step):
                part = section(incoming, slice(start, start + step))
                self.count = _slide(self.held, self.count, part, work, self.min_size)
            return
        while taken < n:
            merges, live = self._cheapest_merges(like), np.ones(self.max_size, np.int64)
            live[merges.right] = DEAD
            _replay(self.held, merges, len(merges.cost), np.empty(d))
            self.count, taken = _append(self.held, _close_up(self.held, live), incoming, taken)

    def _check_costs(self, incoming: Clusters) -> None:
        """Refuse clusters whose costs might not be finite, which merging relies on."""
        both = (section(self.held, slice(self.count)), incoming)
        weight = sum(float(part.weight.sum()) for part in both)
        sse = sum(float(part.sse.sum()) for part in both)
        span = 2 * sum(
            backend_of(part.mean).largest_magnitude(part.mean) for part in both if len(part.mean)
        )
        upper_bound = sse + (weight + 1) * incoming.mean.shape[1] * span * span
        criterion = LINKAGES[self.linkage].criterion
        if criterion.cost == DENSITY:
            upper_bound *= upper_bound
        elif criterion.placement == SUM:
            upper_bound *= weight + 1
        if not math.isfinite(upper_bound):
            raise ValueError(
                f"The costs of the {self.linkage} linkage overflow float64. Rescale the data or "
                "the weights."
            )

    def _effort(self, d: int) -> int:
        """Return the rough nanoseconds that a row costs."""
        return self.max_size**2 * (d + 16) // (8 * (self.max_size - self.min_size)) + 1

    def _cheapest_merges(self, like: Array) -> Merges:
        """Return what greedy merging would do, from the batched agglomeration where ``like`` is."""
        method = LINKAGES[self.linkage]
        wanted = self.max_size - self.min_size
        held = self.subclusters()
        first = first_duplicates(held, points_only=method.criterion.cost not in (WARD, DISTANCE))
        # Duplicates cost nothing, so they go first; in rounds they would merge a pair at a time.
        free = (first != held.first_row) & (method.criterion.placement != SUM)
        copies = np.flatnonzero(free)
        copies = copies[np.argsort(first[copies], kind="stable")]
        merges = Merges(first[copies], copies, np.zeros(len(copies)))
        if len(copies) < wanted:
            _replay(held, merges, len(copies), np.empty(held.mean.shape[1]))
            rest = clusters_to_device(held, like)
            ids = asarray_like(np.flatnonzero(~free), like)
            later = merge_means(centres_for(rest, method), ids, method, None, self.min_size)
            merges = concatenate_merges([merges, method.finished(later, self.max_size)])
        return merges.at(slice(wanted))


def check_weights(weight: HostArray, linkage: str) -> None:
    """Refuse subclusters that the density linkage cannot count: it divides by a weight less 1."""
    if linkage == "density" and (weight % 1 != 0).any():
        raise ValueError(
            "The density linkage needs whole weights, but this summary holds fractional ones."
        )


@kernel
def _append(held: Clusters, count: int, incoming: Clusters, taken: int) -> tuple[int, int]:
    """Copy in what fits, from place ``taken`` on; return the new ``count`` and ``taken``."""
    while count < len(held.weight) and taken < len(incoming.weight):
        copy_cluster(held, count, incoming, taken)
        count += 1
        taken += 1
    return count, taken


@kernel
def _replay(held: Clusters, merges: Merges, count: int, scratch: HostArray) -> None:
    for step in range(count):
        absorb(held, merges.left[step], held, merges.right[step], MEAN + ZERO, scratch)


@kernel
def _close_up(held: Clusters, birth: HostArray) -> int:
    """Move the clusters that are not dead to the front; return their number."""
    count = 0
    for slot in range(len(birth)):
        if birth[slot] != DEAD:
            if count < slot:
                copy_cluster(held, count, held, slot)
            count += 1
    return count


@kernel
def _slide(held: Clusters, count: int, incoming: Clusters, work: Workspace, min_size: int) -> int:
    """Let all of ``incoming`` through a small window; return how many clusters it then holds."""
    compared, sums = work.rows.clusters, work.rows.criterion.placement == SUM
    count, taken = _append(held, count, incoming, ZERO)
    while taken < len(incoming.weight):
        for slot in range(count if sums else 0):
            compared.weight[slot] = held.weight[slot]
            for k in range(held.mean.shape[1]):
                compared.mean[slot, k] = held.mean[slot, k] * held.weight[slot]
                compared.residual[slot, k] = 0.0
        merge_all(work, min_size)
        if sums:
            _replay(held, work.queue.log, work.queue.counters[LOGGED], work.rows.scratch)
        count, taken = _append(held, _close_up(held, work.queue.birth), incoming, taken)
    return count
