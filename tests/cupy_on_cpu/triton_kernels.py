"""Triton's interpreter in place of its cubins, behind CuPy's real launch.

The arguments are read back from the buffer that CuPy packs for the driver. Every load and store
must fall inside an array that was passed, and every array must be on the current device.
"""

import ctypes
import threading
from functools import cache
from types import SimpleNamespace

import cupy
import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from gpuclust._backends.cuda import compiler, launch
from tests.cupy_on_cpu import runtime

_SHARED_BYTES = 1024
_SCRATCH_POINTERS = 2
_SCALARS = {"i32": np.int32, "fp64": np.float64}

#: Every variant that has been launched in this process.
variants = set()
_one_at_a_time = threading.RLock()  # The interpreter's state is global.
_running = SimpleNamespace(starts=None, stops=None, error=None)


class _Kernel:
    def __init__(self, variant):
        self.variant = self.identity = variant
        self.name = variant.kernel.fn.__name__
        self.allowed_shared = 0

    def allow_shared(self, size):
        self.allowed_shared = size

    def launch(self, grid, block, shared_bytes, arguments):
        try:
            assert block == (32 * self.variant.warps, 1, 1)
            assert shared_bytes == _SHARED_BYTES <= self.allowed_shared
            assert min(grid) > 0
            assert grid[1] < 65536
            slots = iter((ctypes.c_void_p * 256).from_address(arguments))
            values = [_unpacked(kind, slots) for kind in self.variant.types]
            for _ in range(_SCRATCH_POINTERS):
                assert ctypes.c_uint64.from_address(next(slots)).value == 0
            _interpret(self.variant, grid, values)
        except BaseException as error:  # It cannot pass through CuPy's C code.
            _running.error = error


def _interpret(variant, grid, values):
    # The interpreter patches the modules that the kernel sees. Triton's library sees others.
    patches = interpreter._patch_lang(tl.sum.fn)
    try:
        with np.errstate(all="ignore"):
            variant.kernel[grid](*values, **dict(variant.constants))
    finally:
        patches.restore()


def _unpacked(kind, slots):
    """Return the next argument, which may be a named tuple, as the interpreter's values."""
    if isinstance(kind, tuple):
        return type(kind)(*(_unpacked(part, slots) for part in kind))
    value = runtime.host_view(next(slots), _SCALARS.get(kind, np.uint64), (1,)).copy()
    assert kind not in compiler.ALIGNED or value[0] % 16 == 0
    triton_type = tl.str_to_ty(kind, None)
    return tl.tensor(interpreter.TensorHandle(value, triton_type), triton_type)


def _pretend_to_compile(variant, _):
    path = f"{len(runtime.cubins)}.cubin"
    runtime.cubins[path] = _Kernel(variant)
    variants.add(variant)
    return compiler.Binary(path, variant.kernel.fn.__name__, _SHARED_BYTES, _SCRATCH_POINTERS)


def _checked_launch(queue):
    def checked(variant, grid, values):
        arrays = [value for value in values if isinstance(value, cupy.ndarray)]
        assert all(array.device == cupy.cuda.Device() for array in arrays)
        assert all(array.flags.c_contiguous for array in arrays)
        extents = sorted((array.data.ptr, array.data.ptr + array.nbytes) for array in arrays)
        with _one_at_a_time:
            starts, stops = np.array([(0, 0), *extents], np.uint64).T
            _running.starts = starts
            _running.stops = np.maximum.accumulate(stops)
            _running.error = None
            queue(variant, grid, values)
            if _running.error is not None:
                raise _running.error

    return checked


def _check_bounds(pointers, mask):
    addresses = pointers.data[mask.data]
    array = np.searchsorted(_running.starts, addresses, side="right") - 1
    assert (addresses < _running.stops[array]).all(), "a kernel went outside its arrays"


@cache
def install():
    compiler.compile_variant = _pretend_to_compile
    launch.queue = _checked_launch(launch.queue)
    builder = interpreter.InterpreterBuilder
    load, store = builder.create_masked_load, builder.create_masked_store

    def checked_load(self, pointers, mask, *rest):
        _check_bounds(pointers, mask)
        return load(self, pointers, mask, *rest)

    def checked_store(self, pointers, value, mask, *rest):
        _check_bounds(pointers, mask)
        return store(self, pointers, value, mask, *rest)

    def splat_keeping_dtype(self, kind, value):
        # The interpreter would give a scalar comparison the dtype of what was compared.
        return interpreter.TensorHandle(np.full(kind.shape, value.data), value.dtype.scalar)

    builder.create_splat = splat_keeping_dtype
    builder.create_masked_load = checked_load
    builder.create_masked_store = checked_store
    # The interpreter patches its language again at each call of a function, which takes longer
    # than the functions do. It has done so already, when the kernel began.
    interpreter.InterpretedFunction.__call__ = lambda self, *a, **k: self.rewrite()(*a, **k)
