"""The package's formulas inside Triton, and the deciding float64 distance."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import triton
import triton.language as tl

from gpuclust._core import clusters, criteria
from gpuclust._core.clusters import Clusters
from gpuclust._typing import Array

INFINITY = tl.constexpr(math.inf)
#: The kinds of distance that a kernel is compiled for. Minkowski's power comes at run time.
MINKOWSKI = tl.constexpr(0)
CITYBLOCK = tl.constexpr(1)
EUCLIDEAN = tl.constexpr(2)
CHEBYSHEV = tl.constexpr(3)

DISTANCE = tl.constexpr(criteria.DISTANCE)
WARD = tl.constexpr(criteria.WARD)
INTER = tl.constexpr(criteria.INTER)
INTRA = tl.constexpr(criteria.INTRA)
DENSITY = tl.constexpr(criteria.DENSITY)
DICE = tl.constexpr(criteria.DICE)
Operand = tl.tensor  # Triton looks up the names in the formulas' annotations.


def _ported(function: Callable[..., Any]) -> Any:
    """Compile the very function that the CPU runs, with the names that it uses found here."""
    return triton.jit(FunctionType(function.__code__, globals()))


terms = _ported(criteria.terms)
pair_cost = _ported(criteria.pair_cost)
finish = _ported(criteria.finish)
merge_cost = _ported(criteria.merge_cost)
difference = _ported(clusters.difference)
moved = _ported(clusters.moved)
raised = _ported(clusters.raised)


def norm_of(power: float) -> int:
    """Return the kind of distance that has a power."""
    kinds = {1.0: CITYBLOCK, 2.0: EUCLIDEAN, math.inf: CHEBYSHEV}
    return int(kinds.get(power, MINKOWSKI).value)


class KernelClusters(NamedTuple):
    """``Clusters``, with the sizes that a kernel cannot read from its pointers."""

    weight: Array
    mean: Array
    residual: Array
    sse: Array
    first_row: Array
    d: int
    residual_stride: int  # 0 if one row stands for all


def for_kernel(given: Clusters) -> KernelClusters:
    """Return clusters as the kernels take them."""
    rows, d = given.residual.shape
    return KernelClusters(*given, d, d if rows > 1 else 0)


@triton.jit
def _square_root(values: tl.tensor) -> tl.tensor:
    return tl.sqrt(values)


@triton.jit
def powered(gap: tl.tensor, power: tl.tensor, NORM: tl.constexpr) -> tl.tensor:
    """Return what one column's difference adds to ``d2``."""
    if NORM == EUCLIDEAN:
        return gap * gap
    if NORM == MINKOWSKI:
        return raised(tl.abs(gap), power, _square_root)
    return tl.abs(gap)


@triton.jit
def combined(a: tl.tensor, b: tl.tensor, NORM: tl.constexpr) -> tl.tensor:
    """Return ``d2`` over two sets of columns."""
    if NORM == CHEBYSHEV:
        return tl.maximum(a, b)
    return a + b


@triton.jit
def reduced(values: tl.tensor, AXIS: tl.constexpr, NORM: tl.constexpr) -> tl.tensor:
    """Return ``d2`` over an axis of columns, summed in any order."""
    if NORM == CHEBYSHEV:
        return tl.max(values, AXIS)
    return tl.sum(values, AXIS)


@triton.jit
def load_centres(given: tl.tuple, ids: tl.tensor, columns: tl.tensor) -> tl.tuple:
    """Return some columns of some clusters' means and residuals, with zeros past the last."""
    inside = columns[None, :] < given.d
    mean = tl.load(given.mean + ids[:, None] * given.d + columns[None, :], inside, 0.0)
    offsets = ids[:, None] * given.residual_stride + columns[None, :]
    return mean, tl.load(given.residual + offsets, inside, 0.0)


@triton.jit
def _strided_sums(
    pairs: tl.tuple,
    first: tl.tensor,
    power: tl.tensor,
    NORM: tl.constexpr,
    LANES: tl.constexpr,
    STRIDE: tl.constexpr,
    SPAN: tl.constexpr,
) -> tl.tensor:
    """Sum, in each lane, the columns ``first + lane``, ``first + lane + STRIDE``, and so on.

    A halving sum ends by adding the even terms' sum to the odd terms', and so on inwards.
    """
    a, i, b, j = pairs
    if STRIDE == SPAN:
        columns = first + tl.arange(0, LANES)
        mean_a, residual_a = load_centres(a, i, columns)
        mean_b, residual_b = load_centres(b, j, columns)
        total = powered(difference(mean_a, residual_a, mean_b, residual_b), power, NORM)
    else:
        total = tl.zeros((i.shape[0], LANES), tl.float64)
        # A loop of two turns, so that the recursion is compiled once for each depth.
        for start in range(first, tl.minimum(first + 2 * STRIDE, a.d), STRIDE):
            half = _strided_sums(pairs, start, power, NORM, LANES, 2 * STRIDE, SPAN)
            total = combined(total, half, NORM)
    return total


@triton.jit
def _halved(values: tl.tensor, NORM: tl.constexpr) -> tl.tensor:
    """Finish a halving sum across the lanes. A sum of two terms has only one order."""
    ROWS: tl.constexpr = values.shape[0]
    LANES: tl.constexpr = values.shape[1]
    if LANES == 1:
        total = tl.reshape(values, (ROWS,))
    else:
        total = _halved(reduced(tl.reshape(values, (ROWS, 2, LANES // 2)), 1, NORM), NORM)
    return total


@triton.jit
def distance(
    pairs: tl.tuple, power: tl.tensor, NORM: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr
) -> tl.tensor:
    """Return ``d2`` from each ``a[i]`` to ``b[j]``, as ``power_sum`` does, to the bit.

    ``pairs`` is ``(a, i, b, j)``, with int64 ids. ``SPAN`` is the number of columns, rounded up
    to a power of two, and ``LANES`` of them are read together. The kernel must not fuse.
    """
    sums = _strided_sums(pairs, tl.zeros((), tl.int32), power, NORM, LANES, LANES, SPAN)
    return _halved(sums, NORM)


@triton.jit
def exact_cost(
    pairs: tl.tuple,
    power: tl.tensor,
    COST: tl.constexpr,
    NORM: tl.constexpr,
    LANES: tl.constexpr,
    SPAN: tl.constexpr,
) -> tl.tensor:
    """Return the cost of merging each pair. The arguments are as for ``distance``."""
    a, i, b, j = pairs
    d2 = distance(pairs, power, NORM, LANES, SPAN)
    if COST == DISTANCE:
        return d2
    weight_a, sse_a = tl.load(a.weight + i), tl.load(a.sse + i)
    weight_b, sse_b = tl.load(b.weight + j), tl.load(b.sse + j)
    return merge_cost(COST, d2, weight_a, sse_a, weight_b, sse_b)
