"""The primitives that read rows, each of which has a dense form and a sparse one."""

from collections.abc import Callable
from typing import Any

from gpuclust._backends.cpu import duplicates, index, order, pairs, sparse
from gpuclust._core.arrays import is_sparse
from gpuclust._core.clusters import Clusters
from gpuclust._core.search import PointSet


def _either(for_dense: Callable[..., Any], for_sparse: Callable[..., Any]) -> Callable[..., Any]:
    """Return a primitive that goes by its first argument: rows, clusters or a set of points."""

    def primitive(first: Any, *others: Any, **options: Any) -> Any:
        clusters = first.clusters if isinstance(first, PointSet) else first
        rows = clusters.mean if isinstance(clusters, Clusters) else clusters
        return (for_sparse if is_sparse(rows) else for_dense)(first, *others, **options)

    return primitive


build_index = _either(index.CpuIndex, sparse.build_index)
first_occurrences = _either(duplicates.first_occurrences, sparse.first_occurrences)
k_cheapest = _either(pairs.k_cheapest, sparse.k_cheapest)
largest_magnitude = _either(pairs.largest_magnitude, sparse.largest_magnitude)
merge = _either(pairs.merge, sparse.merge)
merge_groups = _either(pairs.merge_groups, sparse.merge_groups)
nearest_if_few = _either(pairs.nearest_if_few, sparse.nearest_if_few)
spatial_order = _either(order.spatial_order, sparse.spatial_order)
verify = _either(pairs.verify, sparse.verify)
