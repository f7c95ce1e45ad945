"""Find a row's nearest point through a few pivots, by the triangle inequality.

If a row is ``a`` from a pivot and ``b`` from the best point so far, no point farther than ``a + b``
from that pivot can win. Where points form groups, this prunes in any number of columns, and boxes
do not. The pivots come from Gonzalez's farthest-first traversal.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.frame import Frame
from gpuclust._core.clusters import Clusters, difference
from gpuclust._core.search import PointSet
from gpuclust._jit import jitable, kernel
from gpuclust._native.pairwise import padded
from gpuclust._native.rough_distances import (
    UNIT,
    absolute_error,
    as_panels,
    empty_points,
    infinite_unit,
    relative_error,
    rough_gaps,
    rough_limit,
    round_point,
    store_unit,
    upper_distance,
)
from gpuclust._native.simd import Lanes, first_lane, load, maximum, minimum, reduce_min, select
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_PROBES = 32  # rows
_FEWEST_PIVOTS = 64
_FARTHEST = 1e12  # in the frame, so that sums of squares stay finite in float32


class Pivots(NamedTuple):
    """Points in units of sixteen, grouped by pivot, and how far each pivot is from each unit."""

    origin: HostArray  # and the next: the ``Frame`` of the panels and the distances
    scale: float
    pivots: HostArray  # panels
    points: HostArray  # panels
    ids: HostArray  # of the points
    home: HostArray  # (pivots,) the unit that holds each
    reach: HostArray  # (pivots, padded units) lower bounds on the distances


def choose_pivots(targets: PointSet, frame: Frame) -> Pivots | None:
    """Return pivots among the targets, unless float32 cannot hold those."""
    m, d = len(targets.ids), len(frame.origin)
    rounded = empty_points(m, d)
    if not _round_centres(targets.clusters, targets.ids, frame.origin, frame.scale, rounded):
        return None
    chosen = np.empty(padded(max(_FEWEST_PIVOTS, 2 * math.isqrt(m))), np.int64)
    d2 = np.empty((len(chosen), padded(m)), np.float32)
    by_unit = d2.reshape(len(chosen), -1, UNIT)
    _farthest_first(rounded, as_panels(rounded), chosen, by_unit, np.full(m, math.inf, np.float32))

    order = np.argsort(d2[:, :m].argmin(axis=0), kind="stable")
    lowest = np.minimum.reduceat(d2[:, order], np.arange(0, m, UNIT), axis=1)
    squared_lengths = np.square(rounded[chosen], dtype=np.float64).sum(axis=1)
    errors = np.array([absolute_error(value) for value in squared_lengths])
    reach = np.full((len(chosen), padded(lowest.shape[1])), math.inf)
    reach[:, : lowest.shape[1]] = np.sqrt(lowest, dtype=np.float64)
    reach = reach * (1 - relative_error(rounded[0])) - errors[:, None]
    return Pivots(
        frame.origin,
        frame.scale,
        pivots=as_panels(rounded[chosen]),
        points=as_panels(rounded[order]),
        ids=targets.ids[order],
        home=np.argsort(order)[chosen] // UNIT,
        reach=reach,
    )


def nearest_by_pivots(index: Pivots, rows: HostArray) -> HostArray | None:
    """Return each row's nearest point, or -1 after a near tie or where it would be slow.

    Returns None if that is so for much of a sample.
    """
    d = rows.shape[1]
    most = 2 + len(index.points) // 6  # Beyond this many units, the tiles are quicker.

    def search(some: HostArray, nearest: HostArray) -> HostArray:
        _search(index, some, most, nearest, empty_points(1, d)[0])
        return nearest

    sample = rows[np.arange(_PROBES) * len(rows) // _PROBES]
    if np.count_nonzero(search(sample, np.empty(_PROBES, np.int64)) < 0) > _PROBES // 3:
        return None
    nearest = np.empty(len(rows), np.int64)
    in_ranges(
        lambda start, stop: search(rows[start:stop], nearest[start:stop]),
        len(rows),
        len(rows) * (50 + 3 * d),
    )
    return nearest


@kernel
def _round_centres(
    clusters: Clusters, ids: HostArray, origin: HostArray, scale: float, out: HostArray
) -> bool:
    """Write some centres in a frame, as float32; say whether they all fit."""
    n_too_far = 0
    for place in range(len(ids)):
        mean = clusters.mean[ids[place]]
        residual = clusters.residual[min(ids[place], len(clusters.residual) - 1)]
        point = out[place]
        for axis in range(len(origin)):
            value = difference(origin[axis], 0.0, mean[axis], residual[axis]) * scale
            point[axis] = value
            n_too_far += abs(value) > _FARTHEST
    return n_too_far == 0


@kernel
def _farthest_first(
    rounded: HostArray, panels: HostArray, chosen: HostArray, d2: HostArray, lowest: HostArray
) -> None:
    """Choose each pivot as far as can be from those before, and write its ``d2`` to every point."""
    farthest = 0
    for pivot in range(len(chosen)):
        chosen[pivot] = farthest
        for unit in range(len(panels)):
            store_unit(d2[pivot], unit, rough_gaps(panels, unit, rounded[farthest]))
        widest = -1.0
        for i in range(len(lowest)):
            lowest[i] = min(lowest[i], d2[pivot, i // UNIT, i % UNIT])
            if lowest[i] > widest:
                farthest = i
                widest = lowest[i]


@jitable
def _place_of(lanes: int, units: Lanes) -> int:
    """Return the place that the first of some lanes stands for, given each lane's unit."""
    lane = first_lane(lanes)
    return int(reduce_min(select(1 << lane, units, math.inf))) * UNIT + int(lane)


