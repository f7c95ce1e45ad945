"""Where the work is done, and how results get back to the caller's library."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from gpuclust._backends.transfer import to_host
from gpuclust._model.arrays import device, namespace
from gpuclust._model.clusters import Clusters
from gpuclust._typing import Array, Device

_DLPACK_CUDA = 2
#: Multiply-adds, about a tenth of a second on a laptop, from which a GPU repays the trip.
_WORTH_A_GPU = 2e10


@cache
def cuda_problem() -> str | None:
    """Return why CUDA cannot be used, or None if it can."""
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install gpuclust[cuda12] or gpuclust[cuda13]"
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "CuPy finds no GPU"
    except RuntimeError as error:
        return f"CuPy finds no GPU ({error})"


class Home(NamedTuple):
    """The caller's library and device, held as an empty array so that it pickles."""

    sample: Array = None

    @classmethod
    def of(cls, array: Any) -> "Home":
        """Return the home of an input. Lists and tables go home as NumPy."""
        if isinstance(array, np.ndarray) or compat.is_dask_array(array):
            return cls()
        if not compat.is_array_api_obj(array):
            return cls()
        with on_device_of(array):
            return cls(namespace(array).zeros(0, device=device(array)))

    def receive(self, array: Array) -> Array:
        """Return a result in this library and on this device."""
        if self.sample is None:
            return to_host(array)
        if compat.is_cupy_array(array) and _is_foreign_cuda(self.sample):
            return namespace(self.sample).from_dlpack(array)
        return moved_beside(array, self.sample)


def _is_foreign(array: Array) -> bool:
    return bool(compat.is_torch_array(array) or compat.is_jax_array(array))


def _is_foreign_cuda(array: Array) -> bool:
    return _is_foreign(array) and array.__dlpack_device__()[0] == _DLPACK_CUDA


def on_device_of(array: Array) -> AbstractContextManager[Any]:
    """Return a context in which CuPy works on the GPU that holds an array."""
    return array.device if compat.is_cupy_array(array) else nullcontext()


def moved_beside(array: Array, like: Array) -> Array:
    """Return an array in the library, and on the device, of another."""
    if type(array) is type(like) and device(array) == device(like):
        return array
    if isinstance(like, np.ndarray):
        return to_host(array)
    with on_device_of(like):
        return namespace(like).asarray(to_host(array), device=device(like))


def clusters_beside(clusters: Clusters, like: Array) -> Clusters:
    """Return clusters in the library, and on the device, of an array."""
    return Clusters(*(moved_beside(part, like) for part in clusters))


def adopted(array: Array) -> Array:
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

        return cupy.from_dlpack(array)
    return np.from_dlpack(array.cpu()) if compat.is_torch_array(array) else np.asarray(array)


def placed(array: Array, where: Device, work: float) -> Array:
    """Move an array to where a job of ``work`` multiply-adds should run."""
    if where not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', not {where!r}.")
    if where == "cpu":
        return to_host(array)
    if where == "auto":
        if not isinstance(array, np.ndarray) or work < _WORTH_A_GPU or cuda_problem():
            return array
    elif problem := cuda_problem():
        raise RuntimeError(f"device='cuda' cannot be used: {problem}.")
    import cupy

    return array if compat.is_cupy_array(array) else cupy.asarray(to_host(array))


def device_name(array: Array) -> str:
    """Name the device that holds a working array."""
    if compat.is_cupy_array(array):
        return f"cuda:{array.device.id}"
    return "cpu" if isinstance(array, np.ndarray) else str(device(array))
