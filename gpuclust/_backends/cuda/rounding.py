"""Lay a side out for the kernels: padded, boxed, and in float16 or float64.

Rounding to float16 is treated as a move of the points, whose length is measured. With ``p`` the
squared distance between rounded points, less the accumulation error, and ``m`` the sum of their
moves, the true distance is at least ``sqrt(p) - m``. That needs a root, so tiles are first tested
by the looser ``(1 - t) p - m^2 / t``, in which each point has a term of its own.
"""

import math
from typing import NamedTuple

from gpuclust._backends import spans
from gpuclust._backends.contract import Side
from gpuclust._model.arrays import arange, device, gather, namespace
from gpuclust._model.criteria import terms
from gpuclust._model.frame import Frame
from gpuclust._typing import Array

#: The ``t`` above.
SLACK = 2.0**-9
_CLAMP = 60_000.0  # Clamping only brings points closer, so bounds stay true.


class Laid(NamedTuple):
    """A side as the kernels take it."""

    points: Array
    terms: Array
    groups: Array  # int32
    boxes: Array


def padded(values: Array, block: int) -> Array:
    """Repeat the last value up to a whole number of blocks."""
    n = values.shape[0]
    return gather(values, namespace(values).minimum(arange(n + -n % block, values), n - 1))


def _shared_parts(side: Side, cost: int, block: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return the padded ids, bases, eases and groups, and each block's box."""
    xp, clusters, ids = namespace(side.ids), side.clusters, padded(side.ids, block)
    d, blocks = clusters.mean.shape[1], ids.shape[0] // block
    base, ease = terms(cost, gather(clusters.weight, ids), gather(clusters.sse, ids))
    boxes = xp.empty((2 * d + 2, blocks), dtype=xp.float64, device=device(ids))
    for some in spans(blocks, block * d, ids):
        means = gather(clusters.mean, xp.reshape(ids, (blocks, block))[some])
        low, high = xp.min(means, axis=1).T, xp.max(means, axis=1).T
        boxes[:d, some] = low - xp.abs(low) * 2.0**-50  # Residuals lie within this.
        boxes[d:-2, some] = high + xp.abs(high) * 2.0**-50
    boxes[-2] = xp.min(xp.reshape(base, (blocks, block)), axis=1)
    boxes[-1] = xp.max(xp.reshape(ease, (blocks, block)), axis=1)
    return ids, base, ease, xp.astype(padded(side.groups, block), xp.int32), boxes


def in_float16(side: Side, frame: Frame, cost: int, block: int, width: int) -> Laid:
    """Round a side. Its terms are: the quick test's, the shrunk norm, the move, base and ease."""
    xp, (ids, base, ease, groups, boxes) = namespace(side.ids), _shared_parts(side, cost, block)
    n, d, on = ids.shape[0], frame.centre.shape[0], device(ids)
    scale, typical, residual = frame.factors[0], frame.factors[1], frame.factors[2]
    points = xp.zeros((n, width), dtype=xp.float16, device=on)
    table = xp.empty((5, n), dtype=xp.float32, device=on)
    for rows in spans(n, d, ids):
        exact = (gather(side.clusters.mean, ids[rows]) - frame.centre) * scale
        exact = xp.maximum(xp.minimum(exact, _CLAMP), -_CLAMP)
        points[rows, :d] = exact
        rounded = xp.astype(points[rows, :d], xp.float64)
        norm, exact = xp.sum(rounded * rounded, axis=1), exact - rounded
        move = xp.sqrt(xp.sum(exact * exact, axis=1)) + xp.sqrt(norm) * 2.0**-40 + xp.sqrt(residual)
        move = xp.minimum(move * (1 + 2.0**-20) + 1e-12, 1e12)
        # Tensor cores truncate as they accumulate, by up to two of float32's last places a column.
        norm = norm * (1 - (d + 16) * 2.0**-22)
        table[0, rows] = (1 - SLACK) * norm - 2 / SLACK * move * move
        table[1, rows], table[2, rows] = norm, move
    table[3] = xp.minimum(base * (scale * scale * typical), 1e30)
    table[4] = xp.minimum(xp.maximum(ease / typical, 1e-9), 1e30)
    table[:2, side.ids.shape[0] :] = math.inf
    return Laid(points, table, groups, boxes)


def in_float64(side: Side, cost: int, block: int, residuals: bool) -> Laid:
    """Lay a side out column by column, exactly."""
    xp, (ids, base, ease, groups, boxes) = namespace(side.ids), _shared_parts(side, cost, block)
    mean, residual, n = side.clusters.mean, side.clusters.residual, ids.shape[0]
    d = mean.shape[1]
    points = xp.empty((d * (1 + residuals), n), dtype=xp.float64, device=device(ids))
    for rows in spans(n, d, ids):
        points[:d, rows] = gather(mean, ids[rows]).T
        if residuals:
            points[d:, rows] = gather(residual, xp.minimum(ids[rows], residual.shape[0] - 1)).T
    table = xp.stack([base, ease])
    table[0, side.ids.shape[0] :] = math.inf
    return Laid(points, table, groups, boxes)
