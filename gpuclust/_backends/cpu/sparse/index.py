"""The search over sparse rows: an inverted index gives products, and those give lower bounds.

For a query of ``e`` entries, ``|a|^2 + |b|^2 - 2 a.b`` is off by less than
``(e + 64) 2^-50 (|a|^2 + |b|^2)``, residuals included, so the lengths are shrunk by that.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust._backends.cpu.sparse.pairs import exact_cost, for_kernels
from gpuclust._backends.interface import Filter, Index
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion, pair_cost, terms
from gpuclust._core.search import SAFETY, Neighbors, PointSet, Shortlist
from gpuclust._core.sparse import PartialSums, new_partial_sums
from gpuclust._jit import jitable, kernel
from gpuclust._native.pairwise import padded
from gpuclust._native.postings import Postings
from gpuclust._native.shortlists import enlist
from gpuclust._native.simd import F64_LANES, as_unsigned, first_lane, load, select, store
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray

_MARGIN = 1 + 1e-6  # on an upper bound, so that finding nothing under it proves as much
_UNDERFLOW = 1e-300  # more than products that vanish can add up to


class _Targets(NamedTuple):
    """What a query is compared with. The last four are padded to whole vectors."""

    clusters: Clusters
    ids: HostArray
    postings: Postings  # for each key, the positions in ``ids``
    squared_lengths: HostArray  # NaN in the padding, which therefore passes no comparison
    offsets: HostArray
    inverse_weights: HostArray
    groups: HostArray


class _Scratch(NamedTuple):
    """One thread's working memory."""

    bounds: HostArray  # for each target: zero, then its product, then its bound, and zero again
    places: HostArray  # (k,) the targets of lowest bound
    lowest: HostArray  # (k,) their bounds
    stack: PartialSums


class InvertedIndex(Index):
    """For each column, the targets that have a value there. The power must be 2."""

    def __init__(self, targets: PointSet, criterion: Criterion) -> None:
        super().__init__(targets, criterion)
        clusters, ids, groups = targets
        rows = clusters.mean.take(ids)
        offsets, inverse_weights = terms(criterion.cost, clusters.weight[ids], clusters.sse[ids])
        self._packed = _Targets(
            for_kernels(clusters),
            ids,
            Postings.of(rows.by_key().tocsc()),
            _padded(rows.squared_lengths(), math.nan),
            _padded(offsets, 0.0),
            _padded(inverse_weights, 1.0),
            _padded(groups, 0),
        )

    def filters(self, queries: PointSet, upper_bound: HostArray | None) -> list[Filter]:
        """Return the products, whose bounds are so tight that they leave only ties."""
        return [self._by_products]

    def _by_products(self, queries: PointSet, k: int, upper_bound: HostArray | None) -> Shortlist:
        limit = None if upper_bound is None else upper_bound * _MARGIN + _UNDERFLOW
        places, bounds = self._scan(_list_lowest, queries, k + 1, limit)
        bounds = np.maximum(bounds, 0.0) * SAFETY
        return Shortlist(np.append(self.targets.ids, -1)[places], bounds, bounds[:, -1].copy())

    def exact(self, queries: PointSet, k: int, upper_bound: HostArray | None) -> Neighbors:
        """List each query's ``k`` cheapest targets."""
        ids, costs = self._scan(_search, queries, k, upper_bound)
        shortlist = Shortlist(ids, costs * SAFETY, costs[:, -1] * SAFETY)
        least = np.where(ids[:, 0] < 0, math.inf, costs[:, 0])
        return Neighbors(ids[:, 0].copy(), least, shortlist)

    def _scan(
        self, fill: Callable[..., None], queries: PointSet, k: int, upper_bound: HostArray | None
    ) -> tuple[HostArray, HostArray]:
        """Have a kernel fill (q, k) ids and costs, which begin as -1 and the upper bounds."""
        q = len(queries.ids)
        targets = self._packed
        asking = queries._replace(clusters=for_kernels(queries.clusters))
        ids = np.full((q, k), -1)
        costs = np.full((q, k), math.inf)
        if upper_bound is not None:
            costs[:] = upper_bound[:, None]

        def task(start: int, stop: int) -> None:
            bounds = _padded(np.zeros(len(targets.ids)), 0.0)
            scratch = _Scratch(bounds, np.empty(k, np.int64), np.empty(k), new_partial_sums())
            fill(asking, targets, self.criterion.cost, ids, costs, scratch, start, stop)

        in_ranges(task, q, q * (len(targets.ids) + len(targets.postings.ids) / 10 + 500 * k))
        return ids, costs

    def after_merges(self, remaining: PointSet, changed: HostArray, removed: HostArray) -> Index:
        """List the targets afresh."""
        return InvertedIndex(remaining, self.criterion)


