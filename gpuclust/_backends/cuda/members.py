"""Costs between clusters of rows, with two launches for a block."""

from functools import partial
from typing import NamedTuple

import cupy
import numpy as np

from gpuclust._backends.array_api import members as portable
from gpuclust._backends.array_api.members import Gathered
from gpuclust._backends.cuda.kernels.formulas import norm_of
from gpuclust._backends.cuda.kernels.members import reduce_queries, reduce_targets
from gpuclust._backends.cuda.launch import launch
from gpuclust._core.members import Reduction
from gpuclust._typing import Array

_QUERIES = 16  # in a program
_TARGETS = 64


class _KernelMembers(NamedTuple):
    """``Gathered``, as the kernels take it."""

    columns: Array  # (d, n_rows)
    shares: Array
    start: Array
    size: Array
    n_rows: int
    n_clusters: int


def _for_kernel(clusters: Gathered) -> _KernelMembers:
    return _KernelMembers(
        cupy.ascontiguousarray(clusters.points.T),
        clusters.shares,
        cupy.asarray(clusters.start),
        cupy.asarray(clusters.size),
        clusters.points.shape[0],
        len(clusters.size),
    )


def block_of_costs(queries: Gathered, targets: Gathered, reduction: Reduction) -> Array:
    """Return the (queries, targets) costs."""
    ours = _for_kernel(queries)
    theirs = _for_kernel(targets)
    by_size = cupy.asarray(np.argsort(-queries.size, kind="stable"))
    bands = -(-ours.n_clusters // _QUERIES)
    inner = cupy.empty((ours.n_clusters, theirs.n_rows))
    launch(
        reduce_queries,
        bands * -(-theirs.n_rows // _TARGETS),
        *(ours, by_size, theirs, inner, queries.points.shape[1]),
        *(reduction.power, reduction.degree, reduction.complete),
        NORM=norm_of(reduction.power),
        CLUSTERS=_QUERIES,
        ROWS=_TARGETS,
    )
    costs = cupy.empty((ours.n_clusters, theirs.n_clusters))
    launch(
        reduce_targets,
        bands * -(-theirs.n_clusters // _TARGETS),
        *(inner, ours.n_clusters, theirs, costs, reduction.complete),
        QUERIES=_QUERIES,
        CLUSTERS=_TARGETS,
    )
    return costs


cheapest_clusters = partial(portable.cheapest_clusters, block=block_of_costs)
cluster_costs = partial(portable.cluster_costs, block=block_of_costs)
cluster_matrix = partial(portable.cluster_matrix, block=block_of_costs)
