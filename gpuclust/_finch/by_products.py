"""Merge the closest means, under a distance that follows from their products.

Products of a merged mean are the weighted mean of its parts', so one matrix serves throughout.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from gpuclust._backends import block_slices
from gpuclust._backends.memory import require
from gpuclust._core.arrays import is_sparse
from gpuclust._core.bits import EMPTY
from gpuclust._core.clusters import Clusters
from gpuclust._core.dendrogram import Merges, empty_merges
from gpuclust._core.metrics import Metric
from gpuclust._typing import HostArray


def merge_by_products(clusters: Clusters, k: int, metric: Metric) -> Merges:
    """Return the merges that leave ``k`` host clusters, by cosine or else by Dice's distance."""
    m = len(clusters.weight)
    require(8 * m * m, None, f"Refining {m:,} clusters under the metric {metric.name!r}")
    products = _products(clusters)
    squared_lengths = products.diagonal().copy()
    weight = clusters.weight.copy()
    is_live = np.ones(m, bool)

    def distances_from(i: int) -> HostArray:
        if metric.is_angular:
            lengths = np.sqrt(squared_lengths) * math.sqrt(squared_lengths[i])
            # A mean with no direction is at the centre of the sphere.
            cosines = np.divide(products[i], lengths, out=np.full(m, 0.5), where=lengths > 0)
            distances = 1 - cosines
        else:
            total = squared_lengths + squared_lengths[i]
            distances = (total - 2 * products[i]) / (total + EMPTY)
        distances[~is_live] = math.inf
        distances[i] = math.inf
        return distances

    # Each cluster has a lower bound on its distances to later ones, which is checked when it wins.
    bounds = np.full(m, -math.inf)
    merges = empty_merges(m - k)
    step = 0
    while step < m - k:
        a = int(bounds.argmin())
        later = distances_from(a)[a:]
        b = a + int(later.argmin())
        if later[b - a] > bounds[a]:
            bounds[a] = later[b - a]
            continue
        merges.left[step] = a
        merges.right[step] = b
        merges.cost[step] = bounds[a]
        step += 1
        share = weight[b] / (weight[a] + weight[b])
        weight[a] += weight[b]
        merged = products[a] + share * (products[b] - products[a])
        merged[a] += share * (merged[b] - merged[a])
        products[a] = merged
        products[:, a] = merged
        squared_lengths[a] = max(merged[a], 0.0)
        is_live[b] = False
        bounds[b] = math.inf
        bounds[a] = -math.inf
        bounds[:a] = np.minimum(bounds[:a], distances_from(a)[:a])
    return merges


def _products(clusters: Clusters) -> HostArray:
    """Return every product of two means. BLAS would round by its number of threads."""
    means = clusters.mean.by_column() if is_sparse(clusters.mean) else csr_array(clusters.mean)
    transposed = means.T.tocsr()
    m = means.shape[0]
    products = np.empty((m, m))
    for rows in block_slices(m, m, products):
        products[rows] = (means[rows] @ transposed).toarray()
    return products
