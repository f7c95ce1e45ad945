"""An array's namespace and device, and short names for what array code does most.

Array code here avoids ``clip`` and boolean indexing, which on CuPy wait for the device.
"""

from typing import Any

import array_api_compat
import numpy as np

from gpuclust._typing import Array


def namespace(array: Array) -> Any:
    """Return the Array API namespace. NumPy follows the standard, and is quicker unwrapped."""
    return (
        np
        if isinstance(array, np.ndarray | np.generic)
        else array_api_compat.array_namespace(array)
    )


def is_sparse(rows: Array) -> bool:
    """Say whether working rows are ``SparseRows``."""
    return hasattr(rows, "entries")


def device(array: Array) -> Any:
    """Return the device that holds an array."""
    return "cpu" if isinstance(array, np.ndarray) else array_api_compat.device(array)


def rounded_sqrt(values: Array) -> Array:
    """Return correctly rounded square roots, which PyTorch's are not on the CPU."""
    xp = namespace(values)
    if array_api_compat.is_torch_array(values) and values.is_cpu:
        return xp.asarray(np.sqrt(values.numpy(force=True)), device=values.device)
    return xp.sqrt(values)


def arange(stop: int, like: Array) -> Array:
    """Return the int64 numbers below ``stop``, on the device of another array."""
    xp = namespace(like)
    return xp.arange(stop, dtype=xp.int64, device=device(like))


def full(shape: int | tuple[int, ...], value: float, like: Array) -> Array:
    """Return a bool, int64 or float64 array of one value, on the device of another array."""
    xp = namespace(like)
    dtype = {bool: xp.bool, int: xp.int64, float: xp.float64}[type(value)]
    return xp.full(shape, value, dtype=dtype, device=device(like))


def gather(values: Array, ids: Array) -> Array:
    """Return ``values[ids]`` for ids of any shape."""
    xp = namespace(values)
    if ids.ndim == 1 or xp is np:
        return xp.take(values, ids, axis=0)
    taken = xp.take(values, xp.reshape(ids, (-1,)), axis=0)
    return xp.reshape(taken, (*ids.shape, *values.shape[1:]))


def running_count(mask: Array) -> Array:
    """Return how many entries are true, up to and including each."""
    xp = namespace(mask)
    return xp.cumulative_sum(xp.astype(mask, xp.int64))
