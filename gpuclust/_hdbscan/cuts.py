"""Horizontal cuts of the dendrogram, which are DBSCAN* clusterings."""

import numpy as np

from gpuclust._core.cuts import OUTLIER, large_clusters, large_counts, node_masses
from gpuclust._hdbscan.selection import FlatClusters
from gpuclust._typing import HostArray


def clusters_after(matrix: HostArray, n_merges: int, height: float, min_size: int) -> FlatClusters:
    """Return the large clusters after the first merges, which are at most ``height`` high."""
    labels = large_clusters(matrix, len(matrix) + 1 - n_merges, min_size)
    is_member = labels != OUTLIER
    return FlatClusters(labels, is_member.astype(np.float64), np.full(labels.max() + 1, height))


def clusters_at_height(matrix: HostArray, height: float, min_size: int) -> FlatClusters:
    """Return the large clusters that have no merge above a height."""
    n_merges = int(np.count_nonzero(matrix[:, 2] <= height))
    return clusters_after(matrix, n_merges, height, min_size)


def clusters_by_count(matrix: HostArray, n_clusters: int, min_size: int) -> FlatClusters:
    """Return the highest cut with so many large clusters, or else the most.

    It parts merges of equal height, in order of row, only if no cut between heights has as many
    before the clusters first outnumber them. Lower down, so few are left only as most have faded.
    """
    heights = np.append(0.0, matrix[:, 2])[::-1]  # of the last merge in the cuts to 1, 2, 3...
    counts = large_counts(matrix, node_masses(matrix), min_size)
    suits = counts == min(n_clusters, counts.max())
    suits &= np.maximum.accumulate(counts) <= n_clusters
    is_between_heights = np.append(True, heights[1:] < heights[:-1])
    if (suits & is_between_heights).any():
        suits &= is_between_heights
    n_undone = int(suits.argmax())
    return clusters_after(matrix, len(matrix) - n_undone, heights[n_undone], min_size)
