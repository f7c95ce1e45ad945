"""The float32 filter: a matrix product that is reduced to shortlists as it is made.

A tile is six queries by one panel of targets, and stays in registers for the whole product.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.cpu.panels import (
    ERROR_BOUND,
    INVERSE_WEIGHT,
    LENGTH,
    NORM,
    OFFSET,
    UNIT,
    Panels,
    empty_panels,
)
from gpuclust._core.criteria import pair_cost
from gpuclust._jit import jitable, kernel
from gpuclust._native.simd import (
    F32_LANES,
    as_unsigned,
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


class Lists(NamedTuple):
    """The lowest bounds met so far, for each query."""

    places: HostArray  # (q, k) int32 positions among the targets, or -1
    bounds: HostArray  # (q, k) float32, ascending
    limit: HostArray  # (q,) float32, padded to whole panels: the last column of ``bounds``


class Block(NamedTuple):
    """One thread's queries and working memory."""

    panels: Panels
    rows: HostArray  # (BLOCK, d) float32
    chosen: HostArray  # (BLOCK + STRIP,) the rows that need the panel at hand
    products: HostArray  # (STRIP, F32_LANES) float32


def empty_block(d: int) -> Block:
    """Return room for a block of queries."""
    rows, products = np.empty((BLOCK, d), np.float32), aligned((STRIP, F32_LANES), np.float32)
    return Block(empty_panels(BLOCK, d), rows, np.zeros(BLOCK + STRIP, np.int64), products)


@jitable
def _multiply(block: Block, first: int, targets: Panels, panel: int) -> None:
    rows, chosen, products = block.rows, block.chosen, block.products
    a, b, c = rows[chosen[first]], rows[chosen[first + 1]], rows[chosen[first + 2]]
    d, e, f = rows[chosen[first + 3]], rows[chosen[first + 4]], rows[chosen[first + 5]]
    sa = sb = sc = sd = se = sf = splat(np.float32(0))
    for k in range(len(a)):
        column = load(targets.points, (panel, k, 0))
        sa, sb, sc = fma(column, a[k], sa), fma(column, b[k], sb), fma(column, c[k], sc)
        sd, se, sf = fma(column, d[k], sd), fma(column, e[k], se), fma(column, f[k], sf)
    store(products, (0, 0), sa)
    store(products, (1, 0), sb)
    store(products, (2, 0), sc)
    store(products, (3, 0), sd)
    store(products, (4, 0), se)
    store(products, (5, 0), sf)


@jitable
def _offer(lists: Lists, query: int, place: int, bound: float) -> None:
    if bound < lists.limit[query]:
        places, bounds = lists.places[query], lists.bounds[query]
        slot = len(places) - 1
        while slot and bound < bounds[slot - 1]:
            places[slot], bounds[slot] = places[slot - 1], bounds[slot - 1]
            slot -= 1
        places[slot], bounds[slot] = place, bound
        lists.limit[query] = bounds[len(places) - 1]


