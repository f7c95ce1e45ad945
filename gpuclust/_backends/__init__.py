"""The primitives under every algorithm, and the only code that asks which library it has."""

import importlib
from collections.abc import Iterator
from types import ModuleType

import numpy as np
from array_api_compat import is_cupy_array

from gpuclust._backends.memory import free_bytes
from gpuclust._typing import Array

#: Float64 values in one temporary on the host.
HOST_BLOCK = 1 << 20
_TEMPORARIES = 32  # that must fit at once


def backend_of(array: Array) -> ModuleType:
    """Return the module whose primitives suit an array."""
    if isinstance(array, np.ndarray):
        return globals().get("cpu") or importlib.import_module("gpuclust._backends.cpu")
    if is_cupy_array(array):
        from gpuclust._backends.guard import backend_for_gpu

        return backend_for_gpu(array.device.id)
    from gpuclust._backends import portable

    return portable


def block_size(like: Array) -> int:
    """Return how many float64 values a temporary beside an array may hold."""
    if not is_cupy_array(like):
        return HOST_BLOCK
    return max(HOST_BLOCK, min(free_bytes(like) // _TEMPORARIES // 8, 1 << 27))


def spans(n: int, each: int, like: Array) -> Iterator[slice]:
    """Cut ``n`` items of ``each`` values into slices that fit a block. There is at least one."""
    size = HOST_BLOCK if n * each <= HOST_BLOCK else block_size(like)
    step = max(1, size // max(each, 1))
    return (slice(start, min(start + step, n)) for start in range(0, max(n, 1), step))
