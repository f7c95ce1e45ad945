"""A small window's whole life in one compiled loop: take rows, merge down, and repeat.

The merges are those of ``_linkage/greedy``, from the same queue. But half of a window survives
each round, and here it keeps its nearest neighbours, where a matrix would be filled afresh. That
leaves about three scans of the window for each row. They are in float32, and only filter.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.frame import frame_of
from gpuclust._core.clusters import Clusters, difference, empty_clusters
from gpuclust._core.criteria import MEAN, SUM, Criterion, finish, pair_cost, terms
from gpuclust._core.search import PointSet
from gpuclust._jit import NONE, ZERO, jitable, kernel, reordering
from gpuclust._linkage.greedy.queue import (
    DEAD,
    LIVE,
    ROOT,
    Queue,
    enter,
    is_fresh,
    is_stalled,
    new_queue,
    record,
    restart,
)
from gpuclust._native.clusters import absorb, copy_cluster, exact_cost
from gpuclust._native.simd import (
    F32_LANES,
    F64_LANES,
    as_unsigned,
    first_lane,
    fma,
    load,
    maximum,
    minimum,
    reduce_min,
    select,
    splat,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

#: The rows of ``Columns.terms``. A place that is not in use was born at infinity.
OFFSET, INVERSE_WEIGHT, WEIGHT, ERROR_BOUND, BIRTH = range(5)
#: The fields of ``Columns.counters``, which is an array so that kernels can change it.
N_PLACES, N_BIRTHS = range(2)
# Rounding two points moves them by e in all, and (a - e)^2 >= a^2 (1 - t) - e^2 / t. Each point
# has its own part of e^2 / t, from its length in the frame, so an outlier loosens no other bound.
_SLACK = 2.0**-10  # t
_ERROR_FOR_LENGTH = 4 * 2.0**-48 / _SLACK
_UNDERFLOW = 1e-30
_FARTHEST = 1e14  # Clipping coordinates keeps squares finite, and never lengthens a distance.


class Columns(NamedTuple):
    """The live clusters as scans read them: with no gaps, and in no order."""

    origin: HostArray  # (d,) and the next: a ``Frame``
    scale: float
    points: HostArray  # (m, d) float32: each slot's centre in that frame
    panels: HostArray  # (places / F32_LANES, d, F32_LANES): the same, by place
    terms: HostArray  # (5, places)
    slot: HostArray  # (places,) of the cluster at each place
    place: HostArray  # (m,) of the cluster in each slot
    counters: HostArray


class Workspace(NamedTuple):
    """All the memory for a window of ``m`` slots, which stand in order of age."""

    criterion: Criterion
    held: Clusters
    compared: Clusters  # the same, or their sums if the criterion compares those
    columns: Columns
    queue: Queue
    moved_to: HostArray  # (m,) scratch
    rough_d2: HostArray  # (places,) float32 scratch
    bounds: HostArray  # (places,) scratch
    scratch: HostArray  # (d,)


def workspace(held: Clusters, criterion: Criterion) -> Workspace:
    """Return the memory to slide a full window whose clusters are, and stay, in ``held``."""
    m, d = held.mean.shape
    places = m + -m % F32_LANES
    compared = held
    if criterion.placement == SUM:
        compared = empty_clusters(m, d)._replace(mean=held.mean * held.weight[:, None])
    slots = np.arange(m)
    frame = frame_of(PointSet(compared, slots, slots), criterion)
    columns = Columns(
        origin=frame.origin,
        scale=frame.scale,
        points=np.empty((m, d), np.float32),
        panels=aligned((places // F32_LANES, d, F32_LANES), np.float32),
        terms=aligned((BIRTH + 1, places), np.float64),
        slot=np.empty(places, np.int64),
        place=np.empty(m, np.int64),
        counters=np.zeros(2, np.int64),
    )
    columns.panels[:] = 0.0
    columns.terms[:] = 1.0
    columns.terms[BIRTH] = math.inf
    return Workspace(
        criterion,
        held,
        compared,
        columns,
        queue=new_queue(slots, np.zeros(m)),
        moved_to=np.empty(m, np.int64),
        rough_d2=aligned((places,), np.float32),
        bounds=aligned((places,), np.float64),
        scratch=np.empty(d),
    )


@reordering
def _squared_length(point: HostArray) -> float:
    total = 0.0
    for axis in range(len(point)):
        total += np.float64(point[axis]) ** 2
    return total


@jitable
def _round(columns: Columns, clusters: Clusters, slot: int) -> float:
    """Store a centre in float32; return what that can add to any of its ``d2``."""
    point = columns.points[slot]
    mean = clusters.mean[slot]
    residual = clusters.residual[slot]
    for axis in range(len(point)):
        value = difference(columns.origin[axis], 0.0, mean[axis], residual[axis]) * columns.scale
        point[axis] = min(max(value, -_FARTHEST), _FARTHEST)
    return (_ERROR_FOR_LENGTH * _squared_length(point) + _UNDERFLOW) / columns.scale**2


@jitable
def _lay_out(columns: Columns, slot: int, place: int) -> None:
    point = columns.points[slot]
    panel = columns.panels[as_unsigned(place // F32_LANES)]
    for axis in range(len(point)):
        panel[axis, as_unsigned(place % F32_LANES)] = point[axis]
    columns.slot[place] = slot
    columns.place[slot] = place


@jitable
def _show(work: Workspace, slot: int, place: int) -> None:
    """Write a cluster that is new, or has just merged, at a place."""
    columns = work.columns
    clusters = work.compared
    error_bound = _round(columns, clusters, slot)
    _lay_out(columns, slot, place)
    offset, inverse_weight = terms(work.criterion.cost, clusters.weight[slot], clusters.sse[slot])
    columns.terms[OFFSET, place] = offset
    columns.terms[INVERSE_WEIGHT, place] = inverse_weight
    columns.terms[WEIGHT, place] = clusters.weight[slot]
    columns.terms[ERROR_BOUND, place] = error_bound
    columns.terms[BIRTH, place] = columns.counters[N_BIRTHS]
    columns.counters[N_BIRTHS] += 1


@jitable
def _hide(work: Workspace, slot: int) -> None:
    """Give a dead cluster's place to the one in the last place."""
    columns = work.columns
    columns.counters[N_PLACES] -= 1
    last = columns.counters[N_PLACES]
    place = columns.place[slot]
    _lay_out(columns, columns.slot[last], place)
    for term in range(BIRTH + 1):
        columns.terms[term, place] = columns.terms[term, last]
    columns.terms[BIRTH, last] = math.inf


