"""Which of FINCH's partitions to give: a level, a number of clusters, or the best candidate."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust._backends import backend_of
from gpuclust._backends.transfer import asarray_like, clusters_to_host, to_host
from gpuclust._core.arrays import is_sparse
from gpuclust._core.candidates import N_CANDIDATES, Candidate, most_clusters, rank_cuts
from gpuclust._core.clusters import Clusters, halving_sum, renumbered, subset
from gpuclust._core.cuts import OUTLIER, without_small
from gpuclust._core.dendrogram import linkage_matrix
from gpuclust._core.linkages import LINKAGES
from gpuclust._core.metrics import Metric, directions
from gpuclust._finch.levels import Level
from gpuclust._finch.refinement import refined, refined_to_large
from gpuclust._linkage.agglomerate import merge_clusters
from gpuclust._neighbors.distance_rows import DistanceRows
from gpuclust._neighbors.groups import merged_by_label
from gpuclust._typing import Array, HostArray

_PARTS_A_CLUSTER = 4  # at least, in the level that stands for the rows when cuts are scored
_SAMPLE = 1000  # of that level's clusters, for a silhouette
_BLOCK = 1 << 20  # distances


class Cut(NamedTuple):
    """The partition that is wanted. By default, it is the default level."""

    n_clusters: int | str | None = None  # a number, or "auto"
    min_size: float | None = None
    level: int | None = None  # overrides ``n_clusters``
    #: False for a stream from a file of format 1, which goes on choosing its level as it did.
    caps_default_level: bool = True


def chosen_labels(
    rows: Callable[[], Array], own: Array, levels: list[Level], cut: Cut, metric: Metric
) -> Array:
    """Return the labels of the rows that ``own`` numbers. ``rows`` is as in ``refined``."""
    n = own.shape[0]
    if cut.level is not None:
        labels = levels[cut.level].labels
    elif cut.n_clusters is None:
        k = default_level_size([level.clusters for level in levels], n, cut.caps_default_level)
        labels = refined(rows, own, levels, k, metric)
    else:
        if isinstance(cut.n_clusters, str):
            k = rank_partitions(levels, metric, cut.min_size)[0].n_clusters
        else:
            k = max(min(cut.n_clusters, n), 1)
        return refined_to_large(rows, own, levels, k, metric, cut.min_size)
    if cut.min_size is None:
        return labels
    return asarray_like(without_small(to_host(labels), cut.min_size), labels)


def default_level_size(levels: list[Clusters], n: int, capped: bool = True) -> int:
    """Return the size of the level after which the pooled variance rises by the largest factor.

    Levels that average under 20 rows a cluster are passed over, unless there is no other. So are
    those of more than 1.5 sqrt(n) clusters, if the choice is ``capped``.
    """
    if not levels:
        return 1
    last = clusters_to_host(levels[-1])
    one_label = np.zeros(len(last.weight), np.int64)
    total = merged_by_label(last, one_label, one_label[:1]).sse[0]
    within = [float(to_host(halving_sum(level.sse))) for level in levels]
    sizes = np.array([level.mean.shape[0] for level in levels] + [1])
    variance = np.array([*within, total]) / (n - sizes)
    with np.errstate(over="ignore"):
        jump = variance[1:] / np.maximum(variance[:-1], 1e-300)
    most = min(n / 20, 1.5 * math.sqrt(n)) if capped else n / 20
    return int(sizes[np.argmax(np.where(sizes[:-1] <= max(most, sizes[-2]), jump, -1))])


def rank_partitions(levels: list[Level], metric: Metric, min_size: float | None) -> list[Candidate]:
    """Return a few numbers of clusters, best first, by the silhouette of FINCH's partitions.

    Levels shrink about fourfold, so often none is right. Ward's tree over a fine level proposes
    numbers in between.
    """
    # The means of a level that is too large to gather from Dask have no columns.
    levels = [level for level in levels if level.clusters.mean.shape[1]]
    if not levels:
        return [Candidate(1, 0.0)]
    n = levels[0].labels.shape[0]
    levels = _over_fine_level(levels, _PARTS_A_CLUSTER * most_clusters(n))
    own, fine = levels[0]
    parts = _as_directions(fine) if metric.is_angular else fine
    merges = merge_clusters(subset(parts, own), LINKAGES["ward"], Metric("euclidean"), None)
    tree = linkage_matrix(merges, len(own))
    proposed = rank_cuts(tree, min_size, parts.weight, n, np.sqrt(2 * parts.sse))
    counts = {candidate.n_clusters for candidate in proposed}
    counts |= {int((level.clusters.weight >= (min_size or 0)).sum()) for level in levels}
    partitions = {}
    for k in sorted(count for count in counts if 1 < count <= most_clusters(n)):
        labels = refined_to_large(lambda: fine.mean, own, levels, k, metric, min_size)
        if labels.max() + 1 == k:
            partitions[k] = labels
    scores = dict(zip(partitions, _silhouettes(parts, list(partitions.values())), strict=True))
    ranked = sorted(scores, key=lambda k: -scores[k])[:N_CANDIDATES]
    return [Candidate(k, scores[k]) for k in ranked] or [Candidate(1, 0.0)]


def _over_fine_level(levels: list[Level], fewest: float) -> list[Level]:
    """Return the levels from the coarsest that has enough clusters, with those in place of rows."""
    start = max(sum(level.clusters.mean.shape[0] >= fewest for level in levels) - 1, 0)
    labels = to_host(levels[start].labels)
    a_member = np.empty(levels[start].clusters.mean.shape[0], np.int64)
    a_member[labels] = np.arange(len(labels))
    return [
        Level(to_host(level.labels)[a_member], renumbered(clusters_to_host(level.clusters)))
        for level in levels[start:]
    ]


def _as_directions(clusters: Clusters) -> Clusters:
    """Return the clusters on the unit sphere, with their spreads as shares of their lengths."""
    unit, length = directions(clusters.mean)
    mean_square = length * length + clusters.sse / clusters.weight
    sse = clusters.sse / np.maximum(mean_square, 1e-300)
    return clusters._replace(mean=unit, residual=np.zeros((1, unit.shape[1])), sse=sse)


def _silhouettes(parts: Clusters, partitions: list[HostArray]) -> list[float]:
    """Return the mean silhouette of a sample of parts, under each labelling of them all.

    The distance between two parts is the root mean square over their pairs of rows.
    """
    m = len(parts.weight)
    variance = parts.sse / parts.weight
    sample = np.arange(0, m, math.ceil(m / _SAMPLE))
    totals = np.zeros(len(partitions))
    sparse_rows = DistanceRows(parts.mean, Metric("sqeuclidean")) if is_sparse(parts.mean) else None
    for block in np.array_split(sample, math.ceil(len(sample) * m / _BLOCK)):
        if sparse_rows is None:
            d2 = backend_of(block).distances(parts.mean, parts.mean[block], 2.0, 1.0)
        else:
            d2 = sparse_rows.of(block).T
        gaps = np.sqrt(d2 + variance[:, None] + variance[block])
        for place, labels in enumerate(partitions):
            totals[place] += parts.weight[block] @ _widths(gaps, parts.weight, labels, block)
    scores: list[float] = (totals / parts.weight[sample].sum()).round(12).tolist()
    return scores


def _widths(gaps: HostArray, weight: HostArray, labels: HostArray, ids: HostArray) -> HostArray:
    """Return the silhouettes of the parts in the columns of ``gaps``. An outlier's is 0."""
    members = np.flatnonzero(labels != OUTLIER)
    masses = csr_array((weight[members], (labels[members], members)), (labels.max() + 1, len(gaps)))
    to_clusters = masses @ gaps / masses.sum(axis=1)[:, None]
    own = labels[ids], np.arange(len(ids))
    inside = to_clusters[own]
    to_clusters[own] = np.inf
    outside = to_clusters.min(axis=0)
    widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    return np.where(labels[ids] == OUTLIER, 0.0, widths)
