"""Clusters laid out to be compared sixteen at a time, in the arithmetic that decides.

A filter cannot tell tied costs apart. This gives the very bits of ``exact_cost``, several times
as fast, wherever many costs are needed at once.

The first three steps of a halving sum add up *runs* of eight columns that lie a stride apart. Each
run is stored together and summed in registers. In one-hot data, most runs of a unit hold nothing
but each column's usual value, the *background*. Their sums are the same for every such unit, so
they are computed once.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.clusters import Clusters, difference
from gpuclust._core.criteria import Criterion, finish, pair_cost, terms
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._native.clusters import exact_cost, fold
from gpuclust._native.pairwise import padded
from gpuclust._native.simd import F64_LANES, Lanes, as_unsigned, first_lane, load, splat, store
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

OFFSET, INVERSE_WEIGHT, WEIGHT = range(3)
_RUN = 8
_RESIDUALS, _SUM = _RUN, 2 * _RUN  # where those begin in a run of a query
_NEITHER, _QUERY_ONLY, _BOTH = range(3)  # which of two runs may have residuals
_WORD = 64  # bits
_SAMPLE = 15  # clusters, whose median is the background


class Table(NamedTuple):
    """Copies of some clusters, in no order, at places ``0`` to ``size[0]``."""

    means: HostArray  # (units, stride, columns in a run, 16)
    residuals: HostArray  # the same
    background: HostArray  # (d,)
    foreground: HostArray  # (units, padded stride) a bit for each lane whose run is not background
    inexact: HostArray  # the same, for the runs with a residual. No other residual is read.
    terms: HostArray  # (3, 16 units)
    slots: HostArray  # (16 units,) the cluster at each place
    places: HostArray  # (m,) the place of each cluster, or -1
    size: HostArray  # (1,)


class Scratch(NamedTuple):
    """One thread's working memory."""

    sums: HostArray  # (stride, 16)
    query: HostArray  # (stride, 24) see ``lay_out_query``
    row: HostArray  # (d,)


