"""Borůvka's edges from the shared search, on any backend.

The search knows only ``d2``, which is a lower bound on mutual reachability.
"""

import math

from gpuclust._backends import backend_of, block_slices
from gpuclust._core.arrays import arange, full, gather, is_sparse, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import DISTANCE, Criterion
from gpuclust._core.forest import Candidates, EdgeSearch, Forest
from gpuclust._core.search import PointSet, is_unsettled
from gpuclust._neighbors.k_nearest import MOST_LISTED, k_least, search_k_nearest
from gpuclust._neighbors.search import build_index, pair_costs, search_index, take_points
from gpuclust._typing import Array

_SHORT_LIST, _LONG_LIST = 4, 32
#: Widens an upper bound, so that a search which finds nothing under it proves as much.
_MARGIN = 1 + 1e-4


def edge_search(points: Clusters, power: float, cost: int = DISTANCE) -> EdgeSearch:
    """Return the quickest search for two or more points that are stored in spatial order."""
    own = None
    if cost == DISTANCE and not is_sparse(points.mean):
        own = backend_of(points.mean).edge_search_if_boxes_prune(points, power)
    return own or _IndexSearch(points, Criterion(cost, power))


class _IndexSearch(EdgeSearch):
    def __init__(self, points: Clusters, criterion: Criterion) -> None:
        self.points = points
        self.n = points.mean.shape[0]
        self.xp = namespace(points.mean)
        self.backend = backend_of(points.mean)
        self.places = arange(self.n, points.mean)
        self.index = build_index(PointSet(points, self.places, self.places), criterion)
        self.core: Array | None = None
        #: Each row's nearest outside, if a search has proved it, which a bound cannot among ties.
        self.proved = full(self.n, -1, self.places)

    def k_nearest(self, rows: slice, k: int) -> Candidates:
        if k > 2 * MOST_LISTED:  # Lists so long outgrow a GPU's registers.
            return self._k_nearest_by_sorting(self.places[rows], k)
        queries = self.index.targets
        if rows.stop - rows.start < self.n:
            queries = take_points(queries, self.places[rows])
        return Candidates(*search_k_nearest(self.index, queries, k))

    def _k_nearest_by_sorting(self, rows: Array, k: int) -> Candidates:
        def costs_to_others(some: slice) -> Array:
            is_self = rows[some][:, None] == self.places
            return self._costs(rows[some], self.xp.where(is_self, -1, self.places))

        return Candidates(*k_least(costs_to_others, rows.shape[0], self.n, k, False, rows))

    def near_neighbors(self) -> tuple[Candidates, Array]:
        self.proved, _, shortlist = search_index(self.index, self.index.targets, _SHORT_LIST)
        costs = self._costs(self.places, shortlist.ids)
        return Candidates(shortlist.ids, costs), shortlist.lower_bound

    def use_core_distances(self, core: Array) -> None:
        self.core = core

    def nearest_outside(self, forest: Forest, upper_bound: Array) -> Forest:
        xp, backend = self.xp, self.backend
        limit = gather(upper_bound, forest.component)
        is_unproved = (forest.neighbor != self.proved) | (forest.cost == math.inf)
        (rows,) = backend.select(is_unsettled(forest.cost, forest.lower_bound, limit) & is_unproved)
        if rows.shape[0] == 0:
            return forest
        self.index = self.index.regrouped(forest.component)
        limit = gather(limit, rows)
        if self.core is None:
            found = search_index(self.index, take_points(self.index.targets, rows), 2, limit)
            proved = xp.where(found.cost <= limit, found.neighbor, -1)
            self.proved = backend.put(self.proved, rows, proved)
            return self._with_edges(forest, rows, found.neighbor, found.cost, limit)
        for k in (_SHORT_LIST, _LONG_LIST):
            forest, is_open = self._try_shortlists(forest, rows, limit, k)
            # What its other rows have found may spare a component the longer search.
            least = full(forest.n_components, math.inf, limit)
            least = backend.put_min(least, forest.component, forest.cost)
            limit = xp.minimum(limit, gather(least, gather(forest.component, rows)))
            (still_open,) = backend.select(is_open & (gather(forest.lower_bound, rows) <= limit))
            if still_open.shape[0] == 0:
                return forest
            rows, limit = gather(rows, still_open), gather(limit, still_open)
        return self._scan(forest, rows, limit)

    def _try_shortlists(
        self, forest: Forest, rows: Array, limit: Array, k: int
    ) -> tuple[Forest, Array]:
        """Give rows the best of about their ``k`` nearest; say which an unlisted row could beat."""
        xp = self.xp
        found = search_index(self.index, take_points(self.index.targets, rows), k, limit * _MARGIN)
        ids, bounds, unlisted = found.shortlist
        ids = xp.where(bounds <= limit[:, None], ids, -1)
        neighbor, cost = _cheapest(ids, self._costs(rows, ids))
        # No unlisted row is nearer than the nearest, which settles a tie among many.
        unlisted = xp.maximum(unlisted, xp.minimum(found.cost, limit * _MARGIN))
        is_open = (unlisted < cost) & (unlisted <= limit)
        return self._with_edges(forest, rows, neighbor, cost, xp.minimum(unlisted, limit)), is_open

    def _scan(self, forest: Forest, rows: Array, limit: Array) -> Forest:
        """Try every row whose core distance is low enough.

        This is for a hub: a row that is inside the core distance of very many. Few can be.
        """
        xp = self.xp
        (targets,) = self.backend.select(self.core <= xp.max(limit))
        if targets.shape[0] == 0:
            return forest
        target_component = gather(forest.component, targets)
        for some in block_slices(rows.shape[0], targets.shape[0], rows):
            inside = gather(forest.component, rows[some])[:, None] == target_component
            ids = xp.where(inside, -1, targets)
            neighbor, cost = _cheapest(ids, self._costs(rows[some], ids))
            forest = self._with_edges(forest, rows[some], neighbor, cost, limit[some])
        return forest

    def _costs(self, rows: Array, ids: Array) -> Array:
        """Return the exact cost from each row to each of its ids, or infinity for -1."""
        xp, flat = self.xp, self.xp.reshape(ids, (-1,))
        (listed,) = self.backend.select(flat >= 0)
        i, j = gather(rows, listed // ids.shape[1]), gather(flat, listed)
        costs = full(flat.shape[0], math.inf, flat)
        if listed.shape[0]:
            known = pair_costs(self.points, i, self.points, j, self.index.criterion)
            if self.core is not None:
                known = xp.maximum(known, xp.maximum(gather(self.core, i), gather(self.core, j)))
            costs = self.backend.put(costs, listed, known)
        return xp.reshape(costs, ids.shape)

    def _with_edges(
        self, forest: Forest, rows: Array, neighbor: Array, cost: Array, searched_to: Array
    ) -> Forest:
        """Record edges, which are the cheapest that their rows have up to ``searched_to``."""
        xp, put = self.xp, self.backend.put
        old_cost = gather(forest.cost, rows)
        is_better = (cost <= old_cost) & (neighbor >= 0)
        neighbor = xp.where(is_better, neighbor, gather(forest.neighbor, rows))
        lower_bound = xp.maximum(gather(forest.lower_bound, rows), xp.minimum(cost, searched_to))
        return forest._replace(
            neighbor=put(forest.neighbor, rows, neighbor),
            cost=put(forest.cost, rows, xp.minimum(cost, old_cost)),
            lower_bound=put(forest.lower_bound, rows, lower_bound),
        )


def _cheapest(ids: Array, costs: Array) -> tuple[Array, Array]:
    xp = namespace(costs)
    place = xp.argmin(costs, axis=1)[:, None]
    return xp.take_along_axis(ids, place, axis=1)[:, 0], xp.min(costs, axis=1)
