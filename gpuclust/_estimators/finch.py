"""``FINCH``."""

from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from gpuclust import _progress as progress
from gpuclust._algorithms.finch import REPRESENTATIVES, levels_of, natural_size, refined
from gpuclust._api import inputs
from gpuclust._api.neighbors import row_metric
from gpuclust._backends import backend_of
from gpuclust._backends.devices import device_name, on_device_of
from gpuclust._backends.transfer import to_host
from gpuclust._estimators.base import Clusterer, FittedRows
from gpuclust._model.arrays import arange, full, namespace
from gpuclust._model.metrics import MetricLike
from gpuclust._typing import Array, Device


class FINCH(Clusterer):
    """First-neighbour clustering: a short hierarchy of partitions, with nothing to tune.

    Parameters
    ----------
    n_clusters : int, optional
        Refine a level to exactly this many clusters. By default, ``labels_`` is the level after
        which the variance inside clusters jumps most.
    metric : str or callable
        Any metric of SciPy's.
    representative : {"mean", "mean_of_means", "prototype", "prototype_of_means"}
        What stands for a cluster at the next level: the mean of its rows, the mean of its
        children's means, or the member row nearest to either.
    early_exit : bool
        Drop links longer than any at the first level, and stop when little is left to merge.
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
    partitions_ : array of shape (n, levels)
        Every level's labels, finest first, without the level that has one cluster.
    level_sizes_ : list of int
        The number of clusters at each level.
    device_ : str
        Where the work was done.

    Examples
    --------
    >>> model = FINCH().fit([[0], [1], [10], [11], [100], [101], [110], [111]])
    >>> model.level_sizes_, model.labels_
    ([4, 2], array([0, 0, 0, 0, 1, 1, 1, 1]))
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: MetricLike = "euclidean",
        representative: str = "mean",
        early_exit: bool = False,
        p: float = 2.0,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.representative = representative
        self.early_exit = early_exit
        self.p = p
        self.verbose = verbose
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build every level, and choose or refine one."""
        metric = row_metric(self.metric, self.p, "FINCH")
        inputs.one_of(self.representative, "representative", REPRESENTATIVES)
        with inputs.working_rows(X, self.device, metric) as rows:
            n = rows.shape[0]
            if self.n_clusters is not None:
                inputs.cluster_count(self.n_clusters, n)
            inputs.warn_if_distances(rows)
            metric = metric.fitted(rows)
            rows = inputs.transformed(rows, metric, unit=False)
            with progress.shown(self.verbose, "FINCH", n - 1, "merges"):
                levels = levels_of(rows, metric, self.representative, self.early_exit)
            self._check_columns(X, reset=True)
            self._fitted, self._levels = FittedRows.copied(rows, metric, X), levels
            columns = [level.labels[:, None] for level in levels] or [full((n, 0), 0, rows)]
            self.partitions_ = self._fitted.home.receive(namespace(rows).concat(columns, axis=1))
        self.level_sizes_ = [level.clusters.mean.shape[0] for level in levels]
        self.device_ = device_name(rows)
        return self._label()

    def _label(self) -> Self:
        rows, metric, n = self._fitted.rows, self._fitted.metric, self._fitted.rows.shape[0]
        with on_device_of(rows):
            if self.n_clusters is None:
                k = natural_size([level.clusters for level in self._levels], n)
            else:
                k = inputs.cluster_count(self.n_clusters, n)
                if k > max(self.level_sizes_, default=1):
                    distinct = backend_of(rows).first_copies(rows) == arange(n, rows)
                    inputs.warn_if_few_distinct(k, int(to_host(distinct).sum()))
            self.labels_ = self._fitted.home.receive(refined(rows, self._levels, k, metric))
        self.n_clusters_ = k
        return self

    def cut(self, n_clusters: int) -> Self:
        """Return a fitted copy with another number of clusters, from the same levels."""
        return self._fitted_copy(n_clusters=n_clusters)._label()

    def predict(self, X: Any) -> Array:
        """Return the label of the nearest fitted row."""
        check_is_fitted(self)
        return self._fitted.labels_for(self, X, self.labels_)
