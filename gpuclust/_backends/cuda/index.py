"""The search on a GPU: float16 products, then float32 differences, then float64.

Each step takes only the queries that the last left open. Float16 cannot tell apart neighbours
that are close for their distance from the origin, and float64 is slow on most cards, so float32
stands between. It is also the first step where products are no use: in few columns, under the
cityblock and Chebyshev distances, and before sm_80, where Triton has no tensor cores.
"""

import math
from functools import cached_property, partial

import cupy

from gpuclust._backends.cuda import launch as launcher
from gpuclust._backends.cuda.kernels.boxes import FANOUT, Walk
from gpuclust._backends.cuda.kernels.exact import ExactShape, search_exactly
from gpuclust._backends.cuda.kernels.filter import COLUMNS, FilterShape, filter_targets
from gpuclust._backends.cuda.kernels.formulas import for_kernel, norm_of
from gpuclust._backends.cuda.kernels.lists import Lists, sort_lists
from gpuclust._backends.cuda.launch import launch
from gpuclust._backends.cuda.layout import Layout
from gpuclust._backends.cuda.order import spatial_order
from gpuclust._backends.cuda.pairs import verify
from gpuclust._backends.frame import Frame, frame_of
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.criteria import Criterion
from gpuclust._core.search import FEW_COLUMNS, SAFETY, Neighbors, PointSet, Shortlist
from gpuclust._typing import Array

#: Tiles in a block of the float16 filter. Their loads overlap the products before them.
RUN = 16
_TENSOR_CORES_FROM = 80
_LIST_ENTRIES = 2048  # that a program can hold in its registers
_FULLEST_TO_COMPACT = 0.75
_SORT_ROWS = 32