@jitable
def _scan(work: Workspace, slot: int) -> None:
    """Write to ``work.bounds`` a cluster's ``d2`` to each place, but for its ``ERROR_BOUND``."""
    columns = work.columns
    point = columns.points[slot]
    n_panels = (columns.counters[N_PLACES] + F32_LANES - 1) // F32_LANES
    for panel in range(n_panels):
        total = splat(np.float32(0.0))
        for axis in range(len(point)):
            gap = load(columns.panels, (panel, axis, 0)) - point[axis]
            total = fma(gap, gap, total)
        store(work.rough_d2, (panel * F32_LANES,), total)
    factor = (1 - _SLACK - (len(point) + 4) * 2.0**-23) / columns.scale**2
    for place in range(n_panels * F32_LANES):
        work.bounds[place] = work.rough_d2[place] * factor


@jitable
def _bound_costs(work: Workspace, slot: int) -> float:
    """Turn a scan into lower bounds on the costs with older clusters; return the lowest."""
    table = work.columns.terms
    own = work.columns.place[slot]
    offset = table[OFFSET, own]
    inverse_weight = table[INVERSE_WEIGHT, own]
    weight = table[WEIGHT, own]
    error_bound = table[ERROR_BOUND, own]
    birth = table[BIRTH, own]
    lowest = splat(math.inf)
    for start in range(0, work.columns.counters[N_PLACES], F64_LANES):
        d2 = load(work.bounds, (start,)) - (load(table, (ERROR_BOUND, start)) + error_bound)
        offsets = load(table, (OFFSET, start))
        inverse_weights = load(table, (INVERSE_WEIGHT, start))
        bound = pair_cost(maximum(d2, 0.0), offset, inverse_weight, offsets, inverse_weights)
        bound = finish(work.criterion.cost, bound, weight + load(table, (WEIGHT, start)))
        bound = select(load(table, (BIRTH, start)) < birth, bound, math.inf)
        store(work.bounds, (start,), bound)
        lowest = minimum(bound, lowest)
    return float(reduce_min(lowest))


