"""Choose the device for a job, and fall back to the CPU if a GPU fails.

Results are the same everywhere, so the estimates here decide only how long a job takes.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np
from array_api_compat import is_cupy_array

from gpuclust._backends import devices, self_test
from gpuclust._backends.memory import free_bytes
from gpuclust._backends.transfer import to_host
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._typing import Array, Device

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# The CPU's side is measured, for one core. The GPU's is assumed, and errs on the slow side.
_SECONDS_A_PRODUCT = 4e-12  # one column of one pair, under the Euclidean distance
_SECONDS_A_DIFFERENCE = 1e-10  # under the others
_SECONDS_A_PRUNED_COLUMN = 2e-7  # one column of one query, in few columns
_GPU_SHARE = 0.25  # of the CPU's time
_BYTES_A_SECOND = 5e9
_SECONDS_A_TRIP = 1e-3
#: Starting CUDA, and compiling and checking the kernels; and later, compiling another variant.
_COLD_SECONDS, _WARM_SECONDS = 15.0, 0.5
_COPIES = 6  # of the rows as float64, which must fit on the card


class Job(NamedTuple):
    """What some rows are wanted for."""

    queries: int
    targets: int
    columns: int
    power: float = 2.0
    searches: float = 1.0  # how many times every query is searched, all told
    needs_host: bool = False  # whether it is sequential, or calls a library of the host's
    trips: float = 0.0  # small searches that the host waits for, for each query

    @property
    def gain(self) -> float:
        """Roughly how many seconds a GPU saves, net of the transfer."""
        each = _SECONDS_A_PRODUCT if self.power == 2 else _SECONDS_A_DIFFERENCE
        column = self.targets * each
        if self.columns <= FEW_COLUMNS:
            column = _SECONDS_A_PRUNED_COLUMN
        threads = int(vars(numba.config)["NUMBA_NUM_THREADS"])
        on_cpu = self.searches * self.queries * self.columns * column / threads
        transfer = 8 * self.columns / _BYTES_A_SECOND + self.trips * _SECONDS_A_TRIP
        return on_cpu * (1 - _GPU_SHARE) - self.queries * transfer


#: A job that is too light to move for, and one that only the host can do.
LIGHT_JOB = Job(0, 0, 0)
HOST_JOB = Job(0, 0, 0, needs_host=True)


@dataclass
class _Call:
    """What a public call has done with ``device="auto"``."""

    chose_gpu: bool = False
    gpu_failed: bool = False


_call: ContextVar[_Call | None] = ContextVar("call", default=None)


def check_device(device: Device) -> None:
    """Refuse a ``device`` parameter that is unknown, or that asks for a GPU when there is none."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}.")
    if device == "cuda" and (problem := devices.cuda_problem()):
        raise RuntimeError(f"device='cuda' cannot be used: {problem}.")


def select_device(array: Array, device: Device, job: Job) -> Array:
    """Return an array on the device where a job should run. Its type then picks the backend."""
    check_device(device)
    call = _call.get() or _Call()
    if device == "cpu" or job.needs_host or call.gpu_failed:
        return to_host(array)
    if device == "auto":
        if not is_cupy_array(array) and not _repays_upload(array, job):
            return array
        call.chose_gpu = True
    import cupy

    return array if is_cupy_array(array) else cupy.asarray(to_host(array))


def _repays_upload(array: Array, job: Job) -> bool:
    """Say whether the fused kernels would finish a job on a host array sooner than the CPU."""
    has_filter = job.power in (1, 2, math.inf)  # Float64 alone is slow on most cards.
    if not isinstance(array, np.ndarray) or not has_filter or job.gain < _WARM_SECONDS:
        return False
    if (job.gain < _COLD_SECONDS and not self_test.has_run()) or devices.cuda_problem():
        return False
    import cupy

    try:
        fused = self_test.fused_problem(cupy.cuda.runtime.getDevice()) is None
        return fused and 8 * _COPIES * array.size < free_bytes(cupy.empty(0))
    except RuntimeError:  # The card is too full even to start on.
        return False


def entry_point(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Run a public call on its arrays' GPU and stream; and again on the CPU, if ``"auto"`` fails.

    The function must change nothing when it raises an exception.
    """

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _call.get() is not None:
            return function(*args, **kwargs)
        call = _Call()
        token = _call.set(call)
        try:
            arrays = devices.gpu_arrays((*args, *kwargs.values()))
            with devices.on_stream_of(arrays[0]) if arrays else nullcontext():
                try:
                    return function(*args, **kwargs)
                except Exception as error:  # Drivers and compilers fail in too many ways to list.
                    if not call.chose_gpu or isinstance(error, ValueError | TypeError):
                        raise
                    reason = f"{type(error).__name__}: {str(error)[:300]}"
                # Outside the handler, so that the failed call's arrays have been freed.
                warnings.warn(f"The GPU failed, so the CPU is used ({reason}).", stacklevel=2)
                call.gpu_failed = True
                return function(*args, **kwargs)
        finally:
            _call.reset(token)

    return wrapper
