"""Greedy merging of cluster features, filtered by a matrix of lower bounds on ``d2``."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.clusters import Clusters, difference
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._linkage.greedy.matrix import (
    BOUNDS,
    Rows,
    choose_all,
    merge_down,
    merge_in_matrix,
    new_rows,
    reread,
)
from gpuclust._linkage.greedy.queue import (
    DEAD,
    LIVE,
    OVERFLOW,
    Queue,
    enter,
    logged,
    new_queue,
    record,
)
from gpuclust._native.clusters import absorb
from gpuclust._native.pairwise import distance_matrix, distance_rows, padded, set_column
from gpuclust._native.simd import F64_LANES, load, minimum, store
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray

_ONE_CALL = 10**7  # multiply-adds in a matrix that is not worth a second thread


class Workspace(NamedTuple):
    """All the memory to merge ``m`` clusters on one thread, again and again."""

    rows: Rows
    queue: Queue
    points: HostArray  # (m, d)
    columns: HostArray  # the same, as ``as_columns`` lays them out


def workspace(clusters: Clusters, criterion: Criterion) -> Workspace:
    """Return the memory to merge whatever these arrays hold at the time."""
    m, d = clusters.mean.shape
    width = padded(m)
    columns = aligned((width // F64_LANES, d, F64_LANES), np.float64)
    columns[-1] = math.inf
    rows = new_rows(BOUNDS, criterion, clusters, aligned((m, width), np.float64))
    queue = new_queue(clusters.first_row, np.zeros(m))
    return Workspace(rows, queue, np.empty((m, d)), columns)


@kernel
def _centre(clusters: Clusters, points: HostArray) -> None:
    """Write each centre less the first."""
    origin = clusters.mean[0]
    origin_residual = clusters.residual[0]
    for i in range(len(points)):
        point = points[i]
        mean = clusters.mean[i]
        residual = clusters.residual[i]
        for k in range(len(point)):
            point[k] = difference(origin[k], origin_residual[k], mean[k], residual[k])


@kernel
def _lower(matrix: HostArray, d: int, lengths: HostArray, start: int, stop: int) -> None:
    """Turn distances between centred points into bounds. ``lengths`` is a copy of row 0.

    Centring moved each point by 2^-51 of its length at most; 2^-40 of d2 absorbs the cross term.
    """
    shrink = 1 - 2.0**-39 - d * 2.0**-52
    for i in range(start, stop):
        for j in range(0, matrix.shape[1], F64_LANES):
            error_bound = (minimum(load(lengths, (j,)), 1e300) + lengths[i]) * 2.0**-60
            store(matrix, (i, j), load(matrix, (i, j)) * shrink - error_bound)


@kernel
def _lay_out(points: HostArray, columns: HostArray) -> None:
    for slot in range(len(points)):
        set_column(columns, slot, points[slot])


@kernel
def _copy(source: HostArray, out: HostArray) -> None:
    for j in range(len(out)):
        out[j] = source[j]


@kernel
def _merge_stalled(rows: Rows, queue: Queue, target: int) -> None:
    """Merge clusters into the first, at an infinite cost, until ``target`` are left."""
    for slot in range(1, len(queue.key)):
        if queue.counters[LIVE] > target and queue.birth[slot] != DEAD:
            enter(queue, ZERO, slot, math.inf)
            kept, freed = record(queue, ZERO)
            absorb(
                rows.clusters, kept, rows.clusters, freed, rows.criterion.placement, rows.scratch
            )


@jitable
def merge_all(work: Workspace, target: int) -> None:
    """Merge the workspace's clusters, which stand in order of first row, until ``target`` are left.

    Compiled callers count on that number, so it is reached even if costs overflow. The log then
    holds infinite costs.
    """
    rows, queue, points, columns = work
    _centre(rows.clusters, points)
    _lay_out(points, columns)
    reread(rows)
    distance_rows(points, rows.row, columns, ZERO, 2.0, 1.0, rows.matrix, rows.row)
    _copy(rows.matrix[0], rows.costs)
    _lower(rows.matrix, points.shape[1], rows.costs, ZERO, len(points))
    choose_all(rows, queue)
    merge_down(rows, queue, target, len(points) ** 3)
    if queue.counters[LIVE] > target:
        _merge_stalled(rows, queue, target)


def merge_under_bounds(clusters: Clusters, criterion: Criterion, target: int) -> Merges:
    """Merge host clusters, in place, until ``target`` are left. The merges name places."""
    m, d = clusters.mean.shape
    if m * m * (d + 16) <= _ONE_CALL:
        work = workspace(clusters, criterion)
        merge_all(work, target)
        merges = logged(work.queue)
        if not np.isfinite(merges.cost).all():
            raise ValueError(OVERFLOW)
        return merges
    points = np.empty((m, d))
    _centre(clusters, points)
    matrix = distance_matrix(points, 2.0, 1.0)
    lengths = matrix[0].copy()
    in_ranges(lambda *span: _lower(matrix, d, lengths, *span), m, matrix.size / 4)
    return merge_in_matrix(BOUNDS, criterion, clusters, matrix, target)
