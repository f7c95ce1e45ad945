"""Tell whether new rows are like those that a model was fitted on."""

import math
import warnings
from typing import Any

import numpy as np

from gpuclust._api import scoring
from gpuclust._backends import backend_of
from gpuclust._core.arrays import gather
from gpuclust._core.clusters import from_rows
from gpuclust._core.metrics import Metric
from gpuclust._estimators.streaming_finch import StreamingFINCH
from gpuclust._estimators.summarising import Summarising
from gpuclust._neighbors.by_metric import as_points, nearest
from gpuclust._typing import HostArray

_SAMPLE = 1000  # fitted rows or subclusters
#: A new row is far at this multiple of the distance that this share of those have a neighbour in.
_FACTOR, _SHARE = 2, 0.95
_FEWEST_FOR_RADIUS = 5  # rows in a subcluster, whose radius then says more than its neighbour does


def distance_facts(model: Any, distances: HostArray) -> dict[str, Any]:
    """Return a summary of new rows' distances from a model, and warn if most are far."""
    limit = _far_limit(model)
    n_far = int(np.count_nonzero(distances > limit))
    median = float(np.median(distances))
    if 2 * n_far > len(distances):
        warnings.warn(
            f"{n_far / len(distances):.0%} of the rows are far from anything that the model was "
            f"fitted on: their median distance is {median:.3g}, and over {limit:.3g} is far. Check "
            "that the columns have the same units and meaning as before.",
            stacklevel=1,
        )
    return {"median": median, "largest": float(distances.max()), "rows_far": n_far}


def _far_limit(model: Any) -> float:
    """Return the distance beyond which a row is far; infinity, if the model has no spread."""
    if isinstance(model, Summarising):
        metric = model._results.scorer.metric
        weight, centres, _, sse, _ = model._clustering.subclusters
        has_spread = (weight >= _FEWEST_FOR_RADIUS) & (sse > 0)
        if metric.name == "euclidean" and weight[has_spread].sum() >= _SHARE * weight.sum():
            return _FACTOR * math.sqrt((sse / weight).max())
        gaps = _neighbor_distances(metric.linear(centres), metric)
    else:
        fitted = model._held_rows() if isinstance(model, StreamingFINCH) else model._fitted
        metric = fitted.metric
        if metric.name == "precomputed":  # Only the tree tells how near the rows were.
            tree = model.linkage_matrix_
            gaps = tree[tree[:, 0] <= len(tree), 2]
        else:
            gaps = _neighbor_distances(fitted.rows, metric)
    gaps = gaps[gaps > 0]
    usual = float(np.quantile(gaps, _SHARE)) if len(gaps) else math.inf
    return usual * (_FACTOR**2 if metric.is_squared else _FACTOR)


def _neighbor_distances(rows: Any, metric: Metric) -> HostArray:
    """Return the distance from each distinct row of a sample to the nearest other."""
    n = rows.shape[0]
    sample = gather(rows, np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False))
    sample = gather(sample, np.unique(backend_of(sample).first_occurrences(sample)))
    if sample.shape[0] < 2:
        return np.empty(0)
    if not metric.is_searchable:  # This way forgives a row of zeros its distance to itself.
        matrix = scoring.distance_matrix(sample, sample, metric)
        np.fill_diagonal(matrix, np.inf)
        return np.asarray(matrix.min(axis=1))
    distances: HostArray = nearest(as_points(from_rows(sample), metric), None, metric)[1]
    return distances
