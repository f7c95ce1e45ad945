"""Choose between the walk and the tiles, and share the tiles among threads."""

import math
from functools import cached_property, partial

import numpy as np

from gpuclust._backends.cpu.landmarks import Landmarks
from gpuclust._backends.cpu.order import spatial_order
from gpuclust._backends.cpu.panels import UNIT, empty_panels, pack
from gpuclust._backends.cpu.tiles import BLOCK, Block, Lists, empty_block, survivors, sweep
from gpuclust._backends.frame import frame_of
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.criteria import DISTANCE, NEAREST, Criterion
from gpuclust._core.search import FEW_COLUMNS, Neighbors, PointSet, Shortlist
from gpuclust._native.simd import F32_LANES
from gpuclust._native.threads import each, in_ranges, thread_count
from gpuclust._native.tree_search import search_tree
from gpuclust._typing import HostArray

_WORTH_A_SECOND_LOOK = 48  # columns
_ALL_IN_REACH = 112  # points, which can all be scanned from any guess
_MOST_LANDMARKS = 16384  # Their table grows with the square.
_PROBES, _LONG_LIST = 12, 24
# By the share of panels that a query's box test lets through:
_WALK_BELOW, _SYMMETRY_ABOVE, _DENSE_ABOVE = 0.02, 0.4, 0.85
_MARGIN = 1 - 16 * UNIT  # for the float32 arithmetic of the criterion


class CpuIndex(Index):
    """Targets that are rounded to float32 when a search is large enough to repay it."""

    @cached_property
    def _tiles(self) -> "_Tiles":
        return _Tiles(self.targets, self.criterion)

    def _suits_tiles(self, queries: PointSet) -> bool:
        q, m, d = len(queries.ids), len(self.targets.ids), self.targets.clusters.mean.shape[1]
        return d > FEW_COLUMNS and self.criterion.is_product and q > 8 and q * m * d > 2_000_000

    def filters(self, queries: PointSet, upper_bound: HostArray | None) -> list[Filter]:
        """Return the tiles, unless boxes prune so well that the walk is quicker."""
        if not self._suits_tiles(queries):
            return []
        tiles, share = self._tiles, 1.0
        if len(queries.ids) > 8 * _PROBES and tiles.m > 8 * F32_LANES:
            share = tiles.probe(queries, upper_bound)
        if share < _WALK_BELOW:
            return []
        first: Filter = partial(tiles.one_way, prune=share < _DENSE_ABOVE)
        if queries is self.targets and share > _SYMMETRY_ABOVE:
            first = tiles.both_ways
        return [first, tiles.with_long_lists] if tiles.d >= _WORTH_A_SECOND_LOOK else [first]

    def filter_both_ways(
        self, queries: PointSet, upper_bound: HostArray | None
    ) -> tuple[Shortlist, Shortlist] | None:
        """Use one product for both sides' lists, unless boxes would prune."""
        if not self._suits_tiles(queries):
            return None
        tiles = self._tiles
        if len(queries.ids) >= 4 * BLOCK and tiles.probe(queries, None) <= _SYMMETRY_ABOVE:
            return None
        return tiles.across(queries, 2 if tiles.d < _WORTH_A_SECOND_LOOK else 4, upper_bound)

    @cached_property
    def _landmarks(self) -> Landmarks:
        return Landmarks(self.targets.clusters.mean)

    def nearest_from_guesses(self, rows: HostArray, guesses: HostArray | None) -> HostArray | None:
        """Use the triangle inequality. Among few points, any guess will do."""
        m = len(self.targets.clusters.mean)
        if guesses is None and m <= _ALL_IN_REACH <= len(rows):
            guesses = np.zeros(len(rows), np.int64)
        if guesses is None or m > _MOST_LANDMARKS or self.criterion != NEAREST:
            return None
        return self._landmarks.confirm(rows, guesses)

    def exact(self, queries: PointSet, k: int, upper_bound: HostArray | None) -> Neighbors:
        """Walk the box tree."""
        return search_tree(queries, self.targets, self.criterion, k, upper_bound)

    def after_merges(self, remaining: PointSet, changed: HostArray, removed: HostArray) -> Index:
        """Put the targets in order afresh."""
        ids = spatial_order(remaining.clusters.mean, remaining.ids)
        return CpuIndex(PointSet(remaining.clusters, ids, ids), self.criterion)


