"""How ``Birch`` and ``StreamingHAC`` take rows: all but the summary that these enter."""

from collections.abc import Callable
from functools import cache, partial
from operator import add, attrgetter
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gpuclust import _progress as progress
from gpuclust._api.sources import Source, source_of
from gpuclust._backends.memory import require
from gpuclust._backends.routing import entry_point
from gpuclust._backends.transfer import to_host
from gpuclust._birch.tree_summary import AssignmentLog
from gpuclust._core.bits import NOT_BITS, are_bits
from gpuclust._core.linkages import LINKAGES
from gpuclust._core.metrics import Metric
from gpuclust._estimators import row_by_row
from gpuclust._estimators.summary_attributes import SummaryAttributes
from gpuclust._estimators.summary_passes import last_batch_of, refine
from gpuclust._estimators.summary_results import LastBatch, SummaryResults
from gpuclust._streaming import refresh
from gpuclust._streaming.global_clustering import GlobalParams
from gpuclust._streaming.stream import Stream
from gpuclust._typing import Array
from gpuclust._uncompiled.jobs import uncompiled_if_small
from gpuclust._validation import cuts, inputs
from gpuclust._validation.blocks import Blocks

#: Up to here float64 counts exactly, and the density linkage's squares of sums stay finite.
_LARGEST_COUNT = 2.0**53
#: A mean and its residual, in the summary and in the copies that condensing and clustering make.
_BYTES_A_CENTRE_VALUE = 56


@cache
def _parameter_getter(estimator: Any) -> Callable[[Any], Any]:
    return attrgetter(*estimator._get_param_names())


