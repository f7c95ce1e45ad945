"""Compile with Triton and launch with CuPy. Triton's launcher needs PyTorch and a C compiler."""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gpuclust._typing import Array

_WARPS = 8
_POINTERS = {
    "float16": "*fp16",
    "float32": "*fp32",
    "float64": "*fp64",
    "int32": "*i32",
    "int64": "*i64",
}


class Card(NamedTuple):
    """What tile sizes depend on."""

    architecture: int
    processors: int


class Build(NamedTuple):
    """One variant of a kernel."""

    kernel: Any
    constants: tuple[tuple[str, Any], ...]
    fused: bool = False


def card(like: Array) -> Card:
    """Describe the GPU that holds an array."""
    return _card(like.device.id)


@cache
def _card(device: int) -> Card:
    import cupy

    gpu = cupy.cuda.Device(device)
    return Card(int(gpu.compute_capability), gpu.attributes["MultiProcessorCount"])


def signature(arguments: tuple[Any, ...]) -> tuple[str, ...]:
    """Return Triton's name for the type of each array or integer."""
    return tuple(
        "i32" if isinstance(value, int) else _POINTERS[value.dtype.name] for value in arguments
    )


def compiled(build: Build, types: tuple[str, ...], architecture: int) -> Any:
    """Compile a kernel, which needs no GPU. Its arrays must start on 16 bytes."""
    constants = dict(build.constants)
    names = dict(zip(build.kernel.arg_names, types + ("constexpr",) * len(constants), strict=True))
    aligned = {
        (place,): [["tt.divisibility", 16]] for place, kind in enumerate(types) if "*" in kind
    }
    options = {"num_warps": _WARPS, "num_stages": 3, "enable_fp_fusion": build.fused}
    source = ASTSource(build.kernel, names, constants, aligned)
    return triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)


def scratch_pointers(binary: Any, types: tuple[str, ...]) -> int:
    """Check the compiled parameter list against ours; return how many null pointers follow.

    Triton does not promise this layout, so it is read from the PTX.
    """
    header = binary.asm["ptx"].split(".entry", 1)[1].split(")", 1)[0]
    found = re.findall(r"\.param\s+\.[ubs](\d+)", header)
    wanted = ["64" if "*" in kind else "32" for kind in types]
    extra = found[len(types) :]
    if found[: len(types)] != wanted or set(extra) - {"64"} or binary.metadata.global_scratch_size:
        raise RuntimeError(f"Triton {triton.__version__} lays out parameters in an unknown way.")
    return len(extra)


@cache
def _loaded(build: Build, types: tuple[str, ...], device: int) -> tuple[Any, int, int]:
    import cupy

    binary = compiled(build, types, _card(device).architecture)
    path = next(path for name, path in binary.metadata_group.items() if name.endswith(".cubin"))
    function = cupy.RawModule(path=path).get_function(binary.metadata.name)
    function.max_dynamic_shared_size_bytes = binary.metadata.shared
    return function, binary.metadata.shared, scratch_pointers(binary, types)


def launch(build: Build, grid: tuple[int, int], *arguments: Any) -> None:
    """Queue a kernel on CuPy's current stream. Arrays are whole, fresh and C-ordered."""
    function, shared, nulls = _loaded(build, signature(arguments), arguments[0].device.id)
    values = [np.int32(value) if isinstance(value, int) else value for value in arguments]
    function(grid, (32 * _WARPS,), (*values, *[np.uint64(0)] * nulls), shared_mem=shared)
