"""Round clusters to float16 or float32, and measure how far that moves each.

With ``p`` the squared distance between two rounded points, less the error of summing it, and
``m`` the sum of their moves, the true distance is at least ``sqrt(p) - m``. That needs a root, so
tiles are first tested by the looser ``(1 - t) p - m^2 / t``, in which each point has a term of its
own. Under the cityblock and Chebyshev distances the bound is just ``p - m``.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.boxes import is_stale, tile_ids
from gpuclust._backends.cuda.kernels.formulas import (
    EUCLIDEAN,
    INFINITY,
    combined,
    powered,
    reduced,
    terms,
)
from gpuclust._typing import Array

#: The ``t`` above.
SLACK = tl.constexpr(2.0**-9)
_STEP = tl.constexpr(16)  # columns
# Clamping coordinates only brings points closer, so bounds stay true. With these limits, no cost
# in the frame passes 1e27, and no product of terms leaves the range of float32.
_LARGEST_HALF = tl.constexpr(6e4)
_LARGEST_SINGLE = tl.constexpr(1e7)
_LARGEST_OFFSET = tl.constexpr(1e20)
_LEAST_INVERSE_WEIGHT = tl.constexpr(1e-7)
_LARGEST_INVERSE_WEIGHT = tl.constexpr(1e9)
_ANYWHERE = tl.constexpr(1e12)  # a move that makes every distance's bound 0


class Rounded(NamedTuple):
    """Rounded clusters, padded to whole tiles. All but the points are float32, of that length."""

    points: Array  # (padded, width) float16, or (d, padded) float32
    padded: int
    screen: Array  # the point's term in the looser test; infinite where there is no cluster
    norm: Array  # its squared length, less what the tensor cores can lose of a product
    move: Array
    offset: Array
    inverse_weight: Array
    weight: Array


@triton.jit
def round_clusters(
    clusters: tl.tuple,
    tiles: tl.tuple,
    frame: tl.tuple,
    out: tl.tuple,
    width: tl.tensor,
    COST: tl.constexpr,
    NORM: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Round each stale tile, with zeros in the columns from ``d`` to ``width``."""
    HALF: tl.constexpr = out.points.dtype.element_ty == tl.float16
    LARGEST: tl.constexpr = _LARGEST_HALF if HALF else _LARGEST_SINGLE
    if is_stale(tiles):
        positions, ids = tile_ids(tiles, ROWS)
        live = ids >= 0
        d = clusters.d
        squared_length = tl.zeros((ROWS,), tl.float64)
        move = tl.zeros((ROWS,), tl.float64)
        for first in range(0, width, _STEP):
            columns = first + tl.arange(0, _STEP)[None, :]
            present = live[:, None] & (columns < d)
            mean = tl.load(clusters.mean + ids[:, None] * d + columns, present, 0.0)
            origin = tl.load(frame.origin + columns, columns < d, 0.0)
            exact = tl.where(present, (mean - origin) * frame.scale, 0.0)
            exact = tl.maximum(tl.minimum(exact, LARGEST), -LARGEST)
            point = exact.to(tl.float32).to(out.points.dtype.element_ty)
            if HALF:
                addresses = positions[:, None] * width + columns
            else:
                addresses = columns.to(tl.int64) * out.padded + positions[:, None]
            tl.store(out.points + addresses, point, columns < width)
            rounded = point.to(tl.float32).to(tl.float64)
            squared_length += tl.sum(rounded * rounded, 1)
            move = combined(move, reduced(powered(exact - rounded, 0.0, NORM), 1, NORM), NORM)

        # Residuals, and the subtraction of the origin, move a point a little further.
        unseen = tl.sqrt(squared_length) * 2.0**-48 + tl.sqrt(frame.residual)
        if NORM == EUCLIDEAN:
            move = tl.sqrt(move) + unseen
        else:
            move += unseen * d
        weight = tl.load(clusters.weight + ids, live, 1.0)
        offset, inverse_weight = terms(COST, weight, tl.load(clusters.sse + ids, live, 0.0))
        inverse_weight = tl.where(live, inverse_weight / frame.typical_inverse_weight, 1.0)
        move = tl.minimum(move * (1 + 2.0**-20) + 1e-12, _ANYWHERE)
        move = tl.where(inverse_weight > _LARGEST_INVERSE_WEIGHT, _ANYWHERE, move)
        if HALF:
            # Tensor cores truncate as they accumulate, by up to two last places a column.
            norm = squared_length * (1 - (d + 16).to(tl.float64) * 2.0**-22)
        else:
            norm = squared_length * 0.0  # Float32 tiles take differences, and need no lengths.
        if NORM == EUCLIDEAN:  # noqa: SIM108
            screen = (1 - SLACK) * norm - (2 / SLACK) * move * move
        else:
            screen = -2 * move

        tl.store(out.screen + positions, tl.where(live, screen, INFINITY))
        tl.store(out.norm + positions, tl.where(live, norm, INFINITY))
        tl.store(out.move + positions, move)
        tl.store(out.offset + positions, tl.minimum(offset * frame.cost_scale, _LARGEST_OFFSET))
        tl.store(
            out.inverse_weight + positions,
            tl.minimum(tl.maximum(inverse_weight, _LEAST_INVERSE_WEIGHT), _LARGEST_INVERSE_WEIGHT),
        )
        tl.store(out.weight + positions, tl.minimum(weight, 1e38))
