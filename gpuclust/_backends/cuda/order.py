"""Put clusters in k-d order, with one segmented sort for each level of the tree."""

import math

from gpuclust._backends.cuda.rounding import padded
from gpuclust._model.arrays import arange, gather, namespace
from gpuclust._typing import Array

_SAMPLE = 16


def spatial_order(points: Array, ids: Array) -> Array:
    """Reorder ids so that each aligned run of a power of two is a cell of a k-d tree."""
    xp, n, d = namespace(ids), ids.shape[0], points.shape[1]
    size, flat = 1 << (n - 1).bit_length(), xp.reshape(points, (-1,))
    while size > (32 if d <= 6 else 128):
        runs = xp.reshape(padded(ids, size), (-1, size))
        axis = xp.argmax(xp.var(gather(points, runs[:, :: size // _SAMPLE]), axis=1), axis=1)
        real = xp.reshape(arange(runs.shape[0] * size, ids), runs.shape) < n
        order = xp.argsort(xp.where(real, gather(flat, runs * d + axis[:, None]), math.inf), axis=1)
        ids, size = xp.reshape(xp.take_along_axis(runs, order, axis=1), (-1,))[:n], size // 2
    return ids
