"""``StreamingFINCH``."""

import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from gpuclust import _progress as progress
from gpuclust._algorithms.finch import REPRESENTATIVES, Level, natural_size, partitions, refined
from gpuclust._algorithms.following.hierarchy import Hierarchy
from gpuclust._algorithms.groups import distinct_rows
from gpuclust._algorithms.lineage import inherited
from gpuclust._api import inputs
from gpuclust._api.neighbors import row_metric
from gpuclust._backends.devices import Home, device_name
from gpuclust._backends.transfer import to_host
from gpuclust._estimators.base import Clusterer, FittedRows
from gpuclust._model.metrics import Metric, MetricLike
from gpuclust._typing import Array, Device, HostArray


class Named(NamedTuple):
    """The id of each row's cluster, when ``cluster_ids_`` was last read."""

    row_ids: HostArray
    ids: HostArray


@dataclass
class Results:
    """A private cache of what has been read since the rows last changed."""

    n_clusters: int | None
    named: Named | None = None
    read: dict[str, Any] = field(default_factory=dict, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what can be worked out again."""
        return vars(self) | {"read": {}}


class StreamingFINCH(Clusterer):
    """FINCH over rows that come and go. Every level always equals :class:`FINCH` on those held.

    Rows get the ids 0, 1, 2... as they come. The model holds a copy of them, on the host.

    Parameters
    ----------
    n_clusters, representative, p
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
    labels_, n_clusters_, partitions_, level_sizes_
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

    _hierarchy: Hierarchy
    _results: Results

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: MetricLike = "euclidean",
        representative: str = "mean",
        max_samples: int | None = None,
        p: float = 2.0,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.representative = representative
        self.max_samples = max_samples
        self.p = p
        self.verbose = verbose
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start afresh with these rows."""
        with progress.shown(self.verbose, "StreamingFINCH", 1, "batches"):
            return self._add(X, fresh=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, and bring every level up to date. A refused batch changes nothing."""
        return self._add(X, fresh="_hierarchy" not in vars(self), whole=False)

    def remove(self, row_ids: Any) -> Self:
        """Remove rows by id, and bring every level up to date."""
        slots, wanted = np.unique(self._slots(row_ids)), self._wanted()
        self._results = Results(wanted, self._results.named)
        like = np.empty(0) if self._home.sample is None else inputs.as_array(self._home.sample)
        self._hierarchy.remove(slots, like, self.device)
        return self

    def lookup(self, row_ids: Any) -> Array:
        """Return the ids of some rows' clusters, with a column for each level, finest first.

        This takes time only for the rows asked about. An id stays with its cluster as that grows
        or shrinks, goes with the larger part in a split or a merge, and is never reused.
        """
        return self._home.receive(self._held.names_above(self._slots(row_ids)))

    def cut(self, n_clusters: int) -> Self:
        """Return a fitted copy with another number of clusters, from the same levels."""
        k = inputs.cluster_count(n_clusters, self._held.rows.count)
        twin = self._fitted_copy(n_clusters=k)
        twin._hierarchy, twin._results = copy.deepcopy(self._held), Results(k, self._results.named)
        return twin._warned()

    def predict(self, X: Any) -> Array:
        """Return the label of the nearest row held."""
        if len(self._labels()) == 0:
            raise NotFittedError("All the rows have been removed.")
        fitted = FittedRows(self._rows(), self._held.metric, self._home)
        return fitted.labels_for(self, X, self._labels())

    @property
    def labels_(self) -> Array:
        """The label of each row held."""
        labels = self._labels()
        return self._home.receive(labels.copy())

    @property
    def n_clusters_(self) -> int:
        """The number of clusters, which is less than was asked for while rows are too few."""
        return int(self._labels().max(initial=-1)) + 1

    @property
    def partitions_(self) -> Array:
        """Every level's labels, finest first."""
        levels = self._levels()
        return self._home.receive(partitions(levels, np.arange(self._held.rows.count)))

    @property
    def level_sizes_(self) -> list[int]:
        """The number of clusters at each level."""
        return [level.count for level in self._held.levels[1:-1]]

    @property
    def row_ids_(self) -> Array:
        """The ids of the rows held."""
        ids = self._row_ids()
        return self._home.receive(ids)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows ever added."""
        return self._held.seen

    @property
    def cluster_ids_(self) -> Array:
        """For each label, an id that lasts from one read of this attribute to the next."""
        labels, rows, results = self._labels(), self._row_ids(), self._results
        if "ids" not in results.read:
            last = results.named or Named(rows[:0], rows[:0])
            _, now, before = np.intersect1d(rows, last.row_ids, True, return_indices=True)
            ids, self._hierarchy.issued = inherited(
                self.n_clusters_,
                labels[now],
                last.ids[before],
                np.ones(len(now)),
                self._held.issued,
            )
            results.read["ids"], results.named = ids, Named(rows, ids[labels])
        return self._home.receive(results.read["ids"].copy())

    @property
    def _held(self) -> Hierarchy:
        if "_hierarchy" not in vars(self):
            raise NotFittedError(
                "This StreamingFINCH instance is not fitted yet. Call partial_fit."
            )
        self._hierarchy.mend()
        return self._hierarchy

    def _add(self, X: Any, fresh: bool, whole: bool = True) -> Self:
        wanted, most = self._wanted(), self.max_samples
        if most is not None:
            most = inputs.whole_number(most, "max_samples", wanted or 1)
        metric = self._metric() if fresh else self._hierarchy.metric
        with inputs.working_rows(X, self.device, metric, None if whole else 0) as given:
            if fresh:
                inputs.check_values(given)
            if whole:
                inputs.cluster_count(wanted or 1, given.shape[0])
                inputs.warn_if_distances(given)
            rows, like = to_host(inputs.transformed(given, metric, unit=False)), given[:1, 0]
        self._check_columns(X, reset=fresh)
        if fresh:
            self._hierarchy = Hierarchy(rows.shape[1], metric, self.representative)
            self.device_ = device_name(like)
        self._results = Results(wanted, None if fresh else self._results.named)
        self._home = Home.of(X)
        self._hierarchy.add(rows, most, like, self.device)
        return self._warned() if whole else self

    def _wanted(self) -> int | None:
        return (
            None if self.n_clusters is None else inputs.whole_number(self.n_clusters, "n_clusters")
        )

    def _metric(self) -> Metric:
        inputs.one_of(self.representative, "representative", REPRESENTATIVES)
        metric = row_metric(self.metric, self.p, "StreamingFINCH")
        if not metric.is_searchable or metric.name in ("seuclidean", "mahalanobis"):
            raise ValueError(
                f"StreamingFINCH cannot use the metric {self.metric!r}. It takes euclidean, "
                "sqeuclidean, cosine, correlation, cityblock, chebyshev and minkowski."
            )
        return metric

    def _warned(self) -> Self:
        if (k := self._results.n_clusters or 1) > max(self.level_sizes_, default=1):
            inputs.warn_if_few_distinct(k, distinct_rows(self._rows()))
        return self

    def _slots(self, row_ids: Any) -> HostArray:
        ids = np.atleast_1d(to_host(inputs.as_array(row_ids, "row_ids")))
        if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
            raise ValueError("row_ids must be a list of whole numbers.")
        slots = self._held.slots_of(ids.astype(np.int64))
        if (slots < 0).any():
            raise ValueError(f"No row with the id {ids[slots < 0][0]} is held.")
        return slots

    def _remembered(self, name: str, make: Any) -> Any:
        held, read = self._held, self._results.read
        if name not in read:
            read[name] = make(held)
        return read[name]

    def _row_ids(self) -> HostArray:
        return self._held.rows.clusters.rank[self._held.rows.in_order()]

    def _rows(self) -> Array:
        return self._remembered("rows", Hierarchy.held_rows)

    def _levels(self) -> list[Level]:
        levels: list[Level] = self._remembered("levels", Hierarchy.as_batch)
        return levels

    def _labels(self) -> HostArray:
        def label(held: Hierarchy) -> Array:
            levels, n, k = self._levels(), held.rows.count, self._results.n_clusters
            k = natural_size([level.clusters for level in levels], n) if k is None else min(k, n)
            return refined(self._rows, np.arange(n), levels, max(k, 1), held.metric)

        labels: HostArray = self._remembered("labels", label)
        return labels
