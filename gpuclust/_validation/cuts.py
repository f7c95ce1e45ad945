"""Check what a cut is asked for, and say when it cannot be had."""

import math
import warnings
from numbers import Integral
from typing import Any

from gpuclust._validation.parameters import real_number, whole_number


def count_or_auto(n_clusters: Any) -> int | str:
    """Return a number of clusters, or ``"auto"``."""
    if not isinstance(n_clusters, str):
        return whole_number(n_clusters, "n_clusters")
    if n_clusters != "auto":
        raise ValueError(f"n_clusters must be a whole number or 'auto', not {n_clusters!r}.")
    return n_clusters


def fewest_clusters(n_clusters: Any) -> int:
    """Return how many clusters the rows must be able to form: 1, unless a number is given."""
    k = 1 if n_clusters is None else count_or_auto(n_clusters)
    return k if isinstance(k, int) else 1


def check_one_cut(n_clusters: Any, other: Any, name: str) -> None:
    """Refuse a cut that is given in both ways, or in neither."""
    if (n_clusters is None) == (other is None):
        raise ValueError(f"Give exactly one of n_clusters and {name}.")


def level_index(level: Any, level_sizes: list[int]) -> int:
    """Return a position in ``level_sizes``, which may be counted from the end."""
    count = len(level_sizes)
    if count == 0 or whole_number(level, "level", -count) >= count:
        raise ValueError(f"level={level!r} is no index of level_sizes_, which is {level_sizes}.")
    return int(level) % count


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


def warn_if_few_large(n_clusters: Any, n_found: int, min_size: float | None) -> None:
    """Warn when no cut has as many large clusters as were asked for."""
    if min_size is not None and isinstance(n_clusters, Integral) and n_found < int(n_clusters):
        warnings.warn(
            f"No cut has n_clusters={n_clusters} clusters of min_cluster_size={min_size:g}, so "
            f"there are only {n_found}. Lower one of them.",
            stacklevel=3,
        )