@jitable
def _nearest_pivot(index: Pivots, rounded: HostArray) -> tuple[int, float]:
    """Return a pivot that is about the nearest, and the rough ``d2`` to it."""
    lowest = units = infinite_unit()
    for unit in range(len(index.pivots)):
        gaps = rough_gaps(index.pivots, unit, rounded)
        units = select(lowest < gaps, units, unit)
        lowest = minimum(lowest, gaps)
    least = reduce_min(lowest)
    return _place_of(lowest <= least, units), least


@jitable
def _nearest_place(index: Pivots, rounded: HostArray, error: float, most: int) -> int:
    """Return the place of a rounded row's nearest point, if it is clear within ``most`` units."""
    relative = relative_error(rounded)
    pivot, d2 = _nearest_pivot(index, rounded)
    home = index.home[pivot]
    # For each lane, the lowest d2 so far, the unit that had it, and the next lowest.
    lowest = rough_gaps(index.points, home, rounded)
    units = select(0, lowest, home)
    second = infinite_unit()
    radius = upper_distance(d2, error, relative)
    radius += upper_distance(reduce_min(lowest), error, relative)
    if radius == math.inf:
        return -1
    visits = 0
    for first in range(0, index.reach.shape[1], UNIT):
        lanes = load(index.reach, (pivot, first)) <= radius  # a bit for each unit
        while lanes:
            unit = first + first_lane(lanes)
            lanes &= lanes - 1  # Clear the lowest bit.
            visits += 1
            if visits > most:
                return -1
            if unit != home:
                gaps = rough_gaps(index.points, unit, rounded)
                units = select(lowest <= gaps, units, unit)
                second = minimum(second, maximum(lowest, gaps))
                lowest = minimum(lowest, gaps)
    limit = rough_limit(upper_distance(reduce_min(lowest), error, relative), error, relative)
    rivals = lowest <= limit
    if rivals & (rivals - 1) or second <= limit:
        return -1
    return _place_of(rivals, units)


@kernel
def _search(
    index: Pivots, rows: HostArray, most: int, nearest: HostArray, rounded: HostArray
) -> None:
    for i in range(len(rows)):
        error = absolute_error(round_point(rows[i], index.origin, index.scale, rounded))
        place = _nearest_place(index, rounded, error, most) if error < math.inf else -1
        nearest[i] = index.ids[place] if place >= 0 else -1
