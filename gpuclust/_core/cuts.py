"""Cuts of a tree in which only clusters of some mass count. Other rows get the label -1."""

import numpy as np

from gpuclust._core.dendrogram import cut_to
from gpuclust._jit import kernel
from gpuclust._typing import HostArray

OUTLIER = -1


@kernel
def _add_up(matrix: HostArray, masses: HostArray) -> None:
    n = len(matrix) + 1
    for step in range(len(matrix)):
        masses[n + step] = masses[int(matrix[step, 0])] + masses[int(matrix[step, 1])]


def node_masses(matrix: HostArray, weight: HostArray | None = None) -> HostArray:
    """Return the mass of each leaf, which is 1 by default, and then of each merge."""
    masses = np.ones(2 * len(matrix) + 1)
    if weight is not None:
        masses[: len(weight)] = weight
    _add_up(matrix, masses)
    return masses


def is_large(masses: HostArray, min_size: float) -> HostArray:
    """Say which masses reach a size, though rounding may have left their sums just under it."""
    return masses >= min_size * (1 - 1e-12)


def without_small(
    labels: HostArray, min_size: float | None, weight: HostArray | None = None
) -> HostArray:
    """Give -1 to the clusters lighter than ``min_size``, and renumber the others in order."""
    if min_size is None:
        return labels
    members = labels != OUTLIER
    masses = np.bincount(labels[members], None if weight is None else weight[members])
    large = is_large(masses, min_size)
    renumbered = np.where(large, np.cumsum(large) - 1, OUTLIER)
    result: HostArray = np.append(renumbered, OUTLIER)[labels]
    return result


def large_counts(matrix: HostArray, masses: HostArray, min_size: float) -> HostArray:
    """Return how many clusters weigh ``min_size`` or more, in the cuts to 1, 2, 3... clusters.

    A cut that merges a graph's components counts as having fewer than the cut that parts them all.
    """
    large = is_large(masses, min_size).astype(np.int64)
    children = matrix[:, :2].astype(np.int64)
    gained = large[children].sum(axis=1) - large[len(matrix) + 1 :]
    counts = np.cumsum(np.append(large[-1], gained[::-1]))
    n_joins = _n_components(matrix) - 1
    counts[:n_joins] = np.minimum(counts[:n_joins], counts[n_joins] - 1)
    return counts


def _n_components(matrix: HostArray) -> int:
    """Count the connected components of a graph, which merge last and at an infinite height."""
    return int(np.isinf(matrix[:, 2]).sum()) + 1


def large_clusters(
    matrix: HostArray, n_parts: int, min_size: float, weight: HostArray | None = None
) -> HostArray:
    """Label the large clusters of the cut to ``n_parts``. A small component is in none of them."""
    labels = cut_to(matrix, n_parts)
    n_components = _n_components(matrix)
    if n_parts < n_components:
        components = without_small(cut_to(matrix, n_components), min_size, weight)
        labels[components == OUTLIER] = OUTLIER
    return without_small(labels, min_size, weight)


def parts_for(matrix: HostArray, n_clusters: int, min_size: float, weight: HostArray | None) -> int:
    """Return the fewest clusters among which so many are large, or else as many as can be."""
    counts = large_counts(matrix, node_masses(matrix, weight), min_size)
    return int(np.minimum(counts, n_clusters).argmax()) + 1


def cut_to_large(
    matrix: HostArray, n_clusters: int, min_size: float | None, weight: HostArray | None = None
) -> HostArray:
    """Label the rows at the highest cut that has so many large clusters, or else the most."""
    if min_size is None:
        return cut_to(matrix, n_clusters)
    n_parts = parts_for(matrix, n_clusters, min_size, weight)
    return large_clusters(matrix, n_parts, min_size, weight)
