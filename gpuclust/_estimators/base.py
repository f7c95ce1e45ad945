"""What every estimator shares."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._api.sources import Source, source_of
from gpuclust._backends.devices import ArrayOrigin, PerDevice, on_device_of, to_device
from gpuclust._backends.routing import HOST_JOB, LIGHT_JOB, Job, select_device
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import gather, is_sparse, namespace
from gpuclust._core.clusters import from_rows
from gpuclust._core.cuts import OUTLIER
from gpuclust._core.metrics import Metric
from gpuclust._neighbors.by_metric import NearestUnder, as_points
from gpuclust._typing import Array, Device, HostArray
from gpuclust._validation import inputs, sparse
from gpuclust._validation.blocks import Blocks


class Clusterer(ClusterMixin, BaseEstimator):
    """A clusterer that takes arrays of any library."""

    device: Device
    n_features_in_: int

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Record the number and names of the columns, or compare them with the record."""
        plain = type(X) is np.ndarray and not reset and "feature_names_in_" not in vars(self)
        if not (plain and X.shape[1] == self.n_features_in_):  # It is slow beside a row's work.
            if inputs.is_dask(X) and hasattr(X, "columns"):
                X = X._meta  # An empty pandas DataFrame
            validate_data(self, X, skip_check_array=True, reset=reset)

    def _check_namespace(self, X: Any, origin: ArrayOrigin, method: str = "predict") -> None:
        """Mixed libraries are welcome, except to users who turn on scikit-learn's stricter rule."""
        if get_config()["array_api_dispatch"] and type(ArrayOrigin.of(X).sample) is not type(
            origin.sample
        ):
            raise ValueError(
                f"With array_api_dispatch on, fit() and {type(self).__name__}.{method}() must use "
                "the same namespace."
            )

    def _checked_source(self, X: Any, origin: ArrayOrigin, method: str = "predict") -> Source:
        """Return new rows, if they suit the fitted model."""
        source = source_of(X)
        self._check_namespace(X, origin, method)
        self._check_columns(X, reset=False)
        return source

    def _fitted_copy(self, **parameters: Any) -> Self:
        check_is_fitted(self)
        twin: Self = copy.copy(self).set_params(**parameters)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags


def seed_of(random_state: Any) -> int:
    """Return a seed for scikit-learn's kind of ``random_state``."""
    return int(check_random_state(random_state).randint(2**31 - 1))


