"""Round clusters to small integers or to float32, in the layout that tiles read.

Rounding is a move of the points, whose length is measured. With ``p`` the squared distance between
two rounded points and ``m`` the sum of their moves, the true distance is at least ``sqrt(p) - m``.
That needs a root, so a tile is first screened by the looser ``(1 - t) p - m^2 / t``, in which each
point has a term of its own. It is tightest when the slack ``t`` is ``m`` over the distance.

Integers have one scale for each point, and their sums are exact. A float32 product can be off by
``d u |a| |b|``, for the unit roundoff ``u``, and that much is taken off the stored norms.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.frame import Frame
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import terms
from gpuclust._core.search import PointSet
from gpuclust._jit import jitable, kernel, reordering
from gpuclust._native.dot_product import BIAS, BITS
from gpuclust._native.simd import F32_LANES, as_unsigned
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

UNIT = 2.0**-24
#: A point's float32 terms: its own in the looser bound, infinite where there is no point; its
#: squared length, shrunk; its move; what an integer stands for; the sum of its integers; what
#: float32 can add to a squared distance from it to a box; and the criterion's two.
SCREEN, NORM, MOVE, SCALE, SUM, BOX_ERROR, OFFSET, INVERSE_WEIGHT = range(8)
N_TERMS = 8
#: Adds the bias to each byte of a word, or takes it off.
BIAS_BITS = int(np.full(4, BIAS, np.uint8).view(np.int32)[0])
_LEVEL = np.int8 if BITS == 8 else np.int16
# Clamping coordinates only brings points closer, so bounds stay true and nothing overflows.
_CLAMP = 1e10
LARGEST_INVERSE_WEIGHT = 2.0**50


class Rounding(NamedTuple):
    """How both sides of a search are rounded."""

    frame: Frame
    cost: int
    levels: int  # the largest integer, or 0 for float32
    slack: float

    @property
    def width(self) -> int:
        """The 32-bit words in a point."""
        d = len(self.frame.origin)
        return -(-d * BITS // 32) if self.levels else d


def most_levels(d: int) -> int:
    """Return the largest integer for which a product over ``d`` columns fits in 32 bits."""
    return min(2 ** (BITS - 1) - 1, math.isqrt((2**31 - 1) // d))


class Panels(NamedTuple):
    """``p`` panels of targets, one to a lane."""

    words: HostArray  # (p, width, lanes) int32
    floats: HostArray  # the same memory, as float32
    terms: HostArray  # (N_TERMS, p lanes)
    groups: HostArray  # (p lanes,) int32
    boxes: HostArray  # (p, 2, d) float32


def empty_panels(count: int, rounding: Rounding) -> Panels:
    """Return room for ``count`` targets."""
    p = -(-count // F32_LANES)
    words = aligned((p, rounding.width, F32_LANES), np.int32)
    table = aligned((N_TERMS, p * F32_LANES), np.float32)
    boxes = np.empty((p, 2, len(rounding.frame.origin)), np.float32)
    boxes[:, 0] = math.inf
    boxes[:, 1] = -math.inf
    words[-1] = 0
    table[:, count:] = 1.0
    table[SCREEN, count:] = table[OFFSET, count:] = math.inf
    table[INVERSE_WEIGHT, count:] = 1e-9
    return Panels(words, words.view(np.float32), table, np.empty(p * F32_LANES, np.int32), boxes)


class Point(NamedTuple):
    """One thread's room for the point that it is rounding."""

    coordinates: HostArray  # (d,) float32, in the frame
    integers: HostArray  # (d,)
    words: HostArray  # (width,) int32: the memory of whichever of those the tiles multiply


def empty_point(rounding: Rounding) -> Point:
    """Return room for a point, with zeros in the spare part of its last word."""
    d = len(rounding.frame.origin)
    words = np.zeros(rounding.width, np.int32)
    if rounding.levels:
        return Point(np.empty(d, np.float32), words.view(_LEVEL)[:d], words)
    return Point(words.view(np.float32), np.empty(d, _LEVEL), words)


@reordering
def _squared_length(values: HostArray) -> float:
    total = 0.0
    for k in range(len(values)):
        total += np.float64(values[k]) * np.float64(values[k])
    return total


