"""First neighbours of rows. Copies of a row are searched once: they would tie without end."""

from gpuclust._backends import backend_of
from gpuclust._backends.contract import Side
from gpuclust._model.arrays import arange, full, gather, namespace
from gpuclust._model.clusters import Clusters
from gpuclust._model.criteria import Criterion
from gpuclust._search.partners import index, part, search
from gpuclust._typing import Array

_WORTH_ORDERING = 64  # queries


def _first_copies(points: Clusters) -> Array:
    """Return the lowest point with the same centre as each."""
    backend, xp = backend_of(points.mean), namespace(points.mean)
    first = backend.first_copies(points.mean)
    if points.residual.shape[0] == 1:
        return first
    same = xp.all(points.residual == gather(points.residual, first), axis=1)
    return xp.where(same, first, arange(first.shape[0], first))


def first_neighbors(points: Clusters, power: float = 2.0) -> tuple[Array, Array]:
    """Return each of two or more points' nearest other point, and ``d2`` to it."""
    backend, xp = backend_of(points.mean), namespace(points.mean)
    n, first = points.mean.shape[0], _first_copies(points)
    own = arange(n, first)
    distinct, copies = backend.select(first == own, first != own)
    queries = targets = index(points, distinct)
    nearest, d2 = first, full(n, 0.0, first)
    if copies.shape[0]:
        second = backend.put_min(full(n, n, first), gather(first, copies), copies)
        nearest = xp.where(second < n, second, first)
        if 4 * copies.shape[0] > n:
            queries = part(targets, backend.select(gather(second, targets.ids) == n)[0])
    if queries.ids.shape[0] == 0:
        return nearest, d2
    found = search(queries, targets, Criterion(power=power))
    searched = backend.put(xp.asarray(nearest, copy=True), queries.ids, found.partner)
    alone = nearest == own
    return xp.where(alone, searched, nearest), xp.where(
        alone, backend.put(d2, queries.ids, found.cost), 0.0
    )


def nearest_among(queries: Clusters, points: Clusters, power: float = 2.0) -> tuple[Array, Array]:
    """Return each query's nearest point, and ``d2`` to it."""
    backend, q = backend_of(points.mean), queries.mean.shape[0]
    ids, order = arange(points.mean.shape[0], points.mean), arange(q, points.mean)
    if q >= _WORTH_ORDERING:
        ids = index(points, backend.select(_first_copies(points) == ids)[0]).ids
        if ids.shape[0] > 4096:
            order = index(queries).ids
    asking = Side(queries, order, full(q, ids.shape[0] + points.mean.shape[0], order))
    found = search(asking, Side(points, ids, ids), Criterion(power=power))
    return (
        backend.put(full(q, 0, order), order, found.partner),
        backend.put(full(q, 0.0, order), order, found.cost),
    )