class _Tiles:
    """Targets rounded to float32, and the ways to sweep queries over them."""

    def __init__(self, targets: PointSet, criterion: Criterion) -> None:
        self.targets, self.cost = targets, criterion.cost
        self.frame = frame_of(targets, criterion)
        self.factor = self.frame.cost_scale
        self.m, self.d = len(targets.ids), len(self.frame.origin)
        self.panels = empty_panels(self.m, self.d)
        self.count = len(self.panels.points)

        def fill(start: int, stop: int) -> None:
            rows = np.empty((F32_LANES, self.d), np.float32)
            pack(
                targets,
                self.frame,
                self.cost,
                start,
                stop,
                self.panels,
                start // F32_LANES,
                rows,
                False,
            )

        in_ranges(fill, self.m, self.m * self.d, F32_LANES)

    def probe(self, queries: PointSet, upper_bound: HostArray | None) -> float:
        """Return the share of panels that pruning would leave, from a few queries."""
        rows = (2 * np.arange(_PROBES) + 1) * len(queries.ids) // (2 * _PROBES)
        sample = PointSet(queries.clusters, queries.ids[rows], queries.groups[rows])
        block, limits = empty_block(self.d), None if upper_bound is None else upper_bound[rows]
        lists = self._lists(_PROBES, 4, limits)
        self._sweep(sample, block, (0, _PROBES), lists, (0, self.count), 0, prune=True)
        return survivors(block, _PROBES, self.panels, lists) / (_PROBES * self.count)

    def one_way(
        self, queries: PointSet, k: int, upper_bound: HostArray | None, prune: bool
    ) -> Shortlist:
        """Sweep every query over every panel that it needs."""
        q = len(queries.ids)
        lists = self._lists(q, k, upper_bound)

        def task(start: int, stop: int) -> None:
            block = empty_block(self.d)
            for first in range(start, stop, BLOCK):
                last = min(first + BLOCK, stop)
                home = (first + last) // 2 // F32_LANES
                if queries is not self.targets:
                    home = -1 if prune else first * self.count // q
                self._sweep(queries, block, (first, last), lists, (0, self.count), home, prune)

        work = self._work(q * self.m)  # A few queries are still shared evenly.
        each_thread = (
            F32_LANES * -(-q // (F32_LANES * thread_count())) if q < 4 * BLOCK and work > 6e5 else 0
        )
        in_ranges(task, q, work, each_thread or BLOCK)
        return self._shortlist(lists)

    def both_ways(self, _: PointSet, k: int, upper_bound: HostArray | None) -> Shortlist:
        """Sweep the targets over themselves, using each tile for its rows and its columns.

        The rows form bands. Bands meet as in a round-robin, so that the pairs in play at one
        time share no list.
        """
        lists, work = self._lists(self.m, k, upper_bound), self._work(self.m * self.m / 2)
        bands = 2 * thread_count() * math.ceil(math.sqrt(work / 2e8) / thread_count())
        edges = [BLOCK * (band * -(-self.m // BLOCK) // bands) for band in range(bands)] + [self.m]

        def meet(pair: tuple[int, int]) -> None:
            block, (ours, theirs) = empty_block(self.d), pair
            for first in range(edges[ours], edges[ours + 1], BLOCK):
                start, mirror_from = edges[theirs] // F32_LANES, 0
                if ours == theirs:
                    start, mirror_from = first // F32_LANES, (first + BLOCK) // F32_LANES
                span = start, -(-edges[theirs + 1] // F32_LANES)
                rows = first, min(first + BLOCK, self.m)
                self._sweep(self.targets, block, rows, lists, span, start, False, mirror_from)

        each(meet, [(band, band) for band in range(bands)], work / bands)
        last = bands - 1
        for turn in range(last):
            pairs = [((turn + i) % last, (turn - i) % last) for i in range(1, bands // 2)]
            each(meet, [(turn, last), *pairs], work / bands)
        return self._shortlist(lists)

    def across(
        self, queries: PointSet, k: int, upper_bound: HostArray | None
    ) -> tuple[Shortlist, Shortlist]:
        """Sweep queries over the targets, and list for the targets too, under their upper bound.

        Each thread keeps to one band of queries, and takes the bands of targets in turn.
        """
        q, offset, bands = len(queries.ids), self.count * F32_LANES, thread_count()
        limits = np.full(offset + q, math.inf)
        limits[: self.m] = math.inf if upper_bound is None else upper_bound
        lists, work = self._lists(offset + q, k, limits), self._work(q * self.m)
        lists.limit[self.m : offset] = -math.inf
        parts = bands * math.ceil(work / bands / 5e7)

        def meet(turn: int, band: int) -> None:
            block, stop, part = empty_block(self.d), q * (band + 1) // bands, (band + turn) % parts
            span = self.count * part // parts, self.count * (part + 1) // parts
            for first in range(q * band // bands, stop, BLOCK):
                rows = first, min(first + BLOCK, stop)
                self._sweep(queries, block, rows, lists, span, span[0], False, 0, offset)

        for turn in range(parts):
            each(partial(meet, turn), range(bands), work / parts)
        forth = self._shortlist(Lists(*(part[offset:] for part in lists)))
        places = np.maximum(lists.places[: self.m] - offset, -1)
        return forth, self._shortlist(Lists(places, lists.bounds[: self.m], lists.limit), queries)

    def with_long_lists(
        self, queries: PointSet, k: int, upper_bound: HostArray | None
    ) -> Shortlist:
        """Sweep with longer lists, which is enough for most ties."""
        return self.one_way(queries, k + _LONG_LIST, upper_bound, prune=True)

    def _work(self, pairs: float) -> float:
        return pairs * (self.d + 16) / 100

    def _sweep(
        self,
        queries: PointSet,
        block: Block,
        rows: tuple[int, int],
        lists: Lists,
        span: tuple[int, int],
        home: int,
        prune: bool,
        mirror_from: int = 2**62,
        offset: int = 0,
    ) -> None:
        first, stop = rows
        pack(queries, self.frame, self.cost, first, stop, block.panels, 0, block.rows, not prune)
        plain = self.cost == DISTANCE
        sweep(
            block,
            offset + first,
            stop - first,
            self.panels,
            *span,
            home,
            mirror_from,
            prune,
            plain,
            lists,
        )

    def _lists(self, q: int, k: int, upper_bound: HostArray | None) -> Lists:
        limit = np.full(-(-q // F32_LANES) * F32_LANES, -np.inf, np.float32)
        with np.errstate(over="ignore"):
            limit[:q] = (
                np.inf if upper_bound is None else upper_bound * (self.factor / _MARGIN**2) + 1e-30
            )
        k = max(k, 2)
        bounds = np.repeat(limit[:q, None], k, axis=1)
        return Lists(np.full((q, k), -1, np.int32), bounds, limit)

    def _shortlist(self, lists: Lists, among: PointSet | None = None) -> Shortlist:
        bounds = lists.bounds.astype(np.float64) * (_MARGIN / self.factor)
        ids = np.append((among or self.targets).ids, -1)[lists.places]
        return Shortlist(ids, bounds, bounds[:, -1].copy())
