"""Verify and merge given pairs of sparse clusters, by walking both rows in order of key."""

import math

import numpy as np

from gpuclust._backends.pairing import balanced_pairs
from gpuclust._core.clusters import Clusters, difference, moved, subset
from gpuclust._core.criteria import INTRA, NEAREST, Criterion, merge_cost
from gpuclust._core.search import Neighbors, Shortlist
from gpuclust._core.sparse import (
    Entries,
    PartialSums,
    SparseRows,
    new_partial_sums,
    push_term,
    total_of,
)
from gpuclust._jit import jitable, kernel
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_PAST_THE_END = 2**62  # a key
_ALONE, _ABSORBED = -1, -2  # in place of a partner
_NANOSECONDS_AN_ENTRY = 10


def for_kernels(clusters: Clusters) -> Clusters:
    """Return the clusters with their entries for means."""
    return clusters._replace(mean=clusters.mean.entries)


@jitable
def _key_at(rows: Entries, place: int, row: int) -> int:
    return int(rows.keys[place]) if place < rows.starts[row + 1] else _PAST_THE_END


@jitable
def _read(rows: Entries, place: int, is_stored: bool) -> tuple[float, float, int]:
    """Return a value, its residual, and the next place to read."""
    if is_stored:
        return rows.values[place], rows.residuals[place], place + 1
    return 0.0, 0.0, place


@jitable
def _distance(a: Entries, i: int, b: Entries, j: int, stack: PartialSums) -> float:
    """Return ``d2`` between two rows."""
    place_a = a.starts[i]
    place_b = b.starts[j]
    height = 0
    last_key = 0
    while True:
        key_a = _key_at(a, place_a, i)
        key_b = _key_at(b, place_b, j)
        key = min(key_a, key_b)
        if key == _PAST_THE_END:
            return total_of(stack, height)
        x, dx, place_a = _read(a, place_a, key_a == key)
        y, dy, place_b = _read(b, place_b, key_b == key)
        gap = difference(x, dx, y, dy)
        height = push_term(stack, height, key ^ last_key, gap * gap)
        last_key = key


@kernel
def exact_cost(a: Clusters, i: int, b: Clusters, j: int, cost: int, stack: PartialSums) -> float:
    """Return the cost of merging cluster ``i`` of ``a`` with ``j`` of ``b``, ``for_kernels``."""
    d2 = _distance(a.mean, i, b.mean, j, stack)
    return float(merge_cost(cost, d2, a.weight[i], a.sse[i], b.weight[j], b.sse[j]))


