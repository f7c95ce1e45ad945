"""The search as plain blocked array code.

The filter's product is float64: libraries may silently compute a float32 one in fewer bits.
"""

import math
from collections.abc import Callable

from gpuclust._backends import block_size, spans
from gpuclust._backends.contract import SAFETY, Found, Shortlist, Side, still_open
from gpuclust._backends.portable.exact import cheapest, exact_costs, verify
from gpuclust._model.arrays import arange, full, gather, namespace
from gpuclust._model.criteria import Criterion, merge_cost
from gpuclust._model.frame import frame_of
from gpuclust._typing import Array

Tile = Callable[[slice, slice], Array]


def spatial_order(points: Array, ids: Array) -> Array:
    """Reorder ids so that runs of them are compact, if this backend can prune. It cannot."""
    return ids


def scan(
    queries: Side, targets: Side, criterion: Criterion, k: int, ceiling: Array | None
) -> tuple[Found, Array | None]:
    """Shortlist about ``k`` targets for each query, and verify them.

    Also return which queries an unlisted target could still win, or None if none can. Targets
    that cost more than the query's ``ceiling`` may be overlooked.
    """
    if criterion.power != 2:
        return rescan(queries, targets, criterion, k, ceiling), None
    xp, a, b = namespace(queries.ids), queries.clusters, targets.clusters
    d = b.mean.shape[1]
    centre, factors = frame_of(b, targets.ids, criterion.cost)
    # Residuals move points by r in all, and (s - r)^2 >= (1 - t) s^2 - r^2 / t for any t.
    t = xp.minimum(xp.sqrt(factors[2]) + 2.0**-50, 0.25)
    fixed, shrink = factors[2] / factors[0] ** 2 / t, 1 - (d + 32) * 2.0**-52 - 2 * t

    def rounded(side: Side, rows: slice) -> tuple[Array, Array, Array, Array]:
        weight, mean, _, sse, _ = side.clusters
        ids = side.ids[rows]
        points = gather(mean, ids) - centre
        norms = xp.sum(points * points, axis=1) * shrink - 2 * fixed
        return points, norms, gather(weight, ids), gather(sse, ids)

    def bounds(rows: slice, columns: slice) -> Array:
        x, x_norms, x_weight, x_sse = rounded(queries, rows)
        y, y_norms, y_weight, y_sse = rounded(targets, columns)
        d2 = xp.maximum((-2 * x) @ y.T + x_norms[:, None] + y_norms, 0.0)
        return merge_cost(criterion.cost, d2, x_weight[:, None], x_sse[:, None], y_weight, y_sse)

    shortlist, _, _ = _reduce(queries, targets, bounds, k, 1, d)
    found = verify(a, queries.ids, b, shortlist, criterion)
    return found, still_open(found, ceiling)


def rescan(
    queries: Side, targets: Side, criterion: Criterion, k: int, ceiling: Array | None
) -> Found:
    """Like ``scan``, but leave no query open."""

    def costs(rows: slice, columns: slice) -> Array:
        i, j = queries.ids[rows][:, None], targets.ids[columns][None, :]
        return exact_costs(queries.clusters, i, targets.clusters, j, criterion)

    d = targets.clusters.mean.shape[1]
    shortlist, partner, cost = _reduce(queries, targets, costs, k, d, d)
    return Found(partner, cost, shortlist)


def _reduce(
    queries: Side, targets: Side, tile: Tile, k: int, depth: int, d: int
) -> tuple[Shortlist, Array, Array]:
    """Reduce tiles, of ``depth`` values an entry, to shortlists and each row's least entry."""
    xp, m, rank = namespace(queries.ids), targets.ids.shape[0], targets.clusters.rank
    size = block_size(queries.ids)
    width = max(1, min(m, 4 * math.isqrt(size // depth), size // d))
    parts = []
    for rows in spans(queries.ids.shape[0], max(width * depth, d), queries.ids):
        count = rows.stop - rows.start
        ids, values = (
            full((count, k + 1), -1, queries.ids),
            full((count, k + 1), math.inf, queries.ids),
        )
        partner, best = ids[:, 0], values[:, 0]
        for start in range(0, m, width):
            columns = slice(start, min(start + width, m))
            allowed = queries.groups[rows][:, None] != targets.groups[columns]
            entries, names = xp.where(allowed, tile(rows, columns), math.inf), targets.ids[columns]
            winner, least = cheapest(names[None, :], entries, rank)
            partner, best = cheapest(
                xp.stack([partner, winner], axis=1), xp.stack([best, least], axis=1), rank
            )
            ids, values = _keep_least(ids, values, names, entries)
        ids, values = xp.where(values < math.inf, ids, -1), values * SAFETY
        parts.append((ids[:, :k], values[:, :k], values[:, k], partner, best))
    ids, values, floor, partner, best = (xp.concat(part) for part in zip(*parts, strict=True))
    return Shortlist(ids, values, floor), partner, best


def _keep_least(ids: Array, values: Array, names: Array, entries: Array) -> tuple[Array, Array]:
    """Fold a tile into sorted lists, one ``argmin`` a place: the standard has no top-k."""
    xp, k = namespace(values), values.shape[1]
    columns = arange(entries.shape[1], entries)
    for _ in range(min(k, entries.shape[1])):
        place = xp.argmin(entries, axis=1)[:, None]
        ids = xp.concat([ids, gather(names, place)], axis=1)
        values = xp.concat([values, xp.take_along_axis(entries, place, axis=1)], axis=1)
        entries = xp.where(columns == place, math.inf, entries)
    order = xp.argsort(values, axis=1, stable=True)[:, :k]
    return xp.take_along_axis(ids, order, axis=1), xp.take_along_axis(values, order, axis=1)
