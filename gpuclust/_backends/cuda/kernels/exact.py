"""The float64 search, for the queries that the filters leave open. It must not fuse."""

from dataclasses import dataclass

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.boxes import visit_blocks
from gpuclust._backends.cuda.kernels.filter import COLUMNS
from gpuclust._backends.cuda.kernels.formulas import INFINITY, exact_cost
from gpuclust._backends.cuda.kernels.lists import (
    ID_BITS,
    NO_NAME,
    first_entry,
    load_upper_bounds,
    precedes,
    store_lists,
)


@dataclass(frozen=True)
class ExactShape:
    """A variant of the float64 search. A block is one tile."""

    cost: int
    norm: int
    k: int  # places in a list: a power of two
    rows: int  # queries in a tile
    lanes: int  # as for ``formulas.distance``
    span: int


@triton.jit
def _last_entry(costs: tl.tensor, names: tl.tensor) -> tl.tuple:
    """Return the entry that comes last in each list, and its place."""
    cost = tl.max(costs, 1)
    name = tl.max(tl.where(costs == cost[:, None], names, -1), 1)
    last = (costs == cost[:, None]) & (names == name[:, None])
    return cost, name, tl.max(tl.where(last, tl.arange(0, costs.shape[1])[None, :], 0), 1)


@triton.jit
def _enlist(lists: tl.tuple, offered_costs: tl.tensor, offered_names: tl.tensor) -> tl.tuple:
    """Move a tile's first entries into each query's unordered list, for as long as any improves."""
    costs, names = lists
    places = tl.arange(0, costs.shape[1])[None, :]
    best_cost, best_name = first_entry(offered_costs, offered_names)
    last_cost, last_name, last_place = _last_entry(costs, names)
    improves = precedes(best_cost, best_name, last_cost, last_name)
    while tl.max(improves.to(tl.int32)) > 0:
        replaced = improves[:, None] & (places == last_place[:, None])
        costs = tl.where(replaced, best_cost[:, None], costs)
        names = tl.where(replaced, best_name[:, None], names)
        taken = offered_names == best_name[:, None]
        offered_costs = tl.where(taken, INFINITY, offered_costs)
        offered_names = tl.where(taken, NO_NAME, offered_names)
        best_cost, best_name = first_entry(offered_costs, offered_names)
        last_cost, last_name, last_place = _last_entry(costs, names)
        improves = precedes(best_cost, best_name, last_cost, last_name)
    return costs, names


@triton.jit
def _visit(block: tl.tensor, lists: tl.tuple, context: tl.tuple, SHAPE: tl.constexpr) -> tl.tuple:
    queries, query_ids, query_groups, targets, target_tiles, target_groups, power = context
    TILE: tl.constexpr = (SHAPE.rows, COLUMNS)
    PAIRS: tl.constexpr = (SHAPE.rows * COLUMNS,)
    columns = block * COLUMNS + tl.arange(0, COLUMNS)
    ids = tl.load(target_tiles.ids + columns, columns < target_tiles.n, -1)
    groups = tl.load(target_groups + columns)
    allowed = (ids >= 0)[None, :] & (query_groups[:, None] != groups[None, :])
    ids = tl.maximum(ids, 0)
    i = tl.reshape(tl.broadcast_to(query_ids[:, None], TILE), PAIRS)
    j = tl.reshape(tl.broadcast_to(ids[None, :], TILE), PAIRS)
    costs = exact_cost(
        (queries, i, targets, j), power, SHAPE.cost, SHAPE.norm, SHAPE.lanes, SHAPE.span
    )
    names = (tl.load(targets.first_row + ids) << ID_BITS) | ids
    offered_costs = tl.where(allowed, tl.reshape(costs, TILE), INFINITY)
    offered_names = tl.where(offered_costs < INFINITY, names[None, :], NO_NAME)
    listed_costs, listed_names = _enlist(lists, offered_costs, offered_names)
    return (listed_costs, listed_names), tl.max(listed_costs)


@triton.jit
def search_exactly(
    walk: tl.tuple,
    queries: tl.tuple,
    query_ids: tl.tensor,
    query_groups: tl.tensor,
    targets: tl.tuple,
    target_tiles: tl.tuple,
    target_groups: tl.tensor,
    out: tl.tuple,
    SHAPE: tl.constexpr,
) -> None:
    """List each query's cheapest targets up to its upper bound, with ties by first row."""
    rows = tl.program_id(0).to(tl.int64) * SHAPE.rows + tl.arange(0, SHAPE.rows)
    ids = tl.load(query_ids + tl.minimum(rows, out.q - 1))
    groups = tl.load(query_groups + rows)
    costs = tl.broadcast_to(load_upper_bounds(out, rows)[:, None], (SHAPE.rows, SHAPE.k))
    names = tl.full((SHAPE.rows, SHAPE.k), NO_NAME, tl.int64)
    context = (queries, ids, groups, targets, target_tiles, target_groups, walk.power)
    costs, names = visit_blocks(walk, tl.max(costs), (costs, names), context, _visit, SHAPE)
    store_lists(out, rows, costs, names)
