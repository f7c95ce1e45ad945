"""The search on a CPU: integer tiles, float32 tiles and the float64 box tree, as each repays."""

import math
from functools import cached_property, partial

import numpy as np

from gpuclust._backends.cpu.landmarks import Landmarks
from gpuclust._backends.cpu.order import spatial_order
from gpuclust._backends.cpu.panels import Rounding, most_levels
from gpuclust._backends.cpu.pivots import Pivots, choose_pivots, nearest_by_pivots
from gpuclust._backends.cpu.sweeps import PROBES, Sweeper
from gpuclust._backends.cpu.tiles import BLOCK
from gpuclust._backends.frame import Frame, frame_of
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.criteria import NEAREST, Criterion
from gpuclust._core.search import FEW_COLUMNS, Neighbors, PointSet, Shortlist
from gpuclust._native import box_tree
from gpuclust._native.dot_product import INSTRUCTION
from gpuclust._native.simd import F32_LANES
from gpuclust._native.tree_search import search_tree
from gpuclust._typing import HostArray

_WORTH_LONG_LISTS = 48  # columns, for float32
_ALL_IN_REACH = 112  # points, which can all be scanned from any guess
_WORTH_PIVOTS = 2048  # rows
_MOST_LANDMARKS = 16384  # Their table grows with the square.
# By the share of panels that a query's box test lets through:
_TREE_BELOW, _SYMMETRY_ABOVE, _DENSE_ABOVE = 0.02, 0.4, 0.75
_MOST_COLUMNS = 1 << 16  # for integers, whose sums must be exact in float32
_LARGEST_MOVE = 0.08  # as a share of the distance to a neighbour, for integers to be worth a probe
_FLOAT32_SLACK = 2.0**-20
#: Rounding the targets afresh takes about as long as sweeping so many queries over them.
_QUERIES_TO_REPACK = 600


