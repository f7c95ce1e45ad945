"""What a search asks of a backend, and what comes back."""

import math
from typing import NamedTuple

from gpuclust._model.clusters import Clusters
from gpuclust._typing import Array

#: Shrinks a float64 bound past any rounding in the costs that it is compared with.
SAFETY = 1 - 1e-10


class Side(NamedTuple):
    """The clusters on one side of a search: those that ask, or those that answer."""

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


def still_open(found: Found, ceiling: Array | None) -> Array:
    """Return which queries an unlisted target could still win, at or under the ceiling."""
    floor = found.shortlist.floor
    contested = (floor <= found.cost) & (floor < math.inf)
    return contested if ceiling is None else contested & (floor <= ceiling)