class Summarising(SummaryAttributes):
    """A clusterer that keeps a bounded summary, and clusters that when a result is read."""

    n_clusters: Any
    min_cluster_size: float | None
    half_life: float | None
    refresh_every: int | None
    compute_labels: bool
    verbose: bool

    def _global_params(self) -> GlobalParams:
        """Check the parameters of the global step."""
        raise NotImplementedError

    def _empty_stream(self, d: int) -> Stream:
        """Check the other parameters."""
        raise NotImplementedError

    def _adapted(self, stream: Stream, params: GlobalParams) -> Stream:
        """Return a stream whose summary will go on serving these parameters, or refuse them."""
        raise NotImplementedError

    def _size_when_full(self, stream: Stream) -> int:
        """Return how many subclusters enough distinct rows would make, or 0 if it is not known."""
        raise NotImplementedError

    def _checked_empty_stream(self, source: Source) -> Stream:
        """Return an empty stream, or refuse at once if the centres for these rows cannot fit."""
        stream = self._empty_stream(source.d)
        count = min(self._size_when_full(stream), source.n)
        job = f"{type(self).__name__}, with {count:,} dense centres in {source.d:,} columns,"
        require(_BYTES_A_CENTRE_VALUE * count * source.d, None, job)
        return stream

    def _refinements(self) -> int:
        return 0

    @uncompiled_if_small
    @entry_point
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Summarise the rows afresh, cluster the summary, and label the rows.

        ``X`` may also be sparse, memory-mapped, in HDF5 or Zarr, or a Dask collection.
        """
        params = self._global_params()
        source = source_of(X, sample_weight)
        stream = self._checked_empty_stream(source)
        n_refinements = self._refinements()
        self._refresh_period()
        self._check_weights(source, params)
        self._check_whole(source, params)
        _check_domain(source, params.metric)
        n_passes = 1 + self.compute_labels + n_refinements
        n_passes += stream.calibration.passes if stream.calibration else 0
        with progress.shown(self.verbose, type(self).__name__, n_passes * source.n, "rows"):
            if stream.calibration:
                stream.calibrated(*stream.calibration.learnt(source.fold))
            log = None
            if isinstance(source, Blocks):
                log = AssignmentLog() if self.compute_labels and source.weight is None else None
                source.summarised(stream, self.device, log)
            else:
                stream = source.summarised(stream, self.device)
            device = source.device_name
            inputs.check_range(source.largest or 0.0)
            results = SummaryResults(source.origin, stream, params)
            results.cluster_now()
            if n_refinements and results.clustering.labels.max() >= 0:
                results.refined = refine(
                    results, source, n_refinements, self.device, self.compute_labels
                )
            if self.compute_labels:
                results.last_batch = last_batch_of(results, source, self.device, log)
        if isinstance(source, Blocks) and source.n == source.d <= source.step:
            inputs.warn_if_distances(next(source.read("cpu"))[1])
        results.leave_device()
        return self._start(X, results, device)

    def partial_fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the summary. With no rows, only take the global step afresh.

        The result does not depend on how the rows are batched. A call that is refused or
        interrupted changes nothing.
        """
        if sample_weight is None and (results := row_by_row.results_after(self, X)):
            self._results = results
            return self
        return self._partial_fit(X, sample_weight)

    @entry_point
    def _partial_fit(self, X: Any, sample_weight: Any) -> Self:
        params = self._global_params()
        if X is None:
            results = self._fitted_results.refreshed(params)
            self._check_fixed_params()
            self._publish(results)
            return self
        source = source_of(X, sample_weight)
        self._check_weights(source, params)
        _check_domain(source, params.metric)
        if not self._is_started:
            stream = self._checked_empty_stream(source)
            results, device = self._results_after(stream, source, params)
            inputs.check_range(source.largest or 0.0)
            return self._start(X, results, device)
        self._check_columns(X, reset=False)
        self._check_fixed_params()
        stream = self._adapted(self._results.stream, params)
        results, device = self._results_after(stream, source, params, self._results)
        if self.refresh_every is not None:
            results.accepted_params = self._update_params
        self._publish(results)
        self.device_ = device
        return self

    def merge(self, other: Self) -> Self:
        """Add the summary of another model, built from other rows. That model is not changed."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge {type(other).__name__} into {type(self).__name__}.")
        ours, theirs = self._fitted_results, other._fitted_results
        if not self._has_columns_of(other):
            raise ValueError("These summaries have different columns, so they cannot be merged.")
        if ours.stream.half_life != theirs.stream.half_life:
            raise ValueError("These summaries have different half-lives, so they cannot be merged.")
        self._check_fixed_params()
        params = self._global_params()
        stream = self._adapted(ours.stream, params).merged(theirs.stream)
        lineage = ours.past_lineage
        if lineage is not None:  # The other's rows took no time.
            lineage = lineage._replace(n_rows_seen=lineage.n_rows_seen + theirs.stream.n_rows)
        self._publish(SummaryResults(ours.origin, stream, params, lineage=lineage))
        return self

    def cut(self, n_clusters: int | str | None = None, *, height: float | None = None) -> Self:
        """Return a fitted copy with another clustering of the same subclusters.

        ``height`` cuts ``linkage_matrix_``. Later updates keep to that cut's number of clusters.
        """
        cuts.check_one_cut(n_clusters, height, "height")
        wanted = None
        if height is None:
            wanted = cuts.count_or_auto(n_clusters)
            inputs.cluster_count(cuts.fewest_clusters(wanted), self._clustering.stream.seen)
        else:
            height = inputs.real_number(height, "height")
        twin = self._fitted_copy()
        min_size = cuts.as_min_size(self.min_cluster_size)
        params = self._results.params._replace(n_clusters=wanted, height=height, min_size=min_size)
        twin._results = self._results.with_params(params)
        twin._results.cluster_now()
        twin.n_clusters = wanted or max(twin.n_clusters_, 1)
        return twin

    def predict(self, X: Any) -> Array:
        """Return the label of each row's nearest subcluster; after refining, its nearest centre."""
        labels = row_by_row.labels(self, X)
        return self._predict(X) if labels is None else labels

    @entry_point
    def _predict(self, X: Any) -> Array:
        labeller = self._fitted_results.labeller
        source = self._checked_source(X, self._results.origin)
        return source.map(labeller.label, self.device, labeller.job(source.n))

    def score_samples(self, X: Any) -> Array:
        """Return minus the distance to the nearest subcluster's centre, after any scaling.

        Lower is more unusual. The rows are not learnt.
        """
        scores = row_by_row.scores(self, X)
        return self._score_samples(X) if scores is None else scores

    @entry_point
    def _score_samples(self, X: Any) -> Array:
        scorer = self._fitted_results.scorer
        source = self._checked_source(X, self._results.origin, "score_samples")
        return source.map(scorer.score, self.device, scorer.job(source.n), width=1)[:, 0]

    def _results_after(
        self,
        stream: Stream,
        source: Source,
        params: GlobalParams,
        last: SummaryResults | None = None,
    ) -> tuple[SummaryResults, str]:
        """Return the results of a stream and some more rows, and the device that those went to.

        The stream is not changed.
        """
        every = self._refresh_period() if isinstance(source, Blocks) else None
        if isinstance(source, Blocks) and source.n <= source.step:
            stream, snapshot, rows = self._extended(stream, source, every)
            kept = np.array(to_host(rows)) if self.compute_labels else None
        else:
            snapshot = kept = None
            with progress.shown(self.verbose, type(self).__name__, source.n, "rows"):
                if isinstance(source, Blocks) and every:
                    stream, snapshot, _ = self._extended(stream, source, every)
                else:
                    stream = source.summarised(stream.copy(), self.device)
        device = source.device_name
        if every and snapshot is None and last is not None:
            results = last.continued(source.origin, stream)
        else:
            lineage = None if last is None else last.past_lineage
            results = SummaryResults(
                source.origin, stream, params, lineage=lineage, snapshot=snapshot
            )
        if kept is not None:
            results.last_batch = LastBatch(rows=kept)
        elif self.compute_labels:
            results.last_batch = last_batch_of(results, source, self.device)
        if device != "cpu":
            results.leave_device()
        return results, device

    def _extended(
        self, stream: Stream, blocks: Blocks, every: int | None
    ) -> tuple[Stream, Stream | None, Array]:
        """Return a longer stream, its snapshot at any refresh on the way, and the last block."""
        snapshot = None
        for span, rows in blocks.read(self.device, stream.summary.job(blocks.n)):
            for batch in blocks.with_weight(span, rows):
                stream, newer = refresh.extended(stream, *batch, every)
                snapshot = newer or snapshot
        return stream, snapshot, rows

    def _publish(self, results: SummaryResults) -> None:
        """Take the next results of a stream, and warn if a new ``n_clusters`` is out of reach."""
        if results.params.n_clusters != self._results.params.n_clusters and results.stream.n_rows:
            results.warn_if_few_subclusters()
        self._results = results

    def _has_columns_of(self, other: Self) -> bool:
        ours = getattr(self, "feature_names_in_", None)
        theirs = getattr(other, "feature_names_in_", None)
        if ours is None or theirs is None:
            return self.n_features_in_ == other.n_features_in_
        return list(ours) == list(theirs)

    def _check_whole(self, source: Source, params: GlobalParams) -> None:
        """Refuse what may do for a batch, but not for all the rows."""
        if isinstance(source, Blocks) and source.weight is not None and not source.weight.any():
            raise ValueError(inputs.NO_WEIGHT)
        if isinstance(params.n_clusters, int):
            inputs.cluster_count(params.n_clusters, source.n)
        if source.weight is None:
            cuts.as_min_size(self.min_cluster_size, source.n)
        if self.compute_labels and isinstance(source, Blocks):
            require(32 * source.n, None, f"Labelling {source.n:,} rows (see compute_labels)")

    def _check_weights(self, source: Source, params: GlobalParams) -> None:
        if params.linkage != "density":
            return
        if self.half_life is not None:
            raise ValueError("The density linkage counts whole rows, so it takes no half_life.")
        if source.weight is not None:
            weight = np.asarray(source.weight)
            inputs.as_weights(weight, source.n, LINKAGES["density"], False)
            if weight.max() > _LARGEST_COUNT:
                raise ValueError(
                    "The density linkage counts whole rows, so sample_weight must be at most "
                    f"2**53, not {weight.max():.3g}."
                )

    @property
    def _update_params(self) -> tuple[Any, ...]:
        """All the parameters' values, which ``get_params`` is too slow to give for each row."""
        estimator: Any = type(self)
        values: tuple[Any, ...] = _parameter_getter(estimator)(self)
        return values

    def _refresh_period(self) -> int | None:
        if self.refresh_every is None:
            return None
        return inputs.whole_number(self.refresh_every, "refresh_every")

    def _half_life(self) -> float | None:
        if self.half_life is not None and inputs.real_number(self.half_life, "half_life") < 1:
            raise ValueError(f"half_life counts rows, and must be at least 1: {self.half_life!r}.")
        return None if self.half_life is None else float(self.half_life)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _check_domain(source: Source, metric: Metric) -> None:
    """Refuse rows that are not the bits, or the places, that a metric needs, before any enters."""
    if metric.restricts_values:
        source.fold(partial(_checked_count, metric), add)


def _checked_count(metric: Metric, rows: Array, _: Any) -> int:
    if metric.is_for_bits and not are_bits(rows):
        raise ValueError(NOT_BITS.format(metric.name))
    return int(metric.linear(rows).shape[0])
