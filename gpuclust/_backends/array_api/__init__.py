"""The backend in the Array API alone: it serves any library, and is the others' reference."""

from gpuclust._backends.array_api.forest import (
    cheapest_candidates,
    contract,
    edge_search_if_boxes_prune,
)
from gpuclust._backends.array_api.index import PortableIndex as build_index
from gpuclust._backends.array_api.index import spatial_order
from gpuclust._backends.array_api.members import cheapest_clusters, cluster_costs, cluster_matrix
from gpuclust._backends.array_api.pairs import (
    distances,
    k_cheapest,
    largest_magnitude,
    merge,
    merge_groups,
    nearest_if_few,
    verify,
)
from gpuclust._backends.array_api.sorting import first_occurrences, grouped, put, put_min, select

FEWEST_TO_ORDER = 2**62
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
