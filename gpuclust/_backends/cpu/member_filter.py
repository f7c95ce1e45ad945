"""The float32 filter for costs between clusters of rows. The power is 1, 2 or infinite.

A *band* of nearby queries has a lane for each of its rows, and the target rows go by four at a
time. Both are rounded about the band's own first row. Rounding moves a query row ``a`` by at most
``u |a|``, and a target row by ``u (|a| + distance)``. So a cost is off by at most ``2 u max |a|``,
and by a share of itself that grows with the length of its sums.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.array_api import members as unfiltered
from gpuclust._backends.frame import frame_of
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import NEAREST
from gpuclust._core.members import Balls, Members, Reduction, places_of
from gpuclust._core.search import PointSet, Shortlist
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._native.member_costs import Edge, empty_edge, take_rows
from gpuclust._native.simd import (
    F32_LANES,
    Lanes,
    as_unsigned,
    first_lane,
    fma,
    load,
    maximum,
    splat,
    sqrt,
    store,
)
from gpuclust._native.threads import aligned, each
from gpuclust._typing import HostArray

_UNIT = 2.0**-24
_BAND = 256  # rows
_CLAMP = 1e15  # Clamping coordinates only brings rows closer, and keeps squares finite.
_UNDERFLOW = 1e-18  # more than numbers too small for float32 can add to a distance
_LEAST_SHARE = 1e-30  # Smaller shares count as zero.


class _Band(NamedTuple):
    """Query rows, one to a lane, and the memory to compare them with four target rows."""

    origin: HostArray  # (d,)
    scale: float
    columns: HostArray  # (vectors, d, F32_LANES) float32
    error: HostArray  # (lanes,) what rounding can add to a distance, beyond a share of it
    targets: HostArray  # (4, d) float32
    distances: HostArray  # (4, lanes) float32


class _Queries(NamedTuple):
    """The clusters whose rows are in a band."""

    ids: HostArray
    first_lane: HostArray  # (q + 1,)
    owner: HostArray  # (rows,) each lane's query
    shares: HostArray  # (rows,)
    #: (lanes,) float32. A target can join a query's list only if it is under this in some lane.
    limit: HostArray


def _packed(points: HostArray, rows: HostArray, scale: float, power: float) -> _Band:
    d = points.shape[1]
    vectors = -(-len(rows) // F32_LANES)
    band = _Band(
        points[rows[0]],
        scale,
        aligned((vectors, d, F32_LANES), np.float32),
        np.empty(len(rows)),
        aligned((4, d), np.float32),
        aligned((4, vectors * F32_LANES), np.float32),
    )
    band.targets[:] = 0.0
    _pack(points, rows, power, band)
    return band


@jitable
def _round(band: _Band, point: HostArray, out: HostArray) -> None:
    for k in range(len(point)):
        out[k] = max(-_CLAMP, min(_CLAMP, (point[k] - band.origin[k]) * band.scale))


@kernel
def _pack(points: HostArray, rows: HostArray, power: float, band: _Band) -> None:
    rounded = band.targets[0]
    for lane in range(band.distances.shape[1]):
        if lane < len(rows):  # Spare lanes repeat the last row.
            _round(band, points[rows[lane]], rounded)
            total = 0.0
            for value in rounded:
                total += np.float64(value) ** 2 if power != 1 else abs(value)
            length = total if power == 1 else math.sqrt(total)
            band.error[lane] = 2.1 * _UNIT * length + _UNDERFLOW
        for k in range(len(rounded)):
            band.columns[as_unsigned(lane // F32_LANES), k, as_unsigned(lane % F32_LANES)] = (
                rounded[k]
            )


@jitable
def _accumulate(total: Lanes, gap: Lanes, power: float) -> Lanes:
    return total + abs(gap) if power == 1 else maximum(total, abs(gap))


@kernel
def _measure(band: _Band, points: HostArray, rows: HostArray, power: float, rooted: bool) -> None:
    """Fill the band's distances to up to four rows."""
    for line in range(len(rows)):
        _round(band, points[as_unsigned(rows[line])], band.targets[line])
    a, b, c, d = band.targets[0], band.targets[1], band.targets[2], band.targets[3]
    for vector in range(len(band.columns)):
        sa = sb = sc = sd = splat(np.float32(0))
        if power == 2:
            for k in range(len(a)):
                column = load(band.columns, (vector, k, 0))
                ga, gb, gc, gd = column - a[k], column - b[k], column - c[k], column - d[k]
                sa, sb, sc, sd = fma(ga, ga, sa), fma(gb, gb, sb), fma(gc, gc, sc), fma(gd, gd, sd)
        else:
            for k in range(len(a)):
                column = load(band.columns, (vector, k, 0))
                sa = _accumulate(sa, column - a[k], power)
                sb = _accumulate(sb, column - b[k], power)
                sc = _accumulate(sc, column - c[k], power)
                sd = _accumulate(sd, column - d[k], power)
        if rooted:
            sa, sb, sc, sd = sqrt(sa), sqrt(sb), sqrt(sc), sqrt(sd)
        store(band.distances, (0, vector * F32_LANES), sa)
        store(band.distances, (1, vector * F32_LANES), sb)
        store(band.distances, (2, vector * F32_LANES), sc)
        store(band.distances, (3, vector * F32_LANES), sd)


