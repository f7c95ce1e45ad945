"""``AgglomerativeClustering``."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_memory

from gpuclust import _progress as progress
from gpuclust._api.hierarchy import cut_tree
from gpuclust._backends.devices import device_name
from gpuclust._backends.routing import HOST_JOB, check_device, entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._core.candidates import Candidate, rank_cuts
from gpuclust._core.cuts import OUTLIER, without_small
from gpuclust._core.dendrogram import cut_to, flat_labels, subtree_heights
from gpuclust._core.distances import condensed_form
from gpuclust._core.linkages import Linkage, linkage_named
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._estimators.base import Clusterer, FittedRows
from gpuclust._linkage.agglomerate import (
    linkage_job,
    takes_float32,
    tree_of_distances,
    tree_of_rows,
)
from gpuclust._linkage.connectivity import connected_tree
from gpuclust._linkage.graph_distances import tree_of_edges
from gpuclust._typing import Array, Device, HostArray
from gpuclust._uncompiled.jobs import uncompiled_if_small
from gpuclust._validation import cuts, inputs, sparse


class AgglomerativeClustering(Clusterer):
    """Exact agglomerative clustering, in place of scikit-learn's class of the same name.

    Parameters
    ----------
    n_clusters : int, "auto" or None
        How many clusters to find. ``"auto"`` takes the first of ``candidates_``. It must be None
        if ``distance_threshold`` is given.
    metric : str or callable
        Any metric of SciPy's, ``"haversine"``, ``"spearman"``, or ``"precomputed"`` for a square
        matrix of distances, one triangle of it, or a sparse graph of them.
    linkage : str
        Any method of :func:`linkage`.
    distance_threshold : float, optional
        Clusters merge only below this height.
    min_cluster_size : float, optional
        Rows in clusters of less mass get the label -1, and ``n_clusters`` counts only the others.
    connectivity : array, sparse matrix or callable, optional
        A graph over the rows, or a function from rows to one. Only its neighbours merge, unless
        ``n_clusters`` is less than its number of connected components, which gives a warning.
    p : float
        The power of the Minkowski metric.
    memory_budget : float, optional
        The most bytes to spend on stored distances. The default is a share of what is free.
    memory : str or joblib.Memory, optional
        A cache for the tree.
    compute_full_tree, compute_distances
        Accepted for scikit-learn's sake. The full tree and its distances are always computed.
    verbose : bool
        Show a progress bar.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Numbered as by :func:`cut`.
    n_clusters_, n_leaves_, n_connected_components_ : int
    candidates_ : list of (n_clusters, score)
        Numbers of clusters worth a look, best first.
    linkage_matrix_ : array of shape (n - 1, 4)
        The whole tree, in SciPy's form.
    children_, distances_ : arrays of shape (n - 1, 2) and (n - 1,)
        The same tree, in scikit-learn's form.
    device_ : str
        Where the work was done.

    Examples
    --------
    >>> model = AgglomerativeClustering(2).fit([[0.0], [1.0], [8.0], [10.0]])
    >>> model.labels_, model.cut(3).labels_, model.predict([[7.0]])
    (array([1, 1, 0, 0]), array([0, 0, 1, 2]), array([0]))
    """

    def __init__(
        self,
        n_clusters: int | str | None = 2,
        *,
        metric: MetricLike = "euclidean",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        min_cluster_size: float | None = None,
        connectivity: Any = None,
        p: float = 2.0,
        memory_budget: float | None = None,
        memory: Any = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = False,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.min_cluster_size = min_cluster_size
        self.connectivity = connectivity
        self.p = p
        self.memory_budget = memory_budget
        self.memory = memory
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances
        self.verbose = verbose
        self.device = device

    @uncompiled_if_small
    @entry_point
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree and cut it. A whole ``sample_weight`` acts as merged copies of a row."""
        method, metric = linkage_named(self.linkage), Metric.named(self.metric, self.p)
        method.check(metric)
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        array = X if sparse.is_sparse_matrix(X) else inputs.as_array(X)
        inputs.check_shape(array.shape)
        n = array.shape[0]
        if self.distance_threshold is None:
            inputs.cluster_count(cuts.fewest_clusters(self.n_clusters), n)
        else:
            inputs.real_number(self.distance_threshold, "distance_threshold")
        weight = inputs.as_weights(sample_weight, n, method)
        cuts.as_min_size(self.min_cluster_size, n if weight is None else weight.sum())
        with progress.shown(self.verbose, f"{method.name} linkage", n - 1, "merges"):
            if metric.name == "precomputed" and sparse.is_sparse_matrix(X):
                check_device(self.device)
                tree, parts = self._build_on_graph(X, weight, method)
                rows = np.empty((n, 0))
            elif metric.name == "precomputed":
                check_device(self.device)
                distances = condensed_form(to_host(array), "X")
                tree, parts = self._build(X, distances, weight, method, metric)
                rows = np.empty((n, 0))
            else:
                job = linkage_job(n, array.shape[1], method, metric)
                if self.connectivity is not None:
                    job = HOST_JOB
                as_is = takes_float32(method, metric) and self.connectivity is None
                with inputs.working_rows(
                    array, self.device, metric, job=job, takes_float32=as_is
                ) as rows:
                    inputs.warn_if_distances(rows)
                    metric = metric.fitted(rows, inputs.weights_to_device(weight, rows))
                    tree, parts = self._build(
                        X, inputs.transformed(rows, metric), weight, method, metric
                    )
                    rows = metric.linear(rows)
        self._check_columns(X, reset=True)
        self._fitted = replace(FittedRows.copied(rows, metric, X), weight=weight)
        self.device_, self.n_leaves_, self.n_connected_components_ = device_name(rows), n, parts
        self.linkage_matrix_ = self._fitted.origin.receive(tree)
        self.children_ = self._fitted.origin.receive(tree[:, :2].astype(np.int64))
        self.distances_ = self._fitted.origin.receive(tree[:, 2].copy())
        return self._label(tree)

    def _build(
        self, X: Any, data: Array, weight: HostArray | None, method: Linkage, metric: Metric
    ) -> tuple[HostArray, int]:
        """Return the tree over rows or condensed distances, and the graph's number of parts."""
        budget, cached = inputs.as_budget(self.memory_budget), check_memory(self.memory).cache
        if self.connectivity is None and data.ndim == 2:
            return cached(tree_of_rows)(
                data, inputs.weights_to_device(weight, data), method, metric, budget
            ), 1
        data = to_host(data)
        n = len(data) if data.ndim == 2 else inputs.as_array(X).shape[0]
        weight = np.ones(n) if weight is None else weight
        if self.connectivity is None:
            return cached(tree_of_distances)(data, weight, method, budget), 1
        if method.on_means and data.ndim == 1:
            raise ValueError(
                f"With connectivity, the {method.name} linkage needs rows, so it cannot use the "
                "metric 'precomputed'."
            )
        graph = self._connectivity_of(X, n)
        if not weight.all():
            raise ValueError("With connectivity, no sample_weight may be zero.")
        result: tuple[HostArray, int] = cached(connected_tree)(
            data, weight, graph, method, metric, budget
        )
        return result

    def _build_on_graph(
        self, X: Any, weight: HostArray | None, method: Linkage
    ) -> tuple[HostArray, int]:
        """Return the tree over sparse distances, and their graph's number of parts."""
        n = X.shape[0]
        edges = sparse.as_edges(X, "X")
        if self.connectivity is not None:
            allowed = self._connectivity_of(X, n).tocsr() != 0
            edges = edges.at((allowed + allowed.T)[edges.left, edges.right])
        return tree_of_edges(edges, np.ones(n) if weight is None else weight, method)

    def _connectivity_of(self, X: Any, n: int) -> Any:
        given = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        graph = inputs.as_graph(given, "connectivity")
        if graph.shape != (n, n):
            raise ValueError(f"connectivity must have shape ({n}, {n}), not {graph.shape}.")
        return graph

    def _label(self, tree: HostArray) -> Self:
        parts = self.n_connected_components_
        min_size = cuts.as_min_size(self.min_cluster_size)
        if self.distance_threshold is None:
            labels = cut_tree(tree, self.n_clusters, min_size, self._fitted.weight)
            if parts > 1 and _spans_components(labels, cut_to(tree, parts)):
                warnings.warn(
                    f"The graph has {parts} connected components, so n_clusters="
                    f"{self.n_clusters} merges some that no edge joins.",
                    stacklevel=3,
                )
        else:
            done = subtree_heights(tree) < self.distance_threshold
            done[len(tree) - (parts - 1) :] = False  # The last merges join the components.
            labels = without_small(flat_labels(tree, done), min_size, self._fitted.weight)
        self.labels_, self.n_clusters_ = self._fitted.origin.receive(labels), int(labels.max()) + 1
        return self

    def cut(self, n_clusters: int | str | None = None, *, height: float | None = None) -> Self:
        """Return a fitted copy with another cut of the same tree, as by :func:`cut`."""
        cuts.check_one_cut(n_clusters, height, "height")
        threshold = None
        if height is not None:  # A merge at the height itself is kept, but not at the threshold.
            threshold = math.nextafter(inputs.real_number(height, "height"), math.inf)
        twin = self._fitted_copy(n_clusters=n_clusters, distance_threshold=threshold)
        return twin._label(self._tree())

    @property
    def candidates_(self) -> list[Candidate]:
        """Numbers of clusters worth a look, best first, by how long their clusters last."""
        return rank_cuts(self._tree(), cuts.as_min_size(self.min_cluster_size), self._fitted.weight)

    def _tree(self) -> HostArray:
        check_is_fitted(self)
        tree: HostArray = inputs.as_float64(to_host(inputs.as_array(self.linkage_matrix_)))
        return tree

    @entry_point
    def predict(self, X: Any) -> Array:
        """Return the label of the nearest fitted row.

        With ``metric="precomputed"``, ``X`` holds the distances to the fitted rows.
        """
        check_is_fitted(self)
        return self._fitted.labels_for(self, X, self.labels_)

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


def _spans_components(labels: HostArray, components: HostArray) -> bool:
    """Say whether any cluster has rows in two components."""
    members = labels != OUTLIER
    component_of = np.empty(len(labels), np.int64)
    component_of[labels[members]] = components[members]
    return bool((component_of[labels[members]] != components[members]).any())
