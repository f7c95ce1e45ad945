"""Every read of device memory goes through ``to_host``, so that tests can count the waits."""

import numpy as np
from array_api_compat import is_cupy_array

from gpuclust._core.arrays import device, is_sparse, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._typing import Array, HostArray


def is_on_host(array: Array) -> bool:
    """Say whether ``to_host`` would return the array itself, so that both see any change."""
    return isinstance(array, np.ndarray)


def to_host(array: Array) -> HostArray:
    """Return an array as NumPy, waiting for its device. Sparse rows are on the host already."""
    if is_sparse(array):
        return array
    return np.asarray(array) if isinstance(array, np.ndarray | np.generic) else _download(array)


def _download(array: Array) -> HostArray:
    if is_cupy_array(array):
        return np.asarray(array.get())
    return np.array(np.from_dlpack(array, device="cpu"), order="C")


def asarray_like(array: HostArray, like: Array) -> Array:
    """Return a host array in the library, and on the device, of another."""
    return namespace(like).asarray(array, device=device(like))


def clusters_to_host(clusters: Clusters) -> Clusters:
    """Return clusters as NumPy arrays."""
    return Clusters(*map(to_host, clusters))
