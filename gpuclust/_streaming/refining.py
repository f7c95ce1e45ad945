"""BIRCH's last phase: give each row to the nearest cluster centre, and move the centres."""

from typing import NamedTuple

import numpy as np

from gpuclust._backends.devices import to_device
from gpuclust._core.arrays import namespace
from gpuclust._core.clusters import Clusters, concatenate, from_rows, subset
from gpuclust._core.cuts import OUTLIER
from gpuclust._neighbors.groups import formed_by_label
from gpuclust._streaming.labelling import Labeller
from gpuclust._typing import Array, HostArray


class Refined(NamedTuple):
    """The outcome of the last refining pass."""

    centres: HostArray  # that the rows were given to
    clusters: Clusters  # that they formed there
    labels: HostArray | None = None


def gathered(labeller: Labeller, rows: Array, weight: HostArray | None) -> Clusters:
    """Return the clusters that rows form around centres, each numbered by its centre.

    Outliers form one more, after those.
    """
    labels = labeller.label(rows)
    rows, k = labeller.scaled(rows), len(labeller.centres)
    points = from_rows(rows, None if weight is None else to_device(weight, rows))
    return formed_by_label(points, namespace(labels).where(labels == OUTLIER, k, labels), k + 1)


def completed(formed: Clusters, before: Clusters) -> Clusters:
    """Return the clusters in order of first row. One that drew no row stays as it was."""
    k = len(before.first_row)
    both = concatenate(formed, before._replace(first_row=np.arange(k)))
    return subset(both, np.unique(both.first_row, return_index=True)[1][:k])
