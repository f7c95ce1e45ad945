"""Spearman's distance is the correlation distance between ranks."""

from gpuclust._core.arrays import arange, full, gather, namespace, running_count
from gpuclust._typing import Array


def centred_ranks(rows: Array) -> Array:
    """Return each value's rank in its row, less the mean rank. Equal values share their mean."""
    xp = namespace(rows)
    n, d = rows.shape
    order = xp.argsort(rows, axis=1, stable=False)
    ordered = xp.take_along_axis(rows, order, axis=1)
    # A run is the equal values of one row. Runs are numbered through the whole table.
    rises = ordered[:, 1:] != ordered[:, :-1]
    starts_run = xp.reshape(xp.concat([full((n, 1), True, rows), rises], axis=1), (-1,))
    edges = xp.concat([xp.nonzero(starts_run)[0], full(1, n * d, rows)])
    edge_sums = gather(edges[:-1] + edges[1:], running_count(starts_run) - 1)
    twice_ranks = xp.reshape(edge_sums, (n, d)) - (2 * arange(n, rows)[:, None] + 1) * d
    in_place = xp.take_along_axis(twice_ranks, xp.argsort(order, axis=1, stable=False), axis=1)
    return xp.astype(in_place, xp.float64) / 2
