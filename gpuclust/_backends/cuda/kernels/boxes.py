"""Bounding boxes, and the walk over them that every search kernel shares.

Boxes are a (2d + 3, count) float64 array: the lower corners, the upper corners negated, and then
the least offset and the greatest inverse weight and weight, those two negated. So the box around
several boxes is their minimum, and an empty box is all infinite.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.formulas import (
    INFINITY,
    combined,
    finish,
    pair_cost,
    powered,
    reduced,
    terms,
)
from gpuclust._typing import Array

#: Blocks of targets under one coarse box, and so the number of boxes that are tested together.
FANOUT = tl.constexpr(64)
_STEP = tl.constexpr(16)  # columns


class Boxes(NamedTuple):
    """Boxes as the kernels take them."""

    extremes: Array
    size: int  # the number of boxes


class Tiles(NamedTuple):
    """Runs of clusters, and which of them have changed since they were last laid out."""

    ids: Array  # (n,) int64, or -1 for a cluster that has gone
    n: int
    changed_at: Array  # (tiles,) int64; it is not read if ``since`` is negative
    since: int


@triton.jit
def is_stale(tiles: tl.tuple) -> tl.tensor:
    """Say whether this program's tile needs laying out."""
    return tl.load(tiles.changed_at + tl.program_id(0), tiles.since >= 0, 0) > tiles.since


@triton.jit
def tile_ids(tiles: tl.tuple, ROWS: tl.constexpr) -> tl.tuple:
    """Return the positions in this program's tile, and the ids there, with -1 for none."""
    positions = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    return positions, tl.load(tiles.ids + positions, positions < tiles.n, -1)


@triton.jit
def fit_boxes(
    clusters: tl.tuple, tiles: tl.tuple, boxes: tl.tuple, COST: tl.constexpr, ROWS: tl.constexpr
) -> None:
    """Write the box of each stale tile."""
    if is_stale(tiles):
        _, ids = tile_ids(tiles, ROWS)
        live = ids >= 0
        d = clusters.d
        out = boxes.extremes + tl.program_id(0)
        stride = boxes.size.to(tl.int64)
        for first in range(0, d, _STEP):
            columns = first + tl.arange(0, _STEP)
            present = live[:, None] & (columns < d)[None, :]
            mean = tl.load(clusters.mean + ids[:, None] * d + columns[None, :], present, 0.0)
            residual = tl.abs(mean) * 2.0**-50  # at most
            low = tl.min(tl.where(present, mean - residual, INFINITY), 0)
            minus_high = tl.min(tl.where(present, -mean - residual, INFINITY), 0)
            tl.store(out + columns * stride, low, columns < d)
            tl.store(out + (d + columns) * stride, minus_high, columns < d)
        weight = tl.load(clusters.weight + ids, live, 1.0)
        offset, inverse_weight = terms(COST, weight, tl.load(clusters.sse + ids, live, 0.0))
        tl.store(out + 2 * d * stride, tl.min(tl.where(live, offset, INFINITY)))
        tl.store(out + (2 * d + 1) * stride, tl.min(tl.where(live, -inverse_weight, INFINITY)))
        tl.store(out + (2 * d + 2) * stride, tl.min(tl.where(live, -weight, INFINITY)))


class Walk(NamedTuple):
    """What a search kernel needs to choose the blocks that it visits."""

    query_boxes: Boxes  # one for each program along the grid's first axis
    block_boxes: Boxes
    coarse_boxes: Boxes
    d: int
    power: float


