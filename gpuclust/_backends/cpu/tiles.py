"""The CPU's filter: a matrix product that is reduced to shortlists as it is made.

A tile is a strip of six queries by one panel of targets, and stays in registers for the whole
product. The same source serves float32, and every processor's integer dot product.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.cpu.lists import Lists, offer
from gpuclust._backends.cpu.panels import (
    BIAS_BITS,
    BOX_ERROR,
    INVERSE_WEIGHT,
    LARGEST_INVERSE_WEIGHT,
    MOVE,
    N_TERMS,
    NORM,
    OFFSET,
    SCALE,
    SCREEN,
    SUM,
    UNIT,
    Panels,
    Point,
    Rounding,
    empty_point,
    round_point,
)
from gpuclust._core.search import PointSet
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._native.dot_product import BIAS, as_float32, multiply_add
from gpuclust._native.simd import (
    F32_LANES,
    Lanes,
    as_unsigned,
    count_lanes,
    first_lane,
    fma,
    load,
    maximum,
    minimum,
    reduce_min,
    splat,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

STRIP = 6
#: Queries that share each trip of a panel through the cache.
BLOCK = 192
_BOX_STEP = 32  # columns
_BATCH = 8 * STRIP  # queries whose tiles are screened before any of their lists is touched


class Block(NamedTuple):
    """One thread's queries and working memory."""

    words: HostArray  # (BLOCK, width) int32
    floats: HostArray  # the same memory, as float32
    terms: HostArray  # (N_TERMS, BLOCK)
    groups: HostArray  # (BLOCK,) int32
    columns: HostArray  # (BLOCK / lanes, d, lanes) float32 coordinates, for testing boxes
    chosen: HostArray  # (BLOCK + STRIP,) the rows that need the panel at hand
    products: HostArray  # (_BATCH, lanes) float32
    #: (2, 2 _BATCH + 1) int64: masks of the lanes that passed the screen; and for each, twice its
    #: line in ``products``, plus 1 if the offers go to the targets' lists.
    hits: HostArray
    point: Point


