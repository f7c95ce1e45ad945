"""The tuned backend for CuPy arrays: Triton compiles its kernels, and CuPy launches them."""

import cupy

from gpuclust._backends.array_api import grouped, largest_magnitude
from gpuclust._backends.array_api.forest import (
    cheapest_candidates,
    contract,
    edge_search_if_boxes_prune,
)
from gpuclust._backends.array_api.pairs import k_cheapest, nearest_if_few
from gpuclust._backends.cuda.index import CudaIndex as build_index
from gpuclust._backends.cuda.members import cheapest_clusters, cluster_costs, cluster_matrix
from gpuclust._backends.cuda.order import FEWEST_TO_ORDER, spatial_order
from gpuclust._backends.cuda.pairs import distances, merge, merge_groups, verify
from gpuclust._backends.cuda.rows import first_occurrences
from gpuclust._typing import Array

__all__ = [
    "FEWEST_TO_ORDER",
    "build_index",
    "cheapest_candidates",
    "cheapest_clusters",
    "cluster_costs",
    "cluster_matrix",
    "contract",
    "distances",
    "edge_search_if_boxes_prune",
    "first_occurrences",
    "grouped",
    "k_cheapest",
    "largest_magnitude",
    "merge",
    "merge_groups",
    "nearest_if_few",
    "put",
    "put_min",
    "select",
    "spatial_order",
    "verify",
]


def select(*masks: Array) -> list[Array]:
    """Return where each mask is true."""
    return [cupy.nonzero(mask)[0] for mask in masks]


def put(target: Array, ids: Array, values: Array) -> Array:
    """Set ``target[ids]``, in place."""
    target[ids] = values
    return target


def put_min(target: Array, ids: Array, values: Array) -> Array:
    """Lower ``target[ids]`` to the values, in place. Nothing may be negative.

    Such numbers order as their bits do, and the GPU has an atomic minimum for those.
    """
    cupy.minimum.at(target.view(cupy.uint64), ids, values.view(cupy.uint64))
    return target
