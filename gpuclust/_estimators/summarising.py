"""What ``Birch`` and ``StreamingHAC`` share: all but how rows enter the summary."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from gpuclust import _progress as progress
from gpuclust._algorithms.groups import pooled
from gpuclust._algorithms.summaries import refining
from gpuclust._algorithms.summaries.labelling import Labeller
from gpuclust._algorithms.summaries.reading import Lineage, Plan, Reading
from gpuclust._algorithms.summaries.stream import Stream
from gpuclust._algorithms.summaries.tree import Trail
from gpuclust._api import inputs
from gpuclust._api.blocks import Blocks
from gpuclust._api.features import ClusterFeatures, features_of
from gpuclust._api.sources import Source, source_of
from gpuclust._backends.devices import device_name, placed
from gpuclust._backends.memory import require
from gpuclust._backends.transfer import to_host
from gpuclust._estimators.base import Clusterer
from gpuclust._model.dendrogram import subtree_heights
from gpuclust._model.linkages import LINKAGES
from gpuclust._typing import Array, Device, HostArray


@dataclass
class Latest:
    """The rows of the last call, or else their nearest subclusters, which ``cut`` relabels."""

    rows: Any = None  # a small batch, or Dask's chunks
    nearest: HostArray | None = None


@dataclass
class Results:
    """A private cache of what has been read since rows last came."""

    plan: Plan
    lineage: Lineage | None = None
    refined: refining.Refined | None = None
    ids: HostArray | None = None
    reading: Reading | None = field(default=None, compare=False)
    labels: Array = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what can be worked out again."""
        return vars(replace(self, reading=None, labels=None))


