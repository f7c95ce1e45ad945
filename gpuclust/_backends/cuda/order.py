"""Put clusters in k-d order, with one segmented sort for each level of the tree."""

import cupy

from gpuclust._backends.cuda.kernels.rows import split_keys
from gpuclust._backends.cuda.launch import launch
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._typing import Array

#: A card searches this many points against each other in less time than it takes to order them.
FEWEST_TO_ORDER = 16_384
_ROWS = 128


def spatial_order(points: Array, ids: Array) -> Array:
    """Reorder ids so that each aligned run of a power of two is a cell of a k-d tree."""
    n, d = ids.shape[0], points.shape[1]
    if n <= FEWEST_TO_ORDER:
        return ids
    leaf = 64 if d <= FEW_COLUMNS else 128
    cell = 1 << (n - 1).bit_length()
    order = cupy.zeros(cell, cupy.int64)  # The padding sorts last, and so stays at the end.
    order[:n] = ids
    while cell > leaf:
        size = n + -n % cell
        keys = cupy.empty(size)
        launch(split_keys, size // _ROWS, points, order, keys, n, d, cell, size, ROWS=_ROWS)
        positions = keys.reshape(-1, cell).argsort(axis=1)
        positions += cupy.arange(0, size, cell)[:, None]
        order = order.take(positions.ravel())
        cell //= 2
    return order[:n]
