"""Cluster ids that last from one reading of a stream to the next, and are never reused."""

import numpy as np
from scipy.sparse import coo_array

from gpuclust._typing import HostArray


def inherit_ids(
    k: int, labels: HostArray, former: HostArray, mass: HostArray, issued: int
) -> tuple[HostArray, int]:
    """Return ids for ``k`` clusters, and how many have now been issued.

    Each entry of ``mass`` was in the cluster with id ``former``, and now has a label. The largest
    overlaps are honoured first, each id once: so in a split or a merge, the larger part keeps it.
    """
    former_ids, places = np.unique(former, return_inverse=True)
    overlap = coo_array((mass, (labels, places)), shape=(k, len(former_ids)))
    overlap.sum_duplicates()
    order = np.argsort(-overlap.data, kind="stable")
    label = overlap.row[order]
    place = overlap.col[order]
    ids = np.full(k, -1)
    taken = np.zeros(len(former_ids), bool)
    while len(label):
        # An overlap wins if it is the largest left both for its label and for its former id.
        best_for_label = np.unique(label, return_index=True)[1]
        best_for_id = np.unique(place, return_index=True)[1]
        best = np.intersect1d(best_for_label, best_for_id)
        ids[label[best]] = former_ids[place[best]]
        taken[place[best]] = True
        free = (ids[label] < 0) & ~taken[place]
        label, place = label[free], place[free]
    new = np.flatnonzero(ids < 0)
    ids[new] = issued + np.arange(len(new))
    return ids, issued + len(new)
