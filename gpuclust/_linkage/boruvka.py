"""Single linkage: the minimum spanning tree, by Borůvka's rounds on the shared search."""

import math

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.interface import Index
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges, by_cost, empty_merges
from gpuclust._core.search import FEW_COLUMNS, Neighbors, is_unsettled
from gpuclust._linkage.boruvka_host import spanned_in_a_tree
from gpuclust._neighbors.groups import connected_components, consecutive_labels
from gpuclust._neighbors.search import (
    build_index,
    put_neighbors,
    repaired,
    search_index,
    stored_in_spatial_order,
    take_points,
)
from gpuclust._typing import Array


def spanning_tree(
    points: Clusters, ids: Array, power: float, joined: Array | None = None
) -> Merges:
    """Return the edges that join ``points[ids]``, named by first row, in order of ``d2``.

    ``joined`` labels, from 0, the groups that are connected already. Equal edges are ordered
    by their ends, so the tree is unique and no round can close a cycle.
    """
    backend, xp, criterion = backend_of(ids), namespace(ids), Criterion(power=power)
    side, k = stored_in_spatial_order(points, ids), 3 if points.mean.shape[1] <= FEW_COLUMNS else 8
    points, first_row, n = side.clusters, side.clusters.first_row, points.mean.shape[0]
    count = ids.shape[0]
    if joined is not None:
        side, count = (
            side._replace(groups=gather(joined, first_row)),
            int(to_host(xp.max(joined))) + 1,
        )
    if count == 1:
        return empty_merges()
    if backend.ON_HOST and points.mean.shape[1] <= FEW_COLUMNS:
        return spanned_in_a_tree(side, criterion)
    index = build_index(side, criterion)
    found, log = search_index(index, side, k), []
    while True:
        # Each component takes its cheapest edge.
        least = backend.put_min(full(count, math.inf, ids), side.groups, found.cost)
        (rows,) = backend.select(found.cost == gather(least, side.groups))
        group, other = gather(side.groups, rows), gather(found.neighbor, rows)
        a, b = gather(first_row, rows), gather(first_row, other)
        name = xp.minimum(a, b) * n + xp.maximum(a, b)
        edge = backend.put_min(full(count, n * n, ids), group, name)
        goal = xp.where(name == gather(edge, group), gather(side.groups, other), count)
        link = backend.put_min(full(count, count, ids), group, goal)
        own = arange(count, ids)
        (distinct,) = backend.select((gather(link, link) != own) | (own < link))
        log.append((gather(edge, distinct), gather(least, distinct)))
        progress.advance(distinct.shape[0])
        labels, leaders = consecutive_labels(connected_components(link))
        if (count := leaders.shape[0]) == 1:
            edges, costs = (to_host(xp.concat(column)) for column in zip(*log, strict=True))
            return by_cost(Merges(edges // n, edges % n, costs), edges)
        side = side._replace(groups=gather(labels, side.groups))
        index = index.regrouped(side.groups)
        found = _reach_out(index, found, count)


def _reach_out(index: Index, found: Neighbors, count: int) -> Neighbors:
    """Renew the neighbours, after a round, of the rows that could hold their component's edge."""
    side = index.targets
    backend, xp, groups = backend_of(side.ids), namespace(side.ids), side.groups
    inside = gather(groups, found.shortlist.ids) == groups[:, None]
    shortlist = found.shortlist._replace(ids=xp.where(inside, -1, found.shortlist.ids))
    (lost,) = backend.select((gather(groups, found.neighbor) == groups) & (found.neighbor >= 0))
    found, _ = repaired(found._replace(shortlist=shortlist), side, lost, index.criterion)
    upper_bound = gather(backend.put_min(full(count, math.inf, groups), groups, found.cost), groups)
    (rows,) = backend.select(is_unsettled(found.cost, shortlist.lower_bound, upper_bound))
    if rows.shape[0] == 0:
        return found
    fresh = search_index(
        index, take_points(side, rows), shortlist.ids.shape[1], gather(upper_bound, rows)
    )
    return put_neighbors(found, rows, fresh)
