"""The primitives under every algorithm, and the only code that asks which library it has."""

import importlib
from collections.abc import Iterator
from functools import cache
from typing import cast

import numpy as np
from array_api_compat import is_cupy_array

from gpuclust._backends.interface import Backend
from gpuclust._backends.memory import free_bytes
from gpuclust._core.arrays import is_sparse
from gpuclust._jit import uncompiled
from gpuclust._typing import Array

#: Float64 values in one temporary on the host.
HOST_BLOCK = 1 << 20
_TEMPORARIES = 32  # that must fit at once


def backend_of(array: Array) -> Backend:
    """Return the package whose primitives suit an array."""
    if isinstance(array, np.ndarray) or is_sparse(array):
        return _backend("array_api" if uncompiled.get() else "cpu")
    if is_cupy_array(array):
        from gpuclust._backends.self_test import backend_for_gpu

        return backend_for_gpu(array.device.id)
    return _backend("array_api")


@cache
def _backend(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"gpuclust._backends.{name}"))


def block_size(like: Array) -> int:
    """Return how many float64 values a temporary on an array's device may hold."""
    if not is_cupy_array(like):
        return HOST_BLOCK
    return max(HOST_BLOCK, min(free_bytes(like) // _TEMPORARIES // 8, 1 << 27))


def block_slices(n: int, each: int, like: Array) -> Iterator[slice]:
    """Cut ``n`` items of ``each`` values into slices that fit a block. There is at least one."""
    size = HOST_BLOCK if n * each <= HOST_BLOCK else block_size(like)
    step = max(1, size // max(each, 1))
    return (slice(start, min(start + step, n)) for start in range(0, max(n, 1), step))