def _padded(values: HostArray, filler: float) -> HostArray:
    result = aligned((padded(len(values)),), values.dtype.type)
    result[: len(values)] = values
    result[len(values) :] = filler
    return result


@jitable
def _bound_all(
    queries: PointSet, row: int, targets: _Targets, cost: int, scratch: _Scratch
) -> None:
    """Bound a query's cost with each target, or write NaN for its own group; list the lowest."""
    bounds, places, lowest, _ = scratch
    postings = targets.postings
    entries = queries.clusters.mean
    i = queries.ids[row]
    squared_length = 0.0
    for entry in range(entries.starts[i], entries.starts[i + 1]):
        key = entries.keys[entry]
        value = entries.values[entry]
        squared_length += value * value
        first = as_unsigned(postings.starts[key])
        for posting in range(first, as_unsigned(postings.starts[key + 1])):
            bounds[postings.ids[posting]] += value * postings.values[posting]

    shrink = 1 - (entries.starts[i + 1] - entries.starts[i] + 64) * 2.0**-50
    own_part = squared_length * shrink - _UNDERFLOW
    offset, inverse_weight = terms(cost, queries.clusters.weight[i], queries.clusters.sse[i])
    for start in range(0, len(bounds), F64_LANES):
        at = (start,)
        d2 = load(targets.squared_lengths, at) * shrink + own_part - load(bounds, at) * 2.0
        offsets = load(targets.offsets, at)
        bound = pair_cost(d2, offset, inverse_weight, offsets, load(targets.inverse_weights, at))
        bound = select(load(targets.groups, at) != queries.groups[row], bound, math.nan)
        store(bounds, at, bound)
        lanes = bound < lowest[-1]  # a bit for each lane
        while lanes:
            place = start + first_lane(lanes)
            lanes &= lanes - 1  # Clear the lowest bit.
            enlist(places, lowest, place, bounds[place], targets.ids)


@kernel
def _list_lowest(
    queries: PointSet,
    targets: _Targets,
    cost: int,
    places: HostArray,
    lowest: HostArray,
    scratch: _Scratch,
    start: int,
    stop: int,
) -> None:
    """Fill rows with the positions of the targets of lowest bound, and those bounds."""
    bounds = scratch.bounds
    for row in range(start, stop):
        lists = _Scratch(bounds, places[row], lowest[row], scratch.stack)
        _bound_all(queries, row, targets, cost, lists)
        for place in range(len(bounds)):
            bounds[place] = 0.0


@kernel
def _search(
    queries: PointSet,
    targets: _Targets,
    cost: int,
    ids: HostArray,
    costs: HostArray,
    scratch: _Scratch,
    start: int,
    stop: int,
) -> None:
    """Fill rows with the cheapest targets, and their exact costs."""
    bounds, places, lowest, stack = scratch
    first_row = targets.clusters.first_row
    for row in range(start, stop):
        i = queries.ids[row]
        for slot in range(len(places)):
            places[slot] = -1
            lowest[slot] = costs[row, slot]
        _bound_all(queries, row, targets, cost, scratch)
        # The likeliest targets go first, so that few of the others need be looked at.
        for place in places:
            if place >= 0:
                j = targets.ids[place]
                exact = exact_cost(queries.clusters, i, targets.clusters, j, cost, stack)
                enlist(ids[row], costs[row], j, exact, first_row)
                bounds[place] = math.nan
        for first in range(0, len(bounds), F64_LANES):
            lanes = load(bounds, (first,)) <= costs[row, -1]
            store(bounds, (first,), 0.0)
            while lanes:
                j = targets.ids[first + first_lane(lanes)]
                lanes &= lanes - 1
                exact = exact_cost(queries.clusters, i, targets.clusters, j, cost, stack)
                enlist(ids[row], costs[row], j, exact, first_row)
