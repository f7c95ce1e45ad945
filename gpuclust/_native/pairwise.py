"""Whole rows of float64 distances, for the linkages that need a matrix.

Columns are summed first to last, with no fused rounding, as in the portable backend. Only
``halving_matrix`` sums as the search does.
"""

import math

import numpy as np

from gpuclust._core.clusters import Clusters, difference, raised
from gpuclust._jit import jitable, kernel
from gpuclust._native.clusters import column_cost
from gpuclust._native.simd import (
    F64_LANES,
    Lanes,
    as_unsigned,
    fma,
    load,
    maximum,
    splat,
    sqrt,
    store,
)
from gpuclust._native.threads import aligned, each, in_ranges
from gpuclust._typing import HostArray

_BAND = 64  # rows


def padded(n: int) -> int:
    """Round up to whole vectors."""
    return -(-n // F64_LANES) * F64_LANES


def as_columns(points: HostArray) -> HostArray:
    """Lay points out as (units, d, 16). Spare lanes are infinitely far from everything."""
    n, d = points.shape
    columns, whole = aligned((padded(n) // F64_LANES, d, F64_LANES), np.float64), n // F64_LANES
    columns[:whole] = points[: whole * F64_LANES].reshape(whole, F64_LANES, d).transpose(0, 2, 1)
    if n % F64_LANES:
        columns[whole] = math.inf
        columns[whole, :, : n % F64_LANES] = points[whole * F64_LANES :].T
    return columns


@jitable
def set_column(columns: HostArray, place: int, point: HostArray) -> None:
    """Store a point in the layout of ``as_columns``."""
    unit, lane = columns[as_unsigned(place // F64_LANES)], as_unsigned(place % F64_LANES)
    for axis in range(len(point)):
        unit[axis, lane] = point[axis]


@jitable
def squared_gaps(columns: HostArray, unit: int, point: HostArray) -> Lanes:
    """Return the squared distance from a point to each lane of a unit."""
    total = splat(0.0)
    for axis in range(len(point)):
        gap = load(columns, (unit, axis, 0)) - point[axis]
        total = total + gap * gap
    return total


@jitable
def _accumulate(total: Lanes, gap: Lanes, power: float) -> Lanes:
    if power == math.inf:
        return maximum(total, abs(gap))
    return total + (abs(gap) if power == 1 else raised(abs(gap), power, sqrt))


@jitable
def _rooted(total: Lanes, degree: float) -> Lanes:
    if degree == 2:
        return sqrt(total)
    return total if degree == 1 else raised(total, 1 / degree, sqrt)


@kernel
def distance_rows(
    points: HostArray,
    ids: HostArray,
    columns: HostArray,
    first: int,
    power: float,
    degree: float,
    out: HostArray,
    rows: HostArray,
) -> None:
    """Write the ``degree``-th root of ``d2`` from ``points[ids]`` to ``out[rows]``.

    Only the units of ``columns`` from ``first`` on are computed.
    """
    dimension, last = columns.shape[1], len(ids) - 1
    stride = max(1, 1024 // dimension)  # units that stay in cache while the rows go by
    # Some processors add and multiply on separate ports, and the adders have twice the work. So
    # half the differences are multiply-adds, which is exact, by a factor that LLVM cannot fold.
    minus_one = 0.0 * degree - 1.0
    for start in range(first, len(columns), stride):
        for i in range(0, len(ids), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a, b, c, d = points[ids[i]], points[ids[j]], points[ids[k]], points[ids[m]]
            for unit in range(start, min(start + stride, len(columns))):
                sa = sb = sc = sd = splat(0.0)
                if power == 2:
                    for axis in range(dimension):
                        column = load(columns, (unit, axis, 0))
                        ga, gb = fma(column, minus_one, a[axis]), fma(column, minus_one, b[axis])
                        gc, gd = column - c[axis], column - d[axis]
                        sa, sb, sc, sd = sa + ga * ga, sb + gb * gb, sc + gc * gc, sd + gd * gd
                else:
                    for axis in range(dimension):
                        column = load(columns, (unit, axis, 0))
                        sa = _accumulate(sa, column - a[axis], power)
                        sb = _accumulate(sb, column - b[axis], power)
                        sc = _accumulate(sc, column - c[axis], power)
                        sd = _accumulate(sd, column - d[axis], power)
                store(out, (rows[i], unit * F64_LANES), _rooted(sa, degree))
                store(out, (rows[j], unit * F64_LANES), _rooted(sb, degree))
                store(out, (rows[k], unit * F64_LANES), _rooted(sc, degree))
                store(out, (rows[m], unit * F64_LANES), _rooted(sd, degree))


@kernel
def _mirror(matrix: HostArray, start: int, stop: int) -> None:
    """Fill the part of some rows that lies under the diagonal from the part above it."""
    for top in range(start, stop, _BAND):
        bottom = min(top + _BAND, stop)
        for left in range(0, bottom, 8):
            for i in range(top, bottom):
                for j in range(left, min(left + 8, i)):
                    matrix[as_unsigned(i), as_unsigned(j)] = matrix[as_unsigned(j), as_unsigned(i)]


def mirrored(matrix: HostArray) -> HostArray:
    """Copy the upper triangle to the lower, in place."""
    in_ranges(lambda *span: _mirror(matrix, *span), len(matrix), matrix.size, _BAND)
    return matrix


def distance_matrix(points: HostArray, power: float, degree: float) -> HostArray:
    """Return the (n, padded n) matrix of ``d2 ** (1 / degree)``, with infinite padding."""
    (n, d), columns = points.shape, as_columns(points)
    matrix, ids = aligned((n, padded(n)), np.float64), np.arange(n)
    halve = d > 24 or power not in (1, 2, math.inf)

    def band(top: int) -> None:
        rows, first = ids[top : top + height], top // F64_LANES if halve else 0
        distance_rows(points, rows, columns, first, power, degree, matrix, rows)

    work = n * n * (d * column_cost(power) + 16) / 50
    height = _BAND if work > 1e5 else padded(n)
    each(band, range(0, n, height), work)
    return mirrored(matrix) if halve else matrix


@jitable
def _gaps(points: Clusters, i: int, lanes: Clusters, unit: int, k: int) -> Lanes:
    """Return one column's differences from a centre to a unit of centres."""
    mean = load(lanes.mean, (unit, k, 0))
    own = points.mean[as_unsigned(i), as_unsigned(k)]
    if len(lanes.residual) == 0:
        return mean - own
    own_residual = points.residual[as_unsigned(i), as_unsigned(k)]
    return difference(own, own_residual, mean, load(lanes.residual, (unit, k, 0)))


@kernel
def _halving_rows(
    points: Clusters,
    lanes: Clusters,
    power: float,
    terms: HostArray,
    matrix: HostArray,
    start: int,
    stop: int,
) -> None:
    """Fill some rows of the upper triangle. ``terms`` is (d, 16) scratch."""
    d = len(terms)
    first_half = 1
    while 2 * first_half < d:
        first_half *= 2
    for unit in range(start // F64_LANES, len(lanes.mean)):
        for i in range(start, min(stop, (unit + 1) * F64_LANES)):
            for k in range(first_half):  # The first halving is done in registers.
                gap = _gaps(points, i, lanes, unit, k)
                total = gap * gap if power == 2 else _accumulate(splat(0.0), gap, power)
                if k + first_half < d:
                    gap = _gaps(points, i, lanes, unit, k + first_half)
                    total = total + gap * gap if power == 2 else _accumulate(total, gap, power)
                store(terms, (k, 0), total)
            half = first_half // 2
            while half:
                for k in range(half):
                    low = load(terms, (k, 0))
                    high = load(terms, (k + half, 0))
                    store(terms, (k, 0), maximum(low, high) if power == math.inf else low + high)
                half //= 2
            store(matrix, (i, unit * F64_LANES), load(terms, (0, 0)))


def halving_matrix(points: Clusters, power: float) -> HostArray:
    """Return an (n, padded n) matrix with the search's own ``d2`` above the diagonal."""
    n, d = points.mean.shape
    means = as_columns(points.mean)
    residuals = as_columns(points.residual) if len(points.residual) > 1 else means[:0]
    lanes = points._replace(mean=means, residual=residuals)
    matrix = aligned((n, padded(n)), np.float64)

    def band(start: int, stop: int) -> None:
        terms = aligned((d, F64_LANES), np.float64)
        _halving_rows(points, lanes, power, terms, matrix, start, stop)

    in_ranges(band, n, n * n * d * column_cost(power) / 25)
    return matrix


def cross_distances(x: HostArray, y: HostArray, power: float, degree: float) -> HostArray:
    """Return the (len(x), len(y)) matrix of ``d2 ** (1 / degree)``."""
    columns, ids, out = as_columns(y), np.arange(len(x)), np.empty((len(x), padded(len(y))))

    def band(top: int) -> None:
        rows = ids[top : top + _BAND]
        distance_rows(x, rows, columns, 0, power, degree, out, rows)

    each(band, range(0, len(x), _BAND), out.size * (x.shape[1] + 16) / 25)
    return out[:, : len(y)]


@kernel
def _unpack(condensed: HostArray, square: bool, matrix: HostArray, start: int, stop: int) -> None:
    n = len(matrix)
    for i in range(start, stop):
        source, row = condensed[i * (2 * n - i - 1) // 2 :], matrix[i, i + 1 :]
        for j in range(n - i - 1):
            row[j] = source[j] * source[j] if square else source[j]
        for j in range(n, matrix.shape[1]):
            matrix[i, j] = math.inf
        matrix[i, i] = 0.0


def expanded(condensed: HostArray, n: int, square: bool) -> HostArray:
    """Return SciPy's condensed distances, or their squares, laid out like ``distance_matrix``."""
    matrix = aligned((n, padded(n)), np.float64)
    in_ranges(lambda *span: _unpack(condensed, square, matrix, *span), n, matrix.size)
    return mirrored(matrix)
