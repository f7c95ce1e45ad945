"""Distances in float32 from one point to sixteen, and how far they can be trusted.

The search's tiles need many queries at once. These serve code that has one at a time.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from gpuclust._jit import jitable, reordering
from gpuclust._native.simd import F64_LANES, Lanes, Vector, as_unsigned, fma
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

UNIT = F64_LANES  # points
_AXES_AT_ONCE = 4
_ROUNDING = 2.0**-24
_SMALLEST, _LARGEST = 1e-15, 1e15  # lengths whose squares neither underflow nor overflow


class _UnitVector(Vector):
    """Float32 in as many lanes as a unit has. It has all the arithmetic of other vectors."""

    def __init__(self) -> None:
        self.dtype = types.float32
        self.width = UNIT
        types.Type.__init__(self, f"Unit(float32 x {UNIT})")


@register_model(_UnitVector)
class _UnitModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _UnitVector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), UNIT))


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    """Point at a row of a C-ordered array whose rows are one unit wide."""
    parts = context.make_array(array_type)(context, builder, array)
    pointer = cgutils.get_item_pointer(
        context,
        builder,
        array_type,
        parts,
        [row, row.type(0)],
        boundscheck=context.enable_boundscheck,
    )
    return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), UNIT).as_pointer())


@intrinsic
def load_unit(_: Any, array: Any, row: Any) -> Any:
    """Read a row of an (n, 16) float32 array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _UnitVector()(array, types.intp), emit


@intrinsic
def store_unit(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write a row of an (n, 16) float32 array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.none(array, types.intp, lanes), emit


@intrinsic
def infinite_unit(_: Any) -> Any:
    """Return infinity in every lane."""
    value = ir.Constant(ir.VectorType(ir.FloatType(), UNIT), [math.inf] * UNIT)
    return _UnitVector()(), lambda *_: value


def empty_points(n: int, d: int) -> HostArray:
    """Return room for rounded points. Zeros pad each to whole steps of ``rough_gaps``."""
    return np.zeros((n, d + -d % _AXES_AT_ONCE), np.float32)


def as_panels(rounded: HostArray) -> HostArray:
    """Lay rounded points out as (units, d, 16). Spare lanes are infinitely far from everything."""
    n, d = rounded.shape
    padding = np.full((-n % UNIT, d), math.inf, np.float32)
    units = np.concatenate([rounded, padding]).reshape(-1, UNIT, d)
    panels = aligned((len(units), d, UNIT), np.float32)
    panels[:] = units.transpose(0, 2, 1)
    return panels


@jitable
def round_point(point: HostArray, origin: HostArray, scale: float, out: HostArray) -> float:
    """Write a point in a ``Frame``, as float32; return its squared length there."""
    total = 0.0
    for axis in range(len(point)):
        value = (point[axis] - origin[axis]) * scale
        out[axis] = value
        total = _plus_square(total, value)
    return total


@reordering
def _plus_square(total: float, value: float) -> float:
    """Add to a sum that the compiler may reorder, and so vectorise. The centring must not be."""
    return total + value * value


@jitable
def rough_gaps(panels: HostArray, unit: int, rounded: HostArray) -> Lanes:
    """Return the squared distance from a rounded point to each lane of a unit."""
    panel = panels[as_unsigned(unit)]
    # Four sums, so that none waits for its own last step.
    a = load_unit(panel, 0) - rounded[0]
    b = load_unit(panel, 1) - rounded[1]
    c = load_unit(panel, 2) - rounded[2]
    d = load_unit(panel, 3) - rounded[3]
    a, b, c, d = a * a, b * b, c * c, d * d
    for axis in range(_AXES_AT_ONCE, len(rounded), _AXES_AT_ONCE):
        gap = load_unit(panel, axis) - rounded[as_unsigned(axis)]
        a = fma(gap, gap, a)
        gap = load_unit(panel, axis + 1) - rounded[as_unsigned(axis + 1)]
        b = fma(gap, gap, b)
        gap = load_unit(panel, axis + 2) - rounded[as_unsigned(axis + 2)]
        c = fma(gap, gap, c)
        gap = load_unit(panel, axis + 3) - rounded[as_unsigned(axis + 3)]
        d = fma(gap, gap, d)
    return (a + b) + (c + d)


@jitable
def relative_error(rounded: HostArray) -> float:
    """Return the share by which a rough distance can be off, on top of ``absolute_error``."""
    return (len(rounded) / 4 + 16) * _ROUNDING


@jitable
def absolute_error(squared_length: float) -> float:
    """Return the part of the error in a point's rough distances that does not grow with them.

    Rounding moves a point by 2^-24 of its length, and the other point's length is at most this
    one's plus the distance. The error is infinite where float32 cannot hold the point.
    """
    length = math.sqrt(squared_length)
    return 3 * _ROUNDING * length + _SMALLEST if length < _LARGEST else math.inf


@jitable
def upper_distance(rough_d2: float, absolute: float, relative: float) -> float:
    """Return the most that a distance can be. It is infinite if float32 may have overflowed."""
    distance = math.sqrt(rough_d2) * (1 + relative) + absolute
    return distance if distance < _LARGEST else math.inf


@jitable
def rough_limit(distance: float, absolute: float, relative: float) -> float:
    """Return the most that the rough ``d2`` can be of a point within a distance."""
    return (distance * (1 + relative) + absolute) ** 2