class CpuIndex(Index):
    """Targets that are rounded when a search is large enough to repay it, and then stay so."""

    def __init__(
        self, targets: PointSet, criterion: Criterion, tries_integers: bool = True
    ) -> None:
        super().__init__(targets, criterion)
        self.d = targets.clusters.mean.shape[1]
        self.tries_integers = tries_integers and INSTRUCTION is not None and self.d <= _MOST_COLUMNS
        #: The targets by slot in the panels, with those that have gone since.
        self.slots = targets
        self.sweepers: dict[str, Sweeper] = {}
        self.share: float | None = None  # from a probe with no upper bounds
        self.wasted = 0.0  # pairs swept with a target that had gone

    def filters(self, queries: PointSet, upper_bound: HostArray | None) -> list[Filter]:
        """Return the tiles, unless boxes prune so well that the tree is quicker."""
        if not self._suits_tiles(queries):
            return []
        self.wasted += len(queries.ids) * (len(self.slots.ids) - len(self.targets.ids))
        sweeper, share = self._probed(queries, upper_bound)
        if share < _TREE_BELOW:
            return []
        prunes = share < _DENSE_ABOVE
        filters: list[Filter] = [partial(sweeper.one_way, prunes=prunes)]
        if queries is self.slots and share > _SYMMETRY_ABOVE:
            filters = [sweeper.both_ways]
        if sweeper.rounding.levels or self.d >= _WORTH_LONG_LISTS:
            filters.append(partial(sweeper.with_long_lists, prunes=prunes))
        if sweeper.rounding.levels:
            filters.append(partial(self._in_float32, prunes=prunes))
        return filters

    def filter_both_ways(
        self, queries: PointSet, upper_bound: HostArray | None
    ) -> tuple[Shortlist, Shortlist] | None:
        """Use one product for both sides' lists, unless boxes would prune."""
        if not self._suits_tiles(queries):
            return None
        # The targets get no second filter, so few queries, which need no speed, use float32.
        self.tries_integers &= len(queries.ids) >= BLOCK
        sweeper, share = self._probed(queries, None)
        if len(queries.ids) >= 4 * BLOCK and share <= _SYMMETRY_ABOVE:
            return None
        narrow = sweeper.rounding.levels or self.d < _WORTH_LONG_LISTS
        return sweeper.across(queries, 2 if narrow else 4, upper_bound)

    def exact(self, queries: PointSet, k: int, upper_bound: HostArray | None) -> Neighbors:
        """Search the box tree."""
        return search_tree(queries, self.targets, self.criterion, k, upper_bound, self._tree)

    def after_merges(self, remaining: PointSet, changed: HostArray, removed: HostArray) -> Index:
        """Update the panels in place, until their gaps have cost as much as new ones would."""
        gone = len(self.slots.ids) - len(remaining.ids)
        waste = self.wasted + 2 * len(changed) * gone  # About that many will ask next.
        prunes = self.share is None or self.share < _DENSE_ABOVE
        if (
            not self.sweepers
            or waste > _QUERIES_TO_REPACK * len(remaining.ids)
            or 4 * gone > len(self.slots.ids)
        ):
            ids = spatial_order(remaining.clusters.mean, remaining.ids) if prunes else remaining.ids
            return CpuIndex(
                PointSet(remaining.clusters, ids, ids), self.criterion, self.tries_integers
            )
        for sweeper in self.sweepers.values():
            sweeper.repack(self._slot_of[changed])
            sweeper.remove(self._slot_of[removed])
        self.targets = remaining
        vars(self).pop("_tree", None)
        return self

    def seconds_for_one_query(self) -> float:
        """Count the calls, and one sweep if the panels are there."""
        return 2e-4 + 2e-11 * len(self.targets.ids) * self.d if self.sweepers else math.inf

    def regrouped(self, groups: HostArray) -> Index:
        """Update in place."""
        self.targets = self.slots = self.targets._replace(groups=groups)
        for sweeper in self.sweepers.values():
            sweeper.targets = self.slots
            sweeper.panels.groups[: len(groups)] = groups
        if "_tree" in vars(self):
            box_tree.regroup(self._tree, groups)
        self.share = None
        return self

    def nearest_from_guesses(self, rows: HostArray, guesses: HostArray | None) -> HostArray | None:
        """Use the triangle inequality. Among few points, any guess will do."""
        m = len(self.targets.clusters.mean)
        if m > _MOST_LANDMARKS or self.criterion != NEAREST:
            return None
        if guesses is None and m <= _ALL_IN_REACH <= len(rows):
            guesses = np.zeros(len(rows), np.int64)
        if guesses is None:
            if self.d <= FEW_COLUMNS or len(rows) < _WORTH_PIVOTS or self._pivots is None:
                return None
            return nearest_by_pivots(self._pivots, rows)
        if self.targets.clusters.residual.any():  # Landmarks know only the means.
            return None
        return self._landmarks.confirm(rows, guesses)

    @cached_property
    def _frame(self) -> Frame:
        return frame_of(self.targets, self.criterion)

    @cached_property
    def _tree(self) -> box_tree.Tree:
        return box_tree.build(self.targets, self.criterion)

    @cached_property
    def _landmarks(self) -> Landmarks:
        return Landmarks(self.targets.clusters.mean)

    @cached_property
    def _pivots(self) -> Pivots | None:
        return choose_pivots(self.targets, self._frame)

    @cached_property
    def _slot_of(self) -> HostArray:
        slot_of = np.empty(len(self.slots.clusters.mean), np.int64)
        slot_of[self.slots.ids] = np.arange(len(self.slots.ids))
        return slot_of

    def _suits_tiles(self, queries: PointSet) -> bool:
        if self.d <= FEW_COLUMNS or not self.criterion.is_product:
            return False
        q, m = len(queries.ids), len(self.targets.ids)
        return bool(self.sweepers) or (q > 8 and q * m * self.d > 2_000_000)

    def _probed(self, queries: PointSet, upper_bound: HostArray | None) -> tuple[Sweeper, float]:
        """Return the precision to start with, and the share of panels that boxes leave."""
        sweeper = self._integers() or self._floats()
        if self.share is not None and upper_bound is None:
            return sweeper, self.share
        if len(queries.ids) <= 8 * PROBES or len(self.targets.ids) <= 8 * F32_LANES:
            return sweeper, 1.0
        share, candidates = sweeper.probe(queries, upper_bound)
        if sweeper.rounding.levels and not self._integers_repay(share, candidates):
            self.tries_integers = False
            self.sweepers.pop("integers", None)  # Threads may share an index.
            if share >= _TREE_BELOW:
                sweeper = self._floats()
        if upper_bound is None:
            self.share = share
        return sweeper, share

    def _integers_repay(self, share: float, candidates: float) -> bool:
        """Weigh, in a query's cycles, the quicker product against listing and verifying more."""
        saved = 0.023 * share * len(self.targets.ids) * self.d
        return candidates < 20 and saved > candidates * (300 + self.d)

    def _integers(self) -> Sweeper | None:
        """Return the targets as integers, unless they plainly do not suit."""
        if self.tries_integers and "integers" not in self.sweepers:
            levels = most_levels(self.d)
            move = self._relative_move(levels) if self._integers_repay(1.0, 2.0) else math.inf
            if move > _LARGEST_MOVE:
                self.tries_integers = False
                return None
            rounding = Rounding(self._frame, self.criterion.cost, levels, max(2.5 * move, 2.0**-12))
            self.sweepers["integers"] = self._packed(rounding)
        return self.sweepers.get("integers") if self.tries_integers else None

    def _floats(self) -> Sweeper:
        if "floats" not in self.sweepers:
            rounding = Rounding(self._frame, self.criterion.cost, 0, _FLOAT32_SLACK)
            self.sweepers["floats"] = self._packed(rounding)
        return self.sweepers["floats"]

    def _packed(self, rounding: Rounding) -> Sweeper:
        sweeper = Sweeper(self.slots, rounding)
        if len(self.targets.ids) < len(self.slots.ids):
            gone = np.ones(len(self.slots.ids), bool)
            gone[self._slot_of[self.targets.ids]] = False
            sweeper.remove(np.flatnonzero(gone))
        return sweeper

    def _in_float32(
        self, queries: PointSet, k: int, upper_bound: HostArray | None, prunes: bool
    ) -> Shortlist:
        return self._floats().with_long_lists(queries, k, upper_bound, prunes)

    def _relative_move(self, levels: int) -> float:
        """Estimate how far integers move a target, over its distance to its nearest neighbour.

        Targets that follow each other are near each other, so a few runs of them are sample enough.
        """
        ids, mean = self.targets.ids, self.targets.clusters.mean
        starts = np.arange(PROBES) * len(ids) // PROBES
        runs = mean[ids[np.minimum(starts[:, None] + np.arange(8), len(ids) - 1)]]
        runs = (runs - self._frame.origin) * self._frame.scale
        step = np.abs(runs[:, 0]).max(axis=1) / levels
        gaps = np.abs(runs[:, 1:] - runs[:, :1]).clip(max=1e100)
        distances = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps))
        nearest = np.where(distances > 0, distances, math.inf).min(axis=1)
        return float(np.sort(step / nearest)[PROBES // 2]) * math.sqrt(self.d / 12)
