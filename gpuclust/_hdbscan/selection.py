"""Flat clusters from the condensed tree, and the scores of the rows."""

from typing import NamedTuple

import numpy as np

from gpuclust._core.cuts import OUTLIER
from gpuclust._hdbscan.hierarchy import ROOT, CondensedTree, Hierarchy
from gpuclust._jit import kernel
from gpuclust._typing import HostArray


class SelectionParams(NamedTuple):
    """scikit-learn's rules for choosing clusters."""

    leaves: bool  # or else excess of mass
    epsilon: float
    max_size: int
    allows_root: bool


class FlatClusters(NamedTuple):
    """A partition of the rows, with noise."""

    labels: HostArray  # (n,) int64
    probabilities: HostArray  # (n,)
    max_heights: HostArray  # (clusters,) the greatest height at which a row is still a member


@kernel
def _excess_of_mass(
    clusters: Hierarchy, max_size: int, best_below: HostArray, is_chosen: HostArray
) -> None:
    """Mark each cluster that is as stable as the best choice among its descendants."""
    for cluster in range(len(is_chosen) - 1, -1, -1):
        own = clusters.stability[cluster]
        is_chosen[cluster] = own >= best_below[cluster] and clusters.size[cluster] <= max_size
        if cluster != ROOT:
            best = own if is_chosen[cluster] else best_below[cluster]
            best_below[clusters.parent[cluster]] += best


@kernel
def _highest_marked(parent: HostArray, is_marked: HostArray, highest: HostArray) -> None:
    """Write the highest marked cluster at or above each, or -1."""
    for cluster in range(len(parent)):
        above = -1 if cluster == ROOT else highest[parent[cluster]]
        highest[cluster] = cluster if above < 0 and is_marked[cluster] else above


def _owners(clusters: Hierarchy, is_chosen: HostArray) -> HostArray:
    owner = np.empty(len(is_chosen), np.int64)
    _highest_marked(clusters.parent, is_chosen, owner)
    return owner


@kernel
def _ancestors_born_above(clusters: Hierarchy, params: SelectionParams, found: HostArray) -> None:
    """Write each cluster's nearest ancestor born above epsilon, or else the highest allowed."""
    found[ROOT] = ROOT
    for cluster in range(1, len(found)):
        parent = clusters.parent[cluster]
        if parent == ROOT:
            found[cluster] = ROOT if params.allows_root else cluster
        else:
            found[cluster] = parent if clusters.birth[parent] > params.epsilon else found[parent]


def _select(clusters: Hierarchy, params: SelectionParams) -> HostArray:
    """Return the selected cluster at or above each cluster, or -1."""
    count = len(clusters.parent)
    is_chosen = np.ones(count, bool)
    if params.leaves:
        is_chosen[clusters.parent[1:]] = False
    else:
        _excess_of_mass(clusters, params.max_size, np.zeros(count), is_chosen)
    is_chosen[ROOT] &= params.allows_root
    owner = _owners(clusters, is_chosen)
    if params.epsilon == 0:
        return owner
    ancestor = np.empty(count, np.int64)
    _ancestors_born_above(clusters, params, ancestor)
    is_chosen[ancestor[(owner == np.arange(count)) & (clusters.birth < params.epsilon)]] = True
    return _owners(clusters, is_chosen)


def flat_clusters(tree: CondensedTree, params: SelectionParams) -> FlatClusters:
    """Select clusters, and number them from the largest."""
    clusters = tree.clusters
    owner = _select(clusters, params)
    chosen = np.flatnonzero(owner == np.arange(len(owner)))
    keys = clusters.stability[chosen], clusters.birth[chosen], clusters.size[chosen]
    chosen = chosen[np.lexsort([-key for key in keys])]
    label_of = np.full(len(owner) + 1, OUTLIER)  # The last place serves an owner of -1.
    label_of[chosen] = np.arange(len(chosen))
    labels = label_of[owner][tree.last_cluster]
    max_heights = np.nextafter(clusters.birth[chosen], 0)
    if owner[ROOT] == ROOT:
        # The root has no birth to set its noise apart, so it keeps only the rows that stay longest.
        has_split = len(owner) > 1
        last_height = clusters.death[ROOT] if has_split else tree.exit_height.min()
        max_heights[0] = params.epsilon or last_height
        labels[tree.exit_height > max_heights[0]] = OUTLIER
        if (labels == OUTLIER).all():
            max_heights = max_heights[:0]
    strength = _density_ratio(tree.exit_height, clusters.death[owner][tree.last_cluster])
    return FlatClusters(labels, np.where(labels == OUTLIER, 0.0, strength), max_heights)


@kernel
def _pass_least_up(parent: HostArray, values: HostArray) -> None:
    for cluster in range(len(parent) - 1, ROOT, -1):
        values[parent[cluster]] = min(values[parent[cluster]], values[cluster])


def outlier_scores(tree: CondensedTree) -> HostArray:
    """Return GLOSH: 1 less a row's density, over the highest in the last cluster that held it."""
    lowest = tree.clusters.death.copy()
    _pass_least_up(tree.clusters.parent, lowest)
    return 1 - _density_ratio(tree.exit_height, lowest[tree.last_cluster])


def _density_ratio(height: HostArray, peak_height: HostArray) -> HostArray:
    """Return the density at one height over that at another, but at most 1."""
    ratio: HostArray = np.ones(len(height))
    np.divide(peak_height, height, out=ratio, where=height > peak_height)
    return ratio
