"""The centre and scale under which clusters are rounded to low precision."""

from typing import NamedTuple

from gpuclust._model.arrays import arange, gather, namespace
from gpuclust._model.clusters import Clusters
from gpuclust._model.criteria import terms
from gpuclust._typing import Array

_SAMPLE = 15


class Frame(NamedTuple):
    """Any frame gives true bounds. One that suits the bulk of the data gives tight ones."""

    centre: Array  # (d,)
    #: (3,): a power of two that brings typical coordinates near 1; a pair's typical ease; and
    #: the squared length, once scaled, that residuals at the centre can have.
    factors: Array


def frame_of(clusters: Clusters, ids: Array, cost: int) -> Frame:
    """Choose a frame from the medians of a small sample, with no wait for the device."""
    xp = namespace(ids)
    sample = gather(ids, arange(_SAMPLE, ids) * ids.shape[0] // _SAMPLE)
    points = gather(clusters.mean, sample)
    centre = xp.sort(points, axis=0)[_SAMPLE // 2, :]
    sizes = xp.sort(xp.max(xp.abs(points - centre), axis=1))
    size = xp.where(sizes[_SAMPLE // 2] > 0, sizes[_SAMPLE // 2], sizes[-1])
    scale = 2.0 ** -xp.round(xp.log2(xp.maximum(xp.where(size > 0, size, size + 1), 1e-100)))
    ease = terms(cost, gather(clusters.weight, sample), gather(clusters.sse, sample))[1]
    residual = xp.minimum(xp.abs(centre) * (scale * 2.0**-50), 1e100)
    return Frame(centre, xp.stack([scale, 2 * xp.sort(ease)[_SAMPLE // 2], xp.sum(residual**2)]))
