"""Rank the cuts of a tree by how long their clusters last in it.

A cluster forms at one height, and is merged at a greater one. Its persistence is
``1 - formed / merged``: the silhouette's formula, on heights. A cut's score is the mean
persistence of its rows' clusters, where outliers and rows that are alone count as 0.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.cuts import is_large, large_counts, node_masses
from gpuclust._core.dendrogram import subtree_heights
from gpuclust._typing import HostArray

N_CANDIDATES = 5
_N_PEAKS = 3  # places kept for local maxima, so that the best one's neighbours do not take all
_NEARLY_ALL = 0.9  # of a cluster's mass


class Candidate(NamedTuple):
    """A number of clusters, and its score, which is 1 at best."""

    n_clusters: int
    score: float


def most_clusters(n_rows: int) -> float:
    """Return the most clusters to consider. Among very small ones, some stand out by chance."""
    return 2 * math.sqrt(n_rows)


def rank_cuts(
    matrix: HostArray,
    min_size: float | None = None,
    weight: HostArray | None = None,
    n_rows: int | None = None,
    leaf_heights: HostArray | None = None,
) -> list[Candidate]:
    """Return a few numbers of clusters, best first; or only 1, if there is nothing to split.

    Leaves that summarise ``n_rows`` rows have a ``weight``, and formed at ``leaf_heights``.
    """
    masses = node_masses(matrix, weight)
    scores = cut_scores(matrix, masses, min_size, leaf_heights)
    counts = np.arange(1, len(scores) + 1)
    if min_size is not None:
        counts = large_counts(matrix, masses, min_size)
    most = most_clusters(n_rows or len(matrix) + 1)
    # Asking for a number of clusters gives the highest cut that has so many.
    is_highest = np.diff(np.maximum.accumulate(counts), prepend=1) > 0
    cuts = np.flatnonzero(is_highest & (counts > 1) & (counts <= most) & (scores > 0))
    if len(cuts) == 0:
        return [Candidate(1, 0.0)]
    # A cut that only sets a few strays apart scores well, and says nothing of the other rows.
    largest = np.maximum.accumulate(masses)[len(matrix) :][::-1]
    divides = masses[-1] - largest[cuts] >= masses[-1] / most
    if min_size is None and divides.any():
        cuts = cuts[divides]
    return _shortlist(counts[cuts], scores[cuts])


def cut_scores(
    matrix: HostArray, masses: HostArray, min_size: float | None, leaf_heights: HostArray | None
) -> HostArray:
    """Return the scores of the cuts to 1, 2, 3... clusters, given the mass of each node."""
    n = len(matrix) + 1
    children = matrix[:, :2].astype(np.int64)
    heights = subtree_heights(matrix)
    formed = np.append(np.zeros(n), heights)
    if leaf_heights is not None:
        # A subcluster that takes in a few rows has not formed anew, however low that merge is.
        is_one_leaf = _greatest_below(matrix, masses[:n]) > _NEARLY_ALL * masses
        formed = np.maximum(formed, np.where(is_one_leaf, _greatest_below(matrix, leaf_heights), 0))
    merged = np.zeros(2 * n - 1)
    merged[children] = heights[:, None]
    counted = (formed < merged) & is_large(masses, min_size or 0)
    counted[:n] &= masses[:n] > 1
    lasting = np.zeros(2 * n - 1)
    lasting[counted] = masses[counted] * (1 - formed[counted] / merged[counted])
    gained = lasting[children].sum(axis=1) - lasting[n:]
    scores: HostArray = np.cumsum(np.append(0.0, gained[::-1])) / masses[-1]
    return scores.round(12)  # So that the order of a sum breaks no tie.


def _greatest_below(matrix: HostArray, values: HostArray) -> HostArray:
    """Return, for each node, the greatest of its leaves' values, which are not negative."""
    padded = np.append(values, np.zeros(len(matrix)))
    marked = matrix.copy()
    marked[:, 2] = padded[matrix[:, :2].astype(np.int64)].max(axis=1)
    return np.append(values, subtree_heights(marked))


def _shortlist(counts: HostArray, scores: HostArray) -> list[Candidate]:
    """Return the highest local maxima, and then the best of the rest, in order of score."""
    padded = np.pad(scores, 1)
    is_peak = (scores > padded[:-2]) & (scores >= padded[2:])
    ranked = np.argsort(-scores, kind="stable")
    peaks = ranked[is_peak[ranked]][:_N_PEAKS]
    others = ranked[~np.isin(ranked, peaks)][: N_CANDIDATES - len(peaks)]
    chosen = ranked[np.isin(ranked, np.append(peaks, others))]
    return [Candidate(int(counts[cut]), float(scores[cut])) for cut in chosen]
