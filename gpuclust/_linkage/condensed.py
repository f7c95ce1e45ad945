"""Linkage from distances that are given, on the host."""

import numpy as np

from gpuclust._backends.memory import require
from gpuclust._core.clusters import from_rows
from gpuclust._core.dendrogram import Merges
from gpuclust._core.linkages import Linkage
from gpuclust._linkage.boruvka_matrix import single_linkage
from gpuclust._linkage.greedy.matrix import CENTRES, COSTS, merge_in_matrix
from gpuclust._native.pairwise import expanded, padded
from gpuclust._typing import HostArray


def row_starts(n: int) -> HostArray:
    """Return where row ``i``'s distances to the later rows begin in a condensed matrix."""
    i = np.arange(n)
    return i * (2 * n - i - 1) // 2


def matrix_bytes(n: int, method: Linkage) -> int:
    """Return the memory that ``merge_condensed`` takes beside the condensed distances."""
    return 0 if method.name == "single" else 8 * n * padded(n)


def merge_condensed(
    distances: HostArray,
    weight: HostArray,
    method: Linkage,
    budget: int | None,
    given: Merges | None = None,
) -> Merges:
    """Return the merges, after those ``given``, in their final order and with their heights."""
    n = len(weight)
    if method.name == "single":
        return single_linkage(distances, row_starts(n))
    require(
        matrix_bytes(n, method), budget, f"The {method.name} linkage of {n:,} rows by distances"
    )
    matrix = expanded(distances, n, square=method.on_means)
    clusters = from_rows(np.empty((n, 0)), weight.copy())
    entries = CENTRES if method.on_means else COSTS
    merges = merge_in_matrix(entries, method.criterion, clusters, matrix, given=given)
    return method.finished(merges, n)
