"""Vector registers as a numba type, so that kernels say how they are vectorised.

LLVM splits a value over as many registers as the processor needs. Arithmetic takes two vectors,
or a vector and a scalar. A comparison gives an integer with one bit a lane.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: Lanes in a vector of 4-byte values. Six accumulators of this width fill the register file.
F32_LANES = 64 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 16
#: Lanes in a vector of 8-byte values.
F64_LANES = 16

Lanes: TypeAlias = Any


class Vector(types.Type):
    """The numba type of a vector of ``F32_LANES`` or ``F64_LANES`` values."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.width = F32_LANES if dtype.bitwidth == 32 else F64_LANES
        super().__init__(f"Lanes({dtype} x {self.width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """Return a vector as it is, and a scalar in every lane."""
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.width), None)
    return builder.shuffle_vector(first, empty, zeros)


def call_math(builder: Any, name: str, *values: Any, result: Any = None, flags: Any = ()) -> Any:
    """Call one of LLVM's functions on vectors of floats."""
    vector = values[-1].type
    suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    signature = ir.FunctionType(result or vector, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=flags)


def _bits(builder: Any, mask: Any) -> Any:
    packed = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.zext(packed, ir.IntType(64))


def _define(function: Any, arity: int, emit: Callable[..., Any], result: Any = None) -> None:
    """Teach numba to apply ``function`` to vectors, with scalars spread across the lanes."""

    def vector_among(operands: Any) -> Any:
        return next((kind for kind in operands if isinstance(kind, Vector)), None)

    def infer(*operands: Any) -> Any:
        vector = vector_among(operands)
        return vector and (result(vector) if result else vector)

    typers = (lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c))
    type_callable(function)(lambda _: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = vector_among(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(spread(context, builder, *pair, vector) for pair in pairs))

    for leading in range(arity):
        kinds = [types.Number] * leading + [Vector] + [types.Any] * (arity - leading - 1)
        lower_builtin(function, *kinds)(lower)


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return ``a * b + c``, fused where the processor can. For bounds only."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger value in each lane."""


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller value in each lane."""


def sqrt(a: Lanes) -> Lanes:
    """Return the square root of each lane."""


def reduce_min(a: Lanes) -> Any:
    """Return the smallest lane. None may be NaN."""


def _power(builder: Any, a: Any, b: Any) -> Any:
    # LLVM thinks a power cheap, and would compute it on both sides of a branch.
    nothing = ir.FunctionType(ir.VoidType(), [])
    builder.call(cgutils.get_or_insert_function(builder.module, nothing, "llvm.sideeffect"), [])
    return call_math(builder, "pow", a, b)


def _mask(_: Vector) -> Any:
    return types.int64


_define(operator.add, 2, lambda ir, a, b: ir.fadd(a, b))
_define(operator.sub, 2, lambda ir, a, b: ir.fsub(a, b))
_define(operator.mul, 2, lambda ir, a, b: ir.fmul(a, b))
_define(operator.truediv, 2, lambda ir, a, b: ir.fdiv(a, b))
_define(operator.pow, 2, _power)
_define(abs, 1, lambda ir, a: call_math(ir, "fabs", a))
_define(sqrt, 1, lambda ir, a: call_math(ir, "sqrt", a))
_define(fma, 3, lambda ir, a, b, c: call_math(ir, "fmuladd", a, b, c))
_define(maximum, 2, lambda ir, a, b: ir.select(ir.fcmp_ordered(">", a, b), a, b))
_define(minimum, 2, lambda ir, a, b: ir.select(ir.fcmp_ordered("<", a, b), a, b))
_define(
    reduce_min,
    1,
    lambda ir, a: call_math(
        ir, "vector.reduce.fmin", a, result=a.type.element, flags=("nnan", "nsz")
    ),
    lambda vector: vector.dtype,
)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        whole = isinstance(a.type.element, ir.IntType)
        return _bits(
            builder, (builder.icmp_signed if whole else builder.fcmp_ordered)(symbol, a, b)
        )

    return emit


_define(operator.lt, 2, _comparison("<"), _mask)
_define(operator.le, 2, _comparison("<="), _mask)
_define(operator.gt, 2, _comparison(">"), _mask)
_define(operator.ne, 2, _comparison("!="), _mask)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point at a vector in a C-ordered array. With bounds checks on, check both its ends."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    first = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    vector = Vector(array_type.dtype)
    last = [*first[:-1], builder.add(first[-1], first[-1].type(vector.width - 1))]
    for index in (last, first):
        pointer = cgutils.get_item_pointer(
            context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
        )
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``load(array, (i, j))`` reads the lanes that start at ``array[i, j]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (Vector(array.dtype)(array, index), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """``store(array, (i, j), value)`` writes the lanes that start at ``array[i, j]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = spread(context, builder, values[2], value, Vector(array.dtype))
        builder.store(lanes, _address(context, builder, signature, values), align=4)

    return (types.none(array, index, value), emit) if array.layout == "C" else None


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Put a scalar in every lane."""
    vector = Vector(types.unliteral(value))
    return vector(value), lambda context, ir, _, args: spread(context, ir, args[0], value, vector)


@intrinsic
def select(_: Any, mask: Any, value: Any, otherwise: Any) -> Any:
    """``select(mask, value, otherwise)`` picks, lane by lane, by the bits of ``mask``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.trunc(values[0], ir.IntType(value.width))
        chosen = builder.bitcast(packed, ir.VectorType(ir.IntType(1), value.width))
        rest = spread(context, builder, values[2], otherwise, value)
        return builder.select(chosen, values[1], rest)

    return value(types.int64, value, otherwise), emit


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit."""
    return types.int64(types.int64), lambda _, ir, __, args: ir.cttz(args[0], cgutils.false_bit)


@intrinsic
def as_unsigned(_: Any, position: Any) -> Any:
    """Mark an index as not negative. numba's wrap-around otherwise defeats vectorisation."""
    return types.uint64(types.int64), lambda _, __, ___, args: args[0]


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    """Return how many bits are set."""
    return types.int64(types.int64), lambda _, ir, __, args: ir.ctpop(args[0])


@intrinsic
def halving_reduce(_: Any, vector: Any) -> Any:
    """Sum the lanes as ``halving_sum`` does: the upper half onto the lower, until one is left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, index = values[0], ir.IntType(32)
        while (half := total.type.count // 2) > 0:
            low, high = (
                ir.Constant(ir.VectorType(index, half), list(range(start, start + half)))
                for start in (0, half)
            )
            total = builder.fadd(
                builder.shuffle_vector(total, total, low),
                builder.shuffle_vector(total, total, high),
            )
        return builder.extract_element(total, index(0))

    return vector.dtype(vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """``prefetch(array, (i, j))`` starts to bring the cache line of ``array[i, j]`` in."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        pairs = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
        position = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
        pointer = cgutils.get_item_pointer(context, builder, array, parts, position)
        flag = ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        to_read, keep_near, as_data = flag(0), flag(3), flag(1)
        builder.call(
            function, [builder.bitcast(pointer, cgutils.voidptr_t), to_read, keep_near, as_data]
        )

    return types.none(array, index), emit
