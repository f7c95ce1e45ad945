"""``describe``."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gpuclust._api import scoring
from gpuclust._api.features import as_labels
from gpuclust._backends.memory import require
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import NEAREST
from gpuclust._core.metrics import EUCLIDEAN, Metric, MetricLike
from gpuclust._core.sphere import as_places
from gpuclust._neighbors.by_metric import as_points
from gpuclust._neighbors.groups import formed_by_label, pooled
from gpuclust._neighbors.search import pair_costs
from gpuclust._typing import Array, HostArray
from gpuclust._validation import inputs
from gpuclust._validation.blocks import Blocks

#: The metrics under which the mean of some rows is a fair centre for them.
_HAVE_MEANS = (*EUCLIDEAN, "cityblock", "chebyshev", "minkowski", "haversine")
#: The most rows of a cluster that the search for its medoids compares each row with.
_MEDOID_SAMPLE = 100
_COPIES = 6  # of the means, while those of two blocks are pooled

#: Each block's first row, its rows' clusters, and a cost for each that is lower near the centre.
Costs = Iterator[tuple[int, HostArray, HostArray]]


class Description(NamedTuple):
    """NumPy arrays with an entry for each label that occurs, in sorted order."""

    label: HostArray
    size: HostArray
    center: HostArray  # (k, d), the mean
    radius: HostArray  # the root mean squared Euclidean distance from the mean
    central_rows: HostArray  # (k, n_central), most central first; -1 where a cluster is smaller


def describe(
    X: Any, labels: Any, n_central: int = 3, *, metric: MetricLike = "euclidean", p: float = 2.0
) -> Description:
    """Return each cluster's size, mean and radius, and its most central rows.

    Parameters
    ----------
    X : array of shape (n, d)
        It is read a block at a time, so it may be memory-mapped.
    labels : array of shape (n,)
    n_central : int
        How many central rows to give for each cluster.
    metric : str or callable
        It chooses the central rows, which are those nearest to the mean. Under a metric that
        does not suit means, such as ``"jaccard"``, they are the medoids: those of least total
        distance to the cluster's rows, or to 100 evenly spaced ones of a larger cluster.
        Under ``"precomputed"`` they are the exact medoids. Under ``"haversine"``, the mean and the
        radius are taken in space, and the centre is the place above that mean.
    p : float
        The power of the Minkowski metric.

    Examples
    --------
    >>> about = describe([[0.0], [4.0], [5.0], [20.0]], [0, 0, 0, 1], n_central=2)
    >>> about.size, about.center[:, 0], about.central_rows.tolist()
    (array([3, 1]), array([ 3., 20.]), [[1, 2], [3, -1]])
    """
    blocks = Blocks(X)
    n_central = inputs.whole_number(n_central, "n_central")
    measure = scoring.fitted_metric(blocks, metric, p)
    labels = as_labels(labels, blocks.n)
    names = np.unique(labels)
    k = len(names)
    require(_COPIES * 8 * k * blocks.d, None, f"Describing {k:,} clusters in {blocks.d:,} columns")
    is_sparse = not measure.is_for_bits and scoring.keep_sparse_if_served(blocks, measure)
    clusters = _clusters(blocks, labels, names)
    if is_sparse:
        clusters = clusters._replace(mean=clusters.mean.by_column().toarray())
        costs = _sparse_costs(blocks, np.searchsorted(names, labels), clusters.mean, measure)
    elif measure.name in ("spearman", "haversine"):
        # The mean of ranks is not the rank of the mean, nor is a mean longitude a central one.
        transformed = _clusters(blocks, labels, names, measure.linear)
        costs = _costs_to_means(blocks, labels, names, transformed, measure)
        if measure.name == "haversine":
            clusters = transformed._replace(mean=as_places(transformed.mean))
    elif measure.name in _HAVE_MEANS:
        transformed = (
            from_rows(measure.linear(clusters.mean)) if measure.transforms_rows else clusters
        )
        costs = _costs_to_means(blocks, labels, names, transformed, measure)
    elif measure.name == "precomputed":
        costs = _precomputed_totals(blocks, np.searchsorted(names, labels))
    else:
        costs = _sampled_totals(blocks, np.searchsorted(names, labels), measure)
    return Description(
        label=names,
        size=clusters.weight.astype(np.int64),
        center=clusters.mean,
        radius=np.sqrt(clusters.sse / clusters.weight),
        central_rows=_cheapest_rows(costs, len(names), n_central),
    )


def _clusters(
    blocks: Blocks,
    labels: HostArray,
    names: HostArray,
    transform: Callable[[Array], Array] = lambda rows: rows,
) -> Clusters:
    """Return the features of each label's rows."""
    parts = (
        formed_by_label(
            from_rows(transform(rows)), np.searchsorted(names, labels[span]), len(names)
        )
        for span, rows in blocks.read("cpu")
    )
    return reduce(pooled, parts)


