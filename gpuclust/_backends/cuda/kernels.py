"""The Triton kernels.

Every array is C-ordered and padded to whole tiles, so no load needs a mask. Program ``(i, j)``
takes tile ``i`` of the queries, and the ``j``-th share of the blocks of targets. It visits the
blocks nearest box first, and skips those that none of its queries can gain from.

``boxes`` are (2d + 2, blocks) float64: lower corners, upper corners, least base and most ease.
"""

from types import FunctionType

import triton
import triton.language as tl

from gpuclust._model.criteria import pair_cost

#: Boxes that are tested together.
CHUNK = tl.constexpr(128)
_INFINITY = tl.constexpr(float("inf"))
_NO_KEY = tl.constexpr(0x7F800000)  # float32 infinity, as an integer
_LAST = tl.constexpr(2**62)
# The very function that the CPU runs. Triton wants to find itself among a function's globals.
_pair_cost = triton.jit(
    FunctionType(pair_cost.__code__, {"tl": tl, "Operand": tl.tensor, "__name__": __name__})
)


@triton.jit
def _box_bounds(
    query_boxes: tl.tensor,
    target_boxes: tl.tensor,
    tiles: tl.tensor,
    blocks: tl.tensor,
    first: tl.tensor,
    stop: tl.tensor,
    d: tl.tensor,
) -> tl.tensor:
    """Bound the cost from this program's queries to a chunk of blocks; infinite past ``stop``."""
    block = first + tl.arange(0, CHUNK)
    ours, theirs = query_boxes + tl.program_id(0), target_boxes + tl.minimum(block, stop - 1)
    d2 = tl.zeros((CHUNK,), tl.float64)
    for k in range(d):
        above = tl.load(theirs + k * blocks) - tl.load(ours + (d + k) * tiles)
        below = tl.load(ours + k * tiles) - tl.load(theirs + (d + k) * blocks)
        gap = tl.maximum(tl.maximum(above, below), 0.0)
        d2 += gap * gap
    ours, theirs = ours + 2 * d * tiles, theirs + 2 * d * blocks
    bound = _pair_cost(
        d2, tl.load(ours), tl.load(ours + tiles), tl.load(theirs), tl.load(theirs + blocks)
    )
    return tl.where(block < stop, bound * (1 - 2.0**-20), _INFINITY)