@kernel
def _keep_near(
    band: _Band, means: HostArray, radii: HostArray, power: float, targets: HostArray
) -> int:
    """Move the targets that are within some lane's radius to the front; return their number."""
    count = 0
    for first in range(0, len(targets), 4):
        some = targets[first : first + 4]
        _measure(band, means, some, power, power == 2)
        for line in range(len(some)):
            lanes = 0
            for lane in range(0, len(radii), F32_LANES):
                lanes |= load(band.distances, (line, lane)) <= load(radii, (lane,))
            targets[count] = some[line]
            count += lanes != 0
    return count


@jitable
def _set_limit(queries: _Queries, query: int, limit: float, complete: bool) -> None:
    """Set a query's lanes. A mean is under a limit only if some term is; a maximum, if all are."""
    first = queries.first_lane[as_unsigned(query)]
    for lane in range(first, first + 1 if complete else queries.first_lane[as_unsigned(query + 1)]):
        queries.limit[as_unsigned(lane)] = limit


@jitable
def _offer(
    queries: _Queries, query: int, target: int, inner: HostArray, complete: bool, lists: Shortlist
) -> None:
    """List a target for a query if it is cheap enough, given its cost with each lane."""
    cost = 0.0
    for lane in range(
        queries.first_lane[as_unsigned(query)], queries.first_lane[as_unsigned(query + 1)]
    ):
        term = np.float64(inner[as_unsigned(lane)])
        cost = max(cost, term) if complete else cost + term * queries.shares[as_unsigned(lane)]
    ids = lists.ids[as_unsigned(query)]
    bounds = lists.bounds[as_unsigned(query)]
    place = len(ids) - 1
    if cost < bounds[as_unsigned(place)] and target != queries.ids[as_unsigned(query)]:
        while place and cost < bounds[as_unsigned(place - 1)]:
            ids[as_unsigned(place)] = ids[as_unsigned(place - 1)]
            bounds[as_unsigned(place)] = bounds[as_unsigned(place - 1)]
            place -= 1
        ids[as_unsigned(place)] = target
        bounds[as_unsigned(place)] = cost
        _set_limit(queries, query, bounds[len(ids) - 1], complete)


