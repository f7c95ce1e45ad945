"""Verify, merge and measure given pairs of clusters, in one launch each."""

from typing import Any

import cupy

from gpuclust._backends.array_api import grouped
from gpuclust._backends.cuda.kernels.formulas import for_kernel, norm_of
from gpuclust._backends.cuda.kernels.pairs import distance_matrix, merge_pairs, verify_lists
from gpuclust._backends.cuda.launch import launch
from gpuclust._core.clusters import Clusters, subset
from gpuclust._core.criteria import Criterion
from gpuclust._core.metrics import rooted
from gpuclust._core.search import Neighbors, Shortlist
from gpuclust._typing import Array

_VALUES = 256  # of one operand, in a program
_TILE = 32


def _layout(d: int) -> dict[str, Any]:
    """Return how a program reads its pairs: a warp's worth of adjacent columns at a time."""
    span = max(4, 1 << (d - 1).bit_length())
    lanes = min(span, 32)
    return {"ROWS": _VALUES // lanes, "LANES": lanes, "SPAN": span}


def verify(
    a: Clusters, queries: Array, b: Clusters, shortlist: Shortlist, criterion: Criterion
) -> Neighbors:
    """Return the cheapest listed target of each query."""
    q, k = shortlist.ids.shape
    found = Neighbors(cupy.empty(q, cupy.int64), cupy.empty(q), shortlist)
    layout = _layout(a.mean.shape[1])
    launch(
        verify_lists,
        -(-q // layout["ROWS"]),
        *(for_kernel(a), queries, for_kernel(b), found, q, k, float(criterion.power)),
        COST=criterion.cost,
        NORM=norm_of(criterion.power),
        **layout,
    )
    return found


def merge(clusters: Clusters, left: Array, right: Array, wanted: Array | None = None) -> Clusters:
    """Merge each wanted ``right`` cluster into its ``left`` one, in place."""
    n = left.shape[0]
    clusters = Clusters(*map(cupy.ascontiguousarray, clusters))
    mask = cupy.empty(1, bool) if wanted is None else wanted
    layout = _layout(clusters.mean.shape[1])
    arguments = for_kernel(clusters), left, right, mask, n, wanted is None
    launch(merge_pairs, -(-n // layout["ROWS"]), *arguments, **layout)
    return clusters


def merge_groups(clusters: Clusters, labels: Array, leaders: Array) -> Clusters:
    """Return one cluster for each label, with two launches for each level of balanced pairs."""
    members, position = grouped(labels)
    # The member at a position merges into the one that is its lowest set bit before it.
    stride = position & -position
    left = members.take(cupy.arange(members.shape[0]) - stride)
    clusters = subset(clusters, cupy.arange(members.shape[0]))
    for level in range(int(position.max()).bit_length()):
        clusters = merge(clusters, left, members, stride == 1 << level)
    return subset(clusters, leaders)


def distances(x: Array, y: Array, power: float, degree: float) -> Array:
    """Return the matrix of ``d2 ** (1 / degree)``."""
    (n, d), m = x.shape, y.shape[0]
    out = cupy.empty((n, m))
    programs = -(-n // _TILE) * -(-m // _TILE)
    arguments = x.T, y.T, out, n, m, d, float(power)
    launch(distance_matrix, programs, *arguments, NORM=norm_of(power), TILE=_TILE)
    return rooted(out, degree)
