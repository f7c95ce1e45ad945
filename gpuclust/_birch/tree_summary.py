"""BIRCH's summary, a row at a time, condensed whenever it passes its cap."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gpuclust._backends.routing import HOST_JOB, Job
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._birch import cf_tree
from gpuclust._birch.cf_tree import N_SUBCLUSTERS, CFTree, Limits
from gpuclust._core.clusters import Clusters, renumbered, section, subset
from gpuclust._core.criteria import WARD, Criterion
from gpuclust._core.search import FEW_COLUMNS, PointSet
from gpuclust._neighbors.search import in_spatial_order, search, take_points
from gpuclust._typing import HostArray

NO_CAP = 2**62
_FULLEST = 0.55  # of the cap, after condensing
_MERGING, _SAMPLE = 0.92, 128  # the share of a sample that can merge at the next Ward threshold
_LEAST_GROWTH = 2.0**-6


class AssignmentLog:
    """Follows each row to the subcluster that holds it, which is a good guess at its nearest."""

    def __init__(self) -> None:
        #: In order of time, what rows joined (False), and what subclusters became (True).
        self.events: list[tuple[bool, HostArray]] = []

    def ends(self, order: HostArray) -> HostArray:
        """Return each row's place among the subclusters, when they stand in this order."""
        final, parts = np.argsort(order), []
        for renaming, names in reversed(self.events):
            if renaming:
                final = final.take(names)
            else:
                parts.append(final.take(names))
        return np.concatenate(parts[::-1])


@dataclass
class TreeSummary:
    """A CF-tree, and the limits that it was built under."""

    limits: Limits
    tree: CFTree
    block: ClassVar[int] = 1

    @classmethod
    def empty(cls, d: int, limits: Limits, expected: int = 64) -> Self:
        """Return a summary of no rows, with room for about so many subclusters."""
        nodes = 4 + 2 * expected // limits.branching
        return cls(limits, cf_tree.empty_tree(d, limits.branching, nodes, expected + 1))

    @property
    def count(self) -> int:
        """The number of subclusters."""
        return int(self.tree.counters[N_SUBCLUSTERS])

    def job(self, n_rows: int) -> Job:
        """Return what it takes to insert some rows: one at a time, on the host."""
        return HOST_JOB

    def subclusters(self) -> Clusters:
        """Return a copy of the subclusters, leaf by leaf."""
        return renumbered(subset(self.tree.subclusters, cf_tree.leaf_order(self.tree)))

    def emptied(self) -> Self:
        """Return a summary like this one with nothing in it."""
        return self.empty(self.tree.centres.shape[1], self.limits, self.count + 64)

    def copy(self) -> Self:
        """Return a summary that shares no memory with this one."""
        return replace(self, tree=cf_tree.copied(self.tree))

    def by_age(self) -> Clusters:
        """View the subclusters as they are stored."""
        return section(self.tree.subclusters, slice(self.count))

    def insert(self, incoming: Clusters, log: AssignmentLog | None = None, fewest: int = 0) -> None:
        """Let clusters in, in order."""
        incoming = clusters_to_host(incoming)
        (n, d), start = incoming.mean.shape, 0
        joined = np.empty(n, np.int32)
        while start < n:
            nodes, width = self.tree.child.shape
            work = np.empty((nodes, 2), np.int64), np.empty((2, width)), np.empty(d)
            stop = cf_tree.insert(self.tree, incoming, start, fewest, self.limits, joined, work)
            if log is not None:
                log.events.append((False, joined[start:stop]))
            if self.count > self.limits.max_subclusters:
                smaller, renamed = condensed(self.by_age(), self.limits)
                self.limits, self.tree = smaller.limits, smaller.tree
                if log is not None:
                    log.events.append((True, renamed))
            elif stop < n:
                self.tree = cf_tree.enlarged(self.tree, self.limits.branching)
            start = stop


def condensed(
    held: Clusters, limits: Limits, acceleration: float = 1.0
) -> tuple[TreeSummary, HostArray]:
    """Insert too many subclusters again, at a Ward threshold that leaves room below the cap.

    Also returns what each became. Each pass that leaves too many multiplies the threshold's least
    growth by ``acceleration``.
    """
    room, renamed, d = len(held.first_row), held.first_row, held.mean.shape[1]
    growth = _LEAST_GROWTH
    while True:
        limits = limits._replace(ward_threshold=_next_ward_threshold(held, limits, growth))
        summary = TreeSummary.empty(d, limits._replace(max_subclusters=NO_CAP), room)
        log = AssignmentLog()
        summary.insert(held, log, limits.min_subclusters)
        renamed = log.ends(np.arange(summary.count))[renamed]
        if summary.count <= max(_FULLEST * limits.max_subclusters, limits.min_subclusters):
            return replace(summary, limits=limits), renamed
        held = summary.by_age()
        growth = min(growth * acceleration, 1.0)


def _next_ward_threshold(held: Clusters, limits: Limits, growth: float) -> float:
    """Return a higher Ward threshold, at which most subclusters could merge with another."""
    everyone = PointSet(held, held.first_row, held.first_row)
    sample = take_points(everyone, held.first_row[:: max(1, len(held.first_row) // _SAMPLE)])
    targets = in_spatial_order(held) if held.mean.shape[1] <= FEW_COLUMNS else everyone
    costs = np.sort(search(sample, targets, Criterion(WARD)).cost)
    typical = float(costs[int(len(costs) * _MERGING)])
    threshold = max(typical, limits.ward_threshold * (1 + growth), 1e-300)
    if not math.isfinite(threshold):  # It could rise no further, so condensing would never end.
        raise ValueError("The cost of merging subclusters overflows float64. Rescale the data.")
    return threshold
