"""Targets rounded to one precision, and the ways to sweep queries over them on every core."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.cpu.lists import Lists, empty_lists, read_lists
from gpuclust._backends.cpu.panels import (
    SCREEN,
    UNIT,
    Rounding,
    empty_panels,
    empty_point,
    pack_targets,
)
from gpuclust._backends.cpu.tiles import (
    BLOCK,
    Block,
    Route,
    copy_queries,
    empty_block,
    nearest_panel,
    pack_queries,
    survivors,
    sweep,
)
from gpuclust._core.search import PointSet, Shortlist
from gpuclust._native.simd import F32_LANES
from gpuclust._native.threads import each, in_ranges, thread_count
from gpuclust._typing import HostArray

PROBES = 12  # queries
_PROBE_PLACES, _LONG_LIST = 32, 24
_MARGIN = 1 - 32 * UNIT  # for the float32 arithmetic of the criterion


class Probe(NamedTuple):
    """What a few queries found."""

    share: float  # of the panels, that their boxes do not rule out
    candidates: float  # that rounding leaves in doubt for the nearest place, on average


class Sweeper:
    """Its three ways to sweep are filters, as ``interface.Filter`` describes."""

    def __init__(self, targets: PointSet, rounding: Rounding) -> None:
        self.targets = targets
        self.rounding = rounding
        self.m = len(targets.ids)
        self.d = len(rounding.frame.origin)
        self.panels = empty_panels(self.m, rounding)
        self.n_panels = len(self.panels.boxes)
        self.candidates = 2.0 if rounding.levels else 1.0  # until a probe says
        slots = np.arange(self.m)
        work = self.m * (self.d + 50)
        in_ranges(lambda start, stop: self.repack(slots[start:stop]), self.m, work, F32_LANES)

    def repack(self, slots: HostArray) -> None:
        """Round the targets in some slots, as they now stand."""
        pack_targets(self.targets, slots, self.rounding, empty_point(self.rounding), self.panels)

    def remove(self, slots: HostArray) -> None:
        """Empty some slots. Their boxes stay as they are: loose, but still true."""
        self.panels.terms[SCREEN, slots] = math.inf

    def probe(self, queries: PointSet, upper_bound: HostArray | None) -> Probe:
        """Try a few of the queries."""
        rows = (2 * np.arange(PROBES) + 1) * len(queries.ids) // (2 * PROBES)
        sample = PointSet(queries.clusters, queries.ids[rows], queries.groups[rows])
        upper_bound = None if upper_bound is None else upper_bound[rows]
        lists = self._empty_lists(PROBES, _PROBE_PLACES, 1, upper_bound)
        block = empty_block(self.rounding)
        pack_queries(sample, 0, PROBES, self.rounding, True, block)
        self._sweep(block, 0, PROBES, Route(0, self.n_panels, 0), lists)
        share = survivors(block, PROBES, self.panels, lists) / (PROBES * self.n_panels)
        found = self._shortlist(lists, PROBES, self.targets)
        in_doubt = (found.ids >= 0) & (found.bounds <= found.lower_bound[:, None])
        self.candidates = max(1.0, np.count_nonzero(in_doubt) / PROBES)
        return Probe(share, self.candidates)

    def one_way(
        self, queries: PointSet, k: int, upper_bound: HostArray | None, prunes: bool
    ) -> Shortlist:
        """Sweep every query over every panel that it needs."""
        return self._one_way(queries, self._lists(len(queries.ids), k, upper_bound), prunes)

    def with_long_lists(
        self, queries: PointSet, k: int, upper_bound: HostArray | None, prunes: bool
    ) -> Shortlist:
        """Sweep with room for most ties, and for all that rounding leaves in doubt."""
        places = 4 * self._places(k) + _LONG_LIST
        lists = self._empty_lists(len(queries.ids), places, self._depth(k), upper_bound)
        # A true cost is at most as far above its estimate as its bound is below.
        return self._one_way(queries, lists._replace(caution=max(2.5, lists.caution)), prunes)

    def _one_way(self, queries: PointSet, lists: Lists, prunes: bool) -> Shortlist:
        q = len(queries.ids)

        def task(start: int, stop: int) -> None:
            block = empty_block(self.rounding)
            for first in range(start, stop, BLOCK):
                count = min(BLOCK, stop - first)
                pack_queries(queries, first, first + count, self.rounding, prunes, block)
                if prunes and queries is not self.targets:
                    home = nearest_panel(block, count // 2, self.panels)
                else:
                    home = (first + count // 2) * self.n_panels // q
                self._sweep(block, first, count, Route(0, self.n_panels, home, prunes), lists)
            progress.searched(stop - start)

        work, unit = self._work(q * self.m) + q * self.d, BLOCK
        if q < 4 * BLOCK * thread_count():  # Few queries are still shared evenly.
            unit = F32_LANES * -(-q // (F32_LANES * thread_count()))
        in_ranges(task, q, work, unit)
        return self._shortlist(lists, q, self.targets)

    def both_ways(self, _: PointSet, k: int, upper_bound: HostArray | None) -> Shortlist:
        """Sweep the targets over themselves, using each tile for its rows and its columns.

        The rows form bands. Bands meet as in a round-robin, so that the pairs in play at one
        time share no list.
        """
        lists, work = self._lists(self.m, k, upper_bound), self._work(self.m * self.m / 2)
        bands = 2 * thread_count() * math.ceil(math.sqrt(work / 4e8) / thread_count())
        edges = [F32_LANES * (band * self.n_panels // bands) for band in range(bands)] + [self.m]

        def meet(pair: tuple[int, int]) -> None:
            ours, theirs = pair
            block = empty_block(self.rounding)
            start, stop = edges[theirs] // F32_LANES, -(-edges[theirs + 1] // F32_LANES)
            for first in range(edges[ours], edges[ours + 1], BLOCK):
                count = min(BLOCK, edges[ours + 1] - first)
                route = Route(start, stop, start, mirror_from=0)
                if ours == theirs:
                    own = first // F32_LANES
                    route = Route(own, stop, own, mirror_from=(first + BLOCK) // F32_LANES)
                copy_queries(self.panels, first, first + count, self.rounding, block)
                self._sweep(block, first, count, route, lists)

        each(meet, [(band, band) for band in range(bands)], work / bands)
        last = bands - 1
        for turn in range(last):
            pairs = [((turn + i) % last, (turn - i) % last) for i in range(1, bands // 2)]
            each(meet, [(turn, last), *pairs], work / bands)
            progress.searched(self.m / bands)
        return self._shortlist(lists, self.m, self.targets)

    def across(
        self, queries: PointSet, k: int, upper_bound: HostArray | None
    ) -> tuple[Shortlist, Shortlist]:
        """Sweep queries over the targets, and list for the targets too, under their upper bound.

        The targets' lists come first. Each thread keeps to one band of queries, and takes the
        parts of the targets in turn.
        """
        q, padded, bands = len(queries.ids), self.n_panels * F32_LANES, thread_count()
        limits = np.full(padded + q, math.inf)
        limits[: self.m] = math.inf if upper_bound is None else upper_bound
        lists, work = self._lists(padded + q, k, limits), self._work(q * self.m)
        lists.limit[self.m : padded] = -math.inf
        parts = bands * math.ceil(work / bands / 5e7)

        def meet(turn: int, band: int) -> None:
            block, part = empty_block(self.rounding), (band + turn) % parts
            start, stop = self.n_panels * part // parts, self.n_panels * (part + 1) // parts
            band_stop = q * (band + 1) // bands
            for first in range(q * band // bands, band_stop, BLOCK):
                count = min(BLOCK, band_stop - first)
                pack_queries(queries, first, first + count, self.rounding, False, block)
                route = Route(start, stop, start, mirror_from=0)
                self._sweep(block, padded + first, count, route, lists)

        for turn in range(parts):
            each(partial(meet, turn), range(bands), work / parts)
        forth = self._shortlist(lists, q, self.targets, first=padded)
        return forth, self._shortlist(lists, self.m, queries, shift=padded)

    def _sweep(self, block: Block, start: int, count: int, route: Route, lists: Lists) -> None:
        route = route._replace(shares_groups=self.targets.groups is not self.targets.ids)
        sweep(block, start, count, self.panels, route, self.rounding, lists)

    def _work(self, pairs: float) -> float:
        return pairs * (self.rounding.width + 16) / 100

    def _depth(self, k: int) -> int:
        """Return how many of the nearest targets a list of ``k`` places should reach past."""
        if not self.rounding.levels:
            return k
        # With several, one more allows for the targets' moves being unequal.
        return 1 if k <= 2 else (k + 1) // 2 + 1

    def _places(self, k: int) -> int:
        return max(k, int(self.candidates * self._depth(k)) + 3)

    def _lists(self, q: int, k: int, upper_bound: HostArray | None) -> Lists:
        return self._empty_lists(q, self._places(k), self._depth(k), upper_bound)

    def _empty_lists(self, q: int, places: int, depth: int, upper_bound: HostArray | None) -> Lists:
        limits = np.full(q, math.inf)
        if upper_bound is not None:
            with np.errstate(over="ignore"):
                limits = upper_bound * (self.rounding.frame.cost_scale / _MARGIN**2) + 1e-30
        if self.rounding.levels:  # Their errors mostly cancel, the more so in many columns.
            caution = min(2.0, 1.05 + 3 / math.sqrt(self.d))
        else:  # The gap leaves out what was taken off the norms for the product's error.
            caution = 2.5 + self.d / 8
        return empty_lists(limits, places, depth, caution)

    def _shortlist(
        self, lists: Lists, q: int, among: PointSet, first: int = 0, shift: int = 0
    ) -> Shortlist:
        places = lists.width
        out = Shortlist(np.empty((q, places), np.int64), np.empty((q, places)), np.empty(q))
        factor = _MARGIN / self.rounding.frame.cost_scale
        read = partial(read_lists, lists, first, among.ids, shift, factor, out)
        in_ranges(read, q, 4 * q * places)
        return out
