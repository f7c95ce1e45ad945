"""The fused filter: low-precision distances, reduced to shortlists while they are in registers.

A list is keyed by a lower bound on the cost in the frame; for ``density``, by its square root,
which keeps it in the range of float32.
"""

from dataclasses import dataclass
from typing import NamedTuple

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.boxes import visit_blocks
from gpuclust._backends.cuda.kernels.formulas import (
    DENSITY,
    DISTANCE,
    EUCLIDEAN,
    INFINITY,
    INTER,
    WARD,
    combined,
    pair_cost,
    powered,
)
from gpuclust._backends.cuda.kernels.lists import NO_NAME, load_upper_bounds, store_lists
from gpuclust._backends.cuda.kernels.rounding import SLACK

#: Targets in a tile.
COLUMNS = tl.constexpr(64)
_LARGEST_KEY = tl.constexpr(1e27)
_NO_KEY = tl.constexpr(0x7FFFFFFF)


@dataclass(frozen=True)
class FilterShape:
    """A variant of the filter."""

    cost: int
    norm: int
    k: int  # places in a list: a power of two
    rows: int  # queries in a tile
    run: int  # tiles in a block
    #: The columns of a float16 point, and how many of them one product takes. Both are 0 for
    #: float32 points.
    width: int
    step: int


class _Context(NamedTuple):
    """What every tile reads."""

    queries: tl.tuple  # ``Rounded``
    query_groups: tl.tensor
    targets: tl.tuple
    target_groups: tl.tensor
    d: tl.tensor
    cost_scale: tl.tensor
    resident: tl.tensor  # this program's float16 queries, if they are loaded just once


@triton.jit
def _products(context: tl.tuple, left: tl.tensor, SHAPE: tl.constexpr) -> tl.tensor:
    """Return a tile of float16 products, from the tensor cores."""
    queries, targets = context.queries, context.targets
    axes = tl.arange(0, SHAPE.step)
    columns = left.to(tl.int64) + tl.arange(0, COLUMNS)
    theirs = targets.points + columns[None, :] * SHAPE.width + axes[:, None]
    if SHAPE.width == SHAPE.step:
        products = tl.dot(context.resident, tl.load(theirs))
    else:
        ours = queries.points + _query_rows(SHAPE)[:, None] * SHAPE.width + axes[None, :]
        products = tl.zeros((SHAPE.rows, COLUMNS), tl.float32)
        for first in range(0, SHAPE.width, SHAPE.step):
            products = tl.dot(tl.load(ours + first), tl.load(theirs + first), products)
    return products


@triton.jit
def _differences(context: tl.tuple, left: tl.tensor, SHAPE: tl.constexpr) -> tl.tensor:
    """Return a tile of float32 ``d2``, from differences, less what summing them can add."""
    queries, targets, d = context.queries, context.targets, context.d
    # Triton spreads the last two axes over the threads. Each thread is left with a rectangle of
    # the tile, and so reuses every coordinate that it loads.
    OUTER: tl.constexpr = SHAPE.rows // 8
    rows = tl.arange(0, OUTER)[:, None, None, None] * 8 + tl.arange(0, 8)[None, None, :, None]
    columns = tl.arange(0, 4)[None, :, None, None] * 16 + tl.arange(0, 16)[None, None, None, :]
    ours = queries.points + tl.program_id(0) * SHAPE.rows
    theirs = targets.points + left
    total = tl.zeros((OUTER, 4, 8, 16), tl.float32)
    for _ in range(d):
        gap = tl.load(theirs + columns) - tl.load(ours + rows)
        total = combined(total, powered(gap, 0.0, SHAPE.norm), SHAPE.norm)
        ours += queries.padded
        theirs += targets.padded
    tile = tl.reshape(tl.permute(total, (0, 2, 1, 3)), (SHAPE.rows, COLUMNS))
    return tile * (1 - (d + 16) * 2.0**-22)


