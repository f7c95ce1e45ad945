"""First neighbours of rows. Copies of a row are searched once: they would tie without end."""

from collections.abc import Callable
from functools import cached_property

from gpuclust._backends import backend_of
from gpuclust._backends.interface import Index
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import DISTANCE, Criterion
from gpuclust._core.search import PointSet
from gpuclust._neighbors.duplicates import first_duplicates
from gpuclust._neighbors.search import (
    build_index,
    in_spatial_order,
    search,
    search_across,
    search_index,
)
from gpuclust._typing import Array

_WORTH_ORDERING = 64  # queries
#: A function like ``exact_neighbors``.
NeighborSearch = Callable[[Clusters, Array, Array | None, Criterion], tuple[Array, Array, Array]]


def exact_neighbors(
    points: Clusters, ids: Array, asking: Array | None, criterion: Criterion
) -> tuple[Array, Array, Array]:
    """Search ``points[ids]`` for those asking, or for all; return them, neighbours and costs."""
    targets = in_spatial_order(points, ids)
    queries = targets if asking is None else in_spatial_order(points, asking)
    found = search(queries, targets, criterion)
    return queries.ids, found.neighbor, found.cost


def first_neighbors(
    points: Clusters,
    power: float = 2.0,
    neighbors: NeighborSearch = exact_neighbors,
    cost: int = DISTANCE,
) -> tuple[Array, Array]:
    """Return each of two or more points' nearest other point, and ``d2``, or another cost."""
    backend, xp = backend_of(points.mean), namespace(points.mean)
    n, first = points.mean.shape[0], first_duplicates(points)
    own, asking = arange(n, first), None
    distinct, copies = backend.select(first == own, first != own)
    nearest, d2 = first, full(n, 0.0, first)
    if copies.shape[0]:
        second = backend.put_min(full(n, n, first), gather(first, copies), copies)
        nearest = xp.where(second < n, second, first)
        if 4 * copies.shape[0] > n and (asking := backend.select(nearest == own)[0]).shape[0] == 0:
            return nearest, d2
    ids, neighbor, costs = neighbors(points, distinct, asking, Criterion(cost, power))
    alone, searched = nearest == own, backend.put(xp.asarray(nearest, copy=True), ids, neighbor)
    return xp.where(alone, searched, nearest), xp.where(alone, backend.put(d2, ids, costs), 0.0)


class NearestPoints:
    """Points to find the nearest of. Their index is built once, for any number of blocks."""

    def __init__(self, points: Clusters, power: float = 2.0, cost: int = DISTANCE) -> None:
        self.points = points
        self.criterion = Criterion(cost, power)

    @cached_property
    def _index(self) -> Index:
        first = first_duplicates(self.points)
        (distinct,) = backend_of(first).select(first == arange(first.shape[0], first))
        return build_index(in_spatial_order(self.points, distinct), self.criterion)

    def __call__(self, queries: Clusters) -> tuple[Array, Array]:
        """Return each query's nearest point, and ``d2`` to it."""
        points, backend = self.points, backend_of(self.points.mean)
        q, m = queries.mean.shape[0], points.mean.shape[0]
        cost, power, _ = self.criterion
        if cost == DISTANCE and (few := backend.nearest_if_few(queries, points, power)) is not None:
            return few
        if q >= _WORTH_ORDERING:
            targets = self._index
        else:
            ids = arange(m, points.mean)
            targets = build_index(PointSet(points, ids, ids), self.criterion)
        order = arange(q, points.mean)
        no_group = full(q, m, order)
        if q < _WORTH_ORDERING or targets.targets.ids.shape[0] <= backend.FEWEST_TO_ORDER:
            found = search_index(targets, PointSet(queries, order, no_group))
            return found.neighbor, found.cost
        order = in_spatial_order(queries).ids
        found = search_index(targets, PointSet(queries, order, no_group))
        return (
            backend.put(full(q, 0, order), order, found.neighbor),
            backend.put(full(q, 0.0, order), order, found.cost),
        )

    def ids(self, rows: Array, guesses: Array | None = None) -> Array:
        """Return each row's nearest point, quickly where it has a good guess at that."""
        backend, nearest = backend_of(rows), None
        if rows.shape[0] >= _WORTH_ORDERING:
            nearest = self._index.nearest_from_guesses(rows, guesses)
        if nearest is None:
            return self(from_rows(rows))[0]
        (unsure,) = backend.select(nearest < 0)
        if unsure.shape[0] == 0:
            return nearest
        queries = rows if unsure.shape[0] == rows.shape[0] else gather(rows, unsure)
        return backend.put(nearest, unsure, self(from_rows(queries))[0])


def nearest_among(queries: Clusters, points: Clusters, power: float = 2.0) -> tuple[Array, Array]:
    """Return each query's nearest point, and ``d2`` to it."""
    return NearestPoints(points, power)(queries)


def nearest_across(a: Clusters, b: Clusters, power: float) -> list[tuple[Array, Array]]:
    """Return what ``nearest_among`` does for ``a`` in ``b``, and for ``b`` in ``a``."""
    backend, firsts, sides = backend_of(a.mean), (first_duplicates(a), first_duplicates(b)), []
    for group, (points, first) in enumerate(zip((a, b), firsts, strict=True)):
        ids = in_spatial_order(
            points, backend.select(first == arange(first.shape[0], first))[0]
        ).ids
        sides.append(PointSet(points, ids, full(ids.shape[0], group, ids)))
    results = []
    for side, first, found in zip(
        sides, firsts, search_across(sides[0], sides[1], Criterion(power=power)), strict=True
    ):
        place = backend.put(
            full(first.shape[0], 0, first), side.ids, arange(side.ids.shape[0], first)
        )
        results.append(
            (gather(found.neighbor, gather(place, first)), gather(found.cost, gather(place, first)))
        )
    return results
