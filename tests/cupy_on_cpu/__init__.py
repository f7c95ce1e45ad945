"""Run the real CuPy wheel on a CPU, so that the GPU path is tested where there is no GPU.

Real: CuPy's Python and Cython, the kernels that it generates (built by g++), ``RawModule``,
argument packing, and its checks that an array is on the current device.

Replaced: the CUDA runtime and driver (``runtime``); Thrust, cuBLAS and ``eigh``, by NumPy
(``libraries``); and Triton's cubins, by its interpreter, with bounds checks (``triton_kernels``).

It shows correctness and counts, never speed. It does not model races, the concurrency of streams,
or fused multiply-adds in CuPy's kernels.
"""

import importlib.util
import os
import platform
import shutil
import sys
from contextlib import contextmanager

from tests.cupy_on_cpu.machine import machine

__all__ = ["install", "machine", "plugged_in"]


def install(interpret=True):
    """Replace the CUDA runtime, if that is needed and possible; return whether it was done.

    Call this before CuPy or Triton is imported. CuPy sees no GPU outside ``plugged_in``.
    """
    if machine.installed:
        return True
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        return False
    if not all(map(importlib.util.find_spec, ("cupy", "triton"))) or _has_real_gpu():
        return False
    if "cupy" in sys.modules:
        raise RuntimeError("CuPy is imported already, and bound to the real runtime.")
    os.environ["CUPY_ACCELERATORS"] = ""  # No CUB
    os.environ["TRITON_INTERPRET"] = str(int(interpret))
    from tests.cupy_on_cpu import libraries, runtime

    runtime.install()
    libraries.install()
    machine.installed = True
    return True


def _has_real_gpu():
    from cupy_backends.cuda.api import runtime

    try:
        return runtime.getDeviceCount() > 0
    except RuntimeError:
        return False


@contextmanager
def plugged_in(architecture=90):
    """Show CuPy and gpuclust two GPUs, with fresh counters."""
    from gpuclust._backends import devices
    from gpuclust._backends.cuda import launch
    from tests.cupy_on_cpu import triton_kernels

    def forget():
        devices.cuda_problem.cache_clear()
        launch.card.cache_clear()

    triton_kernels.install()
    machine.reset(device_count=2, architecture=architecture)
    forget()
    try:
        yield machine
    finally:
        machine.reset(device_count=0)
        forget()