@kernel
def _sweep(
    band: _Band,
    queries: _Queries,
    points: HostArray,
    members: Members,
    targets: HostArray,
    reduction: Reduction,
    edge: Edge,
    inner: HostArray,
    lists: Shortlist,
) -> None:
    """Offer every target to the band's queries. ``inner`` is (lanes,) float32 zeros."""
    power, degree, complete = reduction
    for query in range(len(queries.ids)):
        _set_limit(queries, query, lists.bounds[query, 0], complete)
    position = ZERO
    taken = ZERO
    while position < len(targets):
        first = position
        runs, position, taken = take_rows(members, targets, position, taken, edge)
        _measure(band, points, edge.rows[: edge.run_ends[runs - 1]], power, degree == 2)
        line = 0
        for run in range(runs):
            while line < edge.run_ends[run]:
                share = (
                    edge.shares[as_unsigned(line)]
                    if edge.shares[as_unsigned(line)] > _LEAST_SHARE
                    else 0.0
                )
                for lane in range(0, len(inner), F32_LANES):
                    total = load(inner, (lane,))
                    term = load(band.distances, (line, lane))
                    store(
                        inner,
                        (lane,),
                        maximum(total, term) if complete else fma(term, share, total),
                    )
                line += 1
            if first + run == position:  # This target has more rows to come.
                break
            offered = -1
            for lane in range(0, len(inner), F32_LANES):
                hits = load(inner, (lane,)) < load(queries.limit, (lane,))
                while hits:
                    query = queries.owner[as_unsigned(lane + first_lane(hits))]
                    hits &= hits - 1  # Clear the lowest bit.
                    if query != offered:
                        offered = query
                        _offer(queries, query, targets[first + run], inner, complete, lists)
            for lane in range(0, len(inner), F32_LANES):
                store(inner, (lane,), 0.0)


def _bands(sizes: HostArray) -> list[slice]:
    """Cut a list of clusters into spans that fill a band, unless one cluster overfills it."""
    ends = np.cumsum(sizes)
    bands = []
    start = 0
    while start < len(sizes):
        stop = int(ends.searchsorted(ends[start] - sizes[start] + _BAND, side="right"))
        bands.append(slice(start, max(stop, start + 1)))
        start = bands[-1].stop
    return bands


def _lanes_of(band: _Band, value: float) -> HostArray:
    lanes = aligned(band.distances.shape[1:], np.float32)
    lanes[:] = value
    return lanes


def cheapest_clusters(
    points: HostArray,
    members: Members,
    queries: HostArray,
    targets: HostArray,
    reduction: Reduction,
    k: int,
    balls: Balls,
) -> Shortlist:
    """List each query's ``k`` cheapest other targets, among those in some nearby query's ball."""
    power, degree, _ = reduction
    if power not in (1, 2, math.inf):
        return unfiltered.cheapest_clusters(points, members, queries, targets, reduction, k, balls)
    q = len(queries)
    d = points.shape[1]
    scale = frame_of(PointSet(from_rows(points), members.rows, members.rows), NEAREST).scale
    sizes = members.size[queries]
    relative_error = 1.1 * _UNIT * (d + 16 + int(members.size[targets].max()))
    radii = np.minimum(balls.radii * (scale * (1 + 2 * relative_error)), 1e30)
    lists = Shortlist(np.full((q, k), -1), np.full((q, k), math.inf), np.empty(q))
    errors = np.empty(q)

    def search(span: slice) -> None:
        ids = queries[span]
        band = _packed(balls.means, ids, scale, power)
        lane_radii = _lanes_of(band, -math.inf)
        lane_radii[: len(ids)] = radii[span] + 2 * band.error
        # Ids are in spatial order. Starting near the band lowers its limits soonest.
        near = np.roll(targets, _BAND // 2 - int(targets.searchsorted(ids[0])))
        near = near[: _keep_near(band, balls.means, lane_radii, power, near)]

        places = places_of(members, ids)
        band = _packed(points, members.rows[places], scale, power)
        first_lanes = np.append(0, np.cumsum(sizes[span]))
        owner = np.repeat(np.arange(len(ids)), sizes[span])
        lanes = _Queries(
            ids, first_lanes, owner, members.shares[places], _lanes_of(band, -math.inf)
        )
        ours = Shortlist(*(part[span] for part in lists))
        _sweep(
            band, lanes, points, members, near, reduction, empty_edge(4), _lanes_of(band, 0), ours
        )
        errors[span] = np.maximum.reduceat(band.error, first_lanes[:-1])

    each(search, _bands(sizes), float(sizes.sum()) * len(points) * (d + 16) / 128)
    # A mean of squared distances is the square of a norm of them, so errors apply to its root.
    exponent = 2 if power == 2 and degree == 1 else 1
    lengths = lists.bounds ** (1 / exponent) / (1 + 2 * relative_error) - errors[:, None]
    bounds = (np.maximum(lengths, 0.0) / scale) ** exponent
    return Shortlist(lists.ids, bounds, bounds[:, -1].copy())
