"""Blocks of costs between clusters of rows, shared among threads."""

import math

import numpy as np

from gpuclust._core.members import Members, Reduction, spans_of_rows
from gpuclust._native.member_costs import empty_tile, fill_costs
from gpuclust._native.pairwise import distance_matrix, mirrored, padded
from gpuclust._native.threads import aligned, each
from gpuclust._typing import HostArray

_BAND = 512  # query rows in a task, over which the packing of its targets is spread


def _work(points: HostArray, pairs: float) -> float:
    return pairs * (points.shape[1] + 12) / 32


def _fill_blocks(
    points: HostArray,
    members: Members,
    queries: HostArray,
    targets: HostArray,
    reduction: Reduction,
    out: HostArray,
    places: HostArray,
    above_diagonal: bool,
) -> None:
    """Share ``fill_costs`` among threads, in blocks of about the same work."""
    query_sizes = members.size[queries]
    target_sizes = members.size[targets]
    target_spans = spans_of_rows(target_sizes, max(256, min(len(points) // 8, 8192)))
    blocks = [
        (band, slice(max(span.start, band.start + 1 if above_diagonal else 0), span.stop))
        for band in spans_of_rows(query_sizes, _BAND)
        for span in target_spans
        if not above_diagonal or span.stop > band.start + 1
    ]

    def fill(block: tuple[slice, slice]) -> None:
        band, span = block
        tile = empty_tile(points.shape[1])
        fill_costs(
            *(points, members, queries[band], targets[span], reduction),
            *(tile, out, places[band], span.start),
        )

    each(fill, blocks, _work(points, float(query_sizes.sum()) * float(target_sizes.sum())))


def cluster_costs(
    points: HostArray,
    members: Members,
    queries: HostArray,
    targets: HostArray,
    reduction: Reduction,
    out: HostArray,
    places: HostArray,
) -> None:
    """Write each query's costs with the targets to the start of its row, ``out[places]``."""
    _fill_blocks(points, members, queries, targets, reduction, out, places, False)


def cluster_matrix(
    points: HostArray, members: Members, clusters: HostArray, reduction: Reduction
) -> HostArray:
    """Return the (m, padded m) matrix of costs, with the earlier of each pair as the query."""
    m = len(clusters)
    if m == len(points):
        rows = members.rows[members.start[clusters]]
        in_order = (rows[1:] > rows[:-1]).all()
        return distance_matrix(points if in_order else points[rows], *reduction[:2])
    matrix = aligned((m, padded(m)), np.float64)
    _fill_blocks(points, members, clusters, clusters, reduction, matrix, np.arange(m), True)
    matrix[:, m:] = math.inf
    np.fill_diagonal(matrix, 0.0)
    return mirrored(matrix)
