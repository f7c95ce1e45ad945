"""The CUDA runtime and driver, on host memory.

CuPy's Cython modules reach them through tables of C function pointers, which each module reads
when it is imported. So the tables are rewritten first, with callbacks into this file.
"""

import ctypes
import itertools
import os
import re
import sys
import threading
import traceback

import numpy as np
from cupy_backends.cuda.api import driver, runtime

from tests.cupy_on_cpu import cuda_cpp
from tests.cupy_on_cpu.machine import machine

#: For a cubin's path, what stands in for it. ``triton_kernels`` fills this.
cubins = {}

_PROCESSORS, _MAJOR, _MINOR = 16, 75, 76  # cudaDeviceAttr
_C_TYPES = {
    "PyObject *": ctypes.py_object,
    "int": ctypes.c_int,
    "intptr_t": ctypes.c_ssize_t,
    "size_t": ctypes.c_size_t,
    "unsigned int": ctypes.c_uint,
}
_thread = threading.local()
_allocations = {}
_handles = [None]  # A module or a function is known by its position here.
_stream_numbers = itertools.count(100)


def install():
    for name, function in _RUNTIME.items():
        _replace(runtime, name, function)
    for name, function in _DRIVER.items():
        _replace(driver, name, function)


def host_view(address, dtype, shape):
    """View "device" memory as a NumPy array."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size == 0:
        return np.empty(shape, dtype)
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _replace(module, name, function):
    """Make ``module.name`` call a function, both from Python and from Cython."""
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype = ctypes.c_void_p
    api.PyCapsule_New.restype = ctypes.py_object
    original = module.__pyx_capi__[name]
    signature = ctypes.c_void_p(api.PyCapsule_GetName(ctypes.py_object(original)))
    result, listed = re.match(r"(.*?) ?\((.*)\)$", ctypes.string_at(signature).decode()).groups()
    parameters = [parameter for parameter in listed.split(", ") if parameter != "void"]
    # Cython appends a flag of its own, and then a pointer to the optional arguments.
    required = len(list(itertools.takewhile(lambda p: "skip_dispatch" not in p, parameters)))

    def call(*arguments):
        try:
            return function(*arguments[:required])
        except BaseException:  # It cannot pass through C, and must not be lost.
            traceback.print_exc(file=sys.__stderr__)
            os._exit(70)

    types = [
        _C_TYPES.get(p.removesuffix(" __pyx_skip_dispatch"), ctypes.c_void_p) for p in parameters
    ]
    callback = ctypes.CFUNCTYPE(_C_TYPES[result], *types)(call)
    api.Py_IncRef(ctypes.py_object((original, callback)))  # They must outlive every array.
    module.__pyx_capi__[name] = api.PyCapsule_New(callback, signature, None)
    setattr(module, name, function)


def _ignore(*_):
    return None


def _allocate(size, *_, allocations=_allocations):
    """Return aligned memory full of junk, so that nothing can count on zeros."""
    memory = np.full(size + 512, 0xA5, np.uint8)
    address = memory.ctypes.data + -memory.ctypes.data % 512
    allocations[address] = memory
    return address


def _free(address, allocations=_allocations):
    allocations.pop(address, None)


def _copy(target, source, size, kind, *_):
    if kind == runtime.memcpyHostToDevice:
        machine.uploaded_bytes += size
    elif kind == runtime.memcpyDeviceToHost:
        machine.downloaded_bytes += size
    else:
        machine.launches["memcpy"] += 1
    ctypes.memmove(target, source, size)


def _copy_between_devices(target, _, source, __, size, *___):
    _copy(target, source, size, runtime.memcpyDeviceToDevice)


def _fill(address, value, size, *_):
    machine.launches["memset"] += 1
    ctypes.memset(address, value, size)


def _attribute(attribute, _):
    major, minor = divmod(machine.architecture, 10)
    return {_MAJOR: major, _MINOR: minor, _PROCESSORS: machine.processors}.get(attribute, 0)


def _register(thing):
    _handles.append(thing)
    return len(_handles) - 1


def _get_function(module, name):
    """Return a kernel. A module is CUDA C++ source, or else the path of a cubin."""
    module = _handles[module]
    if isinstance(module, bytes):
        return _register(cuda_cpp.Kernel(module.decode(), name))
    return _register(cubins[module])


def _launch(function, *parameters):
    grid, block, (shared_bytes, stream, arguments, _) = (
        parameters[:3],
        parameters[3:6],
        parameters[6:],
    )
    kernel = _handles[function]
    machine.launches[kernel.name] += 1
    machine.kernels.add(kernel.identity)
    machine.streams.add(stream)
    kernel.launch(grid, block, shared_bytes, arguments)


_RUNTIME = {
    "_ensure_context": _ignore,
    "getDeviceCount": lambda: machine.device_count,
    "getDevice": lambda: getattr(_thread, "device", 0),
    "setDevice": lambda device: setattr(_thread, "device", device),
    "getDeviceProperties": lambda _: {"name": b"CPU", "warpSize": 32, "totalGlobalMem": 80 << 30},
    "deviceGetAttribute": _attribute,
    "deviceCanAccessPeer": lambda *_: 0,
    "_deviceEnsurePeerAccess": _ignore,
    "deviceSynchronize": _ignore,
    "runtimeGetVersion": lambda: 12090,
    "driverGetVersion": lambda: 12090,
    "malloc": _allocate,
    "hostAlloc": _allocate,
    "free": _free,
    "freeHost": _free,
    "memGetInfo": lambda: (machine.free_bytes, 80 << 30),
    "pointerGetMemoryType": lambda _: 0,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memcpyPeer": _copy_between_devices,
    "memcpyPeerAsync": _copy_between_devices,
    "memset": _fill,
    "memsetAsync": _fill,
    "streamCreate": lambda: next(_stream_numbers),
    "streamCreateWithFlags": lambda _: next(_stream_numbers),
    "streamCreateWithPriority": lambda *_: next(_stream_numbers),
    "streamIsCapturing": lambda _: 0,
    "streamSynchronize": _ignore,
    "streamWaitEvent": _ignore,
    "streamDestroy": _ignore,
    "eventCreate": lambda: 1,
    "eventCreateWithFlags": lambda _: 1,
    "eventQuery": lambda _: 0,
    "eventRecord": _ignore,
    "eventSynchronize": _ignore,
    "eventDestroy": _ignore,
}
_DRIVER = {
    "ctxGetCurrent": lambda: 1,
    "moduleLoadData": _register,
    "moduleLoad": _register,
    "moduleUnload": _ignore,
    "moduleGetFunction": _get_function,
    "funcSetAttribute": lambda function, _, size: _handles[function].allow_shared(size),
    "launchKernel": _launch,
}
