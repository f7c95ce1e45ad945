"""The ``k`` nearest neighbours, on the same filters as the first."""

import math
from collections.abc import Callable

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import Clusters, section
from gpuclust._core.criteria import DISTANCE, Criterion
from gpuclust._core.search import PointSet, is_unsettled
from gpuclust._neighbors.duplicates import first_duplicates
from gpuclust._neighbors.search import build_index, cost_matrix, in_spatial_order, take_points
from gpuclust._typing import Array

#: Past this many neighbours, keeping lists takes longer than sorting whole rows of distances.
MOST_LISTED = 256
_MOST_PLACES = 1 << 25  # in the shortlists of the queries that are searched together


def k_nearest_neighbors(
    queries: Clusters, points: Clusters | None, k: int, power: float = 2.0, cost: int = DISTANCE
) -> tuple[Array, Array]:
    """Return the ``k`` nearest points to each query, or other queries, and the costs of them.

    Both are (q, k), nearest first, with ties to the lower row. There must be ``k`` to find.
    """
    backend, criterion = backend_of(queries.mean), Criterion(cost, power)
    targets = queries if points is None else points
    q, m = queries.mean.shape[0], targets.mean.shape[0]
    if k > MOST_LISTED:

        def rows_of_costs(rows: slice) -> Array:
            return cost_matrix(section(queries, rows), targets, criterion)

        return k_least(rows_of_costs, q, m, k, points is None, queries.mean)

    # Duplicates tie, and only the first k of them can win, or k + 1 if one is the query itself.
    members, position = backend.grouped(first_duplicates(targets))
    useful = backend.put(full(m, False, members), members, position <= k)
    index = build_index(in_spatial_order(targets, backend.select(useful)[0]), criterion)
    if points is not None:
        ordered = in_spatial_order(queries)
        asking = ordered._replace(groups=full(q, m, members))
    elif index.targets.ids.shape[0] == m:
        asking = index.targets
    else:
        asking = in_spatial_order(queries)
    ids, costs = search_k_nearest(index, asking, k)
    back = backend.put(full(q, 0, members), asking.ids, arange(q, members))
    return gather(ids, back), gather(costs, back)


def search_k_nearest(targets: Index, queries: PointSet, k: int) -> tuple[Array, Array]:
    """Return each query's ``k`` cheapest targets in other groups, and their exact costs.

    Where there are fewer, the ids are -1 and the costs infinite.
    """
    xp, q = namespace(queries.ids), queries.ids.shape[0]
    step = _MOST_PLACES // (2 * k)
    if q <= step:
        return _filtered(targets, targets.filters(queries, None), queries, k)
    parts = [
        search_k_nearest(targets, take_points(queries, rows), k)
        for rows in (arange(min(step, q - s), queries.ids) + s for s in range(0, q, step))
    ]
    return xp.concat([ids for ids, _ in parts]), xp.concat([costs for _, costs in parts])


def _filtered(
    targets: Index, filters: list[Filter], queries: PointSet, k: int
) -> tuple[Array, Array]:
    """Search with the first filter, and leave what it cannot settle to the others."""
    backend = backend_of(queries.ids)
    if filters:
        shortlist = filters[0](queries, 2 * k, None)
    else:
        shortlist = targets.exact(queries, k, None).shortlist
    ids, costs = backend.k_cheapest(
        queries.clusters, queries.ids, targets.targets.clusters, shortlist, targets.criterion, k
    )
    if not filters:
        return ids, costs
    (rows,) = backend.select(is_unsettled(costs[:, k - 1], shortlist.lower_bound))
    if rows.shape[0] == 0:
        return ids, costs
    better_ids, better_costs = _filtered(targets, filters[1:], take_points(queries, rows), k)
    return backend.put(ids, rows, better_ids), backend.put(costs, rows, better_costs)


def k_least(
    rows_of_costs: Callable[[slice], Array], q: int, m: int, k: int, skips_self: bool, like: Array
) -> tuple[Array, Array]:
    """Return the columns and values of the ``k`` least in each row of a (q, m) matrix.

    The matrix is asked for a few rows at a time. With ``skips_self``, its diagonal is passed over.
    """
    xp, ids, costs = namespace(like), [], []
    for rows in block_slices(q, m, like):
        tile = rows_of_costs(rows)
        if skips_self:
            own = arange(rows.stop - rows.start, like) + rows.start
            tile = xp.where(own[:, None] == arange(m, like), math.inf, tile)
        ids.append(xp.asarray(xp.argsort(tile, axis=1, stable=True)[:, :k], copy=True))
        costs.append(xp.take_along_axis(tile, ids[-1], axis=1))
    return xp.concat(ids), xp.concat(costs)
