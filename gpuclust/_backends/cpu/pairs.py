"""Verify and merge given pairs of clusters, on every core."""

import math

import numpy as np

from gpuclust._backends.cpu.duplicates import grouped
from gpuclust._core.clusters import Clusters, empty_clusters
from gpuclust._core.criteria import MEAN, Criterion
from gpuclust._core.search import Neighbors, Shortlist
from gpuclust._jit import kernel
from gpuclust._native.clusters import (
    absorb,
    beats,
    column_cost,
    distance,
    exact_cost,
    prefetch_centre,
)
from gpuclust._native.group_merge import merge_runs
from gpuclust._native.shortlists import cheapest_listed
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_WORTH_SHARING = 1 << 21  # values
_TINY = 100_000  # multiply-adds


@kernel
def _cheapest(
    a: Clusters,
    queries: HostArray,
    b: Clusters,
    found: Neighbors,
    criterion: Criterion,
    scratch: HostArray,
    start: int,
    stop: int,
) -> None:
    ids, bounds, _ = found.shortlist
    for row in range(start, stop):
        if row + 1 < stop and len(scratch) > 8:
            prefetch_centre(a, queries[row + 1])
            prefetch_centre(b, max(ids[row + 1, 0], 0))
        found.neighbor[row], found.cost[row] = cheapest_listed(
            a, queries[row], b, ids[row], bounds[row], criterion, scratch
        )


def verify(
    a: Clusters, queries: HostArray, b: Clusters, shortlist: Shortlist, criterion: Criterion
) -> Neighbors:
    """Return the cheapest listed target of each query."""
    q, d = len(queries), a.mean.shape[1]
    found = Neighbors(np.empty(q, np.int64), np.empty(q), shortlist)
    in_ranges(
        lambda *span: _cheapest(a, queries, b, found, criterion, np.empty(d), *span),
        q,
        q * (40 + d * column_cost(criterion.power)),
    )
    return found


@kernel
def _k_cheapest(
    a: Clusters,
    queries: HostArray,
    b: Clusters,
    shortlist: Shortlist,
    criterion: Criterion,
    out: tuple[HostArray, HostArray],
    scratch: HostArray,
    start: int,
    stop: int,
) -> None:
    width = shortlist.ids.shape[1]
    for row in range(start, stop):
        ids, costs = out[0][row], out[1][row]
        last = len(ids) - 1
        count = 0
        for place in range(width):
            j = shortlist.ids[row, place]
            if count > last and shortlist.bounds[row, place] > costs[last]:
                break
            if j < 0:
                continue
            prefetch_centre(b, max(shortlist.ids[row, min(place + 1, width - 1)], 0))
            cost = exact_cost(a, queries[row], b, j, criterion, scratch)
            # The bounds come in order, so a cost seldom moves far from the end.
            slot = min(count, last + 1)
            while slot and beats(cost, j, costs[slot - 1], ids[slot - 1], b.first_row):
                slot -= 1
                if slot < last:
                    ids[slot + 1], costs[slot + 1] = ids[slot], costs[slot]
            if slot <= last:
                ids[slot], costs[slot] = j, cost
            count += 1
        for slot in range(count, last + 1):
            ids[slot], costs[slot] = -1, math.inf


def k_cheapest(
    a: Clusters, queries: HostArray, b: Clusters, shortlist: Shortlist, criterion: Criterion, k: int
) -> tuple[HostArray, HostArray]:
    """Return each query's ``k`` cheapest listed targets, in order, and their costs."""
    q, d = len(queries), a.mean.shape[1]
    out = np.empty((q, k), np.int64), np.empty((q, k))
    in_ranges(
        lambda *span: _k_cheapest(a, queries, b, shortlist, criterion, out, np.empty(d), *span),
        q,
        q * k * (10 + d * column_cost(criterion.power)),
    )
    return out


@kernel
def _merge(
    clusters: Clusters,
    left: HostArray,
    right: HostArray,
    placement: int,
    scratch: HostArray,
    start: int,
    stop: int,
) -> None:
    for pair in range(start, stop):
        absorb(clusters, left[pair], clusters, right[pair], placement, scratch)


def merge(
    clusters: Clusters, left: HostArray, right: HostArray, wanted: HostArray | None = None
) -> Clusters:
    """Merge each wanted ``right`` cluster into its ``left`` one, in place. Pairs are disjoint."""
    if wanted is not None:
        left, right = np.compress(wanted, left), np.compress(wanted, right)
    d = clusters.mean.shape[1]
    in_ranges(
        lambda *span: _merge(clusters, left, right, MEAN, np.empty(d), *span),
        len(left),
        len(left) * (40 + 2 * d),
    )
    return clusters


@kernel
def _largest(values: HostArray) -> float:
    bits = 0  # Magnitudes order as their bits do, with NaN last, and integers vectorise.
    for k in range(len(values)):
        bits = max(bits, int(np.float64(values[k]).view(np.int64)) & (2**63 - 1))
    return float(np.int64(bits).view(np.float64))


def largest_magnitude(rows: HostArray) -> float:
    """Return the largest absolute value, or NaN if there is one."""
    values = rows.reshape(-1)
    if len(values) < _WORTH_SHARING:
        return _largest(values)
    parts: list[float] = []
    in_ranges(
        lambda start, stop: parts.append(_largest(values[start:stop])), len(values), len(values) / 4
    )
    return float(np.max(parts))


@kernel
def _compare_all(
    a: Clusters, b: Clusters, power: float, scratch: HostArray, nearest: HostArray, d2: HostArray
) -> None:
    """Write each cluster of ``a``'s nearest in ``b``, and ``d2`` to it, by trying every pair."""
    for i in range(len(nearest)):
        nearest[i], d2[i] = -1, math.inf
        for j in range(len(b.weight)):
            gap = distance(a, i, b, j, power, scratch)
            if beats(gap, j, d2[i], nearest[i], b.first_row):
                nearest[i], d2[i] = j, gap


def nearest_if_few(a: Clusters, b: Clusters, power: float) -> tuple[HostArray, HostArray] | None:
    """Try every pair, if that takes less time than building an index."""
    q, (m, d) = len(a.mean), b.mean.shape
    if q > 2 and q * m * (d + 16) > _TINY:
        return None
    nearest, d2 = np.empty(q, np.int64), np.empty(q)
    _compare_all(a, b, power, np.empty(d), nearest, d2)
    return nearest, d2


def merge_groups(clusters: Clusters, labels: HostArray, leaders: HostArray) -> Clusters:
    """Return one cluster for each label."""
    merged = empty_clusters(len(leaders), clusters.mean.shape[1])
    members, position = grouped(labels)
    starts = np.append(np.flatnonzero(position == 0), len(labels))
    merge_runs(clusters, members, starts, merged, np.arange(len(leaders)))
    return merged