class CudaIndex(Index):
    """Targets that stay rounded, and in order, from one search to the next."""

    def __init__(self, targets: PointSet, criterion: Criterion) -> None:
        super().__init__(targets, criterion)
        self.d = targets.clusters.mean.shape[1]
        self.card = launcher.card(targets.ids.device.id)
        self.uses_products = (
            criterion.power == 2
            and self.d > FEW_COLUMNS
            and self.card.architecture >= _TENSOR_CORES_FROM
        )
        tiles = -(-targets.ids.shape[0] // COLUMNS.value)
        self.run = RUN if self.uses_products and tiles > RUN else 1
        self.layout = Layout(targets, criterion, COLUMNS.value, self.run)
        self.count_when_ordered = targets.ids.shape[0]

    @cached_property
    def frame(self) -> Frame:
        """The frame that both sides are rounded in."""
        return frame_of(self.targets, self.criterion)

    def filters(self, queries: PointSet, upper_bound: Array | None) -> list[Filter]:
        """Return the filters that suit the distance and the card."""
        in_float32 = partial(self._filter, 0, 0)
        if self.uses_products:
            # Up to 128 columns, the queries stay in shared memory. Wider ones pass through it.
            step = max(16, _next_power_of_two(self.d)) if self.d <= 128 else 64
            return [partial(self._filter, self.d + -self.d % step, step), in_float32]
        # Other powers of a difference soon leave the range of float32.
        return [in_float32] if self.criterion.power in (1, 2, math.inf) else []

    def _filter(
        self, width: int, step: int, queries: PointSet, k: int, upper_bound: Array | None
    ) -> Shortlist:
        places = max(4, _next_power_of_two(k))
        rows = max(16, min(128 if width else 64, _LIST_ENTRIES // places))
        run = self.run if width else 1
        norm = norm_of(self.criterion.power)
        ours = Layout(queries, self.criterion, rows)
        walk = self._walk(ours, run)
        lists = self._empty_lists(ours, walk, places, upper_bound)
        launch(
            filter_targets,
            (ours.tile_count, lists.width // places),
            *(walk, ours.rounded(self.frame, width), ours.groups),
            *(self.layout.rounded(self.frame, width), self.layout.groups, self.layout.ids),
            *(self.frame.cost_scale, lists),
            warps=8 if width else 4,
            fuses=True,
            SHAPE=FilterShape(self.criterion.cost, norm, places, rows, run, width, step),
        )
        return _sorted(lists, places, 1.0)

    def exact(self, queries: PointSet, k: int, upper_bound: Array | None) -> Neighbors:
        """Search in float64."""
        places = _next_power_of_two(k)
        span = max(4, _next_power_of_two(self.d))
        shape = ExactShape(self.criterion.cost, norm_of(self.criterion.power), places, 8, 4, span)
        ours = Layout(queries, self.criterion, shape.rows)
        walk = self._walk(ours, 1)
        lists = self._empty_lists(ours, walk, places, upper_bound)
        launch(
            search_exactly,
            (ours.tile_count, lists.width // places),
            *(walk, for_kernel(queries.clusters), queries.ids, ours.groups),
            *(for_kernel(self.targets.clusters), self.layout.tiles(), self.layout.groups, lists),
            warps=8,
            SHAPE=shape,
        )
        shortlist = _sorted(lists, k, SAFETY)
        return verify(
            queries.clusters, queries.ids, self.targets.clusters, shortlist, self.criterion
        )

    def after_merges(self, remaining: PointSet, changed: Array, removed: Array) -> Index:
        """Update in place; close the gaps once they are many, and sort again once half are gone."""
        count = remaining.ids.shape[0]
        self.layout.change(self._positions.take(changed), self._positions.take(removed))
        self.layout.clusters = remaining.clusters
        self.targets = remaining
        if count > _FULLEST_TO_COMPACT * self.layout.n:
            return self
        ids = self.layout.ids.take(cupy.nonzero(self.layout.ids >= 0)[0])
        reorders = 2 * count <= self.count_when_ordered
        if reorders:
            ids = spatial_order(remaining.clusters.mean, ids)
        index = CudaIndex(PointSet(remaining.clusters, ids, ids), self.criterion)
        if not reorders:
            index.count_when_ordered = self.count_when_ordered
            index.frame = self.frame
        return index

    def seconds_for_one_query(self) -> float:
        """Assume that launches and waits are all of it."""
        return 2e-3

    def regrouped(self, groups: Array) -> Index:
        """Update in place."""
        self.targets = self.targets._replace(groups=groups)
        self.layout.groups[: self.layout.n] = groups
        return self

    @cached_property
    def _positions(self) -> Array:
        """Where each id stands in the layout."""
        positions = cupy.empty(self.targets.clusters.mean.shape[0], cupy.int64)
        positions[self.layout.ids] = cupy.arange(self.layout.n)
        return positions

    def _walk(self, queries: Layout, run: int) -> Walk:
        blocks, coarse = self.layout.boxes(run), self.layout.boxes(run * FANOUT.value)
        return Walk(queries.boxes(), blocks, coarse, self.d, float(self.criterion.power))

    def _empty_lists(
        self, queries: Layout, walk: Walk, places: int, upper_bound: Array | None
    ) -> Lists:
        """Return room for the lists. Few queries are shared among programs, to fill the card."""
        wanted = 4 * self.card.processors // queries.tile_count
        shares = max(1, min(wanted, walk.block_boxes.size, 1024 // places))
        values = cupy.empty((queries.n, shares * places))
        names = cupy.empty(values.shape, cupy.int64)
        upper_bounds = values if upper_bound is None else upper_bound
        return Lists(
            values, names, queries.n, shares * places, upper_bounds, upper_bound is not None
        )


def _sorted(lists: Lists, k: int, shrink: float) -> Shortlist:
    q = lists.q
    shortlist = Shortlist(cupy.empty((q, k), cupy.int64), cupy.empty((q, k)), cupy.empty(q))
    launch(sort_lists, -(-q // _SORT_ROWS), lists, shortlist, k, shrink, ROWS=_SORT_ROWS)
    return shortlist


def _next_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