class Summarising(Clusterer):
    """A clusterer that keeps a bounded summary, and clusters that when a result is read."""

    n_clusters: Any
    half_life: float | None
    compute_labels: bool
    verbose: bool
    _stream: Stream
    _results: Results

    def _plan(self) -> Plan:
        """Check the parameters of the global step."""
        raise NotImplementedError

    def _empty_stream(self, d: int) -> Stream:
        """Check the other parameters."""
        raise NotImplementedError

    def _refinements(self) -> int:
        return 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Summarise the rows afresh, cluster the summary, and label the rows.

        ``X`` may also be sparse, memory-mapped, in HDF5 or Zarr, or a Dask collection.
        """
        plan, source = self._plan(), source_of(X, sample_weight)
        stream, rounds = self._empty_stream(source.d), self._refinements()
        self._check_weights(source, plan)
        if isinstance(source, Blocks) and source.weight is not None and not source.weight.any():
            raise ValueError(inputs.NO_WEIGHT)
        if isinstance(plan.n_clusters, int):
            inputs.cluster_count(plan.n_clusters, source.n)
        if self.compute_labels and isinstance(source, Blocks):
            require(32 * source.n, None, f"Labelling {source.n:,} rows (see compute_labels)")
        passes = 1 + self.compute_labels + rounds
        passes += stream.calibration.passes if stream.calibration else 0
        with progress.shown(self.verbose, type(self).__name__, passes * source.n, "rows"):
            if stream.calibration:
                stream.calibrated(*stream.calibration.learnt(source.fold))
            trail = None
            if isinstance(source, Blocks):
                trail = Trail() if self.compute_labels and source.weight is None else None
                source.summarised(stream, self._entry_device(stream), trail)
            else:
                stream = source.summarised(stream, self._entry_device(stream))
            inputs.check_range(source.largest or 0.0)
            reading = Reading(stream.finished(), plan)
            results = Results(plan, reading=reading)
            _warn_if_short(reading)
            for _ in range(rounds):
                results.refined = self._refined(source, reading, results.refined)
            latest = self._latest_of(source, reading, trail)
            if rounds and self.compute_labels and isinstance(source, Blocks):
                centres = _labeller(results).centres
                labels = source.map(_labeller(results).label, self.device, len(centres))
                assert results.refined is not None
                results.refined = results.refined._replace(labels=to_host(inputs.as_array(labels)))
        if isinstance(source, Blocks) and source.n == source.d <= source.step:
            inputs.warn_if_distances(next(source.read("cpu"))[1])
        self._check_columns(X, reset=True)
        self._stream, self._results, self._latest, self._home = stream, results, latest, source.home
        self._note_device(source, reading.stream)
        return self

    def partial_fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the summary. With no rows, only take up new parameters of the global step.

        The result does not depend on how the rows are batched. A refused batch changes nothing.
        """
        plan, started = self._plan(), "_stream" in vars(self)
        if X is None:
            self._results = Results(plan, self._fitted_results().lineage)
            return self
        source = source_of(X, sample_weight)
        self._check_weights(source, plan)
        if started:
            self._check_columns(X, reset=False)
        stream = self._stream if started else self._empty_stream(source.d)
        device = self._entry_device(stream)
        if isinstance(source, Blocks) and source.n <= source.step:
            for span, rows in source.read(device):
                for block in source.weighty(span, rows):
                    stream.feed(*block)
                kept = np.array(to_host(rows)) if self.compute_labels else None
            latest = Latest(kept)
        else:
            with progress.shown(self.verbose, type(self).__name__, source.n, "rows"):
                stream = source.summarised(copy.deepcopy(stream), device)
            latest = self._latest_of(source, Reading(stream.finished(), plan), None)
        if not started:
            inputs.check_range(source.largest or 0.0)
            self._check_columns(X, reset=True)
            self._note_device(source, stream)
        self._results = Results(plan, self._results.lineage if started else None)
        self._stream, self._latest, self._home = stream, latest, source.home
        return self

    def merge(self, other: Self) -> Self:
        """Add the summary of another model, built from other rows. That model is not changed."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge {type(other).__name__} into {type(self).__name__}.")
        lineage, _ = self._fitted_results().lineage, other._fitted_results()
        names = [getattr(model, "feature_names_in_", None) for model in (self, other)]
        if self.n_features_in_ != other.n_features_in_ or (
            names[0] is not None and names[1] is not None and list(names[0]) != list(names[1])
        ):
            raise ValueError("These summaries have different columns, so they cannot be merged.")
        if self._stream.half_life != other._stream.half_life:
            raise ValueError("These summaries have different half-lives, so they cannot be merged.")
        plan, stream = self._plan(), self._stream.merged(other._stream)
        if lineage is not None:  # The other's rows took no time.
            lineage = lineage._replace(seen=lineage.seen + other.n_samples_seen_)
        self._stream, self._results, self._latest = stream, Results(plan, lineage), Latest()
        return self

    def cut(self, n_clusters: int) -> Self:
        """Return a fitted copy with another number of clusters, from the same subclusters."""
        reading, twin = self._reading, self._fitted_copy(n_clusters=n_clusters)
        plan = reading.plan._replace(
            n_clusters=inputs.cluster_count(n_clusters, reading.stream.seen)
        )
        twin._stream, twin._latest = copy.deepcopy(self._stream), replace(self._latest)
        twin._results = Results(plan, self._results.lineage)
        _warn_if_short(twin._reading)
        return twin

    def predict(self, X: Any) -> Array:
        """Return the label of each row's nearest subcluster; after refining, its nearest centre."""
        self._reading  # noqa: B018
        labeller, source = _labeller(self._results), self._checked_source(X, self._home)
        return source.map(labeller.label, self.device, len(labeller.centres))

    @property
    def labels_(self) -> Array:
        """The labels of the rows in the last call to ``fit`` or ``partial_fit``."""
        reading, results, latest = self._reading, self._results, self._settled()
        if results.labels is not None:
            return results.labels
        if latest.rows is not None:
            labeller = _labeller(results)
            results.labels = latest.rows.map(labeller.label, self.device, len(labeller.centres))
        elif latest.nearest is None:
            raise AttributeError("There are no labels_ with compute_labels=False, or after merge.")
        elif results.refined is not None:
            results.labels = self._home.receive(results.refined.labels)
        else:
            results.labels = self._home.receive(reading.labels.take(latest.nearest))
        return results.labels

    @property
    def n_clusters_(self) -> int:
        """The number of clusters, which is less than was asked for if subclusters are too few."""
        return int(self._reading.labels.max()) + 1

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows so far, not counting those of no weight."""
        self._fitted_results()
        return self._stream.seen + self._stream.waiting_rows

    @property
    def cluster_ids_(self) -> Array:
        """For each label, an id that lasts from one read of this attribute to the next."""
        reading, results = self._reading, self._results
        if results.ids is None:
            results.ids, results.lineage = reading.named(results.lineage)
        return self._home.receive(results.ids.copy())

    @property
    def subcluster_features_(self) -> ClusterFeatures:
        """The summary, after any scaling."""
        return features_of(copy.deepcopy(self._reading.subclusters), self._home)

    @property
    def subcluster_centers_(self) -> Array:
        """The subclusters' means, after any scaling."""
        return self._fitted_array(self._reading.subclusters.mean)

    @property
    def subcluster_labels_(self) -> Array:
        """Each subcluster's cluster."""
        return self._fitted_array(self._reading.labels)

    @property
    def linkage_matrix_(self) -> Array:
        """SciPy's matrix for the tree over the subclusters."""
        return self._fitted_array(self._reading.tree)

    @property
    def cluster_features_(self) -> ClusterFeatures:
        """The clusters, after any scaling."""
        reading, refined = self._reading, self._results.refined
        clusters = reading.clusters if refined is None else refined.clusters
        return features_of(copy.deepcopy(clusters), self._home)

    @property
    def cluster_centers_(self) -> Array:
        """The clusters' means, in the units of the input."""
        means, scaling = self.cluster_features_._exact.mean, self._reading.stream.scaling
        return self._home.receive(means * scaling.spread + scaling.offset if scaling else means)

    @property
    def _reading(self) -> Reading:
        results = self._fitted_results()
        if results.reading is None:
            if self.n_samples_seen_ == 0:
                raise NotFittedError("No row so far has had any weight.")
            results.reading = Reading(self._stream.finished(), results.plan)
        return results.reading

    def _fitted_results(self) -> Results:
        if "_results" not in vars(self):
            name = type(self).__name__
            raise NotFittedError(
                f"This {name} instance is not fitted yet. Call fit or partial_fit."
            )
        return self._results

    def _fitted_array(self, array: HostArray) -> Array:
        return self._home.receive(array.copy())

    def _settled(self) -> Latest:
        """Trade the last batch's rows for their nearest subclusters."""
        latest = self._latest
        if isinstance(rows := latest.rows, np.ndarray):
            latest.nearest, latest.rows = _finder(self._reading).label(rows), None
        return latest

    def _latest_of(self, source: Source, reading: Reading, trail: Trail | None) -> Latest:
        if not self.compute_labels or reading.stream.seen == 0:
            return Latest()
        if not isinstance(source, Blocks):
            return Latest(source)
        finder = _finder(reading)
        search = finder.guided(trail, reading.stream.summary, source.n)
        nearest = source.map(search, self.device, len(finder.centres))
        return Latest(nearest=to_host(inputs.as_array(nearest)))

    def _refined(
        self, source: Source, reading: Reading, last: refining.Refined | None
    ) -> refining.Refined:
        before = reading.clusters if last is None else last.clusters
        gather = partial(refining.gathered, Labeller(reading.stream.scaling, before.mean))
        formed = source.fold(gather, pooled, self.device, len(before.rank))
        return refining.Refined(before.mean, refining.completed(formed, before))

    def _entry_device(self, stream: Stream) -> Device:
        """Return where rows should go to enter the summary."""
        placed(np.empty(0), self.device, 0)
        return "cpu" if stream.summary.on_host else self.device

    def _note_device(self, source: Source, stream: Stream) -> None:
        self.device_ = "dask"
        if isinstance(source, Blocks):
            work = source.n * source.d * stream.summary.breadth
            sample = np.empty(0) if source.home.sample is None else source.source[:1, :]
            self.device_ = device_name(placed(sample, self._entry_device(stream), work))

    def _check_weights(self, source: Source, plan: Plan) -> None:
        if plan.linkage == "density":
            if self.half_life is not None:
                raise ValueError("The density linkage counts whole rows, so it takes no half_life.")
            if source.weight is not None:
                inputs.as_weights(np.asarray(source.weight), source.n, LINKAGES["density"], False)

    def _half_life(self) -> float | None:
        if self.half_life is not None and inputs.real_number(self.half_life, "half_life") < 1:
            raise ValueError(f"half_life counts rows, and must be at least 1: {self.half_life!r}.")
        return None if self.half_life is None else float(self.half_life)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _finder(reading: Reading) -> Labeller:
    return Labeller(reading.stream.scaling, reading.subclusters.mean)


def _labeller(results: Results) -> Labeller:
    assert results.reading is not None
    if results.refined is not None:
        return Labeller(results.reading.stream.scaling, results.refined.centres)
    return _finder(results.reading)._replace(labels=results.reading.labels)


def _warn_if_short(reading: Reading) -> None:
    k, m = reading.plan.n_clusters, len(reading.labels)
    if not isinstance(k, int):
        return
    if k > m:
        cause = "distinct rows" if not reading.subclusters.sse.any() else "subclusters"
        warnings.warn(
            f"n_clusters={k} is more than the {m} {cause}, so there are only {m} clusters.",
            ConvergenceWarning,
            stacklevel=3,
        )
    elif reading.plan.kmeans_seed is None:
        inputs.warn_if_few_distinct(k, int(np.count_nonzero(subtree_heights(reading.tree))) + 1)
