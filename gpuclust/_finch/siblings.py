"""The longest link of FINCH's first level, which sets the limit for its early exit."""

import math
from collections.abc import Iterator

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.arrays import arange, gather, is_sparse, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import DISTANCE
from gpuclust._core.metrics import Metric
from gpuclust._neighbors.by_metric import paired_distances
from gpuclust._typing import Array

_LARGE = 32  # siblings, from which they are compared in blocks of their own


def widest_among_siblings(points: Clusters, link: Array, metric: Metric) -> float:
    """Return the longest distance between points that share a first neighbour."""
    xp, backend, own = namespace(link), backend_of(link), arange(link.shape[0], link)
    # A copy of a row adds no length that the link to the original lacks.
    (distinct,) = backend.select(backend.first_occurrences(points.mean) == own)
    places, position = backend.grouped(gather(link, distinct))
    rows = gather(distinct, places)
    starts = np.flatnonzero(to_host(position) == 0)
    sizes = np.diff(starts, append=rows.shape[0])
    suits_blocks = metric.cost == DISTANCE and not is_sparse(points.mean)
    is_large = (sizes >= _LARGE) & suits_blocks

    longest = 0.0
    for start, size in zip(starts[is_large].tolist(), sizes[is_large].tolist(), strict=True):
        longest = max(longest, _diameter(points, rows[start : start + size], metric))

    # All the other families at once: each member against the one that is `gap` places before it.
    later = asarray_like(np.flatnonzero(np.repeat(~is_large, sizes)), link)
    for gap in range(1, int(sizes[~is_large].max(initial=0))):
        later = gather(later, backend.select(gather(position, later) >= gap)[0])
        lengths = paired_distances(
            points, gather(rows, later), points, gather(rows, later - gap), metric
        )
        longest = max(longest, float(to_host(xp.max(lengths))))
    return longest


def _diameter(points: Clusters, ids: Array, metric: Metric) -> float:
    """Return the longest distance among ``points[ids]``."""
    xp = namespace(ids)
    rows = gather(points.mean, ids)
    if not metric.is_searchable:
        host = to_host(rows)
        blocks = (metric.between(host[span], host[: span.stop]) for span in _spans(host))
        return max(float(block.max()) for block in blocks)
    ends = _outermost(rows) if metric.power == 2 else arange(ids.shape[0], ids)
    ids, rows = gather(ids, ends), gather(rows, ends)
    distances = backend_of(rows).distances
    farthest = [
        xp.argmax(distances(rows[span, :], rows[: span.stop, :], metric.power, 1.0), axis=1)
        for span in _spans(rows)
    ]
    lengths = paired_distances(points, ids, points, gather(ids, xp.concat(farthest)), metric)
    return float(to_host(xp.max(lengths)))


def _outermost(rows: Array) -> Array:
    """Return the rows that may end the longest Euclidean distance, by a matrix product."""
    xp, backend = namespace(rows), backend_of(rows)
    d = rows.shape[1]
    rows = rows - rows[0, :]
    norms = xp.sum(rows * rows, axis=1)[:, None]
    left = xp.concat([-2 * rows, norms, xp.ones_like(norms)], axis=1)
    right = xp.concat([rows, xp.ones_like(norms), norms], axis=1)
    reach = norms[:0, 0]  # each row's largest d2, among the rows so far
    for span in _spans(rows):
        d2 = left[span, :] @ right[: span.stop, :].T
        earlier = xp.maximum(reach, xp.max(d2, axis=0)[: span.start])
        reach = xp.concat([earlier, xp.max(d2, axis=1)])
    # No norm exceeds the largest d2, so the product's rounding is a small share of that.
    return backend.select(reach >= xp.max(reach) * (1 - math.ldexp(d + 16, -48)))[0]


def _spans(rows: Array) -> Iterator[slice]:
    """Cut rows into runs whose distances to all the rows fit a block."""
    for span in block_slices(rows.shape[0], rows.shape[0], rows):
        yield span
        progress.pulse()
