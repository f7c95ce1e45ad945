"""What the standard lacks, made from sorts: selection, scatter and equal rows."""

import math

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, gather, namespace, running_count
from gpuclust._core.clusters import halving_sum
from gpuclust._typing import Array


def select(*masks: Array) -> list[Array]:
    """Return where each mask is true, with one wait for them all."""
    xp = namespace(masks[0])
    counts = to_host(xp.stack([xp.sum(xp.astype(mask, xp.int64)) for mask in masks]))
    return [
        xp.searchsorted(running_count(mask), arange(int(count), mask) + 1)
        for mask, count in zip(masks, counts, strict=True)
    ]


def put(target: Array, ids: Array, values: Array) -> Array:
    """Return ``target`` with ``values`` at ``ids``. Of repeated ids, any one may win."""
    if ids.shape[0] == 0:
        return target
    xp = namespace(target)
    order, places = xp.argsort(ids, stable=True), arange(target.shape[0], ids)
    source = gather(
        order, xp.minimum(xp.searchsorted(gather(ids, order), places), ids.shape[0] - 1)
    )
    hit = xp.reshape(gather(ids, source) == places, (-1,) + (1,) * (target.ndim - 1))
    return xp.where(hit, gather(values, source), target)


def put_min(target: Array, ids: Array, values: Array) -> Array:
    """Return ``target`` with each entry lowered to the least of the values aimed at it."""
    xp = namespace(target)
    order = xp.argsort(values, stable=True)  # This ``put`` takes the first of repeated ids.
    return xp.minimum(target, put(target, gather(ids, order), gather(values, order)))


def grouped(labels: Array) -> tuple[Array, Array]:
    """Return the rows in a stable order of label, and the position of each among its own."""
    xp = namespace(labels)
    rows = xp.argsort(labels, stable=True)
    ordered = gather(labels, rows)
    return rows, arange(rows.shape[0], rows) - xp.searchsorted(ordered, ordered)


def first_occurrences(rows: Array) -> Array:
    """Return the lowest row equal to each row."""
    xp, (n, d) = namespace(rows), rows.shape
    # The standard cannot view a float's bits, so the hash is a sum with irregular weights.
    weights = xp.sqrt(xp.astype(arange(d, rows), xp.float64) + math.pi)
    hashes = xp.concat([halving_sum(rows[some, :] * weights) for some in block_slices(n, d, rows)])
    return first_occurrences_by_hash(rows, hashes)


def first_occurrences_by_hash(rows: Array, hashes: Array) -> Array:
    """Return the lowest row equal to each row, given numbers that are equal for equal rows."""
    xp, backend = namespace(rows), backend_of(rows)
    order = xp.argsort(hashes, stable=True)
    first = gather(order, xp.searchsorted(gather(hashes, order), hashes))
    (later,) = backend.select(first != arange(rows.shape[0], rows))
    if later.shape[0] == 0:
        return first
    differs = [
        xp.any(gather(rows, later[some]) != gather(rows, gather(first, later[some])), axis=1)
        for some in block_slices(later.shape[0], rows.shape[1], rows)
    ]
    collided = gather(later, backend.select(xp.concat(differs))[0])
    if collided.shape[0] == 0:
        return first
    return backend.put(first, collided, gather(collided, _by_sorting(gather(rows, collided))))


def _by_sorting(rows: Array) -> Array:
    """Return the lowest row equal to each row, with no hash."""
    xp = namespace(rows)
    first, suspects = arange(rows.shape[0], rows), arange(rows.shape[0], rows)
    run = full(rows.shape[0], 0, rows)
    # Sort by one column after another, among the rows that still have a twin so far.
    for column in range(rows.shape[1]):
        values = gather(rows[:, column], suspects)
        order = xp.argsort(values, stable=True)
        order = gather(order, xp.argsort(gather(run, order), stable=True))
        suspects, run, values = (gather(part, order) for part in (suspects, run, values))
        same, edge = (run[1:] == run[:-1]) & (values[1:] == values[:-1]), full(1, False, rows)
        run = running_count(~xp.concat([edge, same]))
        if column & (column + 1) == 0:
            (twins,) = select(xp.concat([edge, same]) | xp.concat([same, edge]))
            suspects, run = gather(suspects, twins), gather(run, twins)
            if twins.shape[0] == 0:
                return first
    return put(first, suspects, gather(suspects, xp.searchsorted(run, run)))
