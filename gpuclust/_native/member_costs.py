"""Costs between clusters of rows: tiles of distances, reduced by cluster while in cache."""

from typing import NamedTuple

import numpy as np

from gpuclust._core.members import Members, Reduction
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._native.pairwise import distance_rows, padded, set_column
from gpuclust._native.simd import F64_LANES, as_unsigned, load, maximum, store
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

_STRIP = 8  # query rows in a tile


class Edge(NamedTuple):
    """The rows along one edge of a tile. A *run* is those that belong to one cluster."""

    rows: HostArray
    shares: HostArray
    run_ends: HostArray


class Tile(NamedTuple):
    """One thread's working memory."""

    queries: Edge
    targets: Edge
    columns: HostArray  # the target rows, laid out as by ``as_columns``
    distances: HostArray  # (_STRIP, width)
    lines: HostArray  # (_STRIP,) the numbers from 0
    inner: HostArray  # (width,) the query cluster's cost with each target row


def empty_edge(size: int) -> Edge:
    """Return room for so many rows."""
    return Edge(*(aligned((size,), dtype) for dtype in (np.int64, np.float64, np.int64)))


def empty_tile(d: int) -> Tile:
    """Return a tile whose target rows fit the first cache, unless they are very long."""
    width = padded(min(max(4096 // d, 64), 256))
    columns = aligned((width // F64_LANES, d, F64_LANES), np.float64)
    columns[:] = 0.0  # Spare lanes are computed too, and stray bits can be slow.
    distances = aligned((_STRIP, width), np.float64)
    inner = aligned((width,), np.float64)
    return Tile(empty_edge(_STRIP), empty_edge(width), columns, distances, np.arange(_STRIP), inner)


@jitable
def take_rows(
    members: Members, clusters: HostArray, position: int, taken: int, edge: Edge
) -> tuple[int, int, int]:
    """Fill an edge from ``clusters[position]`` on, of which some rows are already ``taken``.

    Returns the number of runs, and the ``position`` and ``taken`` to go on from.
    """
    count = 0
    runs = 0
    while position < len(clusters) and count < len(edge.rows):
        size = members.size[as_unsigned(clusters[as_unsigned(position)])]
        place = members.start[as_unsigned(clusters[as_unsigned(position)])] + taken
        while taken < size and count < len(edge.rows):
            edge.rows[as_unsigned(count)] = members.rows[as_unsigned(place)]
            edge.shares[as_unsigned(count)] = members.shares[as_unsigned(place)]
            place += 1
            taken += 1
            count += 1
        edge.run_ends[as_unsigned(runs)] = count
        runs += 1
        if taken == size:
            position += 1
            taken = 0
    return runs, position, taken


@jitable
def _fold_line(tile: Tile, line: int, width: int, complete: bool, is_first: bool) -> None:
    """Add one query row's distances to the inner sums, or maxima."""
    share = 1.0 if complete else tile.queries.shares[as_unsigned(line)]
    for j in range(0, width, F64_LANES):
        term = load(tile.distances, (line, j)) * share
        if not is_first:
            inner = load(tile.inner, (j,))
            term = maximum(inner, term) if complete else inner + term
        store(tile.inner, (j,), term)


@jitable
def _reduce_runs(tile: Tile, runs: int, resumed: bool, complete: bool, costs: HostArray) -> None:
    """Reduce the inner sums to a cost for each run. A ``resumed`` first run has a part already."""
    shares = tile.targets.shares
    ends = tile.targets.run_ends
    if ends[runs - 1] == runs and not resumed:  # With a row to a run, this vectorises.
        for run in range(runs):
            costs[run] = tile.inner[run] if complete else tile.inner[run] * shares[run]
        return
    total = costs[0] if resumed else 0.0
    j = 0
    for run in range(runs):
        while j < ends[run]:
            inner = tile.inner[as_unsigned(j)]
            total = max(total, inner) if complete else total + inner * shares[as_unsigned(j)]
            j += 1
        costs[run] = total
        total = 0.0


@kernel
def fill_costs(
    points: HostArray,
    members: Members,
    queries: HostArray,
    targets: HostArray,
    reduction: Reduction,
    tile: Tile,
    out: HostArray,
    places: HostArray,
    first_column: int,
) -> None:
    """Write each query's costs with the targets to its row, ``out[places, first_column:]``."""
    power, degree, complete = reduction
    target = ZERO
    target_taken = ZERO
    while target < len(targets):
        column = first_column + target
        resumed = target_taken > 0
        runs, target, target_taken = take_rows(members, targets, target, target_taken, tile.targets)
        width = tile.targets.run_ends[runs - 1]
        for lane in range(width):
            set_column(tile.columns, lane, points[as_unsigned(tile.targets.rows[lane])])
        columns = tile.columns[: (width + F64_LANES - 1) // F64_LANES]

        query = ZERO
        taken = ZERO
        while query < len(queries):
            first_query = query
            is_first = taken == 0
            query_runs, query, taken = take_rows(members, queries, query, taken, tile.queries)
            rows = tile.queries.rows[: tile.queries.run_ends[query_runs - 1]]
            distance_rows(points, rows, columns, ZERO, power, degree, tile.distances, tile.lines)
            line = 0
            for run in range(query_runs):
                while line < tile.queries.run_ends[run]:
                    _fold_line(tile, line, width, complete, is_first)
                    is_first = False
                    line += 1
                if first_query + run < query:  # All the cluster's rows have been seen.
                    costs = out[as_unsigned(places[first_query + run])][column:]
                    _reduce_runs(tile, runs, resumed, complete, costs)
                    is_first = True
