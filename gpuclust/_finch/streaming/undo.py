"""What a hierarchy is built again from: after it was saved, or after an update failed."""

from typing import NamedTuple

from gpuclust._core.metrics import Metric
from gpuclust._finch.streaming.level import Level
from gpuclust._finch.streaming.nodes import CLEAN, N_REMOVED, Regrouped
from gpuclust._typing import HostArray


class Snapshot(NamedTuple):
    """A hierarchy without its slots. A level's nodes stand in the order of their first rows."""

    rows: HostArray
    row_ids: HostArray
    #: At each level but the top, the position of each node's first neighbour; or None, to search.
    first_neighbors: list[HostArray] | None
    cluster_ids: list[HostArray]  # at each level above the rows
    metric: Metric
    representative: str
    n_rows_seen: int
    n_ids_issued: int


class UndoLog:
    """Enough to recover the rows and the lasting ids from before an update, wherever it stopped.

    A slot's row and id are written only once, and repacking leaves the old level behind. So all
    that an update destroys of them is which nodes were live, and each one's first row. It logs
    those here before it changes them, at a cost in proportion to the change.
    """

    def __init__(self, levels: list[Level], n_rows_seen: int, n_ids_issued: int) -> None:
        self.levels = list(levels)
        self.n_rows_seen = n_rows_seen
        self.n_ids_issued = n_ids_issued
        self.removed_rows: list[tuple[Level, HostArray]] = []  # their slots
        self.regroupings: list[tuple[Level, Regrouped]] = []  # which list the clusters removed
        self.first_rows: list[tuple[Level, HostArray, HostArray]] = []  # slots, and what they had

    def snapshot(self, metric: Metric, representative: str) -> Snapshot:
        """Return the state before the update. This too may be interrupted, and called again."""
        for level, slots in self.removed_rows:
            level.nodes.state[slots] = CLEAN
        for level, work in self.regroupings:
            level.nodes.state[work.removed[: work.counts[N_REMOVED]]] = CLEAN
        for level, slots, first_rows in self.first_rows:
            level.clusters.first_row[slots] = first_rows

        rows = self.levels[0].clusters
        slots = self.levels[0].in_order()
        slots = slots[rows.first_row[slots] < self.n_rows_seen]
        cluster_ids = [level.nodes.cluster_id[level.in_order()] for level in self.levels[1:]]
        return Snapshot(
            rows=rows.mean[slots],
            row_ids=rows.first_row[slots],
            first_neighbors=None,
            cluster_ids=[ids[ids < self.n_ids_issued] for ids in cluster_ids],
            metric=metric,
            representative=representative,
            n_rows_seen=self.n_rows_seen,
            n_ids_issued=self.n_ids_issued,
        )
