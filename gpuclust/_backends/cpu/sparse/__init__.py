"""The primitives that read rows, for ``SparseRows``. They match the dense ones to the bit."""

from itertools import pairwise

import numpy as np

from gpuclust._backends.cpu.sparse.index import InvertedIndex as build_index
from gpuclust._backends.cpu.sparse.pairs import k_cheapest, merge, merge_groups, verify
from gpuclust._core.clusters import Clusters
from gpuclust._core.sparse import SparseRows
from gpuclust._typing import HostArray

__all__ = [
    "build_index",
    "first_occurrences",
    "k_cheapest",
    "largest_magnitude",
    "merge",
    "merge_groups",
    "nearest_if_few",
    "spatial_order",
    "verify",
]


def first_occurrences(rows: SparseRows) -> HostArray:
    """Return the lowest row with the same entries as each row."""
    starts, keys, values, residuals = rows.entries
    table = np.column_stack([keys, values, residuals])
    firsts: dict[bytes, int] = {}
    spans = enumerate(pairwise(starts.tolist()))
    return np.array([firsts.setdefault(table[a:b].tobytes(), row) for row, (a, b) in spans])


def largest_magnitude(rows: SparseRows) -> float:
    """Return the largest absolute value, or NaN if there is one."""
    return float(np.abs(rows.entries.values).max(initial=0.0))


def spatial_order(points: SparseRows, ids: HostArray) -> HostArray:
    """Keep the order: boxes prune nothing in so many columns."""
    return ids


def nearest_if_few(a: Clusters, b: Clusters, power: float) -> None:
    """Return nothing: the index is built in less time than one query takes to try every pair."""