def empty_block(rounding: Rounding) -> Block:
    """Return room for a block of queries."""
    words = np.zeros((BLOCK, rounding.width), np.int32)
    return Block(
        words,
        words.view(np.float32),
        np.ones((N_TERMS, BLOCK), np.float32),
        np.empty(BLOCK, np.int32),
        aligned((BLOCK // F32_LANES, len(rounding.frame.origin), F32_LANES), np.float32),
        np.zeros(BLOCK + STRIP, np.int64),
        aligned((_BATCH, F32_LANES), np.float32),
        np.zeros((2, 2 * _BATCH + 1), np.int64),
        empty_point(rounding),
    )


@kernel
def pack_queries(
    queries: PointSet, start: int, stop: int, rounding: Rounding, prunes: bool, block: Block
) -> None:
    """Round some queries into a block. Its columns are filled only if the sweep ``prunes``."""
    point = block.point
    for row in range(stop - start):
        round_point(queries.clusters, queries.ids[start + row], rounding, point, block.terms, row)
        block.groups[row] = queries.groups[start + row]
        words = block.words[row]
        for k in range(len(words)):
            words[k] = point.words[k]
        if prunes:
            columns, lane = block.columns[row // F32_LANES], as_unsigned(row % F32_LANES)
            for k in range(len(point.coordinates)):
                columns[k, lane] = point.coordinates[k]


@kernel
def copy_queries(targets: Panels, start: int, stop: int, rounding: Rounding, block: Block) -> None:
    """Fill a block with targets that are rounded already, for a sweep that does not prune."""
    bias_bits = BIAS_BITS if rounding.levels else 0
    for row in range(stop - start):
        slot = start + row
        source, lane = targets.words[slot // F32_LANES], as_unsigned(slot % F32_LANES)
        words = block.words[row]
        for k in range(len(words)):
            words[k] = source[k, lane] ^ bias_bits
        for term in range(N_TERMS):
            block.terms[term, row] = targets.terms[term, slot]
        block.groups[row] = targets.groups[slot]


@jitable
def _chosen(block: Block, position: int) -> int:
    return as_unsigned(block.chosen[as_unsigned(position)])


@jitable
def _multiply(
    block: Block, rows: HostArray, first: int, line: int, panel: HostArray, zero: Lanes
) -> None:
    """Write the products of a strip of the chosen rows with a panel, from a line of ``products``.

    The six rows are spelt out, so that their sums stay in registers.
    """
    products = block.products
    a, b = rows[_chosen(block, first)], rows[_chosen(block, first + 1)]
    c, d = rows[_chosen(block, first + 2)], rows[_chosen(block, first + 3)]
    e, f = rows[_chosen(block, first + 4)], rows[_chosen(block, first + 5)]
    sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = zero
    for k in range(len(a)):
        column = load(panel, (k, 0))
        sum_a = multiply_add(column, a[k], sum_a)
        sum_b = multiply_add(column, b[k], sum_b)
        sum_c = multiply_add(column, c[k], sum_c)
        sum_d = multiply_add(column, d[k], sum_d)
        sum_e = multiply_add(column, e[k], sum_e)
        sum_f = multiply_add(column, f[k], sum_f)
    store(products, (line, 0), as_float32(sum_a, _excess(block, first)))
    store(products, (line + 1, 0), as_float32(sum_b, _excess(block, first + 1)))
    store(products, (line + 2, 0), as_float32(sum_c, _excess(block, first + 2)))
    store(products, (line + 3, 0), as_float32(sum_d, _excess(block, first + 3)))
    store(products, (line + 4, 0), as_float32(sum_e, _excess(block, first + 4)))
    store(products, (line + 5, 0), as_float32(sum_f, _excess(block, first + 5)))


@jitable
def _excess(block: Block, position: int) -> int:
    """Return what the targets' bias adds to each integer product of a chosen row."""
    return BIAS * int(block.terms[SUM, _chosen(block, position)])


@kernel
def _choose(block: Block, start: int, count: int, targets: Panels, panel: int, lists: Lists) -> int:
    """Store the rows that a panel's box does not rule out, and return their number."""
    box, slot = targets.boxes[panel], panel * F32_LANES
    low, high = box[0], box[1]
    offset = reduce_min(load(targets.terms, (OFFSET, slot)))
    inverse_weight = -reduce_min(0.0 - load(targets.terms, (INVERSE_WEIGHT, slot)))
    shrink = 1 - 1.01 * (box.shape[1] + 16) * UNIT
    if inverse_weight >= LARGEST_INVERSE_WEIGHT:  # It was clamped, so distance proves nothing.
        shrink = 0.0
    chosen = 0
    for first in range(0, count, F32_LANES):
        error = load(block.terms, (BOX_ERROR, first))
        limit = load(lists.limit, (start + first,))
        room = (limit - load(block.terms, (OFFSET, first)) - offset) * (
            load(block.terms, (INVERSE_WEIGHT, first)) + inverse_weight
        )
        total, lanes = splat(np.float32(0)), -1
        for left in range(0, box.shape[1], _BOX_STEP):
            for k in range(left, min(left + _BOX_STEP, box.shape[1])):
                column = load(block.columns, (first // F32_LANES, k, 0))
                gap = column - minimum(maximum(column, low[as_unsigned(k)]), high[as_unsigned(k)])
                total = fma(gap, gap, total)
            lanes = maximum(total * shrink - error, 0.0) < room
            if not lanes:  # A far panel is ruled out by its first few columns.
                break
        while lanes:
            block.chosen[chosen] = first + first_lane(lanes)
            lanes &= lanes - 1
            chosen += 1
    return chosen


@kernel
def nearest_panel(block: Block, row: int, targets: Panels) -> int:
    """Return the panel whose box's centre is nearest to a query."""
    point = block.point.coordinates
    for k in range(len(point)):
        point[k] = 2 * block.columns[row // F32_LANES, k, row % F32_LANES]
    home, nearest = 0, math.inf
    for panel in range(len(targets.boxes)):
        low, high = targets.boxes[panel, 0], targets.boxes[panel, 1]
        total = np.float32(0)
        for k in range(len(point)):
            total += abs(low[k] + high[k] - point[k])
        if total < nearest:
            home, nearest = panel, float(total)
    return home


class Route(NamedTuple):
    """The panels that a block of queries meets."""

    first: int
    stop: int
    home: int  # where the sweep starts, to go outwards
    prunes: bool = False
    #: From here on the targets are queries too, and are offered the block in return.
    mirror_from: int = 2**62
    shares_groups: bool = False  # whether a query's group may hold many of the targets


@jitable
def _screen(
    block: Block,
    rows: tuple[int, int],
    start: int,
    least_weight: float,
    targets: Panels,
    panel: int,
    route: Route,
    rounding: Rounding,
    lists: Lists,
) -> int:
    """Note which entries of some chosen rows could be under a limit, with no branch on the data.

    Returns how many there are. The test is ``pair_cost < limit``, multiplied out so that an entry
    takes no division: ``d2 + (offset_a + offset_b) w < limit w``, where ``w`` is the sum of the
    inverse weights. Each offset is multiplied by the least ``w`` that it can meet, which leaves
    every term to either the row or the panel.
    """
    ours, theirs, masks, lines = block.terms, targets.terms, block.hits[0], block.hits[1]
    slot, factor = panel * F32_LANES, np.float32(-2 * (1 - rounding.slack))
    # All that the panel supplies is loaded here: LLVM cannot know that the stores leave it alone.
    scales = load(theirs, (SCALE, slot)) * factor
    weights = load(theirs, (INVERSE_WEIGHT, slot))
    offsets = load(theirs, (OFFSET, slot))
    screens = fma(offsets, weights + least_weight, load(theirs, (SCREEN, slot)))
    their_least_weight = reduce_min(weights)
    mirrors = panel >= route.mirror_from
    limits = load(lists.limit, (slot if mirrors else 0,))
    n_masks = n_bits = 0
    for line in range(rows[1] - rows[0]):
        i = _chosen(block, rows[0] + line)
        d2 = fma(load(block.products, (line, 0)) * scales, ours[SCALE, i], screens)
        weight = ours[INVERSE_WEIGHT, i]
        own = -(ours[SCREEN, i] + ours[OFFSET, i] * (weight + their_least_weight))
        limit = lists.limit[as_unsigned(start) + i]
        lanes = d2 < fma(weights, limit, limit * weight + own)
        if route.shares_groups and lanes:
            lanes &= load(targets.groups, (slot,)) != block.groups[i]
        masks[as_unsigned(n_masks)], lines[as_unsigned(n_masks)] = lanes, 2 * line
        n_masks += lanes != 0
        n_bits += count_lanes(lanes)
        if mirrors:
            lanes = d2 < fma(limits, weights + weight, own)
            masks[as_unsigned(n_masks)], lines[as_unsigned(n_masks)] = lanes, 2 * line + 1
            n_masks += lanes != 0
            n_bits += count_lanes(lanes)
    return n_bits


@jitable
def _enlist(
    block: Block,
    first: int,
    n_hits: int,
    start: int,
    targets: Panels,
    panel: int,
    rounding: Rounding,
    lists: Lists,
) -> None:
    """Offer the entries that passed the screen, with their proper bounds.

    One loop runs over the bits of all the masks, since the end of each could not be predicted.
    """
    ours, theirs, masks, lines = block.terms, targets.terms, block.hits[0], block.hits[1]
    position, lanes = np.int64(0), masks[0]
    for _ in range(n_hits):
        lane, line = first_lane(lanes), lines[as_unsigned(position)]
        lanes &= lanes - 1
        spent = np.int64(lanes == 0)
        position += spent
        lanes |= masks[as_unsigned(position)] & -spent

        row, slot = block.chosen[as_unsigned(first + (line >> 1))], panel * F32_LANES + lane
        i, j = as_unsigned(row), as_unsigned(slot)
        swap = (start + row - slot) & -(line & 1)
        query, place = start + row - swap, slot + swap
        product = np.float64(block.products[as_unsigned(line >> 1), as_unsigned(lane)])
        product *= 2 * np.float64(ours[SCALE, i]) * theirs[SCALE, j]
        offset = np.float64(ours[OFFSET, i]) + theirs[OFFSET, j]
        inverse_weight = np.float64(ours[INVERSE_WEIGHT, i]) + theirs[INVERSE_WEIGHT, j]
        # The limit may have fallen since the screen, as it does fast while a list fills.
        loose = np.float64(ours[SCREEN, i]) + theirs[SCREEN, j] - (1 - rounding.slack) * product
        room = (lists.limit[as_unsigned(query)] - offset) * inverse_weight
        if loose < room and targets.groups[j] != block.groups[i]:
            norms = np.float64(ours[NORM, i]) + theirs[NORM, j]
            distance = math.sqrt(max(norms - product, 0.0))
            move = np.float64(ours[MOVE, i]) + theirs[MOVE, j]
            weight = 1 / inverse_weight
            bound = offset + max(distance - move, 0.0) ** 2 * weight
            gap = (2 * distance + move) * move + 32 * UNIT * norms
            offer(lists, query, place, bound, gap * weight)


@kernel
def sweep(
    block: Block,
    start: int,
    count: int,
    targets: Panels,
    route: Route,
    rounding: Rounding,
    lists: Lists,
) -> None:
    """Offer some panels to the ``count`` queries whose lists begin at ``start``."""
    home = route.home
    least = block.terms[INVERSE_WEIGHT, 0]
    for row in range(count):
        block.chosen[row] = row
        least = min(least, block.terms[INVERSE_WEIGHT, row])
    for step in range(2 * max(home - route.first + 1, route.stop - home)):
        panel = home + step // 2 if step % 2 == 0 else home - 1 - step // 2
        if not route.first <= panel < route.stop:
            continue
        chosen = _choose(block, start, count, targets, panel, lists) if route.prunes else count
        words, floats = targets.words[panel], targets.floats[panel]
        for first in range(0, chosen, _BATCH):
            stop = min(first + _BATCH, chosen)
            for strip in range(first, stop, STRIP):
                line = strip - first
                if rounding.levels:
                    _multiply(block, block.words, strip, line, words, splat(np.int32(0)))
                else:
                    _multiply(block, block.floats, strip, line, floats, splat(np.float32(0)))
            rows = first, stop
            n_hits = _screen(block, rows, start, least, targets, panel, route, rounding, lists)
            _enlist(block, first, n_hits, start, targets, panel, rounding, lists)


@kernel
def survivors(block: Block, count: int, targets: Panels, lists: Lists) -> int:
    """Count the pairs of a query and a panel that boxes do not rule out."""
    total = 0
    for panel in range(len(targets.boxes)):
        total += _choose(block, ZERO, count, targets, panel, lists)
    return total
