"""What every backend provides. Nothing above this package asks which one it has.

A primitive that updates an array returns the result, and may have used up its argument.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeAlias

from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.forest import Candidates, EdgeSearch, Forest
from gpuclust._core.members import Balls, Members, Reduction
from gpuclust._core.search import Neighbors, PointSet, Shortlist
from gpuclust._typing import Array, HostArray

#: ``filter(queries, k, upper_bound)`` returns shortlists of ``k`` places or more, in low precision.
#: It may overlook targets that cost more than the query's upper bound, if upper bounds are given.
#: A list is meant to prove which are the nearest ``k / 2``.
Filter: TypeAlias = Callable[[PointSet, int, Array | None], Shortlist]


class Index(ABC):
    """Targets as one backend lays them out for one criterion, to be searched again and again."""

    def __init__(self, targets: PointSet, criterion: Criterion) -> None:
        self.targets = targets
        self.criterion = criterion

    @abstractmethod
    def filters(self, queries: PointSet, upper_bound: Array | None) -> list[Filter]:
        """Return the filters worth trying, cheapest first. Each gets what the last left open."""

    @abstractmethod
    def exact(self, queries: PointSet, k: int, upper_bound: Array | None) -> Neighbors:
        """List each query's ``k`` cheapest targets in float64, by cost and then first row."""

    @abstractmethod
    def after_merges(self, remaining: PointSet, changed: Array, removed: Array) -> "Index":
        """Return the index once some targets have changed and others have gone, using this one up.

        Both are given by id. Each target is in a group of its own.
        """

    def filter_both_ways(
        self, queries: PointSet, upper_bound: Array | None
    ) -> tuple[Shortlist, Shortlist] | None:
        """List targets for the queries, and queries for the targets, if one pass can do both.

        The upper bound is for the targets.
        """
        return None

    def seconds_for_one_query(self) -> float:
        """Estimate the time to take in a few merges and answer one query, if that is ever quick."""
        return math.inf

    def nearest_from_guesses(self, rows: Array, guesses: Array | None) -> Array | None:
        """Return each row's nearest target, or -1 where unsure, if there is a quick way to.

        ``guesses`` are targets that are probably near.
        """
        return None

    def regrouped(self, groups: Array) -> "Index":
        """Return the index with the targets in new groups, using this one up."""
        return type(self)(self.targets._replace(groups=groups), self.criterion)


class Backend(Protocol):
    """The primitives for one kind of array. Each backend is a package with these names in it."""

    #: Against no more targets than this, putting the queries in spatial order does not repay.
    FEWEST_TO_ORDER: int

    def build_index(self, targets: PointSet, criterion: Criterion) -> Index:
        """Lay targets out for searching."""

    def spatial_order(self, points: Array, ids: Array) -> Array:
        """Reorder ids so that runs of them are compact, if that lets this backend prune."""

    def nearest_if_few(self, a: Clusters, b: Clusters, power: float) -> tuple[Array, Array] | None:
        """Return each of ``a``'s nearest in ``b``, and ``d2``, if an index would not repay."""

    def verify(
        self, a: Clusters, queries: Array, b: Clusters, shortlist: Shortlist, criterion: Criterion
    ) -> Neighbors:
        """Return the cheapest listed target of each query, in float64."""

    def k_cheapest(
        self,
        a: Clusters,
        queries: Array,
        b: Clusters,
        shortlist: Shortlist,
        criterion: Criterion,
        k: int,
    ) -> tuple[Array, Array]:
        """Return each query's ``k`` cheapest listed targets, in order, and their costs."""

    def merge(
        self, clusters: Clusters, left: Array, right: Array, wanted: Array | None = None
    ) -> Clusters:
        """Merge each ``right`` cluster, or each wanted one, into its ``left`` one."""

    def merge_groups(self, clusters: Clusters, labels: Array, leaders: Array) -> Clusters:
        """Return one cluster for each label, given its lowest row, merged in balanced pairs."""

    def edge_search_if_boxes_prune(self, points: Clusters, power: float) -> EdgeSearch | None:
        """Return a search of its own for points in spatial order, if an index would be slower."""

    def cheapest_candidates(self, forest: Forest, candidates: Candidates) -> tuple[Forest, Array]:
        """Give each row that has no edge out of its component its cheapest candidate that is.

        Also return, for each component, the cost of some edge out of it, or infinity.
        """

    def contract(self, forest: Forest, idle: int) -> tuple[Forest, Merges]:
        """Add the cheapest edge of every component but ``idle``, less one edge of each cycle.

        Return the new forest, and the edges between first rows. Of equal edges, a component takes
        the one whose ends are lowest.
        """

    def distances(self, x: Array, y: Array, power: float, degree: float) -> Array:
        """Return the matrix of ``d2 ** (1 / degree)``, summing the columns first to last."""

    def cluster_costs(
        self,
        points: Array,
        members: Members,
        queries: HostArray,
        targets: HostArray,
        reduction: Reduction,
        out: HostArray,
        places: HostArray,
    ) -> None:
        """Write each query's costs with the targets to the start of its row, ``out[places]``."""

    def cluster_matrix(
        self, points: Array, members: Members, clusters: HostArray, reduction: Reduction
    ) -> HostArray:
        """Return the (m, padded m) matrix of costs, with the earlier of each pair as the query.

        The padding is infinite, and the diagonal means nothing.
        """

    def cheapest_clusters(
        self,
        points: Array,
        members: Members,
        queries: HostArray,
        targets: HostArray,
        reduction: Reduction,
        k: int,
        balls: Balls,
    ) -> Shortlist:
        """List up to ``k`` cheap other targets for each query, on the host. Targets ascend.

        The lower bound on the rest need not hold for those outside the query's ball.
        """

    def first_occurrences(self, rows: Array) -> Array:
        """Return the lowest row equal to each row."""

    def grouped(self, labels: Array) -> tuple[Array, Array]:
        """Return the rows in a stable order of label, and the position of each among its own."""

    def largest_magnitude(self, rows: Array) -> float:
        """Return the largest absolute value, or NaN if there is one."""

    def select(self, *masks: Array) -> list[Array]:
        """Return where each mask is true."""

    def put(self, target: Array, ids: Array, values: Array) -> Array:
        """Return ``target`` with ``values`` at ``ids``. Of repeated ids, any one may win."""

    def put_min(self, target: Array, ids: Array, values: Array) -> Array:
        """Return ``target`` with each entry lowered to the least of the values aimed at it."""