@jitable
def _largest_magnitude(values: HostArray) -> float:
    bits = np.int32(0)  # Magnitudes order as their bits do, and integers vectorise.
    for k in range(len(values)):
        bits = max(bits, np.int32(np.float32(values[k]).view(np.int32) & 0x7FFFFFFF))
    return float(np.int32(bits).view(np.float32))


@reordering
def _quantise(point: Point, scale: np.float32) -> tuple[float, float, float]:
    """Write the nearest integers. Return their sum, its square's, and the squared error."""
    coordinates, integers = point.coordinates, point.integers
    inverse = np.float32(1) / scale
    error = np.float32(0)
    total = squares = np.int32(0)
    for k in range(len(coordinates)):
        level = np.rint(coordinates[k] * inverse)
        missed = coordinates[k] - level * scale
        error += missed * missed
        whole = np.int32(level)
        integers[k] = whole
        # numba would widen these sums to 64 bits, and halve the lanes.
        total = np.int32(total + whole)
        squares = np.int32(squares + whole * whole)
    return float(total), float(squares), float(error)


@kernel
def round_point(
    clusters: Clusters, i: int, rounding: Rounding, point: Point, table: HostArray, slot: int
) -> None:
    """Round cluster ``i`` into ``point``, and write its terms to a column of a table."""
    frame, coordinates, mean = rounding.frame, point.coordinates, clusters.mean[i]
    d = len(coordinates)
    for k in range(d):
        coordinates[k] = max(-_CLAMP, min(_CLAMP, (mean[k] - frame.origin[k]) * frame.scale))
    growth = 1.01 * math.expm1((d + 2) * UNIT)  # of the error in a float32 sum
    if rounding.levels:
        scale = np.float32(max(_largest_magnitude(coordinates), 1e-12) / rounding.levels)
        total, squares, error = _quantise(point, scale)
        norm: float = squares * np.float64(scale) ** 2
        move = math.sqrt(error) * (1 + growth)
        shrunk = norm * (1 - 16 * UNIT)
    else:
        scale, total, move = np.float32(1), 0.0, 0.0
        norm = _squared_length(coordinates)
        shrunk = norm * (1 - 16 * UNIT - growth)
    length = math.sqrt(norm) + move
    # Float32 itself moves a point, as do its residual and anything that underflows.
    residual = min(frame.residual + 1e-30 * d, 1e20)
    move += 4 * UNIT * length + math.sqrt(residual)

    offset, inverse_weight = terms(rounding.cost, clusters.weight[i], clusters.sse[i])
    inverse_weight /= frame.typical_inverse_weight
    if inverse_weight > LARGEST_INVERSE_WEIGHT:
        move, length = 1e12, 1e18  # So light a cluster is bounded by its offset alone.
    table[SCREEN, slot] = (1 - rounding.slack) * shrunk - 2 * move * move / rounding.slack
    table[NORM, slot] = shrunk
    table[MOVE, slot] = move * (1 + 2 * UNIT)
    table[SCALE, slot] = scale
    table[SUM, slot] = total
    table[BOX_ERROR, slot] = 16 * UNIT * length * length + 4 * residual / UNIT
    table[OFFSET, slot] = min(offset * frame.cost_scale, 1e20)
    table[INVERSE_WEIGHT, slot] = min(max(inverse_weight, 1e-9), LARGEST_INVERSE_WEIGHT)


@kernel
def pack_targets(
    targets: PointSet, slots: HostArray, rounding: Rounding, point: Point, out: Panels
) -> None:
    """Round the targets in some slots into their lanes, and grow their panels' boxes."""
    bias_bits = BIAS_BITS if rounding.levels else 0
    for slot in slots:
        round_point(targets.clusters, targets.ids[slot], rounding, point, out.terms, slot)
        out.groups[slot] = targets.groups[slot]
        panel, lane = slot // F32_LANES, as_unsigned(slot % F32_LANES)
        words = out.words[panel]
        for k in range(len(point.words)):
            words[k, lane] = point.words[k] ^ bias_bits
        low, high = out.boxes[panel, 0], out.boxes[panel, 1]
        for k in range(len(low)):
            low[k] = min(low[k], point.coordinates[k])
            high[k] = max(high[k], point.coordinates[k])
