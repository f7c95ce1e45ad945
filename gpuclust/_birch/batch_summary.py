"""BIRCH's summary, a block at a time: every row looks for its subcluster at once.

Rows within the threshold of their nearest subcluster cannot push its radius past it, so they
all join, with those that cost no more than the Ward threshold. The others join together, if they
may. A sample of the rest found new subclusters, through a CF-tree of their own, and the remainder
then look again.
"""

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
    subset,
)
from gpuclust._core.criteria import NEAREST, WARD, merge_cost
from gpuclust._neighbors.groups import consecutive_labels, merged_by_label
from gpuclust._neighbors.nearest import nearest_among
from gpuclust._neighbors.search import pair_costs

_FOUNDERS = 4096  # rows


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
        like, d = incoming.first_row, incoming.mean.shape[1]
        self.held = clusters_to_device(self.held, like)
        while (incoming := self._absorb(incoming)).first_row.shape[0]:
            n, own = incoming.first_row.shape[0], incoming.first_row
            chosen = own % -(-n // max(_FOUNDERS, self.count)) == 0
            founders, others = backend_of(own).select(chosen, ~chosen)
            require(48 * d * (self.count + founders.shape[0]), None, "This summary", like)
            tree = TreeSummary.empty(d, self.limits._replace(max_subclusters=NO_CAP))
            tree.insert(readonly_subset(incoming, founders))
            self.held = renumbered(
                concatenate(self.held, clusters_to_device(tree.subclusters(), like))
            )
            if self.count > self.limits.max_subclusters:
                tree = condensed(self.subclusters(), self.limits)[0]
                self.limits, self.held = tree.limits, clusters_to_device(tree.subclusters(), like)
            if others.shape[0] == 0:
                break
            incoming = readonly_subset(incoming, others)

    def _absorb(self, incoming: Clusters) -> Clusters:
        """Merge what fits into its nearest subcluster, and return the rest."""
        incoming, m, n = renumbered(incoming), self.count, incoming.first_row.shape[0]
        if m == 0 or n == 0:
            return incoming
        own, limits = incoming.first_row, self.limits
        backend, xp, weight = backend_of(own), namespace(own), incoming.weight
        nearest, d2 = nearest_among(incoming, self.held)
        cost = merge_cost(WARD, d2, weight, 0.0, gather(self.held.weight, nearest), 0.0)
        far = (d2 + incoming.sse / weight > limits.threshold**2) & (cost > limits.ward_threshold)
        group = 2 * nearest + xp.astype(far, xp.int64)
        first = backend.put_min(full(2 * m, n, own), group, own)
        labels, leaders = consecutive_labels(gather(first, group))
        both = concatenate(self.held, merged_by_label(incoming, labels, leaders))
        ids, (inner, outer) = arange(m, own), (first[0::2], first[1::2])
        both = backend.merge(both, ids, m + gather(labels, xp.minimum(inner, n - 1)), inner < n)
        other = m + gather(labels, xp.minimum(outer, n - 1))
        d2, sse = (
            pair_costs(both, ids, both, other, NEAREST),
            both.sse[:m] + gather(both.sse, other),
        )
        # Far rows on all sides have a mean that is near, so the Ward threshold does not apply.
        fits = allows(
            limits._replace(ward_threshold=-1.0),
            d2,
            both.weight[:m],
            gather(both.weight, other),
            sse,
        )
        self.held = renumbered(subset(backend.merge(both, ids, other, fits & (outer < n)), ids))
        return renumbered(
            readonly_subset(incoming, backend.select(far & ~gather(fits, nearest))[0])
        )
