"""Approximate first neighbours: the shared search, over only the cells that a row is near.

Points fall into k-means cells. Each searches its own, and finds a neighbour at some distance r.
A nearer one can lie only in a cell whose border is within r. Most lie well within that, so a
cell is probed if its border is within a share of r, and an exact sample chooses the share.
"""

import math
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.arrays import arange, full, gather, is_sparse, namespace
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import DISTANCE, Criterion
from gpuclust._core.metrics import rooted
from gpuclust._core.search import FEW_COLUMNS, PointSet
from gpuclust._neighbors.nearest import exact_neighbors, nearest_among
from gpuclust._neighbors.search import pair_costs, search
from gpuclust._typing import Array, HostArray

#: With fewer points, or in few columns, the exact search is as quick.
FEWEST = 20_000
#: Past this share of the cells it is quicker too, as it uses each distance twice.
MOST_PROBED = 0.3
_AIM = 0.975  # of the sample, which leaves room for its error above 95%
_SAMPLE, _TRAINING, _ITERATIONS = 768, 48, 4  # rows; rows a cell; of k-means
_PENDING = 1 << 24  # probes


def approximate_neighbors(
    points: Clusters, ids: Array, asking: Array | None, criterion: Criterion, seed: int
) -> tuple[Array, Array, Array]:
    """Stand in for ``exact_neighbors``, and be right for about 97% of the points."""
    has_cells = criterion.cost == DISTANCE and not is_sparse(points.mean)
    if ids.shape[0] < FEWEST or points.mean.shape[1] <= FEW_COLUMNS or not has_cells:
        return exact_neighbors(points, ids, asking, criterion)
    rng, backend, xp = np.random.default_rng(seed), backend_of(ids), namespace(ids)
    n = points.mean.shape[0]
    centres = _k_means(points.mean, ids, rng)
    home = nearest_among(from_rows(points.mean), from_rows(centres))[0]
    cells = _split(ids, gather(home, ids), centres.shape[0])
    sides = [PointSet(points, cell, cell) for cell in cells]
    neighbor, cost = full(n, -1, ids), full(n, math.inf, ids)
    for side in sides:
        if side.ids.shape[0] > 1:
            found = search(side, side, criterion)
            neighbor = backend.put(neighbor, side.ids, found.neighbor)
            cost = backend.put(cost, side.ids, found.cost)

    radius = xp.minimum(
        rooted(cost, 1.0 if math.isinf(criterion.power) else criterion.power), 1e100
    )
    sample = gather(ids, asarray_like(rng.choice(ids.shape[0], _SAMPLE, replace=False), ids))
    truth = _exactly(points, sample, ids, criterion, gather(cost, sample))[0]
    known = gather(points.mean, sample), centres, gather(home, sample), gather(home, truth)
    share, probed = _forecast(*map(to_host, (*known, gather(radius, sample))))
    if probed > MOST_PROBED:
        return exact_neighbors(points, ids, asking, criterion)
    reach = share * radius
    wanted = None if asking is None else backend.put(full(n, False, ids), asking, asking >= 0)
    pending: list[tuple[Array, Array]] = []
    for own, cell in enumerate(cells):
        if wanted is not None:
            cell = gather(cell, backend.select(gather(wanted, cell))[0])
        pending += _probes(points.mean, centres, own, cell, reach)
        if own + 1 == len(cells) or sum(rows.shape[0] for rows, _ in pending) > _PENDING:
            rows, goals = (xp.concat(column) for column in zip(*pending, strict=True))
            for side, queries in zip(sides, _split(rows, goals, len(sides)), strict=True):
                neighbor, cost = _improved(neighbor, cost, queries, side, criterion)
            pending = []
    asking = ids if asking is None else asking
    return asking, gather(neighbor, asking), gather(cost, asking)


def recall(points: Clusters, link: Array, power: float, seed: int, cost: int = DISTANCE) -> float:
    """Return the share of a fresh sample whose link is to a point as near as any."""
    n, criterion = link.shape[0], Criterion(cost, power)
    rng = np.random.default_rng([seed, 1])
    sample = asarray_like(rng.choice(n, min(n, _SAMPLE), replace=False), link)
    found = pair_costs(points, sample, points, gather(link, sample), criterion)
    sample, found = (
        gather(part, backend_of(link).select(found > 0)[0]) for part in (sample, found)
    )
    if sample.shape[0] == 0:
        return 1.0
    least = _exactly(points, sample, arange(n, link), criterion, found)[1]
    return 1 - int(to_host(least < found).sum()) / min(n, _SAMPLE)


