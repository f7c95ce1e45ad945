"""The origin and scale under which clusters are rounded to low precision."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.arrays import gather, namespace
from gpuclust._core.criteria import Criterion, terms
from gpuclust._core.search import PointSet
from gpuclust._typing import Array

_SAMPLE = 15


class Frame(NamedTuple):
    """Any frame gives true bounds. One that suits the bulk of the data gives tight ones."""

    origin: Array  # (d,)
    scale: float  # a power of two that brings typical coordinates near 1
    typical_inverse_weight: float  # of a pair
    #: The squared length, once scaled, that residuals at the origin can have.
    residual: float
    #: A cost in this frame is the true one times this.
    cost_scale: float


def frame_of(targets: PointSet, criterion: Criterion) -> Frame:
    """Choose a frame from the medians of a small sample, with one wait for the device."""
    clusters, ids = targets.clusters, targets.ids
    sample = gather(ids, asarray_like(np.arange(_SAMPLE) * ids.shape[0] // _SAMPLE, ids))
    columns = [gather(clusters.weight, sample)[:, None], gather(clusters.mean, sample)]
    table = to_host(namespace(ids).concat(columns, axis=1))
    weight, points = table[:, 0], table[:, 1:]

    origin = _median(points)
    sizes = np.abs(points - origin).max(axis=1)
    size = _median(sizes) or sizes.max() or 1.0
    scale = 2.0 ** -round(math.log2(max(size, 1e-100)))
    typical_inverse_weight = 2 * float(_median(terms(criterion.cost, weight, np.zeros(_SAMPLE))[1]))
    residual = np.minimum(np.abs(origin) * (scale * 2.0**-50), 1e100)
    cost_scale = typical_inverse_weight * (scale * scale if criterion.power == 2 else scale)
    return Frame(
        asarray_like(origin, ids),
        scale,
        typical_inverse_weight,
        float(residual @ residual),
        cost_scale,
    )


def _median(values: Array) -> Array:
    return np.sort(values, axis=0)[_SAMPLE // 2]
