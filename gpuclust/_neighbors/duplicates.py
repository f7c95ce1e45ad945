"""Clusters with the same centre, which are set aside before a search: they would all tie."""

from gpuclust._backends import backend_of
from gpuclust._core.arrays import arange, gather, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._typing import Array


def first_duplicates(clusters: Clusters, points_only: bool = False) -> Array:
    """Return the lowest cluster with the same centre as each, which may be itself.

    With ``points_only``, a cluster that has any spread duplicates no other.
    """
    xp = namespace(clusters.mean)
    first = backend_of(clusters.mean).first_occurrences(clusters.mean)
    own = arange(first.shape[0], first)
    if clusters.residual.shape[0] > 1:
        same = xp.all(clusters.residual == gather(clusters.residual, first), axis=1)
        first = xp.where(same, first, own)
    if points_only:
        first = xp.where((clusters.sse == 0) & (gather(clusters.sse, first) == 0), first, own)
    return first