def _stride(d: int) -> int:
    return max(1, (1 << (d - 1).bit_length()) // _RUN)


def empty_table(capacity: int, clusters: Clusters) -> Table:
    """Return room for some of the clusters."""
    m, d = clusters.mean.shape
    units = math.ceil(capacity / F64_LANES)
    stride = _stride(d)
    shape = units, stride, math.ceil(d / stride), F64_LANES
    means, residuals = aligned((2, *shape), np.float64)
    means[:] = 0.0
    sample = clusters.mean[np.arange(_SAMPLE) * m // _SAMPLE]
    return Table(
        means,
        residuals,
        background=np.sort(sample, axis=0)[_SAMPLE // 2],
        foreground=np.zeros((units, padded(stride)), np.int64),
        inexact=np.zeros((units, padded(stride)), np.int64),
        terms=np.ones((3, units * F64_LANES)),
        slots=np.zeros(units * F64_LANES, np.int64),
        places=np.full(m, -1),
        size=np.zeros(1, np.int64),
    )


def new_scratch(d: int) -> Scratch:
    """Return the memory to compare clusters of ``d`` columns."""
    stride = _stride(d)
    return Scratch(
        aligned((stride, F64_LANES), np.float64), np.empty((stride, 3 * _RUN)), np.empty(d)
    )


@kernel
def _write(table: Table, place: int, clusters: Clusters, slot: int, cost: int) -> None:
    unit = place // F64_LANES
    lane = place % F64_LANES
    mean = clusters.mean[slot]
    residual = clusters.residual[slot]
    stride = table.means.shape[1]
    others = ~(1 << lane)
    for run in range(stride):
        differs = is_inexact = False
        for step, column in enumerate(range(run, len(mean), stride)):
            table.means[unit, run, step, lane] = mean[column]
            differs |= mean[column] != table.background[column]
            is_inexact |= residual[column] != 0
        if is_inexact and not table.inexact[unit, run]:
            for step in range(table.means.shape[2]):
                store(table.residuals, (unit, run, step, 0), 0.0)
        if is_inexact or table.inexact[unit, run]:
            for step, column in enumerate(range(run, len(mean), stride)):
                table.residuals[unit, run, step, lane] = residual[column]
        table.foreground[unit, run] = table.foreground[unit, run] & others | int(differs) << lane
        table.inexact[unit, run] = table.inexact[unit, run] & others | int(is_inexact) << lane
    offset, inverse_weight = terms(cost, clusters.weight[slot], clusters.sse[slot])
    table.terms[OFFSET, place] = offset
    table.terms[INVERSE_WEIGHT, place] = inverse_weight
    table.terms[WEIGHT, place] = clusters.weight[slot]
    table.slots[place] = slot
    table.places[slot] = place


@jitable
def put(table: Table, clusters: Clusters, slot: int, cost: int) -> None:
    """Add a cluster, or renew its copy."""
    place = table.places[slot]
    if place < 0:
        place = table.size[0]
        table.size[0] += 1
    _write(table, place, clusters, slot, cost)


@jitable
def discard(table: Table, clusters: Clusters, slot: int, cost: int) -> None:
    """Take a cluster out, if it is there. The last one fills the gap."""
    place = table.places[slot]
    if place >= 0:
        table.size[0] -= 1
        _write(table, place, clusters, table.slots[table.size[0]], cost)
        table.places[slot] = -1


def clear(table: Table) -> None:
    """Take every cluster out."""
    table.places[table.slots[: table.size[0]]] = -1
    table.size[0] = 0


@kernel
def lay_out_query(table: Table, clusters: Clusters, slot: int, query: HostArray) -> None:
    """Write a cluster run by run: its means, its residuals, and its ``d2`` to the background."""
    mean = clusters.mean[slot]
    residual = clusters.residual[slot]
    stride = len(query)
    for run in range(stride):
        row = query[run]
        for step in range(_RUN):
            column = run + step * stride
            row[step] = row[_RESIDUALS + step] = row[_SUM + step] = 0.0
            if column < len(mean):
                row[step] = mean[column]
                row[_RESIDUALS + step] = residual[column]
                gap = difference(mean[column], residual[column], table.background[column], 0.0)
                row[_SUM + step] = gap * gap
        fold(row[_SUM:], _RUN)


@jitable
def _square(table: Table, unit: int, run: int, step: int, query: HostArray, kind: int) -> Lanes:
    """Return the squared differences in one column, or the zeros that pad a halving sum."""
    if step >= table.means.shape[2]:
        return splat(0.0)
    # This is ``difference``, less the terms that are known to be 0.
    gap = load(table.means, (unit, run, step, 0)) - query[as_unsigned(run), step]
    if kind == _BOTH:
        own = query[as_unsigned(run), _RESIDUALS + step]
        gap = gap + (load(table.residuals, (unit, run, step, 0)) - own)
    elif kind == _QUERY_ONLY:
        gap = gap - query[as_unsigned(run), _RESIDUALS + step]
    return gap * gap


@jitable
def _sum_runs(
    table: Table, unit: int, first: int, runs: int, query: HostArray, kind: int, sums: HostArray
) -> None:
    """Write the sum of each run from ``first`` on that has its bit set in ``runs``."""
    while runs:
        run = first + first_lane(runs)
        runs &= runs - 1  # Clear the lowest bit.
        a = _square(table, unit, run, 0, query, kind) + _square(table, unit, run, 4, query, kind)
        b = _square(table, unit, run, 1, query, kind) + _square(table, unit, run, 5, query, kind)
        c = _square(table, unit, run, 2, query, kind) + _square(table, unit, run, 6, query, kind)
        d = _square(table, unit, run, 3, query, kind) + _square(table, unit, run, 7, query, kind)
        store(sums, (run, 0), (a + c) + (b + d))


@jitable
def _squared_distances(
    table: Table, unit: int, query: HostArray, has_residuals: bool, sums: HostArray
) -> Lanes:
    """Return ``d2`` to each lane of a unit, summed as ``halving_sum`` does."""
    width = len(sums)
    for run in range(width):
        store(sums, (run, 0), query[run, _SUM])
    for first in range(0, width, _WORD):
        runs = both = 0  # a bit for each
        for part in range(0, min(_WORD, width - first), F64_LANES):
            runs |= (load(table.foreground, (unit, first + part)) != 0) << part
            both |= (load(table.inexact, (unit, first + part)) != 0) << part
        # Each kind is a constant here, so that its loop is compiled without the others.
        _sum_runs(table, unit, first, both, query, _BOTH, sums)
        if has_residuals:
            _sum_runs(table, unit, first, runs & ~both, query, _QUERY_ONLY, sums)
        else:
            _sum_runs(table, unit, first, runs & ~both, query, _NEITHER, sums)
    while width >= 4:  # two halvings at a time
        width //= 4
        for run in range(width):
            even = load(sums, (run, 0)) + load(sums, (run + 2 * width, 0))
            odd = load(sums, (run + width, 0)) + load(sums, (run + 3 * width, 0))
            store(sums, (run, 0), even + odd)
    return load(sums, (0, 0)) + load(sums, (1, 0)) if width == 2 else load(sums, (0, 0))


@kernel
def compare(
    table: Table,
    start: int,
    stop: int,
    clusters: Clusters,
    slot: int,
    query: HostArray,
    criterion: Criterion,
    scratch: Scratch,
    costs: HostArray,
) -> None:
    """Write a cluster's cost with each place from ``start`` to ``stop``, at that place.

    ``query`` is from ``lay_out_query``. The rest of the units at either end of ``costs``
    may be overwritten too.
    """
    if criterion.power != 2:
        for place in range(start, stop):
            other = table.slots[place]
            costs[place] = exact_cost(clusters, slot, clusters, other, criterion, scratch.row)
        return
    has_residuals = False
    for value in clusters.residual[slot]:
        has_residuals |= value != 0
    weight = clusters.weight[slot]
    offset, inverse_weight = terms(criterion.cost, weight, clusters.sse[slot])
    for unit in range(start // F64_LANES, math.ceil(stop / F64_LANES)):
        place = unit * F64_LANES
        d2 = _squared_distances(table, unit, query, has_residuals, scratch.sums)
        offsets = load(table.terms, (OFFSET, place))
        inverse_weights = load(table.terms, (INVERSE_WEIGHT, place))
        cost = pair_cost(d2, offset, inverse_weight, offsets, inverse_weights)
        merged_weight = weight + load(table.terms, (WEIGHT, place))
        store(costs, (place,), finish(criterion.cost, cost, merged_weight))


@jitable
def compare_with_all(
    table: Table,
    clusters: Clusters,
    slot: int,
    criterion: Criterion,
    scratch: Scratch,
    costs: HostArray,
) -> None:
    """Write a cluster's cost with every place."""
    lay_out_query(table, clusters, slot, scratch.query)
    compare(table, ZERO, table.size[0], clusters, slot, scratch.query, criterion, scratch, costs)
