"""Exact hierarchical and streaming clustering of large data, on a GPU or a laptop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuclust._api.describe import describe
    from gpuclust._api.features import ClusterFeatures, merge_costs
    from gpuclust._api.hierarchy import cut, linkage
    from gpuclust._api.neighbors import nearest_neighbors
    from gpuclust._estimators.agglomerative import AgglomerativeClustering
    from gpuclust._estimators.birch import Birch
    from gpuclust._estimators.finch import FINCH
    from gpuclust._estimators.streaming_finch import StreamingFINCH
    from gpuclust._estimators.streaming_hac import StreamingHAC
    from gpuclust._storage.files import load, save

__version__ = "0.1.0"
__all__ = [
    "FINCH",
    "AgglomerativeClustering",
    "Birch",
    "ClusterFeatures",
    "StreamingFINCH",
    "StreamingHAC",
    "cut",
    "describe",
    "linkage",
    "load",
    "merge_costs",
    "nearest_neighbors",
    "save",
]

# numba and scikit-learn take over a second to import, so each name loads on first use.
_HOMES = {
    "AgglomerativeClustering": "_estimators.agglomerative",
    "ClusterFeatures": "_api.features",
    "Birch": "_estimators.birch",
    "StreamingFINCH": "_estimators.streaming_finch",
    "StreamingHAC": "_estimators.streaming_hac",
    "FINCH": "_estimators.finch",
    "cut": "_api.hierarchy",
    "describe": "_api.describe",
    "load": "_storage.files",
    "save": "_storage.files",
    "linkage": "_api.hierarchy",
    "merge_costs": "_api.features",
    "nearest_neighbors": "_api.neighbors",
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plot"):
        return import_module(f"gpuclust.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
