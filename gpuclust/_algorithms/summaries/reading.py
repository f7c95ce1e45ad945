"""The global step: cluster a summary's subclusters, each with its mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuclust._algorithms.greedy.bounds import merge_under_bounds
from gpuclust._algorithms.groups import merged_by_label
from gpuclust._algorithms.hierarchy import merge_clusters, tree_of_rows
from gpuclust._algorithms.lineage import inherited
from gpuclust._algorithms.summaries.stream import Stream
from gpuclust._backends.devices import clusters_beside, placed
from gpuclust._model.clusters import Clusters, in_order, of_rows, subset
from gpuclust._model.criteria import SUM
from gpuclust._model.dendrogram import cut_to, linkage_matrix
from gpuclust._model.linkages import LINKAGES
from gpuclust._model.metrics import Metric, directions
from gpuclust._search.neighbors import nearest_among
from gpuclust._typing import Device, HostArray

_FEW = 256  # subclusters, for which a tree takes less time than choosing a route to it


class Plan(NamedTuple):
    """How to cluster the subclusters."""

    n_clusters: Any  # a number; None, to leave them apart; or a scikit-learn clusterer
    linkage: str
    metric: Metric
    kmeans_seed: int | None  # to use k-means
    device: Device


class Lineage(NamedTuple):
    """The last reading whose cluster ids were asked for."""

    subclusters: Clusters
    ids: HostArray  # of each subcluster's cluster, or -1
    seen: int
    issued: int


@dataclass
class Reading:
    """The results of a finished stream, each worked out when it is first wanted."""

    stream: Stream
    plan: Plan

    @cached_property
    def subclusters(self) -> Clusters:
        """The subclusters, on the host."""
        return in_order(self.stream.subclusters())

    @cached_property
    def tree(self) -> HostArray:
        """The linkage matrix over the subclusters."""
        held, method, metric = self.subclusters, LINKAGES[self.plan.linkage], self.plan.metric
        m, d = held.mean.shape
        plain = metric.name in ("euclidean", "sqeuclidean")
        if plain and method.on_means and method.criterion.placement != SUM and m <= _FEW:
            merges = merge_under_bounds(subset(held, held.rank), method.criterion, 1)
            return linkage_matrix(method.finished(merges, m), m)
        like = placed(np.empty(0), self.plan.device, m * m * d if metric.is_searchable else 0)
        held = clusters_beside(held, like)
        if plain:
            return linkage_matrix(merge_clusters(held, method, metric, None), m)
        metric = metric.fitted(held.mean, held.weight)
        points = metric.linear(held.mean)
        points = directions(points)[0] if metric.is_angular else points
        return tree_of_rows(points, held.weight, method, metric, None)

    @cached_property
    def labels(self) -> HostArray:
        """Each subcluster's cluster. Only a user's clusterer can give -1, for noise."""
        wanted, m = self.plan.n_clusters, len(self.subclusters.rank)
        if hasattr(wanted, "fit_predict"):
            return self._labels_from(wanted)
        if wanted is None or wanted >= m:
            return np.arange(m)
        if self.plan.kmeans_seed is None:
            return cut_to(self.tree, wanted)
        from sklearn.cluster import KMeans

        return self._labels_from(KMeans(wanted, n_init=10, random_state=self.plan.kmeans_seed))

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

    def named(self, last: Lineage | None) -> tuple[HostArray, Lineage]:
        """Return ids for the clusters, and what the next reading needs to carry them on."""
        k, seen = int(self.labels.max()) + 1, self.stream.seen
        ids, issued = np.arange(k), k
        if last is not None:
            # An old subcluster counts for the cluster nearest to it. Once it has faded, it counts
            # only if that cluster lies where it did, so a cluster that vanished passes on no id.
            old, clusters = last.subclusters, self.clusters
            nearest, d2 = nearest_among(old, of_rows(self.subclusters.mean))
            labels = self.labels[nearest]
            counts = d2 <= np.append(clusters.sse / clusters.weight, 0)[labels]
            counts[self.stream.aged(old, seen - last.seen).rank] = True
            counts &= (labels >= 0) & (last.ids >= 0)
            votes = labels[counts], last.ids[counts], old.weight[counts]
            ids, issued = inherited(k, *votes, last.issued)
        return ids, Lineage(self.subclusters, np.append(ids, -1)[self.labels], seen, issued)
