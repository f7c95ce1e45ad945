"""What the standard lacks, made from sorts: selection, scatter and equal rows."""

from gpuclust._backends.transfer import to_host
from gpuclust._model.arrays import arange, full, gather, namespace, running_count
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
    """Return the rows in a stable order of label, and the rank of each among its own."""
    xp = namespace(labels)
    rows = xp.argsort(labels, stable=True)
    ordered = gather(labels, rows)
    return rows, arange(rows.shape[0], rows) - xp.searchsorted(ordered, ordered)


def first_copies(rows: Array) -> Array:
    """Return the lowest row equal to each row."""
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
