"""BIRCH's summary, a row at a time, with a threshold that grows to keep it under a cap."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gpuclust._algorithms.summaries import cftree
from gpuclust._algorithms.summaries.cftree import SUBCLUSTERS, CFTree
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._model.clusters import Clusters, in_order, subset
from gpuclust._model.criteria import INTRA, merge_cost
from gpuclust._search.neighbors import first_neighbors
from gpuclust._typing import HostArray

NO_CAP = 2**62
# Shares of the cap that condensing aims to leave.
_FULLEST, _EMPTIEST = 0.8, 0.4
_LEAST_GROWTH, _BISECTIONS = 2.0**-7, 6


class Trail:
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
    """A CF-tree, and the rule that condenses it."""

    threshold: float
    branching: int
    cap: int
    tree: CFTree
    block: ClassVar[int] = 1
    breadth: ClassVar[int] = 100
    on_host: ClassVar[bool] = True

    @classmethod
    def empty(cls, d: int, threshold: float, branching: int, cap: int = NO_CAP) -> Self:
        """Return a summary of no rows."""
        return cls(threshold, branching, cap, cftree.empty_tree(d, branching))

    @property
    def count(self) -> int:
        """The number of subclusters."""
        return int(self.tree.counters[SUBCLUSTERS])

    def subclusters(self) -> Clusters:
        """Return a copy of the subclusters, leaf by leaf."""
        return in_order(subset(self.tree.subclusters, cftree.leaf_order(self.tree)))

    def emptied(self) -> Self:
        """Return a summary like this one with nothing in it."""
        room = len(self.tree.size), len(self.tree.subclusters.rank)
        tree = cftree.empty_tree(self.tree.centres.shape[1], self.branching, *room)
        return replace(self, tree=tree)

    def insert(self, incoming: Clusters, trail: Trail | None = None) -> None:
        """Let clusters in, in order."""
        incoming = clusters_to_host(incoming)
        (n, d), start = incoming.mean.shape, 0
        joined = np.empty(n, np.int32)
        while start < n:
            nodes, width = self.tree.child.shape
            limits = self.threshold**2, self.branching, self.cap
            work = np.empty((nodes, 2), np.int64), np.empty((2, width)), np.empty(d)
            stop = cftree.insert(self.tree, incoming, start, limits, joined, work)
            if trail is not None:
                trail.events.append((False, joined[start:stop]))
            if self.count > self.cap:
                self._condense(trail)
            elif stop < n:
                self.tree = cftree.enlarged(self.tree, self.branching)
            start = stop

    def _condense(self, trail: Trail | None) -> None:
        held = subset(self.tree.subclusters, np.arange(self.count))
        smaller, renamed = condensed(held, self)
        self.threshold, self.tree = smaller.threshold, smaller.tree
        if trail is not None:
            trail.events.append((True, renamed))


def condensed(held: Clusters, like: TreeSummary) -> tuple[TreeSummary, HostArray]:
    """Insert too many subclusters again, under a threshold that leaves room below the cap.

    Also returns what each became. In many dimensions a slightly larger threshold can swallow
    whole clusters, so a step that goes too far is bisected.
    """

    def attempt(threshold: float) -> tuple[TreeSummary, HostArray]:
        summary, trail = replace(like.emptied(), threshold=threshold, cap=NO_CAP), Trail()
        summary.insert(held, trail)
        return summary, trail.ends(np.arange(summary.count))

    too_low, growth = like.threshold, _LEAST_GROWTH
    best = attempt(_next_threshold(held, too_low * (1 + growth)))
    while best[0].count > _FULLEST * like.cap:
        too_low, growth = best[0].threshold, 2 * growth
        best = attempt(_next_threshold(best[0].subclusters(), too_low * (1 + growth)))
    for _ in range(_BISECTIONS):
        if best[0].count >= _EMPTIEST * like.cap:
            break
        between = attempt((too_low + best[0].threshold) / 2)
        if between[0].count > _FULLEST * like.cap:
            too_low = between[0].threshold
        else:
            best = between
    return best


def _next_threshold(held: Clusters, at_least: float) -> float:
    """Return a threshold under which most subclusters could take in their nearest."""
    nearest, d2 = first_neighbors(held)
    weight, sse = held.weight, held.sse
    merged = merge_cost(INTRA, d2, weight, sse, weight[nearest], sse[nearest])
    squares = np.sort(merged / (weight + weight[nearest]))
    # The factor keeps the pair that set the threshold from failing it by rounding.
    radius = math.sqrt(max(squares[len(squares) * 3 // 5], 1e-300)) * (1 + 2.0**-20)
    return max(radius, at_least)