@jitable
def _nearest_older(work: Workspace, slot: int) -> tuple[int, float]:
    """Return a cluster's nearest older neighbour, and its cost. Ties go to the lower slot."""
    columns = work.columns
    clusters = work.compared
    _scan(work, slot)
    lowest = _bound_costs(work, slot)
    if lowest == math.inf:
        return NONE, lowest
    start = 0
    while not load(work.bounds, (start,)) <= lowest:
        start += F64_LANES
    guess = columns.slot[start + first_lane(load(work.bounds, (start,)) <= lowest)]
    neighbor = guess
    best = exact_cost(clusters, slot, clusters, guess, work.criterion, work.scratch)
    if not best < math.inf:  # Even places that are not in use would be candidates.
        return NONE, math.inf
    for start in range(0, columns.counters[N_PLACES], F64_LANES):
        candidates = load(work.bounds, (start,)) <= best  # a bit for each lane
        while candidates:
            place = as_unsigned(start + first_lane(candidates))
            candidates &= candidates - 1  # Clear the lowest bit.
            other = columns.slot[place]
            if other != guess and (work.bounds[place], other) < (best, neighbor):
                cost = exact_cost(clusters, slot, clusters, other, work.criterion, work.scratch)
                if (cost, other) < (best, neighbor):
                    neighbor = other
                    best = cost
    return neighbor, best


@jitable
def _admit(work: Workspace, slot: int) -> None:
    """Put the cluster in the first slot that scans do not yet see at the next place."""
    if work.criterion.placement == SUM:
        weight = work.held.weight[slot]
        work.compared.weight[slot] = weight
        for axis in range(len(work.scratch)):
            work.compared.mean[slot, axis] = work.held.mean[slot, axis] * weight
            work.compared.residual[slot, axis] = 0.0
    _show(work, slot, slot)
    work.columns.counters[N_PLACES] = slot + 1


@jitable
def _join(work: Workspace, slot: int) -> int:
    """Merge a cluster with its neighbour; return the slot that they then have."""
    kept, freed = record(work.queue, slot)
    _hide(work, freed)
    absorb(work.compared, kept, work.compared, freed, work.criterion.placement, work.scratch)
    if work.criterion.placement == SUM:
        absorb(work.held, kept, work.held, freed, MEAN + ZERO, work.scratch)
    _show(work, kept, work.columns.place[kept])
    return kept


@jitable
def _close_up(work: Workspace) -> None:
    """Move the live clusters to the first slots, in order, with their entries in the queue."""
    queue = work.queue
    columns = work.columns
    count = 0
    for slot in range(len(queue.key)):
        work.moved_to[slot] = count
        count += queue.birth[slot] != DEAD
    for slot in range(len(queue.key)):
        if queue.birth[slot] != DEAD:
            new = work.moved_to[slot]
            # A stale entry loses its neighbour, and its key is still a lower bound.
            fresh = is_fresh(queue, slot)
            queue.neighbor[new] = work.moved_to[queue.neighbor[slot]] if fresh else NONE
            queue.key[new] = queue.key[slot]
            columns.place[new] = columns.place[slot]
            columns.slot[columns.place[slot]] = new
            if new < slot:
                copy_cluster(work.held, new, work.held, slot)
                for axis in range(len(work.scratch)):
                    columns.points[new, axis] = columns.points[slot, axis]


@kernel
def merge_down(work: Workspace, target: int) -> bool:
    """Merge a full window until ``target`` clusters are left, in its first slots.

    The caller may then fill the other slots, and call again. Returns False if costs overflow.
    """
    queue = work.queue
    columns = work.columns
    if work.criterion.placement == SUM:  # Sums are taken afresh from the means, as in any window.
        columns.counters[N_PLACES] = 0
        for place in range(len(columns.slot)):
            columns.terms[BIRTH, place] = math.inf
    for slot in range(columns.counters[N_PLACES], len(queue.key)):
        _admit(work, slot)
        queue.neighbor[slot], queue.key[slot] = _nearest_older(work, slot)
    restart(queue)
    while queue.counters[LIVE] > target:
        if is_stalled(queue):
            return False
        slot = queue.winners[ROOT]
        if is_fresh(queue, slot):
            slot = _join(work, slot)
        neighbor, cost = _nearest_older(work, slot)
        enter(queue, slot, neighbor, cost)
    _close_up(work)
    return True
