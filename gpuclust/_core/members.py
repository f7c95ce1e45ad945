"""Clusters as lists of rows, for the linkages whose cost depends on every pair of rows.

The cost of a query cluster ``A`` with a target cluster ``B`` is one definite thing on every
backend. For complete linkage it is the largest distance. Otherwise it is::

    sum(share[b] * sum(share[a] * distance(a, b) for a in A) for b in B)

where both sums, and that over the columns, run first to last with no fused multiply-add.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuclust._typing import HostArray


class Members(NamedTuple):
    """Cluster ``i`` holds the ``size[i]`` rows that are listed from ``start[i]`` on."""

    rows: HostArray  # (n,) int64
    shares: HostArray  # (n,) each listed row's part in its cluster's average; they sum to 1
    start: HostArray  # int64, by cluster
    size: HostArray


class Reduction(NamedTuple):
    """How distances, which are ``d2 ** (1 / degree)``, are reduced to a cost."""

    power: float
    degree: float
    complete: bool


class Balls(NamedTuple):
    """A search may pass over a target whose mean is beyond a query's radius from the query's."""

    means: HostArray  # by cluster
    radii: HostArray  # by query, in the norm of the distance


def places_of(members: Members, clusters: HostArray) -> HostArray:
    """Return where the rows of some clusters are listed, one cluster after another."""
    size = members.size[clusters]
    shifts = members.start[clusters] - (np.cumsum(size) - size)
    places: HostArray = np.arange(size.sum()) + np.repeat(shifts, size)
    return places


def spans_of_rows(sizes: HostArray, rows: int) -> list[slice]:
    """Cut a list of clusters into spans that start about so many rows apart."""
    if len(sizes) == 0:
        return []
    firsts = np.cumsum(sizes) - sizes
    cuts = np.flatnonzero(np.diff(firsts // rows)) + 1
    return [slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(sizes)])]
