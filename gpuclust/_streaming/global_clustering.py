"""The global step: cluster a summary's subclusters, each with its mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuclust._backends.devices import clusters_to_device
from gpuclust._backends.routing import entry_point, select_device
from gpuclust._core.cluster_ids import inherit_ids
from gpuclust._core.clusters import Clusters, from_rows, renumbered, subset
from gpuclust._core.criteria import SUM
from gpuclust._core.dendrogram import cut_to, linkage_matrix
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


class GlobalParams(NamedTuple):
    """How to cluster the subclusters."""

    n_clusters: Any  # a number; None, to leave them apart; or a scikit-learn clusterer
    linkage: str
    metric: Metric
    kmeans_seed: int | None  # to use k-means
    device: Device


class Lineage(NamedTuple):
    """The clustering whose lasting ids were last read, which the next inherits them from."""

    subclusters: Clusters
    subcluster_ids: HostArray  # the id of each one's cluster, or -1
    n_rows_seen: int
    n_ids_issued: int
    cluster_ids: HostArray | None  # by label, for as long as that clustering is the current one


@dataclass
class GlobalClustering:
    """The results of a finished stream, each worked out when it is first wanted."""

    stream: Stream
    params: GlobalParams

    @cached_property
    def subclusters(self) -> Clusters:
        """The subclusters, on the host."""
        return renumbered(self.stream.subclusters())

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
        metric = metric.fitted(held.mean, held.weight)
        points = metric.linear(held.mean)
        points = directions(points)[0] if metric.is_angular else points
        return tree_of_rows(points, held.weight, method, metric, None)

    @cached_property
    def labels(self) -> HostArray:
        """Each subcluster's cluster. Only a user's clusterer can give -1, for noise."""
        wanted, m = self.params.n_clusters, len(self.subclusters.first_row)
        if hasattr(wanted, "fit_predict"):
            return self._labels_from(wanted)
        if wanted is None or wanted >= m:
            return np.arange(m)
        if self.params.kmeans_seed is None:
            return cut_to(self.tree, wanted)
        from sklearn.cluster import KMeans

        return self._labels_from(KMeans(wanted, n_init=10, random_state=self.params.kmeans_seed))

    def _labels_from(self, clusterer: Any) -> HostArray:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        weighs, held = has_fit_parameter(clusterer, "sample_weight"), self.subclusters
        options = {"sample_weight": held.weight} if weighs else {}
        labels = np.array(clone(clusterer).fit_predict(held.mean.copy(), **options), np.int64)
        labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]
        return labels

    @cached_property
    def clusters(self) -> Clusters:
        """The clusters, in order of label."""
        members = np.flatnonzero(self.labels >= 0)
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
