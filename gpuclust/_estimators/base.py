"""What every estimator shares."""

import copy
from dataclasses import dataclass
from typing import Any, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust._algorithms.nearest import as_points, nearest
from gpuclust._api import inputs
from gpuclust._backends.devices import Home, moved_beside
from gpuclust._model.arrays import gather, namespace
from gpuclust._model.clusters import of_rows
from gpuclust._model.metrics import Metric
from gpuclust._typing import Array, Device


class Clusterer(ClusterMixin, BaseEstimator):
    """A clusterer that takes arrays of any library."""

    device: Device

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Record the number and names of the columns, or compare them with the record."""
        validate_data(self, X, skip_check_array=True, reset=reset)

    def _check_home(self, X: Any, home: Home, method: str = "predict") -> None:
        """Mixed libraries are welcome, except to users who turn on scikit-learn's stricter rule."""
        if get_config()["array_api_dispatch"] and type(Home.of(X).sample) is not type(home.sample):
            raise ValueError(
                f"With array_api_dispatch on, fit() and {type(self).__name__}.{method}() must use "
                "the same namespace."
            )

    def _fitted_copy(self, **parameters: Any) -> Self:
        check_is_fitted(self)
        twin: Self = copy.copy(self).set_params(**parameters)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags


@dataclass(frozen=True)
class FittedRows:
    """The training rows after the metric's linear transform, which ``predict`` searches."""

    rows: Array
    metric: Metric
    home: Home

    @classmethod
    def copied(cls, rows: Array, metric: Metric, X: Any) -> "FittedRows":
        """Hold rows that may be the caller's own."""
        return cls(namespace(rows).asarray(rows, copy=True), metric, Home.of(X))

    def labels_for(self, model: Clusterer, X: Any, labels: Array) -> Array:
        """Return the label of the fitted row nearest to each row of ``X``."""
        model._check_home(X, self.home)
        with inputs.working_rows(X, model.device, self.metric, self.rows.shape[0]) as rows:
            model._check_columns(X, reset=False)
            metric = self.metric.moved(lambda array: moved_beside(array, rows))
            queries, points = inputs.transformed(rows, metric), moved_beside(self.rows, rows)
            ids = nearest(of_rows(queries), as_points(of_rows(points), metric), metric)[0]
            return Home.of(X).receive(gather(moved_beside(inputs.as_array(labels), rows), ids))
