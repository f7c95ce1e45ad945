"""The two sums in a cost between clusters of rows. Neither kernel may fuse.

Each sum runs first to last, so a program takes several clusters in step, a member at a time.
"""

import triton
import triton.language as tl

from gpuclust._backends.cuda.kernels.formulas import EUCLIDEAN, MINKOWSKI, combined, powered


@triton.jit
def _rooted(d2: tl.tensor, degree: tl.tensor, NORM: tl.constexpr) -> tl.tensor:
    if NORM == MINKOWSKI:
        d2 = powered(d2, 1.0 / degree, NORM)
    elif NORM == EUCLIDEAN:
        d2 = tl.where(degree == 2, tl.sqrt(d2), d2)
    return d2


@triton.jit
def _folded(total: tl.tensor, value: tl.tensor, share: tl.tensor, complete: tl.tensor) -> tl.tensor:
    return tl.where(complete != 0, tl.maximum(total, value), total + value * share)


@triton.jit
def reduce_queries(
    queries: tl.tuple,
    by_size: tl.tensor,
    targets: tl.tuple,
    inner: tl.tensor,
    d: tl.tensor,
    power: tl.tensor,
    degree: tl.tensor,
    complete: tl.tensor,
    NORM: tl.constexpr,
    CLUSTERS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Write the (query clusters, target rows) inner sums.

    ``by_size`` orders the queries, so that those in one program end at about the same step.
    """
    # Programs that run together share their target rows, which so stay in cache.
    down = tl.cdiv(queries.n_clusters, CLUSTERS)
    places = (tl.program_id(0) % down) * CLUSTERS + tl.arange(0, CLUSTERS)
    rows = (tl.program_id(0) // down).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    clusters = tl.load(by_size + tl.minimum(places, queries.n_clusters - 1))
    start = tl.load(queries.start + clusters)
    size = tl.load(queries.size + clusters)
    total = tl.zeros((CLUSTERS, ROWS), tl.float64)
    for position in range(tl.max(size)):
        members = start + tl.minimum(position, size - 1)
        ours = queries.columns + members
        theirs = targets.columns + tl.minimum(rows, targets.n_rows - 1)
        ours, theirs = tl.broadcast(ours[:, None], theirs[None, :])
        d2 = tl.zeros((CLUSTERS, ROWS), tl.float64)
        for k in range(d):
            our_values = tl.load(ours + k * queries.n_rows.to(tl.int64))
            their_values = tl.load(theirs + k * targets.n_rows.to(tl.int64))
            d2 = combined(d2, powered(their_values - our_values, power, NORM), NORM)
        distance = _rooted(d2, degree, NORM)
        share = tl.load(queries.shares + members)[:, None]
        total = tl.where(
            (position < size)[:, None], _folded(total, distance, share, complete), total
        )
    inside = (places < queries.n_clusters)[:, None] & (rows < targets.n_rows)[None, :]
    tl.store(inner + clusters[:, None] * targets.n_rows + rows[None, :], total, inside)


@triton.jit
def reduce_targets(
    inner: tl.tensor,
    q: tl.tensor,
    targets: tl.tuple,
    out: tl.tensor,
    complete: tl.tensor,
    QUERIES: tl.constexpr,
    CLUSTERS: tl.constexpr,
) -> None:
    """Reduce ``q`` rows of inner sums to the (q, target clusters) costs."""
    across = tl.cdiv(targets.n_clusters, CLUSTERS)
    queries = (tl.program_id(0) // across).to(tl.int64) * QUERIES + tl.arange(0, QUERIES)
    clusters = (tl.program_id(0) % across) * CLUSTERS + tl.arange(0, CLUSTERS)
    start = tl.load(targets.start + clusters, clusters < targets.n_clusters, 0)
    size = tl.load(targets.size + clusters, clusters < targets.n_clusters, 0)
    firsts = inner + tl.minimum(queries, q - 1)[:, None] * targets.n_rows + start[None, :]
    total = tl.zeros((QUERIES, CLUSTERS), tl.float64)
    for position in range(tl.max(size)):
        # A cluster that has ended adds zeros, which change neither a sum nor a maximum.
        values = tl.load(firsts + position, (position < size)[None, :], 0.0)
        share = tl.load(targets.shares + start + position, position < size, 0.0)
        total = _folded(total, values, share[None, :], complete)
    inside = (queries < q)[:, None] & (clusters < targets.n_clusters)[None, :]
    tl.store(out + queries[:, None] * targets.n_clusters + clusters[None, :], total, inside)
