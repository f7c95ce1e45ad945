"""Whole rows of distances on the host, for the points and metrics that dense tiles do not serve."""

import math

import numpy as np

from gpuclust._core.arrays import is_sparse
from gpuclust._core.bits import BIT_METRICS, EMPTY, are_bits, bit_distance
from gpuclust._core.metrics import Metric
from gpuclust._native.pairwise import as_columns, distance_rows, padded
from gpuclust._native.popcount import BitDistances
from gpuclust._native.postings import SparseDistances
from gpuclust._native.threads import aligned, each
from gpuclust._neighbors.by_metric import squared_lengths
from gpuclust._typing import Array, HostArray

_BAND = 32  # rows, which are turned from ``d2`` into distances while they are in cache


class DistanceRows:
    """The distances between transformed rows, under a metric whose power is 2.

    Between means of bits, a distance comes from the counts that a member of each has on average.
    """

    def __init__(self, points: Array, metric: Metric) -> None:
        self.points = points
        self.metric = metric
        self._bits = None
        if metric.n_bits and not is_sparse(points) and are_bits(points):
            self._bits = BitDistances(points, BIT_METRICS[str(metric.name)])
            return
        self._squares = SparseDistances(points) if is_sparse(points) else _DenseSquares(points)
        if metric.n_bits:
            lengths = squared_lengths(points)
            self._counts = lengths if is_sparse(points) else points.sum(axis=1) + EMPTY
            self._variances = np.maximum(self._counts - lengths, 0.0)

    def fill(self, ids: HostArray, out: HostArray, places: HostArray) -> None:
        """Write the distances of the rows ``ids`` at the start of ``out[places]``."""
        if self._bits is not None:
            self._bits.fill(ids, out, places)
            return
        n = len(self.points)

        def band(top: int) -> None:
            some = ids[top : top + _BAND]
            d2 = aligned((len(some), padded(n)), np.float64)
            self._squares.fill(some, d2)
            out[places[top : top + _BAND], :n] = self._reported(some, d2[:, :n])

        each(band, range(0, len(ids), _BAND), 10.0 * len(ids) * n)

    def of(self, ids: HostArray) -> HostArray:
        """Return the distances of some rows."""
        distances = np.empty((len(ids), len(self.points)))
        self.fill(ids, distances, np.arange(len(ids)))
        return distances

    def matrix(self) -> HostArray:
        """Return the (n, padded n) matrix, with infinite padding."""
        n = len(self.points)
        matrix = aligned((n, padded(n)), np.float64)
        self.fill(np.arange(n), matrix, np.arange(n))
        matrix[:, n:] = math.inf
        return matrix

    def _reported(self, ids: HostArray, d2: HostArray) -> HostArray:
        metric = self.metric
        if not metric.n_bits:
            return metric.report(d2)
        differing = d2 + (self._variances[ids, None] + self._variances)
        counts = self._counts[ids, None] + self._counts
        return bit_distance(BIT_METRICS[str(metric.name)], differing, counts, metric.n_bits)


class _DenseSquares:
    def __init__(self, points: HostArray) -> None:
        self.points = points
        self.columns = as_columns(points)

    def fill(self, ids: HostArray, out: HostArray) -> None:
        distance_rows(self.points, ids, self.columns, 0, 2.0, 1.0, out, np.arange(len(ids)))


def needs_distance_rows(points: Array, metric: Metric) -> bool:
    """Say whether a matrix of distances must come from ``DistanceRows``."""
    return is_sparse(points) or not metric.is_root_of_d2
