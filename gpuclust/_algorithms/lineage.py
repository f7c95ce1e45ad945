"""Cluster ids that last from one reading of a stream to the next, and are never reused."""

import numpy as np
from scipy.sparse import coo_array

from gpuclust._typing import HostArray


def inherited(
    k: int, labels: HostArray, former: HostArray, mass: HostArray, issued: int
) -> tuple[HostArray, int]:
    """Return ids for ``k`` clusters, and how many have now been issued.

    Each entry of ``mass`` was in the cluster with id ``former``, and now has a label. The largest
    overlaps are honoured first, each id once: so in a split or a merge, the larger part keeps it.
    """
    names, places = np.unique(former, return_inverse=True)
    overlap = coo_array((mass, (labels, places)), shape=(k, len(names)))
    overlap.sum_duplicates()
    order = np.argsort(-overlap.data, kind="stable")
    label, place, ids = overlap.row[order], overlap.col[order], np.full(k, -1)
    taken = np.zeros(len(names), bool)
    while len(label):
        firsts = (np.unique(side, return_index=True)[1] for side in (label, place))
        best = np.intersect1d(next(firsts), next(firsts))
        ids[label[best]], taken[place[best]] = names[place[best]], True
        free = (ids[label] < 0) & ~taken[place]
        label, place = label[free], place[free]
    new = np.flatnonzero(ids < 0)
    ids[new] = issued + np.arange(len(new))
    return ids, issued + len(new)