@kernel
def _fill_costs(
    a: Clusters,
    queries: HostArray,
    b: Clusters,
    ids: HostArray,
    cost: int,
    costs: HostArray,
    stack: PartialSums,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        for place in range(ids.shape[1]):
            if ids[row, place] >= 0:
                costs[row, place] = exact_cost(a, queries[row], b, ids[row, place], cost, stack)


def _listed_costs(
    a: Clusters, queries: HostArray, b: Clusters, ids: HostArray, criterion: Criterion
) -> HostArray:
    """Return each query's cost with its (q, k) ids, or infinity for an id of -1."""
    costs = np.full(ids.shape, math.inf)
    arguments = for_kernels(a), queries, for_kernels(b), np.ascontiguousarray(ids), criterion.cost
    entries_a_pair = sum(len(side.mean.entries.keys) / len(side.mean) for side in (a, b))
    work = int(np.count_nonzero(ids >= 0)) * entries_a_pair * _NANOSECONDS_AN_ENTRY
    in_ranges(
        lambda *span: _fill_costs(*arguments, costs, new_partial_sums(), *span), len(ids), work
    )
    return costs


def k_cheapest(
    a: Clusters, queries: HostArray, b: Clusters, shortlist: Shortlist, criterion: Criterion, k: int
) -> tuple[HostArray, HostArray]:
    """Return each query's ``k`` cheapest listed targets, in order, and their costs."""
    costs = _listed_costs(a, queries, b, shortlist.ids, criterion)
    order = np.lexsort((b.first_row[shortlist.ids], costs))[:, :k]
    return np.take_along_axis(shortlist.ids, order, 1), np.take_along_axis(costs, order, 1)


def verify(
    a: Clusters, queries: HostArray, b: Clusters, shortlist: Shortlist, criterion: Criterion
) -> Neighbors:
    """Return the cheapest listed target of each query."""
    # The first of a list nearly always rules the others out, and long means are slow to compare.
    first = _listed_costs(a, queries, b, shortlist.ids[:, :1], criterion)
    may_win = (shortlist.bounds <= first) & (shortlist.ids != shortlist.ids[:, :1])
    costs = _listed_costs(a, queries, b, np.where(may_win, shortlist.ids, -1), criterion)
    costs[:, :1] = first
    best = np.lexsort((b.first_row[shortlist.ids], costs))[:, 0]
    rows = np.arange(len(best))
    return Neighbors(shortlist.ids[rows, best], costs[rows, best], shortlist)


@kernel
def _merge_rows(rows: Entries, weight: HostArray, partner: HostArray, out: Entries) -> None:
    """Write each row's mean with its partner, moving from the heavier as dense merges do."""
    end = 0
    for i in range(len(partner)):
        j = partner[i]
        if j == _ALONE:
            for place in range(rows.starts[i], rows.starts[i + 1]):
                out.keys[end] = rows.keys[place]
                out.values[end] = rows.values[place]
                out.residuals[end] = rows.residuals[place]
                end += 1
        elif j != _ABSORBED:
            heavier = j if weight[j] > weight[i] else i
            lighter = i + j - heavier
            share = weight[lighter] / (weight[i] + weight[j])
            place_a = rows.starts[heavier]
            place_b = rows.starts[lighter]
            while True:
                key_a = _key_at(rows, place_a, heavier)
                key_b = _key_at(rows, place_b, lighter)
                key = min(key_a, key_b)
                if key == _PAST_THE_END:
                    break
                x, dx, place_a = _read(rows, place_a, key_a == key)
                y, dy, place_b = _read(rows, place_b, key_b == key)
                out.keys[end] = key
                out.values[end], out.residuals[end] = moved(x, dx, share * difference(x, dx, y, dy))
                end += 1
        out.starts[i + 1] = end


def merge(
    clusters: Clusters, left: HostArray, right: HostArray, wanted: HostArray | None = None
) -> Clusters:
    """Merge each wanted ``right`` cluster into its ``left`` one, and leave it empty.

    So there are never more entries than the rows began with.
    """
    if wanted is not None:
        left = left[wanted]
        right = right[wanted]
    weight, mean, _, sse, _ = clusters
    d2 = _listed_costs(clusters, left, clusters, right[:, None], NEAREST)[:, 0]
    partner = np.full(len(mean), _ALONE)
    partner[left] = right
    partner[right] = _ABSORBED
    starts = np.zeros(len(mean) + 1, np.int64)
    keys, values, residuals = (np.empty_like(part) for part in mean.entries[1:])
    _merge_rows(mean.entries, weight, partner, Entries(starts, keys, values, residuals))
    used = slice(starts[-1])
    merged = SparseRows(Entries(starts, keys[used], values[used], residuals[used]), mean.n_columns)
    sse[left] = merge_cost(INTRA, d2, weight[left], sse[left], weight[right], sse[right])
    weight[left] += weight[right]
    return clusters._replace(mean=merged)


def merge_groups(clusters: Clusters, labels: HostArray, leaders: HostArray) -> Clusters:
    """Return one cluster for each label, given its lowest row, merged in ``balanced_pairs``."""
    clusters = clusters._replace(weight=clusters.weight.copy(), sse=clusters.sse.copy())
    for left, right in balanced_pairs(labels):
        clusters = merge(clusters, left, right)
    return subset(clusters, leaders)
