"""``StreamingFINCH``."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from gpuclust import _progress as progress
from gpuclust._api.neighbors import row_metric
from gpuclust._backends.devices import ArrayOrigin, device_name
from gpuclust._backends.routing import entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._core.candidates import Candidate
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._estimators.base import FittedRows
from gpuclust._estimators.incremental import Incremental
from gpuclust._estimators.streaming_finch_results import HierarchyResults
from gpuclust._finch.choice import Cut, rank_partitions
from gpuclust._finch.levels import REPRESENTATIVES, partitions
from gpuclust._finch.streaming.hierarchy import Hierarchy
from gpuclust._typing import Array, Device, HostArray
from gpuclust._validation import cuts, inputs


class StreamingFINCH(Incremental[HierarchyResults]):
    """FINCH over rows that come and go. Every level always equals :class:`FINCH` on those held.

    Rows get the ids 0, 1, 2... as they come. The model holds a copy of them, on the host.

    Parameters
    ----------
    n_clusters, min_cluster_size, representative, p
        As in :class:`FINCH`.
    metric : str
        ``euclidean``, ``sqeuclidean``, ``cosine``, ``correlation``, ``cityblock``, ``chebyshev``
        or ``minkowski``.
    max_samples : int, optional
        Hold only this many of the latest rows.
    verbose : bool
        Show a progress bar in ``fit``.
    device : {"auto", "cpu", "cuda"}
        Where to search for a batch. A few rows are always searched on the host.

    Attributes
    ----------
    labels_, n_clusters_, candidates_, partitions_, level_sizes_
        As in :class:`FINCH`, for the rows held, oldest first.
    row_ids_ : array of shape (n,)
        The ids of those rows.
    cluster_ids_ : array of shape (k,)
        For each label, an id that lasts from one read of this attribute to the next.
    n_samples_seen_ : int
        The number of rows ever added, and so the next row's id.
    device_ : str

    Examples
    --------
    >>> model = StreamingFINCH().partial_fit([[0], [1], [10], [11]])
    >>> model.partial_fit([[100], [101], [110], [111]]).level_sizes_
    [4, 2]
    >>> model.remove([0, 1]).labels_, model.row_ids_
    (array([0, 0, 1, 1, 2, 2]), array([2, 3, 4, 5, 6, 7]))
    """

    _fixed_by_first_rows = ("metric", "p", "representative")

    def __init__(
        self,
        n_clusters: int | str | None = None,
        *,
        min_cluster_size: float | None = None,
        metric: MetricLike = "euclidean",
        representative: str = "mean",
        max_samples: int | None = None,
        p: float = 2.0,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.representative = representative
        self.max_samples = max_samples
        self.p = p
        self.verbose = verbose
        self.device = device

    @entry_point
    def fit(self, X: Any, y: Any = None) -> Self:
        """Start afresh with these rows."""
        with progress.shown(self.verbose, "StreamingFINCH", 1, "batches"):
            return self._start_with(X, whole=True)

    @entry_point
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, and bring every level up to date. A call that fails changes nothing."""
        if not self._is_started:
            return self._start_with(X, whole=False)
        self._check_fixed_params()
        results = self._current
        cut, max_rows = self._checked_sizes(results.cut.caps_default_level)
        hierarchy = results.hierarchy
        rows, like = self._checked_rows(X, hierarchy.metric, first=False, whole=False)
        self._check_columns(X, reset=False)
        hierarchy.add(rows, max_rows, like, self.device, results.mark_dirty())
        hierarchy.check_newest(len(rows))
        self._results = HierarchyResults(ArrayOrigin.of(X), hierarchy, cut, results.lineage)
        return self

    @entry_point
    def remove(self, row_ids: Any) -> Self:
        """Remove rows by id, and bring every level up to date. A failure changes nothing."""
        slots = np.unique(self._slots(row_ids))
        self._check_fixed_params()
        results = self._current
        cut, _ = self._checked_sizes(results.cut.caps_default_level)
        origin = results.origin
        like = origin.working_sample()
        results.hierarchy.remove(slots, like, self.device, results.mark_dirty())
        self._results = HierarchyResults(origin, results.hierarchy, cut, results.lineage)
        return self

    def lookup(self, row_ids: Any) -> Array:
        """Return the ids of some rows' clusters, with a column for each level, finest first.

        This takes time only for the rows asked about. An id stays with its cluster as that grows
        or shrinks, goes with the larger part in a split or a merge, and is never reused.
        """
        results = self._current
        return results.origin.receive(results.hierarchy.cluster_ids_above(self._slots(row_ids)))

    def cut(self, n_clusters: int | str | None = None, *, level: int | None = None) -> Self:
        """Return a fitted copy with another number of clusters, or with one of the same levels.

        ``level`` is as in :meth:`FINCH.cut`. Later updates keep to that level's number of clusters.
        """
        cuts.check_one_cut(n_clusters, level, "level")
        results = self._current
        min_size = cuts.as_min_size(self.min_cluster_size)
        if level is None:
            inputs.cluster_count(cuts.fewest_clusters(n_clusters), results.hierarchy.rows.count)
            cut = Cut(cuts.count_or_auto(n_clusters), min_size)
        else:
            cut = Cut(None, min_size, cuts.level_index(level, results.level_sizes))
        twin = self._fitted_copy()
        twin._results = replace(results, hierarchy=copy.deepcopy(results.hierarchy), cut=cut)
        twin._results.warn_if_out_of_reach()
        twin.n_clusters = cut.n_clusters or max(twin.n_clusters_, 1)
        return twin

    @entry_point
    def predict(self, X: Any) -> Array:
        """Return the label of the nearest row held."""
        return self._held_rows().labels_for(self, X, self._current.labels)

    @entry_point
    def score_samples(self, X: Any) -> Array:
        """Return minus the distance to the nearest row held. Lower is more unusual."""
        return self._held_rows().scores_for(self, X)

    @property
    def labels_(self) -> Array:
        """The label of each row held."""
        return self._fitted_array(self._current.labels)

    @property
    def n_clusters_(self) -> int:
        """The number of clusters, which is less than was asked for while rows are too few."""
        return int(self._current.labels.max(initial=-1)) + 1

    @property
    def candidates_(self) -> list[Candidate]:
        """Numbers of clusters worth a look, best first, by their partitions' silhouettes."""
        results = self._current
        return rank_partitions(results.levels, results.hierarchy.metric, results.cut.min_size)

    @property
    def partitions_(self) -> Array:
        """Every level's labels, finest first."""
        results = self._current
        own = np.arange(results.hierarchy.rows.count)
        return results.origin.receive(partitions(results.levels, own))

    @property
    def level_sizes_(self) -> list[int]:
        """The number of clusters at each level."""
        return self._current.level_sizes

    @property
    def row_ids_(self) -> Array:
        """The ids of the rows held."""
        return self._fitted_array(self._current.hierarchy.row_ids())

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows ever added."""
        return self._current.hierarchy.n_rows_seen

    @property
    def cluster_ids_(self) -> Array:
        """For each label, an id that lasts from one read of this attribute to the next."""
        return self._fitted_array(self._current.cluster_ids)

    @property
    def _current(self) -> HierarchyResults:
        """The results, after going back from any update that failed."""
        results = self._fitted_results
        if results.undo is not None:
            results = self._results = results.rolled_back()
        return results

    def _held_rows(self) -> FittedRows:
        results = self._current
        if results.hierarchy.rows.count == 0:
            raise NotFittedError("All the rows have been removed.")
        return FittedRows(results.rows, results.hierarchy.metric, results.origin)

    def _start_with(self, X: Any, whole: bool) -> Self:
        cut, max_rows = self._checked_sizes()
        metric = self._metric()
        rows, like = self._checked_rows(X, metric, first=True, whole=whole)
        hierarchy = Hierarchy(rows.shape[1], metric, self.representative)
        hierarchy.add(rows, max_rows, like, self.device, hierarchy.undo_log())
        results = HierarchyResults(ArrayOrigin.of(X), hierarchy, cut)
        if whole:
            results.warn_if_out_of_reach()
        return self._start(X, results, device_name(like))

    def _checked_rows(
        self, X: Any, metric: Metric, first: bool, whole: bool
    ) -> tuple[HostArray, Array]:
        """Return the rows after the metric's transform, and an array on the device to search on."""
        dense = inputs.as_array(X)
        with inputs.working_rows(dense, self.device, metric, None if whole else 0) as given:
            if first:
                inputs.check_values(given)
            if whole:
                inputs.cluster_count(cuts.fewest_clusters(self.n_clusters), given.shape[0])
                cuts.as_min_size(self.min_cluster_size, given.shape[0])
                inputs.warn_if_distances(given)
            return to_host(inputs.transformed(given, metric, unit=False)), given[:1, 0]

    def _checked_sizes(self, caps_default_level: bool = True) -> tuple[Cut, int | None]:
        """Return the partition that is wanted, and ``max_samples``."""
        wanted = None if self.n_clusters is None else cuts.count_or_auto(self.n_clusters)
        max_rows = self.max_samples
        if max_rows is not None:
            max_rows = inputs.whole_number(max_rows, "max_samples", cuts.fewest_clusters(wanted))
        min_size = cuts.as_min_size(self.min_cluster_size, max_rows or math.inf)
        return Cut(wanted, min_size, None, caps_default_level), max_rows

    def _metric(self) -> Metric:
        inputs.one_of(self.representative, "representative", REPRESENTATIVES)
        metric = row_metric(self.metric, self.p, "StreamingFINCH")
        if not metric.is_searchable or metric.name in ("seuclidean", "mahalanobis", "haversine"):
            raise ValueError(
                f"StreamingFINCH cannot use the metric {self.metric!r}. It takes euclidean, "
                "sqeuclidean, cosine, correlation, spearman, cityblock, chebyshev and minkowski."
            )
        return metric

    def _slots(self, row_ids: Any) -> HostArray:
        ids = np.atleast_1d(to_host(inputs.as_array(row_ids, "row_ids")))
        if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
            raise ValueError("row_ids must be a list of whole numbers.")
        slots = self._current.hierarchy.slots_of(ids.astype(np.int64))
        if (slots < 0).any():
            raise ValueError(f"No row with the id {ids[slots < 0][0]} is held.")
        return slots
