"""Greedy merging of cluster features, by whichever route is quicker. Both decide alike."""

import numpy as np

from gpuclust import _progress as progress
from gpuclust._algorithms.greedy.matrix import BOUNDS, merge_in_matrix
from gpuclust._algorithms.greedy.tree import merge_in_tree
from gpuclust._backends.cpu.lanes import NARROW, load, store
from gpuclust._backends.cpu.pairwise import distance_matrix
from gpuclust._backends.cpu.threads import in_ranges
from gpuclust._backends.memory import allowance
from gpuclust._jit import kernel
from gpuclust._model.clusters import Clusters, subset
from gpuclust._model.criteria import MEAN, MIDPOINT, Criterion
from gpuclust._model.dendrogram import Merges, chained
from gpuclust._typing import HostArray

_SMALL = 1024  # clusters
_WIDE = 96  # columns, from which a scan costs far more than a row of the matrix


def merge_greedily(
    clusters: Clusters, criterion: Criterion, target: int = 1, budget: int | None = None
) -> Merges:
    """Merge host clusters that stand in order of rank, using them up, until ``target`` are left.

    The merges name clusters by rank.
    """
    parts = []
    while (m := len(clusters.rank)) > target:
        if _suits_matrix(m, clusters.mean.shape[1], criterion, budget):
            merges = merge_in_matrix(BOUNDS, criterion, clusters, _bounds(clusters), target)
        else:
            # A tree goes slack as its clusters move and die, so build it afresh now and then.
            merges = merge_in_tree(clusters, criterion, max(target, int(0.7 * m)))
        parts.append(merges.renamed(clusters.rank))
        progress.advance(len(merges.cost))
        if m - len(merges.cost) == target:
            break
        clusters = subset(clusters, np.delete(np.arange(m), merges.right))
    return chained(parts)


def _suits_matrix(m: int, d: int, criterion: Criterion, budget: int | None) -> bool:
    if criterion.power != 2 or criterion.placement not in (MEAN, MIDPOINT):
        return False
    return (m <= _SMALL or d >= _WIDE) and allowance(8 * m * m, budget, 0.25) == 8 * m * m


def _bounds(clusters: Clusters) -> HostArray:
    """Return a matrix of lower bounds on ``d2`` between centres."""
    points = (clusters.mean - clusters.mean[0]) + (clusters.residual - clusters.residual[0])
    matrix = distance_matrix(points, 2.0, 1.0)
    # Centring moved each point by 2^-51 of its length at most; 2^-40 of d2 absorbs the cross term.
    doubt = np.zeros(matrix.shape[1])
    doubt[: len(points)] = np.einsum("ij,ij->i", points, points) * 2.0**-60
    shrink = 1 - 2.0**-39 - points.shape[1] * 2.0**-52
    in_ranges(lambda *span: _lower(matrix, shrink, doubt, *span), len(matrix), matrix.size / 4)
    return matrix


@kernel
def _lower(matrix: HostArray, shrink: float, doubt: HostArray, start: int, stop: int) -> None:
    for i in range(start, stop):
        for j in range(0, matrix.shape[1], NARROW):
            store(matrix, (i, j), load(matrix, (i, j)) * shrink - (load(doubt, (j,)) + doubt[i]))
