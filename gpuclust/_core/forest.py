"""A minimum spanning forest as it grows, and what finds its edges.

An edge costs ``d2``; or, if the rows have core distances, the greatest of ``d2`` and its two ends'
core distances, which is their mutual reachability.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from gpuclust._typing import Array


class Forest(NamedTuple):
    """The components of ``n`` rows, and the cheapest edge that each row knows out of its own."""

    n_components: int
    component: Array  # (n,) int64, from 0
    first_row: Array  # (n,) int64, which names a row in the result and breaks ties
    neighbor: Array  # (n,) int64, the edge's other end; any row if there is no edge
    cost: Array  # (n,) float64, infinite if there is no edge
    #: (n,) float64. A row need not search while its component has an edge that costs less.
    lower_bound: Array


class Candidates(NamedTuple):
    """A few cheap edges of each row, found once."""

    ids: Array  # (n, k) int64
    costs: Array  # (n, k) float64 and exact; infinite where the list is short


class EdgeSearch(ABC):
    """Finds edges among points that are stored in spatial order."""

    @abstractmethod
    def k_nearest(self, rows: slice, k: int) -> Candidates:
        """Return the nearest other rows by ``d2``, for a run that starts at a multiple of 64."""

    @abstractmethod
    def near_neighbors(self) -> tuple[Candidates, Array]:
        """Return a few near rows for each row, and a lower bound on ``d2`` to the others."""

    @abstractmethod
    def use_core_distances(self, core: Array) -> None:
        """Cost edges by mutual reachability from now on. ``core`` is in the units of ``d2``."""

    @abstractmethod
    def nearest_outside(self, forest: Forest, upper_bound: Array) -> Forest:
        """Find each component's cheapest edge, if it costs no more than its upper bound.

        Under ``d2``, a row takes the lowest of equally near rows. Under mutual reachability it may
        take any. Both arguments are used up.
        """
