"""The deciding float64 arithmetic on given pairs of clusters. None of these kernels may fuse."""

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.formulas import (
    EUCLIDEAN,
    INFINITY,
    INTRA,
    combined,
    difference,
    distance,
    exact_cost,
    load_centres,
    merge_cost,
    moved,
    powered,
)
from gpuclust._backends.cuda.kernels.lists import NO_NAME, precedes


@triton.jit
def verify_lists(
    a: tl.tuple,
    queries: tl.tensor,
    b: tl.tuple,
    found: tl.tuple,
    q: tl.tensor,
    k: tl.tensor,
    power: tl.tensor,
    COST: tl.constexpr,
    NORM: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    """Fill in ``found`` from its shortlists of ``k`` places, with ties to the lower first row."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real = rows < q
    i = tl.load(queries + rows, real, 0)
    neighbor = tl.full((ROWS,), -1, tl.int64)
    best = tl.full((ROWS,), INFINITY, tl.float64)
    best_first_row = tl.full((ROWS,), NO_NAME, tl.int64)
    for place in range(k):
        j = tl.load(found.shortlist.ids + rows * k + place, real, -1)
        bound = tl.load(found.shortlist.bounds + rows * k + place, real, INFINITY)
        wanted = (j >= 0) & (bound <= best)
        if tl.max(wanted.to(tl.int32)) > 0:
            j = tl.where(wanted, j, 0)  # The others all read one row, which stays in cache.
            cost = exact_cost((a, i, b, j), power, COST, NORM, LANES, SPAN)
            first_row = tl.load(b.first_row + j)
            better = wanted & precedes(cost, first_row, best, best_first_row)
            neighbor = tl.where(better, j, neighbor)
            best = tl.where(better, cost, best)
            best_first_row = tl.where(better, first_row, best_first_row)
    tl.store(found.neighbor + rows, neighbor, real)
    tl.store(found.cost + rows, best, real)


@triton.jit
def merge_pairs(
    clusters: tl.tuple,
    left: tl.tensor,
    right: tl.tensor,
    wanted: tl.tensor,
    n: tl.tensor,
    all_wanted: tl.tensor,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    """Merge each wanted ``right`` cluster into its ``left`` one, in place. Those are disjoint."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    chosen = (rows < n) & (tl.load(wanted + rows, (rows < n) & (all_wanted == 0), 1) != 0)
    if tl.max(chosen.to(tl.int32)) > 0:
        i = tl.load(left + rows, chosen, 0)
        j = tl.load(right + rows, chosen, 0)
        d2 = distance((clusters, i, clusters, j), 2.0, EUCLIDEAN, LANES, SPAN)
        weight_i, sse_i = tl.load(clusters.weight + i), tl.load(clusters.sse + i)
        weight_j, sse_j = tl.load(clusters.weight + j), tl.load(clusters.sse + j)
        total = weight_i + weight_j
        heavier = tl.where(weight_j > weight_i, j, i)
        lighter = tl.where(weight_j > weight_i, i, j)
        share = tl.minimum(weight_i, weight_j) / total
        for first in range(0, clusters.d, LANES):
            columns = first + tl.arange(0, LANES)
            mean, residual = load_centres(clusters, heavier, columns)
            other_mean, other_residual = load_centres(clusters, lighter, columns)
            step = share[:, None] * difference(mean, residual, other_mean, other_residual)
            mean, residual = moved(mean, residual, step)
            offsets = i[:, None] * clusters.d + columns[None, :]
            present = chosen[:, None] & (columns < clusters.d)[None, :]
            tl.debug_barrier()  # Several warps may read a value that one of them writes.
            tl.store(clusters.mean + offsets, mean, present)
            tl.store(clusters.residual + offsets, residual, present)
        tl.store(clusters.sse + i, merge_cost(INTRA, d2, weight_i, sse_i, weight_j, sse_j), chosen)
        tl.store(clusters.weight + i, total, chosen)


@triton.jit
def distance_matrix(
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    d: tl.tensor,
    power: tl.tensor,
    NORM: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Write the (n, m) ``d2`` between the columns of (d, n) and (d, m) arrays, first to last."""
    across = tl.cdiv(m, TILE)
    rows = (tl.program_id(0) // across).to(tl.int64) * TILE + tl.arange(0, TILE)
    columns = (tl.program_id(0) % across).to(tl.int64) * TILE + tl.arange(0, TILE)
    # The clamps also hide that the loads are contiguous, or each would get a layout of its own.
    ours, theirs = x + tl.minimum(rows, n - 1), y + tl.minimum(columns, m - 1)
    ours, theirs = tl.broadcast(ours[:, None], theirs[None, :])
    total = tl.zeros((TILE, TILE), tl.float64)
    for k in range(d):
        gap = tl.load(theirs + k * m.to(tl.int64)) - tl.load(ours + k * n.to(tl.int64))
        total = combined(total, powered(gap, power, NORM), NORM)
    inside = (rows < n)[:, None] & (columns < m)[None, :]
    tl.store(out + rows[:, None] * m + columns[None, :], total, inside)
