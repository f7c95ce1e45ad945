"""Greedy merging of cluster features, by whichever route is quickest. All decide alike."""

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.memory import allowance
from gpuclust._backends.routing import HOST_JOB, Job
from gpuclust._backends.transfer import asarray_like, clusters_to_host, is_on_host, to_host
from gpuclust._core.clusters import Clusters, subset
from gpuclust._core.criteria import DIRECTION, SUM, Criterion
from gpuclust._core.dendrogram import Merges, concatenate_merges
from gpuclust._core.search import FEW_COLUMNS, Neighbors, PointSet, Shortlist
from gpuclust._jit import uncompiled
from gpuclust._linkage.greedy import tree
from gpuclust._linkage.greedy.batches import merge_in_batches
from gpuclust._linkage.greedy.bounds import merge_under_bounds
from gpuclust._linkage.greedy.exhaustive import is_tied, merge_exhaustively
from gpuclust._neighbors.search import build_index, in_spatial_order, search_index, take_neighbors
from gpuclust._typing import Array

#: So few clusters are merged soonest on the host, with a matrix.
SMALL = 1024
_WIDE = 96  # columns, from which a scan costs far more than a row of the matrix
_WORTH_BATCHES = 1e-5  # seconds for one search of the box tree, from which forecasts repay
_BATCHED_SHRINK = 1 / 8  # of the clusters are left when the route is chosen again
# For choosing a device:
_SEARCHES = 2.0  # for each cluster
_WITHOUT_FILTER = 25  # times as long on the CPU, if it cannot filter the criterion
_TRIPS, _MERGES_A_TRIP = 400, 400  # calls of the index: at least, and then as the merges grow


def greedy_job(m: int, d: int, criterion: Criterion) -> Job:
    """Return what it takes to merge ``m`` clusters greedily, for choosing a device."""
    if m <= SMALL or d <= FEW_COLUMNS:
        return HOST_JOB
    searches = _SEARCHES if criterion.is_product else _SEARCHES * _WITHOUT_FILTER
    return Job(m, m, d, criterion.power, searches=searches, trips=(_TRIPS + m / _MERGES_A_TRIP) / m)


def merge_greedily(
    clusters: Clusters, criterion: Criterion, target: int = 1, budget: int | None = None
) -> Merges:
    """Merge clusters in order of first row, using them up, until ``target`` are left.

    The host makes the merges, and the clusters' device the searches that repay the trip. The
    merges name clusters by first row.
    """
    like = clusters.first_row
    clusters = clusters_to_host(clusters)
    on_host = is_on_host(like)
    parts = []
    thrashed = False
    while (m := len(clusters.first_row)) > target:
        if thrashed or is_tied(clusters, np.arange(m), criterion):
            merges = merge_exhaustively(clusters, criterion, target, budget)
        elif _suits_matrix(m, clusters.mean.shape[1], criterion, budget, on_host):
            merges = merge_under_bounds(clusters, criterion, target)
        else:
            merges, thrashed = _merge_by_search(clusters, criterion, target, like)
        parts.append(merges.renamed(clusters.first_row))
        progress.advance(len(merges.cost))
        if m - len(merges.cost) == target:
            break
        clusters = subset(clusters, np.delete(np.arange(m), merges.right))
    return concatenate_merges(parts)


def _suits_matrix(m: int, d: int, criterion: Criterion, budget: int | None, on_host: bool) -> bool:
    if criterion.power != 2 or criterion.placement == DIRECTION:
        return False
    # In wide noise one centroid draws in every row, which no forecast on a CPU keeps up with.
    is_quicker = criterion.placement != SUM and (m <= SMALL or (d >= _WIDE and on_host))
    is_quicker |= uncompiled.get()  # The other routes are too slow as Python.
    return is_quicker and allowance(8 * m * m, budget, 0.25) == 8 * m * m


def _merge_by_search(
    clusters: Clusters, criterion: Criterion, target: int, like: Array
) -> tuple[Merges, bool]:
    """Make some of the merges, in linear memory. Also say whether the searches were thrashing."""
    m, d = clusters.mean.shape
    side = in_spatial_order(clusters)
    order = asarray_like(side.ids, like)
    targets = PointSet(Clusters(*(asarray_like(part, like) for part in clusters)), order, order)
    index = build_index(targets, criterion)
    found = search_index(index, targets, 2 if d <= FEW_COLUMNS else 8)
    found = Neighbors(
        to_host(found.neighbor), to_host(found.cost), Shortlist(*map(to_host, found.shortlist))
    )
    place = np.empty(m, np.int64)
    place[side.ids] = np.arange(m)
    space, queue = tree.start(side, criterion, take_neighbors(found, place))
    can_forecast = criterion.power == 2 and d > FEW_COLUMNS
    if can_forecast and (seconds := tree.seconds_for_one_search(space)) >= _WORTH_BATCHES:
        merges = merge_in_batches(
            space, queue, index, seconds, max(target, int(_BATCHED_SHRINK * m))
        )
    else:
        merges = tree.merge_in_tree(space, queue, max(target, int(tree.SHRINK * m)))
    return merges, tree.is_thrashing(space, queue)
