"""The edges of a spanning tree, from one box tree, where boxes prune well."""

import numpy as np

from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import INTER, NEAREST
from gpuclust._core.forest import Candidates, EdgeSearch, Forest
from gpuclust._core.search import FEW_COLUMNS, PointSet
from gpuclust._native import box_tree
from gpuclust._native.leaf_search import POWERS, find_edges, list_nearest, new_leaf_search
from gpuclust._native.simd import F64_LANES
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_LISTED = 4  # neighbours
_MOST_COLUMNS = 24
_PROBES = 8  # leaves
_LARGEST_SHARE = 0.1  # of the rows that a leaf tries, beyond which products are quicker


def edge_search_if_boxes_prune(points: Clusters, power: float) -> EdgeSearch | None:
    """Return the search by leaves in few columns, and in more if a trial of it goes well."""
    d = points.mean.shape[1]
    if power not in POWERS or points.residual.any() or (power == 2 and d > _MOST_COLUMNS):
        return None
    search = _BoxTreeSearch(points, power)
    if d <= FEW_COLUMNS or power != 2 or search.share_tried() <= _LARGEST_SHARE:
        return search
    return None


class _BoxTreeSearch(EdgeSearch):
    def __init__(self, points: Clusters, power: float) -> None:
        self.points = points
        self.power = power
        self.n, self.d = points.mean.shape
        self.places = np.arange(self.n)
        self.tree = box_tree.build(PointSet(points, self.places, self.places), NEAREST)
        # The worst case grows with the dimension until it is a scan of every target.
        self.work_a_row = min(self.n, 64 << min(self.d, 20)) * (self.d + 8) / 40

    def share_tried(self) -> float:
        """Return the share of the rows that a few leaves try, to list their neighbours."""
        state = new_leaf_search(self.d, min(_LISTED, self.n - 1), self.power)
        found = _empty_candidates(F64_LANES, len(state.costs))
        tried = 0
        for probe in range(_PROBES):
            first = (2 * probe + 1) * self.n // (2 * _PROBES * F64_LANES) * F64_LANES
            count = min(F64_LANES, self.n - first)
            tried += list_nearest(self.tree, self.points.first_row, found, first, state, 0, count)
        return tried / (_PROBES * self.n)

    def k_nearest(self, rows: slice, k: int) -> Candidates:
        count = rows.stop - rows.start
        found = _empty_candidates(count, k)

        def task(start: int, stop: int) -> None:
            state = new_leaf_search(self.d, k, self.power)
            list_nearest(self.tree, self.points.first_row, found, rows.start, state, start, stop)

        in_ranges(task, count, count * (self.work_a_row + k * k), F64_LANES)
        return found

    def near_neighbors(self) -> tuple[Candidates, HostArray]:
        found = self.k_nearest(slice(0, self.n), min(_LISTED, self.n - 1))
        return found, found.costs[:, -1].copy()

    def use_core_distances(self, core: HostArray) -> None:
        # This criterion's offset is ``sse / weight``, and each box keeps the least under it.
        points = self.points._replace(weight=np.ones(self.n), sse=core)
        side = PointSet(points, self.places, self.places)
        self.tree = box_tree.build(side, NEAREST._replace(cost=INTER))

    def nearest_outside(self, forest: Forest, upper_bound: HostArray) -> Forest:
        def task(start: int, stop: int) -> None:
            state = new_leaf_search(self.d, 1, self.power)
            find_edges(self.tree, forest, upper_bound, state, start, stop)

        box_tree.regroup(self.tree, forest.component)
        in_ranges(task, self.n, self.n * self.work_a_row / 4, F64_LANES)
        return forest


def _empty_candidates(n: int, k: int) -> Candidates:
    return Candidates(np.empty((n, k), np.int64), np.empty((n, k)))
