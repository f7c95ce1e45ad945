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
from gpuclust._jit import ZERO, kernel, uncompiled
from gpuclust._linkage.agglomerate import centres_for, linkage_job, merge_means
from gpuclust._linkage.greedy.queue import OVERFLOW
from gpuclust._native.clusters import absorb, copy_cluster
from gpuclust._neighbors.duplicates import first_duplicates
from gpuclust._streaming.small_window import Workspace, merge_down, workspace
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
        if taken == n:
            return
        rest = section(incoming, slice(taken, n))
        # The loop needs compiling. Batches do not, and are quick enough if they are few.
        if self.on_host and not (uncompiled.get() and 2 * self.min_size <= self.max_size):
            self._slide_in_one_loop(rest)
        else:
            self._slide_in_batches(rest, like)

    def _slide_in_one_loop(self, incoming: Clusters) -> None:
        """Let clusters through a full, small window."""
        n, d = incoming.mean.shape
        # Whole rounds, and few enough that Ctrl-C is seen and the workspace's frame follows drift.
        step = self.max_size - self.min_size
        step *= max(1, 3 * 10**8 // (step * self.max_size * (d + 16)))
        for start in range(0, n, step):
            work = workspace(self.held, LINKAGES[self.linkage].criterion)
            self.count = _slide(work, section(incoming, slice(start, start + step)), self.min_size)
            if self.count < 0:
                raise ValueError(OVERFLOW)

    def _slide_in_batches(self, incoming: Clusters, like: Array) -> None:
        """Let clusters through a full window, which merges on the device of ``like``."""
        n, d = incoming.mean.shape
        taken = 0
        while taken < n:
            merges = self._cheapest_merges(like)
            _replay(self.held, merges, len(merges.cost), np.empty(d))
            left = subset(self.held, np.delete(np.arange(self.max_size), merges.right))
            _append(self.held, 0, left, 0)
            self.count, taken = _append(self.held, self.min_size, incoming, taken)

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
def _slide(work: Workspace, incoming: Clusters, min_size: int) -> int:
    """Let clusters through a full window; return how many it then holds, or -1 on overflow."""
    count = taken = ZERO
    while taken < len(incoming.weight):
        if not merge_down(work, min_size):
            return -1
        count, taken = _append(work.held, min_size, incoming, taken)
    return count
