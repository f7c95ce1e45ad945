"""Compile a Triton kernel to a cubin, which needs no GPU."""

import re
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

#: Arrays of these types are the backend's own, and start on 16 bytes. Others may be any view.
ALIGNED = ("*fp16", "*fp32")
_knobs_lock = threading.Lock()


class Card(NamedTuple):
    """What the choice of kernel, and its compilation, depend on."""

    architecture: int  # 90 for sm_90
    processors: int
    cuda_major: int  # the newest CUDA that the driver serves


class Variant(NamedTuple):
    """A kernel, with all that is fixed when it is compiled."""

    kernel: Any
    types: tuple[Any, ...]  # Triton's name for each argument's type, or a named tuple of those
    constants: tuple[tuple[str, Any], ...]
    warps: int
    fuses: bool  # whether it may fuse multiplies with adds, which only bounds can afford


class Binary(NamedTuple):
    """A compiled kernel, and what its launch must supply."""

    path: str
    name: str
    shared_bytes: int
    null_pointers: int  # that follow the arguments


def compile_variant(variant: Variant, card: Card) -> Binary:
    """Compile a kernel, or find it in Triton's cache."""
    constants = dict(variant.constants)
    kinds = variant.types + ("constexpr",) * len(constants)
    signature = dict(zip(variant.kernel.arg_names, kinds, strict=True))
    parameters = dict(_flattened(variant.types))
    hints = {
        path: [["tt.divisibility", 16]] for path, kind in parameters.items() if kind in ALIGNED
    }
    source = ASTSource(variant.kernel, signature, constants, hints)
    options = {"num_warps": variant.warps, "num_stages": 3, "enable_fp_fusion": variant.fuses}
    with _knobs_lock, triton.knobs.nvidia.scope():
        if card.cuda_major < 13:
            # From sm_90 on, Triton prefers CUDA 13's assembler, whose cubins an older driver
            # refuses. Its other assembler is CUDA 12's.
            triton.knobs.nvidia.ptxas_blackwell = triton.knobs.nvidia.ptxas.path
        compiled = triton.compile(source, GPUTarget("cuda", card.architecture, 32), options)
    path = next(path for name, path in compiled.metadata_group.items() if name.endswith(".cubin"))
    nulls = _scratch_pointers(compiled, list(parameters.values()))
    return Binary(path, compiled.metadata.name, compiled.metadata.shared, nulls)


def _flattened(
    types: tuple[Any, ...], path: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], str]]:
    """Yield the path to each scalar or pointer among nested types, and its type."""
    for position, kind in enumerate(types):
        if isinstance(kind, tuple):
            yield from _flattened(kind, (*path, position))
        else:
            yield (*path, position), kind


def _scratch_pointers(compiled: Any, types: list[str]) -> int:
    """Check the compiled parameter list against ours; return how many pointers follow it.

    Triton does not promise this layout, so it is read from the PTX.
    """
    header = compiled.asm["ptx"].split(".entry", 1)[1].split(")", 1)[0]
    found = re.findall(r"\.param\s+\.[ubsf](\d+)", header)
    expected = ["32" if kind == "i32" else "64" for kind in types]
    ours, extra = found[: len(types)], found[len(types) :]
    if ours != expected or set(extra) - {"64"} or compiled.metadata.global_scratch_size:
        raise RuntimeError(f"Triton {triton.__version__} lays out parameters in an unknown way.")
    return len(extra)
