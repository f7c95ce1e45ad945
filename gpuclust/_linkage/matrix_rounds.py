"""Complete, average and weighted linkage on a device: rounds of mutual neighbours over a matrix.

Until the clusters' matrix fits, each round computes it afresh, a strip at a time, and keeps only
each row's minimum. When rounds stop paying, the host finishes.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.memory import allowance
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, gather, namespace, running_count
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import COMPLETE, Criterion
from gpuclust._core.dendrogram import Merges, concatenate_merges
from gpuclust._core.lance_williams import share_of, weighted_mean
from gpuclust._linkage import reciprocal_nn
from gpuclust._linkage.greedy.matrix import COSTS, merge_in_matrix
from gpuclust._linkage.greedy.members import merge_rows
from gpuclust._native.pairwise import padded
from gpuclust._typing import Array


def merge_on_device(
    points: Array, weight: Array, criterion: Criterion, degree: float, budget: int | None
) -> Merges:
    """Return all merges of distinct rows, like ``merge_rows``."""
    xp, backend, n = namespace(points), backend_of(points), points.shape[0]
    room = allowance(16 * n * n, budget, 0.5, points) // 16  # Two matrices live in a round.
    names, mass, matrix = arange(n, points), weight, None
    label, share = names, full(n, 1.0, points)
    log, pace, going = [], reciprocal_nn.StallDetector(256), n > reciprocal_nn.FEW
    while going:
        m = names.shape[0]
        if matrix is None:
            strips = _strips(points, label, share, m, criterion, degree)
            matrix = xp.concat(list(strips)) if m * m <= room else None
        minima = [
            (xp.argmin(s, axis=1), xp.min(s, axis=1))
            for s in (strips if matrix is None else [matrix])
        ]
        neighbor, cost = (xp.concat(column) for column in zip(*minima, strict=True))
        own = arange(m, names)
        mutual = gather(neighbor, neighbor) == own
        leaves = mutual & (neighbor < own)
        pairs, left = backend.select(mutual & ~leaves, ~leaves)
        log.append([gather(column, pairs) for column in (names, gather(names, neighbor), cost)])
        progress.advance(pairs.shape[0])

        mate = xp.where(mutual, neighbor, own)
        # A cluster that does not merge is blended with itself, half and half, which is exact.
        part = share_of(criterion.placement, mass, gather(mass, mate)) * xp.ones_like(mass)
        if matrix is None:
            share = share * gather(xp.where(mutual, part, 1.0), label)
            label = gather(gather(running_count(~leaves) - 1, xp.minimum(mate, own)), label)
        else:
            matrix = _contracted(matrix, left, gather(mate, left), part, criterion)
        names, mass = (
            gather(names, left),
            gather(xp.where(mutual, mass + gather(mass, mate), mass), left),
        )
        going = pace.keeps_up(pairs.shape[0], left.shape[0])

    done = concatenate_merges([Merges(*map(to_host, entry)) for entry in log])
    if matrix is None:
        return concatenate_merges(
            [done, merge_rows(to_host(points), to_host(weight), criterion, degree, budget, done)]
        )
    m = names.shape[0]
    rest = np.pad(to_host(matrix), ((0, 0), (0, padded(m) - m)), constant_values=math.inf)
    merges = merge_in_matrix(COSTS, criterion, from_rows(np.empty((m, 0)), to_host(mass)), rest)
    return concatenate_merges([done, merges.renamed(to_host(names))])


def _combined(a: Array, b: Array, criterion: Criterion) -> Array:
    return namespace(a).maximum(a, b) if criterion.placement == COMPLETE else a + b


def _weighted(values: Array, share: Array, criterion: Criterion) -> Array:
    return values if criterion.placement == COMPLETE else values * share


def _contracted(
    matrix: Array, left: Array, mate: Array, part: Array, criterion: Criterion
) -> Array:
    """Return the matrix after each ``left`` cluster has merged with its mate."""
    xp, strips = namespace(matrix), []
    left_share = gather(part, left)
    mate_share = gather(part, mate)

    def updated(a: Array, b: Array, a_share: Array, b_share: Array) -> Array:
        if criterion.placement == COMPLETE:
            return xp.maximum(a, b)
        return weighted_mean(a, b, a_share, b_share)

    for rows in block_slices(left.shape[0], matrix.shape[0], left):
        left_rows = gather(matrix, left[rows])
        mate_rows = gather(matrix, mate[rows])
        strip = updated(left_rows, mate_rows, left_share[rows][:, None], mate_share[rows][:, None])
        left_columns = xp.take(strip, left, axis=1)
        mate_columns = xp.take(strip, mate, axis=1)
        strips.append(updated(left_columns, mate_columns, left_share, mate_share))
    return xp.concat(strips)


def _strips(
    points: Array, label: Array, share: Array, m: int, criterion: Criterion, degree: float
) -> Iterator[Array]:
    """Yield the rows of the ``m`` clusters' matrix, in order, with an infinite diagonal."""
    xp, backend, n = namespace(points), backend_of(points), points.shape[0]
    order = xp.argsort(label, stable=True)
    points, label, share = (gather(column, order) for column in (points, label, share))
    starts = xp.searchsorted(label, arange(m + 1, label))
    edges = to_host(starts)
    largest, carried = int(np.diff(edges).max()), None
    for rows in block_slices(n, n, points):
        strip = backend.distances(points[rows, :], points, criterion.power, degree)
        if m < n:
            strip = _weighted(strip, share[rows][:, None] * share, criterion)
            strip = _reduced(strip.T, label, starts[:-1], largest, criterion).T
        first, last = np.searchsorted(edges, [rows.start, rows.stop - 1], side="right") - 1
        if m < n:
            heads = xp.maximum(starts[int(first) : int(last) + 1] - rows.start, 0)
            strip = _reduced(strip, label[rows], heads, largest, criterion)
        if carried is not None:
            strip = xp.concat([_combined(carried, strip[:1, :], criterion), strip[1:, :]])
        carried = strip[-1:, :] if edges[last + 1] > rows.stop else None
        count = strip.shape[0] - (carried is not None)
        own = arange(count, label)[:, None] + int(first) == arange(m, label)
        yield xp.where(own, math.inf, strip[:count, :])


def _reduced(
    values: Array, label: Array, heads: Array, largest: int, criterion: Criterion
) -> Array:
    """Combine the runs of rows that share a label, by doubling; ``heads`` start the runs."""
    xp, step = namespace(values), 1
    while step < min(largest, values.shape[0]):
        same = (label[step:] == label[:-step])[:, None]
        ahead = xp.where(same, values[step:, :], 0.0)
        values = xp.concat([_combined(values[:-step, :], ahead, criterion), values[-step:, :]])
        step *= 2
    return gather(values, heads)