@triton.jit
def _query_rows(SHAPE: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * SHAPE.rows + tl.arange(0, SHAPE.rows)


@triton.jit
def _may_improve(
    tile: tl.tensor, columns: tl.tensor, limit: tl.tensor, context: tl.tuple, SHAPE: tl.constexpr
) -> tl.tensor:
    """Say whether any entry could be under its query's limit. Every tile takes this test.

    It is ``pair_cost < limit``, multiplied out so that an entry costs a few multiply-adds:
    ``d2 < (limit - offset_a - offset_b) (inverse_weight_a + inverse_weight_b)``.
    """
    queries, targets = context.queries, context.targets
    rows = _query_rows(SHAPE)
    factor: tl.constexpr = -2 * (1 - SLACK) if SHAPE.width else 1 - SLACK
    excess = tile * factor + tl.load(targets.screen + columns)[None, :]
    room = limit * (1 + 2.0**-18)
    if SHAPE.cost == DENSITY:
        weight = tl.load(queries.weight + rows) + tl.max(tl.load(targets.weight + columns))
        room = tl.minimum(room * tl.sqrt(weight), _LARGEST_KEY)
    if SHAPE.cost != DISTANCE and SHAPE.cost != WARD:
        room -= tl.load(queries.offset + rows)
        offset = tl.load(targets.offset + columns)[None, :]
    if SHAPE.cost == INTER:
        excess += offset
    elif SHAPE.cost != DISTANCE:
        query_inverse_weight = tl.load(queries.inverse_weight + rows)
        inverse_weight = tl.load(targets.inverse_weight + columns)[None, :]
        excess -= room[:, None] * inverse_weight
        if SHAPE.cost != WARD:
            excess += offset * (query_inverse_weight[:, None] + inverse_weight)
        room *= query_inverse_weight
    return tl.min(tl.min(excess, 1) + tl.load(queries.screen + rows) - room) < 0


@triton.jit
def _keys(tile: tl.tensor, columns: tl.tensor, context: tl.tuple, SHAPE: tl.constexpr) -> tl.tensor:
    """Return a tile's keys: infinite where there is no target, or it is in the query's group."""
    queries, targets = context.queries, context.targets
    rows = _query_rows(SHAPE)
    norms = tl.load(queries.norm + rows)[:, None] + tl.load(targets.norm + columns)[None, :]
    moves = tl.load(queries.move + rows)[:, None] + tl.load(targets.move + columns)[None, :]
    if SHAPE.width:
        tile = tl.maximum(norms - 2 * tile, 0.0)
    if SHAPE.norm == EUCLIDEAN:
        tile = tl.sqrt(tile)
    keys = powered(tl.maximum(tile * (1 - 2.0**-20) - moves, 0.0), 0.0, SHAPE.norm)
    if SHAPE.cost != DISTANCE:
        keys = pair_cost(
            keys,
            tl.load(queries.offset + rows)[:, None],
            tl.load(queries.inverse_weight + rows)[:, None],
            tl.load(targets.offset + columns)[None, :],
            tl.load(targets.inverse_weight + columns)[None, :],
        )
    if SHAPE.cost == DENSITY:
        ours, theirs = tl.load(queries.weight + rows), tl.load(targets.weight + columns)
        keys /= tl.sqrt(ours[:, None] + theirs[None, :] - 1)
    query_groups = tl.load(context.query_groups + rows)
    apart = query_groups[:, None] != tl.load(context.target_groups + columns)[None, :]
    return tl.where(apart & (norms < INFINITY), keys, INFINITY)


@triton.jit
def _low_bits(SHAPE: tl.constexpr) -> tl.tensor:
    """Return the bits of a key that make way for a column of the tile, or a place in the list."""
    return tl.full((), (COLUMNS - 1) | (SHAPE.k - 1), tl.int32)


@triton.jit
def _enlist(lists: tl.tuple, tile: tl.tensor, left: tl.tensor, SHAPE: tl.constexpr) -> tl.tuple:
    """Move a tile's lowest keys into each query's unordered list, for as long as any improves.

    Floats that are not negative order as their bits do. With a position in its lowest bits, one
    integer reduction finds both a key and where it is. Clearing those bits only lowers a bound.
    """
    keys, positions = lists
    low = _low_bits(SHAPE)
    places = tl.arange(0, SHAPE.k)[None, :]
    offers = (tile.to(tl.int32, bitcast=True) & ~low) | tl.arange(0, COLUMNS)[None, :]
    best = tl.min(offers, 1)
    worst = tl.max(keys | places, 1)
    while tl.max((worst & ~low) - (best & ~low)) > 0:
        key = (best & ~low)[:, None]
        replaced = ((keys | places) == worst[:, None]) & (key < keys)
        keys = tl.where(replaced, key, keys)
        positions = tl.where(replaced, left + (best & low)[:, None], positions)
        offers = tl.where(offers == best[:, None], _NO_KEY, offers)
        best = tl.min(offers, 1)
        worst = tl.max(keys | places, 1)
    return keys, positions


@triton.jit
def _costs(keys: tl.tensor, cost_scale: tl.tensor, SHAPE: tl.constexpr) -> tl.tensor:
    """Turn keys, as integers, into float64 lower bounds on true costs."""
    margin: tl.constexpr = 1 - 2.0**-19  # for the float32 arithmetic of the criterion
    costs = keys.to(tl.float32, bitcast=True).to(tl.float64) * margin / cost_scale
    return costs * costs if SHAPE.cost == DENSITY else costs


@triton.jit
def _reach(keys: tl.tensor, cost_scale: tl.tensor, SHAPE: tl.constexpr) -> tl.tensor:
    worst = tl.max(keys)
    return tl.where(worst > 0, _costs(worst, cost_scale, SHAPE), -1.0)


@triton.jit
def _visit(block: tl.tensor, lists: tl.tuple, context: tl.tuple, SHAPE: tl.constexpr) -> tl.tuple:
    keys, positions = lists
    limit = tl.max(keys, 1).to(tl.float32, bitcast=True)
    for run in range(SHAPE.run):
        left = (block * SHAPE.run + run) * COLUMNS
        columns = left + tl.arange(0, COLUMNS)
        if SHAPE.width:
            tile = _products(context, left, SHAPE)
        else:
            tile = _differences(context, left, SHAPE)
        if _may_improve(tile, columns, limit, context, SHAPE):
            offers = _keys(tile, columns, context, SHAPE)
            keys, positions = _enlist((keys, positions), offers, left, SHAPE)
            limit = tl.max(keys, 1).to(tl.float32, bitcast=True)
    return (keys, positions), _reach(keys, context.cost_scale, SHAPE)


@triton.jit
def filter_targets(
    walk: tl.tuple,
    queries: tl.tuple,
    query_groups: tl.tensor,
    targets: tl.tuple,
    target_groups: tl.tensor,
    target_ids: tl.tensor,
    cost_scale: tl.tensor,
    out: tl.tuple,
    SHAPE: tl.constexpr,
) -> None:
    """List the targets with the lowest bounds under each query's upper bound. Groups are padded."""
    rows = _query_rows(SHAPE)
    upper_bounds = load_upper_bounds(out, rows)
    if SHAPE.cost == DENSITY:
        upper_bounds = tl.sqrt(tl.maximum(upper_bounds, 0.0))
    # The limit is a key like any other, whose bound still lies above the upper bound.
    limit = tl.minimum(upper_bounds * cost_scale * (1 + 2.0**-12) + 1e-30, _LARGEST_KEY)
    limit = tl.where(rows < out.q, limit, 0.0).to(tl.float32).to(tl.int32, bitcast=True)
    keys = tl.broadcast_to((limit & ~_low_bits(SHAPE))[:, None], (SHAPE.rows, SHAPE.k))
    positions = tl.full((SHAPE.rows, SHAPE.k), -1, tl.int32)

    resident = rows  # A stand-in, unless the queries are narrow enough to be loaded just once.
    if SHAPE.width and SHAPE.width == SHAPE.step:
        axes = tl.arange(0, SHAPE.step)
        resident = tl.load(queries.points + rows[:, None] * SHAPE.width + axes[None, :])
    context = _Context(queries, query_groups, targets, target_groups, walk.d, cost_scale, resident)
    reach = _reach(keys, cost_scale, SHAPE)
    keys, positions = visit_blocks(walk, reach, (keys, positions), context, _visit, SHAPE)
    names = tl.load(target_ids + positions, positions >= 0, NO_NAME)
    store_lists(out, rows, _costs(keys, cost_scale, SHAPE), names)