@kernel
def _choose(block: Block, start: int, count: int, targets: Panels, panel: int, lists: Lists) -> int:
    """Store the rows that a panel's box does not rule out, and return their number."""
    queries, box = block.panels, targets.boxes[panel]
    offset = reduce_min(load(targets.terms, (OFFSET, panel * F32_LANES)))
    inverse_weight = -reduce_min(0.0 - load(targets.terms, (INVERSE_WEIGHT, panel * F32_LANES)))
    shrink, chosen = 1 - 1.01 * (box.shape[1] + 16) * UNIT, 0
    for first in range(0, count, F32_LANES):
        total = splat(np.float32(0))
        for k in range(box.shape[1]):
            column = load(queries.points, (first // F32_LANES, k, 0))
            gap = column - minimum(maximum(column, box[0, k]), box[1, k])
            total = fma(gap, gap, total)
        d2 = maximum(total * shrink - load(queries.terms, (ERROR_BOUND, first)), 0.0)
        offsets, inverse_weights = (
            load(queries.terms, (OFFSET, first)),
            load(queries.terms, (INVERSE_WEIGHT, first)),
        )
        lanes = pair_cost(d2, offsets, inverse_weights, offset, inverse_weight) < load(
            lists.limit, (start + first,)
        )
        while lanes:
            block.chosen[chosen] = first + first_lane(lanes)
            lanes &= lanes - 1
            chosen += 1
    return chosen


@jitable
def _nearest_panel(point: HostArray, targets: Panels, first: int, last: int) -> int:
    home, nearest = first, math.inf
    for panel in range(first, last):
        total = np.float32(0)
        for k in range(len(point)):
            total += abs(targets.boxes[panel, 0, k] + targets.boxes[panel, 1, k] - 2 * point[k])
        if total < nearest:
            home, nearest = panel, float(total)
    return home


@kernel
def sweep(
    block: Block,
    start: int,
    count: int,
    targets: Panels,
    first: int,
    last: int,
    home: int,
    mirror_from: int,
    prune: bool,
    plain: bool,
    lists: Lists,
) -> None:
    """Offer panels ``first`` to ``last`` to the ``count`` queries listed from ``start``.

    Panels are visited outwards from ``home``, or from the nearest if that is negative. Those
    from ``mirror_from`` on are queries too, and are offered the block in return. ``plain`` says
    that the cost is the distance.
    """
    queries, products = block.panels, block.products
    if home < 0:
        home = _nearest_panel(block.rows[count // 2], targets, first, last)
    for row in range(count):
        block.chosen[row] = row
    for step in range(2 * max(home - first + 1, last - home)):
        panel = home + step // 2 if step % 2 == 0 else home - 1 - step // 2
        if not first <= panel < last:
            continue
        chosen = _choose(block, start, count, targets, panel, lists) if prune else count
        slot, mirror = panel * F32_LANES, panel >= mirror_from
        for strip in range(0, chosen, STRIP):
            _multiply(block, strip, targets, panel)
            for line in range(min(STRIP, chosen - strip)):
                row = as_unsigned(block.chosen[strip + line])
                norms = load(targets.terms, (NORM, slot)) + queries.terms[NORM, row]
                norms = fma(load(targets.terms, (LENGTH, slot)), -queries.terms[LENGTH, row], norms)
                bound = fma(load(products, (line, 0)), -2.0, norms)
                if not plain:
                    offsets = load(targets.terms, (OFFSET, slot))
                    inverse_weights = load(targets.terms, (INVERSE_WEIGHT, slot))
                    offset, inverse_weight = (
                        queries.terms[OFFSET, row],
                        queries.terms[INVERSE_WEIGHT, row],
                    )
                    bound = pair_cost(
                        maximum(bound, 0.0), offset, inverse_weight, offsets, inverse_weights
                    )
                query = start + block.chosen[strip + line]
                ours = bound < lists.limit[as_unsigned(query)]
                theirs = bound < load(lists.limit, (slot,)) if mirror else 0
                if ours | theirs:
                    allowed = load(targets.groups, (slot,)) != queries.groups[row]
                    store(products, (line, 0), maximum(bound, 0.0))
                    ours, theirs = ours & allowed, theirs & allowed
                    while ours:
                        lane, ours = first_lane(ours), ours & (ours - 1)
                        _offer(lists, query, slot + lane, products[line, lane])
                    while theirs:
                        lane, theirs = first_lane(theirs), theirs & (theirs - 1)
                        _offer(lists, slot + lane, query, products[line, lane])


@kernel
def survivors(block: Block, count: int, targets: Panels, lists: Lists) -> int:
    """Count the (query, panel) pairs that boxes do not rule out."""
    total = 0
    for panel in range(len(targets.points)):
        total += _choose(block, 0, count, targets, panel, lists)
    return total
