"""``FINCH``."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust import _progress as progress
from gpuclust._api.neighbors import row_metric
from gpuclust._backends.devices import (
    ArrayOrigin,
    clusters_to_device,
    device_name,
    on_device_of,
    to_device,
)
from gpuclust._backends.routing import entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, namespace
from gpuclust._core.candidates import Candidate
from gpuclust._core.clusters import from_rows
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._estimators.base import Clusterer, FittedRows, seed_of
from gpuclust._finch.choice import Cut, chosen_labels, rank_partitions
from gpuclust._finch.levels import (
    REPRESENTATIVES,
    Level,
    Steps,
    levels_of,
    partitions,
)
from gpuclust._neighbors.approximate import approximate_neighbors, recall
from gpuclust._neighbors.by_metric import weighed
from gpuclust._neighbors.groups import distinct_rows
from gpuclust._typing import Array, Device, HostArray
from gpuclust._uncompiled.jobs import uncompiled_if_small
from gpuclust._validation import cuts, inputs


class FINCH(Clusterer):
    """First-neighbour clustering: a short hierarchy of partitions, with nothing to tune.

    Parameters
    ----------
    n_clusters : int or "auto", optional
        Refine a level to exactly this many clusters, or to the first of ``candidates_``. By
        default, ``labels_`` is the level after which the variance inside clusters jumps most.
    min_cluster_size : int, optional
        Rows in smaller clusters get the label -1, and ``n_clusters`` counts only the others.
    metric : str or callable
        Any metric of SciPy's.
    representative : {"mean", "mean_of_means", "prototype", "prototype_of_means"}
        What stands for a cluster at the next level: the mean of its rows, the mean of its
        children's means, or the member row nearest to either.
    early_exit : bool
        Drop links longer than any at the first level, and stop when little is left to merge.
    neighbors : {"exact", "approximate"}
        ``"approximate"`` probes only the nearest cells of the data, and aims to find 97% of the
        true first neighbours. It is exact under 20,000 rows, in 6 columns or fewer, on sparse
        rows, and under jaccard and dice.
    random_state : int, RandomState or None
        For the approximate search.
    p : float
        The power of the Minkowski metric.
    verbose : bool
        Show a progress bar.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Clusters are numbered in the order of their first rows.
    n_clusters_ : int
    candidates_ : list of (n_clusters, score)
        Numbers of clusters worth a look, best first.
    partitions_ : array of shape (n, levels)
        Every level's labels, finest first, without the level that has one cluster.
    level_sizes_ : list of int
        The number of clusters at each level.
    neighbor_recall_ : float
        The share of true first neighbours at the first level: 1 for the exact search, and
        otherwise measured on 768 rows.
    device_ : str
        Where the work was done.

    Examples
    --------
    >>> model = FINCH().fit([[0], [1], [10], [11], [100], [101], [110], [111]])
    >>> model.level_sizes_, model.labels_
    ([4, 2], array([0, 0, 0, 0, 1, 1, 1, 1]))
    """

    _chunks: Any  # the Dask collection that was fitted, or None

    def __init__(
        self,
        n_clusters: int | str | None = None,
        *,
        min_cluster_size: float | None = None,
        metric: MetricLike = "euclidean",
        representative: str = "mean",
        early_exit: bool = False,
        neighbors: str = "exact",
        random_state: Any = 0,
        p: float = 2.0,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.representative = representative
        self.early_exit = early_exit
        self.neighbors = neighbors
        self.random_state = random_state
        self.p = p
        self.verbose = verbose
        self.device = device

    @uncompiled_if_small
    @entry_point
    def fit(self, X: Any, y: Any = None, first_neighbors: Any = None) -> Self:
        """Build every level, and choose or refine one.

        ``first_neighbors`` gives each row's nearest other row, from an index of your own.
        With a Dask collection, the results for each row are Dask arrays.
        """
        metric = row_metric(self.metric, self.p, "FINCH")
        metric.check_for_means("FINCH")
        inputs.one_of(self.representative, "representative", REPRESENTATIVES)
        exact = inputs.one_of(self.neighbors, "neighbors", ("exact", "approximate")) == "exact"
        if not exact and (inputs.is_dask(X) or not metric.may_be_searchable):
            raise ValueError(
                "The approximate search cannot be distributed, nor use a metric that only SciPy "
                "computes. Use neighbors='exact', or pass first_neighbors to fit."
            )
        if inputs.is_dask(X):
            return self._fit_chunks(X, metric, first_neighbors)
        as_is = exact and not self.early_exit
        with inputs.working_rows(X, self.device, metric, takes_float32=as_is) as rows:
            n, first = rows.shape[0], self._checked(first_neighbors, rows.shape[0])
            inputs.warn_if_distances(rows)
            metric = metric.fitted(rows).for_means(rows.shape[1])
            seed = 0 if exact else seed_of(self.random_state)
            rows, own = inputs.transformed(rows, metric, unit=False), arange(n, rows)
            steps = (
                Steps(metric) if exact else Steps(metric, partial(approximate_neighbors, seed=seed))
            )
            with progress.shown(self.verbose, "FINCH", n - 1, "merges"):
                share = 1.0
                if n > 1 and (first is not None or not exact):
                    points = steps.points(from_rows(rows))
                    first = steps.links(points) if first is None else to_device(first, rows)
                    share = math.nan
                    if metric.is_searchable:
                        points = weighed(points, metric)
                        share = recall(points, first, metric.power, seed, metric.cost)
                levels = levels_of(
                    from_rows(rows), own, steps, self.representative, self.early_exit, first
                )
            self._check_columns(X, reset=True)
            self._fitted, self._chunks = FittedRows.copied(rows, metric, X), None
            self.device_, self.neighbor_recall_ = device_name(rows), share
        like = self._fitted.rows
        return self._store(
            [
                Level(to_device(labels, like), clusters_to_device(held, like))
                for labels, held in levels
            ]
        )

    def _fit_chunks(self, X: Any, metric: Metric, first_neighbors: Any) -> Self:
        from gpuclust._dask.chunks import Chunks
        from gpuclust._dask.finch import spread_levels

        chunks = Chunks(X)
        metric = metric.for_means(chunks.d)
        first = self._checked(first_neighbors, chunks.n)
        with progress.shown(self.verbose, "FINCH", chunks.n - 1, "merges"):
            options = self.representative, self.early_exit, first, self.device
            levels = spread_levels(chunks, metric, *options)
        self._check_columns(X, reset=True)
        self._fitted, self._chunks = (
            FittedRows(np.empty((chunks.n, 0)), metric, ArrayOrigin()),
            chunks,
        )
        self.device_, self.neighbor_recall_ = "dask", 1.0 if first is None else math.nan
        return self._store(levels)

    def _checked(self, first_neighbors: Any, n: int) -> HostArray | None:
        inputs.cluster_count(cuts.fewest_clusters(self.n_clusters), n)
        cuts.as_min_size(self.min_cluster_size, n)
        if first_neighbors is None:
            return None
        first = to_host(inputs.as_array(first_neighbors, "first_neighbors"))
        if first.shape != (n,) or first.dtype.kind not in "iu":
            raise ValueError(f"first_neighbors must be {n} whole numbers, one for each row.")
        if (bad := (first < 0) | (first >= n) | (first == np.arange(n))).any():
            row = int(bad.argmax())
            raise ValueError(f"first_neighbors[{row}] is {first[row]}, which is not another row.")
        return first.astype(np.int64)

    def _store(self, levels: list[Level]) -> Self:
        rows, self._levels = self._fitted.rows, levels
        with on_device_of(rows):
            self.partitions_ = self._shown(partitions(levels, arange(rows.shape[0], rows)))
        self.level_sizes_ = [level.clusters.mean.shape[0] for level in levels]
        return self._label()

    def _label(self, level: int | None = None) -> Self:
        rows, metric, n = self._fitted.rows, self._fitted.metric, self._fitted.rows.shape[0]
        wanted = None if self.n_clusters is None else cuts.count_or_auto(self.n_clusters)
        cut = Cut(wanted, cuts.as_min_size(self.min_cluster_size), level)
        with on_device_of(rows):
            if isinstance(wanted, int):
                inputs.cluster_count(wanted, n)
                if self._chunks is not None:
                    self._check_gathered(wanted, cut.min_size)
                elif wanted > max(self.level_sizes_, default=1):
                    inputs.warn_if_few_distinct(wanted, distinct_rows(rows))
            labels = chosen_labels(lambda: rows, arange(n, rows), self._levels, cut, metric)
            self._chosen = Level(labels, None)
            self.labels_ = self._shown(labels)
            self.n_clusters_ = int(to_host(namespace(labels).max(labels))) + 1
        cuts.warn_if_few_large(wanted, self.n_clusters_, cut.min_size)
        return self

    def _check_gathered(self, k: int, min_size: float | None) -> None:
        means = [level.clusters.mean for level in self._levels]
        most = max((mean.shape[0] for mean in means if mean.shape[1]), default=1)
        if k > most and (k not in self.level_sizes_ or min_size is not None):
            raise ValueError(
                f"Refining to {k:,} clusters cannot be distributed. Ask for at most {most:,}, or "
                f"cut at a level: their sizes are {self.level_sizes_}."
            )

    def _shown(self, values: Array) -> Array:
        if self._chunks is None:
            return self._fitted.origin.receive(values)
        from gpuclust._dask.finch import lazily

        return lazily(values, self._chunks)

    @entry_point
    def cut(self, n_clusters: int | str | None = None, *, level: int | None = None) -> Self:
        """Return a fitted copy with another number of clusters, or with one of the same levels.

        ``level`` is an index of ``level_sizes_``: 0 is the finest, and -1 the coarsest.
        """
        cuts.check_one_cut(n_clusters, level, "level")
        twin = self._fitted_copy(n_clusters=n_clusters)
        if level is None:
            return twin._label()
        twin._label(cuts.level_index(level, self.level_sizes_))
        return twin.set_params(n_clusters=max(twin.n_clusters_, 1))

    @property
    def candidates_(self) -> list[Candidate]:
        """Numbers of clusters worth a look, best first, by their partitions' silhouettes."""
        check_is_fitted(self)
        min_size = cuts.as_min_size(self.min_cluster_size)
        return rank_partitions(self._levels, self._fitted.metric, min_size)

    @entry_point
    def predict(self, X: Any) -> Array:
        """Return the label of the nearest fitted row."""
        check_is_fitted(self)
        if self._chunks is None:
            return self._fitted.labels_for(self, X, self._chosen.labels)
        from gpuclust._dask.finch import labels_of_nearest

        self._checked_source(X, self._fitted.origin)
        options = self._chosen.labels, self._fitted.metric, self.device
        labels = labels_of_nearest(X, self._chunks.array, *options)
        return labels if inputs.is_dask(X) else ArrayOrigin.of(X).receive(labels.compute())

    @entry_point
    def score_samples(self, X: Any) -> Array:
        """Return minus the distance to the nearest fitted row. Lower is more unusual."""
        check_is_fitted(self)
        if self._chunks is None:
            return self._fitted.scores_for(self, X)
        from gpuclust._dask.neighbors import nearest_neighbors

        self._checked_source(X, self._fitted.origin, "score_samples")
        _, distances = nearest_neighbors(X, self._chunks.array, self._fitted.metric, self.device)
        if inputs.is_dask(X):
            return 0.0 - distances
        return ArrayOrigin.of(X).receive(0.0 - distances.compute())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
