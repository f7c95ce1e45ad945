"""Work on rows by label: components, balanced merges and the best row of each group."""

import math

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.links import roots
from gpuclust._backends.transfer import clusters_to_host, to_host
from gpuclust._core.arrays import arange, full, gather, namespace, running_count
from gpuclust._core.clusters import Clusters, concatenate, subset
from gpuclust._typing import Array


def connected_components(link: Array) -> Array:
    """Return the lowest node connected to each, where node ``i`` links to ``link[i]``."""
    n, root = link.shape[0], roots(link)
    return gather(backend_of(link).put_min(full(n, n, link), root, arange(n, link)), root)


def consecutive_labels(leader: Array) -> tuple[Array, Array]:
    """Given each row's leader, its group's lowest row, return labels from 0 and the leaders."""
    leads = leader == arange(leader.shape[0], leader)
    return gather(running_count(leads) - 1, leader), backend_of(leader).select(leads)[0]


def merged_by_label(clusters: Clusters, labels: Array, leaders: Array) -> Clusters:
    """Return one cluster for each label, given each label's lowest row."""
    merged: Clusters = backend_of(labels).merge_groups(clusters, labels, leaders)
    return merged


def formed_by_label(clusters: Clusters, labels: Array, count: int) -> Clusters:
    """Return, on the host, a cluster for each label that occurs, with that label as first row."""
    n = labels.shape[0]
    first = backend_of(labels).put_min(full(count, n, labels), labels, arange(n, labels))
    places, leaders = consecutive_labels(gather(first, labels))
    formed = clusters_to_host(merged_by_label(clusters, places, leaders))
    formed = formed._replace(first_row=to_host(gather(labels, leaders)))
    return subset(formed, np.argsort(formed.first_row))


def pooled(a: Clusters, b: Clusters) -> Clusters:
    """Merge the host clusters of equal first row, and return them in its order."""
    both = concatenate(a, b)
    return formed_by_label(both, both.first_row, both.first_row.max() + 1)


def lowest_by_label(values: Array, labels: Array, count: int, tolerance: float = 0.0) -> Array:
    """Return each label's row of least value. Within a relative tolerance, the lowest row wins."""
    xp, backend, n = namespace(values), backend_of(values), values.shape[0]
    least = backend.put_min(full(count, math.inf, values), labels, values)
    tied = values <= gather(least, labels) * (1 + tolerance)
    return backend.put_min(full(count, n, values), labels, xp.where(tied, arange(n, values), n))


def distinct_rows(rows: Array) -> int:
    """Return the number of different rows."""
    return int(
        to_host(backend_of(rows).first_occurrences(rows) == arange(rows.shape[0], rows)).sum()
    )
