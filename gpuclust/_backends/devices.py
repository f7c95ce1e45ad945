"""Where the work is done, and how results get back to the caller's library."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import array_api_compat as compat
import numpy as np

from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import device, is_sparse, namespace
from gpuclust._core.clusters import Clusters
from gpuclust._jit import uncompiled
from gpuclust._typing import Array

Made = TypeVar("Made")

_DLPACK_CUDA = 2


@cache
def cuda_problem() -> str | None:
    """Return why CUDA cannot be used, or None if it can."""
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install gpuclust[cuda12] or gpuclust[cuda13]"
    except (OSError, RuntimeError) as error:
        return f"CuPy cannot load its libraries ({error})"
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "CuPy finds no GPU"
    except RuntimeError as error:
        return f"CuPy finds no GPU ({error})"


if hasattr(os, "register_at_fork"):  # CUDA refuses a child of a process that has started it.
    os.register_at_fork(after_in_child=cuda_problem.cache_clear)


class ArrayOrigin(NamedTuple):
    """The caller's library and device, held as an empty array so that it pickles."""

    sample: Array = None

    @classmethod
    def of(cls, array: Any) -> "ArrayOrigin":
        """Return the home of an input. Lists and tables go home as NumPy."""
        if type(array).__module__.startswith("cupyx.scipy.sparse"):
            array = array.data
        if isinstance(array, np.ndarray) or compat.is_dask_array(array):
            return cls()
        if not compat.is_array_api_obj(array):
            return cls()
        with on_device_of(array):
            return cls(namespace(array).zeros(0, device=device(array)))

    def working_sample(self) -> Array:
        """Return an empty array on this device, in a library that a backend serves."""
        return np.empty(0) if self.sample is None else from_dlpack(self.sample)

    def receive(self, array: Array) -> Array:
        """Return a result in this library and on this device."""
        if self.sample is None:
            return to_host(array)
        if compat.is_cupy_array(array) and _is_foreign_cuda(self.sample):
            with on_device_of(array):
                return namespace(self.sample).from_dlpack(array)
        return to_device(array, self.sample)


def _is_foreign(array: Array) -> bool:
    return bool(compat.is_torch_array(array) or compat.is_jax_array(array))


def _is_foreign_cuda(array: Array) -> bool:
    return _is_foreign(array) and array.__dlpack_device__()[0] == _DLPACK_CUDA


def on_device_of(array: Array) -> AbstractContextManager[Any]:
    """Return a context in which CuPy works on the GPU that holds an array."""
    return array.device if compat.is_cupy_array(array) else nullcontext()


def to_device(array: Array, like: Array) -> Array:
    """Return an array in the library, and on the device, of another."""
    if type(array) is type(like) and device(array) == device(like):
        return array
    if isinstance(like, np.ndarray) or is_sparse(like) or is_sparse(array):
        return to_host(array)
    with on_device_of(like):
        return namespace(like).asarray(to_host(array), device=device(like))


def clusters_to_device(clusters: Clusters, like: Array) -> Clusters:
    """Return clusters in the library, and on the device, of an array."""
    return Clusters(*(to_device(part, like) for part in clusters))


def from_dlpack(array: Array) -> Array:
    """View a PyTorch or JAX array as NumPy or CuPy, with no copy where it can be done."""
    if not _is_foreign(array):
        return array
    xp = namespace(array)
    if compat.is_torch_array(array):
        array = array.detach()
    if xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits < 32:
        array = xp.astype(array, xp.float32)  # NumPy has no bfloat16.
    if _is_foreign_cuda(array) and cuda_problem() is None:
        import cupy

        with on_stream_of(array):
            return cupy.from_dlpack(array)
    return np.from_dlpack(array.cpu()) if compat.is_torch_array(array) else np.asarray(array)


def gpu_arrays(values: Iterable[Any]) -> list[Array]:
    """Return the arrays that are on a GPU that CuPy can work on."""
    return [
        value
        for value in values
        if not isinstance(value, np.ndarray)
        and (compat.is_cupy_array(value) or (_is_foreign_cuda(value) and not cuda_problem()))
    ]


@contextmanager
def on_stream_of(array: Array) -> Iterator[None]:
    """Make CuPy work on an array's GPU and, if it is PyTorch's, on PyTorch's current stream.

    JAX names no stream. DLPack orders its work and ours, on the way in and on the way out.
    """
    import cupy

    with cupy.cuda.Device(int(array.__dlpack_device__()[1])):
        if compat.is_torch_array(array):
            import torch

            stream = _ForeignStream(torch.cuda.current_stream(array.device).cuda_stream)
            with cupy.cuda.Stream.from_external(stream):
                yield
        else:
            yield


class _ForeignStream(NamedTuple):
    """Another library's stream, in the protocol that CuPy reads."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class PerDevice(Generic[Made]):
    """Something that is made once for each device that asks for it. A pickle holds none."""

    def __init__(self, make: Callable[[Array], Made]) -> None:
        self._make = make
        self._made: dict[tuple[type, str, bool], Made] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make,)

    def like(self, like: Array) -> Made:
        """Return the one for the library and device of an array."""
        key = type(like), device_name(like), uncompiled.get()
        if key not in self._made:
            self._made[key] = self._make(like)
        return self._made[key]


def device_name(array: Array) -> str:
    """Name the device that holds a working array."""
    if compat.is_cupy_array(array):
        return f"cuda:{array.device.id}"
    return "cpu" if isinstance(array, np.ndarray) else str(device(array))
