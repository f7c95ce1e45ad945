"""The steps of a round of Borůvka's algorithm, as array code."""

import math

from gpuclust._backends import backend_of
from gpuclust._backends.array_api.pairs import cheapest
from gpuclust._backends.links import roots
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, gather, namespace, running_count
from gpuclust._core.clusters import Clusters
from gpuclust._core.dendrogram import Merges
from gpuclust._core.forest import Candidates, EdgeSearch, Forest
from gpuclust._typing import Array

_ROW_LIMIT = 2**31  # So two rows make one int64.


def edge_search_if_boxes_prune(points: Clusters, power: float) -> EdgeSearch | None:
    """Return nothing: the index is the only search."""
    return None


def cheapest_candidates(forest: Forest, candidates: Candidates) -> tuple[Forest, Array]:
    """Replace the edges that no longer lead outside; return each component's least cost too."""
    xp, component = namespace(forest.cost), forest.component
    inside = gather(component, xp.maximum(candidates.ids, 0)) == component[:, None]
    ids, costs = cheapest(xp.where(inside, -1, candidates.ids), candidates.costs, forest.first_row)
    lost = gather(component, forest.neighbor) == component
    forest = forest._replace(
        neighbor=xp.where(lost & (ids >= 0), ids, forest.neighbor),
        cost=xp.where(lost, costs, forest.cost),
    )
    return forest, _least_costs(forest)


def _least_costs(forest: Forest) -> Array:
    unknown = full(forest.n_components, math.inf, forest.cost)
    return backend_of(forest.cost).put_min(unknown, forest.component, forest.cost)


def contract(forest: Forest, idle: int) -> tuple[Forest, Merges]:
    """Join components along their cheapest edges; return the new forest and those edges."""
    backend, xp, count = backend_of(forest.cost), namespace(forest.cost), forest.n_components
    least = _least_costs(forest)
    (rows,) = backend.select(forest.cost == gather(least, forest.component))
    component = gather(forest.component, rows)
    neighbor = gather(forest.neighbor, rows)
    a, b = gather(forest.first_row, rows), gather(forest.first_row, neighbor)
    ends = xp.minimum(a, b) * _ROW_LIMIT + xp.maximum(a, b)
    lowest_ends = backend.put_min(full(count, _ROW_LIMIT**2, rows), component, ends)
    is_chosen = ends == gather(lowest_ends, component)
    goal = xp.where(is_chosen, gather(forest.component, neighbor), count)
    link = backend.put_min(full(count, count, rows), component, goal)

    own = arange(count, rows)
    root = roots(xp.where(own == idle, own, link))
    (linked,) = backend.select(root != own)
    labels = gather(running_count(root == own) - 1, root)
    edges = to_host(gather(lowest_ends, linked))
    joined = forest._replace(
        n_components=count - len(edges), component=gather(labels, forest.component)
    )
    return joined, Merges(edges // _ROW_LIMIT, edges % _ROW_LIMIT, to_host(gather(least, linked)))
