"""The global step: cluster a summary's subclusters, each with its mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuclust._backends.devices import clusters_to_device
from gpuclust._backends.routing import entry_point, select_device
from gpuclust._backends.transfer import clusters_to_host
from gpuclust._core.bits import NOT_BITS
from gpuclust._core.candidates import Candidate, rank_cuts
from gpuclust._core.cluster_ids import inherit_ids
from gpuclust._core.clusters import Clusters, from_rows, renumbered, subset
from gpuclust._core.criteria import SUM, merge_cost
from gpuclust._core.cuts import OUTLIER, cut_to_large, without_small
from gpuclust._core.dendrogram import flat_labels, linkage_matrix, subtree_heights
from gpuclust._core.linkages import LINKAGES
from gpuclust._core.metrics import Metric, directions
from gpuclust._linkage.agglomerate import linkage_job, merge_clusters, tree_of_rows
from gpuclust._linkage.greedy.bounds import merge_under_bounds
from gpuclust._neighbors.groups import merged_by_label
from gpuclust._neighbors.nearest import nearest_among
from gpuclust._streaming.stream import Stream
from gpuclust._streaming.windowed_hac import check_weights
from gpuclust._typing import Device, HostArray

_FEW = 256  # subclusters, for which a tree takes less time than choosing a route to it
_KMEANS_RUNS = 10  # at most, to find clusters that are all large


class GlobalParams(NamedTuple):
    """How to cluster the subclusters."""

    n_clusters: Any  # a number; "auto"; None, to leave them apart; or a scikit-learn clusterer
    linkage: str
    metric: Metric
    kmeans_seed: int | None  # to use k-means
    device: Device
    min_size: float | None = None
    height: float | None = None  # at which to cut the tree, in place of ``n_clusters``


class Lineage(NamedTuple):
    """The clustering whose lasting ids were last read, which the next inherits them from."""

    subclusters: Clusters
    subcluster_ids: HostArray  # the id of each one's cluster, or -1
    n_rows_seen: int
    n_ids_issued: int
    cluster_ids: HostArray | None  # by label, for as long as that clustering is the current one


def fitted_to_subclusters(metric: Metric, subclusters: Clusters) -> Metric:
    """Return the metric between subclusters' means. One for bits refuses other rows."""
    if not metric.is_for_bits:
        return metric.fitted(subclusters.mean, subclusters.weight)
    weight, mean, _, sse, _ = clusters_to_host(subclusters)
    # Of all the values from 0 to 1 that have some mean, only bits have this much variance.
    of_bits = np.sum(mean * (1 - mean), axis=1)
    if np.abs(mean - 0.5).max() > 0.5 + 1e-9 or not np.allclose(sse / weight, of_bits):
        raise ValueError(NOT_BITS.format(metric.name))
    return metric.for_means(mean.shape[1])


