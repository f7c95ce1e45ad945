"""Round clusters to float32, in the layout that tiles read.

For rounded points a and b, the true squared distance is at least
``(1 - 16 u)(|a|^2 + |b|^2) - 2 a.b - 2 d u |a| |b|`` as float32 computes it: the last term is for
the product's rounding, and moving the points accounts for ``4 u``. Norms are stored shrunk, and
lengths scaled, so a tile entry becomes a lower bound in two multiply-adds.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.frame import Frame
from gpuclust._core.criteria import terms
from gpuclust._core.search import PointSet
from gpuclust._jit import kernel, reordering
from gpuclust._native.simd import F32_LANES
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

UNIT = 2.0**-24
NORM, OFFSET, INVERSE_WEIGHT, ERROR_BOUND, LENGTH = range(5)
# Clamping coordinates only brings points closer, so bounds stay true and nothing overflows.
_CLAMP = 1e10


class Panels(NamedTuple):
    """``p`` panels of ``F32_LANES`` clusters, one to a lane."""

    points: HostArray  # (p, d, F32_LANES) float32
    #: (5, p F32_LANES) float32: the shrunk norm, infinite in spare lanes; the criterion's terms;
    #: what rounding can add to a squared distance from here, beyond a share of it; the scaled
    #: length.
    terms: HostArray
    groups: HostArray  # (p F32_LANES,) int32
    boxes: HostArray  # (p, 2, d) float32


def empty_panels(count: int, d: int) -> Panels:
    """Return room for ``count`` clusters."""
    p = -(-count // F32_LANES)
    return Panels(
        aligned((p, d, F32_LANES), np.float32),
        aligned((5, p * F32_LANES), np.float32),
        np.empty(p * F32_LANES, np.int32),
        np.empty((p, 2, d), np.float32),
    )


@reordering
def _squared_norm(row: HostArray) -> float:
    total = 0.0
    for k in range(len(row)):
        total += np.float64(row[k]) * np.float64(row[k])
    return total


@kernel
def pack(
    side: PointSet,
    frame: Frame,
    cost: int,
    start: int,
    stop: int,
    out: Panels,
    first: int,
    rows: HostArray,
    rows_only: bool,
) -> None:
    """Round ``side[start:stop]`` into the panels from ``first`` on.

    ``rows`` is (a multiple of F32_LANES, d) float32, and gets the same points row by row, wrapping
    around. ``rows_only`` leaves out the panels' points and boxes.

    Costs in this frame are the true ones times ``scale^2 x typical inverse_weight``.
    """
    clusters, centre, d = side.clusters, frame.origin, len(frame.origin)
    scale, typical, residual = frame.scale, frame.typical_inverse_weight, frame.residual
    fixed = min(residual / UNIT + 1e-30, 1e30)
    growth = 1.01 * math.expm1(d * UNIT)
    for skipped in range(0, stop - start, F32_LANES):
        panel, top = first + skipped // F32_LANES, skipped % len(rows)
        low, high = out.boxes[panel, 0], out.boxes[panel, 1]
        for k in range(d):
            low[k], high[k] = math.inf, -math.inf
        for lane in range(F32_LANES):
            place = min(start + skipped + lane, stop - 1)
            i, row, slot = side.ids[place], rows[top + lane], panel * F32_LANES + lane
            point = clusters.mean[i]
            for k in range(d):
                row[k] = max(-_CLAMP, min(_CLAMP, (point[k] - centre[k]) * scale))
            for k in range(0 if rows_only else d):
                low[k], high[k] = min(low[k], row[k]), max(high[k], row[k])
            norm = _squared_norm(row)
            offset, inverse_weight = terms(cost, clusters.weight[i], clusters.sse[i])
            shrunk = norm * (1 - 16 * UNIT) - 2 * fixed
            out.terms[NORM, slot] = shrunk if place == start + skipped + lane else math.inf
            out.terms[OFFSET, slot] = min(offset * scale * scale * typical, 1e30)
            out.terms[INVERSE_WEIGHT, slot] = max(inverse_weight / typical, 1e-9)
            out.terms[ERROR_BOUND, slot] = 16 * UNIT * norm + 4 * fixed
            out.terms[LENGTH, slot] = math.sqrt(2 * growth * norm)
            out.groups[slot] = side.groups[place]
        block, points = rows[top : top + F32_LANES], out.points[panel]
        for lane in range(0, 0 if rows_only else F32_LANES, 4):
            a, b, c, e = block[lane], block[lane + 1], block[lane + 2], block[lane + 3]
            for k in range(d):
                column = points[k, lane:]
                column[0], column[1], column[2], column[3] = a[k], b[k], c[k], e[k]
