"""``describe``."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gpuclust._algorithms.groups import formed_by_label, pooled
from gpuclust._api import inputs
from gpuclust._api.blocks import Blocks
from gpuclust._api.features import as_labels
from gpuclust._model.clusters import of_rows
from gpuclust._model.criteria import NEAREST
from gpuclust._search.partners import pair_costs
from gpuclust._typing import HostArray


class Description(NamedTuple):
    """NumPy arrays with an entry for each label that occurs, in sorted order."""

    label: HostArray
    size: HostArray
    center: HostArray  # (k, d)
    radius: HostArray  # the root mean squared distance from the centre
    central_rows: HostArray  # (k, n_central), nearest first, with -1 where a cluster is smaller


def describe(X: Any, labels: Any, n_central: int = 3) -> Description:
    """Return each cluster's size, centre and radius, and the rows nearest to that centre.

    ``X`` is read twice, a block at a time, so it may be memory-mapped. Distances are Euclidean.

    Examples
    --------
    >>> about = describe([[0.0], [4.0], [5.0], [20.0]], [0, 0, 0, 1], n_central=2)
    >>> about.size, about.center[:, 0], about.central_rows.tolist()
    (array([3, 1]), array([ 3., 20.]), [[1, 2], [3, -1]])
    """
    blocks, count = Blocks(X), inputs.whole_number(n_central, "n_central")
    labels = as_labels(labels, blocks.n)
    names = np.unique(labels)
    parts = (
        formed_by_label(of_rows(rows), np.searchsorted(names, labels[span]), len(names))
        for span, rows in blocks.read("cpu")
    )
    clusters = reduce(pooled, parts)
    best, gaps = np.full((len(names), count), -1), np.full((len(names), count), np.inf)
    for span, rows in blocks.read("cpu"):
        own = np.searchsorted(names, labels[span])
        d2 = pair_costs(of_rows(rows), np.arange(len(rows)), clusters, own, NEAREST)
        near = np.flatnonzero(d2 < gaps[own, -1])
        own = np.append(np.repeat(np.arange(len(names)), count), own[near])
        d2, ids = np.append(gaps, d2[near]), np.append(best, near + span.start)
        order = np.lexsort((d2, own))
        kept = order[np.searchsorted(own[order], np.arange(len(names)))[:, None] + np.arange(count)]
        best, gaps = ids[kept], d2[kept]
    size, radius = clusters.weight.astype(np.int64), np.sqrt(clusters.sse / clusters.weight)
    return Description(names, size, clusters.mean, radius, best)
