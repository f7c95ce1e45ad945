"""BIRCH's last phase: give each row to the nearest cluster centre, and move the centres."""

from typing import NamedTuple

import numpy as np

from gpuclust._algorithms.groups import merged_by_label, numbered
from gpuclust._algorithms.summaries.labelling import Labeller
from gpuclust._backends import backend_of
from gpuclust._backends.devices import moved_beside
from gpuclust._backends.transfer import clusters_to_host, to_host
from gpuclust._model.arrays import full, gather
from gpuclust._model.clusters import Clusters, concatenate, of_rows, subset
from gpuclust._typing import Array, HostArray


class Refined(NamedTuple):
    """The outcome of the last refining pass."""

    centres: HostArray  # that the rows were given to
    clusters: Clusters  # that they formed there
    labels: HostArray | None = None


def gathered(labeller: Labeller, rows: Array, weight: HostArray | None) -> Clusters:
    """Return the clusters that rows form around centres, each ranked by its centre."""
    rows, k = labeller.scaled(rows), len(labeller.centres)
    points = of_rows(rows, None if weight is None else moved_beside(weight, rows))
    nearest = Labeller(None, labeller.centres).label(rows)
    first = backend_of(rows).put_min(full(k, rows.shape[0], rows), nearest, points.rank)
    labels, leaders = numbered(gather(first, nearest))
    formed = clusters_to_host(merged_by_label(points, labels, leaders))
    return formed._replace(rank=to_host(gather(nearest, leaders)))


def pooled(a: Clusters, b: Clusters) -> Clusters:
    """Merge the host clusters of equal rank, and return them in its order."""
    both = concatenate(a, b)
    _, leaders, labels = np.unique(both.rank, return_index=True, return_inverse=True)
    return merged_by_label(both, labels, leaders)


def completed(formed: Clusters, before: Clusters) -> Clusters:
    """Return the clusters in order of rank. One that drew no row stays as it was."""
    both = concatenate(formed, before._replace(rank=np.arange(len(before.rank))))
    return subset(both, np.unique(both.rank, return_index=True)[1])