@triton.jit
def _lower_bounds(
    walk: tl.tuple, boxes: tl.tuple, first: tl.tensor, COST: tl.constexpr, NORM: tl.constexpr
) -> tl.tensor:
    """Bound the cost from this program's queries to ``FANOUT`` boxes; infinite for empty ones."""
    d = walk.d
    numbers = first + tl.arange(0, FANOUT)
    ours = walk.query_boxes.extremes + tl.program_id(0)
    theirs = boxes.extremes + tl.minimum(numbers, boxes.size - 1)
    our_stride = walk.query_boxes.size.to(tl.int64)
    their_stride = boxes.size.to(tl.int64)
    d2 = tl.zeros((FANOUT,), tl.float64)
    for start in range(0, d, 4):
        columns = start + tl.arange(0, 4)[:, None]
        inside = columns < d
        our_low = tl.load(ours + columns * our_stride, inside, 0.0)
        our_high = -tl.load(ours + (d + columns) * our_stride, inside, 0.0)
        their_low = tl.load(theirs[None, :] + columns * their_stride, inside, 0.0)
        their_high = -tl.load(theirs[None, :] + (d + columns) * their_stride, inside, 0.0)
        gap = tl.maximum(tl.maximum(their_low - our_high, our_low - their_high), 0.0)
        d2 = combined(d2, reduced(powered(gap, walk.power, NORM), 0, NORM), NORM)
    ours += 2 * d * our_stride
    theirs += 2 * d * their_stride
    their_offset = tl.load(theirs)
    our_inverse_weight, their_inverse_weight = (
        -tl.load(ours + our_stride),
        -tl.load(theirs + their_stride),
    )
    weight = -tl.load(ours + 2 * our_stride) - tl.load(theirs + 2 * their_stride)
    bound = finish(
        COST,
        pair_cost(d2, tl.load(ours), our_inverse_weight, their_offset, their_inverse_weight),
        weight,
    )
    occupied = (numbers < boxes.size) & (their_offset < INFINITY)
    return tl.where(occupied, bound * (1 - 2.0**-20), INFINITY)


@triton.jit
def _in_reach(bounds: tl.tensor, reach: tl.tensor) -> tl.tensor:
    nearest = tl.min(bounds)
    return (nearest <= reach) & (nearest < INFINITY)


@triton.jit
def _pop_nearest(bounds: tl.tensor) -> tl.tuple:
    """Return the position of the lowest bound, and the bounds without it."""
    position = tl.argmin(bounds, 0)
    return position, tl.where(tl.arange(0, FANOUT) == position, INFINITY, bounds)


@triton.jit
def visit_blocks(
    walk: tl.tuple,
    reach: tl.tensor,
    lists: tl.tuple,
    context: tl.tuple,
    VISIT: tl.constexpr,
    SHAPE: tl.constexpr,
) -> tl.tuple:
    """Visit the blocks of targets that this program's queries can gain from, nearest first.

    ``reach`` is the highest cost that any of them has use for. ``VISIT(block, lists, context,
    SHAPE)`` returns the new lists and reach. Programs along the grid's second axis share the
    same queries, and take the blocks in turn.
    """
    sections = tl.cdiv(walk.coarse_boxes.size, FANOUT)
    home = sections * 0
    nearest = tl.full((), INFINITY, tl.float64)
    for section in range(tl.where(sections > 1, sections, 0)):
        first = section * FANOUT
        bound = tl.min(_lower_bounds(walk, walk.coarse_boxes, first, SHAPE.cost, SHAPE.norm))
        home = tl.where(bound < nearest, section, home)
        nearest = tl.minimum(bound, nearest)

    for turn in range(sections):
        first_coarse = (home + turn) % sections * FANOUT
        coarse = _lower_bounds(walk, walk.coarse_boxes, first_coarse, SHAPE.cost, SHAPE.norm)
        while _in_reach(coarse, reach):
            position, coarse = _pop_nearest(coarse)
            first_block = (first_coarse + position) * FANOUT
            bounds = _lower_bounds(walk, walk.block_boxes, first_block, SHAPE.cost, SHAPE.norm)
            ours = (first_block + tl.arange(0, FANOUT)) % tl.num_programs(1) == tl.program_id(1)
            bounds = tl.where(ours, bounds, INFINITY)
            while _in_reach(bounds, reach):
                block, bounds = _pop_nearest(bounds)
                lists, reach = VISIT(first_block + block, lists, context, SHAPE)
    return lists
