"""Rounds in which all reciprocal nearest neighbours merge at once.

A cluster looks for a new neighbour only when it, or its neighbour, has merged. It tries its
candidates, and then ever more expensive searches, until one proves which cluster is nearest.
"""

import math

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.transfer import asarray_like
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import DISTANCE, INTER, Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.members import Balls
from gpuclust._core.search import PointSet, Shortlist
from gpuclust._linkage.pairwise.candidates import empty_candidates, store_lists, update_lists
from gpuclust._linkage.pairwise.partition import Partition
from gpuclust._linkage.pairwise.verification import safety, verify
from gpuclust._neighbors.search import build_index, in_spatial_order, search, search_index
from gpuclust._typing import Array, HostArray

_PLACES = 32  # in a list of candidates
_FEW_COLUMNS_PLACES = 16
_FEW_COLUMNS_ROWS = 8  # to list at the start
_MEANS_TO_LIST = (16, 64, 256)  # in turn, in few columns
_REACH = 2.0  # Clusters beyond this multiple of a known cost are passed over.
_PATIENCE = 4  # slow rounds in a row


def merge_reciprocal_neighbors(partition: Partition, points: Array, enough: int) -> HostArray:
    """Merge until no more than ``enough`` clusters are left, or rounds stop paying.

    ``points`` are the partition's, on the device that is to search them. Returns, by id, a lower
    bound on each cluster's costs.
    """
    neighbors = _Neighbors(partition, points)
    found = neighbors.found
    mate = np.full(len(partition.points), -1)
    stale = partition.live
    slow_rounds = 0
    while len(partition.live) > enough and slow_rounds < _PATIENCE:
        neighbors.renew(stale)
        live = partition.live
        nearest = found.neighbor[live]
        mutual = live[found.neighbor[nearest] == live]
        mate[mutual] = found.neighbor[mutual]
        kept = mutual[partition.first_row[mutual] < partition.first_row[mate[mutual]]]
        neighbors.merge(Merges(kept, mate[kept], found.cost[kept]), mate)
        stale = partition.live[mate[found.neighbor[partition.live]] >= 0]
        mate[mutual] = -1
        progress.advance(len(kept))
        # Chains, hubs and ties leave few reciprocal pairs. In few columns a round costs only O(n).
        wanted = min(len(live) / 64, 64) if partition.few_columns else len(live) / 64
        slow_rounds = slow_rounds + 1 if len(kept) < wanted else 0
    bounds: HostArray = found.cost * safety(partition.reduction)
    return bounds


class _Neighbors:
    """Each cluster's nearest neighbour and candidates, by id."""

    def __init__(self, partition: Partition, points: Array) -> None:
        n = points.shape[0]
        self.partition = partition
        self.points = points
        # A norm is convex, so the distance between two means is at most the mean distance.
        self.means_bound_costs = partition.reduction.power >= 1
        self.means = partition.means()
        self.places = _FEW_COLUMNS_PLACES if self.partition.few_columns else _PLACES
        self.found = empty_candidates(n, self.places)
        live = partition.live
        if len(live) == n:
            self._search_rows()
        else:
            nothing = np.empty((len(live), 0))
            lists = Shortlist(nothing.astype(np.int64), nothing, np.zeros(len(live)))
            store_lists(self.found.shortlist, live, lists)

    def merge(self, merges: Merges, mate: HostArray) -> None:
        """Make a round of merges. ``mate`` has the other half of each, and is -1 elsewhere."""
        self.partition.merge(merges)
        self.means = self.partition.merge_means(self.means, merges)
        update_lists(self.found.shortlist, self.partition, mate)

    def renew(self, queries: HostArray) -> None:
        """Find the nearest neighbours of some clusters."""
        queries = self._verify(queries)
        if len(queries) and self.partition.few_columns and self.means_bound_costs:
            queries = self._search_means(queries)
        if len(queries):
            queries = self._search_members(queries)
        if len(queries):
            self._break_ties(queries)

    def _verify(self, queries: HostArray) -> HostArray:
        """Try the candidates; return the queries that those do not settle."""
        verify(self.found, queries, queries, self.partition)
        unsettled: HostArray = queries[self.found.neighbor[queries] < 0]
        return unsettled

    def _search_rows(self) -> None:
        """List each row's nearest rows, before any have merged."""
        ids = asarray_like(self.partition.live, self.points)
        rows = PointSet(from_rows(self.points), ids, ids)
        k = _FEW_COLUMNS_ROWS if self.partition.few_columns else self.places
        power, degree, _ = self.partition.reduction
        lists = search(rows, rows, Criterion(power=power), k).shortlist
        store_lists(self.found.shortlist, self.partition.live, lists, degree)

    def _search_means(self, queries: HostArray) -> HostArray:
        """List the clusters with the nearest means; return the queries that are left open."""
        partition = self.partition
        power, degree, complete = partition.reduction
        # The largest of some distances is also at least their root mean square.
        criterion = Criterion(INTER if complete and power == 2 else DISTANCE, power)
        targets = build_index(in_spatial_order(self.means, partition.live), criterion)
        for k in _MEANS_TO_LIST:
            if not 0 < len(queries) * k <= _PLACES * len(partition.points):
                break
            side = PointSet(self.means, queries, queries)
            lists = search_index(targets, side, k).shortlist
            store_lists(self.found.shortlist, queries, lists, degree)
            if k <= self.places:
                queries = self._verify(queries)
            else:
                long = empty_candidates(len(queries), k)
                rows = np.arange(len(queries))
                store_lists(long.shortlist, rows, lists, degree)
                verify(long, rows, queries, partition)
                self.found.neighbor[queries] = long.neighbor
                self.found.cost[queries] = long.cost
                queries = queries[long.neighbor < 0]
        return queries

    def _search_members(self, queries: HostArray) -> HostArray:
        """List the cheapest clusters, from their rows; return the queries that are left open."""
        partition = self.partition
        reduction = partition.reduction
        reach = _REACH * self.found.cost[queries]
        if not self.means_bound_costs:
            reach[:] = math.inf
        radii = np.sqrt(reach) if (reduction.power, reduction.degree) == (2, 1) else reach
        # The balls are around means as rounded, so they make room for the residuals.
        residuals = 2.0**-48 * np.abs(self.means.mean[queries]).sum(axis=1)
        balls = Balls(self.means.mean, radii + residuals)
        lists = backend_of(self.points).cheapest_clusters(
            self.points, partition.members, queries, partition.live, reduction, self.places, balls
        )
        lists = lists._replace(lower_bound=np.minimum(lists.lower_bound, reach))
        store_lists(self.found.shortlist, queries, lists)
        return self._verify(queries)

    def _break_ties(self, queries: HostArray) -> None:
        """Compare every cost, for clusters with more equal neighbours than a list holds."""
        partition = self.partition
        targets = partition.live[np.argsort(partition.first_row[partition.live])]
        for span in block_slices(len(queries), len(targets), queries):
            some = queries[span]
            places = np.arange(len(some))
            costs = np.empty((len(some), len(targets)))
            backend_of(self.points).cluster_costs(
                self.points, partition.members, some, targets, partition.reduction, costs, places
            )
            costs[some[:, None] == targets] = math.inf
            self.found.neighbor[some] = targets[costs.argmin(axis=1)]
            self.found.cost[some] = costs.min(axis=1)
