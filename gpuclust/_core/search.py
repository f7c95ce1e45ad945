"""The two sides of a nearest-neighbour search, and what it returns."""

import sys
from typing import NamedTuple

from gpuclust._core.arrays import namespace
from gpuclust._core.clusters import Clusters
from gpuclust._typing import Array

#: Shrinks a float64 bound past any rounding in the costs that it is compared with.
SAFETY = 1 - 1e-10
#: In up to so many columns, bounding boxes prune nearly all the work of a search.
FEW_COLUMNS = 6


class PointSet(NamedTuple):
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
    lower_bound: Array  # (q,) float64, a lower bound on the cost of every unlisted target


class Neighbors(NamedTuple):
    """Each query's cheapest listed target, with ties to the lower first row."""

    neighbor: Array  # (q,) int64, or -1 for none
    cost: Array  # (q,) float64 and exact, or infinite for none
    shortlist: Shortlist


def is_unsettled(cost: Array, lower_bound: Array, upper_bound: Array | None = None) -> Array:
    """Return which queries an unlisted target could still win, at or under the upper bound."""
    xp = namespace(cost)
    # An infinite lower bound says that no target is unlisted, so it must lose to an infinite cost.
    to_beat = xp.minimum(cost, sys.float_info.max)
    return lower_bound <= (to_beat if upper_bound is None else xp.minimum(to_beat, upper_bound))
