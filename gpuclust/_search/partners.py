"""The search itself."""

from gpuclust._backends import backend_of, spans
from gpuclust._backends.contract import Found, Shortlist, Side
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


def search(
    queries: Side, targets: Side, criterion: Criterion, k: int = 1, ceiling: Array | None = None
) -> Found:
    """Return each query's cheapest target in another group, with at most one wait.

    The shortlists have ``k`` places. A result above the query's ``ceiling`` means only that no
    target costs that little.
    """
    scanned = backend_of(targets.ids).scan(queries, targets, criterion, k, ceiling)
    return _settled(scanned, queries, targets, criterion, ceiling)


def search_across(
    ours: Side, theirs: Side, criterion: Criterion, ceiling: Array | None = None
) -> tuple[Found, Found]:
    """Search each side for the other. The ceiling is for ``theirs``."""
    backend = backend_of(ours.ids)
    if not backend.ON_HOST:
        return search(ours, theirs, criterion), search(theirs, ours, criterion, 1, ceiling)
    forth, back = backend.scan_across(ours, theirs, criterion, ceiling)
    return (
        _settled(forth, ours, theirs, criterion, None),
        _settled(back, theirs, ours, criterion, ceiling),
    )


def _settled(
    scanned: tuple[Found, Array | None],
    queries: Side,
    targets: Side,
    criterion: Criterion,
    ceiling: Array | None,
) -> Found:
    backend, (found, unsettled) = backend_of(targets.ids), scanned
    if unsettled is None:
        return found
    (rows,) = backend.select(unsettled)
    if rows.shape[0] == 0:
        return found
    ceiling = None if ceiling is None else gather(ceiling, rows)
    width = found.shortlist.ids.shape[1]
    return put_found(
        found, rows, backend.rescan(part(queries, rows), targets, criterion, width, ceiling)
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
