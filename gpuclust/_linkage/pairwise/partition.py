"""The clusters so far: their members, means and merges, on the host."""

import math
from functools import cached_property

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import COMPLETE, MIDPOINT, Criterion
from gpuclust._core.dendrogram import Merges, empty_merges
from gpuclust._core.lance_williams import share_of
from gpuclust._core.members import Members, Reduction
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._jit import kernel
from gpuclust._linkage.pairwise.farthest_pair import add_merges, leaf_boxes
from gpuclust._neighbors.groups import consecutive_labels, merged_by_label
from gpuclust._typing import HostArray

_LEAST_SHARE = 1e-300  # Weighted linkage halves a share at every level of the tree.


def has_few_columns(n: int, d: int, criterion: Criterion) -> bool:
    """Say whether the clusters with the nearest means are good candidates for the cheapest.

    For complete linkage their number about triples with each column, so it takes more rows before
    searching the means beats comparing all pairs.
    """
    if criterion.placement == COMPLETE and 2 < d <= FEW_COLUMNS:
        return bool(n >= 2000 * 3**d)
    return d <= FEW_COLUMNS


def uses_boxes(n: int, d: int, criterion: Criterion) -> bool:
    """Say whether costs come from ``farthest_pair``, and not from every pair of rows."""
    is_monotone = criterion.power in (1, 2, math.inf)
    return criterion.placement == COMPLETE and is_monotone and has_few_columns(n, d, criterion)


class Partition:
    """Clusters of ``points``. Each has the id of its point of lowest ``first_row``."""

    def __init__(
        self,
        points: HostArray,
        weight: HostArray,
        first_row: HostArray,
        criterion: Criterion,
        degree: float,
    ) -> None:
        n, d = points.shape
        self.points = points
        self.first_row = first_row
        self.placement = criterion.placement
        complete = self.placement == COMPLETE
        self.reduction = Reduction(float(criterion.power), float(degree), complete)
        self.live = np.arange(n)  # ascending ids
        self.weight = weight.copy()
        self.size = np.ones(n, np.int64)
        #: Each cluster's coefficient in the Lance-Williams update of its latest merge.
        self.share = np.ones(n)
        self.few_columns = has_few_columns(n, d, criterion)
        self.uses_boxes = uses_boxes(n, d, criterion)
        self.boxes = leaf_boxes(points if self.uses_boxes else points[:0])
        self._absorbed = np.zeros(n, bool)
        self._log = empty_merges(n)
        self._log_shares = np.empty((n, 2))

    @property
    def merges(self) -> Merges:
        """The merges so far, by id."""
        return self._log.at(slice(len(self.points) - len(self.live)))

    def merge(self, merges: Merges) -> None:
        """Make merges in turn. The left cluster of each has the lower first row."""
        done = len(self.points) - len(self.live)
        steps = slice(done, done + len(merges.cost))
        for column, values in zip(self._log, merges, strict=True):
            column[steps] = values
        _add_up(merges, self.placement, self.weight, self.size, self.share, self._log_shares[steps])
        if self.uses_boxes:
            add_merges(self.boxes, merges, len(self.points) + done)
        self._absorbed[merges.right] = True
        self.live = self.live[~self._absorbed[self.live]]
        vars(self).pop("members", None)

    @cached_property
    def members(self) -> Members:
        """Each cluster's rows, in the order of the leaves of its tree."""
        n = len(self.points)
        sizes = self.size[self.live]
        start = np.empty(n, np.int64)
        start[self.live] = np.cumsum(sizes) - sizes
        members = Members(np.empty(n, np.int64), np.empty(n), start, self.size)
        _list_members(self.merges, self._log_shares, self.size.copy(), np.ones(n), members)
        return members

    def means(self) -> Clusters:
        """Return the clusters' features by id, with the rows weighted by their shares."""
        n = len(self.points)
        features = Clusters(
            self.weight.copy(),
            self.points.copy(),
            np.zeros(self.points.shape),
            np.zeros(n),
            self.first_row,
        )
        if len(self.live) < n:
            members = self.members
            first_places = np.repeat(members.start[self.live], self.size[self.live])
            rows = from_rows(self.points[members.rows], members.shares)
            merged = merged_by_label(rows, *consecutive_labels(first_places))
            features.mean[self.live] = merged.mean
            features.residual[self.live] = merged.residual
            features.sse[self.live] = merged.sse * self.weight[self.live]
        return features

    def merge_means(self, features: Clusters, merges: Merges) -> Clusters:
        """Return ``means`` after disjoint merges, using the features up."""
        if self.placement == MIDPOINT:
            features.weight[merges.left] = 1.0
            features.weight[merges.right] = 1.0
        merged: Clusters = backend_of(self.points).merge(features, merges.left, merges.right)
        return merged


@kernel
def _add_up(
    merges: Merges,
    placement: int,
    weight: HostArray,
    size: HostArray,
    share: HostArray,
    log_shares: HostArray,
) -> None:
    for step in range(len(merges.cost)):
        kept = merges.left[step]
        absorbed = merges.right[step]
        share[kept] = share_of(placement, weight[kept], weight[absorbed])
        share[absorbed] = share_of(placement, weight[absorbed], weight[kept])
        log_shares[step, 0] = share[kept]
        log_shares[step, 1] = share[absorbed]
        weight[kept] += weight[absorbed]
        size[kept] += size[absorbed]


@kernel
def _list_members(
    merges: Merges, log_shares: HostArray, size: HostArray, share: HostArray, members: Members
) -> None:
    """Undo the merges, to find each row's place and share. Live clusters have their starts.

    Uses up ``size``, and ``share``, which is all ones.
    """
    start = members.start
    for step in range(len(merges.cost) - 1, -1, -1):
        kept = merges.left[step]
        absorbed = merges.right[step]
        size[kept] -= size[absorbed]
        start[absorbed] = start[kept] + size[kept]
        share[absorbed] = max(share[kept] * log_shares[step, 1], _LEAST_SHARE)
        share[kept] = max(share[kept] * log_shares[step, 0], _LEAST_SHARE)
    for row in range(len(start)):
        members.rows[start[row]] = row
        members.shares[start[row]] = share[row]
