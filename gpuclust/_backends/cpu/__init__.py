"""The tuned backend for NumPy arrays."""

import numpy as np

from gpuclust._backends.cpu.dense_or_sparse import (
    build_index,
    first_occurrences,
    k_cheapest,
    largest_magnitude,
    merge,
    merge_groups,
    nearest_if_few,
    spatial_order,
    verify,
)
from gpuclust._backends.cpu.duplicates import grouped
from gpuclust._backends.cpu.edge_search import edge_search_if_boxes_prune
from gpuclust._backends.cpu.forest import cheapest_candidates, contract
from gpuclust._backends.cpu.member_filter import cheapest_clusters
from gpuclust._backends.cpu.members import cluster_costs, cluster_matrix
from gpuclust._native.pairwise import cross_distances as distances
from gpuclust._typing import HostArray

FEWEST_TO_ORDER = 4096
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


def select(*masks: HostArray) -> list[HostArray]:
    """Return where each mask is true."""
    return [np.flatnonzero(mask) for mask in masks]


def put(target: HostArray, ids: HostArray, values: HostArray) -> HostArray:
    """Set ``target[ids]``, in place."""
    target[ids] = values
    return target


def put_min(target: HostArray, ids: HostArray, values: HostArray) -> HostArray:
    """Lower ``target[ids]`` to the values, in place."""
    np.minimum.at(target, ids, values)
    return target
