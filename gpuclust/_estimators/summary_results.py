"""What ``Birch`` or ``StreamingHAC`` has learnt, and what is read from it on demand."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from gpuclust._backends.devices import ArrayOrigin
from gpuclust._backends.routing import entry_point
from gpuclust._core.dendrogram import subtree_heights
from gpuclust._estimators.incremental import LazyResults, if_computed
from gpuclust._streaming.global_clustering import GlobalClustering, GlobalParams, Lineage
from gpuclust._streaming.labelling import Labeller, Scorer, ScreenedLabeller
from gpuclust._streaming.refining import Refined
from gpuclust._streaming.stream import Stream
from gpuclust._typing import Array, HostArray
from gpuclust._validation import cuts, inputs


class LastBatch(NamedTuple):
    """What ``labels_`` is made from. All are None if there are no labels."""

    rows: HostArray | None = None  # of a small batch
    chunks: Any = None  # of a Dask collection
    nearest: HostArray | None = None  # each row's nearest subcluster


@dataclass(eq=False)
class SummaryResults(LazyResults):
    """A stream, which is never changed in place, and the global step to take on it."""

    stream: Stream
    params: GlobalParams
    last_batch: LastBatch = LastBatch()  # noqa: RUF009 (It is immutable.)
    lineage: Lineage | None = None
    refined: Refined | None = None
    #: The stream at the last refresh, which the global step is taken on. By default, all of it.
    snapshot: Stream | None = None
    #: The model's parameters, if the update that made these results checked them all.
    accepted_params: tuple[Any, ...] | None = None

    @property
    def clustered_stream(self) -> Stream:
        """The stream that the results are of."""
        return self.snapshot or self.stream

    def continued(self, origin: ArrayOrigin, stream: Stream) -> "SummaryResults":
        """Return the results of a longer stream that keeps this global step, and its ids."""
        results = SummaryResults(
            origin, stream, self.params, lineage=self.lineage, snapshot=self.clustered_stream
        )
        if clustering := if_computed(self, "clustering"):
            results.clustering = clustering
        return results

    def refreshed(self, params: GlobalParams) -> "SummaryResults":
        """Return the results of another global step on all the rows so far."""
        if self.clustered_stream.n_rows == self.stream.n_rows:
            return self.with_params(params)
        rows_only = self.last_batch._replace(nearest=None)  # Those were of the old subclusters.
        return SummaryResults(self.origin, self.stream, params, rows_only, self.past_lineage)

    @property
    def past_lineage(self) -> Lineage | None:
        """The lineage, as the next results take it over."""
        if self.lineage is None or self.lineage.cluster_ids is None:
            return self.lineage
        return self.lineage._replace(cluster_ids=None)

    def with_params(self, params: GlobalParams) -> Self:
        """Return the results of another global step on the same subclusters."""
        results = replace(
            self, params=params, lineage=self.past_lineage, refined=None, accepted_params=None
        )
        if clustering := if_computed(self, "clustering"):
            results.clustering = clustering.with_params(params)
        return results

    @cached_property
    @entry_point
    def clustering(self) -> GlobalClustering:
        """The global step, on the stream as if it ended here."""
        if self.clustered_stream.n_rows == 0:
            raise NotFittedError("No row so far has had any weight.")
        if self.snapshot is not None:
            return GlobalClustering(self.snapshot.caught_up().finished(), self.params)
        self.stream = self.stream.caught_up()  # The same stream, so the work is not done twice.
        return GlobalClustering(self.stream.finished(), self.params)

    @property
    def finder(self) -> Labeller:
        """Finds each row's nearest subcluster."""
        return Labeller(self.clustering.stream.scaling, self.clustering.subclusters.mean)

    @property
    def labeller(self) -> Labeller:
        """Finds each row's cluster."""
        if self.refined is not None:
            return self.labeller_around(self.refined.centres)
        return self._by_subcluster()

    def labeller_around(self, centres: HostArray) -> Labeller:
        """Return a labeller by the nearest of some centres, under which outliers stay outliers."""
        if self.params.min_size is None or self.clustering.labels.min() >= 0:
            return Labeller(self.clustering.stream.scaling, centres)
        return ScreenedLabeller(self._by_subcluster(), centres)

    def _by_subcluster(self) -> Labeller:
        clustering = self.clustering
        return Labeller(clustering.stream.scaling, clustering.subclusters.mean, clustering.labels)

    @property
    def scorer(self) -> Scorer:
        """Finds each row's distance to the nearest subcluster."""
        clustering = self.clustering
        return Scorer(clustering.stream.scaling, clustering.subclusters, self.params.metric)

    def leave_device(self) -> None:
        """Hold nothing on a GPU that the rows only visited, so that a pickle needs none."""
        if self.origin.sample is None:
            self.stream = self.stream.on_host()
            self.snapshot = self.snapshot and self.snapshot.on_host()
            if clustering := if_computed(self, "clustering"):
                clustering.stream = clustering.stream.on_host()

    def nearest_subclusters(self) -> HostArray | None:
        """Return those of the last batch's rows, which are then kept only for a later refresh."""
        rows = self.last_batch.rows
        if rows is not None and self.last_batch.nearest is None:
            kept = None if self.snapshot is None else rows
            self.last_batch = LastBatch(rows=kept, nearest=self.finder.label(rows))
        return self.last_batch.nearest

    @cached_property
    def labels(self) -> Array:
        """The labels of the last batch, in its own library."""
        clustering = self.clustering
        if self.last_batch.chunks is not None:
            labeller = self.labeller
            chunks = self.last_batch.chunks
            return chunks.map(labeller.label, self.params.device, labeller.job(chunks.n))
        if (nearest := self.nearest_subclusters()) is None:
            raise AttributeError(
                "There are no labels_ with compute_labels=False, or once the subclusters have "
                "changed with no new rows, as in merge."
            )
        if self.refined is not None:
            return self.origin.receive(self.refined.labels)
        return self.origin.receive(clustering.labels.take(nearest))

    def cluster_ids(self) -> HostArray:
        """Return each label's lasting id."""
        if self.lineage is None or self.lineage.cluster_ids is None:
            self.lineage = self.clustering.lineage_after(self.lineage)
        assert self.lineage.cluster_ids is not None
        return self.lineage.cluster_ids

    def warn_if_few_subclusters(self) -> bool:
        """Warn if there are fewer subclusters than clusters wanted, and say whether there are."""
        subclusters = self.clustering.subclusters
        k, m = self.params.n_clusters, len(subclusters.first_row)
        if not isinstance(k, int) or k <= m:
            return False
        cause = "subclusters" if subclusters.sse.any() else "distinct rows"
        warnings.warn(
            f"n_clusters={k} is more than the {m} {cause}, so there are only {m} clusters.",
            ConvergenceWarning,
            stacklevel=4,
        )
        return True

    def cluster_now(self) -> None:
        """Take the global step, and warn if the rows cannot form the clusters wanted."""
        labels = self.clustering.labels  # Any error belongs to this call, not to a later read.
        k = self.params.n_clusters
        if self.warn_if_few_subclusters() or not isinstance(k, int):
            return
        cuts.warn_if_few_large(k, int(labels.max()) + 1, self.params.min_size)
        if self.params.kmeans_seed is None:
            n_distinct = int(np.count_nonzero(subtree_heights(self.clustering.tree))) + 1
            inputs.warn_if_few_distinct(k, n_distinct)
