"""Greedy merging of cluster features, by whichever route is quicker. Both decide alike."""

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.memory import allowance
from gpuclust._core.clusters import Clusters, subset
from gpuclust._core.criteria import MEAN, MIDPOINT, Criterion
from gpuclust._core.dendrogram import Merges, concatenate_merges
from gpuclust._linkage.greedy.bounds import merge_under_bounds
from gpuclust._linkage.greedy.tree import merge_in_tree

_SMALL = 1024  # clusters
_WIDE = 96  # columns, from which a scan costs far more than a row of the matrix


def merge_greedily(
    clusters: Clusters, criterion: Criterion, target: int = 1, budget: int | None = None
) -> Merges:
    """Merge host clusters in order of first row, using them up, until ``target`` are left.

    The merges name clusters by first row.
    """
    parts = []
    while (m := len(clusters.first_row)) > target:
        if _suits_matrix(m, clusters.mean.shape[1], criterion, budget):
            merges = merge_under_bounds(clusters, criterion, target)
        else:
            # A tree goes slack as its clusters move and die, so build it afresh now and then.
            merges = merge_in_tree(clusters, criterion, max(target, int(0.7 * m)))
        parts.append(merges.renamed(clusters.first_row))
        progress.advance(len(merges.cost))
        if m - len(merges.cost) == target:
            break
        clusters = subset(clusters, np.delete(np.arange(m), merges.right))
    return concatenate_merges(parts)


def _suits_matrix(m: int, d: int, criterion: Criterion, budget: int | None) -> bool:
    if criterion.power != 2 or criterion.placement not in (MEAN, MIDPOINT):
        return False
    return (m <= _SMALL or d >= _WIDE) and allowance(8 * m * m, budget, 0.25) == 8 * m * m
