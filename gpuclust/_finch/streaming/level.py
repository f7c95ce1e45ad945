"""The arrays of one level, and the choice of how to search it."""

from typing import Any

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.devices import clusters_to_device, on_device_of, to_device
from gpuclust._backends.memory import require
from gpuclust._backends.routing import Job, select_device
from gpuclust._core.clusters import Clusters, empty_clusters, readonly_subset
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._finch.streaming.links import Index, relink_all, relink_in_tiles
from gpuclust._finch.streaming.nodes import DEAD, N_LIVE, N_USED, empty_nodes
from gpuclust._typing import Array, Device, HostArray

#: Nodes that ask at once, from which tiles beat one walk each, in many dimensions; fewer, if
#: the walks would first need an index.
MANY = 48


class Level:
    """Nodes, with their clusters of rows, their centres and the points that the metric compares.

    The three are the same arrays where the representative and the metric make them equal.
    """

    def __init__(self, d: int, slots: int, rows: bool, own_centres: bool, own_points: bool) -> None:
        self.of_rows = rows
        self.own_centres = own_centres
        self.own_points = own_points
        require(
            8 * slots * ((2 - rows) * d * (1 + own_centres + own_points) + 16), None, "This stream"
        )

        def room(bare: bool) -> Clusters:
            clusters = empty_clusters(slots, d)
            return clusters._replace(residual=np.zeros((1, d))) if bare else clusters

        self.clusters = room(rows)
        self.centres = room(False) if own_centres else self.clusters
        self.points = (
            room(True)._replace(first_row=self.clusters.first_row) if own_points else self.centres
        )
        self.nodes, self.buffer = empty_nodes(self.clusters.weight), np.empty(slots, np.int64)
        self.index: Index | None = None
        self.mirror: Clusters | None = None  # the points, on a device

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is built again on demand."""
        return vars(self) | {"index": None, "mirror": None}

    @property
    def count(self) -> int:
        """The number of live nodes."""
        return int(self.nodes.counters[N_LIVE])

    def has_room(self, more: int) -> bool:
        """Say whether there are slots for so many new nodes."""
        return bool(self.nodes.counters[N_USED] + more <= len(self.buffer))

    def in_order(self) -> HostArray:
        """Return the live slots in order of first row."""
        live = np.flatnonzero(self.nodes.state != DEAD)
        return live[np.argsort(self.clusters.first_row[live], kind="stable")]

    def repacked(self, more: int) -> tuple["Level", HostArray]:
        """Return the live nodes in a level with room for more, and where each slot went."""
        live, m = self.in_order(), self.count
        d, slots = self.clusters.mean.shape[1], m + m // 2 + more + 64
        level = Level(d, slots, self.of_rows, self.own_centres, self.own_points)
        moved = np.full(len(self.buffer) + 1, -1)  # The last entry answers for -1.
        moved[live] = np.arange(m)
        for old, new in zip(self._slot_arrays(), level._slot_arrays(), strict=True):
            np.take(old, live, axis=0, out=new[:m], mode="clip")  # This mode needs no buffer.
        level.nodes.link[:] = moved[level.nodes.link]
        level.nodes.sibling[:] = moved[level.nodes.sibling]
        level.nodes.counters[:] = m
        return level, moved

    def _slot_arrays(self) -> list[HostArray]:
        """Return each array that holds something for every slot between updates."""
        clusters, nodes = self.clusters, self.nodes
        arrays = [clusters.weight, clusters.mean, clusters.sse, clusters.first_row]
        arrays += [nodes.state, nodes.link, nodes.d2, nodes.cluster_id]
        arrays += [nodes.parent, nodes.sibling, nodes.child]
        if not self.of_rows:
            arrays.append(clusters.residual)
        if self.own_centres:
            arrays.extend(self.centres)
        if self.own_points:
            arrays.append(self.points.mean)
        return arrays

    def positions(self) -> HostArray:
        """Return, for each live slot, its position in order of first row."""
        positions = np.empty_like(self.buffer)
        positions[self.in_order()] = np.arange(self.count)
        return positions

    def relink(
        self, asking: HostArray, gone: HostArray, power: float, like: Array, device: Device
    ) -> HostArray:
        """Renew the links of the asking nodes; return the other nodes whose links they took."""
        q, m, d = len(asking), self.count, self.points.mean.shape[1]
        if q < (MANY if self.index else MANY // 4) or (d <= FEW_COLUMNS and 16 * q < m):
            if self.index is None or not self.index.has_room():
                self.nodes.d2[asking] = 0.0
                self.index = Index(self.nodes, self.points, power)
            if self.mirror is not None:
                self._mirrored(asking, self.mirror.first_row)
            return self.index.relink(asking, gone, self.buffer)
        self.index, like = None, select_device(like, device, Job(q, m, d, power, searches=8.0))
        with on_device_of(like):
            points = self._mirrored(asking, like)
            if 3 * q >= m:
                return relink_all(self.nodes, points, power)
            return relink_in_tiles(self.nodes, points, self.points.first_row, asking, power)

    def _mirrored(self, changed: HostArray, like: Array) -> Clusters:
        """Return the points on an array's device, sending only those that changed."""
        if isinstance(like, np.ndarray):
            self.mirror = None
            return self.points
        if self.mirror is None or to_device(like, self.mirror.first_row) is not like:
            self.mirror = clusters_to_device(self.points, like)
        else:
            fresh, ids = (
                clusters_to_device(readonly_subset(self.points, changed), like),
                to_device(changed, like),
            )
            put, slots = backend_of(like).put, len(self.buffer)
            pairs = zip(self.mirror, fresh, strict=True)
            with on_device_of(like):
                parts = [put(old, ids, new) if old.shape[0] == slots else old for old, new in pairs]
            self.mirror = Clusters(*parts)
        return self.mirror
