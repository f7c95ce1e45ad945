"""Check what a cut is asked for, and say when it cannot be had."""

import math
import warnings
from typing import Any

from gpuclust._validation.parameters import real_number


def as_min_size(min_cluster_size: Any, total: float = math.inf) -> float | None:
    """Return the least mass of a cluster, which rows of some ``total`` mass must reach."""
    if min_cluster_size is None:
        return None
    size = real_number(min_cluster_size, "min_cluster_size", positive=True)
    if size > total:
        raise ValueError(
            f"min_cluster_size={min_cluster_size} is more than all the rows together, "
            f"n_samples={total:g}."
        )
    return size


def warn_if_few_large(n_clusters: int, n_found: int, min_size: float | None) -> None:
    """Warn when no cut has as many large clusters as were asked for."""
    if min_size is not None and n_found < n_clusters:
        warnings.warn(
            f"No cut has n_clusters={n_clusters} clusters of min_cluster_size={min_size:g}, so "
            f"there are only {n_found}. Lower one of them.",
            stacklevel=3,
        )
