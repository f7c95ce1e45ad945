"""BIRCH's last phase: give each row to the nearest cluster centre, and move the centres."""

from typing import NamedTuple

import numpy as np

from gpuclust._algorithms.groups import formed_by_label
from gpuclust._algorithms.summaries.labelling import Labeller
from gpuclust._backends.devices import moved_beside
from gpuclust._model.clusters import Clusters, concatenate, of_rows, subset
from gpuclust._typing import Array, HostArray


class Refined(NamedTuple):
    """The outcome of the last refining pass."""

    centres: HostArray  # that the rows were given to
    clusters: Clusters  # that they formed there
    labels: HostArray | None = None


def gathered(labeller: Labeller, rows: Array, weight: HostArray | None) -> Clusters:
    """Return the clusters that rows form around centres, each ranked by its centre."""
    labels = labeller.label(rows)
    rows, k = labeller.scaled(rows), len(labeller.centres)
    points = of_rows(rows, None if weight is None else moved_beside(weight, rows))
    return formed_by_label(points, labels, k)


def completed(formed: Clusters, before: Clusters) -> Clusters:
    """Return the clusters in order of rank. One that drew no row stays as it was."""
    both = concatenate(formed, before._replace(rank=np.arange(len(before.rank))))
    return subset(both, np.unique(both.rank, return_index=True)[1])
