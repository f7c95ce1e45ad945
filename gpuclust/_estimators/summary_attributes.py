"""The fitted attributes that ``Birch`` and ``StreamingHAC`` share."""

import copy

from gpuclust._api.features import ClusterFeatures, features_of
from gpuclust._core.candidates import Candidate
from gpuclust._core.clusters import Clusters
from gpuclust._estimators.incremental import Incremental
from gpuclust._estimators.summary_results import SummaryResults
from gpuclust._streaming.global_clustering import GlobalClustering
from gpuclust._typing import Array


class SummaryAttributes(Incremental[SummaryResults]):
    """Each attribute is worked out when it is read, and given in the library of the last rows."""

    @property
    def labels_(self) -> Array:
        """The labels of the rows in the last call to ``fit`` or ``partial_fit``."""
        return self._fitted_results.labels

    @property
    def n_clusters_(self) -> int:
        """The number of clusters, which is less than was asked for if subclusters are too few."""
        return int(self._clustering.labels.max()) + 1

    @property
    def candidates_(self) -> list[Candidate]:
        """Numbers of clusters worth a look, best first, by how long their clusters last."""
        return list(self._clustering.candidates)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows so far, not counting those of no weight."""
        return self._fitted_results.stream.n_rows

    @property
    def cluster_ids_(self) -> Array:
        """For each label, an id that lasts from one read of this attribute to the next."""
        return self._fitted_array(self._fitted_results.cluster_ids())

    @property
    def subcluster_features_(self) -> ClusterFeatures:
        """The summary, after any scaling."""
        return features_of(copy.deepcopy(self._clustering.subclusters), self._results.origin)

    @property
    def subcluster_centers_(self) -> Array:
        """The subclusters' means, after any scaling."""
        return self._fitted_array(self._clustering.subclusters.mean)

    @property
    def subcluster_labels_(self) -> Array:
        """Each subcluster's cluster."""
        return self._fitted_array(self._clustering.labels)

    @property
    def linkage_matrix_(self) -> Array:
        """SciPy's matrix for the tree over the subclusters."""
        return self._fitted_array(self._clustering.tree)

    @property
    def cluster_features_(self) -> ClusterFeatures:
        """The clusters, after any scaling."""
        return features_of(copy.deepcopy(self._clusters), self._results.origin)

    @property
    def cluster_centers_(self) -> Array:
        """The clusters' means, in the units of the input."""
        means = self._clusters.mean
        if scaling := self._clustering.stream.scaling:
            means = means * scaling.spread + scaling.offset
        return self._fitted_array(means)

    @property
    def _clustering(self) -> GlobalClustering:
        return self._fitted_results.clustering

    @property
    def _clusters(self) -> Clusters:
        refined = self._fitted_results.refined
        return self._clustering.clusters if refined is None else refined.clusters
