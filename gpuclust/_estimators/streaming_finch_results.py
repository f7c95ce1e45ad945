"""What ``StreamingFINCH`` has learnt, and what is read from it on demand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpuclust._core.cluster_ids import inherit_ids
from gpuclust._core.cuts import OUTLIER
from gpuclust._estimators.incremental import LazyResults
from gpuclust._finch.choice import Cut, chosen_labels
from gpuclust._finch.levels import Level
from gpuclust._finch.streaming.hierarchy import Hierarchy
from gpuclust._finch.streaming.undo import UndoLog
from gpuclust._neighbors.groups import distinct_rows
from gpuclust._typing import HostArray
from gpuclust._validation import cuts, inputs


class RowLineage(NamedTuple):
    """The id of each row's cluster, when ``cluster_ids_`` was last read."""

    row_ids: HostArray
    cluster_ids: HostArray


@dataclass(eq=False)
class HierarchyResults(LazyResults):
    """The hierarchy is updated in place, and passes to the next results if the update ends."""

    hierarchy: Hierarchy
    cut: Cut
    lineage: RowLineage | None = None
    undo: UndoLog | None = None  # once the hierarchy is dirty: no longer what these results are of

    def mark_dirty(self) -> UndoLog:
        """Return the log for a change to the hierarchy, which these results can go back by."""
        self.undo = self.hierarchy.undo_log()
        return self.undo

    def rolled_back(self) -> Self:
        """Return dirty results as they were before the change began."""
        assert self.undo is not None
        snapshot = self.undo.snapshot(self.hierarchy.metric, self.hierarchy.representative)
        return replace(self, hierarchy=Hierarchy.rebuild(snapshot), undo=None)

    @property
    def level_sizes(self) -> list[int]:
        """The number of clusters at each level that has several."""
        return [level.count for level in self.hierarchy.levels[1:-1]]

    @cached_property
    def rows(self) -> HostArray:
        """The rows held, oldest first."""
        return self.hierarchy.held_rows()

    @cached_property
    def levels(self) -> list[Level]:
        """The levels, as ``FINCH`` has them."""
        return self.hierarchy.as_batch()

    @cached_property
    def labels(self) -> HostArray:
        """The label of each row held."""
        own = np.arange(self.hierarchy.rows.count)
        metric = self.hierarchy.metric
        labels: HostArray = chosen_labels(lambda: self.rows, own, self.levels, self.cut, metric)
        return labels

    @cached_property
    def cluster_ids(self) -> HostArray:
        """For each label, the id inherited from the last time that ids were read."""
        members = self.labels != OUTLIER
        labels = self.labels[members]
        row_ids = self.hierarchy.row_ids()[members]
        last = self.lineage or RowLineage(row_ids[:0], row_ids[:0])
        _, now, before = np.intersect1d(row_ids, last.row_ids, True, return_indices=True)
        ids, n_issued = inherit_ids(
            int(labels.max(initial=-1)) + 1,
            labels[now],
            last.cluster_ids[before],
            np.ones(len(now)),
            self.hierarchy.n_ids_issued,
        )
        lineage = RowLineage(row_ids, ids[labels])
        # The count of ids and the lineage change together or not at all.
        self.mark_dirty()
        self.hierarchy.n_ids_issued = n_issued
        vars(self).update(lineage=lineage, undo=None)
        return ids

    def warn_if_out_of_reach(self) -> None:
        """Warn if so many clusters need identical rows to be split, or cannot all be large."""
        k, min_size = self.cut.n_clusters, self.cut.min_size
        if isinstance(k, int) and k > max(self.level_sizes, default=1):
            inputs.warn_if_few_distinct(k, distinct_rows(self.rows))
        if min_size is not None:
            cuts.warn_if_few_large(k, int(self.labels.max()) + 1, min_size)