def _sparse_costs(blocks: Blocks, codes: HostArray, means: HostArray, metric: Metric) -> Costs:
    """Yield each sparse row's ``d2`` to its cluster's mean, less that mean's squared length."""
    means = scoring.transform(means, metric)
    for span, rows in blocks.read("cpu"):
        points: Array = scoring.transform(rows, metric)
        entries = points.by_column().tocoo()
        terms = entries.data * (entries.data - 2 * means[codes[span][entries.row], entries.col])
        yield span.start, codes[span], np.bincount(entries.row, terms, len(rows))


def _costs_to_means(
    blocks: Blocks, labels: HostArray, names: HostArray, clusters: Clusters, metric: Metric
) -> Costs:
    """Yield costs that rise with each row's distance from the mean of its cluster.

    The clusters are of rows that have had the metric's ``linear`` transform.
    """
    clusters = as_points(clusters, metric)
    for span, rows in blocks.read("cpu"):
        codes = np.searchsorted(names, labels[span])
        rows = scoring.transform(rows, metric)
        if metric.power == 2:
            costs = pair_costs(from_rows(rows), np.arange(len(rows)), clusters, codes, NEAREST)
        else:
            costs = scoring.minkowski_norms(rows - clusters.mean[codes], metric.power)
        yield span.start, codes, costs


def _precomputed_totals(blocks: Blocks, codes: HostArray) -> Costs:
    """Yield each row's total distance to the rows of its cluster.

    Each entry counts for its row and its column, since the matrix may fill only one triangle.
    """
    totals = np.zeros(blocks.n)
    for span, distances in blocks.read("cpu"):
        same_cluster = codes[span, None] == codes
        totals[span] += distances.sum(axis=1, where=same_cluster)
        totals += distances.sum(axis=0, where=same_cluster)
    yield 0, codes, totals


def _sampled_totals(blocks: Blocks, codes: HostArray, metric: Metric) -> Costs:
    """Yield each row's total distance to evenly spaced rows of its cluster."""
    is_sampled = np.zeros(blocks.n, bool)
    for _, members in _groups(codes):
        places = np.linspace(0, len(members) - 1, _MEDOID_SAMPLE).round().astype(int)
        is_sampled[members[places]] = True
    sample = np.concatenate([rows[is_sampled[span]] for span, rows in blocks.read("cpu")])
    sampled_members = dict(_groups(codes[is_sampled]))
    for span, rows in blocks.read("cpu"):
        totals = np.empty(len(rows))
        for code, members in _groups(codes[span]):
            others = sample[sampled_members[code]]
            totals[members] = scoring.distance_matrix(rows[members], others, metric).sum(axis=1)
        yield span.start, codes[span], totals


def _groups(codes: HostArray) -> Iterator[tuple[int, HostArray]]:
    """Pair each code that occurs with its positions, in ascending order."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    return zip(present.tolist(), np.split(order, starts[1:]), strict=True)


def _cheapest_rows(blocks: Costs, n_clusters: int, count: int) -> HostArray:
    """Return the ``count`` rows of least cost in each cluster. Ties go to the lower row."""
    best_rows = np.full((n_clusters, count), -1)
    best_costs = np.full((n_clusters, count), np.inf)
    best_codes = np.repeat(np.arange(n_clusters), count)
    for first_row, codes, costs in blocks:
        better = np.flatnonzero(costs < best_costs[codes, -1])
        all_codes = np.append(best_codes, codes[better])
        all_costs = np.append(best_costs, costs[better])
        all_rows = np.append(best_rows, first_row + better)
        order = np.lexsort((all_costs, all_codes))
        starts = np.searchsorted(all_codes[order], np.arange(n_clusters))
        kept = order[starts[:, None] + np.arange(count)]
        best_rows = all_rows[kept]
        best_costs = all_costs[kept]
    return best_rows
