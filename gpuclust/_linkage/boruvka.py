"""The minimum spanning tree, by Borůvka's rounds: each component takes its cheapest edge.

It is single linkage under ``d2``, and HDBSCAN's hierarchy under mutual reachability.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import Clusters, readonly_subset
from gpuclust._core.criteria import DISTANCE
from gpuclust._core.dendrogram import Merges, by_cost, concatenate_merges, empty_merges
from gpuclust._core.forest import Candidates, EdgeSearch, Forest
from gpuclust._linkage.boruvka_search import edge_search
from gpuclust._neighbors.search import in_spatial_order
from gpuclust._typing import Array

#: Gives the rows of a forest edges, among which is each component's cheapest. It may leave one
#: component out, and returns that one too, or -1.
EdgeFinder: TypeAlias = Callable[[Forest], tuple[Forest, int]]

_SAMPLE = 64  # rows, that show which component is the largest


def boruvka(forest: Forest, find_edges: EdgeFinder) -> Merges:
    """Return the edges that connect a forest, between first rows, in no particular order."""
    backend, rounds = backend_of(forest.component), [empty_merges()]
    while forest.n_components > 1:
        forest, edges = backend.contract(*find_edges(forest))
        rounds.append(edges)
        progress.advance(len(edges.cost))
    return concatenate_merges(rounds)


def new_forest(first_row: Array, joined: Array | None = None) -> Forest:
    """Return a forest in which only rows of equal label in ``joined`` are connected.

    Each row's edge is a loop, which leads nowhere, so it is replaced in the first round.
    """
    xp, n = namespace(first_row), first_row.shape[0]
    return Forest(
        n_components=n if joined is None else int(to_host(xp.max(joined))) + 1,
        component=arange(n, first_row) if joined is None else gather(joined, first_row),
        first_row=first_row,
        neighbor=arange(n, first_row),
        cost=full(n, 0.0, first_row),
        lower_bound=full(n, 0.0, first_row),
    )


def in_kruskal_order(edges: Merges) -> Merges:
    """Sort edges by cost, and then by their ends."""
    return by_cost(edges, edges.left << 32 | edges.right)


def spanning_tree(
    points: Clusters, ids: Array, power: float, joined: Array | None = None, cost: int = DISTANCE
) -> Merges:
    """Return the edges that join ``points[ids]``, named by first row, in order of ``d2``.

    ``joined`` labels, from 0, the groups that are connected already. Equal edges are ordered
    by their ends, so the tree is unique.
    """
    points = readonly_subset(points, in_spatial_order(points, ids).ids)
    forest = new_forest(points.first_row, joined)
    if forest.n_components == 1:
        return empty_merges()
    search = edge_search(points, power, cost)
    candidates, lower_bound = search.near_neighbors()
    forest = forest._replace(lower_bound=lower_bound)
    return in_kruskal_order(boruvka(forest, edge_finder(search, candidates)))


def edge_finder(search: EdgeSearch, candidates: Candidates) -> EdgeFinder:
    """Return a finder that tries each row's candidates, and searches only where they may lose."""
    return partial(_find_edges, search, candidates)


def _find_edges(search: EdgeSearch, candidates: Candidates, forest: Forest) -> tuple[Forest, int]:
    backend, n = backend_of(forest.cost), forest.cost.shape[0]
    forest, upper_bound = backend.cheapest_candidates(forest, candidates)
    # The largest component has the most rows to search for, and others will come to it anyway.
    sample = to_host(forest.component[:: math.ceil(n / _SAMPLE)])
    largest = int(sample[np.argmax((sample == sample[:, None]).sum(axis=1))])
    upper_bound = backend.put(
        upper_bound, full(1, largest, forest.cost), full(1, -1.0, forest.cost)
    )
    return search.nearest_outside(forest, upper_bound), largest
