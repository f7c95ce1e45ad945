"""The minimum spanning tree under mutual reachability: ``max(core_a, core_b, distance / alpha)``.

A row's core distance is the radius that holds ``min_samples`` rows, itself among them.
"""

import math

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.memory import require
from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.clusters import Clusters, from_rows, readonly_subset
from gpuclust._core.dendrogram import Merges, concatenate_merges
from gpuclust._core.forest import Candidates, EdgeSearch
from gpuclust._core.metrics import Metric
from gpuclust._linkage.boruvka import boruvka, edge_finder, new_forest
from gpuclust._linkage.boruvka_matrix import single_linkage
from gpuclust._linkage.boruvka_search import edge_search
from gpuclust._linkage.condensed import row_starts
from gpuclust._linkage.connectivity import minimum_spanning_forest
from gpuclust._linkage.graph_distances import joined_at_infinity
from gpuclust._neighbors.by_metric import weighed
from gpuclust._neighbors.distance_rows import DistanceRows
from gpuclust._neighbors.search import in_spatial_order
from gpuclust._typing import Array, HostArray

_FEWEST_CANDIDATES, _MOST_CANDIDATES = 4, 32
_BLOCK = 1 << 24  # neighbours that are held at once


def edges_of_rows(rows: Array, min_samples: int, alpha: float, metric: Metric) -> Merges:
    """Return a minimum tree over rows that a searchable metric has transformed.

    Copies of a row are searched once, and hang from the first at its core distance.
    """
    backend, n = backend_of(rows), rows.shape[0]
    if alpha != 1 and not metric.is_root_of_d2:  # Then no scaling of the costs matches alpha's.
        require(12 * n * n, None, f"HDBSCAN of {n:,} rows, with alpha and this metric,")
        square = DistanceRows(to_host(rows), metric).matrix()[:, :n]
        return edges_of_distances(
            np.concatenate([square[i, i + 1 :] for i in range(n)]), n, min_samples, alpha
        )
    first, own = backend.first_occurrences(rows), arange(n, rows)
    distinct, copies = backend.select(first == own, first != own)
    if distinct.shape[0] == 1:
        return Merges(np.zeros(n - 1, np.int64), np.arange(1, n), np.zeros(n - 1))
    points = weighed(from_rows(rows), metric)
    points = readonly_subset(points, in_spatial_order(points, distinct).ids)
    counts = None
    if copies.shape[0]:
        counts = gather(asarray_like(np.bincount(to_host(first)), rows), points.first_row)

    # Scaling the core distances up by alpha, and the result down, leaves ``d2`` as it is.
    edges, core = _span(points, counts, min_samples, alpha**metric.degree, metric)
    if copies.shape[0]:
        originals = gather(first, copies)
        core_by_row = backend.put(full(n, 0.0, rows), points.first_row, core)
        hanging = originals, copies, gather(core_by_row, originals)
        edges = concatenate_merges([edges, Merges(*map(to_host, hanging))])
    return edges._replace(cost=metric.report(edges.cost) / alpha)


def _span(
    points: Clusters, counts: Array | None, min_samples: int, scale: float, metric: Metric
) -> tuple[Merges, Array]:
    """Return the tree over distinct points, and their scaled core distances, both as ``d2``."""
    xp, search = namespace(points.mean), edge_search(points, metric.power, metric.cost)
    nearest, core = _neighborhoods(search, points.mean.shape[0], counts, min_samples)
    core = core * scale
    search.use_core_distances(core)
    costs = xp.maximum(xp.maximum(nearest.costs, core[:, None]), gather(core, nearest.ids))
    # Any of equal edges will do, so a row need not search to match its least possible cost.
    least = xp.maximum(core, nearest.costs[:, -1])
    lower_bound = xp.nextafter(least, full(1, math.inf, least))
    forest = new_forest(points.first_row)._replace(lower_bound=lower_bound)
    return boruvka(forest, edge_finder(search, Candidates(nearest.ids, costs))), core


def _neighborhoods(
    search: EdgeSearch, n: int, counts: Array | None, min_samples: int
) -> tuple[Candidates, Array]:
    """Return each point's nearest few, and its core distance. ``counts`` are numbers of copies."""
    k = min(max(min_samples - 1, _FEWEST_CANDIDATES), n - 1)
    step = 64 * max(1, _BLOCK // (64 * k))
    parts = []
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        ids, d2 = search.k_nearest(rows, k)
        xp = namespace(d2)
        if counts is not None:
            # A neighbour is inside the core distance if those before it are too few.
            added = gather(counts, ids)
            before = counts[rows][:, None] + xp.cumulative_sum(added, axis=1) - added
            core = xp.max(xp.where(before < min_samples, d2, 0.0), axis=1)
        elif min_samples > 1:
            core = xp.asarray(d2[:, min_samples - 2], copy=True)
        else:
            core = xp.zeros_like(d2[:, 0])
        if k > _MOST_CANDIDATES:
            ids, d2 = (xp.asarray(part[:, :_MOST_CANDIDATES], copy=True) for part in (ids, d2))
        parts.append((ids, d2, core))
    ids, d2, core = parts[0] if len(parts) == 1 else map(xp.concat, zip(*parts, strict=True))
    return Candidates(ids, d2), core


def edges_of_graph(edges: Merges, n: int, min_samples: int, alpha: float) -> Merges:
    """Return a minimum tree from sparse distances. What they do not connect is infinitely far."""
    core = np.zeros(n)
    if min_samples > 1:
        ends = np.append(edges.left, edges.right)
        lengths = np.tile(edges.cost, 2)
        degrees = np.bincount(ends, minlength=n)
        has_enough = degrees >= min_samples - 1
        places = (np.cumsum(degrees) - degrees)[has_enough] + min_samples - 2
        core[~has_enough] = math.inf
        core[has_enough] = lengths[np.lexsort((lengths, ends))[places]]
    costs = np.maximum(edges.cost / alpha, np.maximum(core[edges.left], core[edges.right]))
    return joined_at_infinity(minimum_spanning_forest(edges._replace(cost=costs), n), n)


def edges_of_distances(distances: HostArray, n: int, min_samples: int, alpha: float) -> Merges:
    """Return a minimum tree from the condensed distances of ``n`` rows, which it overwrites."""
    starts, core = row_starts(n), np.zeros(n)
    column_starts = starts - np.arange(n) - 1
    to_later = np.split(distances, starts[1:])
    if min_samples > 1:
        for row in range(n):
            to_others = np.concatenate([distances[column_starts[:row] + row], to_later[row]])
            to_others.partition(min_samples - 2)
            core[row] = to_others[min_samples - 2]
    for row, later in enumerate(to_later):
        np.maximum(later / alpha, np.maximum(core[row + 1 :], core[row]), out=later)
    return single_linkage(distances, starts)
