"""Carry a change of rows up through the levels."""

from typing import NamedTuple, Self

import numpy as np

from gpuclust._algorithms import finch
from gpuclust._algorithms.following.level import Level
from gpuclust._algorithms.following.nodes import (
    ASKING,
    CHANGED,
    CLEAN,
    DEAD,
    LIVE,
    USED,
    Regrouped,
    empty_nodes,
    families,
    regroup,
)
from gpuclust._backends.cpu.runs import merge_runs
from gpuclust._model.clusters import of_rows, picked, subset
from gpuclust._model.metrics import Metric, directions
from gpuclust._typing import Array, Device, HostArray

_NOTHING = np.empty(0, np.int64)


class Snapshot(NamedTuple):
    """All that a hierarchy needs to be built again."""

    rows: HostArray
    row_ids: HostArray
    names: list[HostArray]  # of the nodes at each level above the rows, in order of rank
    metric: Metric
    representative: str
    seen: int
    issued: int


class Hierarchy:
    """The rows, in order of id, and the levels over them, up to one with a single node."""

    def __init__(self, d: int, metric: Metric, representative: str) -> None:
        self.metric, self.representative = metric, representative
        self.levels = [Level(d, 64, rows=True, own_centres=False, own_points=metric.is_angular)]
        self.seen = 0  # rows, and so the next row's id
        self.issued = 0  # names
        self.oldest = 0  # no live row has an earlier slot
        self.torn = False  # while an update is under way

    def snapshot(self) -> Snapshot:
        """Return the rows and the names."""
        self.mend()
        names = [level.nodes.name[level.in_order()] for level in self.levels[1:]]
        ids, how = self.rows.clusters.rank[self.rows.in_order()], (self.metric, self.representative)
        return Snapshot(self.held_rows(), ids, names, *how, self.seen, self.issued)

    @classmethod
    def restored(cls, snapshot: Snapshot) -> Self:
        """Return the hierarchy of a snapshot."""
        whole = cls(snapshot.rows.shape[1], snapshot.metric, snapshot.representative)
        whole.add(snapshot.rows, None, _NOTHING, "auto")
        for level in whole.levels:  # So far, a rank is a row's place.
            live, level.mirror = level.in_order(), None
            level.clusters.rank[live] = snapshot.row_ids[level.clusters.rank[live]]
        for level, names in zip(whole.levels[1:], snapshot.names, strict=True):
            level.nodes.name[level.in_order()] = names
        whole.seen, whole.issued = snapshot.seen, snapshot.issued
        return whole

    @property
    def rows(self) -> Level:
        """The lowest level."""
        return self.levels[0]

    def slots_of(self, ids: HostArray) -> HostArray:
        """Return the slot of each row, or -1 if it is not held."""
        rank, used = self.rows.clusters.rank, self.rows.nodes.counters[USED]
        slots = np.minimum(np.searchsorted(rank[:used], ids), max(used - 1, 0))
        return np.where((rank[slots] == ids) & (self.rows.nodes.state[slots] != DEAD), slots, -1)

    def add(self, rows: HostArray, most: int | None, like: Array, device: Device) -> None:
        """Add rows, after the metric's linear transform, and keep only the latest ``most``."""
        self.mend()
        skipped = 0 if most is None else max(0, len(rows) - most)
        rows, n = rows[skipped:], len(rows) - skipped
        self._reserve(0, n)
        level, first = self.rows, int(self.rows.nodes.counters[USED])
        new, gone = np.arange(first, first + n), self._eldest(level.count + n - (most or 2**62))
        level.clusters.mean[new], level.clusters.rank[new] = (
            rows,
            new + (self.seen + skipped - first),
        )
        if self.metric.is_angular:
            level.points.mean[new] = directions(rows)[0]
        self.torn, self.seen = True, self.seen + skipped + n
        level.nodes.counters[USED] += n
        level.nodes.state[new] = CHANGED
        self._update(new, gone, like, device)

    def remove(self, slots: HostArray, like: Array, device: Device) -> None:
        """Remove the rows in some distinct live slots."""
        self.mend()
        self.torn = True
        self._update(_NOTHING, slots, like, device)

    def mend(self) -> None:
        """Start again from the rows if an update was interrupted."""
        if self.torn:
            level, live = self.rows, np.flatnonzero(self.rows.nodes.state != DEAD)
            used, level.nodes = level.nodes.counters[USED], empty_nodes(level.clusters.weight)
            level.index = level.mirror = None
            level.nodes.state[live], level.nodes.counters[USED] = CHANGED, used
            self.levels, self.oldest = [level], 0
            self._update(live, _NOTHING, _NOTHING, "cpu")

    def held_rows(self) -> HostArray:
        """Return the rows, oldest first: a view, unless some between them are gone."""
        live, rows = self.rows.in_order(), self.rows.clusters.mean
        whole = len(live) and live[-1] - live[0] == len(live) - 1
        return rows[live[0] : live[-1] + 1] if whole else rows[live]

    def names_above(self, slots: HostArray) -> HostArray:
        """Return the name of each row's cluster at each level that has several."""
        names = np.empty((len(slots), max(0, len(self.levels) - 2)), np.int64)
        for depth in range(names.shape[1]):
            slots = self.levels[depth].nodes.parent[slots]
            names[:, depth] = self.levels[depth + 1].nodes.name[slots]
        return names

    def as_batch(self) -> list[finch.Level]:
        """Return what ``levels_of`` would, for the rows held."""
        slots, levels = self.rows.in_order(), []
        for lower, upper in zip(self.levels[:-2], self.levels[1:-1], strict=True):
            order, slots = upper.in_order(), lower.nodes.parent[slots]
            label = np.empty_like(upper.buffer)
            label[order] = np.arange(len(order))
            levels.append(finch.Level(label[slots], subset(upper.clusters, order)))
        return levels

    def _eldest(self, count: int) -> HostArray:
        if count <= 0:
            return _NOTHING
        state, reach = self.rows.nodes.state, count
        while len(found := np.flatnonzero(state[self.oldest : self.oldest + reach])) < count:
            reach *= 2
        slots = self.oldest + found[:count]
        self.oldest = int(slots[-1])
        return slots

    def _reserve(self, depth: int, more: int) -> None:
        """Make room in a level, by repacking it."""
        if self.levels[depth].has_room(more):
            return
        level, moved = self.levels[depth].repacked(more)
        if depth:
            self.levels[depth - 1].nodes.parent[:] = moved[self.levels[depth - 1].nodes.parent]
        else:
            self.oldest = 0
        for upper in self.levels[depth + 1 : depth + 2]:
            upper.nodes.child[:] = moved[upper.nodes.child]
        self.levels[depth] = level

    def _update(self, changed: HostArray, gone: HostArray, like: Array, device: Device) -> None:
        self.rows.nodes.state[gone] = DEAD
        self.rows.nodes.counters[LIVE] += len(changed) - len(gone)
        depth = 0
        while len(changed) or len(gone):
            level = self.levels[depth]
            if level.count < 2:
                del self.levels[depth + 1 :]
                nodes, level.index, level.mirror = level.nodes, None, None
                nodes.state[changed], nodes.parent[:], nodes.link[:] = CLEAN, -1, -1
                break
            if depth + 1 == len(self.levels):
                changed = np.flatnonzero(level.nodes.state != DEAD)
                level.nodes.state[changed] = CHANGED
                self.levels.append(self._empty_level())
            members = self._relink(level, self.levels[depth + 1], changed, gone, like, device)
            depth += 1
            changed, gone = self._regroup(depth, members, gone)
        self.torn = False

    def _empty_level(self) -> Level:
        own_centres = self.representative.endswith("of_means")
        own_points = self.metric.is_angular or self.representative.startswith("prototype")
        return Level(self.rows.clusters.mean.shape[1], 64, False, own_centres, own_points)

    def _relink(
        self,
        level: Level,
        upper: Level,
        changed: HostArray,
        gone: HostArray,
        like: Array,
        device: Device,
    ) -> HostArray:
        """Renew a level's links; return, in order of rank, the families that they touch."""
        nodes, buffer = level.nodes, level.buffer
        near = buffer[: families(nodes, upper.nodes, np.concatenate([changed, gone]), buffer)]
        asking = near[(nodes.state[near] == CHANGED) | (nodes.state[nodes.link[near]] != CLEAN)]
        nodes.state[asking] = np.maximum(nodes.state[asking], ASKING)
        taken = level.relink(asking, gone, self.metric.power, like, device)
        seeds = np.concatenate([asking, gone, taken, nodes.link[asking]])
        members = buffer[: families(nodes, upper.nodes, seeds, buffer)]
        return members[level.clusters.rank[members].argsort()]

    def _regroup(
        self, depth: int, members: HostArray, gone: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Rebuild the nodes of a level over some members; return those changed and those gone."""
        self._reserve(depth, len(members) // 2)
        lower, upper = self.levels[depth - 1], self.levels[depth]
        work = Regrouped(*np.zeros((8, len(members) + len(gone) + 3), np.int64))
        work.counts[2] = self.issued
        regroup(lower.nodes, upper.nodes, members, gone, work)
        count, removed, self.issued = work.counts[:3].tolist()
        changed, gone = work.changed[:count], work.removed[:removed]
        upper.nodes.tally[gone], upper.nodes.spot[gone] = 0.0, -1
        runs = work.members[: work.starts[count]], work.starts
        merge_runs(lower.clusters, *runs, upper.clusters, changed)
        if upper.centres is not upper.clusters:
            merge_runs(lower.centres, *runs, upper.centres, changed)
            upper.centres.weight[changed] = 1.0
        if upper.points is not upper.centres and count:
            upper.points.mean[changed] = self._points(depth, changed)
        return changed, gone

    def _points(self, depth: int, slots: HostArray) -> HostArray:
        """Return the direction, or the prototype, of some nodes."""
        steps = finch.Steps(self.metric)
        points = steps.points(picked(self.levels[depth].centres, slots))
        if not self.representative.startswith("prototype"):
            return points.mean
        members = slots
        for below in range(depth - 1, -1, -1):
            lower, upper = self.levels[below], self.levels[below + 1].nodes
            count = families(lower.nodes, upper, upper.child[members], lower.buffer)
            members = lower.buffer[:count]
        owners = members = np.sort(members)
        for level in self.levels[:depth]:
            owners = level.nodes.parent[owners]
        order = np.argsort(slots)
        labels = order[np.searchsorted(slots[order], owners)]
        return steps.prototypes(of_rows(self.rows.points.mean[members]), points, labels).mean
