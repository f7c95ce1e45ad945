"""BIRCH's summary, a block at a time: every row looks for its subcluster at once.

Rows within the threshold of their nearest subcluster cannot push its radius past it, so they
all join, with those that cost no more than the Ward threshold. The others join together, if they
may. A sample of the rest found new subclusters, through a CF-tree of their own, and the remainder
then look again.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import clusters_to_device
from gpuclust._backends.memory import require
from gpuclust._backends.routing import Job
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._birch.cf_tree import Limits, allows
from gpuclust._birch.tree_summary import NO_CAP, TreeSummary, condensed
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import (
    Clusters,
    concatenate,
    empty_clusters,
    readonly_subset,
    renumbered,
    section,
    subset,
)
from gpuclust._core.criteria import NEAREST
from gpuclust._neighbors.groups import consecutive_labels, merged_by_label
from gpuclust._neighbors.nearest import NearestPoints
from gpuclust._neighbors.search import pair_costs
from gpuclust._typing import Array

_FOUNDERS = 2048  # rows
#: Condensing runs on one core of the host, so it is hurried.
_ACCELERATION = 2.0


def suits_batches(max_subclusters: int, d: int, half_life: float | None) -> bool:
    """Say whether a summary is too large for a tree on one core to be the quicker.

    Results depend on this, so it never looks at the hardware.
    """
    if max_subclusters == NO_CAP:
        return False
    if max_subclusters >= 5000 and d >= 64:
        return True
    # Ageing cuts blocks short, and then they repay only a larger summary.
    return max_subclusters >= 2000 and d >= 128 and half_life is None


def block_rows(d: int) -> int:
    """Return the rows in a block. It depends on nothing but the columns, as results do on it."""
    return max(1024, min(65536, 2**23 // d))


@dataclass
class BatchSummary:
    """Subclusters in order of age, on the device that the last rows came from."""

    limits: Limits
    held: Clusters
    block: int

    def job(self, n_rows: int) -> Job:
        """Return what it takes to insert some rows, for choosing a device."""
        targets = min(self.limits.max_subclusters, max(self.count, _FOUNDERS))
        return Job(n_rows, targets, self.held.mean.shape[1], searches=2.0)

    @property
    def count(self) -> int:
        """The number of subclusters."""
        return int(self.held.weight.shape[0])

    def subclusters(self) -> Clusters:
        """Return a copy of the subclusters, on the host."""
        return subset(clusters_to_host(self.held), np.arange(self.count))

    def emptied(self) -> Self:
        """Return a summary like this one with nothing in it."""
        return replace(self, held=empty_clusters(0, self.held.mean.shape[1]))

    def insert(self, incoming: Clusters) -> None:
        """Let clusters in, all at once."""
        self.held = clusters_to_device(self.held, incoming.first_row)
        n = incoming.weight.shape[0]
        if self.count == 0 and n > _FOUNDERS:  # A view of the rest spares a copy of nearly all.
            self._found(section(incoming, slice(0, _FOUNDERS)))
            incoming = section(incoming, slice(_FOUNDERS, n))
        while True:
            left_out = self._absorb(incoming)
            n_left = left_out.shape[0]
            if n_left == 0:
                return
            stride = math.ceil(n_left / max(_FOUNDERS, self.count))
            if stride == 1:
                self._found(readonly_subset(incoming, left_out))
                return
            chosen = arange(n_left, left_out) % stride == 0
            founders, others = backend_of(left_out).select(chosen, ~chosen)
            self._found(readonly_subset(incoming, gather(left_out, founders)))
            incoming = readonly_subset(incoming, gather(left_out, others))

    def _found(self, founders: Clusters) -> None:
        """Add the subclusters that some clusters form among themselves, and keep to the cap."""
        like = founders.first_row
        n, d = founders.mean.shape
        require(48 * d * (self.count + n), None, "This summary", like)
        tree = TreeSummary.empty(d, self.limits._replace(max_subclusters=NO_CAP), n)
        tree.insert(founders)
        new = clusters_to_device(tree.subclusters(), like)
        self.held = renumbered(concatenate(self.held, new))
        if self.count > self.limits.max_subclusters:
            tree, _ = condensed(clusters_to_host(self.held), self.limits, _ACCELERATION)
            self.limits = tree.limits
            self.held = clusters_to_device(tree.subclusters(), like)

    def _absorb(self, incoming: Clusters) -> Array:
        """Merge what fits into its nearest subcluster, and return the places of the rest."""
        incoming = renumbered(incoming)
        places = incoming.first_row
        m, n = self.count, places.shape[0]
        if m == 0 or n == 0:
            return places
        backend = backend_of(places)
        nearest, d2 = self._nearest(incoming)
        is_far = self._is_far(incoming, nearest, d2)

        # Each subcluster draws a group of near clusters and a group of far ones. Either may be
        # empty, and then its first member is n.
        group = namespace(places).where(is_far, nearest + m, nearest)
        first_member = backend.put_min(full(2 * m, n, places), group, places)
        labels, leaders = consecutive_labels(gather(first_member, group))
        both = concatenate(self.held, merged_by_label(incoming, labels, leaders))
        exists = first_member < n
        place_in_both = m + gather(labels, first_member % n)

        subclusters = self.held.first_row
        both = backend.merge(both, subclusters, place_in_both[:m], exists[:m])
        if self.limits.threshold > 0:
            fits = self._keeps_radius(both, place_in_both[m:]) & exists[m:]
            both = backend.merge(both, subclusters, place_in_both[m:], fits)
            is_far = is_far & ~gather(fits, nearest)
        self.held = section(both, slice(0, m))
        return backend.select(is_far)[0]

    def _nearest(self, incoming: Clusters) -> tuple[Array, Array]:
        """Return each cluster's nearest subcluster, and ``d2`` to it."""
        search = NearestPoints(self.held)
        if incoming.residual.shape[0] == incoming.mean.shape[0]:
            return search(incoming)
        nearest = search.ids(incoming.mean)  # Rows have a quicker way, which gives no costs.
        return nearest, pair_costs(incoming, incoming.first_row, self.held, nearest, NEAREST)

    def _is_far(self, incoming: Clusters, nearest: Array, d2: Array) -> Array:
        """Say which clusters are beyond both thresholds from their nearest subclusters."""
        mean_d2 = d2 + incoming.sse / incoming.weight  # of their rows, from that subcluster
        inverse_weights = 1.0 / incoming.weight + gather(1.0 / self.held.weight, nearest)
        ward_cost = d2 / inverse_weights
        return (mean_d2 > self.limits.threshold**2) & (ward_cost > self.limits.ward_threshold)

    def _keeps_radius(self, both: Clusters, groups: Array) -> Array:
        """Say which subclusters, at the start of ``both``, can each take a group that follows."""
        m = self.count
        d2 = pair_costs(both, self.held.first_row, both, groups, NEAREST)
        sse = both.sse[:m] + gather(both.sse, groups)
        # Far rows on all sides have a mean that is near, so the Ward threshold does not apply.
        limits = self.limits._replace(ward_threshold=-1.0)
        return allows(limits, d2, both.weight[:m], gather(both.weight, groups), sse)
