"""What a search asks of a backend, and what comes back."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from gpuclust._model.arrays import namespace
from gpuclust._model.clusters import Clusters
from gpuclust._model.criteria import Criterion
from gpuclust._typing import Array

#: Shrinks a float64 bound past any rounding in the costs that it is compared with.
SAFETY = 1 - 1e-10
#: In up to so many columns, bounding boxes prune nearly all the work of a search.
FEW_COLUMNS = 6


class Side(NamedTuple):
    """The clusters on one side of a search: the queries, or the targets."""

    clusters: Clusters
    #: (m,) int64 positions in ``clusters``. Pruning works when neighbours in space are
    #: neighbours here; no result depends on the order.
    ids: Array
    #: (m,) int64. A query never pairs with a target of its own group.
    groups: Array


class Shortlist(NamedTuple):
    """Each query's most promising targets, and a proof that the others are no better."""

    ids: Array  # (q, k) int64, with -1 where the list is short
    bounds: Array  # (q, k) float64, ascending lower bounds on the listed costs
    floor: Array  # (q,) float64, a lower bound on the cost of every unlisted target


class Found(NamedTuple):
    """Each query's cheapest listed target, with ties to the lower rank."""

    partner: Array  # (q,) int64, or -1 for none
    cost: Array  # (q,) float64 and exact, or infinite for none
    shortlist: Shortlist


#: ``filter(queries, k, ceiling)`` returns shortlists of ``k`` places or more, in low precision.
#: It may overlook targets that cost more than the query's ceiling, if ceilings are given.
Filter: TypeAlias = Callable[[Side, int, Array | None], Shortlist]


class Index(ABC):
    """Targets as one backend lays them out for one criterion, to be searched again and again."""

    def __init__(self, targets: Side, criterion: Criterion) -> None:
        self.targets = targets
        self.criterion = criterion

    @abstractmethod
    def filters(self, queries: Side, ceiling: Array | None) -> list[Filter]:
        """Return the filters worth trying, cheapest first. Each gets what the last left open."""

    @abstractmethod
    def exact(self, queries: Side, k: int, ceiling: Array | None) -> Found:
        """List each query's ``k`` cheapest targets in float64, in order of cost and then rank."""

    @abstractmethod
    def after_merges(self, remaining: Side, changed: Array, removed: Array) -> "Index":
        """Return the index once some targets have changed and others have gone, using this one up.

        Both are given by id. Each target is in a group of its own.
        """

    def filter_both_ways(
        self, queries: Side, ceiling: Array | None
    ) -> tuple[Shortlist, Shortlist] | None:
        """List targets for the queries, and queries for the targets, if one pass can do both.

        The ceiling is for the targets.
        """
        return None

    def regrouped(self, groups: Array) -> "Index":
        """Return the index with the targets in new groups, using this one up."""
        return type(self)(self.targets._replace(groups=groups), self.criterion)


def still_open(cost: Array, floor: Array, ceiling: Array | None = None) -> Array:
    """Return which queries an unlisted target could still win, at or under the ceiling."""
    xp = namespace(cost)
    # An infinite floor says that no target is unlisted, so it must lose to an infinite cost.
    to_beat = xp.minimum(cost, sys.float_info.max)
    return floor <= (to_beat if ceiling is None else xp.minimum(to_beat, ceiling))
