"""The longest link of FINCH's first level, which sets the limit for its early exit."""

from gpuclust._backends import backend_of
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, gather, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._core.metrics import Metric
from gpuclust._neighbors.by_metric import paired_distances
from gpuclust._typing import Array


def widest_among_siblings(points: Clusters, link: Array, metric: Metric) -> float:
    """Return the longest distance between points that share a first neighbour."""
    xp, backend, own = namespace(link), backend_of(link), arange(link.shape[0], link)
    # A copy of a row adds no length that the link to the original lacks.
    (distinct,) = backend.select(backend.first_occurrences(points.mean) == own)
    places, position = backend.grouped(gather(link, distinct))
    rows, later, gap, longest = (
        gather(distinct, places),
        arange(position.shape[0], position),
        1,
        0.0,
    )
    while (later := gather(later, backend.select(gather(position, later) >= gap)[0])).shape[0]:
        ends = gather(rows, later), gather(rows, later - gap)
        lengths = paired_distances(points, ends[0], points, ends[1], metric)
        longest, gap = max(longest, float(to_host(xp.max(lengths)))), gap + 1
    return longest
