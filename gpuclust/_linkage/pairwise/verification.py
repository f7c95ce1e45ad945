"""Find each cluster's nearest candidate, by computing the costs that bounds do not rule out."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.members import Members, Reduction
from gpuclust._core.search import Neighbors
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._linkage.pairwise.candidates import place_of_least
from gpuclust._linkage.pairwise.farthest_pair import (
    BoxedDendrogram,
    Stack,
    empty_stack,
    farthest_distance,
)
from gpuclust._linkage.pairwise.partition import Partition
from gpuclust._native.member_costs import Tile, empty_tile, fill_costs
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
)
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray


def safety(reduction: Reduction) -> float:
    """Return a factor that shrinks a bound past any rounding in it, or in a cost."""
    return 1 - 1e-9 / min(reduction.degree, 1.0)


class _Verifier(NamedTuple):
    """What one thread needs to compute a query's costs with a batch of its candidates."""

    points: HostArray
    first_row: HostArray
    reduction: Reduction
    safety: float
    wants_a_cost: bool  # even where none can be proved least, for the next search to prune by
    uses_boxes: bool
    boxes: BoxedDendrogram
    stack: Stack
    members: Members
    tile: Tile
    untried: HostArray  # (places,) the query's bounds, and infinity for those in a batch
    places: HostArray  # (F64_LANES,) the batch, in the query's list
    batch: HostArray  # (F64_LANES,) and by id
    costs: HostArray  # (1, F64_LANES)
    only_row: HostArray  # [0]


@jitable
def _take_batch(work: _Verifier, ids: HostArray, limit: float, is_first: bool) -> int:
    """Take untried candidates up to a limit, lowest bound first; return their number.

    A batch has as many rows as fit a vector, which cost no more than one does. The first batch is
    one candidate, whose cost may rule out the rest.
    """
    count = 0
    rows = 0
    while True:
        place = place_of_least(work.untried, 1.0)
        bound = work.untried[as_unsigned(place)]
        if bound == math.inf or bound * work.safety > limit:
            return count
        other = ids[as_unsigned(place)]
        alone = work.uses_boxes or is_first
        rows += F64_LANES if alone else work.members.size[as_unsigned(other)]
        if count and rows > F64_LANES:
            return count
        work.untried[as_unsigned(place)] = math.inf
        work.places[count] = place
        work.batch[count] = other
        count += 1
        if rows >= F64_LANES:
            return count


@kernel
def _verify(found: Neighbors, rows: HostArray, queries: HostArray, work: _Verifier) -> None:
    lists = found.shortlist
    for position in range(len(rows)):
        row = rows[position]
        query = queries[position : position + 1]
        bounds = lists.bounds[row]
        for place in range(len(bounds)):
            work.untried[place] = bounds[place]
        nearest = -1
        best = math.inf
        # Nothing above the bound on the unlisted clusters could be proved nearest.
        limit = math.inf if work.wants_a_cost else lists.lower_bound[row]
        count = _take_batch(work, lists.ids[row], limit, True)
        while count:
            batch = work.batch[:count]
            if work.uses_boxes:
                work.costs[0, 0] = farthest_distance(
                    work.boxes, query[0], batch[0], work.reduction, best, work.stack
                )
            else:
                fill_costs(
                    work.points,
                    work.members,
                    query,
                    batch,
                    work.reduction,
                    work.tile,
                    work.costs,
                    work.only_row,
                    ZERO,
                )
            for j in range(count):
                cost = work.costs[0, j]
                bounds[work.places[j]] = max(bounds[work.places[j]], cost)
                wins_ties = work.first_row[batch[j]] < work.first_row[nearest]
                if cost < best or (cost == best and wins_ties):
                    nearest = batch[j]
                    best = cost
            count = _take_batch(work, lists.ids[row], min(best, lists.lower_bound[row]), False)
        found.neighbor[row] = nearest if best < lists.lower_bound[row] * work.safety else -1
        found.cost[row] = best


def verify(found: Neighbors, rows: HostArray, queries: HostArray, partition: Partition) -> None:
    """Give each query its nearest candidate, in ``found[rows]``, with ties to the lower first row.

    Where an unlisted cluster could still win, the neighbour is -1 and the cost is an upper bound.
    """
    n, d = partition.points.shape
    mean_size = n / len(partition.live)
    if partition.uses_boxes:
        nothing = np.empty(0, np.int64)
        members = Members(nothing, np.empty(0), nothing, nothing)
        depth = int(partition.size[partition.live].max())
        nanoseconds = 300 * len(queries) * math.sqrt(mean_size)
    else:
        members = partition.members
        depth = 0
        pairs = 4 * float(partition.size[queries].sum()) * mean_size
        nanoseconds = (256 * len(queries) + pairs) * (d + 32) / 32

    def task(start: int, stop: int) -> None:
        # Small scratch is aligned so that no two threads write to one cache line.
        work = _Verifier(
            partition.points,
            partition.first_row,
            partition.reduction,
            safety(partition.reduction),
            not partition.few_columns,
            partition.uses_boxes,
            partition.boxes,
            empty_stack(depth),
            members,
            empty_tile(d),
            untried=aligned(found.shortlist.ids.shape[1:], np.float64),
            places=aligned((F64_LANES,), np.int64),
            batch=aligned((F64_LANES,), np.int64),
            costs=aligned((1, F64_LANES), np.float64),
            only_row=np.zeros(1, np.int64),
        )
        _verify(found, rows[start:stop], queries[start:stop], work)

    in_ranges(task, len(queries), nanoseconds)