@triton.jit
def _itinerary(
    query_boxes: tl.tensor,
    target_boxes: tl.tensor,
    tiles: tl.tensor,
    blocks: tl.tensor,
    share: tl.tensor,
    d: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return this program's range of blocks, its number of chunks, and the nearest chunk."""
    start = tl.program_id(1) * share
    stop = tl.minimum(start + share, blocks)
    chunks = (stop - start + CHUNK - 1) // CHUNK
    home, nearest = start * 0, tl.full((), _INFINITY, tl.float64)
    for chunk in range(chunks):
        first = start + chunk * CHUNK
        bound = tl.min(_box_bounds(query_boxes, target_boxes, tiles, blocks, first, stop, d))
        home, nearest = tl.where(bound < nearest, chunk, home), tl.minimum(bound, nearest)
    return start, stop, chunks, home


@triton.jit
def _take_nearest(bounds: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the place of the lowest bound, and the bounds without it."""
    place = tl.argmin(bounds, 0)
    return place, tl.where(tl.arange(0, CHUNK) == place, _INFINITY, bounds)


@triton.jit
def _enlist(
    keys: tl.tensor, places: tl.tensor, bound: tl.tensor, first: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Fold a tile of bounds into each row's unordered list of its lowest.

    Non-negative floats order as their bits do. The column replaces a bound's lowest bits, so
    one integer minimum finds both; clearing those bits again only lowers the bound.
    """
    K: tl.constexpr = keys.shape[1]
    LOW: tl.constexpr = bound.shape[1] - 1
    tile = (bound.to(tl.int32, bitcast=True) & ~LOW) | tl.arange(0, LOW + 1)[None, :]
    slots = tl.arange(0, K)[None, :]
    for _ in tl.static_range(K):
        lowest = tl.min(tile, 1)[:, None]
        tile = tl.where(tile == lowest, _NO_KEY | LOW, tile)
        worst = tl.max(keys | slots, 1)[:, None]
        replace = ((keys | slots) == worst) & ((lowest & ~LOW) < keys)
        keys = tl.where(replace, lowest & ~LOW, keys)
        places = tl.where(replace, first + (lowest & LOW), places)
    return keys, places


@triton.jit
def filter_kernel(
    queries: tl.tensor,
    query_terms: tl.tensor,
    query_groups: tl.tensor,
    query_boxes: tl.tensor,
    targets: tl.tensor,
    target_terms: tl.tensor,
    target_groups: tl.tensor,
    target_boxes: tl.tensor,
    ceilings: tl.tensor,
    factor: tl.tensor,
    out_keys: tl.tensor,
    out_places: tl.tensor,
    tiles: tl.tensor,
    blocks: tl.tensor,
    share: tl.tensor,
    d: tl.tensor,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    RUN: tl.constexpr,
    K: tl.constexpr,
    PLAIN: tl.constexpr,
    SLACK: tl.constexpr,
) -> None:
    """List each query's ``K`` lowest bounds under its ceiling, from a tensor-core product.

    Points are (n, WIDTH) float16, and a block is ``RUN`` tiles. Terms are (5, n) float32, as
    ``rounding`` describes. Bounds are true costs times ``factor``. The outputs are
    (shares, queries, K): unordered float32 bounds, and int32 places or -1.
    """
    q, m = tiles.to(tl.int64) * ROWS, blocks.to(tl.int64) * (RUN * COLUMNS)
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    axis = tl.arange(0, STEP)
    ours = queries + row[:, None] * WIDTH + axis[None, :]
    if WIDTH == STEP:
        a = tl.load(ours)
    quick_a = tl.load(query_terms + row)[:, None]
    base_a = tl.load(query_terms + 3 * q + row)[:, None]
    ease_a = tl.load(query_terms + 4 * q + row)[:, None]
    limit = tl.load(ceilings + row)
    keys = tl.broadcast_to(limit.to(tl.int32, bitcast=True)[:, None], (ROWS, K))
    places = tl.full((ROWS, K), -1, tl.int32)

    start, stop, chunks, home = _itinerary(query_boxes, target_boxes, tiles, blocks, share, d)
    for visit in range(chunks):
        first = start + (home + visit) % chunks * CHUNK
        bounds = _box_bounds(query_boxes, target_boxes, tiles, blocks, first, stop, d)
        bounds *= tl.load(factor)
        while tl.min(bounds) < tl.max(limit).to(tl.float64):
            block, bounds = _take_nearest(bounds)
            for run in range(RUN):
                left = ((first + block) * RUN + run) * COLUMNS
                column = left.to(tl.int64) + tl.arange(0, COLUMNS)
                theirs = targets + column[None, :] * WIDTH + axis[:, None]
                if WIDTH == STEP:
                    product = tl.dot(a, tl.load(theirs))
                else:
                    product = tl.zeros((ROWS, COLUMNS), tl.float32)
                    for k in range(0, WIDTH, STEP):
                        product = tl.dot(tl.load(ours + k), tl.load(theirs + k), product)
                quick = (quick_a + tl.load(target_terms + column)[None, :]) - 2 * (
                    1 - SLACK
                ) * product
                if not PLAIN:
                    base_b = tl.load(target_terms + 3 * m + column)[None, :]
                    ease_b = tl.load(target_terms + 4 * m + column)[None, :]
                    quick = _pair_cost(quick, base_a, ease_a, base_b, ease_b)
                if tl.max((tl.min(quick, 1) < limit).to(tl.int32)) > 0:
                    norms = (
                        tl.load(query_terms + q + row)[:, None]
                        + tl.load(target_terms + m + column)[None, :]
                    )
                    moves = (
                        tl.load(query_terms + 2 * q + row)[:, None]
                        + tl.load(target_terms + 2 * m + column)[None, :]
                    )
                    gap = tl.sqrt(tl.maximum(norms - 2 * product, 0.0)) * (1 - 2.0**-20) - moves
                    bound = tl.where(gap > 0, gap * gap, 0.0)
                    if not PLAIN:
                        bound = _pair_cost(bound, base_a, ease_a, base_b, ease_b)
                    allowed = (
                        tl.load(query_groups + row)[:, None]
                        != tl.load(target_groups + column)[None, :]
                    )
                    bound = tl.where(allowed & (norms < _INFINITY), bound, _INFINITY)
                    keys, places = _enlist(keys, places, bound, left)
                    limit = tl.max(keys, 1).to(tl.float32, bitcast=True)

    out = (tl.program_id(1) * q + row)[:, None] * K + tl.arange(0, K)[None, :]
    tl.store(out_keys + out, keys.to(tl.float32, bitcast=True))
    tl.store(out_places + out, places)


@triton.jit
def _halving_sum(
    ours: tl.tensor,
    theirs: tl.tensor,
    q: tl.tensor,
    m: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    STRIDE: tl.constexpr,
    SPAN: tl.constexpr,
    RESIDUALS: tl.constexpr,
) -> tl.tensor:
    """Sum the squared differences in columns ``k``, ``k + STRIDE``, ... as ``halving_sum`` does.

    That order ends by adding the even columns' sum to the odd columns', and so on inwards.
    ``SPAN`` is ``d`` rounded up to a power of two.
    """
    if STRIDE == SPAN:
        gap = tl.load(theirs + k * m) - tl.load(ours + k * q)
        if RESIDUALS:
            gap += tl.load(theirs + (d + k) * m) - tl.load(ours + (d + k) * q)
        total = gap * gap
    else:
        total = tl.zeros(ours.shape, tl.float64)
        for start in range(k, tl.minimum(k + 2 * STRIDE, d), STRIDE):
            total += _halving_sum(ours, theirs, q, m, start, d, 2 * STRIDE, SPAN, RESIDUALS)
    return total


@triton.jit
def exact_kernel(
    queries: tl.tensor,
    query_terms: tl.tensor,
    query_groups: tl.tensor,
    query_boxes: tl.tensor,
    targets: tl.tensor,
    target_terms: tl.tensor,
    target_groups: tl.tensor,
    target_boxes: tl.tensor,
    ceilings: tl.tensor,
    ranks: tl.tensor,
    out_costs: tl.tensor,
    out_places: tl.tensor,
    tiles: tl.tensor,
    blocks: tl.tensor,
    share: tl.tensor,
    d: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SPAN: tl.constexpr,
    RESIDUALS: tl.constexpr,
) -> None:
    """Find each query's cheapest target in float64, with ties to the lower rank.

    Points are (d, n) means, then (d, n) residuals if there are any. Terms are (2, n): the base,
    infinite in the padding, and the ease. The outputs are (shares, queries): the cost and the
    place, or the ceiling and -1. It must be compiled without fused multiply-adds.
    """
    q, m = tiles.to(tl.int64) * ROWS, blocks.to(tl.int64) * COLUMNS
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    base_a, ease_a = tl.load(query_terms + row)[:, None], tl.load(query_terms + q + row)[:, None]
    group, best = tl.load(query_groups + row)[:, None], tl.load(ceilings + row)
    # A winner is a rank and a place in one integer, so that the lowest is the one to keep.
    winner = tl.full((ROWS,), _LAST, tl.int64)

    start, stop, chunks, home = _itinerary(query_boxes, target_boxes, tiles, blocks, share, d)
    for visit in range(chunks):
        first = start + (home + visit) % chunks * CHUNK
        bounds = _box_bounds(query_boxes, target_boxes, tiles, blocks, first, stop, d)
        while (tl.min(bounds) <= tl.max(best)) & (tl.min(bounds) < _INFINITY):
            block, bounds = _take_nearest(bounds)
            column = (first + block).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)
            # The clamps hide that the loads are contiguous, or each would get its own layout.
            ours, theirs = queries + tl.minimum(row, q - 1), targets + tl.minimum(column, m - 1)
            ours, theirs = tl.broadcast(ours[:, None], theirs[None, :])
            d2 = _halving_sum(ours, theirs, q, m, start * 0, d, 1, SPAN, RESIDUALS)
            base_b, ease_b = tl.load(target_terms + column), tl.load(target_terms + m + column)
            cost = _pair_cost(d2, base_a, ease_a, base_b[None, :], ease_b[None, :])
            cost = tl.where(group != tl.load(target_groups + column)[None, :], cost, _INFINITY)
            least = tl.minimum(tl.min(cost, 1), best)
            name = ((tl.load(ranks + column) << 31) | column)[None, :]
            name = tl.min(tl.where((cost == least[:, None]) & (cost < _INFINITY), name, _LAST), 1)
            winner, best = tl.where(least < best, name, tl.minimum(name, winner)), least

    out = tl.program_id(1) * q + row
    tl.store(out_costs + out, best)
    tl.store(out_places + out, tl.where(winner < _LAST, winner & 0x7FFFFFFF, -1))


@triton.jit
def distance_kernel(
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    d: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Write the (n, m) squared distances between the columns of (d, n) and (d, m) float64 arrays.

    Nothing here is padded. The sum runs first to last, and must not be fused.
    """
    across = (m + TILE - 1) // TILE
    row = (tl.program_id(0) // across).to(tl.int64) * TILE + tl.arange(0, TILE)
    column = (tl.program_id(0) % across).to(tl.int64) * TILE + tl.arange(0, TILE)
    ours, theirs = x + tl.minimum(row, n - 1), y + tl.minimum(column, m - 1)
    ours, theirs = tl.broadcast(ours[:, None], theirs[None, :])
    total = tl.zeros((TILE, TILE), tl.float64)
    for k in range(d):
        gap = tl.load(theirs + k * m.to(tl.int64)) - tl.load(ours + k * n.to(tl.int64))
        total += gap * gap
    tl.store(
        out + row[:, None] * m + column[None, :], total, (row < n)[:, None] & (column < m)[None, :]
    )
