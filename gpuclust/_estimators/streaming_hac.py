"""``StreamingHAC``."""

from gpuclust._core.clusters import empty_clusters
from gpuclust._core.linkages import linkage_named
from gpuclust._core.metrics import Metric
from gpuclust._estimators.summarising import Summarising
from gpuclust._streaming.global_clustering import GlobalParams
from gpuclust._streaming.stream import Stream
from gpuclust._streaming.windowed_hac import WINDOW_LINKAGES, Window, check_weights
from gpuclust._typing import Device
from gpuclust._validation import cuts, inputs

_EUCLIDEAN = Metric("euclidean")
_AUTO_WINDOW = 250


class StreamingHAC(Summarising):
    """Agglomerative clustering in one pass, through a window of clusters.

    Rows fill the window to ``max_window`` clusters, which then merge, cheapest pair first, down
    to ``min_window``. Reading a result merges a copy on down to ``n_clusters``.

    Parameters
    ----------
    n_clusters : int or "auto"
        ``"auto"`` takes the first of ``candidates_``.
    min_cluster_size : float, optional
        Rows in clusters of less mass get the label -1, and ``n_clusters`` counts only the others.
    linkage : {"ward", "centroid", "density", "intra", "inter", "linear_sum"}
        The last four are the paper's criteria, and ``density`` is the one that it proposes.
    min_window, max_window : int, optional
        By default, ``max(100, 10 * n_clusters)``, or 250 with ``"auto"``, and twice that. If only
        one is given, the other is double or half of it. A row's cost grows with the window.
    half_life : float, optional
        The number of later rows after which a row weighs half as much.
    refresh_every : int, optional
        In ``partial_fit``, take the global step only once in so many rows, and give its results
        until the next. By default, results are of all the rows so far.
    compute_labels : bool
        Whether to give ``labels_``, which takes a second pass in ``fit``.
    verbose : bool
        Show a progress bar.
    device : {"auto", "cpu", "cuda"}
        Where to work. A window of up to 1,024 clusters is always merged on the host.

    Attributes
    ----------
    labels_, n_clusters_, cluster_ids_, cluster_features_, cluster_centers_
        The clusters. A row's label is that of its nearest subcluster.
    candidates_ : list of (n_clusters, score)
        Numbers of clusters worth a look, best first.
    subcluster_features_, subcluster_centers_, subcluster_labels_, linkage_matrix_
        What the window holds, and the tree over it.
    n_samples_seen_ : int
    device_ : str
        Where the summary was built.

    Examples
    --------
    >>> model = StreamingHAC(2, min_window=2, max_window=4)
    >>> for batch in ([[0.0], [9.0], [1.0]], [[11.0], [2.0]]):
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_[:, 0], model.predict([[8.0]])
    (array([ 1., 10.]), array([1]))
    """

    _fixed_by_first_rows = ("min_window", "max_window", "half_life")

    def __init__(
        self,
        n_clusters: int | str = 2,
        *,
        min_cluster_size: float | None = None,
        linkage: str = "ward",
        min_window: int | None = None,
        max_window: int | None = None,
        half_life: float | None = None,
        refresh_every: int | None = None,
        compute_labels: bool = True,
        verbose: bool = False,
        device: Device = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.linkage = linkage
        self.min_window = min_window
        self.max_window = max_window
        self.half_life = half_life
        self.refresh_every = refresh_every
        self.compute_labels = compute_labels
        self.verbose = verbose
        self.device = device

    def _global_params(self) -> GlobalParams:
        k = cuts.count_or_auto(self.n_clusters)
        method = linkage_named(self.linkage, WINDOW_LINKAGES)
        min_size = cuts.as_min_size(self.min_cluster_size)
        return GlobalParams(k, method.name, _EUCLIDEAN, None, self.device, min_size)

    def _empty_stream(self, d: int) -> Stream:
        k, max_size = cuts.fewest_clusters(self._global_params().n_clusters), self.max_window
        if max_size is not None:
            max_size = inputs.whole_number(max_size, "max_window", 2)
        if self.min_window is not None:
            min_size = inputs.whole_number(self.min_window, "min_window")
        elif max_size is not None:
            min_size = max(max_size // 2, k)
        else:
            min_size = _AUTO_WINDOW if self.n_clusters == "auto" else max(100, 10 * k)
        max_size = max_size or 2 * min_size
        if not k <= min_size < max_size:
            raise ValueError(
                f"It must hold that n_clusters <= min_window < max_window, but they are {k}, "
                f"{min_size} and {max_size}."
            )
        return Stream(
            Window(self.linkage, min_size, max_size, empty_clusters(0, d)), self._half_life()
        )

    def _size_when_full(self, stream: Stream) -> int:
        assert isinstance(stream.summary, Window)
        return stream.summary.max_size

    def _adapted(self, stream: Stream, params: GlobalParams) -> Stream:
        window = stream.summary
        assert isinstance(window, Window)
        if params.n_clusters != "auto" and params.n_clusters > window.min_size:
            raise ValueError(
                f"n_clusters={params.n_clusters} is more than the {window.min_size} clusters that "
                "this stream's window merges down to. Lower it, or call fit to start again."
            )
        if params.linkage == window.linkage:
            return stream
        stream = stream.caught_up().copy()
        assert isinstance(stream.summary, Window)
        check_weights(stream.subclusters().weight, params.linkage)
        stream.summary.linkage = params.linkage
        return stream
