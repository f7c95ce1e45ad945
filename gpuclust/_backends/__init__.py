"""The primitives under every algorithm, and the only code that asks which library it has."""

from collections.abc import Iterator
from types import ModuleType

import numpy as np

from gpuclust._typing import Array

#: Float64 values in one temporary on the host.
HOST_BLOCK = 1 << 20


def backend_of(array: Array) -> ModuleType:
    """Return the module whose primitives suit an array."""
    if isinstance(array, np.ndarray):
        from gpuclust._backends import cpu

        return cpu
    from gpuclust._backends import portable

    return portable


def block_size(like: Array) -> int:
    """Return how many float64 values a temporary beside an array may hold."""
    return HOST_BLOCK


def spans(n: int, each: int, like: Array) -> Iterator[slice]:
    """Cut ``n`` items of ``each`` values into slices that fit a block. There is at least one."""
    step = max(1, block_size(like) // max(each, 1))
    return (slice(start, min(start + step, n)) for start in range(0, max(n, 1), step))
