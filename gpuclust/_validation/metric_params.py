"""Read scikit-learn's ``metric_params``."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuclust._backends.transfer import to_host
from gpuclust._core.metrics import Metric, MetricLike
from gpuclust._typing import HostArray
from gpuclust._validation import inputs

_KEYWORDS = {"seuclidean": "V", "mahalanobis": "VI"}


def metric_with_params(name: MetricLike, params: Any, p: float, d: int) -> Metric:
    """Return a metric over ``d`` columns. It has a whitener already if the parameters give one."""
    if params is not None and not isinstance(params, dict):
        raise ValueError(f"metric_params must be a dict or None, not {params!r}.")
    if not params:
        return Metric.named(name, p)
    if callable(name):
        return Metric.named(partial(name, **params))
    if set(params) == {"p"} and Metric.named(name, 3.0).name == "minkowski":
        return Metric.named(name, inputs.real_number(params["p"], "p"))
    metric = Metric.named(name)
    keyword = _KEYWORDS.get(str(metric.name))
    if keyword is None or set(params) != {keyword}:
        raise ValueError(
            f"The metric {name!r} cannot take {list(params)} in metric_params. Only minkowski "
            "takes p, seuclidean V and mahalanobis VI. For others, give a function as the metric."
        )
    values = inputs.as_float64(to_host(inputs.as_array(params[keyword], keyword)))
    shape = (d,) if keyword == "V" else (d, d)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"{keyword} must be finite, and of shape {shape}.")
    return replace(metric, origin=np.zeros(d), whitener=_whitener(values))


def _whitener(values: HostArray) -> HostArray:
    """Return the linear map for variances, or for the inverse of a covariance."""
    if values.ndim == 1:
        if values.min() <= 0:
            raise ValueError("The variances in V must be above 0.")
        return 1 / np.sqrt(values)
    eigenvalues, vectors = np.linalg.eigh((values + values.T) / 2)
    if eigenvalues[0] < -1e-10 * eigenvalues[-1]:
        raise ValueError("VI must be positive semidefinite, as the inverse of a covariance is.")
    whitener: HostArray = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    return whitener
