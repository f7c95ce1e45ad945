"""Launch the search kernels, and combine what their programs find."""

import math

from gpuclust._backends import portable
from gpuclust._backends.contract import SAFETY, Found, Shortlist, Side, still_open
from gpuclust._backends.cuda import kernels, launch
from gpuclust._backends.cuda.rounding import SLACK, in_float16, in_float64, padded
from gpuclust._backends.portable.exact import cheapest
from gpuclust._model.arrays import arange, device, full, gather, namespace
from gpuclust._model.criteria import DISTANCE, Criterion
from gpuclust._model.frame import frame_of
from gpuclust._model.metrics import rooted
from gpuclust._typing import Array

_ALWAYS_EXACT = 6  # columns: float16 cannot tell close neighbours apart in so few
# Sized so that a tile stays in registers, and in the 99 kB of shared memory of small cards.
_ROWS, _COLUMNS, _RUN, _EXACT_TILE = 128, 64, 16, 32
_MARGIN = 1 - 2.0**-19  # for the float32 arithmetic of the criterion


def _shares(tiles: int, blocks: int, like: Array) -> tuple[int, int]:
    """Split the blocks so that few queries still fill the card; return the count and size."""
    size = -(-blocks // max(1, 4 * launch.card(like).processors // tiles))
    return -(-blocks // size), size


def _ceilings(ceiling: Array | None, q: int, rows: int, like: Array) -> Array:
    """Pad the ceilings with zeros, so that spare rows ask for nothing."""
    given = full(q, math.inf, like) if ceiling is None else ceiling
    return namespace(like).concat([given, full(-q % rows, 0.0, like)])


def scan(
    queries: Side, targets: Side, criterion: Criterion, k: int, ceiling: Array | None
) -> tuple[Found, Array | None]:
    """Shortlist on the tensor cores, and verify."""
    xp, on = namespace(targets.ids), device(targets.ids)
    q, d = queries.ids.shape[0], targets.clusters.mean.shape[1]
    if not criterion.is_product:
        return portable.scan(queries, targets, criterion, k, ceiling)
    if d <= _ALWAYS_EXACT:
        return rescan(queries, targets, criterion, 1, ceiling), None
    k = 4 if k <= 4 else 8
    step = max(16, 1 << (d - 1).bit_length()) if d <= 128 else 64
    width, frame = d + -d % step, frame_of(targets.clusters, targets.ids, criterion.cost)
    ours = in_float16(queries, frame, criterion.cost, _ROWS, width)
    theirs = in_float16(targets, frame, criterion.cost, _RUN * _COLUMNS, width)
    factor = frame.factors[:1] ** 2 * frame.factors[1]
    limits = _ceilings(ceiling, q, _ROWS, factor) * factor * (1 + 2.0**-14) + 1e-30
    limits = xp.astype(xp.where(limits < 1e38, limits, math.inf), xp.float32)
    limits[q:] = 0
    # Clearing the low bits makes a ceiling a key like any other.
    limits = (limits.view(xp.int32) & -_COLUMNS).view(xp.float32)

    tiles, blocks = ours.boxes.shape[1], theirs.boxes.shape[1]
    shares, size = _shares(tiles, blocks, factor)
    keys = xp.empty((shares, tiles * _ROWS, k), dtype=xp.float32, device=on)
    places = xp.empty(keys.shape, dtype=xp.int32, device=on)
    constants = {"WIDTH": width, "STEP": step, "ROWS": _ROWS, "COLUMNS": _COLUMNS}
    constants |= {"RUN": _RUN, "K": k, "PLAIN": criterion.cost == DISTANCE}
    options = (*constants.items(), ("SLACK", SLACK))
    build = launch.Build(kernels.filter_kernel, options, fused=True)
    arrays = *ours, *theirs, limits, factor, keys, places
    launch.launch(build, (tiles, shares), *arrays, tiles, blocks, size, d)

    keys, places = (xp.reshape(xp.moveaxis(out[:, :q], 0, 1), (q, -1)) for out in (keys, places))
    order = xp.argsort(keys, axis=1)[:, :k]
    bounds = xp.astype(xp.take_along_axis(keys, order, axis=1), xp.float64) * (_MARGIN / factor)
    places = xp.take_along_axis(places, order, axis=1)
    shortlist = Shortlist(
        xp.where(places >= 0, gather(targets.ids, places), -1), bounds, bounds[:, -1].copy()
    )
    found = portable.verify(queries.clusters, queries.ids, targets.clusters, shortlist, criterion)
    return found, still_open(found, ceiling)


def rescan(
    queries: Side, targets: Side, criterion: Criterion, k: int, ceiling: Array | None
) -> Found:
    """Search in float64. The shortlist holds the winner alone."""
    if not criterion.is_product:
        return portable.rescan(queries, targets, criterion, k, ceiling)
    xp, q, like = namespace(targets.ids), queries.ids.shape[0], targets.ids
    d = targets.clusters.mean.shape[1]
    residuals = any(
        side.clusters.residual.shape == side.clusters.mean.shape for side in (queries, targets)
    )
    ours, theirs = (
        in_float64(side, criterion.cost, _EXACT_TILE, residuals) for side in (queries, targets)
    )
    ranks = padded(gather(targets.clusters.rank, targets.ids), _EXACT_TILE)
    tiles, blocks = ours.boxes.shape[1], theirs.boxes.shape[1]
    shares, size = _shares(tiles, blocks, like)
    costs, places = (full((shares, tiles * _EXACT_TILE), value, like) for value in (0.0, 0))
    constants = {"ROWS": _EXACT_TILE, "COLUMNS": _EXACT_TILE, "SPAN": 1 << (d - 1).bit_length()}
    options = (*constants.items(), ("RESIDUALS", residuals))
    arrays = *ours, *theirs, _ceilings(ceiling, q, _EXACT_TILE, like), ranks, costs, places
    build = launch.Build(kernels.exact_kernel, options)
    launch.launch(build, (tiles, shares), *arrays, tiles, blocks, size, d)

    costs, places = costs[:, :q].T, places[:, :q].T
    ids = xp.where(places >= 0, gather(targets.ids, places), -1)
    partner, cost = cheapest(ids, costs, targets.clusters.rank)
    floor = xp.min(costs, axis=1) * SAFETY
    ids = xp.where(arange(k, like) == 0, partner[:, None], -1)
    return Found(partner, cost, Shortlist(ids, floor[:, None] + full(k, 0.0, like), floor))


def distances(x: Array, y: Array, power: float, degree: float) -> Array:
    """Return the matrix of ``d2 ** (1 / degree)``."""
    if power != 2:
        return portable.distances(x, y, power, degree)
    (n, d), m, tile = x.shape, y.shape[0], 64
    out = namespace(x).empty((n, m), dtype=x.dtype, device=device(x))
    build = launch.Build(kernels.distance_kernel, (("TILE", tile),))
    grid = -(-n // tile) * -(-m // tile)
    launch.launch(build, (grid, 1), x.T.copy(order="C"), y.T.copy(order="C"), out, n, m, d)
    return rooted(out, degree)
