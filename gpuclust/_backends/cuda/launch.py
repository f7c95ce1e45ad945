"""Launch Triton's kernels with CuPy. Triton's own launcher needs PyTorch and a C compiler."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from gpuclust._backends.cuda import compiler
from gpuclust._backends.cuda.compiler import Binary, Card, Variant

_POINTERS = {
    np.dtype(np.bool_): "*i8",
    np.dtype(np.float16): "*fp16",
    np.dtype(np.float32): "*fp32",
    np.dtype(np.float64): "*fp64",
    np.dtype(np.int32): "*i32",
    np.dtype(np.int64): "*i64",
}


@cache
def card(device: int) -> Card:
    """Describe a GPU."""
    gpu = cupy.cuda.Device(device)
    cuda_major = cupy.cuda.runtime.driverGetVersion() // 1000
    return Card(int(gpu.compute_capability), gpu.attributes["MultiProcessorCount"], cuda_major)


def launch(
    kernel: Any,
    grid: int | tuple[int, int],
    *arguments: Any,
    warps: int = 4,
    fuses: bool = False,
    **constants: Any,
) -> None:
    """Queue a kernel on CuPy's current device and stream.

    Arguments are arrays, integers, floats, or named tuples of those. Arrays that the kernel
    writes must be C-ordered; the others are copied if they are not.
    """
    grid = grid if isinstance(grid, tuple) else (grid, 1)
    if grid[0]:
        values: list[Any] = []
        types = tuple(_collect(argument, values) for argument in arguments)
        queue(Variant(kernel, types, tuple(constants.items()), warps, fuses), grid, values)


def _collect(argument: Any, values: list[Any]) -> Any:
    """Append an argument's parts to ``values``, and return its type."""
    if isinstance(argument, tuple):
        return type(argument)(*(_collect(part, values) for part in argument))
    if isinstance(argument, int):
        values.append(np.int32(argument))
        return "i32"
    if isinstance(argument, float):
        values.append(np.float64(argument))
        return "fp64"
    values.append(cupy.ascontiguousarray(argument))
    return _POINTERS[argument.dtype]


def queue(variant: Variant, grid: tuple[int, int], values: list[Any]) -> None:
    """Queue a variant, with its arguments flattened."""
    function, binary = _loaded(variant, cupy.cuda.runtime.getDevice())
    nulls = [np.uint64(0)] * binary.null_pointers
    function(grid, (32 * variant.warps,), (*values, *nulls), shared_mem=binary.shared_bytes)


@cache
def _loaded(variant: Variant, device: int) -> tuple[Any, Binary]:
    binary = compiler.compile_variant(variant, card(device))
    function = cupy.RawModule(path=binary.path).get_function(binary.name)
    function.max_dynamic_shared_size_bytes = binary.shared_bytes
    return function, binary
