"""First neighbours of rows. Copies of a row are searched once: they would tie without end."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.contract import Index, Side
from gpuclust._backends.cpu.exact import compare_all
from gpuclust._backends.cpu.landmarks import Landmarks
from gpuclust._model.arrays import arange, full, gather, namespace
from gpuclust._model.clusters import Clusters, of_rows
from gpuclust._model.criteria import Criterion
from gpuclust._search.partners import build_index, index, search, search_across, search_index
from gpuclust._typing import Array

_WORTH_ORDERING = 64  # queries
_TINY = 100_000  # multiply-adds
#: A function like ``exact_partners``.
Partners = Callable[[Clusters, Array, Array | None, Criterion], tuple[Array, Array, Array]]


def _first_copies(points: Clusters) -> Array:
    """Return the lowest point with the same centre as each."""
    backend, xp = backend_of(points.mean), namespace(points.mean)
    first = backend.first_copies(points.mean)
    if points.residual.shape[0] == 1:
        return first
    same = xp.all(points.residual == gather(points.residual, first), axis=1)
    return xp.where(same, first, arange(first.shape[0], first))


def exact_partners(
    points: Clusters, ids: Array, asking: Array | None, criterion: Criterion
) -> tuple[Array, Array, Array]:
    """Search ``points[ids]`` for those asking, or for all; return them, partners and costs."""
    targets = index(points, ids)
    queries = targets if asking is None else index(points, asking)
    found = search(queries, targets, criterion)
    return queries.ids, found.partner, found.cost


def first_neighbors(
    points: Clusters, power: float = 2.0, partners: Partners = exact_partners
) -> tuple[Array, Array]:
    """Return each of two or more points' nearest other point, and ``d2`` to it."""
    backend, xp = backend_of(points.mean), namespace(points.mean)
    n, first = points.mean.shape[0], _first_copies(points)
    own, asking = arange(n, first), None
    distinct, copies = backend.select(first == own, first != own)
    nearest, d2 = first, full(n, 0.0, first)
    if copies.shape[0]:
        second = backend.put_min(full(n, n, first), gather(first, copies), copies)
        nearest = xp.where(second < n, second, first)
        if 4 * copies.shape[0] > n and (asking := backend.select(nearest == own)[0]).shape[0] == 0:
            return nearest, d2
    ids, partner, cost = partners(points, distinct, asking, Criterion(power=power))
    alone, searched = nearest == own, backend.put(xp.asarray(nearest, copy=True), ids, partner)
    return xp.where(alone, searched, nearest), xp.where(alone, backend.put(d2, ids, cost), 0.0)


class NearestPoints:
    """Points to find the nearest of. Their index is built once, for any number of blocks."""

    def __init__(self, points: Clusters, power: float = 2.0) -> None:
        self.points = points
        self.criterion = Criterion(power=power)

    @cached_property
    def _index(self) -> Index:
        first = _first_copies(self.points)
        (distinct,) = backend_of(first).select(first == arange(first.shape[0], first))
        return build_index(index(self.points, distinct), self.criterion)

    def __call__(self, queries: Clusters) -> tuple[Array, Array]:
        """Return each query's nearest point, and ``d2`` to it."""
        points, backend = self.points, backend_of(self.points.mean)
        q, (m, d) = queries.mean.shape[0], points.mean.shape
        if backend.ON_HOST and (q <= 2 or q * m * (d + 16) <= _TINY):  # An index would not repay.
            nearest, d2 = np.empty(q, np.int64), np.empty(q)
            compare_all(queries, points, self.criterion.power, np.empty(d), nearest, d2)
            return nearest, d2
        if q >= _WORTH_ORDERING:
            targets = self._index
        else:
            ids = arange(m, points.mean)
            targets = build_index(Side(points, ids, ids), self.criterion)
        order = arange(q, points.mean)
        no_group = full(q, m, order)
        if q < _WORTH_ORDERING or targets.targets.ids.shape[0] <= backend.FEWEST_TO_ORDER:
            found = search_index(targets, Side(queries, order, no_group))
            return found.partner, found.cost
        order = index(queries).ids
        found = search_index(targets, Side(queries, order, no_group))
        return (
            backend.put(full(q, 0, order), order, found.partner),
            backend.put(full(q, 0.0, order), order, found.cost),
        )


def nearest_among(queries: Clusters, points: Clusters, power: float = 2.0) -> tuple[Array, Array]:
    """Return each query's nearest point, and ``d2`` to it."""
    return NearestPoints(points, power)(queries)


def nearest_across(a: Clusters, b: Clusters, power: float) -> list[tuple[Array, Array]]:
    """Return what ``nearest_among`` does for ``a`` in ``b``, and for ``b`` in ``a``."""
    backend, firsts, sides = backend_of(a.mean), (_first_copies(a), _first_copies(b)), []
    for group, (points, first) in enumerate(zip((a, b), firsts, strict=True)):
        ids = index(points, backend.select(first == arange(first.shape[0], first))[0]).ids
        sides.append(Side(points, ids, full(ids.shape[0], group, ids)))
    results = []
    for side, first, found in zip(
        sides, firsts, search_across(sides[0], sides[1], Criterion(power=power)), strict=True
    ):
        place = backend.put(
            full(first.shape[0], 0, first), side.ids, arange(side.ids.shape[0], first)
        )
        results.append(
            (gather(found.partner, gather(place, first)), gather(found.cost, gather(place, first)))
        )
    return results


def nearest_from(rows: Array, guesses: Array, landmarks: Landmarks) -> Array:
    """Return each host row's nearest landmark, quickly where it has a good guess."""
    nearest = landmarks.confirm(rows, guesses)
    (unsure,) = backend_of(rows).select(nearest < 0)
    if len(unsure):
        queries = rows if len(unsure) == len(rows) else gather(rows, unsure)
        nearest[unsure] = nearest_among(of_rows(queries), of_rows(landmarks.points))[0]
    return nearest