@dataclass(frozen=True)
class FittedRows:
    """The training rows after the metric's linear transform, which ``predict`` searches."""

    rows: Array
    metric: Metric
    origin: ArrayOrigin
    weight: HostArray | None = None  # of each row, if later cuts need it

    @classmethod
    def copied(cls, rows: Array, metric: Metric, X: Any) -> "FittedRows":
        """Hold a copy of rows, which may be the caller's own, on the device where ``X`` is."""
        origin = ArrayOrigin.of(X)
        if is_sparse(rows):  # They are a copy already.
            return cls(rows, metric, origin)
        like = origin.working_sample()
        kept = to_device(rows, like)
        with on_device_of(like):
            kept = namespace(rows).asarray(rows, copy=True) if kept is rows else kept
        return cls(kept, metric.moved(lambda array: to_device(array, like)), origin)

    def labels_for(
        self, model: Clusterer, X: Any, labels: Array, radii: HostArray | None = None
    ) -> Array:
        """Return the label of the fitted row nearest to each row of ``X``.

        If the fitted rows have ``radii``, a row beyond that of its nearest gets -1.
        """
        if self.metric.name == "precomputed":
            nearest, distances = self._nearest_given(model, X, "predict")
            found = to_host(inputs.as_array(labels))[nearest]
            is_near = nearest >= 0
            if radii is not None:
                is_near &= distances <= radii[nearest]
            return ArrayOrigin.of(X).receive(np.where(is_near, found, OUTLIER))
        source = self._source(model, X, "predict")
        search = _NearestRow(self, model.device, inputs.as_array(labels), radii)
        return source.map(search.label, model.device, self._job(source))

    def scores_for(self, model: Clusterer, X: Any) -> Array:
        """Return minus the distance from each row of ``X`` to the nearest fitted row."""
        if self.metric.name == "precomputed":
            _, distances = self._nearest_given(model, X, "score_samples")
            return ArrayOrigin.of(X).receive(0.0 - distances)
        source = self._source(model, X, "score_samples")
        search = _NearestRow(self, model.device)
        return source.map(search.score, model.device, self._job(source), width=1)[:, 0]

    def _source(self, model: Clusterer, X: Any, method: str) -> Source:
        source = model._checked_source(X, self.origin, method)
        if is_sparse(self.rows) and isinstance(source, Blocks):
            source.keep_sparse()
        return source

    def _job(self, source: Source) -> Job:
        if is_sparse(self.rows):
            return HOST_JOB
        return inputs.search_job(source.n, self.rows.shape[0], source.d, self.metric)

    def _nearest_given(self, model: Clusterer, X: Any, method: str) -> tuple[HostArray, HostArray]:
        """Return the nearest fitted row by given distances, or -1 for none, and how near."""
        model._check_namespace(X, self.origin, method)
        if sparse.is_sparse_matrix(X):
            inputs.check_shape(X.shape)
            model._check_columns(X, reset=False)
            return sparse.nearest_stored(X, "X")
        distances = inputs.as_distances(X, "X")
        inputs.check_shape(distances.shape)
        model._check_columns(X, reset=False)
        return distances.argmin(axis=1), distances.min(axis=1)


class _NearestRow:
    """Searches for one block of rows after another, with one index of the fitted rows."""

    def __init__(
        self, fitted: FittedRows, device: Device, labels: Array = None, radii: Array = None
    ) -> None:
        self.fitted = fitted
        self.device = device
        self.labels = PerDevice(partial(to_device, labels))
        self.radii = None if radii is None else PerDevice(partial(to_device, radii))
        self.searches = PerDevice(self._search_on)

    def label(self, rows: Array, first_row: int) -> Array:
        """Return the label of the fitted row nearest to each row."""
        nearest, costs = self._nearest(rows, first_row)
        with on_device_of(nearest):
            labels = gather(self.labels.like(nearest), nearest)
            if self.radii is None:
                return labels
            is_near = self._distances(costs) <= gather(self.radii.like(nearest), nearest)
            return namespace(labels).where(is_near, labels, OUTLIER)

    def score(self, rows: Array, first_row: int) -> Array:
        """Return, as a column, minus the distance from each row to the nearest fitted row."""
        _, costs = self._nearest(rows, first_row)
        with on_device_of(costs):
            return 0.0 - self._distances(costs)[:, None]

    def _distances(self, costs: Array) -> Array:
        metric = self.fitted.metric
        return metric.report(costs) if metric.is_searchable else costs

    def _nearest(self, rows: Array, first_row: int) -> tuple[Array, Array]:
        if is_sparse(self.fitted.rows):
            rows = inputs.stored_alike(rows, self.fitted.rows)
        elif isinstance(rows, np.ndarray) and self.fitted.metric.is_searchable:
            # A block goes to the fitted rows, if they are on a device, and not they to it.
            rows = to_device(rows, select_device(self.fitted.rows, self.device, LIGHT_JOB))
        with on_device_of(rows):
            search = self.searches.like(rows)
            queries = from_rows(inputs.transformed(rows, search.metric, first_row=first_row))
            return search.costs(queries)

    def _search_on(self, like: Array) -> NearestUnder:
        metric = self.fitted.metric.moved(lambda array: to_device(array, like))
        points = as_points(from_rows(inputs.as_float64(to_device(self.fitted.rows, like))), metric)
        return NearestUnder(points, metric)