@dataclass
class GlobalClustering:
    """The results of a finished stream, each worked out when it is first wanted."""

    stream: Stream
    params: GlobalParams

    def with_params(self, params: GlobalParams) -> "GlobalClustering":
        """Return another clustering of the same subclusters, which shares the tree if it can."""
        other = GlobalClustering(self.stream, params)
        same_tree = (params.linkage, params.metric) == (self.params.linkage, self.params.metric)
        if same_tree and "tree" in vars(self):
            other.tree = self.tree
        return other

    @cached_property
    def subclusters(self) -> Clusters:
        """The subclusters, on the host."""
        return renumbered(self.stream.subclusters())

    @cached_property
    def transposed_centres(self) -> HostArray:
        """The subclusters' means, a column to a row."""
        return np.ascontiguousarray(self.subclusters.mean.T)

    @cached_property
    @entry_point
    def tree(self) -> HostArray:
        """The linkage matrix over the subclusters."""
        held = self.subclusters
        method = LINKAGES[self.params.linkage]
        metric = self.params.metric
        check_weights(held.weight, method.name)
        m, d = held.mean.shape
        plain = metric.name in ("euclidean", "sqeuclidean")
        if plain and method.on_means and method.criterion.placement != SUM and m <= _FEW:
            merges = merge_under_bounds(subset(held, held.first_row), method.criterion, 1)
            return linkage_matrix(method.finished(merges, m), m)
        like = select_device(np.empty(0), self.params.device, linkage_job(m, d, method, metric))
        held = clusters_to_device(held, like)
        if plain:
            return linkage_matrix(merge_clusters(held, method, metric, None), m)
        metric = fitted_to_subclusters(metric, held)
        points = metric.linear(held.mean)
        points = directions(points)[0] if metric.is_angular else points
        return tree_of_rows(points, held.weight, method, metric, None)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Numbers of clusters worth a look, best first."""
        weight = self.subclusters.weight
        min_size = self.params.min_size
        return rank_cuts(self.tree, min_size, weight, self.stream.seen, self._leaf_heights())

    def _leaf_heights(self) -> HostArray:
        """Return the height at which each subcluster would form, were it two equal points."""
        weight, sse = self.subclusters.weight, self.subclusters.sse
        method = LINKAGES[self.params.linkage]
        metric = self.params.metric
        d2 = 4 * sse / weight
        if metric.name not in ("euclidean", "sqeuclidean") or method.criterion.placement == SUM:
            return np.where(sse > 0, np.inf, 0.0)  # A spread in this metric is not known.
        if not method.on_means:
            return np.asarray(metric.report(d2))
        half = np.maximum(weight, 2) / 2
        zero = np.zeros(len(weight))
        return method.heights(merge_cost(method.criterion.cost, d2, half, zero, half, zero))

    @cached_property
    def labels(self) -> HostArray:
        """Each subcluster's cluster, or -1 for an outlier."""
        wanted, min_size = self.params.n_clusters, self.params.min_size
        weight = self.subclusters.weight
        everyone = np.arange(len(weight))
        if self.params.height is not None:
            done = subtree_heights(self.tree) <= self.params.height
            return without_small(flat_labels(self.tree, done), min_size, weight)
        if hasattr(wanted, "fit_predict"):
            return without_small(self._labels_from(wanted, everyone), min_size, weight)
        if wanted == "auto":
            wanted = self.candidates[0].n_clusters
        if wanted is None or (wanted >= len(weight) and min_size is None):
            return without_small(everyone, min_size, weight)
        if self.params.kmeans_seed is None:
            return cut_to_large(self.tree, wanted, min_size, weight)
        return self._kmeans_labels(wanted)

    def _kmeans_labels(self, k: int) -> HostArray:
        """Run k-means, and again on the rest if it spent clusters on outliers."""
        from sklearn.cluster import KMeans

        kmeans = KMeans(k, n_init=10, random_state=self.params.kmeans_seed)
        weight, min_size = self.subclusters.weight, self.params.min_size
        members = np.arange(len(weight))
        for _ in range(_KMEANS_RUNS):
            labels = np.full(len(weight), OUTLIER)
            few = len(members) <= k
            labels[members] = np.arange(len(members)) if few else self._labels_from(kmeans, members)
            labels = without_small(labels, min_size, weight)
            n_before = len(members)
            members = np.flatnonzero(labels != OUTLIER)
            if len(members) == n_before or weight[members].sum() < k * (min_size or 0):
                break
        return labels

    def _labels_from(self, clusterer: Any, members: HostArray) -> HostArray:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        weighs = has_fit_parameter(clusterer, "sample_weight")
        held = subset(self.subclusters, members)
        options = {"sample_weight": held.weight} if weighs else {}
        labels = np.array(clone(clusterer).fit_predict(held.mean, **options), np.int64)
        labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
        return labels

    @cached_property
    def clusters(self) -> Clusters:
        """The clusters, in order of label."""
        members = np.flatnonzero(self.labels >= 0)
        if len(members) == 0:
            return subset(self.subclusters, members)
        leaders = np.unique(self.labels[members], return_index=True)[1]
        return merged_by_label(subset(self.subclusters, members), self.labels[members], leaders)

    def lineage_after(self, last: Lineage | None) -> Lineage:
        """Give the clusters lasting ids, inherited from the last clustering that had any."""
        k = int(self.labels.max()) + 1
        if last is None:
            ids, n_issued = np.arange(k), k
        else:
            ids, n_issued = inherit_ids(k, *self._overlaps(last), last.n_ids_issued)
        subcluster_ids = np.append(ids, -1)[self.labels]  # Noise has the label -1, and so that id.
        return Lineage(self.subclusters, subcluster_ids, self.stream.seen, n_issued, ids)

    def _overlaps(self, last: Lineage) -> tuple[HostArray, HostArray, HostArray]:
        """Return the label now, the id then and the weight of each old subcluster that counts.

        One counts for the cluster nearest to it. Once it has faded, it counts only if that
        cluster lies where it did, so a cluster that vanished passes on no id.
        """
        old = last.subclusters
        nearest, d2 = nearest_among(old, from_rows(self.subclusters.mean))
        labels = self.labels[nearest]
        variance = np.append(self.clusters.sse / self.clusters.weight, 0)
        counts = d2 <= variance[labels]
        counts[self.stream.aged(old, self.stream.seen - last.n_rows_seen).first_row] = True
        counts &= (labels >= 0) & (last.subcluster_ids >= 0)
        return labels[counts], last.subcluster_ids[counts], old.weight[counts]
