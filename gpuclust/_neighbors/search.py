"""The search itself."""

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import Clusters, subset
from gpuclust._core.criteria import Criterion
from gpuclust._core.search import Neighbors, PointSet, Shortlist, is_unsettled
from gpuclust._typing import Array


def in_spatial_order(clusters: Clusters, ids: Array | None = None) -> PointSet:
    """Put clusters, or some of them, in spatial order, each in a group of its own."""
    if ids is None:
        ids = arange(clusters.mean.shape[0], clusters.mean)
    ids = backend_of(ids).spatial_order(clusters.mean, ids)
    return PointSet(clusters, ids, ids)


def stored_in_spatial_order(clusters: Clusters, ids: Array | None = None) -> PointSet:
    """Like ``in_spatial_order``, on a copy stored in that order, so that reads stay in cache."""
    ids = in_spatial_order(clusters, ids).ids
    places = arange(ids.shape[0], ids)
    return PointSet(subset(clusters, ids), places, places)


def take_points(side: PointSet, places: Array) -> PointSet:
    """Return some places of a side."""
    return PointSet(side.clusters, gather(side.ids, places), gather(side.groups, places))


def build_index(targets: PointSet, criterion: Criterion) -> Index:
    """Return an index to search again and again."""
    return backend_of(targets.ids).build_index(targets, criterion)


def search(
    queries: PointSet,
    targets: PointSet,
    criterion: Criterion,
    k: int = 1,
    upper_bound: Array | None = None,
) -> Neighbors:
    """Build an index, and search it once."""
    return search_index(build_index(targets, criterion), queries, k, upper_bound)


def search_index(
    targets: Index, queries: PointSet, k: int = 1, upper_bound: Array | None = None
) -> Neighbors:
    """Return each query's cheapest target in another group, with one wait for each filter.

    The shortlists have ``k`` places. A result above the query's ``upper_bound`` means only that no
    target costs that little.
    """
    return _filtered(targets, targets.filters(queries, upper_bound), queries, k, upper_bound)


def search_across(
    ours: PointSet, theirs: PointSet, criterion: Criterion, upper_bound: Array | None = None
) -> tuple[Neighbors, Neighbors]:
    """Search each side for the other. The upper bound is for ``theirs``."""
    our_index, their_index = build_index(ours, criterion), build_index(theirs, criterion)
    shortlists = their_index.filter_both_ways(ours, upper_bound)
    if shortlists is None:
        return search_index(their_index, ours), search_index(our_index, theirs, 1, upper_bound)
    forth, back = shortlists
    return (
        _verified(their_index, their_index.filters(ours, None)[1:], ours, forth, 1, None),
        _verified(our_index, [], theirs, back, 1, upper_bound),
    )


def _filtered(
    targets: Index, filters: list[Filter], queries: PointSet, k: int, upper_bound: Array | None
) -> Neighbors:
    """Search with the first filter, and leave what it cannot settle to the others."""
    if not filters or queries.ids.shape[0] == 0:
        return targets.exact(queries, k, upper_bound)
    return _verified(
        targets, filters[1:], queries, filters[0](queries, k, upper_bound), k, upper_bound
    )


def _verified(
    targets: Index,
    filters: list[Filter],
    queries: PointSet,
    shortlist: Shortlist,
    k: int,
    upper_bound: Array | None,
) -> Neighbors:
    """Find the best of each shortlist, and search again where it is not proved the best of all."""
    backend, clusters = backend_of(queries.ids), targets.targets.clusters
    found = backend.verify(queries.clusters, queries.ids, clusters, shortlist, targets.criterion)
    (rows,) = backend.select(is_unsettled(found.cost, shortlist.lower_bound, upper_bound))
    found = Neighbors(found.neighbor, found.cost, _shortened(shortlist, k))
    if rows.shape[0] == 0:
        return found
    upper_bound = None if upper_bound is None else gather(upper_bound, rows)
    return put_neighbors(
        found, rows, _filtered(targets, filters, take_points(queries, rows), k, upper_bound)
    )


def _shortened(shortlist: Shortlist, k: int) -> Shortlist:
    """Return the first ``k`` places. Those that are dropped come under the lower bound."""
    if shortlist.ids.shape[1] == k:
        return shortlist
    xp = namespace(shortlist.ids)
    return Shortlist(
        xp.asarray(shortlist.ids[:, :k], copy=True),
        xp.asarray(shortlist.bounds[:, :k], copy=True),
        xp.minimum(shortlist.bounds[:, k], shortlist.lower_bound),
    )


def repaired(
    found: Neighbors, side: PointSet, rows: Array, criterion: Criterion
) -> tuple[Neighbors, Array]:
    """Give some rows of a side that searched itself the best that is now on their shortlists.

    Also return which of those rows an unlisted target could still win.
    """
    backend = backend_of(rows)
    shortlist = Shortlist(*(gather(field, rows) for field in found.shortlist))
    ids = gather(side.ids, rows)
    best = backend.verify(side.clusters, ids, side.clusters, shortlist, criterion)
    neighbor = backend.put(found.neighbor, rows, best.neighbor)
    cost = backend.put(found.cost, rows, best.cost)
    return Neighbors(neighbor, cost, found.shortlist), is_unsettled(
        best.cost, shortlist.lower_bound
    )


def pair_costs(a: Clusters, i: Array, b: Clusters, j: Array, criterion: Criterion) -> Array:
    """Return the exact cost of each ``a[i]`` with ``b[j]``."""
    zeros = full(i.shape[0], 0.0, i)
    shortlist = Shortlist(j[:, None], zeros[:, None], zeros)
    return backend_of(i).verify(a, i, b, shortlist, criterion).cost


def cost_matrix(a: Clusters, b: Clusters, criterion: Criterion) -> Array:
    """Return the exact cost of every cluster of ``a`` with every one of ``b``."""
    xp, n, m = namespace(a.mean), a.mean.shape[0], b.mean.shape[0]
    parts = []
    for span in block_slices(n * m, 1, a.mean):
        pairs = arange(span.stop - span.start, a.mean) + span.start
        parts.append(pair_costs(a, pairs // m, b, pairs % m, criterion))
    return xp.reshape(xp.concat(parts), (n, m))


def take_neighbors(found: Neighbors, rows: Array) -> Neighbors:
    """Return the results of some queries."""
    shortlist = Shortlist(*(gather(field, rows) for field in found.shortlist))
    return Neighbors(gather(found.neighbor, rows), gather(found.cost, rows), shortlist)


def put_neighbors(found: Neighbors, rows: Array, fresh: Neighbors) -> Neighbors:
    """Replace the results of some queries."""
    put = backend_of(rows).put
    pairs = zip(found.shortlist, fresh.shortlist, strict=True)
    shortlist = Shortlist(*(put(old, rows, new) for old, new in pairs))
    return Neighbors(
        put(found.neighbor, rows, fresh.neighbor), put(found.cost, rows, fresh.cost), shortlist
    )