def _exactly(
    points: Clusters, sample: Array, ids: Array, criterion: Criterion, upper_bound: Array
) -> tuple[Array, Array]:
    found = search(
        PointSet(points, sample, sample), PointSet(points, ids, ids), criterion, 1, upper_bound
    )
    return found.neighbor, found.cost


def _k_means(means: Array, ids: Array, rng: np.random.Generator) -> Array:
    """Return centres for cells of about ``4 sqrt(n)`` points, trained on a sample on the host."""
    k = max(8, math.isqrt(ids.shape[0]) // 4)
    chosen = asarray_like(rng.choice(ids.shape[0], k * _TRAINING, replace=False), ids)
    rows = to_host(gather(means, gather(ids, chosen)))
    origin, centres = rows[0].copy(), rows[:k] - rows[0]
    rows = rows - origin
    for _ in range(_ITERATIONS):
        labels = nearest_among(from_rows(rows), from_rows(centres))[0]
        sizes = np.bincount(labels)
        sizes = sizes[sizes > 0]
        sums = np.add.reduceat(rows[np.argsort(labels, kind="stable")], np.cumsum(sizes) - sizes)
        centres = sums / sizes[:, None]
    return asarray_like(np.unique(centres + origin, axis=0), ids)


def _split(values: Array, labels: Array, count: int) -> list[Array]:
    """Return the values of each label, with one wait."""
    order = backend_of(labels).grouped(labels)[0]
    edges = namespace(labels).searchsorted(gather(labels, order), arange(count + 1, labels))
    values, bounds = gather(values, order), to_host(edges).tolist()
    return [values[start:stop] for start, stop in pairwise(bounds)]


def _forecast(
    rows: HostArray, centres: HostArray, ours: HostArray, theirs: HostArray, radius: HostArray
) -> tuple[float, float]:
    """Return the share of its radius that a row must look, and of the cells that it will probe.

    The sampled rows are in the cells ``ours``, and their true neighbours in ``theirs``.
    """
    own, lengths = np.arange(len(rows)), np.maximum(cdist(centres, centres)[ours], 1e-150)
    d2 = cdist(rows, centres, "sqeuclidean")
    with np.errstate(over="ignore"):
        shares = (d2 - d2[own, ours][:, None]) / (2 * lengths) / np.maximum(radius, 1e-150)[:, None]
    needed = max(float(np.quantile(shares[own, theirs], _AIM, method="higher")), 1e-6)
    return needed, float(np.mean(shares <= needed))


def _probes(
    means: Array, centres: Array, own: int, cell: Array, reach: Array
) -> list[tuple[Array, Array]]:
    """Return the rows of a cell, and the other cells whose border is within their reach."""
    xp, k, probes = namespace(cell), centres.shape[0], []
    steps = centres - centres[own, :]
    lengths = xp.maximum(xp.linalg.vector_norm(steps, axis=1), 1e-150)
    borders = xp.where(arange(k, cell) == own, math.inf, lengths / 2)
    for span in block_slices(cell.shape[0], k + means.shape[1], cell):
        rows = cell[span]
        ahead = (gather(means, rows) - centres[own, :]) @ (steps / lengths[:, None]).T
        ahead += gather(reach, rows)[:, None]
        (pairs,) = backend_of(cell).select(xp.reshape(ahead >= borders, (-1,)))
        probes.append((gather(rows, pairs // k), pairs % k))
    return probes


def _improved(
    neighbor: Array, cost: Array, queries: Array, cell: PointSet, criterion: Criterion
) -> tuple[Array, Array]:
    """Search one more cell for some queries."""
    if queries.shape[0] == 0 or cell.ids.shape[0] == 0:
        return neighbor, cost
    xp, put = namespace(queries), backend_of(queries).put
    old, least = gather(neighbor, queries), gather(cost, queries)
    new, found, _ = search(PointSet(cell.clusters, queries, queries), cell, criterion, 1, least)
    wins = (found < least) | ((found == least) & (new < old) & (new >= 0))
    neighbor = put(neighbor, queries, xp.where(wins, new, old))
    return neighbor, put(cost, queries, xp.where(wins, found, least))
