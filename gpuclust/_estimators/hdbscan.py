"""``HDBSCAN``."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust import _progress as progress
from gpuclust._backends.devices import device_name, to_device
from gpuclust._backends.memory import require
from gpuclust._backends.routing import HOST_JOB, Job, check_device, entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import gather, is_sparse
from gpuclust._core.dendrogram import Merges
from gpuclust._core.distances import condensed_form
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._estimators.base import Clusterer, FittedRows
from gpuclust._hdbscan.centers import centroids, medoid_rows
from gpuclust._hdbscan.cuts import clusters_at_height, clusters_by_count
from gpuclust._hdbscan.hierarchy import condense, dendrogram
from gpuclust._hdbscan.reachability import edges_of_distances, edges_of_graph, edges_of_rows
from gpuclust._hdbscan.selection import FlatClusters, SelectionParams, flat_clusters, outlier_scores
from gpuclust._linkage.agglomerate import scipy_distances
from gpuclust._typing import Array, Device, HostArray
from gpuclust._uncompiled.jobs import uncompiled_if_small
from gpuclust._validation import inputs, sparse
from gpuclust._validation.cuts import as_min_size, warn_if_few_large
from gpuclust._validation.metric_params import metric_with_params

_CENTERS = ("centroids_", "medoids_")


class HDBSCAN(Clusterer):
    """Exact HDBSCAN*, in place of scikit-learn's class of the same name.

    It finds clusters of any shape and of differing density, and gives noise the label -1.

    Parameters
    ----------
    min_cluster_size : int
        The fewest rows that make a cluster.
    min_samples : int, optional
        A row's core distance is the radius that holds this many rows, itself among them. More
        gives more noise. The default is ``min_cluster_size``.
    cluster_selection_epsilon : float
        Clusters that part below this distance stay together.
    max_cluster_size : int, optional
        The most rows in a cluster that ``"eom"`` selects.
    metric : str or callable
        Any metric of SciPy's, ``"haversine"``, ``"spearman"``, or ``"precomputed"`` for a square
        matrix of distances or a sparse graph of them.
    metric_params : dict, optional
        ``p`` for minkowski, ``V`` for seuclidean, ``VI`` for mahalanobis, or a function's keywords.
    alpha : float
        Distances between rows, but not core distances, are divided by it.
    cluster_selection_method : {"eom", "leaf"}
        Select the most stable clusters, by excess of mass, or the smallest.
    allow_single_cluster : bool
        Whether all the rows may form one cluster.
    store_centers : {"centroid", "medoid", "both"}, optional
        Which of ``centroids_`` and ``medoids_`` to compute.
    algorithm, leaf_size, n_jobs, copy
        Accepted for scikit-learn's sake. They change nothing, and ``X`` is never overwritten.
    p : float
        The power of the Minkowski metric, unless ``metric_params`` gives it.
    verbose : bool
        Show a progress bar.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, which is the largest cluster, or -1 for noise.
    n_clusters_ : int
    probabilities_ : array of shape (n,)
        The strength of each row's membership, from 0 for noise to 1.
    outlier_scores_ : array of shape (n,)
        GLOSH, from 0 to 1. Higher is more unusual.
    linkage_matrix_ : array of shape (n - 1, 4)
        Single linkage under mutual reachability, in SciPy's form.
    centroids_, medoids_ : arrays of shape (n_clusters, d)
        See ``store_centers``. Rows count by their ``probabilities_``.
    device_ : str
        Where the work was done.

    Examples
    --------
    >>> model = HDBSCAN(3).fit([[0.0], [1.0], [2.0], [3.0], [10.0], [11.0], [12.0], [50.0]])
    >>> model.labels_, model.predict([[9.0], [-30.0]])
    (array([ 0,  0,  0,  0,  1,  1,  1, -1]), array([ 1, -1]))
    """

    _fitted: FittedRows
    #: For each cluster, how far a new row may be from its nearest member.
    _max_distances: Array

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        p: float = 2.0,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.p = p
        self.verbose = verbose
        self.device = device

    @uncompiled_if_small
    @entry_point
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the hierarchy, and select its clusters."""
        array = X if sparse.is_sparse_matrix(X) else inputs.as_array(X)
        inputs.check_shape(array.shape)
        n, d = array.shape
        metric = metric_with_params(self.metric, self.metric_params, self.p, d)
        params, min_size = self._selection_params(n), self._min_size()
        inputs.one_of(self.store_centers, "store_centers", (None, "centroid", "medoid", "both"))
        if metric.name == "precomputed" and self.store_centers:
            raise ValueError("store_centers needs rows, so the metric cannot be 'precomputed'.")
        with progress.shown(self.verbose, "HDBSCAN", n - 1, "edges"):
            edges, rows, metric = self._spanning_tree(array, metric)
        matrix = dendrogram(edges)
        tree = condense(matrix, min(min_size, n + 1))
        flat = flat_clusters(tree, params)
        scores = outlier_scores(tree)
        centers = self._centers(array, flat, metric)
        fitted = FittedRows.copied(rows, metric, X)

        self._check_columns(X, reset=True)
        self._fitted = fitted
        self.device_ = device_name(rows)
        self.linkage_matrix_ = fitted.origin.receive(matrix)
        self.outlier_scores_ = fitted.origin.receive(scores)
        return self._label(flat, centers)

    def _spanning_tree(self, array: Array, metric: Metric) -> tuple[Merges, Array, Metric]:
        """Return a minimum tree, the rows for ``predict`` to search, and the fitted metric."""
        n, d = array.shape
        alpha = inputs.real_number(self.alpha, "alpha", positive=True)
        if not 1e-6 <= alpha <= 1e6:
            raise ValueError(f"alpha must be from 1e-06 to 1e+06, not {alpha:g}.")
        if metric.name == "precomputed":
            check_device(self.device)
            if sparse.is_sparse_matrix(array):
                edges = edges_of_graph(sparse.as_edges(array, "X"), n, self._min_samples(n), alpha)
            else:
                distances = condensed_form(to_host(array), "X")
                edges = edges_of_distances(distances, n, self._min_samples(n), alpha)
            return edges, np.empty((n, 0)), metric
        job = Job(n, n, d, metric.power, searches=3.0) if metric.may_be_searchable else HOST_JOB
        with inputs.working_rows(array, self.device, metric, job=job) as rows:
            min_samples = self._min_samples(n)
            inputs.warn_if_distances(rows)
            if metric.whitener is None:
                metric = metric.fitted(rows)
            else:
                metric = metric.moved(partial(to_device, like=rows))
            points = inputs.transformed(rows, metric)
            if metric.is_searchable:
                edges = edges_of_rows(points, min_samples, alpha, metric)
            else:
                distances = scipy_distances(points, metric, None, 0)
                edges = edges_of_distances(distances, n, min_samples, alpha)
            return edges, metric.linear(rows), metric

    def _min_size(self) -> int:
        return inputs.whole_number(self.min_cluster_size, "min_cluster_size", 2)

    def _min_samples(self, n: int) -> int:
        name = "min_cluster_size" if self.min_samples is None else "min_samples"
        count = inputs.whole_number(getattr(self, name), name)
        if n == 1:
            raise ValueError("HDBSCAN needs at least 2 rows, but n_samples=1.")
        if count > n:
            raise ValueError(f"{name}={count} is more than the number of rows, n_samples={n}.")
        return count

    def _selection_params(self, n: int) -> SelectionParams:
        method = inputs.one_of(
            self.cluster_selection_method, "cluster_selection_method", ("eom", "leaf")
        )
        max_size = n if self.max_cluster_size is None else self.max_cluster_size
        return SelectionParams(
            leaves=method == "leaf",
            epsilon=inputs.real_number(self.cluster_selection_epsilon, "cluster_selection_epsilon"),
            max_size=min(inputs.whole_number(max_size, "max_cluster_size"), n),
            allows_root=bool(self.allow_single_cluster),
        )

    def _centers(self, array: Array, flat: FlatClusters, metric: Metric) -> dict[str, HostArray]:
        """Return the centres that were asked for, by the name of their attribute."""
        centers: dict[str, HostArray] = {}
        if self.store_centers is None:
            return centers
        rows, metric = inputs.as_float64(to_host(inputs.as_rows(array))), metric.moved(to_host)
        k, d = len(flat.max_heights), rows.shape[1]
        require(24 * k * d, None, f"Storing {k:,} centres in {d:,} columns")
        if self.store_centers != "medoid":
            centers["centroids_"] = centroids(rows, flat, metric)
        if self.store_centers != "centroid":
            medoids = gather(rows, medoid_rows(inputs.transformed(rows, metric), flat, metric))
            centers["medoids_"] = medoids.by_column().toarray() if is_sparse(rows) else medoids
        return centers

    def _label(self, flat: FlatClusters, centers: dict[str, HostArray]) -> Self:
        receive = self._fitted.origin.receive
        self.labels_ = receive(flat.labels)
        self.probabilities_ = receive(flat.probabilities)
        self.n_clusters_ = len(flat.max_heights)
        with np.errstate(over="ignore"):  # The components of a graph merge at infinity.
            self._max_distances = receive(flat.max_heights * self.alpha)
        for name in _CENTERS:
            self.__dict__.pop(name, None)
        self.__dict__.update({name: receive(values) for name, values in centers.items()})
        return self

    def _matrix(self) -> HostArray:
        check_is_fitted(self)
        matrix: HostArray = inputs.as_float64(to_host(inputs.as_array(self.linkage_matrix_)))
        return matrix

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Return the labels of DBSCAN without border rows, for a radius just under a distance."""
        height = np.nextafter(inputs.real_number(cut_distance, "cut_distance"), -1)
        min_size = inputs.whole_number(min_cluster_size, "min_cluster_size")
        labels = clusters_at_height(self._matrix(), height, min_size).labels
        return self._fitted.origin.receive(labels)

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Self:
        """Return a fitted copy whose clusters come from one height of the same tree.

        Give that height, or how many clusters of ``min_cluster_size`` it should have. The copy's
        ``probabilities_`` are 0 or 1, and it has no centres.
        """
        matrix, min_size = self._matrix(), self._min_size()
        if (n_clusters is None) == (height is None):
            raise ValueError("Give exactly one of n_clusters and height.")
        if height is None:
            as_min_size(min_size, len(matrix) + 1)
            count = inputs.cluster_count(n_clusters, len(matrix) + 1)
            flat = clusters_by_count(matrix, count, min_size)
            warn_if_few_large(count, len(flat.max_heights), min_size)
        else:
            flat = clusters_at_height(matrix, inputs.real_number(height, "height"), min_size)
        return self._fitted_copy(store_centers=None)._label(flat, {})

    @entry_point
    def predict(self, X: Any) -> Array:
        """Return the label of the nearest fitted row, or -1 if that is too far.

        Too far is the height at which that row's cluster merges with another, or was cut. With
        ``metric="precomputed"``, ``X`` holds the distances to the fitted rows.
        """
        check_is_fitted(self)
        labels = to_host(inputs.as_array(self.labels_))
        max_distances = np.append(to_host(inputs.as_array(self._max_distances)), 0.0)[labels]
        return self._fitted.labels_for(self, X, labels, max_distances)

    @entry_point
    def score_samples(self, X: Any) -> Array:
        """Return minus the distance to the nearest fitted row. Lower is more unusual."""
        check_is_fitted(self)
        return self._fitted.scores_for(self, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = True
        return tags
