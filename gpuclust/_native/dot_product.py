"""The processor's integer dot product, as one operation on vectors of 32-bit words.

A word packs several small integers. Each lane multiplies those of its word by those of another,
and adds the products to a 32-bit sum. All of it is exact.
"""

from typing import Any, NamedTuple

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from gpuclust._native.simd import F32_LANES, Vector, call_math, spread


class Instruction(NamedTuple):
    """One processor family's dot product."""

    name: str
    feature: str  # LLVM's name for what the processor must have
    intrinsic: str
    lanes: int  # in a register
    bits: int  # in each small integer
    #: What to add to the vector operand's integers, if the instruction takes those as unsigned.
    bias: int = 0
    accumulates: bool = True


#: Best first.
INSTRUCTIONS = (
    Instruction("AVX-512 VNNI", "avx512vnni", "x86.avx512.vpdpbusd.512", 16, 8, bias=128),
    Instruction("AVX-512", "avx512bw", "x86.avx512.pmaddw.d.512", 16, 16, accumulates=False),
    Instruction("AVX-VNNI", "avxvnni", "x86.avx512.vpdpbusd.256", 8, 8, bias=128),
    Instruction("AVX2", "avx2", "x86.avx2.pmadd.wd", 8, 16, accumulates=False),
    Instruction("Arm dot product", "dotprod", "aarch64.neon.sdot.v4i32.v16i8", 4, 8),
)
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
#: This processor's, or None.
INSTRUCTION = next((each for each in INSTRUCTIONS if f"+{each.feature}" in _FEATURES), None)
BITS = INSTRUCTION.bits if INSTRUCTION else 8
BIAS = INSTRUCTION.bias if INSTRUCTION else 0

_WORD = ir.IntType(32)


def _emit_dot_product(builder: Any, instruction: Instruction, sums: Any, a: Any, b: Any) -> Any:
    """Apply an instruction to vectors of any width, a register at a time."""
    register = ir.VectorType(_WORD, instruction.lanes)
    operand = ir.VectorType(
        ir.IntType(instruction.bits), 32 * instruction.lanes // instruction.bits
    )
    if "vpdpbusd" in instruction.intrinsic and llvmlite.binding.llvm_version_info[0] < 22:
        operand = register  # Older releases declare its bytes as words.
    parameters = [register, operand, operand] if instruction.accumulates else [operand, operand]
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(register, parameters), f"llvm.{instruction.intrinsic}"
    )

    def lanes(first: Any, second: Any, start: int, count: int) -> Any:
        positions = ir.Constant(ir.VectorType(_WORD, count), list(range(start, start + count)))
        return builder.shuffle_vector(first, second, positions)

    parts = []
    for start in range(0, sums.type.count, instruction.lanes):
        total, x, y = (lanes(whole, whole, start, instruction.lanes) for whole in (sums, a, b))
        operands = [builder.bitcast(x, operand), builder.bitcast(y, operand)]
        if instruction.accumulates:
            parts.append(builder.call(function, [total, *operands]))
        else:
            parts.append(builder.add(total, builder.call(function, operands)))
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [lanes(low, high, 0, 2 * low.type.count) for low, high in pairs]
    return parts[0]


@intrinsic
def multiply_add(_: Any, vector: Any, scalar: Any, sums: Any) -> Any:
    """Return ``vector * scalar + sums``: fused for floats, and for words as a dot product."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        repeated = spread(context, builder, values[1], scalar, vector)
        if vector.dtype == types.float32:
            return call_math(builder, "fmuladd", values[0], repeated, values[2])
        if INSTRUCTION is None:  # It must compile, but integer tiles are never chosen.
            return values[2]
        return _emit_dot_product(builder, INSTRUCTION, values[2], values[0], repeated)

    return vector(vector, scalar, sums), emit


@intrinsic
def as_float32(_: Any, sums: Any, excess: Any) -> Any:
    """Return integer sums, less a scalar and modulo 2^32, as floats; or floats as they are."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if sums.dtype == types.float32:
            return values[0]
        exact = builder.sub(values[0], spread(context, builder, values[1], excess, sums))
        return builder.sitofp(exact, ir.VectorType(ir.FloatType(), F32_LANES))

    return Vector(types.float32)(sums, excess), emit
