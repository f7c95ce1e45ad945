"""Carry a change of rows up through the levels."""

from typing import Self

import numpy as np

from gpuclust._core.clusters import from_rows, readonly_subset, subset
from gpuclust._core.criteria import Criterion
from gpuclust._core.metrics import Metric, directions
from gpuclust._finch import levels as batch
from gpuclust._finch.streaming.level import Level
from gpuclust._finch.streaming.nodes import (
    CHANGED,
    CLEAN,
    DEAD,
    N_CHANGED,
    N_IDS_ISSUED,
    N_LIVE,
    N_REMOVED,
    N_USED,
    Regrouped,
    families,
    mark_asking,
    regroup,
)
from gpuclust._finch.streaming.undo import Snapshot, UndoLog
from gpuclust._native.group_merge import merge_runs
from gpuclust._neighbors.by_metric import check_underflow
from gpuclust._neighbors.search import pair_costs
from gpuclust._typing import Array, Device, HostArray

_NOTHING = np.empty(0, np.int64)


class Hierarchy:
    """The rows, in order of id, and the levels over them, up to one with a single node."""

    def __init__(self, d: int, metric: Metric, representative: str) -> None:
        self.metric, self.representative = metric, representative
        self.levels = [Level(d, 64, rows=True, own_centres=False, own_points=metric.is_angular)]
        self.n_rows_seen = 0  # and so the next row's id
        self.n_ids_issued = 0
        self.oldest = 0  # no live row has an earlier slot

    def undo_log(self) -> UndoLog:
        """Return an empty log for the next update."""
        return UndoLog(self.levels, self.n_rows_seen, self.n_ids_issued)

    def snapshot(self) -> Snapshot:
        """Return the rows, the links and the lasting ids."""
        links = [
            level.positions()[level.nodes.link[level.in_order()]] for level in self.levels[:-1]
        ]
        return Snapshot(
            rows=self.held_rows(),
            row_ids=self.row_ids(),
            first_neighbors=links,
            cluster_ids=[level.nodes.cluster_id[level.in_order()] for level in self.levels[1:]],
            metric=self.metric,
            representative=self.representative,
            n_rows_seen=self.n_rows_seen,
            n_ids_issued=self.n_ids_issued,
        )

    @classmethod
    def rebuild(cls, snapshot: Snapshot) -> Self:
        """Return the hierarchy of a snapshot. It searches only if the snapshot has no links."""
        whole = cls(snapshot.rows.shape[1], snapshot.metric, snapshot.representative)
        whole.n_rows_seen = snapshot.n_rows_seen
        whole.n_ids_issued = snapshot.n_ids_issued
        slots = whole._append(snapshot.rows, snapshot.row_ids)
        if snapshot.first_neighbors is None:
            whole._update(slots, _NOTHING, _NOTHING, "auto", whole.undo_log())
        else:
            whole._follow(snapshot.first_neighbors)

        # If a search broke a tie in another way, a level may have another size. It keeps new ids.
        n_restored = 0
        for level, ids in zip(whole.levels[1:], snapshot.cluster_ids, strict=False):
            if len(ids) == level.count:
                level.nodes.cluster_id[level.in_order()] = ids
                n_restored += 1
        if n_restored == len(whole.levels) - 1:
            whole.n_ids_issued = snapshot.n_ids_issued
        return whole

    def _follow(self, first_neighbors: list[HostArray]) -> None:
        """Build the levels over fresh rows from given links. Here a slot is also a position."""
        criterion = Criterion(power=self.metric.power)
        for depth, link in enumerate(first_neighbors):
            level = self.levels[depth]
            if len(link) != level.count:
                raise ValueError(f"level {depth} does not have a first neighbour for each node")
            slots = np.arange(level.count)
            level.nodes.link[slots] = link
            level.nodes.d2[slots] = pair_costs(level.points, slots, level.points, link, criterion)
            self.levels.append(self._empty_level())
            self._regroup(depth + 1, slots, _NOTHING, self.undo_log())
        top = self.levels[-1]
        if top.count > 1:
            raise ValueError("the levels do not end in one cluster")
        top.nodes.state[: top.count] = CLEAN

    @property
    def rows(self) -> Level:
        """The lowest level."""
        return self.levels[0]

    def slots_of(self, ids: HostArray) -> HostArray:
        """Return the slot of each row, or -1 if it is not held."""
        first_row, used = self.rows.clusters.first_row, self.rows.nodes.counters[N_USED]
        slots = np.minimum(np.searchsorted(first_row[:used], ids), max(used - 1, 0))
        return np.where(
            (first_row[slots] == ids) & (self.rows.nodes.state[slots] != DEAD), slots, -1
        )

    def add(
        self, rows: HostArray, max_rows: int | None, like: Array, device: Device, undo: UndoLog
    ) -> None:
        """Add rows, after the metric's linear transform, and keep only the latest ``max_rows``."""
        ids = np.arange(self.n_rows_seen, self.n_rows_seen + len(rows))
        self.n_rows_seen += len(rows)
        if max_rows is not None:
            rows, ids = rows[-max_rows:], ids[-max_rows:]
        new = self._append(rows, ids)
        gone = _NOTHING if max_rows is None else self._oldest(self.rows.count - max_rows)
        self._update(new, gone, like, device, undo)

    def check_newest(self, count: int) -> None:
        """Refuse the latest rows if one is too near a neighbour for its link to be trusted."""
        if self.metric.resolution > 0 and self.rows.count > 1:
            slots = self.slots_of(np.arange(self.n_rows_seen - count, self.n_rows_seen))
            slots = slots[slots >= 0]
            points, nodes = self.rows.points, self.rows.nodes
            newest = readonly_subset(points, slots)
            check_underflow(newest, points, nodes.link[slots], nodes.d2[slots], self.metric)

    def remove(self, slots: HostArray, like: Array, device: Device, undo: UndoLog) -> None:
        """Remove the rows in some distinct live slots."""
        self._update(_NOTHING, slots, like, device, undo)

    def _append(self, rows: HostArray, ids: HostArray) -> HostArray:
        """Store rows, with no links yet, and return their slots."""
        self._reserve(0, len(rows))
        level = self.rows
        first = int(level.nodes.counters[N_USED])
        slots = np.arange(first, first + len(rows))
        level.clusters.mean[first : first + len(rows)] = rows
        level.clusters.first_row[slots] = ids
        if self.metric.is_angular:
            level.points.mean[slots] = directions(rows)[0]
        level.nodes.counters[N_USED] += len(rows)
        level.nodes.counters[N_LIVE] += len(rows)
        level.nodes.state[slots] = CHANGED
        return slots

    def row_ids(self) -> HostArray:
        """Return the ids of the rows, oldest first."""
        return self.rows.clusters.first_row[self.rows.in_order()]

    def held_rows(self) -> HostArray:
        """Return the rows, oldest first: a view, unless some between them are gone."""
        live, rows = self.rows.in_order(), self.rows.clusters.mean
        whole = len(live) and live[-1] - live[0] == len(live) - 1
        return rows[live[0] : live[-1] + 1] if whole else rows[live]

    def cluster_ids_above(self, slots: HostArray) -> HostArray:
        """Return the id of each row's cluster at each level that has several."""
        ids = np.empty((len(slots), max(0, len(self.levels) - 2)), np.int64)
        for depth in range(ids.shape[1]):
            slots = self.levels[depth].nodes.parent[slots]
            ids[:, depth] = self.levels[depth + 1].nodes.cluster_id[slots]
        return ids

    def as_batch(self) -> list[batch.Level]:
        """Return what ``levels_of`` would, for the rows held."""
        slots, levels = self.rows.in_order(), []
        for lower, upper in zip(self.levels[:-2], self.levels[1:-1], strict=True):
            slots = lower.nodes.parent[slots]
            clusters = subset(upper.clusters, upper.in_order())
            levels.append(batch.Level(upper.positions()[slots], clusters))
        return levels

    def _oldest(self, count: int) -> HostArray:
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

    def _update(
        self, changed: HostArray, gone: HostArray, like: Array, device: Device, undo: UndoLog
    ) -> None:
        undo.removed_rows.append((self.rows, gone))
        self.rows.nodes.state[gone] = DEAD
        self.rows.nodes.counters[N_LIVE] -= len(gone)
        depth = 0
        while len(changed) or len(gone):
            level = self.levels[depth]
            if level.count < 2:
                del self.levels[depth + 1 :]
                level.index = level.mirror = None
                level.nodes.state[changed] = CLEAN
                level.nodes.parent[:] = -1
                level.nodes.link[:] = -1
                break
            if depth + 1 == len(self.levels):
                changed = np.flatnonzero(level.nodes.state != DEAD)
                level.nodes.state[changed] = CHANGED
                self.levels.append(self._empty_level())
            members = self._relink(level, self.levels[depth + 1], changed, gone, like, device)
            depth += 1
            changed, gone = self._regroup(depth, members, gone, undo)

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
        """Renew a level's links; return, in order of first row, the families that they touch."""
        nodes, buffer = level.nodes, level.buffer
        asking = buffer[: mark_asking(nodes, upper.nodes, changed, gone, buffer)].copy()
        taken = level.relink(asking, gone, self.metric.power, like, device)
        seeds = np.concatenate([asking, gone, taken, nodes.link[asking]])
        members = buffer[: families(nodes, upper.nodes, seeds, buffer)]
        return members[level.clusters.first_row[members].argsort()]

    def _regroup(
        self, depth: int, members: HostArray, gone: HostArray, undo: UndoLog
    ) -> tuple[HostArray, HostArray]:
        """Rebuild the nodes of a level over some members; return those changed and those gone."""
        self._reserve(depth, len(members) // 2)
        lower, upper = self.levels[depth - 1], self.levels[depth]
        work = Regrouped(*np.zeros((8, len(members) + len(gone) + 3), np.int64))
        work.counts[N_IDS_ISSUED] = self.n_ids_issued
        undo.regroupings.append((upper, work))
        regroup(lower.nodes, upper.nodes, members, gone, work)
        counts = work.counts[: N_IDS_ISSUED + 1].tolist()
        self.n_ids_issued = counts[N_IDS_ISSUED]
        count = counts[N_CHANGED]
        changed = work.changed[:count]
        gone = work.removed[: counts[N_REMOVED]]
        if len(gone):
            upper.nodes.tally[gone] = 0.0
            upper.nodes.spot[gone] = -1
        undo.first_rows.append((upper, changed, upper.clusters.first_row[changed]))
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
        steps = batch.Steps(self.metric)
        points = steps.points(readonly_subset(self.levels[depth].centres, slots))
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
        return steps.prototypes(from_rows(self.rows.points.mean[members]), points, labels).mean
