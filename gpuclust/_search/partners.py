"""The search itself."""

from gpuclust._backends import backend_of, spans
from gpuclust._backends.contract import Filter, Found, Index, Shortlist, Side, still_open
from gpuclust._model.arrays import arange, full, gather, namespace
from gpuclust._model.clusters import Clusters, subset
from gpuclust._model.criteria import Criterion
from gpuclust._typing import Array


def index(clusters: Clusters, ids: Array | None = None) -> Side:
    """Put clusters, or some of them, in spatial order, each in a group of its own."""
    if ids is None:
        ids = arange(clusters.mean.shape[0], clusters.mean)
    ids = backend_of(ids).spatial_order(clusters.mean, ids)
    return Side(clusters, ids, ids)


def arranged(clusters: Clusters, ids: Array | None = None) -> Side:
    """Like ``index``, on a copy that is stored in that order, so that reads stay in cache."""
    ids = index(clusters, ids).ids
    places = arange(ids.shape[0], ids)
    return Side(subset(clusters, ids), places, places)


def part(side: Side, places: Array) -> Side:
    """Return some places of a side."""
    return Side(side.clusters, gather(side.ids, places), gather(side.groups, places))


def build_index(targets: Side, criterion: Criterion) -> Index:
    """Return an index to search again and again."""
    built: Index = backend_of(targets.ids).Index(targets, criterion)
    return built


def search(
    queries: Side, targets: Side, criterion: Criterion, k: int = 1, ceiling: Array | None = None
) -> Found:
    """Build an index, and search it once."""
    return search_index(build_index(targets, criterion), queries, k, ceiling)


def search_index(targets: Index, queries: Side, k: int = 1, ceiling: Array | None = None) -> Found:
    """Return each query's cheapest target in another group, with one wait for each filter.

    The shortlists have ``k`` places. A result above the query's ``ceiling`` means only that no
    target costs that little.
    """
    return _filtered(targets, targets.filters(queries, ceiling), queries, k, ceiling)


def search_across(
    ours: Side, theirs: Side, criterion: Criterion, ceiling: Array | None = None
) -> tuple[Found, Found]:
    """Search each side for the other. The ceiling is for ``theirs``."""
    our_index, their_index = build_index(ours, criterion), build_index(theirs, criterion)
    shortlists = their_index.filter_both_ways(ours, ceiling)
    if shortlists is None:
        return search_index(their_index, ours), search_index(our_index, theirs, 1, ceiling)
    forth, back = shortlists
    return (
        _verified(their_index, their_index.filters(ours, None)[1:], ours, forth, 1, None),
        _verified(our_index, [], theirs, back, 1, ceiling),
    )


def _filtered(
    targets: Index, filters: list[Filter], queries: Side, k: int, ceiling: Array | None
) -> Found:
    """Search with the first filter, and leave what it cannot settle to the others."""
    if not filters or queries.ids.shape[0] == 0:
        return targets.exact(queries, k, ceiling)
    return _verified(targets, filters[1:], queries, filters[0](queries, k, ceiling), k, ceiling)


def _verified(
    targets: Index,
    filters: list[Filter],
    queries: Side,
    shortlist: Shortlist,
    k: int,
    ceiling: Array | None,
) -> Found:
    """Find the best of each shortlist, and search again where it is not proved the best of all."""
    backend, clusters = backend_of(queries.ids), targets.targets.clusters
    found = backend.verify(queries.clusters, queries.ids, clusters, shortlist, targets.criterion)
    (rows,) = backend.select(still_open(found.cost, shortlist.floor, ceiling))
    found = Found(found.partner, found.cost, _shortened(shortlist, k))
    if rows.shape[0] == 0:
        return found
    ceiling = None if ceiling is None else gather(ceiling, rows)
    return put_found(found, rows, _filtered(targets, filters, part(queries, rows), k, ceiling))


def _shortened(shortlist: Shortlist, k: int) -> Shortlist:
    if shortlist.ids.shape[1] == k:
        return shortlist
    parts = shortlist.ids[:, :k], shortlist.bounds[:, :k], shortlist.bounds[:, k]
    return Shortlist(*(namespace(values).asarray(values, copy=True) for values in parts))


def repaired(found: Found, side: Side, rows: Array, criterion: Criterion) -> tuple[Found, Array]:
    """Give some rows of a side that searched itself the best that is now on their shortlists.

    Also return which of those rows an unlisted target could still win.
    """
    backend = backend_of(rows)
    shortlist = Shortlist(*(gather(field, rows) for field in found.shortlist))
    ids = gather(side.ids, rows)
    best = backend.verify(side.clusters, ids, side.clusters, shortlist, criterion)
    partner = backend.put(found.partner, rows, best.partner)
    cost = backend.put(found.cost, rows, best.cost)
    return Found(partner, cost, found.shortlist), still_open(best.cost, shortlist.floor)


def pair_costs(a: Clusters, i: Array, b: Clusters, j: Array, criterion: Criterion) -> Array:
    """Return the exact cost of each ``a[i]`` with ``b[j]``."""
    zeros = full(i.shape[0], 0.0, i)
    shortlist = Shortlist(j[:, None], zeros[:, None], zeros)
    return backend_of(i).verify(a, i, b, shortlist, criterion).cost


def cost_matrix(a: Clusters, b: Clusters, criterion: Criterion) -> Array:
    """Return the exact cost of every cluster of ``a`` with every one of ``b``."""
    xp, n, m = namespace(a.mean), a.mean.shape[0], b.mean.shape[0]
    parts = []
    for span in spans(n * m, 1, a.mean):
        pairs = arange(span.stop - span.start, a.mean) + span.start
        parts.append(pair_costs(a, pairs // m, b, pairs % m, criterion))
    return xp.reshape(xp.concat(parts), (n, m))


def take_found(found: Found, rows: Array) -> Found:
    """Return the results of some queries."""
    shortlist = Shortlist(*(gather(field, rows) for field in found.shortlist))
    return Found(gather(found.partner, rows), gather(found.cost, rows), shortlist)


def put_found(found: Found, rows: Array, fresh: Found) -> Found:
    """Replace the results of some queries."""
    put = backend_of(rows).put
    pairs = zip(found.shortlist, fresh.shortlist, strict=True)
    shortlist = Shortlist(*(put(old, rows, new) for old, new in pairs))
    return Found(
        put(found.partner, rows, fresh.partner), put(found.cost, rows, fresh.cost), shortlist
    )
