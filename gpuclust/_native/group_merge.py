"""Merge each run of clusters into one, in the balanced order of ``balanced_pairs``."""

import numpy as np

from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import MEAN
from gpuclust._jit import kernel
from gpuclust._native.clusters import copy_cluster, distance, prefetch_centre, pull_in
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray


@kernel
def _merge_runs(
    source: Clusters,
    members: HostArray,
    starts: HostArray,
    out: Clusters,
    slots: HostArray,
    stack: Clusters,
    scratch: HostArray,
    first: int,
    last: int,
) -> None:
    for run in range(first, last):
        start = starts[run]
        size = starts[run + 1] - start
        top = -1
        for done in range(1, size + 1):
            member = members[start + done - 1]
            prefetch_centre(source, members[min(start + done + 1, len(members) - 1)])
            if done % 2:
                top += 1
                copy_cluster(stack, top, source, member)
            else:
                d2 = distance(stack, top, source, member, 2.0, scratch)
                pull_in(stack, top, source, member, MEAN, d2)
            carries = done  # The stack is a binary counter of the members so far.
            while top and (done == size or carries % 4 == 0):
                d2 = distance(stack, top - 1, stack, top, 2.0, scratch)
                pull_in(stack, top - 1, stack, top, MEAN, d2)
                top -= 1
                carries //= 2
        copy_cluster(out, slots[run], stack, 0)
        out.first_row[slots[run]] = source.first_row[members[start]]


def merge_runs(
    source: Clusters, members: HostArray, starts: HostArray, out: Clusters, slots: HostArray
) -> None:
    """Write to ``out[slots[r]]`` the merger of ``source[members[starts[r] : starts[r + 1]]]``."""
    d, depth = source.mean.shape[1], len(members).bit_length() + 1

    def task(first: int, last: int) -> None:
        (weight, sse), (mean, residual) = np.empty((2, depth)), np.empty((2, depth, d))
        stack = Clusters(weight, mean, residual, sse, slots)
        _merge_runs(source, members, starts, out, slots, stack, np.empty(d), first, last)

    in_ranges(task, len(slots), len(members) * (30 + d))
