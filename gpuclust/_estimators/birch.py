"""``Birch``."""

import math
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gpuclust._api.neighbors import row_metric
from gpuclust._backends.routing import LIGHT_JOB, entry_point
from gpuclust._birch.batch_summary import BatchSummary, block_rows, suits_batches
from gpuclust._birch.calibration import SCALES, Calibration
from gpuclust._birch.cf_tree import Limits
from gpuclust._birch.tree_summary import NO_CAP, TreeSummary
from gpuclust._core.clusters import empty_clusters
from gpuclust._core.linkages import linkage_named
from gpuclust._core.metrics import MetricLike
from gpuclust._estimators.base import seed_of
from gpuclust._estimators.summarising import Summarising
from gpuclust._streaming.global_clustering import GlobalParams
from gpuclust._streaming.stream import Stream, Summary
from gpuclust._streaming.windowed_hac import Window
from gpuclust._typing import Array, Device
from gpuclust._validation import cuts, inputs


class Birch(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Summarising):
    """BIRCH: summarise the rows in one pass as subclusters of bounded radius, and cluster those.

    Parameters
    ----------
    threshold : float, "auto" or "isodata"
        The largest radius of a subcluster. ``"auto"`` starts at 0. ``"isodata"`` is the split
        between the low and the high values in a random half of the rows. Any threshold grows
        when the subclusters would pass ``max_subclusters``.
    branching_factor : int
        The most entries in a node of the tree.
    n_clusters : int, "auto", None or clusterer
        ``"auto"`` takes the first of ``candidates_``. None leaves each subcluster as a cluster.
        A scikit-learn clusterer is run on their centres.
    min_cluster_size : float, optional
        Rows in clusters of less mass get the label -1, and ``n_clusters`` counts only the others.
    max_subclusters : int, None or "auto"
        ``"auto"`` is ``max(2000, 20 * n_clusters)`` with ``threshold="auto"``, and otherwise None.
    scale : {None, "minmax", "standard"}
        Rescale each column. ``fit`` learns this, and the isodata threshold, from all rows;
        ``partial_fit`` from the first 4,096.
    global_clustering : {"hierarchical", "kmeans"}
        How to cluster the subclusters. Both weigh each by its mass.
    linkage, metric, p
        For the hierarchical step, as in :class:`AgglomerativeClustering`.
    refine : int
        Passes in which ``fit`` gives each row to the nearest cluster centre, and moves the centres.
    algorithm : {"auto", "tree", "batch"}
        Insert one row at a time into a CF-tree, on the host; or a block at a time, on any device.
        ``"auto"`` is ``"batch"`` for a large, capped summary: by default, from 128 columns.
    half_life : float, optional
        The number of later rows after which a row weighs half as much.
    refresh_every : int, optional
        In ``partial_fit``, take the global step only once in so many rows, and give its results
        until the next. By default, results are of all the rows so far.
    compute_labels : bool
        Whether to give ``labels_``, which takes another pass in ``fit``.
    random_state : int, RandomState or None
        For the isodata sample and for k-means.
    verbose : bool
        Show a progress bar.
    device : {"auto", "cpu", "cuda"}
        Where to work.

    Attributes
    ----------
    labels_, n_clusters_, cluster_ids_, cluster_features_, cluster_centers_
        The clusters. Without refining, a row's label is that of its nearest subcluster.
    candidates_ : list of (n_clusters, score)
        Numbers of clusters worth a look, best first.
    subcluster_features_, subcluster_centers_, subcluster_labels_, linkage_matrix_
        The summary, and the tree over it.
    threshold_ : float
        The threshold now, which no subcluster's radius exceeds.
    offset_, scale_ : arrays of shape (d,)
        The summary is of ``(X - offset_) / scale_``.
    n_samples_seen_ : int
    device_ : str
        Where the summary was built.

    Examples
    --------
    >>> model = Birch(threshold=1.0, n_clusters=2).fit([[0.0], [1.0], [4.0], [20.0], [21.0]])
    >>> model.subcluster_centers_[:, 0], model.labels_
    (array([ 0.5,  4. , 20.5]), array([0, 0, 0, 1, 1]))
    """

    _fixed_by_first_rows = (
        "threshold",
        "branching_factor",
        "max_subclusters",
        "scale",
        "algorithm",
        "half_life",
    )

    def __init__(
        self,
        *,
        threshold: float | str = "auto",
        branching_factor: int = 50,
        n_clusters: Any = 3,
        min_cluster_size: float | None = None,
        max_subclusters: int | str | None = "auto",
        scale: str | None = None,
        global_clustering: str = "hierarchical",
        linkage: str = "ward",
        metric: MetricLike = "euclidean",
        p: float = 2.0,
        refine: int = 0,
        algorithm: str = "auto",
        half_life: float | None = None,
        refresh_every: int | None = None,
        compute_labels: bool = True,
        random_state: Any = 0,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.max_subclusters = max_subclusters
        self.scale = scale
        self.global_clustering = global_clustering
        self.linkage = linkage
        self.metric = metric
        self.p = p
        self.refine = refine
        self.algorithm = algorithm
        self.half_life = half_life
        self.refresh_every = refresh_every
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    def _global_params(self) -> GlobalParams:
        k, method = self.n_clusters, linkage_named(self.linkage)
        if k is not None and not hasattr(k, "fit_predict"):
            k = cuts.count_or_auto(k)
        metric = row_metric(self.metric, self.p, "Birch")
        method.check(metric)
        metric.check_for_means("Birch")
        if metric.restricts_values and self.scale is not None:
            raise ValueError(f"The {metric.name} metric needs unscaled values: use scale=None.")
        how = inputs.one_of(self.global_clustering, "global_clustering", ("hierarchical", "kmeans"))
        return GlobalParams(
            k,
            method.name,
            metric,
            seed_of(self.random_state) if how == "kmeans" else None,
            self.device,
            cuts.as_min_size(self.min_cluster_size),
        )

    def _refinements(self) -> int:
        return inputs.whole_number(self.refine, "refine", 0)

    def _empty_stream(self, d: int) -> Stream:
        branching = inputs.whole_number(self.branching_factor, "branching_factor", 2)
        rule, threshold, k = None, 0.0, self._global_params().n_clusters
        if isinstance(self.threshold, str):
            rule = inputs.one_of(self.threshold, "threshold, if not a number,", ("auto", "isodata"))
        else:
            threshold = min(inputs.real_number(self.threshold, "threshold"), 1e100)
        k, cap = k if isinstance(k, int) else 1, NO_CAP
        if self.max_subclusters == "auto":
            cap = max(2000, 20 * k) if rule == "auto" else cap
        elif self.max_subclusters is not None:
            cap = inputs.whole_number(self.max_subclusters, "max_subclusters", max(k, 2))
        algorithm = inputs.one_of(self.algorithm, "algorithm", ("auto", "tree", "batch"))
        limits = Limits(threshold, 0.0, branching, cap, max(k, cap // 5), balanced=cap < NO_CAP)
        large = suits_batches(cap, d, self._half_life())
        summary: Summary
        if algorithm == "batch" or (algorithm == "auto" and large):
            summary = BatchSummary(limits, empty_clusters(0, d), block_rows(d))
        else:
            summary = TreeSummary.empty(d, limits)
        calibration = None
        if inputs.one_of(self.scale, "scale", SCALES) or rule == "isodata":
            calibration = Calibration(self.scale, rule == "isodata", seed_of(self.random_state))
        return Stream(summary, self._half_life(), calibration)

    def _size_when_full(self, stream: Stream) -> int:
        assert isinstance(stream.summary, TreeSummary | BatchSummary)
        cap = stream.summary.limits.max_subclusters
        return cap if self.threshold == "auto" and cap < NO_CAP else 0

    def _adapted(self, stream: Stream, params: GlobalParams) -> Stream:
        assert not isinstance(stream.summary, Window)
        k, limits = params.n_clusters, stream.summary.limits
        if (
            not isinstance(k, int)
            or k <= limits.min_subclusters
            or limits.max_subclusters == NO_CAP
        ):
            return stream
        if k > limits.max_subclusters:
            raise ValueError(
                f"n_clusters={k} is more than the {limits.max_subclusters} subclusters that this "
                "stream keeps. "
                "Lower it, or call fit to start again."
            )
        stream = stream.caught_up().copy()
        assert not isinstance(stream.summary, Window)
        stream.summary.limits = stream.summary.limits._replace(min_subclusters=k)
        return stream

    @entry_point
    def transform(self, X: Any) -> Array:
        """Return the distance from each row, after any scaling, to each subcluster's centre."""
        finder = self._fitted_results.finder
        source = self._checked_source(X, self._results.origin, "transform")
        m = len(finder.centres)
        return source.map(finder.distances, self.device, LIGHT_JOB, width=m)

    @property
    def threshold_(self) -> float:
        """A radius that no subcluster exceeds: ``threshold``, until the summary is condensed."""
        summary, held = self._clustering.stream.summary, self._clustering.subclusters
        assert not isinstance(summary, Window)
        threshold = summary.limits.threshold
        ward_threshold = summary.limits.ward_threshold
        if ward_threshold == 0:
            return threshold
        return max(threshold, math.sqrt(max(ward_threshold, (held.sse / held.weight).max())))

    @property
    def offset_(self) -> Array:
        """What scaling takes from each column."""
        scaling = self._clustering.stream.scaling
        return self._fitted_array(scaling.offset if scaling else np.zeros(self.n_features_in_))

    @property
    def scale_(self) -> Array:
        """What scaling then divides each column by."""
        scaling = self._clustering.stream.scaling
        return self._fitted_array(scaling.spread if scaling else np.ones(self.n_features_in_))

    @property
    def _n_features_out(self) -> int:
        return len(self._clustering.subclusters.first_row)
